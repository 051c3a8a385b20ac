import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV
from sklearn_lld.metrics import get_scorer

TYPES = ["range", "mean_std", "ratings"]
BIAS, STD = np.array([2, 0, -2, 0]), np.array([1.5, 3, 10, 14])


def observe(ages, target_type, bias=0):
    """What is seen of true ages, and the plain labels that one would make of it."""
    rng = np.random.default_rng(0)
    if target_type == "range":
        edges = np.array([0, 3, 7, 13, 20, 30, 45, 70, 200])
        band = np.searchsorted(edges, ages, "right")
        y = np.c_[edges[band - 1], edges[band] - 1.0]
        return np.where(y > 100, np.inf, y), y.mean(axis=1)
    if target_type == "mean_std":
        std = rng.choice([1, 12], len(ages))
        y = np.c_[rng.normal(ages, std), std]
        return y, y[:, 0]
    y = rng.normal(ages[:, None] + bias, STD)
    missing = rng.random(y.shape) < 0.3
    y[missing & ~missing.all(axis=1, keepdims=True)] = np.nan
    return y, np.nanmean(y, axis=1)


@pytest.mark.parametrize("target_type", TYPES)
def test_beats_midpoints_and_plain_means_on_fgnet(fgnet, target_type):
    def error(y, **params):
        options = {"groups": fgnet.groups, "cv": GroupKFold(5)}
        ages = cross_val_predict(IISLLDRegressor(**params), fgnet.data, y, **options)
        return np.abs(ages - fgnet.target).mean()

    y, plain = observe(fgnet.target, target_type)
    assert error(y, target_type=target_type) < 0.96 * error(plain)


def test_the_raters_are_recovered(linear):
    X, truth = linear(1500)
    y = pd.DataFrame(observe(truth, "ratings", BIAS)[0]).astype("Float64")
    model = IISLLDRegressor(target_type="ratings").fit(X, y)
    assert_allclose(model.rater_bias_, BIAS, atol=0.7)
    assert_allclose(model.rater_std_, STD, rtol=0.2)


def test_censored_times_are_not_taken_for_events(linear):
    X, time = linear(1500)
    end = np.random.default_rng(1).uniform(20, 70, 1500)
    y = np.c_[np.minimum(time, end), np.where(time > end, np.inf, time)]
    model = IISLLDRegressor(target_type="range").fit(X, y)
    assert np.abs(model.predict(X) - time).mean() < 2.6
    assert np.abs(IISLLDRegressor().fit(X, y[:, 0]).predict(X) - time).mean() > 3


@pytest.mark.parametrize(("target_type", "second"), [("range", 1), ("mean_std", 0)])
def test_certain_labels_fit_as_plain_ones(faces, target_type, second):
    X, y = faces.data, faces.target
    model = IISLLDRegressor(target_type=target_type).fit(X, np.c_[y, second * y])
    expected = IISLLDRegressor().fit(X, y).predict_distribution(X)
    assert_allclose(model.predict_distribution(X), expected, atol=0.01)


@pytest.mark.parametrize("target_type", TYPES)
def test_searches_and_scorers_take_each_type(faces, target_type):
    X, (y, _) = faces.data, observe(faces.target, target_type)
    ours = IISLLDRegressorCV([1, 30], target_type=target_type, cv=2).fit(X, y)
    model, scoring = IISLLDRegressor(target_type=target_type), get_scorer("neg_crps")
    theirs = GridSearchCV(model, {"sigma": [1, 30]}, scoring=scoring, cv=2).fit(X, y)
    assert ours.best_params_["sigma"] == theirs.best_params_["sigma"] == 1
    assert ours.score(X, y) > 0.4


@pytest.mark.parametrize(
    ("target_type", "row", "message"),
    [
        ("range", [5, 4], "low end above"),
        ("range", [np.nan, 4], "missing end"),
        ("range", [-np.inf, np.inf], "no finite end"),
        ("mean_std", [5, -1], "negative standard error"),
        ("ratings", [np.nan, np.nan], "no rating"),
    ],
)
def test_an_impossible_row_is_named(target_type, row, message):
    with pytest.raises(ValueError, match=f"Row 1 of y has .*{message}"):
        IISLLDRegressor(target_type=target_type).fit([[0], [1]], [[1, 2], row])


@pytest.mark.parametrize("target_type", TYPES)
def test_uncertain_labels_are_not_mistaken_for_votes(faces, target_type):
    y, _ = observe(faces.target + 50, target_type)
    with pytest.raises(ValueError, match="Set target_type to 'range'"):
        IISLLDRegressor().fit(faces.data, y)
