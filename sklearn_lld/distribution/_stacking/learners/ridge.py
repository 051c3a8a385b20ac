"""Ridge regression that learns a penalty for each group of columns."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

# Each group's penalty is drawn to the common one, as by this many degrees of freedom.
POOLING = 0.5
# Penalties are at least this many roundings of the Gram matrix, to keep it definite.
ROUNDINGS = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-11}


class NormalEquations(NamedTuple):
    """The weighted sums that determine a linear regression with an intercept."""

    gram: np.ndarray  # This and the next two are of centred X and y.
    moments: np.ndarray
    total: float
    n: float
    x_mean: np.ndarray
    y_mean: float
    least_penalties: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Self:
        """The products are taken in the precision of X."""
        n, root = counts.sum(), np.sqrt(counts, dtype=X.dtype)
        x_mean, y_mean = (counts / n).astype(X.dtype) @ X, counts @ y / n
        X, y = X - x_mean, (y - y_mean).astype(X.dtype) * root
        X *= root[:, None]
        gram, moments = (X.T @ X).astype(float), (X.T @ y).astype(float)
        least = ROUNDINGS[X.dtype] * np.maximum(gram.diagonal(), n)
        return cls(gram, moments, float(y @ y), n, x_mean, y_mean, least)

    def tune(
        self, groups: np.ndarray, start: float | None = None, n_updates: int = 3
    ) -> np.ndarray:
        """Each column's penalty, by MacKay's updates of the evidence.

        By default they start where all columns together explain a third of y.
        """
        start = 2 * self.gram.trace() / self.n if start is None else start
        penalties = np.maximum(start, self.least_penalties)
        for _ in range(n_updates if self.moments.any() else 0):
            factor, coef = self._factor_and_coef(penalties)
            inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
            shrinkage = penalties * np.einsum("ij,ij->j", inverse, inverse)
            dof = np.maximum(1 - shrinkage, 1e-6)
            squares = self.total - coef @ self.moments - penalties @ coef**2
            noise = max(squares, 1e-12 * self.total) / max(self.n - 1 - dof.sum(), 1)
            sizes = coef**2 / noise
            pooled = POOLING * sizes.sum() / dof.sum() + 1e-30
            own = (np.bincount(groups, dof) + POOLING) / (
                np.bincount(groups, sizes) + pooled
            )
            penalties = np.maximum(own[groups], self.least_penalties)
        return penalties

    def solve(self, penalties: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept."""
        coef = self._factor_and_coef(np.maximum(penalties, self.least_penalties))[1]
        return coef, float(self.y_mean - self.x_mean @ coef)

    def _factor_and_coef(self, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factor = linalg.cholesky(
            self.gram + np.diag(penalties), lower=True, check_finite=False
        )
        return factor, linalg.cho_solve(
            (factor, True), self.moments, check_finite=False
        )


def fit_ridge(
    X: np.ndarray, y: np.ndarray, counts: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, float]:
    """Coefficients and intercept; the columns of each group share a penalty."""
    equations = NormalEquations.of(X, y, counts)
    return equations.solve(equations.tune(groups))


def best_penalty(
    variances: np.ndarray, explained: np.ndarray, total: float, n: float
) -> float:
    """The one penalty of the highest evidence, searched for over all scales.

    Parameters
    ----------
    variances : ndarray of shape (n_axes,)
        The eigenvalues of the Gram matrix.
    explained : ndarray of shape (n_axes,)
        The part of y's sum of squares that lies along each axis.
    total : float
        That sum of squares.
    n : float
        The number of observations.
    """
    penalties = (variances.max(initial=0) or 1) * np.logspace(2, -11, 53)
    odds = variances / penalties[:, None]
    left = np.maximum(total - odds / (1 + odds) @ explained, 1e-12 * total + 1e-300)
    return penalties[np.argmin((n - 1) * np.log(left) + np.log1p(odds).sum(axis=1))]
