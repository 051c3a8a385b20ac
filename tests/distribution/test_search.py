import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV
from sklearn_lld._labels.calibration import Calibration
from sklearn_lld.datasets import make_ageing
from sklearn_lld.metrics import get_scorer


def scores(search):
    return search.cv_results_["mean_test_score"]


@parametrize_with_checks([IISLLDRegressorCV(sigmas=[0.3], ls=[2])])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scores_are_those_of_independent_cold_fits(faces):
    X, y, groups, cv = faces.data, faces.target, faces.groups, GroupKFold(4)
    search = IISLLDRegressorCV(
        [3, 1],
        [4],
        [1e-4, "auto"],
        smoothness_axes=["labels", "quantiles"],
        decision="mean",
        cv=cv,
    ).fit(X, y, groups=groups)
    cold = []
    for params in search.cv_results_["params"]:
        model = IISLLDRegressor(decision="mean", **params)
        predicted = cross_val_predict(model, X, y, groups=groups, cv=cv)
        cold.append(-np.abs(predicted - y).mean())
    assert len(cold) == 12
    assert_allclose(scores(search), cold, atol=0.01)
    assert search.best_score_ == scores(search).max()
    best = IISLLDRegressor(decision="mean", **search.best_params_).fit(X, y)
    assert_array_equal(search.predict(X), best.predict(X))


@pytest.mark.parametrize("scoring", ["r2", get_scorer("neg_ranked_probability_score")])
def test_a_scorer_agrees_with_grid_search(faces, scoring):
    X, y, options = faces.data, faces.target, {"cv": KFold(3), "scoring": scoring}
    search = IISLLDRegressorCV([1, 6], **options).fit(X, y)
    peer = GridSearchCV(IISLLDRegressor(), {"sigma": [1, 6]}, **options).fit(X, y)
    assert_allclose(scores(search), scores(peer), atol=0.005)


def test_leave_one_person_out_scores_as_cold_fits_do(faces):
    X, y, groups, cv = faces.data, faces.target, faces.groups, LeaveOneGroupOut()
    search = IISLLDRegressorCV([1, 4], decision="mean", cv=cv).fit(X, y, groups=groups)
    for sigma, score in zip([1, 4], scores(search), strict=True):
        model = IISLLDRegressor(sigma=sigma, decision="mean")
        predicted = cross_val_predict(model, X, y, groups=groups, cv=cv)
        assert -score == pytest.approx(np.abs(predicted - y).mean(), abs=0.005)


@pytest.mark.parametrize("person", [0, 2])
def test_test_labels_reach_no_fit(faces, person):
    cv = list(LeaveOneGroupOut().split(faces.data, groups=faces.groups))[:3]

    def coefficients(y):
        fitted = []

        def record(model, X, y):
            fitted.append(model.coef_)
            return 0.0

        IISLLDRegressorCV([1, 2], cv=cv, scoring=record).fit(faces.data, y)
        return fitted[2 * person : 2 * person + 2]

    spoilt = np.where(faces.groups == person, 40, faces.target)
    assert_array_equal(coefficients(faces.target), coefficients(spoilt))


def people_in_each_test_fold(cv, groups):
    """The feature is the person, so a scorer can see who is being tested."""
    seen = []

    def record(model, X, y):
        seen.append(set(X[:, 0]))
        return 0.0

    search = IISLLDRegressorCV([1], cv=cv, scoring=record)
    search.fit(groups[:, None], np.arange(len(groups)) % 7, groups=groups)
    return seen


@pytest.mark.parametrize(("cv", "n_folds"), [(None, 5), (3, 3)])
def test_groups_stay_together(cv, n_folds):
    folds = people_in_each_test_fold(cv, np.arange(60) % 12)
    assert len(folds) == n_folds
    assert sum(map(len, folds)) == 12


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_it_inside_a_pipeline_and_an_outer_loop(faces, routing):
    X, y, groups = faces.data, faces.target, faces.groups
    model = make_pipeline(StandardScaler(), IISLLDRegressorCV([1, 3]))
    metadata = {"params": {"groups": groups}}
    if not routing:
        metadata = {"groups": groups, "params": {"iislldregressorcv__groups": groups}}
    with config_context(enable_metadata_routing=routing):
        results = cross_validate(
            model,
            X,
            y,
            cv=GroupKFold(2),
            return_estimator=True,
            return_indices=True,
            **metadata,
        )
    train = results["indices"]["train"][0]
    direct = IISLLDRegressorCV([1, 3])
    direct.fit(StandardScaler().fit_transform(X[train]), y[train], groups=groups[train])
    assert_array_equal(scores(results["estimator"][0][-1]), scores(direct))


@pytest.mark.parametrize("grouped", [False, True])
def test_default_folds_ignore_row_order_and_storage(faces, grouped):
    def search(X, rows):
        groups = faces.groups[rows] if grouped else None
        model = IISLLDRegressorCV([1], decision="mean")
        return model.fit(X[rows], faces.target[rows], groups=groups).best_score_

    by_age = search(sparse.csr_array(faces.data), np.argsort(faces.target))
    assert by_age == pytest.approx(search(faces.data, np.arange(300)), abs=1e-3)


@pytest.mark.parametrize("sigma", [0, 6])
def test_intervals_cover_new_people_whatever_the_width(sigma):
    faces = make_ageing(n_people=500, n_features=10, random_state=0)
    X, y = faces.data, faces.target
    search = IISLLDRegressorCV([sigma]).fit(
        X[:2000], y[:2000], groups=faces.groups[:2000]
    )
    for coverage in [0.5, 0.9]:
        lower, upper = search.predict_interval(X[2000:], coverage).T
        held = np.mean((lower <= y[2000:]) & (y[2000:] <= upper))
        assert held == pytest.approx(coverage, abs=0.035)


def test_calibration_takes_the_conformal_rank():
    table = Calibration().conformal(
        np.tile(np.arange(1, 25) / 100, (2, 1)), np.ones(24)
    )
    # ceil(0.9 · 25) = 23 of the 24 must be covered; 99% is more than 24 can vouch for.
    assert table.tail(0.9) == pytest.approx(0.02)
    assert table.tail(0.99) == 0


def test_default_grid_follows_the_units_of_y(faces):
    search = IISLLDRegressorCV(labels=np.arange(81) * 12, cv=2)
    results = search.fit(faces.data, faces.target * 12).cv_results_
    assert set(results["param_sigma"]) == {6, 12, 24, None}
    assert set(results["param_smoothness_axis"]) == {"labels", "quantiles"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sigmas": [1, -1]}, "sigma"),
        ({"sigmas": [1, None]}, "sigma"),
        ({"sigmas": []}, "no candidates"),
        ({"alphas": ["best"]}, "alpha"),
        ({"cv": 31}, "31 folds of 30 groups"),
        ({"scoring": "closeness"}, "closeness"),
    ],
)
def test_bad_parameters_are_named(faces, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        IISLLDRegressorCV(**params).fit(faces.data, faces.target, groups=faces.groups)


def test_noiseless_data_converge_though_folds_start_in_single_precision():
    X = np.random.default_rng(0).standard_normal((400, 1))
    y = np.exp(2 * X[:, 0])
    search = IISLLDRegressorCV(cv=2).fit(X, y)
    assert np.median(np.abs(search.predict(X) - y)) < np.diff(search.labels_[:2])


def test_default_folds_suit_categorical_features():
    rng = np.random.default_rng(0)
    category = rng.integers(8, size=4000)
    X, y = np.eye(8)[category], np.round(2 + category / 3.5 + rng.normal(0, 0.6, 4000))
    search = IISLLDRegressorCV().fit(X[:2000], y[:2000])
    error = np.abs(search.predict(X[2000:]) - y[2000:]).mean()
    assert -search.best_score_ == pytest.approx(error, abs=0.05)


@pytest.mark.parametrize(("grouped", "most"), [(True, 3), (False, 1)])
def test_weights_give_the_folds_of_repeated_rows(faces, grouped, most):
    X, y = faces.data, faces.target
    weights = np.random.default_rng(0).integers(0, most + 1, 300)

    def fold_totals(rows, weights):
        def total(model, X, y, sample_weight=1):
            return np.sum(sample_weight * X[:, 0])

        groups = faces.groups[rows] if grouped else None
        search = IISLLDRegressorCV([1], scoring=total)
        results = search.fit(X[rows], y[rows], weights, groups=groups).cv_results_
        return [results[f"split{k}_test_score"] for k in range(5)]

    rows = np.arange(300)
    assert_allclose(fold_totals(rows, weights), fold_totals(rows.repeat(weights), None))
