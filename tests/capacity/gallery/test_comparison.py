"""Paired comparisons of embeddings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_lld.capacity import compare_embeddings, identification_curve
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(150, 3, 12, random_state=0)
X, y = PEOPLE.data, PEOPLE.target


def test_each_embedding_gets_its_own_curve_and_metric():
    metrics = {"floats": "cosine", "bits": "hamming"}
    embeddings = {"floats": X, "bits": X > 0}
    result = compare_embeddings(embeddings, y, 100, fpir=0.2, metric=metrics)
    curves = [
        identification_curve(embeddings[name], y, 100, fpir=0.2, metric=metrics[name])
        for name in result.names
    ]
    accuracy = np.ravel([curve.accuracy for curve in curves])
    assert result.best == "floats"
    assert_allclose(result.difference, accuracy[:, None] - accuracy, atol=0.01)
    assert_allclose(
        result.thresholds, np.ravel([c.thresholds for c in curves]), atol=0.01
    )
    assert_allclose(result.difference_lower, -result.difference_upper.T, atol=1e-12)


@pytest.mark.parametrize("size", [100, 1000])
def test_a_rotation_makes_no_difference(size):
    embeddings = {"plain": X, "turned": -X[:, ::-1]}
    result = compare_embeddings(embeddings, y, size, max_pairs=400, n_resamples=10)
    assert_allclose([result.difference_lower, result.difference_upper], 0, atol=1e-6)


def test_pairing_finds_a_gain_that_separate_intervals_cannot():
    result = compare_embeddings({12: X, 11: X[:, :11]}, y, 150)
    assert result.lower[0] < result.upper[1]
    assert result.difference_lower[0, 1] > 0


def test_the_interval_holds_the_population_difference():
    def compare(k, seed, **options):
        people = make_identities(k, 2, 8, random_state=seed)
        embeddings = {8: people.data, 7: people.data[:, :7]}
        return compare_embeddings(embeddings, people.target, 30, **options)

    truth = compare(4000, 100, n_resamples=1).difference[0, 1]
    results = [compare(80, seed, n_resamples=39) for seed in range(50)]
    held = [
        r.difference_lower[0, 1] <= truth <= r.difference_upper[0, 1] for r in results
    ]
    assert sum(held) >= 40


@pytest.mark.parametrize(
    ("embeddings", "options", "message"),
    [
        ([X, X], {}, "dict of at least 2"),
        ({"a": X, "b": X[1:]}, {}, "embedding 'b'.*inconsistent"),
        ({"a": X, "b": X}, {"metric": {"a": "dot"}}, r"no entry for \['b'\]"),
        ({"a": X, "b": X}, {"gallery_size": [5, 6]}, "one number"),
        ({"a": X, "b": X}, {"gallery_size": 0}, "gallery_size must"),
    ],
)
def test_bad_input_is_explained(embeddings, options, message):
    with pytest.raises(ValueError, match=message):
        compare_embeddings(embeddings, y, **{"gallery_size": 10} | options)
