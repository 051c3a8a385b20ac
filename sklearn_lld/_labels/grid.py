"""The grid of labels that distributions live on."""

from collections.abc import Sized
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from sklearn_lld._utils.validation import check_distributions, check_numbers

# At this many labels, each row's distribution takes 80 kB.
MAX_LABELS = 10_000


class Grid(NamedTuple):
    """Labels, the values that each stands for, and which of them are neighbours.

    Attributes
    ----------
    labels : ndarray of shape (n_labels,)
    cells : ndarray of shape (n_labels, 2)
        Each label's lowest and highest value. On a scale both are the label. The first
        and the last cell may be open, with an infinite end.
    segments : ndarray of shape (n_labels,)
        Neither the default spread nor smoothness joins labels of different segments.
        An atom, a value that many rows share, is a segment of its own; so are the
        labels beyond a wide gap.
    n_beyond : float
        How many of as many new rows would lie beyond the grid: one for each end that
        was seldom seen, and each wild value that was left out.
    """

    labels: np.ndarray
    cells: np.ndarray
    segments: np.ndarray
    n_beyond: float = 0

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """A plain scale."""
        return cls(labels, np.c_[labels, labels], np.zeros(len(labels), np.intp))

    @property
    def is_plain(self) -> bool:
        """Whether a step of the grid is the same distance everywhere."""
        even = np.allclose(np.diff(self.labels), grid_step(self.labels), 1e-3, 0)
        return even and not np.ptp(self.segments)

    @property
    def is_open(self) -> np.ndarray:
        """Which cells have an infinite end; shape (n_labels,)."""
        return np.isinf(self.cells).any(axis=1)

    def opened(self, lowest: float | None, highest: float | None) -> Self:
        """Add a cell for all values below `lowest`, and one for all above `highest`.

        None adds no cell. Each is a segment, with a label one step inside it.
        """
        labels, cells, segments, n_beyond = self
        step = grid_step(labels)
        if lowest is not None:
            end = min(lowest, cells[0, 0])
            labels, cells = np.r_[end - step, labels], np.r_[[[-np.inf, end]], cells]
            segments = np.r_[segments.max(initial=0) + 1, segments]
        if highest is not None:
            end = max(highest, cells[-1, 1])
            labels, cells = np.r_[labels, end + step], np.r_[cells, [[end, np.inf]]]
            segments = np.r_[segments, segments.max(initial=0) + 1]
        n_beyond = max(n_beyond - (len(labels) - len(self.labels)), 0)
        return type(self)(labels, cells, segments, n_beyond)

    def locate(self, y: np.ndarray) -> np.ndarray:
        """The index of the label that stands for each value."""
        borders = (self.cells[:-1, 1] + self.cells[1:, 0]) / 2
        above = np.searchsorted(self.labels, y).clip(max=len(borders))
        return np.where(self.labels[above] == y, above, np.searchsorted(borders, y))


def label_widths(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """What turns a density into each label's mass; ones on a scale."""
    widths = np.nan_to_num(cells[:, 1] - cells[:, 0], posinf=0)
    if not widths.any():
        return np.ones(len(labels))
    steps = np.diff(labels)
    widths = np.maximum(widths, np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf]))
    # Smoothed, or a cell that happens to be narrow would attract the mode.
    return np.exp(gaussian_filter1d(np.log(widths / widths.max()), 2, mode="nearest"))


def default_steps(n_labels: int) -> float:
    """The default σ in steps: one, or less on a short grid, where that blurs all."""
    return min(1, (n_labels - 1) / 20)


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


def check_cells(cells: ArrayLike | None, labels: np.ndarray) -> np.ndarray:
    """Return a user's cells for a checked grid; None gives those of a scale."""
    if cells is None:
        return Grid.of(labels).cells
    ends = check_numbers(
        cells, dtype=np.float64, ensure_all_finite=False, input_name="cells"
    )
    if ends.shape != (len(labels), 2):
        raise ValueError(f"cells must have shape ({len(labels)}, 2), got {ends.shape}.")
    in_order = np.c_[ends[:, 0], labels, ends[:, 1]].ravel()
    if not np.all(in_order[:-1] <= in_order[1:]):
        raise ValueError("Each of cells must hold its label, and no two may overlap.")
    return ends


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
