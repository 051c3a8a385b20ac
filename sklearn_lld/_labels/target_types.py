"""Read y: labels, distributions, or uncertain labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_lld._labels.grid import check_label_count, check_labels, check_width
from sklearn_lld._labels.uncertain import UNCERTAIN_TYPES, check_uncertain
from sklearn_lld._utils.validation import check_option, check_target

# In so many rows, one column is no longer below another by chance.
MIN_ORDERED_ROWS = 10


def read_target(y: Any, target_type: str) -> np.ndarray:
    """Return labels (n,), rows that sum to 1, or the columns of an uncertain type."""
    check_option(target_type, "target_type", ("auto", "distribution", *UNCERTAIN_TYPES))
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    if target_type in UNCERTAIN_TYPES:
        return check_uncertain(y, target_type)
    cells = np.asarray(y)
    if cells.dtype.kind in "OSU" and _holds_words(cells):
        raise ValueError(
            "y holds categories or missing values, not numbers. For ordered categories "
            "use OrdinalLLDClassifier."
        )
    if target_type == "auto" and cells.ndim == 2 and cells.shape[1] > 1:
        _refuse_uncertain(y)
    target = check_target(y, "y")
    if target_type == "distribution" and target.ndim == 1:
        raise ValueError("target_type='distribution' needs one column of y a label.")
    return target


def column_labels(y: Any, target: np.ndarray, labels: ArrayLike | None) -> np.ndarray:
    """The labels of distributions: those given, numeric column names, or 0, 1, ..."""
    check_label_count(target.shape[1])
    names = positions = np.arange(target.shape[1], dtype=float)
    columns = np.array([str(name) for name in getattr(y, "columns", ["none"])])
    if not _holds_words(columns):
        names = columns.astype(float)
        if not np.all(np.diff(names) > 0):
            raise ValueError(
                "The column names of y are its labels, so they must increase. Sort the "
                "columns, or pass an array."
            )
    grid = check_labels(names if labels is None else labels)
    check_width(target, grid, "y")
    if not (np.allclose(names, grid) or np.array_equal(names, positions)):
        raise ValueError("labels differs from the column names of y; leave it unset.")
    return grid


def _holds_words(cells: np.ndarray) -> bool:
    try:
        np.array([cell for cell in cells.flat if isinstance(cell, str | bytes)], float)
    except ValueError:
        return True
    return False


def _refuse_uncertain(y: Any) -> None:
    """Refuse columns that plainly are no distribution."""
    if hasattr(y, "isna") and np.asarray(y.isna()).any():
        values = np.array([[np.nan]])
    else:
        values = check_array(y, dtype=np.float64, ensure_all_finite=False)
    if not np.isfinite(values).all():
        sign = "y contains NaN or infinity"
    elif (
        values.shape[1] == 2
        and len(values) >= MIN_ORDERED_ROWS
        and len(set(np.sign(values[:, 0] - values[:, 1])) - {0}) < 2
        and not np.allclose(values.sum(axis=1), values[0].sum(), rtol=1e-2)
    ):
        sign = "One column of y is never above the other"
    else:
        return
    raise ValueError(
        f"{sign}, so it does not look like distributions. Set target_type to 'range' "
        "(lowest, highest), 'mean_std', 'ratings' (NaN for none) or 'distribution'."
    )
