"""Labels that are known to lie in a range, which may have an open end."""

from typing import Any

import numpy as np
from scipy.stats import CensoredData, norm

from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.imputation import Likelihood
from sklearn_lld._labels.kernels import SINGLE, encode
from sklearn_lld._labels.placement import MAX_STEPS, WIDE_GAP, resolve_grid
from sklearn_lld._labels.target_types.base import (
    UncertainType,
    check_columns,
    refuse_rows,
)

# This many ranges place a Gaussian to within a few percent.
MAX_RANGES = 500
# Rounds of EM on the labels' overall distribution, each of which costs next to nothing.
N_MARGINAL_ROUNDS = 20
GOLDEN_RATIO = 0.618034
CENSORED_TIMES = (
    "Censored times need target_type='range' and "
    "y = np.c_[time, np.where(event, time, np.inf)]"
)


class Ranges(UncertainType):
    """The lowest and the highest value that the label may have."""

    def check(self, y: Any) -> np.ndarray:
        y = check_columns(y, "range", 2)
        missing = "a missing end (NaN); write an open end as inf or -inf"
        refuse_rows(np.isnan(y).any(axis=1), missing)
        refuse_rows(
            y[:, 0] > y[:, 1], f"a low end above its high end. {CENSORED_TIMES}"
        )
        refuse_rows(np.isinf(y).all(axis=1), "no finite end")
        if np.any(y[:, 0] == y[:, 1]):
            # Among exact labels, a range up to 999999 is a censored one.
            return np.where(_stand_ins(y), [-np.inf, np.inf], y)
        return y

    def points(self, y: np.ndarray) -> np.ndarray:
        return centres(np.where(_stand_ins(y), [-np.inf, np.inf], y))

    def bounds(self, y: np.ndarray) -> np.ndarray:
        return y

    def likelihood(
        self, y: np.ndarray, grid: Grid, prior: np.ndarray, counts: np.ndarray
    ) -> Likelihood:
        is_open, (low, high) = grid.is_open, y.T
        if is_open[-1]:  # As in Kaplan and Meier's curve, a censored time was outlived.
            low = np.where(np.isinf(high), np.nextafter(low, np.inf), low)
        bottom, top = grid.cells[~is_open].T
        shared = np.minimum(high[:, None], top) - np.maximum(low[:, None], bottom)
        likelihood = np.zeros((len(y), len(is_open)))
        likelihood[:, ~is_open] = np.divide(
            shared.clip(0), top - bottom, out=1.0 * (shared >= 0), where=top > bottom
        )
        if is_open[0]:
            likelihood[:, 0] = low < grid.cells[0, 1]
        if is_open[-1]:
            likelihood[:, -1] = high > grid.cells[-1, 0]
        # An exact label covers no share of its cell.
        exact = ~likelihood.any(axis=1)
        nearest = centres(y[exact]).clip(*grid.labels[~is_open][[0, -1]])
        likelihood[exact] = encode(nearest, grid, SINGLE)
        return Likelihood(likelihood)

    def _first_prior(self, y: np.ndarray, grid: Grid, counts: np.ndarray) -> np.ndarray:
        prior = super()._first_prior(y, grid, counts)
        spans = y[:, 1] - y[:, 0]
        if spans[np.isfinite(spans) | ~grid.is_open.any()].any():
            # Nothing else tells where a label lies among those that its range allows.
            prior *= np.maximum(norm.pdf(grid.labels, *_fit_gaussian(y)), 1e-300)
        prior = prior / prior.sum() + 1e-12
        # For censored times this is Turnbull's estimate, which tends to Kaplan-Meier's.
        likelihood = self.likelihood(y, grid, prior, counts).values
        for _ in range(N_MARGINAL_ROUNDS):
            prior *= counts / (likelihood @ prior) @ likelihood / counts.sum()
        return prior

    def _infer_grid(self, y: np.ndarray, counts: np.ndarray) -> Grid:
        finite = np.isfinite(y)
        closed, ends = finite.all(axis=1), y[finite]
        if closed.all():
            return _closed_grid(y, counts, y)
        _refuse_one_end(ends)
        if not closed.any():
            grid = resolve_grid(None, ends, counts)
        else:
            # The grid must reach the 2 of [2, inf], and the 9 of [-inf, 9].
            reach = y[finite[:, 0], 0].min(), y[finite[:, 1], 1].max()
            beyond = np.setdiff1d(reach, [y[closed].min(), y[closed].max()])
            inner = np.r_[y[closed], np.c_[beyond, beyond]]
            grid = _closed_grid(inner, np.r_[counts[closed], np.ones(len(beyond))], y)
        open_below, open_above = ~finite.all(axis=0)
        real = y[finite & ~_stand_ins(y)]
        return grid.opened(
            real.min() if open_below else None, real.max() if open_above else None
        )


def centres(ranges: np.ndarray) -> np.ndarray:
    """The middle of each range, or its one finite end."""
    finite = np.isfinite(ranges)
    return ranges.sum(axis=1, where=finite) / finite.sum(axis=1)


def _stand_ins(ranges: np.ndarray) -> np.ndarray:
    """Which ends, such as 999999, lie far beyond where any label must; shape (n, 2)."""
    least, most = ranges[:, 1].min(), ranges[:, 0].max()
    if not 0 < (reach := WIDE_GAP * (most - least)) < np.inf:
        return np.zeros(ranges.shape, bool)
    far = (ranges < least - reach) | (ranges > most + reach)
    return far & ~far.all(axis=1, keepdims=True)


def _closed_grid(ranges: np.ndarray, counts: np.ndarray, y: np.ndarray) -> Grid:
    """A grid for `ranges`, which are those of y that have finite ends."""
    if np.array_equal(*ranges.T):
        return resolve_grid(None, ranges[:, 0], counts)
    # An end such as 999 gets only the room that the other rows suggest.
    mean, std = _fit_gaussian(y)
    bottom = min(mean - 4 * std, ranges[:, 1].min() - 2 * std)
    top = max(mean + 4 * std, ranges[:, 0].max() + 2 * std)
    # "25 to 32, 33 to 40" counts whole years; "3 to 4, 4 to 5" does not.
    touching = np.intersect1d(*y[y[:, 0] < y[:, 1]].T).size
    whole = not (ranges % 1).any() and not touching
    ranges = ranges.clip(bottom, top)
    least, most = ranges.min(), ranges.max()
    if whole and most - least < MAX_STEPS:
        years = np.arange(np.floor(least), np.ceil(most) + 1)
        return Grid.of(years)._replace(n_beyond=2)
    # Values throughout each range, spaced so that none repeats.
    places = ranges.sum(axis=1).argsort().argsort() * GOLDEN_RATIO % 1
    inside = ranges[:, 0] + (ranges[:, 1] - ranges[:, 0]) * places
    return resolve_grid(None, np.r_[inside, least, most], np.r_[counts, 1, 1])


def _refuse_one_end(ends: np.ndarray) -> None:
    if not np.ptp(ends):
        raise ValueError(
            f"Every range in y ends at {ends[0]:g}, which tells nothing of the labels' "
            "scale. Use a classifier."
        )


def _fit_gaussian(ranges: np.ndarray) -> tuple[float, float]:
    """The mean and deviation that best explain the ranges."""
    ranges = np.where(_stand_ins(ranges), [-np.inf, np.inf], ranges)
    _refuse_one_end(ends := ranges[np.isfinite(ranges)])
    points = centres(ranges)
    centre, unit = np.median(points), points.std() or np.ptp(ends)
    some = ranges[np.lexsort(ranges.T)][:: 1 + len(ranges) // MAX_RANGES]
    data = CensoredData.interval_censored(*((some - centre) / unit).T)
    mean, std = norm.fit(data, loc=0, scale=1)
    # Ranges that all overlap, or all lie open, would send the deviation to 0 or beyond.
    return centre + unit * np.clip(mean, -10, 10), unit * np.clip(std, 0.02, 10)
