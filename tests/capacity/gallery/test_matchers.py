"""Every way to give a metric, and rows as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, euclidean
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve, verification_curve
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(40, 3, 6, noise=0.3, random_state=0)
X, y = PEOPLE.data, PEOPLE.target
TRAIN = make_identities(200, 4, 6, noise=0.3, random_state=1)


def outcome(X, y=y, sizes=(10, 40, 400), **options):
    """Accuracies and thresholds, within the sample and beyond it."""
    curve = identification_curve(X, y, sizes, fpir=0.2, n_resamples=1, **options)
    return np.array([curve.accuracy, curve.thresholds])


class PairsOnly:
    def __init__(self, score_pairs):
        self.score_pairs = score_pairs


@pytest.mark.parametrize(
    "metric",
    [euclidean, cdist, lambda A, B: np.linalg.norm(A - B, axis=1)],
    ids=["two rows", "all pairs", "row by row"],
)
def test_each_form_of_function_gives_what_its_name_does(metric):
    assert_allclose(outcome(X, metric=metric), outcome(X), atol=0.01)


def test_similarities_get_thresholds_in_their_own_units():
    accuracy, thresholds = outcome(X, metric="cosine")
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    for rows, metric in [
        (X, cosine_similarity),
        (unit, "dot"),
        (unit, PairsOnly(np.vecdot)),
    ]:
        assert_allclose(
            outcome(rows, metric=metric), [accuracy, 1 - thresholds], atol=0.03
        )


def test_a_fitted_pipeline_matches_by_its_own_scores():
    chain = make_pipeline(PCA(4), GaussianCapacityEstimator())
    with pytest.raises(NotFittedError):
        outcome(X, metric=chain[-1])
    chain.fit(TRAIN.data, TRAIN.target)
    projected = chain[0].transform(X)
    expected = outcome(
        projected, sizes=[10, 40], metric=PairsOnly(chain[-1].score_pairs)
    )
    assert_allclose(outcome(X, sizes=[10, 40], metric=chain), expected, atol=1e-3)


@pytest.mark.parametrize("with_variances", [False, True])
def test_a_calibrated_matcher_is_predicted_in_its_own_units(with_variances):
    def draw(k, seed):
        rng = np.random.default_rng(seed)
        variances = np.repeat(rng.lognormal(-1.6, 0.8, (2 * k, 1)), 16, axis=1)
        rows = np.repeat(rng.normal(size=(k, 16)), 2, axis=0)
        rows += np.sqrt(variances) * rng.normal(size=rows.shape)
        stated = np.stack([rows, variances / 2], axis=2)
        return stated if with_variances else rows, np.arange(2 * k) // 2

    model = GaussianCapacityEstimator().fit(*draw(1000, 0))
    size, n_draws = (200, 2) if with_variances else (4000, 4)
    curves = [
        identification_curve(
            *draw(200, seed), size, fpir=0.1, metric=model, n_resamples=1
        )
        for seed in range(2, 2 + n_draws)
    ]
    crowd, _ = draw(size + 1000, 1)
    best = model.score_matrix(crowd[2 * size :: 2], crowd[: 2 * size : 2]).max(axis=1)
    real = np.mean([np.mean(best >= curve.thresholds) for curve in curves])
    assert real == pytest.approx(0.1, rel=0.35)


def test_an_estimator_checks_the_names_of_the_columns():
    names = list("abcdef")
    model = GaussianCapacityEstimator()
    expected = outcome(X, metric=model.fit(TRAIN.data, TRAIN.target))
    model.fit(pd.DataFrame(TRAIN.data, columns=names), TRAIN.target)
    assert_allclose(
        outcome(pd.DataFrame(X, columns=names), metric=model), expected, atol=1e-3
    )
    with pytest.raises(ValueError, match="feature names"):
        outcome(pd.DataFrame(X, columns=names[::-1]), metric=model)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda a, b: np.nan, "metric returned NaN"),
        (lambda A, B: np.where(cdist(A, B) > 6, np.inf, 1), "metric returned NaN"),
        (lambda a, b: a - b, "one number for each pair"),
        (PCA(), "ends in score_pairs"),
        ("hamming", "needs bits"),
    ],
)
@pytest.mark.parametrize("function", [identification_curve, verification_curve])
def test_a_bad_metric_is_explained(function, metric, message):
    with pytest.raises(ValueError, match=message):
        function(X, y, metric=metric)


def test_bits_give_one_result_however_they_are_stored():
    people = make_identities(100, 3, 64, noise=0.8, random_state=0)
    bits, y = people.data > 0, people.target
    packed = np.packbits(bits, axis=1)
    expected = outcome(bits, y, metric="hamming")
    for stored in (packed, packed.view(np.int8), packed.tolist(), 2.0 * bits - 1):
        assert_allclose(outcome(stored, y, metric="hamming"), expected)
    assert_allclose(outcome(bits, y)[0], expected[0], atol=0.02)

    def own_hamming(A, B):
        return cdist(
            *(np.unpackbits(v.astype("u1"), axis=1) for v in (A, B)), "hamming"
        )

    assert_allclose(outcome(packed, y, metric=own_hamming), expected, atol=0.02)
    with pytest.raises(ValueError, match='metric="hamming"'):
        outcome(packed, y)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_rows_are_coordinates(dtype):
    rows = (X / np.abs(X).max() * 127).round() + 128 * (dtype is np.uint8)
    assert_allclose(outcome(rows.astype(dtype)), outcome(rows))
    assert_allclose(outcome(rows)[0, :2], outcome(X)[0, :2], atol=0.03)


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pl.DataFrame,
        lambda X: pd.Series(list(X)),
        lambda X: torch.tensor(X, requires_grad=True).bfloat16(),
        lambda X: np.stack([X, np.ones_like(X)], axis=2),
    ],
)
def test_containers_change_nothing(hold):
    rows = torch.tensor(X).bfloat16().double().numpy()
    assert_allclose(outcome(hold(rows)), outcome(rows))


def test_order_names_and_copies_change_nothing():
    rows = np.random.default_rng(0).permutation(np.r_[:120, :120:2, [7] * 30])
    names = [f"person {-identity}" for identity in y[rows]]
    assert_allclose(outcome(X[rows], names), outcome(X))
    assert verification_curve(X[rows], names).eer == verification_curve(X, y).eer


@pytest.mark.parametrize("value", [1e8, 1e20, 1e200, 0])
@pytest.mark.parametrize("function", [identification_curve, verification_curve])
def test_wild_and_empty_rows_are_named(function, value):
    spoilt = X.copy()
    spoilt[17, 0 if value else slice(None)] = value
    with pytest.raises(ValueError, match="row 17"):
        function(spoilt, y)


def test_a_far_row_of_a_heavy_tail_spoils_only_its_own_trials():
    far = TRAIN.data.copy()
    far[0, 0] = 40
    clean, spoilt = (
        identification_curve(rows, TRAIN.target, 200, n_resamples=1).accuracy
        for rows in (TRAIN.data, far)
    )
    assert spoilt == pytest.approx(clean, abs=1 / 200)


def test_a_catch_all_identity_is_named():
    names = np.where(TRAIN.target % 3, TRAIN.target.astype(str), "unknown")
    with pytest.raises(ValueError, match="'unknown'"):
        identification_curve(TRAIN.data, names)


def test_identities_too_small_to_enrol_are_left_out():
    extra = np.random.default_rng(0).normal(size=(10, 6))
    with pytest.warns(UserWarning, match="10 identities have fewer than n_templates=2"):
        curve = identification_curve(
            np.r_[X, extra], np.r_[y, 40:50], 40, n_templates=2
        )
    assert curve.n_identities == 40
    assert_allclose(
        curve.accuracy, identification_curve(X, y, 40, n_templates=2).accuracy
    )
