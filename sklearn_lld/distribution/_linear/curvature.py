"""A cheap approximation of the objective's Hessian, and its inverse."""

from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.moments import FitMoments

# With a smaller `acting_share`, tuning can run away to a fit that interpolates.
MIN_ACTING_SHARE = 0.5


class Factors(NamedTuple):
    """Label directions that make the mean model covariance and a penalty diagonal.

    The Hessian is close to that covariance ⊗ cov(Z) plus the penalty, and cov(Z) is
    diagonal already. Along direction j and design column k it is therefore
    `strength[j] * variances[k] + 1`.

    Attributes
    ----------
    directions : ndarray of shape (n_modes, n_modes)
        One a column, scaled so that its penalty is 1.
    strength : ndarray of shape (n_modes,)
    """

    directions: np.ndarray
    strength: np.ndarray


def factorise(covariance: np.ndarray, penalty: np.ndarray) -> Factors:
    """Solve the generalised eigenproblem of a covariance and a diagonal penalty."""
    whiten = penalty[:, None] ** -0.5
    strength, vectors = np.linalg.eigh(covariance * whiten * whiten.T)
    return Factors(vectors * whiten, np.maximum(strength, 0))


def along(factors: Factors, matrix: np.ndarray) -> np.ndarray:
    """The quadratic form of `matrix` at each direction."""
    return np.sum(factors.directions * (matrix @ factors.directions), axis=0)


def logit_variance(strength: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each direction, the variance of a typical row's logit, times n.

    Times `strength`, this is the direction's degrees of freedom.
    """
    return np.array([np.sum(variances / (s * variances + 1)) for s in strength])


def acting_share(strength: np.ndarray, design: Design, n: float) -> np.ndarray:
    """The share of each direction's `strength` that restrains one column's weight.

    It is 1 if the columns are uncorrelated. If they overlap, the others can make up for
    one, and by the theory of random matrices it is 1 - degrees of freedom / `n`.
    """
    share = np.ones(len(strength))
    if design.uncorrelated:
        return share
    for _ in range(4):  # A fixed point, since the degrees of freedom depend on it.
        variance = logit_variance(strength * share, design.variances)
        share = np.maximum(1 / (1 + strength * variance / n), MIN_ACTING_SHARE)
    return share


class Preconditioner:
    """The inverse of the Kronecker approximation, made exact along the trend.

    The approximation takes every row to be equally unsure of every label. That is
    most wrong for the intercept and the one direction that tells where on the grid a
    row lies, so those two get their true curvature.
    """

    _directions: np.ndarray
    _inverse: np.ndarray
    _plane: np.ndarray
    _correction: np.ndarray

    def __init__(
        self, moments: FitMoments, factors: Factors, design: Design, penalty: np.ndarray
    ) -> None:
        variances = design.variances
        own_penalty = penalty @ factors.directions**2
        inverse = 1 / (np.outer(factors.strength, variances) + own_penalty[:, None])
        plane = np.zeros((2, len(variances)))
        plane[0, 0], plane[1] = 1, moments.trend
        correction = _plane_correction(moments, variances, penalty)
        self._directions, self._inverse, self._plane, self._correction = (
            part.astype(design.dtype, copy=False)
            for part in (factors.directions, inverse, plane, correction)
        )

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        step = self._directions @ (self._directions.T @ gradient * self._inverse)
        n_smooth = len(self._correction) // 2
        within = self._correction @ (self._plane @ gradient[:n_smooth].T).ravel()
        step[:n_smooth] += within.reshape(2, -1).T @ self._plane
        return step


def _plane_correction(
    moments: FitMoments, variances: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """The exact inverse less the approximate one, for the intercept and the trend."""
    first, second = moments.along_trend
    n = len(first)
    model, ridge = moments.model[:n, :n], np.diag(penalty[:n])
    both = np.zeros((2, 2 * n, 2 * n))
    exact, approximate = both
    both[:, :n, :n] = variances[0] * model + ridge
    exact[n:, :n] = exact[:n, n:] = np.sqrt(variances[0]) * first
    exact[n:, n:] = second + ridge
    approximate[n:, n:] = moments.trend**2 @ variances * model + ridge
    return np.subtract(*np.linalg.inv(both))
