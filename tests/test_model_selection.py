import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV
from sklearn_lld.model_selection import cross_val_predict_distribution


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
