"""Labels that are known to lie in a range, which may have an open end."""

from typing import Any

import numpy as np
from scipy.stats import CensoredData, norm

from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.imputation import Evidence
from sklearn_lld._labels.kernels import SINGLE, encode
from sklearn_lld._labels.placement import MAX_STEPS, resolve_grid
from sklearn_lld._labels.target_types.base import (
    UncertainType,
    check_columns,
    refuse_rows,
)

# So many ranges place a Gaussian to within a few percent.
MAX_RANGES = 500


class Ranges(UncertainType):
    """The lowest and the highest value that the label may have."""

    def check(self, y: Any) -> np.ndarray:
        y = check_columns(y, "range", 2)
        missing = "a missing end (NaN); write an open end as inf or -inf"
        refuse_rows(np.isnan(y).any(axis=1), missing)
        refuse_rows(y[:, 0] > y[:, 1], "a low end above its high end")
        refuse_rows(np.isinf(y).all(axis=1), "no finite end")
        return y

    def points(self, y: np.ndarray) -> np.ndarray:
        return centres(y)

    def bounds(self, y: np.ndarray) -> np.ndarray:
        return y

    def evidence(
        self, y: np.ndarray, grid: Grid, prior: np.ndarray, counts: np.ndarray
    ) -> Evidence:
        bottom, top = grid.cells.T
        shared = np.minimum(y[:, 1:], top) - np.maximum(y[:, :1], bottom)
        likelihood = np.divide(
            shared.clip(0), top - bottom, out=1.0 * (shared >= 0), where=top > bottom
        )
        exact = ~likelihood.any(axis=1)
        likelihood[exact] = encode(centres(y[exact]), grid, SINGLE)
        return Evidence(likelihood)

    def _first_prior(self, y: np.ndarray, grid: Grid) -> np.ndarray:
        prior = super()._first_prior(y, grid)
        if np.array_equal(*y.T):
            return prior
        # Nothing else tells where the labels lie within a wide range.
        return prior * norm.pdf(grid.labels, *_fit_gaussian(y))

    def _infer_grid(self, y: np.ndarray, counts: np.ndarray) -> Grid:
        if np.array_equal(*y.T):
            return super()._infer_grid(y, counts)
        # An open end, or one such as 999, gets the room that the other rows suggest.
        mean, std = _fit_gaussian(y)
        bottom = min(mean - 4 * std, y[:, 1].min() - 2 * std)
        top = max(mean + 4 * std, y[:, 0].max() + 2 * std)
        ends = y[np.isfinite(y)]
        # "25 to 32, 33 to 40" counts whole years; "3 to 4, 4 to 5" does not.
        whole = (
            not (ends % 1).any() and not np.intersect1d(*y[y[:, 0] < y[:, 1]].T).size
        )
        y = y.clip(
            max(bottom, 0) if ends.min() >= 0 and mean > 2 * std else bottom, top
        )
        if whole and np.ptp(y) < MAX_STEPS:
            years = np.arange(np.floor(y.min()), np.ceil(y.max()) + 1)
            return Grid.of(years)._replace(n_beyond=2)
        # Values throughout each range, spaced by the golden ratio so that none repeats.
        places = y.sum(axis=1).argsort().argsort() * 0.618034 % 1
        inside = y[:, 0] + (y[:, 1] - y[:, 0]) * places
        return resolve_grid(None, np.r_[inside, y.min(), y.max()], np.r_[counts, 1, 1])


def centres(ranges: np.ndarray) -> np.ndarray:
    """The middle of each range, or its one finite end."""
    finite = np.isfinite(ranges)
    return ranges.sum(axis=1, where=finite) / finite.sum(axis=1)


def _fit_gaussian(ranges: np.ndarray) -> tuple[float, float]:
    """The mean and deviation that best explain the ranges."""
    ends = ranges[np.isfinite(ranges)]
    if not np.ptp(ends):
        raise ValueError(
            f"Every range in y ends at {ends[0]:g}, which tells nothing of the labels' "
            "scale. Use a classifier."
        )
    points = centres(ranges)
    centre, unit = np.median(points), points.std() or np.ptp(ends)
    some = ranges[np.lexsort(ranges.T)][:: 1 + len(ranges) // MAX_RANGES]
    data = CensoredData.interval_censored(*((some - centre) / unit).T)
    mean, std = norm.fit(data, loc=0, scale=1)
    # Ranges that all overlap, or all lie open, would send the deviation to 0 or beyond.
    return centre + unit * np.clip(mean, -10, 10), unit * np.clip(std, 0.02, 10)
