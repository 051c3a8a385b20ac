"""Make cross-validation folds that keep each group together."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import check_cv
from sklearn.utils import check_consistent_length, check_scalar

from sklearn_lld._utils.validation import encode_ids

Split = tuple[np.ndarray, np.ndarray]
Splits = list[Split]


def plain_groups(groups: Any) -> np.ndarray:
    """Groups as an array; tuples, which splitters refuse, become numbers."""
    names, codes = encode_ids(groups, "groups")
    return codes if names.dtype == object else names[codes]


def make_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, weights: np.ndarray
) -> Splits:
    """Split as scikit-learn does, except that an integer or unset `cv` heeds groups."""
    return list(_iter_splits(cv, X, y, groups, weights))


def _iter_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, weights: np.ndarray
) -> Iterator[Split]:
    if groups is not None:
        groups = plain_groups(groups)
        check_consistent_length(y, groups)
        if cv is None or isinstance(cv, Integral):
            codes = np.unique(groups, return_inverse=True)[1]
            return _deal_groups(cv, codes, y.reshape(len(y), -1)[:, 0], weights)
    rows = np.arange(len(y))
    splits = check_cv(cv).split(X, y, groups)
    return ((rows[train], rows[test]) for train, test in splits)


def iter_weighted_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, weights: np.ndarray, copies: np.ndarray
) -> Iterator[Split]:
    """`make_splits`, one at a time, without rows that have no weight.

    Rows with one id in `copies` stay together, unless `groups` or a splitter says
    otherwise. Folds of an integer or unset `cv` depend on what rows hold, not on their
    order, which may be that of the labels; X must then be numeric.
    """
    if groups is None and (cv is None or isinstance(cv, Integral)):
        mixture = np.random.default_rng(0).random(X.shape[1])
        # Unlike BLAS, einsum rounds alike wherever a row stands.
        content = (
            X @ mixture if sparse.issparse(X) else np.einsum("ij,j->i", X, mixture)
        )
        first, totals = (
            np.unique(copies, return_index=True)[1],
            np.bincount(copies, weights),
        )
        order = np.lexsort((totals, content[first], y[first], totals == 0))
        splits = _deal(cv, order.argsort()[copies])
    else:
        splits = _iter_splits(cv, X, y, groups, weights)
    found = False
    for train, test in splits:
        train, test = train[weights[train] > 0], test[weights[test] > 0]
        if len(train) and len(test):
            found = True
            yield train, test
    if not found:
        raise ValueError("No fold has both training and test rows with weight.")


def count_folds(cv: Any, n_units: float) -> int:
    """How many folds an integer or unset `cv` makes of so many groups or rows."""
    n_folds = int(np.clip(n_units, 2, 5)) if cv is None else cv
    check_scalar(n_folds, "cv", Integral, min_val=2)
    if n_units < n_folds:
        raise ValueError(
            f"Cannot make {n_folds} folds of {n_units:.0f} groups or distinct rows "
            f"(n_samples={n_units:.0f})."
        )
    return n_folds


def _deal_groups(
    n_splits: Any, groups: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Iterator[Split]:
    """Unlike GroupKFold's, these folds do not depend on how the groups are named."""
    first_row = np.unique(groups, return_index=True)[1]
    sizes, totals, squares = (
        # Rounding must not break ties.
        np.bincount(groups, weights * y**k).astype(np.float32)
        for k in range(3)
    )
    order = np.lexsort((first_row, squares, totals, sizes, sizes == 0))
    return _deal(n_splits, order.argsort()[groups])


def _deal(n_splits: Any, rank: np.ndarray) -> Iterator[Split]:
    """Deal out rows like cards, by their group's rank, so that the folds are alike."""
    n_splits = count_folds(n_splits, rank.max() + 1)
    fold = rank % n_splits
    return (
        (np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_splits)
    )
