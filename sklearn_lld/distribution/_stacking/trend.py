"""The default regressors for rows in time order: trends, and what they leave."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_lld._tables.encoding import Encoder, Table
from sklearn_lld.distribution._stacking.learners.ensemble import (
    Ensemble,
    Plane,
    TrainingSet,
    fit_additive,
    learn_basis,
)
from sklearn_lld.distribution._stacking.learners.linear import correlations
from sklearn_lld.distribution._stacking.scale import deviation, tame

TRENDS = ("level", "steady", "multiplicative")
# The logarithm of a label is taken to stay below this.
MAX_LOG = 300


@dataclass(frozen=True)
class Logarithms:
    """Numbers that act on a label's logarithm through their own, as its lags do.

    `columns` lists them, `zeros` gives the standardised value at which each is 0, and
    `least` the lowest that training saw.
    """

    columns: np.ndarray
    zeros: np.ndarray
    least: np.ndarray

    @classmethod
    def learn(cls, data: TrainingSet, zeros: np.ndarray) -> Self:
        numbers = data.table.numbers[:, : len(zeros)]
        least = numbers.min(axis=0)
        positive = np.flatnonzero(least > zeros + 1e-4)
        plain = numbers[:, positive]
        logged, unlogged = (
            correlations(own, data.y, data.counts)
            for own in (np.log(plain - zeros[positive]), plain)
        )
        columns = positive[logged > unlogged]
        return cls(columns, zeros[columns], least[columns])

    def apply(self, table: Table) -> Table:
        numbers = table.numbers.copy()
        sizes = np.maximum(numbers[:, self.columns], self.least) - self.zeros
        # Near the median, at which the numbers are 0, this changes nothing.
        unit = np.abs(self.zeros)
        numbers[:, self.columns] = unit * np.log(sizes / unit)
        return table._replace(numbers=numbers)


@dataclass(frozen=True)
class Trend:
    """A plane that goes on beyond the training rows, and an ensemble that does not.

    Attributes
    ----------
    logarithms : Logarithms or None
        If there are any, the label's logarithm is modelled.
    plane : Plane or None
    ensemble : Ensemble
        Of what the plane leaves, less `centre`, in units of `unit`.
    centre, unit : float
    lowest, highest : ndarray of shape (n_numbers,)
        The range of the training rows.
    """

    logarithms: Logarithms | None
    plane: Plane | None
    ensemble: Ensemble
    centre: float
    unit: float
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def fit(
        cls, kind: str, data: TrainingSet, encoder: Encoder, rng: np.random.Generator
    ) -> Self:
        """`kind` is one of `TRENDS`."""
        logarithms = None
        if kind == "multiplicative":
            data = data._replace(y=np.log(data.y))
            logarithms = Logarithms.learn(data, encoder.zeros)
            data = data._replace(table=logarithms.apply(data.table))
        table, y, counts, _ = data
        # Within one year, the time of year would pass for the trend.
        straight = data._replace(table=table._replace(numbers=table.numbers.copy()))
        straight.table.numbers[:, encoder.phases] = 0
        plane = Plane.fit(straight._replace(y=tame(y, counts)))
        # Once more, so that a few wild errors do not tilt it.
        fitted = plane.predict(table)
        plane = Plane.fit(straight._replace(y=fitted + tame(y - fitted, counts)))
        rest = tame(y if kind == "level" else y - plane.predict(table), counts)
        centre, unit = np.average(rest, weights=counts), deviation(rest, counts)
        data = data._replace(y=(rest - centre) / unit)
        ensemble = Ensemble.fit(data, fit_additive(data, learn_basis(data, plane)), rng)
        ends = table.numbers.min(axis=0), table.numbers.max(axis=0)
        followed = None if kind == "level" else plane
        return cls(logarithms, followed, ensemble, centre, unit, *ends)

    def predict(self, table: Table) -> np.ndarray:
        """As columns: any plane alone, and with the ensemble's mean added."""
        table = self.logarithms.apply(table) if self.logarithms else table
        within = table._replace(numbers=table.numbers.clip(self.lowest, self.highest))
        rest = self.unit * self.ensemble.predict(within).mean(axis=1)
        if self.plane is None:
            return self.centre + rest[:, None]
        trend = self.centre + self.plane.predict(table)
        both = np.c_[trend, trend + rest]
        return np.exp(np.minimum(both, MAX_LOG)) if self.logarithms else both
