"""LabelDistributions against closed forms and naive integrals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.stats import kstest, norm
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

from sklearn_lld import IISLLDRegressor, LabelDistributions, metrics, plotting
from sklearn_lld._labels.predictor import LabelPredictorMixin

MEANS, STDS = np.array([-3.0, 0.5, 40.0]), np.array([0.5, 1.0, 7.0])
TRUTH = norm(MEANS[:, None], STDS[:, None])


def gaussians(n_cells=400):
    """Standard normals on an uneven grid, moved to MEANS and STDS."""
    edges = np.sinh(np.linspace(-2.5, 2.5, n_cells + 1))
    cells = np.c_[edges[:-1], edges[1:]]
    mass = np.tile(np.diff(norm.cdf(edges)), (3, 1))
    standard = LabelDistributions.from_predictions(mass, cells.mean(axis=1), cells)
    return replace(standard, shift=MEANS, scale=STDS)


@pytest.mark.parametrize("n_cells", [190, 400])
def test_every_answer_is_that_of_a_known_gaussian(n_cells):
    found, levels = gaussians(n_cells), [0.01, 0.3, 0.5, 0.95]
    values = np.array([-np.inf, -3.2, 0, 1.5, 33, np.inf])
    assert_allclose(found.cdf(values), TRUTH.cdf(values), atol=2e-4)
    assert_allclose(found.sf(values), TRUTH.sf(values), atol=2e-4)
    assert_allclose(TRUTH.cdf(found.ppf(levels)), [levels] * 3, atol=2e-4)
    assert_allclose(found.interval(0.8), np.hstack(TRUTH.interval(0.8)), atol=0.01)
    assert_allclose([found.mean(), found.median()], [MEANS] * 2, atol=1e-6)
    assert_allclose(found.std(), STDS, rtol=1e-3)
    z = np.array([-1.3, 0.2, 9.0])
    crps = STDS * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    assert_allclose(found._crps(MEANS + STDS * z), crps, rtol=1e-3)
    assert_allclose(found._ranks(MEANS + STDS * z), [norm.cdf(z)] * 2, atol=2e-4)
    draws = TRUTH.cdf(found.rvs(3000, random_state=0))
    assert kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws)[0, 1]) < 0.06
    borders = np.arange(-4.5, 50)
    expected = np.diff(TRUTH.cdf(borders), prepend=0, append=1)
    whole_numbers = np.arange(-5.0, 51).repeat(2).reshape(-1, 2)
    assert_allclose(found._mass_on(whole_numbers), expected, atol=3e-4)


@pytest.mark.parametrize("floor", [-2.8, 0.0, 43.0])
def test_a_floor_gives_the_answers_of_clipped_draws(floor):
    free = gaussians(12)
    found, levels = replace(free, floor=floor), (np.arange(20_000) + 0.5) / 20_000
    draws = np.maximum(free.ppf(levels), floor)
    assert_array_equal(found.ppf(levels), draws)
    assert found.rvs(100).min() >= floor <= found.interval().min()
    assert_allclose(found.mean(), draws.mean(axis=1), atol=2e-3)
    assert_allclose(found.std(), draws.std(axis=1), atol=5e-3)
    for y in floor + np.array([-1, 0, 0.3]):
        ranks = [np.mean(draws < y, axis=1), np.mean(draws <= y, axis=1)]
        assert_allclose(found._ranks(np.full(3, y)), ranks, atol=1e-4)
        assert_allclose(found.cdf(y)[:, 0], ranks[1], atol=1e-4)
        pinball = np.mean((levels - (y < draws)) * (y - draws), axis=1)
        assert_allclose(found._crps(np.full(3, y)), 2 * pinball, atol=1e-3)


def test_rows_are_indexed_with_their_shifts():
    found = gaussians()
    for rows in (-1, slice(1, None), [2, 0], MEANS > 0):
        assert_allclose(found[rows].mean(), np.atleast_1d(MEANS[rows]), atol=1e-6)
    assert [len(row) for row in found] == [1, 1, 1]
    with pytest.raises(IndexError, match="rows alone"):
        found[:, 0]


@given(seed=st.integers(0, 10**6), n_cells=st.integers(1, 6))
def test_cdf_and_crps_on_cells_with_atoms_and_gaps(seed, n_cells):
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.choice([0, 0.5, 2], 2 * n_cells))
    cells = np.unique(ends.reshape(-1, 2), axis=0)
    mass = rng.dirichlet(np.ones(len(cells)), 2)
    found = LabelDistributions(mass, cells.mean(axis=1), cells)
    low = rng.choice(np.r_[ends, rng.uniform(-1, ends[-1] + 1, 4)], 2)
    high = low + rng.choice([0, 0.7, np.inf], 2)

    def cdf(x, row):
        shares = [x >= b or max(x - a, 0) / (b - a or 1) for a, b in cells]
        return mass[row] @ shares

    def squared_gap(x, row):
        return cdf(x, row) ** 2 * (x < low[row]) + (1 - cdf(x, row)) ** 2 * (
            x > high[row]
        )

    for row in range(2):
        assert found.cdf(low[:, None])[row, 0] == pytest.approx(cdf(low[row], row))
        assert_allclose(found.cdf(ends)[row], [cdf(x, row) for x in ends], atol=1e-12)
        knots = np.r_[ends, low[row], min(high[row], 29)]
        area = quad(squared_gap, -2, 30, (row,), points=knots)[0]
        assert found._crps(low, high)[row] == pytest.approx(area, abs=1e-9)
    assert_allclose(replace(found, shift=np.zeros(2))._mass_on(cells), mass, atol=1e-12)


def test_an_open_cell_gives_no_number_that_is_not_known():
    cells = np.array([[0, 10], [10, np.inf]])
    mass = np.array([[0.4, 0.6], [1, 0]])
    found = LabelDistributions(mass, np.array([5, np.inf]), cells)
    assert_allclose(found.sf([5, 10, 11, np.inf])[0], [0.8, 0.6, np.nan, 0])
    assert_allclose(found.ppf([0.2, 0.5]), [[5, np.inf], [2, 5]])
    assert_array_equal(found.mean(), [np.inf, 5])
    assert_allclose(found.std(), [np.inf, 10 / 12**0.5])
    assert_allclose(found._ranks(np.array([50, 50])), [[0.4, 1], [1, 1]])
    assert_allclose(found._crps(np.array([50, 50])), [1.6 / 3, 10 / 3])


class Moved(LabelPredictorMixin, BaseEstimator):
    """Its distributions lie elsewhere than its `labels_`."""

    def fit(self, X=None, y=None):
        self.labels_ = np.array([0.0, 1.0])
        return self

    def _distributions(self, X):
        return gaussians()[np.ravel(X)]

    def predict_distribution(self, X):
        return self._distributions(X)._mass_on(np.c_[self.labels_, self.labels_])


def test_an_estimator_s_own_distributions_reach_every_answer():
    model, X = Moved().fit(), [[0], [1], [2]]
    assert_allclose(model.predict(X), MEANS, atol=1e-6)
    assert_allclose(
        model.predict_interval(X), np.hstack(TRUTH.interval(0.9)), atol=0.01
    )
    _, mass = model.predict(X, return_distribution=True)
    assert_allclose(mass[:, 1], [0, 0.5, 1], atol=1e-6)
    crps = STDS.mean() * (2 * norm.pdf(0) - np.pi**-0.5)
    assert metrics.get_scorer("neg_crps")(model, X, MEANS) == pytest.approx(-crps, 1e-3)
    assert metrics.get_scorer("neg_kl_divergence")(model, X, MEANS) > -6
    display = plotting.DistributionDisplay.from_estimator(model, X, MEANS)
    assert_allclose(display.distributions @ display.labels, MEANS, atol=0.05)


def test_the_scorer_is_the_crps_of_the_model_s_own_draws(faces):
    X, y = faces.data, np.exp(faces.target / 20 + faces.data[:, 0] / 9)
    model = make_pipeline(StandardScaler(), IISLLDRegressor()).fit(X, y)
    found = LabelDistributions.from_estimator(model, X)
    assert_array_equal(found.interval(), model.predict(X, return_interval=True)[1])
    draws, others = np.hsplit(found.rvs(4000, random_state=0), 2)
    energy = np.abs(draws - y[:, None]).mean() - np.abs(draws - others).mean() / 2
    assert -metrics.get_scorer("neg_crps")(model, X, y) == pytest.approx(energy, 0.01)


def test_a_fitted_model_recovers_a_known_gaussian():
    rng, values = np.random.default_rng(0), [-2, 0, 3]
    X = rng.standard_normal((10_000, 1))
    model = IISLLDRegressor().fit(X, rng.normal(2 * X[:, 0]))
    found = LabelDistributions.from_estimator(model, [[-1], [0], [1]])
    assert_allclose(found.sf(values), norm.sf(values, [[-2], [0], [2]]), atol=0.03)
    assert_allclose([found.mean(), found.std()], [[-2, 0, 2], [1, 1, 1]], atol=0.07)


def test_a_transformed_target_gives_quantiles_or_says_why_not(faces):
    X, y = faces.data, faces.target
    model = TransformedTargetRegressor(
        IISLLDRegressor(), transformer=PowerTransformer()
    )
    upper = model.fit(X, y).predict(X, quantiles=[0.9])
    assert 0.88 < np.mean(y <= upper + 1e-6) < 0.97
    for ask in (
        lambda: model.predict(X, return_interval=True),
        lambda: model.predict(X, return_distribution=True),
        lambda: LabelDistributions.from_estimator(model, X),
        lambda: metrics.get_scorer("interval_coverage")(model, X, y),
    ):
        with pytest.raises(TypeError, match=r"TransformedTargetRegressor.*quantiles="):
            ask()
