"""Second moments of the predictions, which give the curvature and the noise."""

from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.penalty import Modes

# How many of the smoothest modes get their exact curvature along the trend; rougher
# ones are ruled by the penalty.
N_TREND_MODES = 32


class FitMoments(NamedTuple):
    """Means over rows, in the basis of modes, with p predicted and P the target.

    Attributes
    ----------
    model : ndarray of shape (n_modes, n_modes)
        Of S = diag(p) - ppᵀ.
    residual : ndarray of shape (n_modes, n_modes)
        Of (P - p)(P - p)ᵀ.
    unexplained : ndarray of shape (n_modes, n_modes)
        Of the symmetric part of (P - p)Pᵀ.
    trend : ndarray of shape (1 + n_axes,)
        The unit direction among the features that moves predictions along the grid;
        zero if there is none.
    along_trend : ndarray of shape (2, n_trend_modes, n_trend_modes)
        Of t·S and t²·S, with t a row's component along `trend`.
    """

    model: np.ndarray
    residual: np.ndarray
    unexplained: np.ndarray
    trend: np.ndarray
    along_trend: np.ndarray


class MomentSums:
    """Adds up the `FitMoments` at `theta` over blocks of rows.

    `constant` is the value of the design's first column.
    """

    def __init__(
        self, modes: Modes, frequencies: np.ndarray, theta: np.ndarray, constant: float
    ) -> None:
        self._vectors = modes.vectors
        n_labels, n_modes = modes.vectors.shape

        # The slope of a row's logits, where the labels are, places it on the grid.
        line = modes.vectors[:, 0]
        slope = frequencies * (line - frequencies @ line) @ modes.vectors
        direction = slope @ theta
        length = float(np.linalg.norm(direction[1:]))
        length = length if length > 1e-4 * abs(direction[0]) else np.inf
        self._slope = (slope / length).astype(theta.dtype)
        self._offset = float(direction[0] * constant / length)
        self._trend = direction / length
        self._trend[0] = 0

        self._means = np.zeros((3, n_labels))
        self._own, self._residual, self._targets = np.zeros((3, n_modes, n_modes))
        n_smooth = min(n_modes, N_TREND_MODES)
        self._trend_products = np.zeros((2, n_smooth, n_smooth))

    def add(
        self,
        scores: np.ndarray,
        mass: np.ndarray,
        total: np.ndarray,
        predicted: np.ndarray,
        targets: np.ndarray | None,
        weights: np.ndarray,
    ) -> None:
        """Take in a block of rows, which run along the last axis.

        Parameters
        ----------
        scores : ndarray of shape (n_modes, n_rows)
            The logits.
        mass, total : ndarray of shape (n_labels, n_rows) and (n_rows,)
            Their quotient is p.
        predicted : ndarray of shape (n_modes, n_rows)
            p by mode.
        targets : ndarray of shape (n_modes, n_rows) or None
            P by mode. With None, `residual` and `unexplained` mean nothing.
        weights : ndarray of shape (n_rows,)
        """
        t = self._slope @ scores - self._offset
        share = weights / total
        self._means += np.array([share, share * t, share * t * t]) @ mass.T
        # A matrix times its own transpose costs half, so the weights go in as roots.
        root = np.sqrt(weights)
        p = predicted * root
        self._own += p @ p.T
        if targets is not None:
            target = targets * root
            residual = target - p
            self._targets += target @ target.T
            self._residual += residual @ residual.T
        tilted = p[:N_TREND_MODES] * t
        self._trend_products[0] += tilted @ p[:N_TREND_MODES].T
        self._trend_products[1] += tilted @ tilted.T

    def moments(self) -> FitMoments:
        """Finish the sums."""
        model = self._vectors.T * self._means[0] @ self._vectors - self._own
        unexplained = (self._targets - self._own + self._residual) / 2
        smooth = self._vectors[:, :N_TREND_MODES]
        along_trend = smooth.T * self._means[1:, None] @ smooth - self._trend_products
        return FitMoments(model, self._residual, unexplained, self._trend, along_trend)
