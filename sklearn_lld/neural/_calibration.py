"""Factors that make the student's variances honest."""

import numpy as np
from scipy.special import ndtri

COVERAGE = 0.9
# Variances that match the measured noise stand unless they fall this far short.
SHORTFALL = 0.02
MIN_FACTOR = 1e-3
# The standard error of a factor's logarithm is this over √n, for Gaussian errors.
FACTOR_ERROR = 1.77


def covering_factor(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray, level: float = COVERAGE
) -> float:
    """The factor on `variance` at which 90% intervals cover `level` of `errors`.

    The arrays share a shape. `noise`, the targets' own variance, takes no factor.
    """
    needed = ((errors / ndtri((1 + COVERAGE) / 2)) ** 2 - noise) / variance
    # Weibull's ranks give a new row that coverage on average, even with few rows.
    return max(float(np.quantile(needed, level, method="weibull")), MIN_FACTOR)


def covering_factors(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """`covering_factor` for each column, (m,); shared by those that may agree."""
    columns = zip(errors.T, variance.T, noise.T, strict=True)
    factors = np.array([covering_factor(*column) for column in columns])
    typical = np.quantile(factors, 0.5, method="higher")
    alike = np.abs(np.log(factors / typical)) < 3 * FACTOR_ERROR / np.sqrt(len(errors))
    factors[alike] = covering_factor(
        errors[:, alike], variance[:, alike], noise[:, alike]
    )
    return factors


def noise_matching_factors(
    shifts: np.ndarray, variance: np.ndarray, ids: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """Factors, (m,), on `variance` that make the rows' noise average to `within`.

    A row's noise is ``shifts**2 + variance``, both (n, m). Each identity counts once,
    as in the capacity bound, where an error in this average is raised to the power m/2.
    """
    counts = np.bincount(ids)
    weights = 1 / counts[ids]
    moved, stated = (np.average(v, 0, weights) for v in (shifts**2, variance))
    # No centre is known better than the mean of all of them.
    wanted = np.maximum(within - moved, within / len(counts))
    return np.maximum(wanted / stated, MIN_FACTOR)


def widening_factor(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray, n_identities: int
) -> float:
    """1, unless held-out identities show the intervals to be clearly too narrow."""
    trials = n_identities * errors.shape[1]
    doubt = 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / trials)
    level = COVERAGE - max(SHORTFALL, doubt)
    return max(1.0, covering_factor(errors, variance, noise, level))
