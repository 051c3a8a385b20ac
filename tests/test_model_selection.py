import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV
from sklearn_lld.model_selection import cross_val_gap, cross_val_predict_distribution


@pytest.mark.parametrize("power", [1, 0.5])
def test_means_are_those_of_cross_val_predict(faces, power):
    X, y = faces.data, faces.target**power
    model = make_pipeline(StandardScaler(), IISLLDRegressor(decision="mean"))
    options = {
        "groups": faces.groups,
        "cv": GroupKFold(3),
        "params": {"iislldregressor__sample_weight": np.arange(300) % 3 + 1},
    }
    labels, p = cross_val_predict_distribution(model, X, y, **options)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(p @ labels, cross_val_predict(model, X, y, **options))


def test_a_label_that_one_fold_lacks_gets_no_mass_there(faces):
    y = np.r_[90, faces.target[1:]]
    labels, p = cross_val_predict_distribution(IISLLDRegressor(), faces.data, y, cv=3)
    assert_array_equal(labels, np.arange(91))
    assert_array_equal(p[:, -1] == 0, np.arange(300) < 100)


@pytest.mark.parametrize(
    "model",
    [IISLLDRegressor(), make_pipeline(IISLLDRegressorCV([1, 2], cv=GroupKFold(2)))],
)
def test_groups_are_routed_to_whoever_asks(faces, model):
    X, y, groups = faces.data, faces.target, faces.groups
    inner = {"iislldregressorcv__groups": groups} if hasattr(model, "steps") else None
    _, expected = cross_val_predict_distribution(
        model, X, y, groups=groups, cv=2, params=inner
    )
    with config_context(enable_metadata_routing=True):
        _, p = cross_val_predict_distribution(
            model, X, y, cv=2, params={"groups": groups}
        )
    assert_array_equal(p, expected)


def test_folds_must_test_each_row_once(faces):
    with pytest.raises(ValueError, match="exactly one test fold"):
        cross_val_predict_distribution(
            IISLLDRegressor(), faces.data, faces.target, cv=ShuffleSplit(random_state=0)
        )


def test_groups_reach_a_bare_search_without_routing(faces):
    search = IISLLDRegressorCV([1], cv=GroupKFold(2))  # Which fails without them.
    X, y, options = faces.data, faces.target, {"groups": faces.groups, "cv": 2}
    assert_array_equal(
        cross_val_predict_distribution(search, X, y, **options)[1],
        cross_val_predict_distribution(IISLLDRegressor(sigma=1), X, y, **options)[1],
    )


class Prior(BaseEstimator):
    """The training labels' frequencies, on a grid at their quantiles."""

    def fit(self, X, y):
        levels = np.linspace(0, 1, 60)
        self.labels_ = np.unique(np.quantile(y, levels, method="inverted_cdf"))
        self.mass_ = np.bincount(np.searchsorted(self.labels_, y)) / len(y)
        return self

    def predict_distribution(self, X):
        return np.tile(self.mass_, (len(X), 1))

    def score(self, X, y, sample_weight=None):
        return 0.0


class GroupedPrior(Prior):
    """Fails unless it gets the groups of its rows, which the last feature holds."""

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def fit(self, X, y, groups=None):
        assert_array_equal(groups, X[:, -1])
        return super().fit(X, y)


def search(estimator, cv=None):
    return GridSearchCV(estimator, {}, cv=cv or GroupKFold(2), error_score="raise")


@pytest.mark.parametrize(
    "model",
    [
        search(Prior()),
        search(GroupedPrior()),
        search(GroupedPrior(), cv=2),
        search(make_pipeline(GroupedPrior())),
        search(make_pipeline(GroupedPrior()), cv=2),
        make_pipeline("passthrough", make_pipeline(GroupedPrior())),
        make_pipeline(StandardScaler(), search(Prior())),
    ],
)
@pytest.mark.parametrize("routing", [False, True])
def test_tuple_groups_reach_nested_estimators(faces, model, routing):
    X, y = np.c_[faces.data[:, 0], faces.groups], faces.target
    groups = [("site", person) for person in faces.groups]
    expected = cross_val_predict_distribution(Prior(), X, y, groups=faces.groups, cv=2)
    with config_context(enable_metadata_routing=routing):
        _, p = cross_val_predict_distribution(model, X, y, groups=groups, cv=2)
    assert_array_equal(p, expected[1])


def test_groups_reach_a_feature_selector(faces):
    model = make_pipeline(RFECV(Ridge(), cv=GroupKFold(2)), Prior())
    X, y, options = faces.data[:, :2], faces.target, {"groups": faces.groups, "cv": 2}
    assert_array_equal(
        cross_val_predict_distribution(model, X, y, **options)[1],
        cross_val_predict_distribution(Prior(), X, y, **options)[1],
    )


def test_groups_that_cannot_be_delivered_are_not_dropped(faces):
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_predict_distribution(
            search(GroupedPrior()),
            faces.data,
            faces.target,
            groups=faces.groups,
            params={"other": np.ones(300)},
        )


def test_the_common_grid_keeps_atoms_means_and_resolution():
    rng = np.random.default_rng(0)
    y = rng.lognormal(0, 2, 1000) * (rng.random(1000) < 0.6)
    labels, p = cross_val_predict_distribution(Prior(), y[:, None], y)
    assert np.sum(labels < 1) > 15
    assert len(labels) < 50
    for test in np.split(np.arange(1000), 5):
        fold = Prior().fit(None, np.delete(y, test))
        assert_allclose(p[test, 0], fold.mass_[0])
        assert_allclose(p[test] @ labels, fold.mass_ @ fold.labels_)


@pytest.mark.parametrize("scale", [[0.5, 1, 1.5, 2, 4.5, 5], [3, 5, 7, 99]])
def test_the_common_grid_keeps_a_scale_that_no_fold_has_whole(scale):
    y = np.repeat(scale, 10)
    labels, _ = cross_val_predict_distribution(Prior(), y[:, None], y, cv=2)
    assert_array_equal(labels, scale)


def test_a_level_that_a_fold_lacks_shifts_no_column():
    class Levels(ClassifierMixin, Prior):
        def fit(self, X, y):
            assert isinstance(X, pd.DataFrame)
            assert isinstance(y, pd.Series)
            self.levels_, codes = np.unique(y, return_inverse=True)
            return super().fit(X, codes)

    X, y = pd.DataFrame({"text": ["a", None] * 3}), pd.Series([1, 5, 5, 5, 9, 9])
    levels, p = cross_val_predict_distribution(Levels(), X, y, cv=2)
    assert_array_equal(levels, [1, 5, 9])
    assert_allclose(3 * p[[0, -1]], [[0, 1, 2], [1, 2, 0]])


def test_the_gap_finds_who_looks_older_even_in_sorted_rows():
    rng = np.random.default_rng(0)
    age, excess = np.sort(rng.uniform(20, 80, 1000)), rng.normal(0, 15, 1000)
    result = cross_val_gap(LinearRegression(), (age + excess)[:, None], age)
    assert_allclose(result.raw_gap, result.prediction - age)
    assert np.corrcoef(result.raw_gap, age)[0, 1] < -0.6
    assert abs(np.corrcoef(result.gap, age)[0, 1]) < 0.03
    assert np.corrcoef(result.gap, excess)[0, 1] > 0.99


@pytest.mark.parametrize("grouped", [False, True])
def test_a_label_shapes_neither_its_prediction_nor_its_trend(faces, grouped):
    # Rows 0 and 1 are one person; a constant trend shows the correction itself.
    options = {"groups": faces.groups if grouped else None, "trend": Ridge(1e30)}
    before = cross_val_gap(Ridge(), faces.data, faces.target, **options)
    after = cross_val_gap(Ridge(), faces.data, np.r_[500, faces.target[1:]], **options)
    rows = slice(2 if grouped else 1)
    assert_allclose(after.prediction[rows], before.prediction[rows])
    assert_allclose(
        (after.raw_gap - after.gap)[rows], (before.raw_gap - before.gap)[rows]
    )
    assert not np.allclose(after.prediction, before.prediction)


def test_the_gap_takes_a_splitter_weights_and_a_curved_trend():
    age = np.random.default_rng(0).uniform(0, 80, 400)
    X, spline = np.sqrt(age)[:, None], make_pipeline(SplineTransformer(), Ridge(1e-6))
    options = {"groups": np.arange(400) // 4, "cv": GroupKFold(3)}
    straight = cross_val_gap(Ridge(), X, age, **options)
    assert_allclose(straight.prediction, cross_val_predict(Ridge(), X, age, **options))
    curved = cross_val_gap(Ridge(), X, age, trend=spline, **options)
    assert curved.gap.std() < straight.gap.std() / 3
    options["params"] = {"sample_weight": np.arange(400) > 0}
    gaps = [
        cross_val_gap(Ridge(), X, np.r_[y, age[1:]], **options).gap for y in (0, 1e4)
    ]
    assert_allclose(gaps[0][1:], gaps[1][1:], atol=1e-8)
