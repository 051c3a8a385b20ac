"""The mean KL divergence from the targets, with its gradient and second moments.

Weights `theta` have shape (n_modes, 1 + n_axes): label modes by design columns.
"""

from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._design import Design
from sklearn_lld.distribution._penalty import Modes
from sklearn_lld.distribution._softmax import exponentiate
from sklearn_lld.distribution._targets import Targets

# How many of the smoothest modes get their exact curvature along the trend.
N_TREND_MODES = 32


class Moments(NamedTuple):
    """Means over rows, in the basis of modes, with p predicted and P the target.

    Attributes
    ----------
    model : ndarray of shape (n_modes, n_modes)
        Of S = diag(p) - ppᵀ.
    residual : ndarray of shape (n_modes, n_modes)
        Of (P - p)(P - p)ᵀ.
    unexplained : ndarray of shape (n_modes, n_modes)
        Of (P - p)Pᵀ.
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


class Point(NamedTuple):
    """The unpenalised objective at `theta`, and how far rounding may move its loss."""

    theta: np.ndarray
    loss: float
    rounding: float
    gradient: np.ndarray
    moments: Moments | None


class Objective:
    """The mean of KL(P ‖ p) over rows, a block of rows at a time."""

    def __init__(self, design: Design, targets: Targets, modes: Modes) -> None:
        self.design, self.targets, self.modes = design, targets, modes
        self.shape = (len(modes.roughness), len(design.variances))
        self._weights: np.ndarray = targets.weights.astype(design.dtype)
        self._latest_targets: tuple[slice, np.ndarray] | None = None

        # The targets enter the loss and gradient only through these sums.
        n_labels = len(targets.labels)
        self._entropy = 0.0
        self._target_products = np.zeros((n_labels, n_labels))

        def visit(rows: slice, _: np.ndarray) -> np.ndarray:
            block = self._target_block(rows)
            weighted = block * self._weights[rows]
            self._entropy -= float(np.sum(weighted * np.log(block), dtype=np.float64))
            self._target_products += weighted @ block.T
            return weighted

        sums = design.sweep(np.zeros((n_labels, self.shape[1])), visit)
        self._target_sums = modes.vectors.T @ sums

    def _target_block(self, rows: slice) -> np.ndarray:
        """Positive targets of shape (n_labels, n_rows), made once if they are few."""
        if self._latest_targets is None or self._latest_targets[0] != rows:
            floor = np.finfo(self.design.dtype).tiny ** (1 / 3)
            block = np.maximum(self.targets[rows].T, floor)
            self._latest_targets = rows, block.astype(self.design.dtype, order="C")
        return self._latest_targets[1]

    def __call__(self, theta: np.ndarray, with_moments: bool = False) -> Point:
        by_label = self.modes.vectors @ theta
        sums = _MomentSums(self, by_label) if with_moments else None
        log_partition = 0.0

        def visit(rows: slice, logits: np.ndarray) -> np.ndarray:
            nonlocal log_partition
            position = None if sums is None else sums.position(logits)
            total, log_total = exponentiate(logits)
            log_partition += self.targets.weights[rows] @ log_total
            if sums is not None and position is not None:
                sums.add(
                    logits / total,
                    self._target_block(rows),
                    position,
                    self._weights[rows],
                )
            logits *= self._weights[rows] / total
            return logits

        expected = self.modes.vectors.T @ self.design.sweep(by_label, visit)
        return Point(
            theta,
            loss=log_partition - np.vdot(theta, self._target_sums) - self._entropy,
            rounding=4 * float(np.finfo(self.design.dtype).eps) * log_partition,
            gradient=expected - self._target_sums,
            moments=None if sums is None else sums.moments(self._target_products),
        )


class _MomentSums:
    """Adds up `Moments` over blocks of rows."""

    def __init__(self, objective: Objective, by_label: np.ndarray) -> None:
        dtype, frequencies = objective.design.dtype, objective.targets.frequencies
        self._vectors = objective.modes.vectors
        self._smooth: np.ndarray = self._vectors[:, :N_TREND_MODES].T.astype(dtype)
        n_smooth, n_labels = self._smooth.shape

        # The slope of a row's logits, where the labels are, places it on the grid.
        line = self._vectors[:, 0]
        slope = frequencies * (line - frequencies @ line)
        direction = slope @ by_label
        length = float(np.linalg.norm(direction[1:]))
        length = length if length > 1e-4 * np.linalg.norm(direction) else np.inf
        self._trend = np.r_[0, direction[1:] / length]
        self._slope = (slope / length).astype(dtype)
        self._offset = dtype(
            direction[0] * np.sqrt(objective.design.variances[0]) / length
        )

        self._means = np.zeros((3, n_labels))
        self._products = np.zeros((2, n_labels, n_labels))
        self._trend_products = np.zeros((2, n_smooth, n_smooth))

    def position(self, logits: np.ndarray) -> np.ndarray:
        """Each row's component along the trend."""
        return self._slope @ logits - self._offset

    def add(
        self, p: np.ndarray, targets: np.ndarray, t: np.ndarray, weights: np.ndarray
    ) -> None:
        """Take in a block of predictions and targets, of shape (n_labels, n_rows)."""
        powers = np.stack([weights, weights * t, weights * t * t])
        self._means += powers @ p.T
        weighted = p * weights
        self._products[0] += weighted @ p.T
        self._products[1] += weighted @ targets.T
        smooth = self._smooth @ p
        self._trend_products += (smooth * powers[1:, None]) @ smooth.T

    def moments(self, target_products: np.ndarray) -> Moments:
        """Finish the sums, given the mean of PPᵀ."""
        own, cross = self._products
        unexplained = target_products - cross
        by_label = np.stack(
            [np.diag(self._means[0]) - own, unexplained - cross.T + own, unexplained]
        )
        model, residual, unexplained = self._vectors.T @ by_label @ self._vectors
        diagonal = (self._smooth * self._means[1:, None]) @ self._smooth.T
        return Moments(
            model, residual, unexplained, self._trend, diagonal - self._trend_products
        )
