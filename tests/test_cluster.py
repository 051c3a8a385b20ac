import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_lld import (
    GaussianCapacityEstimator,
    IISLLDRegressor,
    IISLLDRegressorCV,
    MDSProjector,
    StackingLLDRegressor,
    UncertaintyStudent,
)
from sklearn_lld.datasets import make_ageing, make_identities

FACES = make_ageing(n_people=30, n_features=12, random_state=0)
# Enough rows for folds to share fits.
CROWD = make_ageing(n_people=100, n_features=6, random_state=0)
PEOPLE = make_identities(120, 4, 8, random_state=0)
AGES = (FACES.data, FACES.target, FACES.groups)
CHAIN = make_pipeline(
    MDSProjector(random_state=0),
    UncertaintyStudent(random_state=0),
    GaussianCapacityEstimator(),
)
SEARCHES = {
    "widths": (GridSearchCV(IISLLDRegressor(), {"l": [2, 4]}, cv=GroupKFold(4)), *AGES),
    "built in": (
        IISLLDRegressorCV([1, 3], cv=40),
        CROWD.data,
        CROWD.target,
        CROWD.groups,
    ),
    "dimensions": (
        GridSearchCV(CHAIN, {"mdsprojector__n_components": [2, 4]}, cv=GroupKFold(2)),
        PEOPLE.data,
        PEOPLE.target,
        PEOPLE.target,
    ),
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", SEARCHES)
def test_both_workers_take_part_and_give_the_serial_result(client, name):
    search, X, y, groups = SEARCHES[name]
    serial = clone(search).fit(X, y, groups=groups)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        spread = clone(search).set_params(n_jobs=-1).fit(X, y, groups=groups)
    assert {task["worker"] for task in tasks.data} == set(client.nthreads())
    assert spread.best_params_ == serial.best_params_
    assert_allclose(
        spread.cv_results_["mean_test_score"],
        serial.cv_results_["mean_test_score"],
        rtol=1e-5,
    )


def test_a_stack_spreads_its_folds_and_gives_the_serial_result(client):
    X, y, groups = AGES
    stack = StackingLLDRegressor(cv=8, random_state=0)
    serial = clone(stack).fit(X, y, groups=groups)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        spread = stack.set_params(n_jobs=-1).fit(X, y, groups=groups)
    assert {task["worker"] for task in tasks.data} == set(client.nthreads())
    assert_allclose(spread.predict_distribution(X), serial.predict_distribution(X))
