"""The mean KL divergence from the targets, and its gradient.

Weights `theta` have shape (n_modes, 1 + n_axes): label modes by design columns.
"""

from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from sklearn_lld._labels.targets import Targets
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.moments import FitMoments, MomentSums
from sklearn_lld.distribution._linear.penalty import Modes
from sklearn_lld.distribution._linear.softmax import exponentiate

# Targets are kept up to this many numbers, and otherwise made anew when needed.
MAX_KEPT = 2**21


class Point(NamedTuple):
    """The unpenalised objective at `theta`, and how far rounding may move its loss."""

    theta: np.ndarray
    loss: float
    rounding: float
    gradient: np.ndarray
    moments: FitMoments | None


class Objective:
    """The mean of KL(P ‖ p) over rows, a block of rows at a time."""

    def __init__(self, design: Design, targets: Targets, modes: Modes) -> None:
        self.design, self.targets, self.modes = design, targets, modes
        self._vectors: np.ndarray = modes.vectors.astype(design.dtype)
        self._weights: np.ndarray = targets.weights.astype(design.dtype)
        self._blocks = design.blocks(len(targets.grid.labels))

        self._kept: dict[int, np.ndarray] = {}
        self._entropies = np.empty(len(self._weights))
        self._sum_targets()

    def _sum_targets(self) -> None:
        """The targets enter the loss and its gradient only through these sums."""
        self._target_sums = self.design.project(
            lambda rows: self._targets(rows) * self._weights[rows], self._blocks
        )
        self._entropy = float(self.targets.weights @ self._entropies)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of `theta`."""
        return len(self.modes.roughness), len(self.design.variances)

    @property
    def uniform_loss(self) -> float:
        """The loss at zero."""
        return float(np.log(len(self.targets.grid.labels)) - self._entropy)

    def smoothest(self, n_modes: int) -> Self:
        """The objective with the weights of all rougher modes held at zero."""
        part, keep = copy(self), slice(n_modes)
        part.modes = self.modes.smoothest(n_modes)
        part._vectors = self._vectors[:, keep].copy()
        part._kept = dict(self._kept)
        part._target_sums = self._target_sums[keep]
        return part

    def reweighted(self, counts: np.ndarray) -> Self:
        """The objective with other counts for its rows."""
        other = copy(self)
        other.targets = replace(self.targets, counts=counts)
        other._weights = other.targets.weights.astype(self.design.dtype)
        other._sum_targets()
        return other

    def take(self, rows: slice) -> "Objective":
        """The objective on some of the rows."""
        y, counts = self.targets.y[rows], self.targets.counts[rows]
        targets = replace(self.targets, y=y, counts=counts)
        return Objective(self.design.take(rows), targets, self.modes)

    def in_double_precision(self) -> "Objective":
        """The same objective, computed in float64."""
        return Objective(self.design.in_double_precision(), self.targets, self.modes)

    def to_features(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each label's coefficients on X, and its intercept."""
        coef, intercept = self.design.to_features(theta)
        return self.modes.vectors @ coef, self.modes.vectors @ intercept

    def from_features(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """The inverse of `to_features`."""
        to_modes = self.modes.vectors.T
        return self.design.from_features(to_modes @ coef, to_modes @ intercept)

    def __call__(
        self, theta: np.ndarray, with_moments: bool = False, with_noise: bool = True
    ) -> Point:
        """Evaluate at `theta`; `with_noise` adds the moments that only tuning needs."""
        theta = theta.astype(self.design.dtype, copy=False)
        sums = None
        if with_moments:
            constant = np.sqrt(self.design.variances[0])
            sums = MomentSums(self.modes, self.targets.frequencies, theta, constant)
        log_partition, vectors = 0.0, self._vectors
        # With most modes in use, it is cheaper to find each label's weights once than
        # to turn every row's scores from modes into labels and back.
        (n_labels, n_modes), width = vectors.shape, self.shape[1]
        by_label = not with_moments and n_labels * width < n_modes * (n_labels + width)

        def visit(rows: slice, scores: np.ndarray) -> np.ndarray:
            nonlocal log_partition
            mass, weights = (
                scores if by_label else vectors @ scores,
                self._weights[rows],
            )
            total, log_total = exponentiate(mass)
            log_partition += self.targets.weights[rows] @ log_total
            predicted = mass if by_label else vectors.T @ mass
            if sums is not None:
                targets = self._targets(rows) if with_noise else None
                sums.add(scores, mass, total, predicted / total, targets, weights)
            predicted *= weights / total
            return predicted

        coefficients = vectors @ theta if by_label else theta
        expected = self.design.sweep(coefficients, visit, self._blocks)
        expected = vectors.T @ expected if by_label else expected
        matched = np.vecdot(theta, self._target_sums).sum(dtype=np.float64)
        return Point(
            theta,
            loss=float(log_partition - matched - self._entropy),
            rounding=4 * float(np.finfo(theta.dtype).eps * log_partition),
            gradient=expected - self._target_sums,
            moments=None if sums is None else sums.moments(),
        )

    def _targets(self, rows: slice) -> np.ndarray:
        """A block's targets by mode, (n_modes, n_rows). Also notes their entropies."""
        if rows.start in self._kept:
            return self._kept[rows.start][: self.shape[0]]
        table, index = self.targets.table(rows)
        self._entropies[rows] = entr(table).sum(axis=1)[index]
        by_mode = (self.modes.vectors.T @ table.T).astype(self.design.dtype)
        by_mode = by_mode.take(index, axis=1)
        if len(self._weights) * len(by_mode) <= MAX_KEPT:
            self._kept[rows.start] = by_mode
        return by_mode
