"""The held-out rows, from which everything after the regressors learns."""

from typing import NamedTuple, Self

import numpy as np

from sklearn_lld._labels.observations import Observations
from sklearn_lld.distribution._stacking.folds import TEST, TRAIN, Folds

# The shape of the errors is known from this many rows to within a percent of the CRPS.
ENOUGH_ROWS = 12_000
# This many rows are enough to weigh a few models by, and to calibrate intervals.
WEIGHING_ROWS = 2500


class Judged(NamedTuple):
    """Rows that some fold tests, fold after fold; each array has one entry a row.

    Attributes
    ----------
    places : ndarray
        The place among the rows of `Folds`.
    fold : ndarray
        The fold that tests the row.
    counts, shares : ndarray
        As in `Folds`.
    """

    places: np.ndarray
    fold: np.ndarray
    counts: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, folds: Folds) -> Self:
        fold, index = np.nonzero(folds.roles.T == TEST)
        counts = folds.counts[index]
        if folds.look_forward:
            # A fold that learnt from more of the past is more like the final fit, and
            # so weighs more. The counts then sum to Kish's effective sample size.
            weights = (folds.counts @ (folds.roles == TRAIN))[fold]
            counts = counts * weights * (counts @ weights) / (counts @ weights**2)
        shares = folds.shares[index] * folds.counts.sum() / folds.counts[index]
        return cls(index, fold, counts, shares * counts / counts.sum())

    @property
    def observations(self) -> Observations:
        ids = np.arange(len(self.places))
        return Observations(self.counts, self.shares, ids, self.counts)

    @property
    def weighing_rows(self) -> np.ndarray:
        """The positions of at most `WEIGHING_ROWS`, evenly spaced."""
        return np.linspace(
            0, len(self.places) - 1, min(len(self.places), WEIGHING_ROWS)
        ).astype(int)

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))

    def fold_means(self, values: np.ndarray) -> np.ndarray:
        """For each row, the mean of `values` over its fold."""
        names, fold = np.unique(self.fold, return_inverse=True)
        weights = (fold == np.arange(len(names))[:, None]) * self.counts
        return (weights / weights.sum(axis=1, keepdims=True) @ values)[fold]

    def thinned(self, labels: np.ndarray) -> Self:
        """At most `ENOUGH_ROWS`, evenly spaced in the `labels` of the folds' rows."""
        if len(self.places) <= ENOUGH_ROWS:
            return self
        order = np.argsort(labels[self.places], kind="stable")
        below = self.counts[order].cumsum()
        steps = np.searchsorted(below, np.linspace(0, below[-1], ENOUGH_ROWS))
        rows, hits = np.unique(order[steps], return_counts=True)
        kept = self.take(rows)
        return kept._replace(
            counts=hits * min(1, below[-1] / ENOUGH_ROWS),
            shares=np.maximum(kept.shares, 1 / ENOUGH_ROWS),
        )

    def discounted(self, errors: np.ndarray, groups: np.ndarray) -> Self:
        """Count rows for less, the more the errors within a group are alike."""
        codes = np.unique(groups, return_inverse=True)[1]
        errors = errors - np.average(errors, weights=self.counts)
        sums = np.bincount(codes, self.counts * errors)
        # Kish's design effect: the variance of the mean error, over that of lone rows.
        effect = sums @ sums / (self.counts @ errors**2 + 1e-300)
        effect = np.clip(effect, 1, max(self.counts.sum() / len(sums), 1))
        return self._replace(
            counts=self.counts / effect, shares=np.minimum(self.shares * effect, 0.5)
        )
