"""`IISLLDRegressor` on the table's own numbers, as one part of the pool."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.observations import Observations
from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.folds import Folds

# With this many rows, and this many for each column, it is as good as it will get.
MIN_ROWS, RIVAL_ROWS_PER_COLUMN = 2000, 50


@dataclass(frozen=True)
class Rival:
    """A fitted model, and what the standardised numbers are multiplied by for it."""

    model: IISLLDRegressor
    units: np.ndarray

    def predict(self, table: Table) -> LabelDistributions:
        return self.model._distributions(table.numbers * self.units)


@dataclass(frozen=True)
class RivalTrainer:
    """Fits it to some rows of `Folds`, to each of which `table` and y give a row."""

    table: Table
    y: np.ndarray
    folds: Folds
    units: np.ndarray
    labels: Any

    @classmethod
    def of(
        cls, table: Table, y: np.ndarray, folds: Folds, spreads: np.ndarray, labels: Any
    ) -> Self:
        """The numbers get back their `spreads`, which matter in embeddings."""
        units = np.full(table.numbers.shape[1], np.inf)
        units[: len(spreads)] = spreads
        known = np.isfinite(units)
        units[known] /= np.median(units[known]) if known.any() else 1
        units = np.where(known, units.clip(1e-6, 1e6), 1).astype(np.float32)
        return cls(table, y, folds, units, labels)

    def fit(self, rows: np.ndarray) -> Rival:
        enough = max(MIN_ROWS, RIVAL_ROWS_PER_COLUMN * len(self.units))
        rows = rows[:: 1 + len(rows) // (2 * enough)]
        counts, shares = self.folds.counts[rows], self.folds.shares[rows]
        shares = np.minimum(shares * self.folds.counts.sum() / counts.sum(), 1)
        X = self.table.numbers[rows]
        X *= self.units
        model = IISLLDRegressor(labels=self.labels)
        model._fit(
            X,
            self.y[rows],
            None,
            Observations(counts, shares, rows, counts),
            calibrate=False,
        )
        return Rival(model, self.units)

    def held_out(
        self, index: np.ndarray, fold: np.ndarray
    ) -> Iterator[LabelDistributions]:
        """For one fold after another, the distributions of its rows among `index`."""
        for k, (train, _) in enumerate(self.folds.splits):
            if (own := index[fold == k]).size:
                yield self.fit(train).predict(self.table.take(own))
