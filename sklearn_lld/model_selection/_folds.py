"""Fit an estimator on each fold, with the groups reaching all its parts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sklearn_lld._utils.blocks import count_rows, take_rows
from sklearn_lld._utils.folds import Splits, make_splits, plain_groups
from sklearn_lld._utils.jobs import run_jobs
from sklearn_lld._utils.unwrap import is_search


class Problem(NamedTuple):
    """An estimator, its data in their own containers, and the arguments of `fit`."""

    estimator: Any
    X: Any
    y: Any
    groups: np.ndarray | None
    params: dict[str, Any]
    routing: bool

    @classmethod
    def make(
        cls, estimator: Any, X: Any, y: Any, groups: Any, params: dict | None
    ) -> Self:
        """Add the groups to `params`, under the names that will deliver them."""
        X, y = indexable(X, y)
        params = dict(params or {})
        routing = get_config()["enable_metadata_routing"]
        given = params.pop("groups", None)
        groups = given if groups is None else groups
        if groups is None:
            return cls(estimator, X, y, None, params, routing)
        groups = plain_groups(groups)
        check_consistent_length(y, groups)
        if not routing and (names := _group_arguments(estimator)) is not None:
            params = dict.fromkeys(names, groups) | params
        elif not routing and params:
            raise ValueError(
                "Groups and params can both reach the model inside this estimator only "
                "under sklearn.set_config(enable_metadata_routing=True)."
            )
        else:
            routing = True
            with config_context(enable_metadata_routing=True):
                if get_routing_for_object(estimator).consumes("fit", ["groups"]):
                    params["groups"] = groups
        if given is not None and "groups" in params:
            params["groups"] = plain_groups(given)
        return cls(estimator, X, y, groups, params, routing)

    def partition(self, cv: Any, y: np.ndarray) -> Splits:
        """Make folds that test each row once."""
        splits = make_splits(cv, self.X, y, self.groups, np.ones(len(y)))
        tested = np.concatenate([test for _, test in splits])
        if not np.array_equal(np.sort(tested), np.arange(len(y))):
            raise ValueError("cv must put each row in exactly one test fold.")
        return splits

    def run(
        self, predict: Callable, splits: Splits, n_jobs: int | None, verbose: int
    ) -> list:
        """Return `predict(fitted estimator, test rows)` for each split."""
        return run_jobs(partial(_run_fold, predict), self, splits, n_jobs, verbose)


def _run_fold(predict: Callable, problem: Problem, split: tuple) -> Any:
    (estimator, X, y, _, params, routing), (train, test) = problem, split
    params = {
        name: take_rows(value, train) if count_rows(value) == count_rows(y) else value
        for name, value in params.items()
    }
    with config_context(enable_metadata_routing=routing):
        model = clone(estimator).fit(take_rows(X, train), take_rows(y, train), **params)
    return predict(model, take_rows(X, test))


def _group_arguments(estimator: Any) -> list[str] | None:
    """The arguments of `fit` that carry groups without routing; None if none can."""
    if isinstance(estimator, Pipeline):
        names = []
        for prefix, step in estimator.steps:
            if (inner := _group_arguments(step)) is None:
                return None
            names += [f"{prefix}__{name}" for name in inner]
        return names
    if not hasattr(estimator, "fit"):
        return []
    if isinstance(estimator, TransformedTargetRegressor):
        return _group_arguments(estimator.regressor)
    if has_fit_parameter(estimator, "groups"):
        return ["groups"]
    if is_search(estimator):
        inner = _group_arguments(estimator.estimator)
        if inner is None or "groups" in inner:  # A search keeps that name to itself.
            return None
        return ["groups", *inner] if _splits_by_group(estimator.cv) else inner
    if _splits_by_group(getattr(estimator, "cv", None)):
        return ["groups"]
    parts = estimator.get_params().values()
    hidden = any(
        _splits_by_group(part)
        or (hasattr(part, "fit") and has_fit_parameter(part, "groups"))
        for part in parts
    )
    return None if hidden else []


def _splits_by_group(cv: Any) -> bool:
    if not hasattr(cv, "get_n_splits"):
        return False
    # scikit-learn's other splitters warn if given groups. A user's own may need them.
    custom = not type(cv).__module__.startswith("sklearn.")
    return custom or bool(get_routing_for_object(cv).consumes("split", ["groups"]))
