"""Conformal calibration of central intervals."""

import numpy as np

N_LEVELS = 1000


def tail_mass(
    distributions: np.ndarray, labels: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The most that a central interval can leave out on each side and still hold y."""
    at_most = np.sum(distributions, axis=1, where=labels <= y[:, None])
    at_least = np.sum(distributions, axis=1, where=labels >= y[:, None])
    return np.minimum(np.minimum(at_most, at_least), 0.5)


def calibrate(tails: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Turn held-out tail masses into the tail for coverages 0, 0.001, ..., 1."""
    # The next row counts as one more observation that might be missed.
    missed = np.linspace(1, 0, N_LEVELS + 1)
    return np.quantile(
        np.r_[tails, 0], missed, weights=np.r_[counts, 1], method="inverted_cdf"
    )


def calibrated_tail(table: np.ndarray, coverage: float) -> float:
    """Look a coverage up in the result of `calibrate`, rounding towards safety."""
    return float(table[int(np.ceil(coverage * (len(table) - 1) - 1e-9))])
