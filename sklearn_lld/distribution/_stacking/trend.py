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
from sklearn_lld.distribution._stacking.scale import deviation, growth_of_errors, tame

TRENDS = ("level", "steady", "multiplicative")
# Predicted logarithms are cut off here, so that their exponentials do not overflow.
MAX_LOG = 300
# Amounts may have this share of their total on the other side of zero, as refunds do.
MAX_CROSSING = 0.01
# Steps of Fisher scoring for a multiplicative trend, which starts near its end.
N_STEPS = 3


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
        # A falling series goes on below `least`, but a zero must have a logarithm.
        floors = (self.least - self.zeros) / 10
        sizes = np.maximum(numbers[:, self.columns] - self.zeros, floors)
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
        Only for a multiplicative trend. Its plane gives the logarithm of the label's
        size, and its ensemble the ratio of the label to that size.
    plane : Plane or None
        None for the trend "level", which is the ensemble alone.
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
        if kind != "level":  # Zeros before a series begins are no part of its trend.
            data = data.take(slice(np.argmax(data.y != 0), None))
        logarithms, (table, y, counts, _) = None, data
        if kind == "multiplicative":
            sizes = _sizes(y, counts)
            logs = data._replace(y=np.log(np.maximum(sizes, sizes[sizes > 0].min())))
            logarithms = Logarithms.learn(logs, encoder.zeros)
            table = logarithms.apply(table)
            data = data._replace(table=table)
        # Within one year, the time of year would pass for the trend.
        unseasonal = data._replace(table=table._replace(numbers=table.numbers.copy()))
        unseasonal.table.numbers[:, encoder.phases] = 0
        if logarithms:
            plane = _fit_plane(unseasonal._replace(y=logs.y))
            plane, counts = _fit_growth(unseasonal._replace(y=sizes), plane)
            rest = y / _exp(plane.predict(unseasonal.table))
        else:
            plane = _fit_plane(unseasonal)
            rest = y if kind == "level" else y - plane.predict(table)
        rest = tame(rest, counts)
        centre, unit = np.average(rest, weights=counts), deviation(rest, counts)
        data = data._replace(y=(rest - centre) / unit, counts=counts)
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
        both = self.centre + np.c_[np.zeros(len(rest)), rest]
        trend = self.plane.predict(table)[:, None]
        return _exp(trend) * both if self.logarithms else trend + both


def trends_for(y: np.ndarray) -> tuple[str, ...]:
    """Those of `TRENDS` to try. Labels that cross zero do not grow by a factor."""
    is_one_sided = abs(y.sum()) > (1 - 2 * MAX_CROSSING) * np.abs(y).sum()
    return TRENDS if is_one_sided else TRENDS[:-1]


def _fit_plane(data: TrainingSet) -> Plane:
    """Fit twice, so that a few wild errors do not tilt it."""
    table, y, counts, _ = data
    fitted = Plane.fit(data._replace(y=tame(y, counts))).predict(table)
    return Plane.fit(data._replace(y=fitted + tame(y - fitted, counts)))


def _fit_growth(data: TrainingSet, plane: Plane) -> tuple[Plane, np.ndarray]:
    """Improve a plane for the logarithm of the mean of y, which may have zeros.

    Also returns the rows' counts, lowered where the ratio of y to that mean is noisy.
    """
    table, y, counts, _ = data
    for _ in range(N_STEPS):
        logs = plane.predict(table)
        means = _exp(logs)
        power = growth_of_errors(np.abs(y - means), means, data.counts)
        precisions = _exp(2 * (1 - power) * (logs - logs.max()))
        counts = data.counts * precisions / np.average(precisions, weights=data.counts)
        steps = tame(y / means - 1, counts)
        plane = Plane.fit(data._replace(y=logs + steps, counts=counts))
    return plane, counts


def _sizes(y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far each label lies on the side of zero on which their mean does."""
    sizes = np.maximum(y if counts @ y >= 0 else -y, 0)
    return sizes if sizes.any() else sizes + 1


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(-MAX_LOG, MAX_LOG))
