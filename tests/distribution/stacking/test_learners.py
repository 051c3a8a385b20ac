"""The stack's own regressors, against naive and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import ElasticNetCV

from sklearn_lld._tables.encoding import Encoder
from sklearn_lld._tables.schema import Texts, Values
from sklearn_lld.distribution._stacking.blend import least_mixture
from sklearn_lld.distribution._stacking.learners.ensemble import TrainingSet
from sklearn_lld.distribution._stacking.learners.kernel import KernelModel
from sklearn_lld.distribution._stacking.learners.linear import LinearModel
from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge
from sklearn_lld.distribution._stacking.learners.trees import LEAF_PRIOR, Trees, _grow
from sklearn_lld.distribution._stacking.scale import LabelScale
from sklearn_lld.distribution._stacking.table import FoldModel, Training

SEEDS = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("forward", [False, True])
def test_a_fold_never_reads_the_labels_of_its_test_rows(forward):
    rng = np.random.default_rng(0)
    values = Values(
        rng.normal(size=(200, 3)), [Texts(list("abc"), rng.integers(3, size=200))]
    )
    encoder = Encoder.learn(
        values, np.zeros(3, bool), np.zeros(200), np.arange(200) % 5
    )
    table = encoder.encode(values)
    y, found = table.numbers[:, 0] + rng.normal(size=200), []
    scale = LabelScale.learn(y, np.ones(200))
    for labels in (y, np.r_[y[:150], -y[150:]]):
        data = TrainingSet(table, labels, np.ones(200), np.array([4]))
        training = Training(data, scale, encoder, np.arange(200), forward)
        model = FoldModel.fit(training, np.arange(150), np.random.default_rng(0))
        found.append(model.predict(table.take(slice(150, None)), scale))
    assert_array_equal(*found)


@given(SEEDS, st.integers(20, 60), st.integers(1, 10))
def test_trees_predict_as_a_walk_from_root_to_leaf(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_columns, n_rows)).astype(np.float32)
    y = 3 * X[0] + rng.normal(size=n_rows)
    model = Trees.fit(X, y, np.ones(n_rows), np.ones(n_columns), rng)
    expected = 0
    for columns, thresholds, values in zip(*vars(model).values(), strict=True):
        node = 1
        while node < len(values):
            node = 2 * node + int(X[columns[node], 0] > thresholds[node])
        expected += values[node - len(values)]
    predicted = model.predict(X)
    assert predicted[0] == pytest.approx(expected, abs=1e-4)
    assert np.abs(y - predicted).sum() < np.abs(y).sum()


@given(SEEDS)
def test_a_split_is_the_best_of_all_that_could_be_made(seed):
    rng = np.random.default_rng(seed)
    bins, counts = rng.integers(32, size=(3, 50), dtype=np.uint8), rng.random(50) + 0.5
    gradient = rng.normal(size=50)

    def score(left):
        sides = [(gradient[s].sum(), counts[s].sum()) for s in (left, ~left)]
        return sum(total**2 / (size + LEAF_PRIOR) for total, size in sides)

    columns, lasts, _, leaves = _grow(bins, np.arange(50), gradient, counts, depth=1)
    best = max(score(column <= last) for column in bins for last in range(32))
    assert score(leaves == 0) == pytest.approx(best, rel=1e-4)
    assert_array_equal(leaves, bins[columns[1]] > lasts[1])


def test_the_kernel_is_materns_and_finds_the_direction_that_matters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 6))
    y = np.sin(2 * X[:, 0] - 2 * X[:, 1])
    model = KernelModel.fit(X[:600], y[:600], np.ones(600), np.ones(6), rng)
    bumps = Matern(np.sqrt(3), nu=1.5)(X[600:] @ model.metric, model.centres)
    predicted = model.predict(X[600:])
    assert_allclose(predicted, bumps @ model.coef + model.intercept, atol=1e-3)
    assert np.std(predicted - y[600:]) < 0.4 * y.std()


def test_the_ridge_silences_an_irrelevant_group():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 42)).astype(np.float32)
    y = rows[:, :2] @ [3, -2] + 5 + rng.normal(size=200)
    coef, intercept = fit_ridge(rows, y, np.ones(200), np.repeat([0, 1], [2, 40]))
    known = np.linalg.lstsq(np.c_[rows[:, :2], np.ones(200)], y)[0]
    assert_allclose([*coef[:2], intercept], known, atol=0.05)
    assert np.abs(coef[2:]).max() < 0.08


def test_the_linear_model_finds_a_small_difference_between_large_columns():
    rng = np.random.default_rng(0)
    y = rng.normal(size=100)
    X = rng.normal(size=(100, 1)) + 1e-4 * np.c_[y, np.zeros(100), rng.normal(size=100)]
    assert_allclose(LinearModel.fit(X, y, np.ones(100)).coef, [1e4, -1e4, 0], atol=100)


def test_a_few_columns_among_many_are_found_as_well_as_by_an_elastic_net():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    X = rng.normal(size=(500, 5)) @ rng.normal(0, 0.4, (5, 600))
    X += rng.normal(size=X.shape)
    X[:, :15] += 0.7 * y[:, None]
    ours = LinearModel.fit(X[:100], y[:100], np.ones(100))
    peer = ElasticNetCV(cv=3, tol=1e-2).fit(X[:100], y[:100])
    errors = [np.std(model.predict(X[100:]) - y[100:]) for model in (ours, peer)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("n_columns", [15, 120])
def test_one_more_column_makes_no_jump_in_the_linear_model(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1120, n_columns + 1))
    y = X[:, :10].sum(axis=1) + rng.normal(size=1120)
    errors = [
        np.std(
            LinearModel.fit(own[:120], y[:120], np.ones(120)).predict(own[120:])
            - y[120:]
        )
        for own in (X[:, :-1], X)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


@given(SEEDS, st.integers(2, 5))
def test_the_least_mixture_is_that_of_a_general_solver(seed, k):
    errors = np.random.default_rng(seed).normal(0.5, 1, (k, 8))
    products, weights = errors @ errors.T, least_mixture(errors @ errors.T)
    best = minimize(
        lambda w: w @ products @ w,
        np.full(k, 1 / k),
        bounds=[(0, 1)] * k,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights @ products @ weights < best.fun + 1e-4


@given(SEEDS)
def test_the_scale_leads_back_to_the_labels(seed):
    y = np.random.default_rng(seed).lognormal(0, 2, 100).round()
    scale = LabelScale.learn(y, np.ones(100))
    assert_allclose(scale.to_labels(scale.to_scores(y)), y, rtol=1e-9, atol=1e-9)
