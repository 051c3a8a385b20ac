"""Weigh several held-out predictions of a label into one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from sklearn_lld.distribution._stacking.learners.basis import learn_knots, ramps

# The weights are drawn to equal ones as strongly as this many rows would draw them.
PRIOR_ROWS = 1
# Errors in time order come in runs, so that each row tells less.
PRIOR_ROWS_IN_TIME = 10


@dataclass(frozen=True)
class Blend:
    """Non-negative weights, an intercept, and quantiles of the blended prediction."""

    weights: np.ndarray
    intercept: float
    knots: np.ndarray

    @classmethod
    def learn(cls, predictions: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Self:
        """By least squares; `predictions` has shape (n_rows, n_regressors)."""
        both, k = np.c_[predictions, y], predictions.shape[1]
        centre = np.average(both, axis=0, weights=counts)
        both = (both - centre) * np.sqrt(counts)[:, None]
        noise = np.square(both[:, :-1] - both[:, -1:]).sum(axis=0).min() / counts.sum()
        prior = (
            np.sqrt(PRIOR_ROWS * noise + 1e-20) * np.c_[np.eye(k), np.full(k, 1 / k)]
        )
        both = np.r_[both, prior]
        weights = nnls(both[:, :-1], both[:, -1])[0]
        intercept = centre[-1] - centre[:-1] @ weights
        return cls(weights, intercept, learn_knots(predictions @ weights + intercept))

    @classmethod
    def learn_mean(
        cls, predictions: np.ndarray, y: np.ndarray, counts: np.ndarray
    ) -> Self:
        """A weighted mean, which is as right far beyond the labels as within them."""
        errors = (predictions - y[:, None]) * np.sqrt(counts)[:, None]
        weights = least_mixture(errors.T @ errors, PRIOR_ROWS_IN_TIME / counts.sum())
        return cls(weights, 0.0, learn_knots(predictions @ weights))

    def locate(self, predictions: np.ndarray) -> np.ndarray:
        return predictions @ self.weights + self.intercept

    def curves(self, location: np.ndarray) -> np.ndarray:
        """Ramps between the knots; shape (n_rows, n_knots - 1)."""
        return ramps(location[:, None], self.knots[:-1], self.knots[1:])


def least_mixture(products: np.ndarray, prior: float = 0) -> np.ndarray:
    """The non-negative w with a sum of 1 that minimises `w @ products @ w`.

    `prior` draws w to equal weights, in units of the least loss of one part alone.
    """
    k, least = len(products), products.diagonal().min()
    unit = max(least, 1e-12 * products.max(), 1e-300)
    values, vectors = np.linalg.eigh(products / unit + (prior + 1e-9) * np.eye(k))
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    # The loss scales with the square of the sum, so a soft constraint finds the shares.
    weights = nnls(np.vstack([root, np.ones(k)]), np.r_[np.zeros(k), 1])[0]
    return weights / weights.sum()
