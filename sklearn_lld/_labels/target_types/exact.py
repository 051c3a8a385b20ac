"""Targets that are taken as they are: labels, and ready-made distributions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_lld._labels.grid import Grid, check_label_count, check_labels, check_width
from sklearn_lld._labels.kernels import Kernel
from sklearn_lld._labels.target_types.base import TargetType
from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.validation import check_target

# In so many rows, one column is no longer below another by chance.
MIN_ORDERED_ROWS = 10


class Labels(TargetType):
    """One number a row."""

    def check(self, y: Any) -> np.ndarray:
        _refuse_text(y)
        return check_target(y, "y")

    def points(self, y: np.ndarray) -> np.ndarray:
        return y


@dataclass(frozen=True)
class Distributions(TargetType):
    """One column for each label; `guessed` unless the user has said so."""

    guessed: bool = False
    scalar = False

    def check(self, y: Any) -> np.ndarray:
        _refuse_text(y)
        if self.guessed:
            _refuse_uncertain(y)
        target = check_target(y, "y")
        if target.ndim == 1:
            raise ValueError(
                "target_type='distribution' needs one column of y a label."
            )
        return target

    def points(self, y: np.ndarray) -> np.ndarray:
        return y @ np.arange(y.shape[1])

    def grid(self, labels: ArrayLike | None, y: np.ndarray, counts: np.ndarray) -> Grid:
        """`labels` comes from `column_labels`."""
        return Grid.of(np.asarray(labels))

    def targets(
        self, y: np.ndarray, grid: Grid, spread: Kernel, counts: np.ndarray
    ) -> Targets:
        return Targets(y, grid, None, counts)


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


def _refuse_text(y: Any) -> None:
    cells = np.asarray(y)
    if cells.dtype.kind in "OSU" and _holds_words(cells):
        raise ValueError(
            "y holds categories or missing values, not numbers. For ordered categories "
            "use OrdinalLLDClassifier."
        )
