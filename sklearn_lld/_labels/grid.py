"""The grid of labels that distributions live on."""

from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._utils.validation import check_distributions, check_numbers

MAX_LABELS = 10_000
MAX_WHOLE_LABELS = 150
N_EVEN_LABELS = 100
# Values are wild if they are at most this share of the rows, and lie beyond a gap this
# many times as wide as the rest.
MAX_WILD_SHARE, WILD_GAP = 0.05, 5


def resolve_labels(
    labels: ArrayLike | None, y: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return the given grid once it is known to hold `y`, or else infer one."""
    y, counts = y[counts > 0], counts[counts > 0]
    if labels is None:
        return infer_labels(y, counts)
    grid = check_labels(labels)
    check_within(y, grid)
    return grid


def check_label_count(n_labels: int) -> None:
    """Refuse a grid that is too long to fit."""
    if n_labels > MAX_LABELS:
        raise ValueError(
            f"At most {MAX_LABELS:,} labels are supported, got {n_labels:,}. "
            "Use a coarser grid."
        )


def check_labels(labels: ArrayLike) -> np.ndarray:
    """Return a user's grid as an increasing float64 array of its own."""
    if not isinstance(labels, Sized) or isinstance(labels, str):
        raise TypeError(f"labels must be a sequence of numbers, got {labels!r}.")
    check_label_count(len(labels))
    grid = check_numbers(
        labels, ensure_2d=False, dtype=np.float64, copy=True, input_name="labels"
    )
    if grid.ndim != 1 or np.any(np.diff(grid) <= 0):
        raise ValueError("labels must be one-dimensional and strictly increasing.")
    return grid


def check_within(y: np.ndarray, labels: np.ndarray) -> None:
    """Refuse values outside a grid, other than by single-precision rounding."""
    rounding = np.finfo(np.float32).eps * np.abs(labels).max()
    slack = min(rounding, grid_step(labels) / 100)
    if y.min() < labels[0] - slack or y.max() > labels[-1] + slack:
        raise ValueError(
            f"y runs from {y.min():g} to {y.max():g}, outside labels, which run from "
            f"{labels[0]:g} to {labels[-1]:g}. Widen labels, or leave it unset."
        )


def check_on_grid(distributions: ArrayLike, labels: np.ndarray) -> np.ndarray:
    """Return distributions that have one column for each label."""
    mass = check_distributions(distributions, "distributions")
    check_width(mass, labels, "distributions")
    return mass


def check_width(rows: np.ndarray, labels: np.ndarray, name: str) -> None:
    """Refuse rows that do not have one column for each label."""
    if rows.shape[1] != len(labels):
        raise ValueError(
            f"{name} has {rows.shape[1]} columns, but there are {len(labels)} labels."
        )


def grid_step(labels: np.ndarray) -> float:
    """The typical distance between neighbouring labels."""
    return float(np.median(np.diff(labels))) if len(labels) > 1 else 1.0


def infer_labels(y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Choose a grid for `y`, where row i counts `counts[i]` times."""
    values, index = np.unique(y, return_inverse=True)
    low, high = values[0], values[-1]
    if max(-low, high) > 1e150:
        raise ValueError("y holds values too large to square; rescale it.")
    whole = np.array_equal(values, np.round(values))
    if not whole or high - low >= MAX_WHOLE_LABELS:
        low, high = _bulk_range(values, np.bincount(index, counts))
    if whole and high - low < MAX_WHOLE_LABELS:
        return np.unique(low + np.arange(high - low + 1))
    return np.unique(np.linspace(low, high, N_EVEN_LABELS))


def _bulk_range(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The 0.5% and 99.5% quantiles of sorted distinct values, short of wild ones."""
    low, high = np.quantile(
        values, [0.005, 0.995], weights=counts, method="inverted_cdf"
    )
    if low == high:
        return values[0], values[-1]
    lowest_tame = -_last_tame(-values[::-1], counts[::-1])
    return max(low, lowest_tame), min(high, _last_tame(values, counts))


def _last_tame(values: np.ndarray, counts: np.ndarray) -> float:
    """The value before the first wide gap that has only a few rows beyond it.

    The quantiles alone would let in one wild row among 200, or a few sentinels.
    """
    below = counts.cumsum()
    few = max(MAX_WILD_SHARE * below[-1], 1.5)
    bulk_start = values[np.argmax(below > few)]
    spread, gaps = values[:-1] - bulk_start, np.diff(values)
    wild = (below[-1] - below[:-1] <= few) & (spread > 0) & (gaps > WILD_GAP * spread)
    return values[wild.argmax()] if wild.any() else values[-1]
