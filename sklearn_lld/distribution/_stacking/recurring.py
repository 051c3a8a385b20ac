"""Rows so frequent that they are remembered, as "no visits, no spending" may be.

The fits count such a row as a few observations, lest it distort what they learn of
the others. When the very row comes again, though, its label is all but known.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld.distribution._stacking.folds import Folds
from sklearn_lld.distribution._stacking.pool.mixtures import mass_in


@dataclass(frozen=True)
class Recurring:
    """For each such row: a hash of its features, its label, and that label's share."""

    hashes: np.ndarray
    labels: np.ndarray
    shares: np.ndarray

    @classmethod
    def learn(cls, hash_all: Callable, y: np.ndarray, folds: Folds) -> Self:
        """`hash_all()` hashes the features of the rows of `folds`, if need be."""
        if not (rows := np.flatnonzero(folds.excess > 0)).size:
            return cls(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))
        hashes = hash_all()
        alike = np.unique(hashes, return_inverse=True)[1]
        totals = np.bincount(alike, folds.counts + folds.excess)[alike]
        pairs = np.c_[alike, y][rows]
        _, first, index = np.unique(pairs, True, True, axis=0)
        shares = np.bincount(index.ravel(), (folds.excess / totals)[rows])
        return cls(hashes[rows[first]], y[rows[first]].astype(float), shares)

    def on_grid(self, labels: ArrayLike | None) -> Self | None:
        """Those with one of a user's `labels`, if any are given; None for no rows."""
        kept = np.isin(self.labels, self.labels if labels is None else labels)
        parts = self.hashes[kept], self.labels[kept], self.shares[kept]
        return type(self)(*parts) if kept.any() else None

    def add_to(
        self, predicted: LabelDistributions, hashes: np.ndarray
    ) -> LabelDistributions:
        """Give the rows that are remembered their labels' shares."""
        matches = hashes[:, None] == self.hashes
        shares = matches * self.shares
        if predicted.shift is None:
            frame = _with_points(predicted, self.labels)
        else:  # A row that is remembered has its cells move to its likeliest label.
            likeliest = self.labels[shares.argmax(axis=1)]
            shift = np.where(matches.any(axis=1), likeliest, predicted.shift)
            frame = _with_points(replace(predicted, shift=shift), np.zeros(1))
        mass = mass_in(frame, predicted) * (1 - shares.sum(axis=1, keepdims=True))
        for k in np.flatnonzero(matches.any(axis=0)):
            rows, label = np.flatnonzero(matches[:, k]), self.labels[[k]]
            point = LabelDistributions(
                np.ones((len(rows), 1)), label, np.c_[label, label]
            )
            mass[rows] += self.shares[k] * mass_in(frame[rows], point)
        return replace(frame, mass=mass)


def _with_points(frame: LabelDistributions, points: np.ndarray) -> LabelDistributions:
    """Split or add cells, so that each of `points` has one of its own."""
    labels, cells = frame.labels, frame.cells
    for point in np.setdiff1d(points, cells[cells[:, 0] == cells[:, 1]]):
        start = stop = np.searchsorted(cells[:, 1], point)
        pieces = np.array([[point, point]])
        if start < len(cells) and cells[start, 0] <= point:
            (low, high), stop = cells[start], start + 1
            pieces = np.unique([[low, point], [point, point], [point, high]], axis=0)
        cells = np.r_[cells[:start], pieces, cells[stop:]]
        labels = np.r_[labels[:start], pieces.mean(axis=1), labels[stop:]]
    return replace(frame, labels=labels, cells=cells)
