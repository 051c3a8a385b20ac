import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import entropy
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, get_scorer, log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_lld import (
    IISLLDRegressor,
    IISLLDRegressorCV,
    OrdinalLLDClassifier,
    StackingLLDRegressor,
    metrics,
)
from sklearn_lld.model_selection import cross_val_predict_distribution
from sklearn_lld.plotting import (
    CalibrationDisplay,
    DistributionDisplay,
    ErrorByRangeDisplay,
)

# Not in alphabetical order.
LEVELS = ["none", "mild", "severe", "fatal"]


def make_grades(n, seed=0):
    """Rows, their places on the scale, and the true proportional-odds chances."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    below = expit([-2, 0, 2.5] - (X @ [2, 1, 0])[:, None])
    places = (rng.random((n, 1)) > below).sum(axis=1)
    return X, places, np.diff(below, prepend=0, append=1)


X, PLACES, _ = make_grades(400)
Y = np.array(LEVELS)[PLACES]


def linear(**params):
    return OrdinalLLDClassifier(IISLLDRegressor(), **params)


@pytest.fixture(scope="module")
def fitted():
    return OrdinalLLDClassifier(levels=LEVELS, random_state=0).fit(X, Y)


@parametrize_with_checks([OrdinalLLDClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_log_loss_is_close_to_that_of_the_true_chances(fitted):
    rows, places, chances = make_grades(3000, seed=1)
    found = log_loss(np.array(LEVELS)[places], fitted.predict_proba(rows))
    assert found < 1.04 * log_loss(places, chances)
    assert fitted.levels_.tolist() == LEVELS
    assert fitted.classes_.tolist() == sorted(LEVELS)


def test_answers_are_categories_read_off_the_distribution(fitted):
    below = fitted.predict_distribution(X).cumsum(axis=1)
    low, median, high = (fitted.levels_[(below < p).sum(1)] for p in (0.2, 0.5, 0.8))
    assert_array_equal(fitted.predict(X), median)
    assert_array_equal(fitted.predict(X, quantiles=[0.2, 0.8]), np.c_[low, high])
    assert_array_equal(fitted.predict(X, return_distribution=True)[0], median)
    assert fitted.score(X, Y) == accuracy_score(Y, median)


def test_the_other_decisions():
    model = linear(levels=LEVELS, decision="mode").fit(X, Y)
    mass = model.predict_distribution(X)
    assert_array_equal(model.predict(X), model.levels_[mass.argmax(axis=1)])
    means = np.rint(mass @ np.arange(4)).astype(int)
    assert_array_equal(
        model.set_params(decision="mean").predict(X), model.levels_[means]
    )


def test_intervals_are_the_estimators_own_through_a_pipeline():
    inner = make_pipeline(StandardScaler(), IISLLDRegressorCV([0.1]))
    pipeline = make_pipeline(OrdinalLLDClassifier(inner, levels=LEVELS)).fit(X, Y)
    labels, intervals = pipeline.predict(X, return_interval=True, coverage=0.8)
    places = pipeline[0].estimator_.predict(X, return_interval=True, coverage=0.8)[1]
    assert_array_equal(intervals, np.array(LEVELS)[places.astype(int)])
    assert_array_equal(intervals, pipeline[0].predict_interval(X, 0.8))
    assert_array_equal(labels, pipeline.predict(X))


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(Y, LEVELS, ordered=True),
        pd.Series(pd.Categorical(Y, LEVELS, ordered=True), index=range(400, 0, -1)),
        pl.Series(Y, dtype=pl.Enum(LEVELS)),
        PLACES * 10 - 5,
        PLACES / 2,
        pd.Categorical(9 - PLACES, [9, 8, 7, 6], ordered=True),
    ],
)
def test_every_source_of_the_order_gives_one_result(y):
    model, expected = linear().fit(X, y), linear(levels=LEVELS).fit(X, list(Y))
    assert_allclose(model.predict_distribution(X), expected.predict_distribution(X))
    assert_array_equal(model.levels_[PLACES], np.asarray(y))


@pytest.mark.parametrize("absent", range(4))
def test_an_absent_level_keeps_its_column(absent):
    rows = absent != PLACES
    model = OrdinalLLDClassifier(levels=LEVELS, random_state=0).fit(X[rows], Y[rows])
    shares = np.bincount(PLACES[rows], minlength=4) / rows.sum()
    mass = model.predict_distribution(X[rows])
    assert_allclose(mass.mean(axis=0), shares, atol=0.03)
    assert mass.min() > 0
    assert model.classes_.tolist() == sorted(set(Y[rows]))
    own = mass[np.arange(len(mass)), PLACES[rows]] / (1 - mass[:, absent])
    score = get_scorer("neg_log_loss")(model, X[rows], Y[rows])
    assert score == pytest.approx(np.log(own).mean())
    assert LEVELS[absent] not in model.set_params(decision="mean").predict(X)


def test_folds_that_lack_a_level_line_up():
    order = np.argsort(PLACES != 1, kind="stable")
    y = pd.Categorical(Y[order], LEVELS, ordered=True)
    levels, mass = cross_val_predict_distribution(linear(), X[order], y, cv=KFold(2))
    assert levels.tolist() == LEVELS
    assert mass[:200, 1].mean() < 0.03 < mass[200:, 1].mean()


def test_plain_strings_have_no_order():
    model = linear().fit(X, Y)
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert_array_equal(model.predict(X), likeliest)
    for method in (model.predict_distribution, model.predict_interval):
        with pytest.raises(ValueError, match="Pass levels"):
            method(X)


def test_scorers_and_displays_follow_the_scale(fitted):
    mass = fitted.predict_distribution(X)
    steps = np.abs(PLACES - (mass.cumsum(axis=1) < 0.5).sum(axis=1))
    crps = np.square((mass - np.eye(4)[PLACES]).cumsum(axis=1)).sum(axis=1).mean()
    assert metrics.get_scorer("neg_crps")(fitted, X, Y) == pytest.approx(-crps)
    within = metrics.get_scorer("cumulative_score", tolerance=1)(fitted, X, Y)
    assert within == pytest.approx(np.mean(steps <= 1))
    assert metrics.get_scorer("interval_coverage")(fitted, X, Y) > 0.9
    CalibrationDisplay.from_estimator(fitted, X, Y)
    ErrorByRangeDisplay.from_estimator(fitted, X, Y)
    axes = DistributionDisplay.from_estimator(fitted, X, Y).ax_
    assert [tick.get_text() for tick in axes.get_yticklabels()] == LEVELS


def test_a_search_routes_the_groups_to_the_inner_folds():
    stack = StackingLLDRegressor([("ridge", Ridge())], cv=GroupKFold(2))
    grid = {"estimator__ridge__alpha": [1, 2]}
    model = OrdinalLLDClassifier(stack, levels=LEVELS)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, grid, cv=GroupKFold(2), scoring="neg_log_loss")
        search.fit(X, Y, groups=np.arange(400) // 8)
    assert -search.best_score_ < 0.9 * entropy(np.bincount(PLACES))


def test_pandas_intervals_are_levels():
    y = pd.qcut(pd.Series(X @ [2, 1, 0]), 3)
    model = linear().fit(X, y)
    assert model.levels_.tolist() == list(y.cat.categories)
    assert model.score(X, y) == np.mean(model.predict(X) == y) > 0.9
    levels, mass = cross_val_predict_distribution(linear(), X, y, cv=KFold(2))
    assert (
        metrics.crps(y, mass, levels)
        < 0.1
        > -metrics.get_scorer("neg_crps")(model, X, y)
    )


def test_half_stars_are_scored():
    weights, model = np.arange(400), linear().fit(X, PLACES / 2)
    expected = accuracy_score(PLACES, 2 * model.predict(X), sample_weight=weights)
    assert model.score(X, PLACES / 2, weights) == pytest.approx(expected)
    assert cross_val_score(linear(), X, PLACES / 2, cv=2).min() > 0.45
    with pytest.raises(ValueError, match="classes_"):
        model.score(X, Y)


@pytest.mark.parametrize("levels", [LEVELS, [40, 10, 30, 20], [1, 2, 3, 4]])
def test_ensembles_that_renumber_y_keep_the_order(levels):
    y, model = np.array(levels)[PLACES], linear(levels=levels)
    alone = linear(levels=levels).fit(X, y)
    for voting in ("hard", "soft"):
        vote = VotingClassifier([("ours", model)], voting=voting).fit(X, y)
        likeliest = alone.classes_[alone.predict_proba(X).argmax(axis=1)]
        expected = alone.predict(X) if voting == "hard" else likeliest
        assert_array_equal(vote.predict(X), expected)
    bag = BaggingClassifier(model, 1, bootstrap=False).fit(X, y)
    assert_allclose(bag.predict_proba(X), alone.predict_proba(X))
    found = cross_val_predict(model, X, y, cv=KFold(2), method="predict_proba")
    half = linear(levels=levels).fit(X[200:], y[200:])
    assert_allclose(found[:200], half.predict_proba(X[:200]))
    for ensemble in (True, False):
        calibrated = CalibratedClassifierCV(model, cv=2, ensemble=ensemble).fit(X, y)
        loss = log_loss(y, calibrated.predict_proba(X))
        assert loss < 1.15 * log_loss(y, alone.predict_proba(X))


def test_renumbering_works_when_y_lacks_a_level():
    rows, model = PLACES != 1, linear(levels=LEVELS)
    found = cross_val_predict(model, X[rows], Y[rows], cv=2, method="predict_proba")
    peer = LogisticRegression()
    unordered = cross_val_predict(peer, X[rows], Y[rows], cv=2, method="predict_proba")
    assert log_loss(Y[rows], found) < 1.05 * log_loss(Y[rows], unordered)


@pytest.mark.parametrize("names", [LEVELS, [2, 0, 3, 1]])
def test_an_order_that_was_lost_is_found_again(names):
    y, rows = np.array(names)[PLACES], make_grades(100, seed=1)[0]
    model = OrdinalLLDClassifier(random_state=0).fit(X, y)
    found = model.levels_[np.argsort(model.places_)].tolist()
    assert found in (names, names[::-1])
    told = OrdinalLLDClassifier(levels=found, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(rows), told.predict_proba(rows))
    if model.ordered_:
        assert_allclose(model.predict_distribution(rows), model.predict_proba(rows))


def test_codes_in_the_right_order_stay_so():
    assert_array_equal(linear().fit(X, PLACES).places_, range(4))


def test_a_frozen_estimator_is_used_as_it_is():
    inner = make_pipeline(StandardScaler(), IISLLDRegressor()).fit(X, 10 * PLACES)
    before = pickle.dumps(inner)
    model = OrdinalLLDClassifier(FrozenEstimator(inner), levels=LEVELS, random_state=0)
    model.fit(X[:50], Y[:50], np.arange(1, 51))
    assert_array_equal(
        model.predict(X), np.take(LEVELS, inner.predict(X).astype(int) // 10)
    )
    with pytest.raises(ValueError, match="4 labels, but there are 5 levels"):
        model.set_params(levels=[*LEVELS, "worse"]).fit(X, Y)
    assert pickle.dumps(inner) == before


def test_a_raw_table_with_progress_and_saving(capsys):
    table = pd.DataFrame({"sign": np.where(PLACES > 1, "rash", None), "x": X[:, 0]})
    model = OrdinalLLDClassifier(levels=LEVELS, verbose=1).fit(table, Y)
    assert "5/5" in capsys.readouterr().err
    assert model.feature_names_in_.tolist() == ["sign", "x"]
    predicted = pickle.loads(pickle.dumps(model)).predict(table)
    assert_array_equal(np.isin(predicted, LEVELS[2:]), PLACES > 1)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"levels": LEVELS[:3]}, Y, "'fatal'.*levels lacks"),
        ({"levels": [*LEVELS, "mild"]}, Y, "twice"),
        ({"levels": "none"}, Y, "must be a list"),
        ({"levels": set(LEVELS)}, Y, "must be a list"),
        ({"decision": "max"}, Y, "decision"),
        ({"estimator": Ridge()}, Y, "predict_distribution"),
        (
            {},
            pd.Categorical(Y, LEVELS, ordered=True).set_categories(LEVELS[:3]),
            "missing",
        ),
        ({}, X[:, 0], "continuous"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(params, y, message):
    model = OrdinalLLDClassifier(**params)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y)
    assert not hasattr(model, "levels_")
