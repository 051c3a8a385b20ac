"""Cross-validated label distributions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import clone, get_config
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sklearn_lld._labels.unwrap import grid_and_distributions
from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.folds import make_splits
from sklearn_lld._utils.jobs import run_jobs
from sklearn_lld._utils.validation import check_target

__all__ = ["cross_val_predict_distribution"]


def cross_val_predict_distribution(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict each row's distribution with a model that was fitted without it.

    Each fold infers its grid from its own training labels, so no test label shapes a
    fit. The distributions are then put on one grid. That is exact for whole-number
    grids; otherwise mass is shared between the nearest labels, keeping each mean.

    Parameters
    ----------
    estimator : estimator
        A label distribution regressor, alone or in a pipeline or a search.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Features.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Labels or distributions.
    groups : array-like of shape (n_samples,), default=None
        Who or what each row belongs to. It also reaches an estimator whose `fit` takes
        it. A step of a pipeline gets it under metadata routing, or through `params`.
    cv : int, cross-validation generator or iterable, default=None
        Folds that test each row once. With `groups`, None or an integer keeps each
        group in one fold; without, it is :class:`~sklearn.model_selection.KFold`.
    n_jobs : int, default=None
        How many folds joblib runs at once.
    verbose : int, default=0
        Whether to show a progress bar.
    params : dict, default=None
        Arguments for `fit`. Those with one entry a row are split along with the rows.

    Returns
    -------
    labels : ndarray of shape (n_labels,)
        The common grid.
    distributions : ndarray of shape (n_samples, n_labels)
        Rows that sum to 1.

    Examples
    --------
    >>> from sklearn_lld import IISLLDRegressor
    >>> from sklearn_lld.datasets import make_ageing
    >>> from sklearn_lld.model_selection import cross_val_predict_distribution
    >>> faces = make_ageing(random_state=0)
    >>> labels, distributions = cross_val_predict_distribution(
    ...     IISLLDRegressor(), faces.data, faces.target, groups=faces.groups
    ... )
    >>> distributions.shape == (len(faces.target), len(labels))
    True
    """
    target = check_target(y, "y")
    X, target = indexable(X, target)
    params = dict(params or {})
    if get_config()["enable_metadata_routing"]:
        groups = params.pop("groups", groups)
        if get_routing_for_object(estimator).consumes("fit", ["groups"]):
            params["groups"] = groups
    elif has_fit_parameter(estimator, "groups"):
        params.setdefault("groups", groups)
    splits = make_splits(cv, X, target, groups, np.ones(len(target)))
    tested = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(tested), np.arange(len(target))):
        raise ValueError("cv must put each row in exactly one test fold.")

    problem = (estimator, X, target, params)
    folds = run_jobs(_predict_fold, problem, splits, n_jobs, verbose)
    labels = _common_grid([grid for grid, _ in folds])
    distributions = np.empty((len(target), len(labels)))
    for (_, test), (grid, predicted) in zip(splits, folds, strict=True):
        distributions[test] = _regrid(predicted, grid, labels)
    return labels, distributions


def _predict_fold(
    problem: tuple, split: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    (estimator, X, y, params), (train, test) = problem, split
    fit_params = {
        name: take_rows(value, train) if np.shape(value)[:1] == (len(y),) else value
        for name, value in params.items()
    }
    model = clone(estimator).fit(take_rows(X, train), y[train], **fit_params)
    return grid_and_distributions(model, take_rows(X, test))


def _common_grid(grids: list[np.ndarray]) -> np.ndarray:
    union = np.unique(np.concatenate(grids))
    longest = max(map(len, grids))
    one_apart = all(np.all(np.diff(grid) == 1) for grid in grids)
    if len(union) == longest or one_apart:
        return union
    return np.linspace(union[0], union[-1], longest)


def _regrid(distributions: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Share each old label's mass between the new labels on either side of it."""
    position = np.interp(old, new, np.arange(len(new)))
    shares = np.maximum(1 - np.abs(position[:, None] - np.arange(len(new))), 0)
    return distributions @ shares
