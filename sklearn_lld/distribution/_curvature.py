"""A cheap approximation of the objective's Hessian, and its inverse."""

from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._objective import Moments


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


class Preconditioner:
    """The inverse of the Kronecker approximation, made exact along the trend.

    The approximation takes every row to be equally unsure of every label. That is
    most wrong for the intercept and the one direction that tells where on the grid a
    row lies, so those two get their true curvature.
    """

    def __init__(
        self,
        moments: Moments,
        factors: Factors,
        variances: np.ndarray,
        penalty: np.ndarray,
    ) -> None:
        self._directions = factors.directions
        own_penalty = penalty @ factors.directions**2
        self._inverse = 1 / (
            np.outer(factors.strength, variances) + own_penalty[:, None]
        )

        first, second = moments.along_trend
        n_smooth = len(first)
        self._plane = np.zeros((2, len(variances)))
        self._plane[0, 0], self._plane[1] = 1, moments.trend
        model = moments.model[:n_smooth, :n_smooth]
        ridge = np.diag(penalty[:n_smooth])
        coupling = np.sqrt(variances[0]) * first
        constant = variances[0] * model + ridge
        exact = np.block([[constant, coupling], [coupling, second + ridge]])
        self._correction = np.linalg.inv(exact)
        self._correction[:n_smooth, :n_smooth] -= np.linalg.inv(constant)
        self._correction[n_smooth:, n_smooth:] -= np.linalg.inv(
            moments.trend**2 @ variances * model + ridge
        )

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        step = self._directions @ (self._directions.T @ gradient * self._inverse)
        n_smooth = len(self._correction) // 2
        within = self._plane @ gradient[:n_smooth].T
        step[:n_smooth] += (self._correction @ within.ravel()).reshape(
            2, -1
        ).T @ self._plane
        return step
