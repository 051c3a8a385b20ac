"""Targets that are taken as they are: labels, and ready-made distributions."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_lld._labels.grid import Grid, check_label_count, check_labels, check_width
from sklearn_lld._labels.kernels import Kernel
from sklearn_lld._labels.target_types.base import TargetType
from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.validation import check_target, column_names

# With this many rows, one column is no longer below another by chance.
MIN_ORDERED_ROWS = 10
# Shares that were rounded still add up to within this part of their total.
TOTAL_TOLERANCE = 0.05
# Such as "$1,250.00", "14.7%", "735,10" or "12 kg".
WRITTEN_NUMBER = re.compile(r"\W*\d[\d.,'\s]*(\W*|\s\w+)")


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
            _refuse_other_columns(y)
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
    columns = np.array([str(name) for name in column_names(y) or ["none"]])
    if _first_word(columns) is None:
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


def _refuse_other_columns(y: Any) -> None:
    """Refuse columns that are plainly neither shares nor votes."""
    if hasattr(y, "isna") and np.asarray(y.isna()).any():
        values = np.array([[np.nan]])
    else:
        values = check_array(y, dtype=np.float64, ensure_all_finite=False)
    if not np.isfinite(values).all():
        sign = "y contains NaN or infinity"
    elif _have_one_total(values):
        return
    elif (values % 1).any():
        sign = "The rows of y are not whole counts and have no common total"
    elif (
        values.shape[1] == 2
        and len(values) >= MIN_ORDERED_ROWS
        and len(set(np.sign(values[:, 0] - values[:, 1])) - {0}) < 2
    ):
        sign = "One column of y is never above the other"
    else:
        return
    raise ValueError(
        f"{sign}, so it does not look like distributions. Set target_type to 'range' "
        "(lowest, highest), 'mean_std', 'ratings' (NaN for none) or 'distribution'. "
        "For separate targets, use scikit-learn's MultiOutputRegressor."
    )


def _have_one_total(rows: np.ndarray) -> bool:
    totals = rows.sum(axis=1)
    return np.allclose(totals, np.median(totals), rtol=TOTAL_TOLERANCE, atol=0)


def _refuse_text(y: Any) -> None:
    cells = np.asarray(y)
    if cells.dtype.kind not in "OSU" or (word := _first_word(cells)) is None:
        return
    written = [WRITTEN_NUMBER.fullmatch(str(cell)) for cell in cells.flat[:1000]]
    if sum(map(bool, written)) > len(written) / 2:
        raise ValueError(
            f"y holds text such as {word!r}. Convert it to plain numbers, without "
            "units or separators, and drop the rows that have no label."
        )
    raise ValueError(
        f"y holds categories such as {word!r}, not numbers. For ordered categories use "
        "OrdinalLLDClassifier."
    )


def _first_word(cells: np.ndarray) -> str | None:
    """The first cell that is no number and does not spell one, or else None."""
    for cell in cells.flat:
        try:
            float(cell)
        except ValueError:
            return str(cell)
        except TypeError:  # Missing values and nested rows are for other checks.
            continue
    return None
