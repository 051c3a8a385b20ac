import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict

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


@pytest.mark.parametrize(("target_type", "second"), [("range", 1), ("mean_std", 0)])
def test_certain_labels_fit_as_plain_ones(faces, target_type, second):
    X, y = faces.data, faces.target
    model = IISLLDRegressor(target_type=target_type).fit(X, np.c_[y, second * y])
    expected = IISLLDRegressor().fit(X, y).predict_distribution(X)
    assert_allclose(model.predict_distribution(X), expected, atol=0.01)


@pytest.mark.parametrize("target_type", TYPES)
def test_searches_and_scorers_take_each_type(faces, target_type):
    X, (y, _) = faces.data, observe(faces.target, target_type)
    folds = {"cv": KFold(2), "scoring": get_scorer("neg_crps")}
    grid = {"sigma": [1, 30], "alpha": ["auto", 1e3]}
    ours = IISLLDRegressorCV([1, 30], None, grid["alpha"], target_type=target_type)
    ours.set_params(**folds).fit(X, y)
    model = IISLLDRegressor(target_type=target_type)
    theirs = GridSearchCV(model, grid, refit=False, **folds).fit(X, y)
    found, expected = (s.cv_results_["mean_test_score"] for s in (ours, theirs))
    # Ours runs through the penalties first, and theirs through the widths.
    assert_allclose(found.reshape(2, 2).T.ravel(), expected, rtol=0.02)
    assert ours.best_params_["alpha"] == "auto"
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


@pytest.mark.parametrize("n_columns", [2, 3])
def test_separate_targets_are_not_mistaken_for_shares(linear, n_columns):
    X, _ = linear(100)
    y = np.exp(X[:, :n_columns])
    with pytest.raises(ValueError, match=r"no common total.*target_type"):
        IISLLDRegressor().fit(X, y)
    said = IISLLDRegressor(target_type="distribution").fit(X, y).predict(X)
    percents = (100 * y / y.sum(axis=1, keepdims=True)).round(1)
    assert_allclose(IISLLDRegressor().fit(X, percents).predict(X), said, atol=0.01)


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("last", ["$1,250.00", "14.7%", "735,10", "12 kg", "?"])
def test_numbers_written_as_text_are_named(form, last):
    with pytest.raises(ValueError, match=re.escape(f"text such as {last!r}. Convert")):
        IISLLDRegressor().fit([[0], [1], [2]], form(["1", "2.5", last]))


@pytest.mark.parametrize("top", [99, 999, 999999])
def test_a_wide_top_band_does_not_draw_predictions_away(linear, top):
    X, truth = linear(600)
    edges = np.array([0, 10, 20, 30, 40, 50, 60, top])
    band = np.searchsorted(edges, truth)
    model = IISLLDRegressor(target_type="range").fit(
        X, np.c_[edges[band - 1], edges[band]]
    )
    assert model.predict([[2.5, 0, 0, 0, 0]])[0] == pytest.approx(65, abs=3)


@pytest.mark.parametrize(
    ("target_type", "blur"),
    [
        ("range", lambda y: np.c_[y.clip(max=45), np.where(y > 45, np.inf, y)]),
        ("range", lambda y: np.c_[y // 10, y // 10 + 1] * 10),
        ("mean_std", lambda y: np.c_[np.random.default_rng(5).normal(y, 3), 0 * y + 3]),
    ],
)
def test_intervals_are_those_of_the_true_labels(linear, target_type, blur):
    (X, y), (new, truth) = linear(600), linear(2000, 1)
    model = IISLLDRegressor(target_type=target_type).fit(X, blur(y))
    lower, upper = model.predict_interval(new).T
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.86
    widths = (upper - lower)[np.isfinite(upper)]
    assert len(widths) > 900
    assert widths.mean() < 1.2 * 9.87


def test_the_search_calibrates_on_held_out_people():
    rng, person = np.random.default_rng(0), np.arange(1500) // 10
    X = rng.normal(rng.standard_normal((150, 30))[person], 0.2)
    y = rng.normal(10 * X[:, 0] + rng.normal(0, 4, 150)[person])
    search = IISLLDRegressorCV([1], target_type="range")
    search.fit(X[:500], np.c_[y - 0.5, y + 0.5][:500], groups=person[:500])
    lower, upper = search.predict_interval(X[500:]).T
    assert np.mean((lower <= y[500:]) & (y[500:] <= upper)) > 0.85


@pytest.mark.parametrize(
    ("labels", "y", "message"),
    [
        (None, [[-np.inf, 4], [4, np.inf]], "ends at 4"),
        ([0, 1], [[5, 6], [7, 8]], "outside"),
    ],
)
def test_ranges_that_cannot_be_fitted_are_refused(labels, y, message):
    with pytest.raises(ValueError, match=message):
        IISLLDRegressor(labels=labels, target_type="range").fit([[0], [1]], y)
