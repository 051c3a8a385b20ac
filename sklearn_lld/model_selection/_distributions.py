"""Cross-validated label distributions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from sklearn_lld._labels.target_types.ranges import centres
from sklearn_lld._utils.unwrap import final_model, grid_and_distributions
from sklearn_lld._utils.validation import check_target, encode_ids
from sklearn_lld.metrics._truth import (
    holds_distributions,
    positions,
    read_bounds,
)
from sklearn_lld.model_selection._folds import CrossValidation

# Grids with at most this many times as many labels between them as the longest are
# parts of one scale. Grids placed at quantiles share hardly any of their labels.
MAX_UNION = 1.25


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
    fit. The distributions are then put on one grid. That is exact for categories and
    for labels on a scale; otherwise mass is shared between the nearest labels, keeping
    each mean and the probability of any value that many rows share.

    Parameters
    ----------
    estimator : estimator
        A label distribution estimator, alone or in a pipeline or a search.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Features.
    y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Whatever the estimator's `fit` takes.
    groups : array-like of shape (n_samples,), default=None
        Who or what each row belongs to. It also reaches every step, search and
        model within `estimator` that takes groups.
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
        The common grid. For an ordinal classifier, its levels in their order. For
        ranges with an open end, the label at that end stands for all values beyond.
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
    target = _as_numbers(final_model(estimator), y)
    validation = CrossValidation.make(estimator, X, y, groups, params)
    splits = validation.partition(cv, target)
    folds = validation.run(_predict, splits, n_jobs, verbose)
    grids = [grid for grid, _, _ in folds]
    if is_classifier(final_model(estimator)):
        labels = _common_levels(grids)
        grids = [positions(levels, labels) for levels in grids]
        common = np.arange(len(labels))
    else:
        labels = common = _common_grid(grids, target)
    distributions = np.empty((len(target), len(labels)))
    for (_, test), grid, (_, mass, beyond) in zip(splits, grids, folds, strict=True):
        distributions[test] = _regrid(mass, grid + beyond, common)
    return labels, distributions


def _as_numbers(model: Any, y: Any) -> np.ndarray:
    """Check all of y, so that errors name the right row, and make it fit to split."""
    if is_classifier(model):
        return encode_ids(y, "y")[1]
    if holds_distributions(model, y):
        return check_target(y, "y")
    return centres(read_bounds(model, y))


def _predict(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray, Any]:
    """The labels, the distributions, and ±inf for a label whose cell is open, or 0."""
    grid, distributions = grid_and_distributions(estimator, X)
    model = final_model(estimator)
    cells = getattr(model, "cells_", None)
    beyond = 0 if cells is None else np.where(np.isinf(cells), cells, 0).sum(axis=1)
    return np.asarray(getattr(model, "levels_", grid)), distributions, beyond


def _common_levels(scales: list[np.ndarray]) -> np.ndarray:
    """Levels that differ by fold were read off y, so they are in sorted order."""
    longest, union = max(scales, key=len), np.unique(np.concatenate(scales))
    return longest if len(longest) == len(union) else union


def _common_grid(grids: list[np.ndarray], y: np.ndarray) -> np.ndarray:
    """The longest grid, with what the others add to its range and to its atoms."""
    longest, union = max(grids, key=len), np.unique(np.concatenate(grids))
    if len(union) <= MAX_UNION * len(longest):
        return union
    lowest = min(grids, key=lambda grid: grid[0])
    highest = max(grids, key=lambda grid: grid[-1])
    ends = np.r_[lowest[lowest < longest[0]], highest[highest > longest[-1]]]
    values, counts = np.unique(y, return_counts=True)
    atoms = np.isin(union, values[counts > max(1, len(y) / len(longest))])
    # With the labels next to it kept too, no other label's mass is shared with an atom.
    near_atoms = np.convolve(atoms, np.ones(3))[1:-1] > 0
    return np.unique(np.r_[longest, ends, union[near_atoms]])


def _regrid(distributions: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Share each old label's mass between the new labels on either side of it."""
    position = np.interp(old, new, np.arange(len(new)))
    shares = np.maximum(1 - np.abs(position[:, None] - np.arange(len(new))), 0)
    return distributions @ shares
