import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context, get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_lld import OrdinalLLDClassifier, StackingLLDRegressor
from sklearn_lld._utils.routing import fit_with

# Each row's first feature tells its weight and its group.
X = np.c_[np.arange(60.0), np.random.default_rng(0).normal(size=(60, 2))]
Y = X[:, 0] / 20 + X[:, 1]
WEIGHTS, GROUPS = X[:, 0] % 3 + 1, X[:, 0] // 5
FOLDS = GroupKFold(2)


@pytest.fixture(autouse=True, params=[False, True], ids=["plain", "routing"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield
        assert get_config()["enable_metadata_routing"] == request.param


class Strict(RegressorMixin, BaseEstimator):
    """Fails unless it gets just what it expects, for its own rows."""

    def __init__(self, weighted=True):
        self.weighted = weighted

    def fit(self, X, y, sample_weight=None, groups=None):
        assert_array_equal(sample_weight, X[:, 0] % 3 + 1 if self.weighted else None)
        assert_array_equal(groups, X[:, 0] // 5)
        self.coef_ = np.ones(X.shape[1])
        return self

    def predict(self, X):
        return X[:, 1]


def requesting(estimator, **requests):
    with config_context(enable_metadata_routing=True):
        return estimator.set_fit_request(**requests)


def search(estimator, grid=None, cv=FOLDS, **options):
    return GridSearchCV(estimator, grid or {}, cv=cv, error_score="raise", **options)


def piped(estimator):
    return make_pipeline(FunctionTransformer(), estimator)


def vote(*estimators):
    return VotingRegressor([(f"e{k}", e) for k, e in enumerate(estimators)])


DECLINING = requesting(Strict(weighted=False), sample_weight=False)


@pytest.mark.parametrize(
    "model",
    [
        Strict(),
        piped(piped(Strict())),
        search(Strict()),
        search(Strict(), cv=2, scoring="neg_mean_absolute_error"),
        search(Strict(), scoring=["r2", "neg_mean_squared_error"], refit="r2"),
        search(piped(Strict())),
        search(search(Strict())),
        search(make_pipeline(RFECV(Ridge(), cv=FOLDS), Ridge())),
        search(piped(Ridge()), {"ridge": [Ridge(), Ridge(2)]}),
        search(
            piped(vote(Strict())), {"votingregressor": [vote(Strict())]}, scoring="r2"
        ),
        piped(vote(Strict(), piped(Strict()))),
        TransformedTargetRegressor(search(Strict())),
        StackingRegressor([("ridge", piped(Ridge()))], Ridge(), cv=2),
        DECLINING,
        piped(DECLINING),
        search(DECLINING),
        vote(DECLINING, Strict()),
        requesting(Strict(weighted=False), sample_weight="other_weight"),
    ],
)
def test_weights_and_groups_reach_every_part_that_wants_them(model):
    fitted = fit_with(clone(model), X, Y, WEIGHTS, GROUPS)
    assert fitted.predict(X).shape == (60,)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("wrap", [clone, piped, vote])
@pytest.mark.parametrize("model", [RidgeCV([0.1, 30]), LassoCV(tol=1e-8)])
def test_a_model_with_its_own_splitter_splits_by_the_groups(model, wrap, weights):
    listed = clone(model).set_params(cv=list(FOLDS.split(X, Y, GROUPS)))
    with config_context(enable_metadata_routing=False):
        expected = listed.fit(X, Y, weights).predict(X)
    fitted = fit_with(wrap(clone(model).set_params(cv=FOLDS)), X, Y, weights, GROUPS)
    assert_allclose(fitted.predict(X), expected)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_selector_gets_the_groups_as_a_model_and_as_a_step(weights):
    selector = RFECV(Ridge(), cv=FOLDS, min_features_to_select=3)
    expected = Ridge().fit(X, Y, weights).predict(X)
    for model in (selector, make_pipeline(selector, Ridge())):
        fitted = fit_with(clone(model), X, Y, weights, GROUPS)
        assert_allclose(fitted.predict(X), expected)


@pytest.mark.parametrize("last", [Ridge(), vote(Ridge()), vote(piped(Ridge()))])
@pytest.mark.parametrize("asks", [False, True])
def test_a_scaler_is_weighted_only_if_it_asks(last, asks):
    scaler = StandardScaler()
    scaler = requesting(scaler, sample_weight=True) if asks else scaler
    fitted = fit_with(clone(make_pipeline(scaler, last)), X, Y, WEIGHTS, GROUPS)
    scaled = StandardScaler().fit(X, Y, WEIGHTS if asks else None).transform(X)
    assert_allclose(fitted.predict(X), Ridge().fit(scaled, Y, WEIGHTS).predict(scaled))


@pytest.mark.parametrize("wrap", [clone, piped, vote, search])
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(n_estimators=2, random_state=0),
        BaggingRegressor(Ridge(), 2, random_state=0),
    ],
)
def test_ensembles_that_resample_get_the_weights_themselves(model, wrap):
    with config_context(enable_metadata_routing=False):
        expected = clone(model).fit(X, Y, sample_weight=WEIGHTS).predict(X)
    fitted = fit_with(wrap(clone(model)), X, Y, WEIGHTS, GROUPS)
    assert_allclose(fitted.predict(X), expected)


@pytest.mark.parametrize(
    "wrap", [clone, piped, lambda model: vote(Strict(), piped(model))]
)
def test_weights_are_never_dropped_in_silence(wrap):
    with pytest.raises(TypeError, match="sample_weight"):
        fit_with(wrap(KNeighborsRegressor()), X, Y, WEIGHTS, GROUPS)


def test_a_frozen_step_is_left_as_it_is():
    scaler = StandardScaler(with_mean=False, with_std=False).fit(X)
    before = set(vars(scaler))
    steps = [("frozen", FrozenEstimator(scaler)), ("search", search(Strict()))]
    fit_with(clone(Pipeline(steps)), X, Y, WEIGHTS, GROUPS)
    assert set(vars(scaler)) == before


def test_a_stack_in_a_search_in_the_classifier_gets_the_groups():
    stack = StackingLLDRegressor([("ridge", RidgeCV(cv=FOLDS))], cv=FOLDS)
    model = OrdinalLLDClassifier(search(stack), levels=[0, 1, 2])
    levels = np.digitize(Y, [1, 2])
    # Each of the three splitters fails without groups.
    model.fit(X, levels, sample_weight=WEIGHTS, groups=GROUPS)
    assert model.score(X, levels) > 0.7
