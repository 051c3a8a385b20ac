"""`predict`, `score_pairs` and `score` against transcriptions with dense Gaussians."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity._gaussian import scoring
from sklearn_lld.datasets import make_identities


def draw(n_identities, rows, seed):
    return make_identities(
        n_identities, rows, 4, n_informative=3, noise_correlation=0.5, random_state=seed
    )


@pytest.fixture(scope="module", params=["full", "diag", "spherical"])
def model(request):
    people = draw(90, np.arange(90) % 5 + 1, seed=0)
    estimator = GaussianCapacityEstimator(covariance_type=request.param)
    return estimator.fit(people.data + 5, people.target)


def most_likely(model, X, noise):
    between, within = model.between_covariance_, model.within_covariance_
    densities = []
    for mean, count in zip(model.means_, model.counts_, strict=True):
        gain = between @ np.linalg.inv(between + within / count)
        center = model.location_ + gain @ (mean - model.location_)
        covariance = noise + between - gain @ between
        densities.append(multivariate_normal.logpdf(X, center, covariance))
    return np.argmax(densities, axis=0)


def dense_log_ratios(model, A, B, *noises):
    between, center = model.between_covariance_, model.location_
    a, b = between + np.array(noises or [model.within_covariance_] * 2)
    same = multivariate_normal(
        np.tile(center, 2), np.block([[a, between], [between, b]])
    )
    apart = multivariate_normal.logpdf(A, center, a) + multivariate_normal.logpdf(
        B, center, b
    )
    return same.logpdf(np.hstack([A, B])) - apart


def test_predict_picks_the_highest_predictive_density(model):
    X = draw(200, 1, seed=1).data + 5
    assert_array_equal(
        model.predict(X), most_likely(model, X, model.within_covariance_)
    )


def test_identities_with_too_few_rows_are_enrolled_but_not_measured():
    people = draw(100, 3, seed=0)
    loner = np.full((1, 4), 9.0)
    plain = GaussianCapacityEstimator().fit(people.data, people.target)
    model = GaussianCapacityEstimator().fit(
        np.r_[loner, people.data], np.r_[-1, people.target]
    )
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_)
    assert model.predict(loner) == [-1]


def test_score_pairs_is_the_log_likelihood_ratio_if_that_is_calibrated(model):
    X = draw(30, 2, seed=1).data + 5
    A, B = X[:-1], X[1:]
    assert_allclose(model.score_pairs(A, B), dense_log_ratios(model, A, B), atol=1e-9)


def test_score_matrix_holds_every_pair(model):
    A, B = draw(7, 1, seed=1).data + 5, draw(5, 1, seed=2).data + 5
    pairs = model.score_pairs(A.repeat(5, axis=0), np.tile(B, (7, 1)))
    assert_allclose(model.score_matrix(A, B), pairs.reshape(7, 5))


def test_score_is_one_minus_cllr(model):
    rng = np.random.default_rng(0)
    people = draw(40, np.r_[300, np.arange(39) % 5 + 1], seed=1)
    order = rng.permutation(len(people.data))
    X, y = people.data[order] + 5, people.target[order]
    weights = rng.integers(0, 4, len(X))
    i, j = np.triu_indices(len(X), 1)
    odds, same = np.exp(model.score_pairs(X[i], X[j])), y[i] == y[j]
    pair_weights = weights[i] * weights[j]
    misses = np.average(np.log2(1 + 1 / odds), weights=pair_weights * same)
    false_accepts = np.average(np.log2(1 + odds), weights=pair_weights * ~same)
    assert model.score(X, y, weights) == pytest.approx(1 - (misses + false_accepts) / 2)


def test_sampled_pairs_give_nearly_the_exact_score_in_any_order(model, monkeypatch):
    people = draw(400, 3, seed=1)
    X, y = people.data + 5, people.target
    exact = model.score(X, y)
    monkeypatch.setattr(scoring, "MAX_PAIRS", 1)
    assert model.score(X, y) != exact
    assert model.score(X, y) == pytest.approx(exact, abs=0.003)
    assert model.score(X[::-1], y[::-1]) == pytest.approx(model.score(X, y))


def test_a_large_identity_is_sampled_to_nearly_the_exact_score(model, monkeypatch):
    people = draw(200, np.r_[700, 300, [10] * 198], seed=1)
    X, y = people.data + 5, people.target
    monkeypatch.setattr(scoring, "BATCH", 1000)
    exact = model.score(X, y)
    monkeypatch.setattr(scoring, "BATCH", 100)
    assert model.score(X, y) != exact
    assert model.score(X, y) == pytest.approx(exact, abs=0.006)


def test_pairs_grow_in_step_with_a_large_identity(model, monkeypatch):
    counted = []
    monkeypatch.setattr(scoring, "MAX_PAIRS", 1)
    monkeypatch.setattr(scoring, "log_loss", lambda x: counted.append(x.size) or x)
    people = draw(50, np.r_[10_000, [2] * 49], seed=1)
    model.score(people.data, people.target)
    assert 10_000 < sum(counted) < 10_000 * 600


def test_a_version_1_model_keeps_its_gaussian_ratios():
    saved = Path(__file__).parents[2] / "saved_models" / "v1" / "capacity.pkl"
    model = pickle.loads(saved.read_bytes())
    A, B = draw(20, 1, seed=1).data, draw(20, 1, seed=2).data
    expected = dense_log_ratios(model, A, B)
    assert_allclose(model.score_pairs(A, B), expected)
    assert_allclose(model.score_pairs(np.stack([A, A**2], axis=-1), B), expected)


def test_each_rows_own_variances_are_used(model):
    rng = np.random.default_rng(0)
    A, B = draw(20, 1, seed=1).data + 5, draw(20, 1, seed=2).data + 5
    # Only diagonal covariances can follow each column's variance exactly.
    shape = (2, 20, 1 if model.covariance_type == "full" else 4)
    scales = rng.uniform(0.1, 5, shape)
    variances = scales * np.diag(model.within_covariance_)
    first, second = np.stack([[A, B], variances], axis=-1)
    noises = scales[..., None] * model.within_covariance_
    expected = [
        dense_log_ratios(model, *pair) for pair in zip(A, B, *noises, strict=True)
    ]
    assert_allclose(model.score_pairs(first, second), expected)
    assert_allclose(np.diag(model.score_matrix(first, second)), expected)
    best = [most_likely(model, *probe) for probe in zip(A, noises[0], strict=True)]
    assert_array_equal(model.predict(first), best)


def test_memory_is_far_below_that_of_all_pairs():
    people = draw(5000, 2, seed=0)
    model = GaussianCapacityEstimator().fit(people.data, people.target)
    tracemalloc.start()
    model.predict(people.data)
    model.score(people.data, people.target)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000 * 5000 * 8 / 5


def test_folds_of_one_identity_agree_with_larger_folds():
    people = draw(80, 4, seed=0)
    X, y = people.data, people.target
    alone, together = (
        cross_val_score(GaussianCapacityEstimator(), X, y, groups=y, cv=cv)
        for cv in (LeaveOneGroupOut(), GroupKFold(4))
    )
    assert alone.mean() == pytest.approx(together.mean(), abs=0.03)


def test_a_single_row_has_a_score(model):
    assert 0 < model.score([[5, 5, 5, 5]], ["new"]) < 1


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_informative_dimensions(seed):
    people = make_identities(200, 4, 40, n_informative=8, random_state=seed)
    search = GridSearchCV(
        make_pipeline(PCA(), GaussianCapacityEstimator()),
        {"pca__n_components": [4, 8, 16, 40]},
        cv=GroupKFold(4),
    ).fit(people.data, people.target, groups=people.target)
    assert search.best_params_ == {"pca__n_components": 8}
