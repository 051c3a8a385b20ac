import tracemalloc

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
from sklearn_lld.distribution import _folds
from sklearn_lld.distribution._linear.objective import Objective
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


def held_out_distributions(X, y, cv, groups=None, **params):
    """What the search's fit of one width predicts for each row that it tests."""
    rows, found = {row.tobytes(): i for i, row in enumerate(dense(X))}, {}

    def record(model, X, y):
        for row, mass in zip(dense(X), model.predict_distribution(X), strict=True):
            found[rows[row.tobytes()]] = mass
        return 0.0

    IISLLDRegressorCV([2], cv=cv, scoring=record, **params).fit(X, y, groups=groups)
    return np.array([found[row] for row in sorted(found)])


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def noise_people(n_columns):
    """Rows that tell who a person is, and labels that are noise for each person."""
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(3)
    X = rng.standard_normal((40, n_columns))[groups]
    X += 0.3 * rng.standard_normal(X.shape)
    return X, rng.permutation(np.arange(40) % 8)[groups], groups


@pytest.fixture
def bundled(monkeypatch):
    """Let small data share fits among folds as large data do."""
    monkeypatch.setattr(_folds, "STEADY_ROWS", 1)


@pytest.mark.usefixtures("bundled")
@pytest.mark.parametrize("n_columns", [10, 200])
def test_test_labels_reach_no_fit_that_folds_share(n_columns):
    X, y, groups = noise_people(n_columns)
    cv, own = list(LeaveOneGroupOut().split(X, groups=groups))[:8], groups == 3
    before, after = (
        held_out_distributions(X, labels, cv) for labels in (y, np.where(own, 7 - y, y))
    )
    assert_array_equal(before[own[:24]], after[own[:24]])
    assert np.all(np.any(before != after, axis=1)[~own[:24]])


@pytest.mark.usefixtures("bundled")
@pytest.mark.parametrize("n_columns", [10, 200])
def test_noise_is_predicted_no_better_than_by_cold_fits(n_columns):
    X, y, groups = noise_people(n_columns)
    model, cv = IISLLDRegressor(sigma=1, decision="mean"), LeaveOneGroupOut()
    cold = np.abs(cross_val_predict(model, X, y, groups=groups, cv=cv) - y).mean()
    search = IISLLDRegressorCV([1], decision="mean", cv=cv).fit(X, y, groups=groups)
    assert -search.best_score_ == pytest.approx(cold, rel=0.01)


@pytest.mark.usefixtures("bundled")
@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_shared_fits_reach_each_fold_s_own_optimum(kind):
    X, y, groups = noise_people(10 if kind == "tall" else 200)
    if kind == "sparse":  # Some columns then occur in one person alone.
        X = sparse.csr_array(X * (X > 2.2) + np.eye(*X.shape))
    params = {"smoothness": 3, "tol": 1e-12}
    cv = list(LeaveOneGroupOut().split(X, groups=groups))[:6]
    model = IISLLDRegressor(sigma=2, alpha=0.01, **params)
    cold = [model.fit(X[a], y[a]).predict_distribution(X[b]) for a, b in cv]
    found = held_out_distributions(X, y, cv, alphas=[0.01], **params)
    assert_allclose(found, np.vstack(cold), atol=1e-3)


def test_folds_that_test_an_extreme_label_share_no_grid_with_others():
    y = np.random.default_rng(0).permutation(2000)
    splits = KFold(100).split(y)
    folds = [_folds.SearchFold.of(k, *split, 2000) for k, split in enumerate(splits)]
    bundles = _folds.gather_folds(folds, y, np.ones(2000), 1 / 8)
    assert sorted(fold.number for bundle in bundles for fold in bundle) == [*range(100)]
    assert len(bundles) <= 11
    for bundle in bundles:
        tested = np.concatenate([y[fold.test] for fold in bundle])
        assert len(tested) <= 2000 / 8
        assert len(bundle) == 1 or 0 < tested.min() < tested.max() < 1999


def test_a_fold_that_alone_holds_a_frequent_label_shares_no_grid():
    y = np.where(np.arange(2000) // 40 == 7, 4.5, np.arange(2000) % 10)
    splits = KFold(50).split(y)
    folds = [_folds.SearchFold.of(k, *split, 2000) for k, split in enumerate(splits)]
    bundles = _folds.gather_folds(folds, y, np.ones(2000), 1 / 8)
    assert [7] in [[fold.number for fold in bundle] for bundle in bundles]
    assert len(bundles) <= 10


@pytest.mark.usefixtures("bundled")
def test_uncertain_labels_get_a_fit_of_their_own_in_each_fold(faces):
    X, y = faces.data, np.c_[faces.target - 2, faces.target + 2]
    cv = list(LeaveOneGroupOut().split(X, groups=faces.groups))[:2]
    model = IISLLDRegressor(sigma=2, target_type="range")
    cold = [model.fit(X[a], y[a]).predict_distribution(X[b]) for a, b in cv]
    found = held_out_distributions(X, y, cv, target_type="range")
    assert_allclose(found, np.vstack(cold), atol=1e-6)


def test_a_row_may_be_trained_on_twice(faces):
    X, y, test = faces.data, faces.target, np.arange(250, 300)
    train = np.random.default_rng(0).integers(250, size=250)
    cold = IISLLDRegressor(sigma=2).fit(X[train], y[train])
    found = held_out_distributions(X, y, [(train, test)])
    assert_allclose(found, cold.predict_distribution(X[test]), atol=1e-6)


def test_many_folds_take_little_memory_and_few_passes(monkeypatch):
    faces = make_ageing(1000, 4, 6, random_state=0)
    passes, evaluate = [], Objective.__call__

    def counted(*args, **kwargs):
        passes.append(None)
        return evaluate(*args, **kwargs)

    monkeypatch.setattr(Objective, "__call__", counted)
    search = IISLLDRegressorCV([1], cv=LeaveOneGroupOut())
    tracemalloc.start()
    try:
        search.fit(faces.data, faces.target, groups=faces.groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Half of what the folds' lists of training rows would take.
    assert peak < 8 * 1000 * 4000 / 2
    assert len(passes) < 1500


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
