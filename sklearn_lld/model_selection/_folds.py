"""Fit an estimator on each fold, with the groups reaching all its parts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import clone
from sklearn.utils import check_consistent_length, indexable

from sklearn_lld._utils.blocks import count_rows, take_rows
from sklearn_lld._utils.folds import Splits, make_splits, plain_groups
from sklearn_lld._utils.jobs import run_jobs
from sklearn_lld._utils.routing import fit_with


class CrossValidation(NamedTuple):
    """An estimator, its data in their own containers, and the arguments of `fit`."""

    estimator: Any
    X: Any
    y: Any
    groups: np.ndarray | None  # For the folds. Those for `fit` are in `params`.
    params: dict[str, Any]

    @classmethod
    def make(
        cls, estimator: Any, X: Any, y: Any, groups: Any, params: dict | None
    ) -> Self:
        """Groups that are given in one place serve both the folds and `fit`."""
        X, y = indexable(X, y)
        params = dict(params or {})
        if params.get("groups") is not None:
            params["groups"] = plain_groups(params["groups"])
        if groups is None:
            groups = params.get("groups")
        else:
            groups = plain_groups(groups)
            params.setdefault("groups", groups)
        check_consistent_length(y, groups)
        return cls(estimator, X, y, groups, params)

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


def _run_fold(predict: Callable, validation: CrossValidation, split: tuple) -> Any:
    (estimator, X, y, _, params), (train, test) = validation, split
    params = {
        name: take_rows(value, train) if count_rows(value) == count_rows(y) else value
        for name, value in params.items()
    }
    weights, groups = params.pop("sample_weight", None), params.pop("groups", None)
    X_train, y_train = take_rows(X, train), take_rows(y, train)
    model = fit_with(clone(estimator), X_train, y_train, weights, groups, params)
    return predict(model, take_rows(X, test))
