"""The features as the L-BFGS solver sees them: centred, rotated and free of units."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._linear.spectrum import Spectrum

# The intercept is a constant feature with this many times the variance of all others,
# which penalises it that many times less.
INTERCEPT_VARIANCE = 1e3
# Rotated features are kept up to this many numbers; more are streamed from X. A sparse
# X is cheap to stream, so its limit is an eighth.
MAX_STORED = 2**23
# Up to this many numbers, single precision would save next to no time.
MAX_DOUBLE = 2**16
# A block's logits should stay in the processor's cache.
BLOCK_SIZE = 2**17


class Design:
    """A matrix Z of shape (n_samples, 1 + n_axes) with orthogonal columns.

    Column 0 is constant, and zero without an intercept. The others are the principal
    components of X, with a total variance of 1. A large X is never copied.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
    spectrum : Spectrum
        Of X, centred if there is an intercept.
    fit_intercept : bool

    Attributes
    ----------
    variances : ndarray of shape (1 + n_axes,)
        The mean square of each column.
    units : ndarray of shape (n_features,)
    scale : float
        X was divided by both.
    dtype : type
        The precision of products with Z.
    uncorrelated : bool
        Whether the columns are truly orthogonal; see `Spectrum`.
    """

    def __init__(self, X: Any, spectrum: Spectrum, fit_intercept: bool) -> None:
        self._mean, self.units, variances, self._axes, scores = spectrum[:5]
        self.uncorrelated = spectrum.uncorrelated
        self.scale = float(np.sqrt(variances.sum())) or 1.0
        self._constant = np.sqrt(INTERCEPT_VARIANCE) * fit_intercept
        self.variances = np.r_[self._constant**2, variances / self.scale**2]

        self._X, self._scores = X, scores
        size = X.shape[0] * X.shape[1] * (8 if sparse.issparse(X) else 1)
        self._streamed = scores is None and size > MAX_STORED
        if self._streamed:
            # Streamed rows are not centred, so a large mean would use up the digits.
            central = np.linalg.norm(self._mean / self.units) < 10 * self.scale
            single = central and np.abs(np.log10(self.scale * self.units)).max() < 10
        else:
            single = X.shape[0] * len(variances) > MAX_DOUBLE
        self.dtype: Any = np.float32 if single else np.float64
        self._matrix = self._store()

    def in_double_precision(self) -> Self:
        """The same design, with products in float64."""
        exact = copy(self)
        exact.dtype = np.float64
        exact._matrix = exact._store()
        return exact

    def take(self, rows: slice) -> Self:
        """Some of the rows, on the same axes."""
        part = copy(self)
        part._X = self._X[rows]
        part._scores = None if self._scores is None else self._scores[rows]
        part._matrix = part._X if self._streamed else self._matrix[rows].copy()
        return part

    def blocks(self, n_labels: int) -> list[slice]:
        """Blocks of rows that fit the cache, yet outweigh adding up their products."""
        n_samples = self._matrix.shape[0]
        if sparse.issparse(self._matrix):
            return list(row_blocks(n_samples, n_labels, 2**22))
        return list(row_blocks(n_samples, n_labels, max(BLOCK_SIZE, 256 * n_labels)))

    def times(self, theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`theta @ Z[rows].T`, in double precision."""
        if self._scores is not None:
            along = theta[:, 1:] @ self._scores[rows].T / self.scale
            return along + theta[:, :1] * self._constant
        coef, intercept = self.to_features(theta)
        row_size = len(coef) if sparse.issparse(self._X) else coef.shape[1]
        parts = (self._X[rows[block]] for block in row_blocks(len(rows), row_size))
        return np.hstack([coef @ X.T for X in parts]) + intercept[:, None]

    def sweep(
        self,
        theta: np.ndarray,
        visit: Callable[[slice, np.ndarray], np.ndarray],
        blocks: list[slice],
    ) -> np.ndarray:
        """Return the sum over blocks of `visit(rows, theta @ Z[rows].T) @ Z[rows]`.

        `theta` and the result have 1 + n_axes columns.
        """
        if self._streamed:
            return self._stream(theta, visit, blocks)
        total = np.zeros((1, 1), self.dtype)
        for rows in blocks:
            Z = self._matrix[rows]
            total = total + visit(rows, theta @ Z.T) @ Z
        return total

    def _stream(
        self, theta: np.ndarray, visit: Callable, blocks: list[slice]
    ) -> np.ndarray:
        """`sweep` on the rows of X, with the weights rotated in their place."""
        divisors = (self.scale * self.units).astype(self.dtype)
        mean = self._mean.astype(self.dtype)
        coef = np.asarray((self._axes @ theta[:, 1:].T).T / divisors, self.dtype)
        intercept = (theta[:, 0] * self._constant - coef @ mean).astype(self.dtype)
        sums, total = np.zeros((1, 1), self.dtype), np.zeros(1, self.dtype)
        for rows in blocks:
            X = self._matrix[rows].astype(self.dtype, copy=False)
            values = visit(rows, np.add(coef @ X.T, intercept[:, None], order="C"))
            sums, total = sums + values @ X, total + values.sum(axis=1)
        centred = np.subtract(sums, np.outer(total, mean), order="C") / divisors
        along = (self._axes.T @ centred.T).T
        return np.hstack([total[:, None] * self._constant, along], dtype=self.dtype)

    def project(
        self, values: Callable[[slice], np.ndarray], blocks: list[slice]
    ) -> np.ndarray:
        """Return the sum over blocks of `values(rows) @ Z[rows]`."""
        nothing: np.ndarray = np.zeros((0, len(self.variances)), self.dtype)
        return self.sweep(nothing, lambda rows, _: values(rows), blocks)

    def _store(self) -> Any:
        """Z in the design's precision, or X itself if that is streamed."""
        if self._streamed:
            return self._X
        Z = np.empty((self._X.shape[0], len(self.variances)), self.dtype)
        Z[:, 0] = self._constant
        if self._scores is not None:
            Z[:, 1:] = self._scores / self.scale
            return Z
        for rows in row_blocks(len(Z), self._X.shape[1], 2**18):
            X = self._X[rows].toarray() if sparse.issparse(self._X) else self._X[rows]
            Z[rows, 1:] = (X - self._mean) / (self.units * self.scale) @ self._axes
        return Z

    def to_features(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn weights on Z into coefficients on X and intercepts."""
        coef = (self._axes @ theta[:, 1:].T).T / (self.scale * self.units)
        return coef, theta[:, 0] * self._constant - coef @ self._mean

    def from_features(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Turn coefficients on X and intercepts into weights on Z."""
        offset = (intercept + coef @ self._mean) / (self._constant or np.inf)
        along = self._axes.T @ (coef * self.units).T
        return np.column_stack([offset, along.T * self.scale])
