"""An increasing map that makes log-likelihood ratios as sure as they are right.

It is ``offset + slope * asinh((ratio - middle) / width)``, with one slope on each side
of `middle`: straight where mated and non-mated pairs overlap, and logarithmic beyond,
where Gaussian ratios exaggerate most.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

# Groups of ratios in the fit. Doubling them moves Cllr by under 1e-4.
N_GROUPS = 100
# Keeps the map strictly increasing, and so the order of pairs, on data with no signal.
MIN_SLOPE = 1e-3


def calibrate(ratios: np.ndarray, parameters: np.ndarray | None) -> np.ndarray:
    """Map log ratios of any shape; None leaves them as they are."""
    if parameters is None:
        return ratios
    middle, width, offset, below, above = parameters
    bent = np.arcsinh((ratios - middle) / width)
    bent *= np.where(bent < 0, below, above)
    return bent + offset


def fit_calibration(
    mated: np.ndarray, non_mated: np.ndarray
) -> tuple[np.ndarray | None, float]:
    """Parameters for held-out ratios, None if they need no map, and the Cllr."""
    mated, non_mated = np.sort(mated), np.sort(non_mated)[::-1]
    rivals = non_mated[np.arange(len(mated)) * len(non_mated) // len(mated)]
    equal_error = min(int(np.sum(mated < rivals)), len(mated) - 1)
    middle = (mated[equal_error] + rivals[equal_error]) / 2
    width = mated[3 * len(mated) // 4] - mated[len(mated) // 4] or 1.0

    (positives, positive_mass), (negatives, negative_mass) = map(
        _condense, (mated, non_mated)
    )
    ratios, mass = (
        np.append(positives, negatives),
        np.append(positive_mass, negative_mass) / 2,
    )
    signs = np.repeat([1, -1], [len(positives), len(negatives)])
    bent = np.arcsinh((ratios - middle) / width)
    design = np.stack([np.ones_like(bent), bent.clip(max=0), bent.clip(min=0)], axis=1)
    # Platt's soft targets keep the slopes finite where the pairs are separable.
    targets = np.where(signs > 0, 1 - 1 / (len(mated) + 2), 1 / (len(non_mated) + 2))
    offset, *slopes = _logistic_regression(design, targets, mass)
    parameters = np.array([middle, width, offset, *np.maximum(slopes, MIN_SLOPE)])

    raw, mapped = (
        float(mass @ log_loss(signs * calibrate(ratios, p))) for p in (None, parameters)
    )
    # Three fitted parameters gain about this much by chance (Akaike's criterion).
    return (None, raw) if raw < mapped + 3 / len(mated) else (parameters, mapped)


def log_loss(ratios: np.ndarray) -> np.ndarray:
    """The loss in bits of log ratios in favour of the truth."""
    return (np.log1p(np.exp(-np.abs(ratios))) - ratios.clip(max=0)) / np.log(2)


def _condense(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and shares of runs of ratios, which start with the hardest, one by one."""
    starts, lengths = _runs(len(ratios))
    return np.add.reduceat(ratios, starts) / lengths, lengths / len(ratios)


@lru_cache(maxsize=2)  # Every candidate matcher has the same two numbers of pairs.
def _runs(n: int) -> tuple[np.ndarray, np.ndarray]:
    ends = np.unique(np.round(n ** np.linspace(0, 1, N_GROUPS)).astype(int))
    starts = np.append(0, ends[:-1])
    return starts, ends - starts


def _logistic_regression(
    design: np.ndarray, targets: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Newton's method. scikit-learn's takes no soft targets, and outlasts the fit."""
    coef = np.zeros(design.shape[1])
    ridge = 1e-9 * np.eye(len(coef))  # One side of the middle may have no ratios.
    for _ in range(50):
        chances = expit(design @ coef)
        gradient = (mass * (chances - targets)) @ design
        curvature = (design.T * (mass * chances * (1 - chances))) @ design
        step = lapack.dgesv(curvature + ridge, gradient)[2]
        coef -= step
        if gradient @ step < 1e-10:
            break
    return coef
