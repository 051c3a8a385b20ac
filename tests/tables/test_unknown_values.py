"""A value that training never showed is a mixture of those that it did."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_lld import LabelDistributions, StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage


def make_table(n, seed, noise):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=n), "grade": rng.choice(list("abcd"), n)})
    effects = X.grade.map(dict(zip("abcd", [0, 2, 3, 6], strict=True)))
    return X, 3 * X["size"] + effects + rng.normal(0, noise, n)


# With little noise the cells move with the rows, and with more they stay.
@pytest.fixture(scope="module", params=[0.01, 0.5])
def case(request):
    model = StackingLLDRegressor(cv=3, random_state=0)
    return model.fit(*make_table(600, 0, request.param)), *make_table(
        400, 1, request.param
    )


@pytest.mark.parametrize(
    "unknown",
    [{"size": np.nan}, {"grade": "e"}, {"grade": None}, {"size": np.nan, "grade": "e"}],
)
def test_intervals_still_cover(case, unknown):
    model, X, y = case
    assert interval_coverage(y, model.predict_interval(X.assign(**unknown))) > 0.85


def test_an_unseen_level_gives_the_mean_over_the_known_ones(case):
    model, X, _ = case
    values = np.linspace(-6, 12, 30)

    def cdf(grade):
        return LabelDistributions.from_estimator(model, X[:9].assign(grade=grade))

    expected = np.mean([cdf(grade).mean() for grade in "abcd"], axis=0)
    assert_allclose(cdf("e").mean(), expected, atol=0.1)
    assert np.all(np.diff(cdf("e").cdf(values)) >= -1e-12)


def test_other_rows_are_left_as_they_were(case):
    model, X, _ = case
    holed = X.assign(size=X["size"].where(X.index > 9))
    assert_allclose(model.predict(holed)[10:], model.predict(X)[10:], atol=1e-5)


def make_codes(codes, effects, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"code": [f"{k:04}" for k in codes], "x": rng.normal(size=500)})
    return X, effects[codes] + X.x + rng.normal(0, 0.3, 500)


def test_a_new_code_is_unknown_wherever_its_number_lies():
    rng = np.random.default_rng(0)
    effects, known = rng.normal(0, 3, 999), rng.choice(400, 50)
    model = StackingLLDRegressor(cv=3, random_state=0)
    model.fit(*make_codes(rng.choice(known, 500), effects))
    for new in (np.setdiff1d(np.arange(400), known), np.arange(500, 999)):
        X, y = make_codes(rng.choice(new, 500), effects, seed=1)
        assert interval_coverage(y, model.predict_interval(X)) > 0.85


def test_a_new_amount_that_is_written_as_a_code_is_known():
    rng, effects = np.random.default_rng(0), np.arange(100) / 5
    model = StackingLLDRegressor(cv=3, random_state=0)
    model.fit(*make_codes(2 * rng.integers(50, size=500), effects))
    X, y = make_codes(2 * rng.integers(49, size=500) + 1, effects, seed=1)
    assert np.abs(model.predict(X) - y).mean() < 0.3  # The noise alone gives 0.24.


@pytest.mark.parametrize("write", [int, str, "g{}".format])
def test_new_groups_are_covered_when_their_id_is_left_in(write):
    rng = np.random.default_rng(0)
    group = np.arange(240).repeat(15)
    x, trait = rng.normal(size=3600), rng.normal(size=240)[group]
    X = pd.DataFrame({"id": list(map(write, group)), "x": x, "trait": trait})
    y = x + rng.normal(0, 2, 240)[group] + rng.normal(0, 0.3, 3600)
    model = StackingLLDRegressor(random_state=0).fit(
        X[:900], y[:900], groups=group[:900]
    )
    assert 0.85 < interval_coverage(y[900:], model.predict_interval(X[900:])) < 0.97
