"""From a distribution over the grid back to labels."""

import numpy as np

from sklearn_lld._utils.validation import check_option, check_real


def check_decision(decision: str, balance: float = 0.0) -> None:
    check_option(decision, "decision", ("mode", "mean", "median"))
    check_real(balance, "balance", 0, 1)


def decide(mass: np.ndarray, labels: np.ndarray, decision: str) -> np.ndarray:
    """Reduce non-negative rows of shape (n, n_labels), of any sum, to shape (n,)."""
    if decision == "mode":
        return labels[mass.argmax(axis=1)]
    if decision == "mean":
        return mass @ labels / mass.sum(axis=1)
    return quantiles(mass, labels, np.array([0.5]))[:, 0]


def quantiles(mass: np.ndarray, labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The first label at which each row reaches each level; shape (n, n_levels)."""
    # On a grid of the usual length, a matrix product is several times faster.
    short = len(labels) <= 200
    cumulative = (np.tri(len(labels)) @ mass.T).T if short else mass.cumsum(axis=1)
    # The slack keeps rounding from breaking exact ties.
    totals = cumulative[:, -1:] * (1 - 1e-12)
    below = [(cumulative < level * totals).sum(axis=1) for level in levels]
    return labels[np.column_stack(below)]
