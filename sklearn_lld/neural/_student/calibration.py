"""Factors that make the student's variances honest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from sklearn_lld._utils.validation import check_option, check_real
from sklearn_lld.neural._student.targets import StudentTargets

COVERAGE = 0.9  # The interval that is calibrated; wider ones need many more rows.
# This many independent values measure a coverage of 90% to within 0.7 points.
CALIBRATION_VALUES = 2000
# Variances that match the measured noise are widened only if their held-out coverage is
# this far below the nominal one.
SHORTFALL = 0.02
MIN_FACTOR = 1e-3  # Keeps variances positive where the targets' noise explains all.
# The standard error of a factor's logarithm is this over √n, for Gaussian errors.
FACTOR_ERROR = 1.77


def held_out_share(fraction: Any, n_values: int) -> float:
    """Check `validation_fraction`, and resolve "auto" for targets of this size."""
    if not isinstance(fraction, str):
        return check_real(fraction, "validation_fraction", 0, 1, closed="neither")
    check_option(fraction, "validation_fraction", ("auto",))
    return min(max(CALIBRATION_VALUES / n_values, 0.1), 0.3)


def calibrate(
    moments: Callable,
    X: np.ndarray,
    targets: StudentTargets,
    held_out: np.ndarray,
    varies: np.ndarray,
) -> np.ndarray:
    """The factor on the variance of each output that varies.

    Parameters
    ----------
    moments : callable
        From inputs and a `Spread` to the uncalibrated `Predictions`.
    X : ndarray of shape (k, ...)
        The inputs that have a target.
    targets : StudentTargets
        Their targets.
    held_out : ndarray
        Indices of those that the network was not trained on.
    varies : ndarray of shape (m,)
        Mask of the outputs that are not constant.
    """
    rows = held_out if targets.within is None else slice(None)
    mean, aleatoric, epistemic = (part[:, varies] for part in moments(X[rows], "diag"))
    errors, variance = targets.y[rows][:, varies] - mean, aleatoric + epistemic
    noise = targets.noise[rows][:, varies]
    if targets.within is None:
        return _covering_factors(errors, variance, noise)

    # The rows' noise must average to the measured one. Each identity counts once, as
    # in the capacity bound, where an error in this average is raised to the power m/2.
    counts, within = np.bincount(targets.groups), targets.within[varies]
    parts = (X[:, varies] - mean) ** 2, variance
    moved, stated = (np.average(v, 0, 1 / counts[targets.groups]) for v in parts)
    # The floor is the error of the mean of all centres, which no one centre can beat.
    wanted = np.maximum(within - moved, within / len(counts))
    factors = np.maximum(wanted / stated, MIN_FACTOR)

    # Widen them only if held-out identities show them to be clearly too small.
    trials = len(np.unique(targets.groups[held_out])) * len(within)
    level = COVERAGE - max(SHORTFALL, 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / trials))
    new = errors[held_out], variance[held_out] * factors, noise[held_out]
    return factors * max(1.0, _covering_factor(*new, level))


def _covering_factor(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray, level: float = COVERAGE
) -> float:
    """The factor on `variance` at which 90% intervals cover `level` of `errors`.

    The arrays share a shape. `noise`, the targets' own variance, takes no factor.
    """
    needed = ((errors / ndtri((1 + COVERAGE) / 2)) ** 2 - noise) / variance
    # Weibull's ranks give a new row that coverage on average, even with few rows.
    return max(float(np.quantile(needed, level, method="weibull")), MIN_FACTOR)


def _covering_factors(
    errors: np.ndarray, variance: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """`_covering_factor` for each column, (m,); columns of like factors share one."""
    columns = zip(errors.T, variance.T, noise.T, strict=True)
    factors = np.array([_covering_factor(*column) for column in columns])
    typical = np.quantile(factors, 0.5, method="higher")
    alike = np.abs(np.log(factors / typical)) < 3 * FACTOR_ERROR / np.sqrt(len(errors))
    factors[alike] = _covering_factor(
        errors[:, alike], variance[:, alike], noise[:, alike]
    )
    return factors
