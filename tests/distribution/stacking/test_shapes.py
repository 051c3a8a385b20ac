"""The stack is as good as the model that suits each shape of table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from sklearn_lld import IISLLDRegressor, LabelDistributions, StackingLLDRegressor
from sklearn_lld.datasets import make_ageing
from sklearn_lld.distribution._stacking.pool.mixtures import best_mixture, mix_rows
from sklearn_lld.metrics import get_scorer, interval_coverage


def stack(**params):
    return StackingLLDRegressor(cv=3, random_state=0, **params)


def crps(model, X, y):
    return -get_scorer("neg_crps")(model, X, y)


def test_embeddings_by_person_do_as_well_as_with_the_linear_model():
    faces = make_ageing(120, 10, 100, random_state=0)
    X, y, new = (
        faces.data[:500],
        faces.target[:500],
        (faces.data[500:], faces.target[500:]),
    )
    ours = stack().fit(X, y, groups=faces.groups[:500])
    assert crps(ours, *new) < 1.03 * crps(IISLLDRegressor().fit(X, y), *new)


def test_a_label_that_is_a_sum_of_skewed_columns_is_predicted_within_a_cell():
    X = np.random.default_rng(0).lognormal(0, 2, (900, 4))
    y = X[:, :3].sum(axis=1)
    model = stack().fit(X[:600], y[:600])
    assert_allclose(model.predict(X[600:]), y[600:], rtol=1e-3, atol=1e-3)
    assert interval_coverage(y[600:], model.predict_interval(X[600:])) > 0.85
    assert_allclose(model.predict_distribution(X).sum(axis=1), 1)


def test_wide_noise_is_not_learnt_by_heart():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 4500)), rng.normal(size=700)
    model = stack().fit(X[:150], y[:150])
    assert crps(model, X[150:], y[150:]) < 1.05 / np.sqrt(np.pi) * y[150:].std()
    assert interval_coverage(y[150:], model.predict_interval(X[150:])) > 0.85


def test_a_label_that_takes_one_of_two_values_by_case():
    rng = np.random.default_rng(0)
    X, side = rng.integers(3, size=(2500, 2)), rng.choice([-1, 1], 2500)
    distance = 1 + (X[:, 0] + X[:, 1]) % 3
    y = side * distance + rng.normal(0, 0.02, 2500)
    model = stack().fit(X[:900], y[:900])
    # Two equally likely points, 2d apart, have a CRPS of d / 2.
    assert crps(model, X[900:], y[900:]) < 1.03 * distance[900:].mean() / 2


def gaussians(shift, scale):
    edges = np.linspace(-6, 6, 241)
    mass = np.tile(np.diff(norm.cdf(edges)), (len(shift), 1))
    cells = np.c_[edges[:-1], edges[1:]]
    return LabelDistributions(mass, cells.mean(axis=1), cells, shift=shift, scale=scale)


def test_the_weights_of_a_mixture_are_recovered():
    rng, ones = np.random.default_rng(0), np.ones(3000)
    parts = [gaussians(-ones, ones), gaussians(2 * ones, ones / 2)]
    y = np.where(
        rng.random(3000) < 0.7, rng.normal(-1, 1, 3000), rng.normal(2, 0.5, 3000)
    )
    assert_allclose(best_mixture(parts[0], parts, y, ones)[0], [0.7, 0.3], atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_rows_with_cells_of_their_own_mix_as_their_cdfs_do(seed):
    rng = np.random.default_rng(seed)
    shift, scale, shares = (
        rng.normal(0, 3, 4),
        rng.uniform(0.5, 2, 4),
        [1, 0.2, 0.3, 0.5],
    )
    mixed = mix_rows(gaussians(shift, scale), np.array([0, 1, 1, 1]), np.array(shares))
    values = np.linspace(-8, 8, 30)
    each = norm.cdf(values, shift[:, None], scale[:, None])
    assert_allclose(mixed.cdf(values), [each[0], shares[1:] @ each[1:]], atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_means_balance_on_a_few_very_skewed_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 3, (60, 1))
    y = X[:, 0] ** 0.75 * rng.lognormal(0, 0.7, 60)
    model = stack(final_estimator=IISLLDRegressor(decision="mean")).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)
