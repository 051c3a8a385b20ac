"""
Searches on a Dask cluster
==========================

Every search runs through joblib, so joblib's Dask backend spreads it over a cluster
with no change to the search. This starts two workers on this machine; for a real
cluster, give ``Client`` its scheduler's address and install ``sklearn_lld`` on the
workers.
"""

# %%
import logging

import joblib
from distributed import Client, LocalCluster, get_task_stream
from sklearn import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_lld import (
    GaussianCapacityEstimator,
    IISLLDRegressor,
    IISLLDRegressorCV,
    MDSProjector,
)
from sklearn_lld.datasets import make_ageing, make_identities

faces = make_ageing(random_state=0)
people = make_identities(200, 4, 16, random_state=0)
widths = GridSearchCV(
    IISLLDRegressor(),
    [{"sigma": [1, 2]}, {"l": [2, 4]}],
    scoring="neg_mean_absolute_error",
    cv=GroupKFold(4),
)
dimensions = GridSearchCV(
    make_pipeline(MDSProjector(random_state=0), GaussianCapacityEstimator()),
    {"mdsprojector__n_components": [4, 8]},
    cv=GroupKFold(2),
)
jobs = {
    "Widths": (widths, faces.data, faces.target, faces.groups),
    "Dimensions": (dimensions, people.data, people.target, people.target),
    "Built-in search": (IISLLDRegressorCV(), faces.data, faces.target, faces.groups),
}

# %%
# Workers import the script that started them, hence the guard.
if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
    ):
        for name, (search, X, y, groups) in jobs.items():
            serial = clone(search).fit(X, y, groups=groups)
            with joblib.parallel_config(backend="dask"), get_task_stream() as tasks:
                search.set_params(n_jobs=-1).fit(X, y, groups=groups)
            workers = {task["worker"] for task in tasks.data}
            assert workers, "no task reached a worker"
            assert abs(search.best_score_ - serial.best_score_) < 1e-3
            print(f"{name}: {search.best_params_}, on {len(workers)} workers")
