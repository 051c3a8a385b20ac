"""Factors that make the student's variances honest."""

import numpy as np
from scipy.special import ndtri

COVERAGE = 0.9
# Variances that match the measured noise stand unless they fall this far short.
SHORTFALL = 0.02
MIN_FACTOR = 1e-3


def covering_factor(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray, level: float = COVERAGE
) -> float:
    """The factor on `variance` at which 90% intervals cover `level` of `errors`.

    All arrays are (n, m). `noise` is the targets' own variance, which takes no factor.
    """
    needed = ((errors / ndtri((1 + COVERAGE) / 2)) ** 2 - noise) / variance
    # Weibull's ranks give a new row that coverage on average, even with few rows.
    return max(float(np.quantile(needed, level, method="weibull")), MIN_FACTOR)


def noise_matching_factors(
    shifts: np.ndarray, variance: np.ndarray, ids: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """Factors, (m,), on `variance` that make the rows' noise average to `within`.

    A row's noise is ``shifts**2 + variance``, both (n, m). Each identity counts once,
    as in the capacity bound, where an error in this average is raised to the power m/2.
    """
    weights = 1 / np.bincount(ids)[ids]
    moved, stated = (np.average(v, 0, weights) for v in (shifts**2, variance))
    return np.maximum((within - moved) / stated, MIN_FACTOR)


def widening_factor(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray, n_identities: int
) -> float:
    """1, unless held-out identities show the intervals to be clearly too narrow."""
    trials = n_identities * errors.shape[1]
    doubt = 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / trials)
    level = COVERAGE - max(SHORTFALL, doubt)
    return max(1.0, covering_factor(errors, variance, noise, level))
