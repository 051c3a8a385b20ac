"""Copies, draws and weights: what a sample amounts to, and what the fits make of it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV, StackingLLDRegressor
from sklearn_lld._labels.observations import Sample, count_observations
from sklearn_lld.metrics import get_scorer, interval_coverage

SEEDS = st.integers(0, 2**32 - 1)
MODELS = [IISLLDRegressor, lambda: StackingLLDRegressor(cv=3, random_state=0)]


def n_effective(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return count_observations(Sample.of(X, y, weights)).evidence.sum()


def make_rows(rng, discrete):
    X = rng.integers(2, size=(300, 3)) if discrete else rng.normal(size=(300, 6))
    return X, (X.sum(axis=1) + rng.normal(size=300)).round(0 if discrete else 9)


@given(SEEDS, st.booleans(), st.floats(1e-3, 1e6))
def test_the_scale_of_the_weights_never_matters(seed, discrete, scale):
    rng = np.random.default_rng(seed)
    X, y = make_rows(rng, discrete)
    for weights in (np.ones(300), rng.lognormal(size=300), rng.integers(1, 4, 300)):
        assert n_effective(X, y, scale * weights) == pytest.approx(
            n_effective(X, y, weights)
        )


@given(SEEDS, st.integers(2, 5))
def test_copies_count_once_even_under_ids_of_their_own(seed, n_copies):
    rng = np.random.default_rng(seed)
    X, y = make_rows(rng, discrete=False)
    rows = rng.permutation(np.arange(300).repeat(n_copies))
    assert n_effective(X[rows], y[rows]) == pytest.approx(300)
    keyed = np.c_[np.arange(len(rows)), X[rows]]
    assert n_effective(keyed, y[rows]) == pytest.approx(300)


@given(SEEDS, st.integers(1, 6))
def test_copies_count_once_under_several_keys_and_in_other_batches(seed, n_columns):
    rng = np.random.default_rng(seed)
    X, y = make_rows(rng, discrete=False)
    rows = np.arange(300).repeat(2)
    keys = rng.permutation(1800).reshape(600, 3)
    marked = np.c_[keys, X[rows, :n_columns], rng.integers(4, size=600)]
    assert n_effective(marked, y[rows]) == pytest.approx(300)


def test_repeated_measurements_that_now_and_then_agree_are_no_copies():
    rng = np.random.default_rng(0)
    tree, day = np.divmod(np.arange(600), 10)
    y = (rng.normal(0, 3, 60)[tree] + rng.normal(0, 0.3, 600)).round(1)
    assert n_effective(np.c_[tree, tree % 4, day], y) == pytest.approx(600)


@pytest.mark.parametrize("hold", [np.array, np.ndarray.tolist])
def test_a_users_regressor_is_not_tested_on_copies_under_ids_of_text(hold):
    X, y = make_rows(np.random.default_rng(0), discrete=False)
    ids = np.array([f"row {i}" for i in range(600)], object)
    numbers = FunctionTransformer(lambda rows: np.array([row[1:] for row in rows]))
    nearest = make_pipeline(numbers, KNeighborsRegressor(1))
    model = StackingLLDRegressor([("nearest", nearest)], cv=2)
    model.fit(hold(np.c_[ids, np.r_[X, X]]), np.r_[y, y])
    assert model.n_effective_ == pytest.approx(300)


@given(SEEDS)
def test_draws_count_each_time_also_as_a_table_of_frequencies(seed):
    X, y = make_rows(np.random.default_rng(seed), discrete=True)
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    assert n_effective(X, y) == pytest.approx(300)
    assert n_effective(table[:, :3], table[:, 3], counts) == pytest.approx(300)


def test_mild_weights_give_kishs_size_and_heavy_ones_make_no_jump():
    X, y = make_rows(rng := np.random.default_rng(0), discrete=False)
    weights = rng.uniform(1, 3, 300)
    assert n_effective(X, y, weights) == pytest.approx(
        weights.sum() ** 2 / (weights @ weights)
    )
    sizes = [
        n_effective(X, y, np.where(np.arange(300) < k, 1e3, 1)) for k in range(1, 60)
    ]
    assert np.abs(np.diff(np.log(sizes), 2)).max() < 0.15
    assert min(sizes) > 19  # With fewer, no interval covers 90%.


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("n_heavy", [9, 10, 30])
def test_intervals_cover_despite_a_few_heavy_weights(make, n_heavy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    y, weights = (
        X[:, 0] + rng.normal(size=1500),
        np.where(np.arange(500) < n_heavy, 1e3, 1),
    )
    intervals = make().fit(X[:500], y[:500], weights).predict_interval(X[500:])
    assert interval_coverage(y[500:], intervals) > 0.83


def test_a_heavy_row_does_not_speak_for_others_with_its_features():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2500, 1))
    y, weights = X[:, 0] + rng.normal(size=2500), np.r_[1e3, 1e3, np.ones(498)]
    model = MODELS[1]().fit(X[:500], y[:500], weights)
    intervals = model.predict_interval(X[500:], coverage=0.5)
    assert interval_coverage(y[500:], intervals) > 0.45


@pytest.mark.parametrize("make", MODELS)
def test_intervals_cover_despite_copies_under_ids(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 20))
    y, rows = X[:, 0] + rng.normal(size=1300), np.tile(np.arange(300), 2)
    model = make().fit(np.c_[X[rows], rng.permutation(600)], y[rows])
    intervals = model.predict_interval(np.c_[X[300:], rng.integers(600, size=1000)])
    assert model.n_effective_ == pytest.approx(300)
    assert 0.86 < interval_coverage(y[300:], intervals) < 0.95


@pytest.mark.parametrize("estimators", [None, [("ridge", Ridge())]])
@pytest.mark.parametrize("noise", [0.01, 0.5])
def test_a_very_common_row_is_remembered(estimators, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = 5 + X[:, 0] + rng.normal(0, noise, 200)
    X[:80], y[:80] = 0, 0
    model = StackingLLDRegressor(estimators, cv=3, random_state=0).fit(X, y)
    assert_allclose(model.predict_quantiles(X[:1], [0.2, 0.8]), 0, atol=1e-9)
    assert np.all(model.predict(X[80:]) > 1)


def test_a_category_that_all_but_fixes_the_label_needs_no_noise_column():
    rng = np.random.default_rng(0)
    town = rng.zipf(1.2, 3000) % 80
    y = (rng.uniform(0, 6, 80)[town] + rng.normal(0, 0.15, 3000)) // 1
    alone = np.array([[f"t{k}"] for k in town], object)
    scores = [
        get_scorer("neg_crps")(MODELS[1]().fit(X[:2000], y[:2000]), X[2000:], y[2000:])
        for X in (alone, np.c_[alone, rng.normal(size=3000)])
    ]
    assert scores[0] / scores[1] < 1.1


def test_an_integer_cv_is_not_misled_by_rows_sorted_by_label():
    X, y = make_rows(np.random.default_rng(0), discrete=False)
    found, expected = (
        IISLLDRegressorCV(cv=5).fit(X[rows], y[rows]).predict_interval(X)
        for rows in (y.argsort(), slice(None))
    )
    assert_allclose(found, expected, atol=0.05)


def test_a_splitter_gets_the_table_itself():
    class Spy(KFold):
        def split(self, X, y=None, groups=None):
            self.seen = X
            return super().split(X)

    X, y = make_rows(np.random.default_rng(0), discrete=True)
    StackingLLDRegressor(cv=(spy := Spy(2))).fit(X, y)
    assert spy.seen is X
