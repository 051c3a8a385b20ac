"""Expected values add up to the total of the labels."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_lld import (
    IISLLDRegressor,
    IISLLDRegressorCV,
    LabelDistributions,
    StackingLLDRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 3))
SIZES = np.exp(X[:, 0]) * RNG.lognormal(0, 1, 600)
TARGETS = {
    "skewed": SIZES,
    "mostly zero": SIZES * (RNG.random(600) < 0.1),
    "counts": RNG.poisson(np.exp(X[:, 0] / 2)),
    "two disasters": np.r_[3e4, 5e4, SIZES[2:]],
    "losses": -np.r_[3e4, SIZES[1:]],
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "params", [{}, {"sigma": 5}, {"alpha": 10}, {"solver": "iis", "max_iter": 5}]
)
def test_means_balance_whatever_the_spread_and_the_penalty(params, target):
    y, weights = TARGETS[target], np.arange(600) % 3
    model = IISLLDRegressor(decision="mean", **params).fit(X, y, weights)
    means = model.predict(X)
    assert weights @ means == pytest.approx(weights @ y, rel=0.005)
    assert means == pytest.approx(model.predict_distribution(X) @ model.labels_)


@pytest.mark.parametrize("target", ["mostly zero", "two disasters"])
def test_means_balance_in_a_search_and_a_stack(target):
    y, final = TARGETS[target], IISLLDRegressor(decision="mean")
    search = IISLLDRegressorCV([1], decision="mean", cv=2)
    padded = sparse.csr_array(np.c_[np.zeros((600, 2)), X])
    assert search.fit(padded, y).predict(padded).sum() == pytest.approx(y.sum(), 0.005)
    stack = StackingLLDRegressor(final_estimator=final, random_state=0).fit(X, y)
    assert stack.predict(X).sum() == pytest.approx(y.sum(), rel=0.03)


def test_means_are_close_to_the_true_ones():
    means = IISLLDRegressor(decision="mean").fit(X, SIZES).predict(X)
    assert np.median(np.abs(np.log(means) - X[:, 0] - 0.5)) < 0.15


def test_a_constant_label_is_its_own_mean():
    assert IISLLDRegressor(decision="mean").fit(X, np.full(600, 7)).predict(X[:1]) == 7


@pytest.mark.parametrize("seed", range(3))
def test_a_label_that_most_rows_have_does_not_derail_the_tuning(seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((2000, 5))
    y = rng.lognormal(7, 1, 2000) * (rng.random(2000) < 0.09 + 0.02 * rows[:, 0])
    model = IISLLDRegressor().fit(rows, y)
    costs = LabelDistributions.from_estimator(model, rows)
    assert costs.sf(0).mean() == pytest.approx(np.mean(y > 0), rel=0.02)
    assert model.n_iter_ < 50
