"""`IISLLDRegressor` on the table's own numbers, which suits embeddings and spectra."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.observations import Observations
from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.learners.ensemble import TrainingSet

# With this many rows, and this many for each column, more hardly help it.
ENOUGH_ROWS, ENOUGH_ROWS_PER_COLUMN = 1500, 50


@dataclass(frozen=True)
class LinearPart:
    """A fitted model, and what the standardised numbers are multiplied by for it."""

    model: IISLLDRegressor
    units: np.ndarray

    @classmethod
    def fit(
        cls, data: TrainingSet, sizes: np.ndarray, spreads: np.ndarray, labels: Any
    ) -> Self:
        """Fit to numbers that have their spreads back, as those may tell what matters.

        Parameters
        ----------
        data : TrainingSet
        sizes : ndarray of shape (n_rows,)
            The count of one observation of each row.
        spreads : ndarray
            Those of the first numbers; infinite for a constant one.
        labels : array-like or None
            The grid, if the user gave one.
        """
        units = np.ones(data.table.numbers.shape[1], np.float32)
        if (varying := np.flatnonzero(np.isfinite(spreads))).size:
            relative = spreads[varying] / np.median(spreads[varying])
            units[varying] = relative.clip(1e-6, 1e6)
        enough = max(ENOUGH_ROWS, ENOUGH_ROWS_PER_COLUMN * len(units))
        some = slice(None, None, max(len(sizes) // enough, 1))
        table, y, counts, _ = data.take(some)
        shares = np.minimum(sizes[some] / counts.sum(), 1)
        observations = Observations(counts, shares, np.arange(len(y)), counts)
        model = IISLLDRegressor(labels=labels)
        model._fit(table.numbers * units, y, None, observations, calibrate=False)
        return cls(model, units)

    def predict(self, table: Table) -> LabelDistributions:
        return self.model._distributions(table.numbers * self.units)
