"""Sums over the rows of each identity, in blocks and in double precision."""

from typing import NamedTuple

import numpy as np

from sklearn_lld._identities.means import add_by_identity, cache_blocks, size_limit


class Scatter(NamedTuple):
    """Second moments of rows that belong to identities: (d, d), or diagonals (d,)."""

    means: np.ndarray  # (n_identities, d)
    counts: np.ndarray  # (n_identities,)
    center: np.ndarray  # (d,), the mean of the means
    between: np.ndarray  # the covariance of the means
    within: np.ndarray  # the pooled covariance about the means
    weights: np.ndarray  # (n_identities,), of each one's rows in `within`

    @property
    def between_dof(self) -> int:
        return len(self.counts) - 1

    @property
    def within_dof(self) -> int:
        """The number of residuals of equal weight that would be as precise."""
        squares = self.weights**2 @ (self.counts - 1)
        return round(self.within_weight**2 / squares) if squares else 0

    @property
    def within_weight(self) -> float:
        """What the weighted sum of squares is divided by."""
        return float(self.weights @ (self.counts - 1))

    @property
    def noise_share(self) -> float:
        """The multiple of the within covariance that is part of `between`."""
        return float(np.mean(1 / self.counts))

    def by_column(self) -> "Scatter":
        """Keep only the diagonals."""
        if self.within.ndim == 1:
            return self
        return self._replace(between=np.diag(self.between), within=np.diag(self.within))


def sum_of_squares(rows: np.ndarray, diagonal: bool) -> np.ndarray:
    """``rows.T @ rows``, or only its diagonal."""
    return np.einsum("ij,ij->j", rows, rows) if diagonal else rows.T @ rows


def measure_scatter(X: np.ndarray, ids: np.ndarray, diagonal: bool) -> Scatter:
    """Measure rows X, (n, d), in one pass; `ids`, (n,), runs from 0 without gaps."""
    counts = np.bincount(ids)
    weights = np.minimum(1, size_limit(counts) / counts)
    order, roots = np.argsort(ids), np.sqrt(weights)[:, None]
    is_weighted = weights.min() < 1
    # Measuring from a row of X keeps an offset from eating the precision, and makes
    # a constant column exactly zero.
    origin = X[0].astype(np.float64)
    means = np.zeros((len(counts), X.shape[1]))
    within = sum_of_squares(means[:0], diagonal)
    for rows in cache_blocks(X):
        block = X[order[rows]].astype(np.float64, copy=False)
        block -= origin
        add_by_identity(means, block, ids[order[rows]])
        if is_weighted:
            block *= roots[ids[order[rows]]]
        within += sum_of_squares(block, diagonal)

    means /= counts[:, None]
    center = means.mean(axis=0)
    between = np.zeros_like(within)
    sizes = np.sqrt(weights * counts)[:, None]
    for rows in cache_blocks(means):
        within -= sum_of_squares(means[rows] * sizes[rows], diagonal)
        between += sum_of_squares(means[rows] - center, diagonal)
    means += origin
    between /= len(counts) - 1
    within /= max(weights @ (counts - 1), 1)
    return Scatter(means, counts, center + origin, between, within, weights)


def remeasure_along(
    basis: np.ndarray, X: np.ndarray, ids: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray]:
    """Between and within covariance of ``X @ basis``, both (m, m), from the rows.

    Squaring loses half the digits of a direction of little variance. Turning the
    rows first, so that it has a column of its own, keeps them.
    """
    within = np.zeros((basis.shape[1], basis.shape[1]))
    for rows in cache_blocks(X):
        block = (X[rows] - scatter.means[ids[rows]]) @ basis
        block *= np.sqrt(scatter.weights[ids[rows], None])
        within += block.T @ block
    means = (scatter.means - scatter.center) @ basis
    return means.T @ means / scatter.between_dof, within / max(scatter.within_weight, 1)
