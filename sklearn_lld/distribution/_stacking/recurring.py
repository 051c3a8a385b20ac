"""Rows so frequent that they are remembered, as "no visits, no spending" may be.

Copies count as little more than one observation, which is right for other rows. When
the very row comes again, though, its label is all but known.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._tables.encoding import Table
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld.distribution._stacking.pool.mixtures import mass_in


@dataclass(frozen=True)
class Recurring:
    """For each such row: a hash of its features, its label, and that label's share."""

    hashes: np.ndarray
    labels: np.ndarray
    shares: np.ndarray

    @classmethod
    def learn(
        cls, table: Table, y: np.ndarray, counts: np.ndarray, excess: np.ndarray
    ) -> Self:
        """`excess` is what an outsized weight would add to each row's count."""
        if not (rows := np.flatnonzero(excess > 0)).size:
            return cls(np.zeros(0, np.uint64), y[:0], excess[:0])
        hashes = _hash(table)
        cells = np.unique(hashes, return_inverse=True)[1]
        totals = np.bincount(cells, counts + excess)[cells]
        return cls(hashes[rows], y[rows], (excess / totals)[rows])

    def add_to(self, predicted: LabelDistributions, table: Table) -> LabelDistributions:
        if not len(self.hashes):
            return predicted
        matches = _hash(table)[:, None] == self.hashes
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
    """Split the cells, so that each of `points` within them has one of its own."""
    labels, cells = frame.labels, frame.cells
    for point in np.setdiff1d(points, cells[cells[:, 0] == cells[:, 1]]):
        for k in np.flatnonzero((cells[:, 0] <= point) & (point <= cells[:, 1]))[:1]:
            pieces = np.array(
                [[cells[k, 0], point], [point, point], [point, cells[k, 1]]]
            )
            pieces = np.unique(pieces, axis=0)
            cells = np.r_[cells[:k], pieces, cells[k + 1 :]]
            labels = np.r_[labels[:k], pieces.mean(axis=1), labels[k + 1 :]]
    return replace(frame, labels=labels, cells=cells)


def _hash(table: Table) -> np.ndarray:
    return hash_rows(np.hstack(table))
