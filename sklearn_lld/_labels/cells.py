"""Arithmetic on distributions whose mass is even within each cell of a grid.

Throughout, `mass` has shape (n_rows, n_cells) and `cells` (n_cells, 2). Only the first
cell may start at -inf and only the last end at inf; such a cell is called open.
"""

import numpy as np

from sklearn_lld._utils.blocks import row_blocks

# Up to this many cells, a product with a triangle is over twice as fast as `cumsum`.
MAX_TRIANGLE = 200
# Rows are taken in blocks of this many numbers, which stay in the processor's cache.
BLOCK_SIZE = 2**16


def close_cells(cells: np.ndarray) -> np.ndarray:
    """The cells, with an open one shrunk to a point just beyond its finite end."""
    beyond = np.nextafter(cells[:, ::-1], [-np.inf, np.inf])
    return np.where(np.isinf(cells), beyond, cells)


def is_scale(cells: np.ndarray) -> bool:
    """Whether each cell is a single value, as for ratings or whole years."""
    return not np.ptp(cells, axis=1).any()


def known_range(cells: np.ndarray) -> tuple[float, float]:
    """Between which values the cumulative probability is known: outside open cells."""
    return (
        cells[0, 1] if np.isinf(cells[0, 0]) else -np.inf,
        cells[-1, 0] if np.isinf(cells[-1, 1]) else np.inf,
    )


def quantiles(mass: np.ndarray, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where each row reaches `levels`, of shape (1, k) or (n_rows, k); (n_rows, k)."""
    low, high = cells.T
    widths = np.where(np.isinf(high - low), 0, high - low)
    tops = np.where(np.isinf(low), low, high)
    result = np.empty((len(mass), levels.shape[1]))
    levels = np.broadcast_to(levels, result.shape)
    for rows in row_blocks(len(mass), len(cells), BLOCK_SIZE):
        cumulative = _cumulative(mass[rows])[1:]
        # The slack keeps rounding from breaking exact ties.
        wanted = np.multiply(levels[rows].T, cumulative[-1] * (1 - 1e-12), order="C")
        index = np.empty(wanted.shape, np.min_scalar_type(len(cells)))
        for some in row_blocks(len(wanted), cumulative.size):
            short = cumulative < wanted[some, None]
            short.view(np.uint8).sum(axis=1, dtype=index.dtype, out=index[some])
        found, own = tops[index], np.arange(wanted.shape[1])
        if widths.any():
            excess = cumulative[index, own] - wanted
            excess /= np.maximum(mass[rows][own, index], 1e-300)
            found -= excess.clip(0, 1) * widths[index]
        result[rows] = found.T
    return result


def mass_up_to(mass: np.ndarray, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The probability of at most `values`, of shape (1, k) or (n_rows, k).

    An open cell counts as closed. The result has shape (n_rows, k).
    """
    n_rows, n_cells = mass.shape
    # How many cells lie below each value, with a fraction for the one that holds it.
    passed = np.arange(1, 2 * n_cells + 1) // 2
    places = np.interp(values, close_cells(cells).ravel(), passed)
    if len(places) == 1:
        return mass @ (places - np.arange(n_cells)[:, None]).clip(0, 1)
    result = np.empty(places.shape)
    for rows in row_blocks(n_rows, max(n_cells, places.shape[1]), BLOCK_SIZE):
        cumulative = _cumulative(mass[rows])
        size = cumulative.shape[1]
        whole = np.minimum(places[rows].astype(np.intp), n_cells - 1)
        flat = whole * size + np.arange(size)[:, None]
        before, after = cumulative.take(flat), cumulative[1:].take(flat)
        result[rows] = before + (after - before) * (places[rows] - whole)
    return result


def crps(
    mass: np.ndarray, cells: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Each row's CRPS for a label known to lie from `low` to `high`; all (n_rows,).

    The integral leaves out that range and any open cell, where one side is unknown.
    """
    low, high = np.clip([low, high], *known_range(cells))
    cells, scores = close_cells(cells), np.empty(len(mass))
    for rows in row_blocks(len(mass), len(cells), BLOCK_SIZE):
        scores[rows] = _area_of_squared_cdf(mass[rows], cells, low[rows])
        mirrored = mass[rows, ::-1], -cells[::-1, ::-1], -high[rows]
        scores[rows] += _area_of_squared_cdf(*mirrored)
    return scores


def _area_of_squared_cdf(
    mass: np.ndarray, cells: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """The integral of each row's squared cdf, from -inf to its end."""
    low, high = cells.T
    widths, starts = high - low, np.r_[low[0], high[:-1]]
    cumulative = _cumulative(mass)
    index, rows = np.searchsorted(high[:-1], ends), np.arange(len(mass))
    before, after = cumulative[index, rows], cumulative[index + 1, rows]

    # The cells that lie wholly below the end, each with the gap that leads up to it.
    passed = np.arange(len(cells))[:, None] < index
    left, right = cumulative[:-1] * passed, cumulative[1:] * passed
    area = (low - starts) @ left**2 + widths / 3 @ (left * (left + right) + right**2)

    gap = np.clip(ends, starts[index], low[index]) - starts[index]
    inside = np.clip(ends - low[index], 0, widths[index])
    rise = (after - before) * inside / np.where(widths > 0, widths, 1)[index]
    area += gap * before**2 + inside * (before * (before + rise) + rise**2 / 3)
    return area + np.maximum(ends - high[-1], 0)


def _cumulative(mass: np.ndarray) -> np.ndarray:
    """The mass in the first 0, 1, ... cells, of shape (n_cells + 1, n_rows)."""
    n_cells = mass.shape[1]
    if n_cells <= MAX_TRIANGLE:
        return np.tri(n_cells + 1, n_cells, -1) @ mass.T
    cumulative = np.zeros((n_cells + 1, len(mass)))
    mass.T.cumsum(axis=0, out=cumulative[1:])
    return cumulative
