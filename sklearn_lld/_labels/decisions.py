"""From a distribution over the grid back to labels."""

import numpy as np

from sklearn_lld._labels.grid import label_widths
from sklearn_lld._utils.validation import check_option, check_real


def check_decision(decision: str, balance: float = 0.0) -> None:
    check_option(decision, "decision", ("mode", "mean", "median"))
    check_real(balance, "balance", 0, 1)


def decide(
    mass: np.ndarray, labels: np.ndarray, cells: np.ndarray, decision: str
) -> np.ndarray:
    """Reduce non-negative rows of shape (n, n_labels), of any sum, to shape (n,)."""
    if decision == "mode":
        return labels[(mass / label_widths(labels, cells)).argmax(axis=1)]
    if decision == "mean":
        return mass @ labels / mass.sum(axis=1)
    return quantiles(mass, cells, np.array([0.5]))[:, 0]


def quantiles(mass: np.ndarray, cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where each row reaches each level, (n, n_levels); mass is even within a cell."""
    # On a grid of the usual length, this product more than halves the time of predict.
    short = len(cells) <= 200
    cumulative = np.tri(len(cells)) @ mass.T if short else mass.T.cumsum(axis=0)
    # The slack keeps rounding from breaking exact ties.
    wanted = levels[:, None] * cumulative[-1] * (1 - 1e-12)
    index = np.array(
        [(cumulative < row).sum(axis=0, dtype=np.uint16) for row in wanted]
    )
    low, high = cells.T
    if np.array_equal(low, high):
        return low[index.T]
    rows = np.arange(len(mass))
    excess = (cumulative[index, rows] - wanted) / np.maximum(mass[rows, index], 1e-300)
    return (high[index] - excess.clip(0, 1) * (high - low)[index]).T


def mass_below(mass: np.ndarray, cells: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The probability of less than y, and of at most y; shape (2, n)."""
    low, high = cells.T
    ends = np.array([np.searchsorted(high, y), np.searchsorted(high, y, "right")])
    whole = [
        np.sum(mass, axis=1, where=np.arange(len(low)) < end[:, None]) for end in ends
    ]
    last = ends.clip(max=len(low) - 1)
    inside = (y - low[last]).clip(0) / np.where(high > low, high - low, np.inf)[last]
    return whole + mass[np.arange(len(y)), last] * inside.clip(max=1) * (
        ends < len(low)
    )
