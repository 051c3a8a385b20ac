"""The features as the L-BFGS solver sees them: centred, rotated and free of units."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._linear.softmax import product
from sklearn_lld.distribution._linear.spectrum import Spectrum

# The intercept is a constant feature with this many times the variance of all others,
# which penalises it that many times less.
INTERCEPT_VARIANCE = 1e3
# Rotated features are kept up to this many numbers; more are streamed from X.
MAX_STORED = 2**20
# Up to this many numbers, single precision would save next to no time.
MAX_DOUBLE = 2**16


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
    """

    def __init__(self, X: Any, spectrum: Spectrum, fit_intercept: bool) -> None:
        self._mean, self.units, variances, self._axes, scores = spectrum
        self.scale = float(np.sqrt(variances.sum())) or 1.0
        self._constant = np.sqrt(INTERCEPT_VARIANCE) * fit_intercept
        self.variances = np.r_[self._constant**2, variances / self.scale**2]

        if scores is None and X.shape[0] * X.shape[1] <= MAX_STORED:
            dense = X.toarray() if sparse.issparse(X) else X
            scores = (dense - self._mean) / self.units @ self._axes
        self._streamed = scores is None
        if scores is None:
            # Streamed rows are not centred, so a large mean would use up the digits.
            central = np.linalg.norm(self._mean / self.units) < 10 * self.scale
            single = central and np.abs(np.log10(self.scale * self.units)).max() < 10
            self.dtype: Any = np.float32 if single else np.float64
            self._matrix = self._exact_matrix = X
        else:
            self.dtype = np.float32 if scores.size > MAX_DOUBLE else np.float64
            constant = np.full(len(scores), self._constant)
            self._exact_matrix = np.column_stack([constant, scores / self.scale])
            self._matrix = self._exact_matrix.astype(self.dtype, copy=False)

    def in_double_precision(self) -> Self:
        """The same design, with products in float64."""
        exact = copy(self)
        exact.dtype, exact._matrix = np.float64, self._exact_matrix
        return exact

    def take(self, rows: slice) -> Self:
        """Some of the rows, on the same axes."""
        part = copy(self)
        part._matrix, part._exact_matrix = self._matrix[rows], self._exact_matrix[rows]
        return part

    def blocks(self, n_labels: int) -> list[slice]:
        """Blocks of rows that fit the cache, yet outweigh adding up their products."""
        n_samples, n_columns = self._matrix.shape
        if sparse.issparse(self._matrix):
            return list(row_blocks(n_samples, n_labels, 2**22))
        return list(row_blocks(n_samples, max(n_labels, min(n_columns, 256)), 2**19))

    def sweep(
        self,
        theta: np.ndarray,
        visit: Callable[[slice, np.ndarray], np.ndarray],
        blocks: list[slice],
    ) -> np.ndarray:
        """Return the sum over blocks of `visit(rows, theta @ Z[rows].T) @ Z[rows]`.

        `theta` and the result have 1 + n_axes columns.
        """
        if not self._streamed:
            parts = ((rows, self._matrix[rows]) for rows in blocks)
            return sum(visit(rows, theta @ Z.T) @ Z for rows, Z in parts)  # type: ignore[return-value]
        coef, intercept = (part.astype(self.dtype) for part in self.to_features(theta))
        sums, total = np.zeros((1, 1)), np.zeros(1)
        for rows in blocks:
            X = self._matrix[rows].astype(self.dtype, copy=False)
            values = visit(rows, product(coef, X.T) + intercept[:, None])
            sums, total = sums + product(values, X), total + values.sum(axis=1)
        centred = (sums - np.outer(total, self._mean)) / self.units
        along = self._axes.T @ centred.T / self.scale
        return np.column_stack([total * self._constant, along.T]).astype(self.dtype)

    def project(
        self, values: Callable[[slice], np.ndarray], blocks: list[slice]
    ) -> np.ndarray:
        """Return the sum over blocks of `values(rows) @ Z[rows]`."""
        nothing: np.ndarray = np.zeros((0, len(self.variances)), self.dtype)
        return self.sweep(nothing, lambda rows, _: values(rows), blocks)

    def to_features(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn weights on Z into coefficients on X and intercepts."""
        coef = (self._axes @ theta[:, 1:].T).T / (self.scale * self.units)
        return coef, theta[:, 0] * self._constant - coef @ self._mean

    def from_features(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Turn coefficients on X and intercepts into weights on Z."""
        offset = (intercept + coef @ self._mean) / (self._constant or np.inf)
        along = self._axes.T @ (coef * self.units).T
        return np.column_stack([offset, along.T * self.scale])
