"""Smooth interactions, by kernel ridge regression in a metric that is learnt.

The kernel is Matérn's, of order 3/2, on a sample of the rows as centres. Each fit
stretches space along the directions in which the fit before it changed most.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge

# Rough fits find the metric, and a finer one is then made in it.
N_CENTRES = (64, 96, 256)
# With more rows than this for each centre, a fit hardly changes.
ROWS_PER_CENTRE = 20
# Enough rows to give the mean gradient to within a few percent.
GRADIENT_ROWS = 500
# The rows' typical distance from their mean, in lengths of the kernel.
RADIUS = 2
# Added to the centres' own kernel, as some of them lie close together.
JITTER = 3e-3


@dataclass(frozen=True)
class KernelModel:
    """A sum of bumps around `centres`, which lie in the space of `X @ metric`."""

    metric: np.ndarray
    centres: np.ndarray
    coef: np.ndarray
    intercept: float

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        counts: np.ndarray,
        relevance: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """`relevance`, of shape (n_columns,), gives the first metric."""
        metric = np.diag(np.sqrt(relevance) / np.maximum(X.std(axis=0), 1e-6))
        for n_centres in N_CENTRES:
            rows = rng.choice(len(X), min(len(X), ROWS_PER_CENTRE * n_centres), False)
            points = X[rows] @ metric
            unit = np.sqrt(points.var(axis=0).sum()) / RADIUS or np.inf
            metric, points = metric / unit, (points / unit).astype(np.float32)
            centres = points[:n_centres].astype(float)
            own = _matern(_distances(centres, centres)) + JITTER * np.eye(len(centres))
            # In these coordinates, the plain penalty of a ridge is the kernel's norm.
            whiten = linalg.lapack.dtrtri(linalg.cholesky(own))[0].astype(np.float32)
            distances = _distances(points, points[:n_centres])
            one_group = np.zeros(len(centres), np.intp)
            coef, intercept = fit_ridge(
                _matern(distances) @ whiten, y[rows], counts[rows], one_group
            )
            model = cls(metric, centres, whiten @ coef, intercept)

            pulls = np.exp(-distances[:GRADIENT_ROWS]) * model.coef
            gradients = pulls @ centres - pulls.sum(1)[:, None] * points[:GRADIENT_ROWS]
            outer = metric @ gradients.T @ gradients @ metric.T
            # The diagonal keeps the columns that a noisy gradient would merge.
            values, vectors = np.linalg.eigh(outer + 2 * np.diag(outer.diagonal()))
            metric = vectors * np.sqrt(values.clip(0)) @ vectors.T
        return model

    def predict(self, X: np.ndarray) -> np.ndarray:
        # Sums in single precision would depend on which rows are predicted together.
        points, total = X @ self.metric, np.empty(len(X))
        for rows in row_blocks(len(X), len(self.coef), 2**16):
            distances = _distances(points[rows], self.centres, np.float32)
            total[rows] = _matern(distances) @ self.coef
        return total + self.intercept


def _distances(a: np.ndarray, b: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Between each row of `a` and each of `b`, from one product."""
    left = np.column_stack([a, np.vecdot(a, a), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), np.vecdot(b, b)])
    squares = np.abs(left @ right.T, dtype=dtype)
    return np.sqrt(squares, out=squares)


def _matern(distances: np.ndarray) -> np.ndarray:
    # Far bumps would be subnormal numbers, with which arithmetic is slow.
    distances = np.minimum(distances, 30)
    return (1 + distances) * np.exp(-distances)
