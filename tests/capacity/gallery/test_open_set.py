"""Thresholds, ranks and templates against galleries that are drawn and searched."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sklearn_lld.capacity import identification_curve, max_gallery_size
from sklearn_lld.datasets import make_identities


def search(rows, size, n_draws, metric="euclidean", n_templates=1, n_probes=None):
    """Mates' distances and ranks, and strangers' nearest, for `rows`, (k, m, d)."""
    rng = np.random.default_rng(0)
    mates, ranks, strangers = [], [], []
    for _ in range(n_draws):
        order = rng.permuted(np.tile(np.arange(rows.shape[1]), (len(rows), 1)), axis=1)
        drawn = rng.permutation(np.take_along_axis(rows, order[..., None], axis=1))
        gallery = drawn[:size, 1 : 1 + n_templates].mean(axis=1)
        own = cdist(drawn[:size, 0][:n_probes], gallery, metric)
        mates.append(own.diagonal().copy())
        ranks.append((own <= mates[-1][:, None]).sum(axis=1))
        strangers.append(cdist(drawn[size:, 0][:n_probes], gallery, metric).min(axis=1))
    return map(np.concatenate, (mates, ranks, strangers))


@pytest.mark.parametrize(
    ("size", "fpir", "rank", "n_templates", "metric"),
    [
        (3, 0.05, 1, 1, "euclidean"),
        (40, 0.1, 1, 2, "cosine"),
        (120, 0.9, 3, 1, "euclidean"),
        (120, 0.02, 1, 3, "euclidean"),
    ],
)
def test_within_the_sample_it_is_a_count(size, fpir, rank, n_templates, metric):
    people = make_identities(200, 4, 8, noise=0.35, random_state=0)
    options = {"metric": metric, "n_templates": n_templates}
    curve = identification_curve(
        people.data, people.target, size, fpir=fpir, rank=rank, n_resamples=1, **options
    )
    rows = people.data.reshape(200, 4, 8)
    mates, ranks, strangers = search(rows, size, max(400, 6000 // size), **options)
    assert np.mean(strangers <= curve.thresholds) == pytest.approx(fpir, rel=0.1)
    right = (mates <= curve.thresholds) & (ranks <= rank)
    assert curve.accuracy == pytest.approx(right.mean(), abs=0.015)


def test_a_threshold_on_binary_codes_is_the_most_lenient_that_keeps_the_rate():
    people = make_identities(200, 4, 32, noise=0.4, random_state=0)
    bits = people.data > 0
    curve = identification_curve(bits, people.target, 100, fpir=0.2, metric="hamming")
    mates, ranks, strangers = search(bits.reshape(200, 4, 32), 100, 100, "hamming")
    (threshold,) = curve.thresholds
    assert (
        np.mean(strangers <= threshold)
        <= 0.2
        < np.mean(strangers <= threshold + 1 / 32)
    )
    right = (mates <= threshold) & (ranks == 1)
    assert curve.accuracy == pytest.approx(right.mean(), abs=0.01)


@pytest.fixture(scope="module")
def crowd():
    rows = make_identities(60_000, 2, 12, noise=0.35, random_state=0).data
    return list(search(rows.reshape(-1, 2, 12), 4000, 10, n_probes=3000))


@pytest.mark.parametrize(("fpir", "rank"), [(0.1, 1), (None, 3), (None, 12)])
def test_predictions_match_a_gallery_20_times_the_sample(crowd, fpir, rank):
    mates, ranks, strangers = crowd
    curves = []
    for seed in range(1, 21):
        X, y = (
            make_identities(200, 4, 12, noise=0.35, random_state=seed)[key]
            for key in ("data", "target")
        )
        curves.append(
            identification_curve(X, y, 4000, fpir=fpir, rank=rank, n_resamples=59)
        )
    threshold = np.quantile(strangers, fpir) if fpir else np.inf
    truth = np.mean((mates <= threshold) & (ranks <= rank))
    accuracy = np.mean([curve.accuracy for curve in curves])
    assert 1 - accuracy == pytest.approx(1 - truth, abs=0.005, rel=0.1)
    assert sum(curve.lower <= truth <= curve.upper for curve in curves) >= 17
    if fpir:
        real = np.mean([np.mean(strangers <= curve.thresholds) for curve in curves])
        assert real == pytest.approx(fpir, rel=0.25)


def test_a_rate_too_low_to_count_is_predicted():
    # In a cube that wraps round, the chance of a false match is a ball's volume.
    rng = np.random.default_rng(0)
    X = (rng.random((300, 1, 3)) + rng.normal(0, 0.01, (300, 2, 3))).reshape(-1, 3) % 1

    def wrapped(A, B):
        return np.linalg.norm((A[:, None] - B + 0.5) % 1 - 0.5, axis=2)

    curve = identification_curve(
        X, np.arange(600) // 2, [1, 50], fpir=1e-5, metric=wrapped, n_resamples=1
    )
    real = 4 / 3 * np.pi * curve.thresholds**3 * curve.gallery_sizes
    assert_allclose(np.log10(real), -5, atol=0.6)


def test_counts_on_real_faces(load_npz):
    faces = load_npz("lfw_dlib")
    X, y = faces["X"], faces["identity"]
    curve = identification_curve(X, y, 1667, fpir=0.1, n_resamples=1)
    assert_allclose([curve.accuracy, curve.thresholds], [[0.788], [0.494]], atol=0.005)
    rows = np.bincount(y)[y] >= 4
    for n, expected in enumerate([0.947, 0.984, 0.990], start=1):
        curve = identification_curve(
            X[rows], y[rows], 607, n_templates=n, n_resamples=1
        )
        assert curve.accuracy == pytest.approx(expected, abs=0.003)


def test_the_largest_gallery_comes_with_its_threshold():
    people = make_identities(100, 4, 16, noise=0.35, random_state=0)
    X, y = people.data, people.target
    size = max_gallery_size(X, y, 0.9, fpir=0.1)
    curve = identification_curve(X, y, [size, size + 1], fpir=0.1, n_resamples=2)
    assert curve.accuracy[0] >= 0.9 > curve.accuracy[1]
    assert size.threshold == pytest.approx(curve.thresholds[0])
    nobody = max_gallery_size(X[:, :2], y, 0.9, fpir=0.01)
    assert (nobody, nobody.threshold) == (0, None)


def test_a_small_sample_refuses_a_rate_that_it_cannot_count():
    people = make_identities(10, 4, 8, random_state=0)
    for function in (identification_curve, max_gallery_size):
        with pytest.raises(ValueError, match=r"fpir=0\.001 takes 20 identities"):
            function(people.data, people.target, fpir=0.001)


@given(
    st.integers(20, 40),
    st.sampled_from([2, 3, 12]),
    st.sampled_from([np.positive, np.round, np.sign]),
    st.sampled_from([None, 1e-4, 0.05, 0.99]),
    st.sampled_from([1, 3, 50]),
    st.sampled_from(["euclidean", "dot"]),
)
def test_curves_are_ordered_on_any_data(k, d, encode, fpir, rank, metric):
    people = make_identities(k, 1 + np.arange(k) % 3, d, random_state=k)
    options = {"fpir": fpir, "rank": rank, "metric": metric, "n_resamples": 2}
    sizes = [1, 2, k - 1, k, k + 1, 100 * k, 10**12]
    curve = identification_curve(encode(people.data), people.target, sizes, **options)
    ordered = [np.zeros(7), curve.lower, curve.accuracy, curve.upper, np.ones(7)]
    assert (np.diff(ordered, axis=0) >= 0).all()
    assert (np.diff(curve.accuracy) < 1e-9).all()
    if fpir:
        stricter = np.diff(curve.thresholds) * (1 if metric == "dot" else -1)
        assert (stricter > -1e-9).all()
