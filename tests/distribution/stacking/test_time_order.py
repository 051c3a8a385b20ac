"""With folds that look forward, predictions follow a trend and cover the future."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

from sklearn_lld import IISLLDRegressor, LabelDistributions, StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage

DAYS = np.arange(480)
DATES = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=480)})
WEEKEND = (DATES.date.dt.day_of_week > 4).to_numpy()
NOISE = np.random.default_rng(0).normal(size=480)
# The true median, and the size of the noise.
SERIES = {
    "steady": (50 + DAYS / 4 + 10 * WEEKEND, np.full(480, 2)),
    "falling": (-DAYS / 4 + 10 * WEEKEND, np.full(480, 2)),
    "multiplicative": (growth := np.exp(DAYS / 120 + 0.3 * WEEKEND), growth / 20),
    "level": (50.0 + 10 * WEEKEND, np.full(480, 2)),
}


def forecaster(*args, **params):
    return StackingLLDRegressor(*args, cv=TimeSeriesSplit(3), random_state=0, **params)


@pytest.mark.parametrize(("truth", "std"), SERIES.values(), ids=SERIES)
def test_the_future_is_predicted_and_covered(truth, std):
    y = truth + std * NOISE
    model = forecaster().fit(DATES[:400], y[:400])
    medians, intervals = model.predict(DATES[400:], return_interval=True)
    assert np.mean(np.abs(medians - truth[400:]) / std[400:]) < 0.6
    assert interval_coverage(y[400:], intervals) > 0.85
    # The noise alone would make it 3.3 of its deviations wide.
    assert np.mean(np.diff(intervals)[:, 0] / std[400:]) < 5.5


def make_other_series():
    """The true mean and the labels, which have zeros or lie below zero."""
    rng, amounts = np.random.default_rng(0), SERIES["multiplicative"][0]
    rates, launched = np.exp(DAYS / 100 - 1), np.maximum(DAYS / 5 - 30, 0)
    return {
        "counts": (rates, rng.poisson(rates)),
        "one zero": (amounts, amounts * (1 + NOISE / 20) * (DAYS != 40)),
        "losses": (-amounts, -amounts * (1 + NOISE / 20)),
        "late start": (launched, rng.poisson(launched)),
    }


@pytest.mark.parametrize("name", make_other_series())
def test_growth_is_followed_despite_zeros_or_a_negative_sign(name):
    truth, y = make_other_series()[name]
    found = forecaster().fit(DATES[:400], y[:400]).predict(DATES[400:])
    assert np.abs(found - y[400:]).mean() < 1.4 * np.abs(truth - y)[400:].mean()


def test_rows_before_a_sliding_window_reach_the_last_fit():
    X, y = DAYS[:, None], DAYS + NOISE
    cv = TimeSeriesSplit(2, max_train_size=50, test_size=30)
    model = StackingLLDRegressor([("ridge", Ridge())], cv=cv).fit(X, y)
    assert_allclose(model.estimators_["ridge"][0].coef_, Ridge().fit(X, y).coef_)


def test_a_lag_is_followed_below_its_training_values():
    y = 1000 * np.exp(NOISE / 50 - DAYS / 80)
    lags, y = y[:-1, None], y[1:]
    found = forecaster().fit(lags[:400], y[:400]).predict(lags[460:])
    assert_allclose(found, y[460:], rtol=0.15)


def test_a_short_series_gets_intervals():
    y = DAYS + NOISE
    intervals = forecaster().fit(DATES[:22], y[:22]).predict_interval(DATES[22:27])
    assert interval_coverage(y[22:27], intervals) >= 0.8


def test_whole_numbers_on_a_short_scale_may_outgrow_it():
    y = (DAYS / 10 + NOISE).round()
    found = forecaster().fit(DATES[:400], y[:400]).predict(DATES[470:])
    assert_allclose(found, DAYS[470:] / 10, atol=1)


def test_ratings_stay_ratings():
    y = (3 + WEEKEND + NOISE).round().clip(1, 5)
    found = forecaster().fit(DATES[:400], y[:400]).predict_interval(DATES[400:])
    assert set(found.ravel()) <= {1, 2, 3, 4, 5}


def test_a_users_regressor_is_refitted_on_all_rows_and_leaves_the_grid():
    X, y = DAYS[:, None], DAYS + NOISE
    final = IISLLDRegressor(decision="mean")
    model = forecaster([("ridge", Ridge())], final_estimator=final).fit(
        X[:400], y[:400]
    )
    (ridge,) = model.estimators_["ridge"]
    assert_allclose(ridge.coef_, Ridge().fit(X[:400], y[:400]).coef_)
    assert_allclose(model.predict(X[400:]), DAYS[400:], atol=0.5)
    future = LabelDistributions.from_estimator(model, X[400:])
    assert_allclose(model.predict(X[400:]), future.mean())


def test_amounts_that_were_never_negative_stay_so():
    y = np.maximum(80 - DAYS / 5 + 3 * NOISE, 0)
    assert forecaster().fit(DATES[:400], y[:400]).predict_interval(DATES).min() == 0


@pytest.mark.parametrize("name", ["steady", "multiplicative"])
def test_the_default_folds_warn_of_a_trend_but_not_of_shuffled_rows(name):
    y, order = SERIES[name][0] + SERIES[name][1] * NOISE, NOISE.argsort()
    model = StackingLLDRegressor(cv=2, random_state=0)
    with pytest.warns(UserWarning, match="TimeSeriesSplit"):
        model.fit(DATES[:400], y[:400]).predict(DATES[400:])
    # Any warning is an error in these tests.
    model.fit(DATES.iloc[order[:400]], y[order[:400]]).predict(DATES.iloc[order[400:]])
