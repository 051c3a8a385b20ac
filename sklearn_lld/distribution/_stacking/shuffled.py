"""The default regressors of one fold of rows that are in no order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._stacking.learners.ensemble import (
    Ensemble,
    Plane,
    TrainingSet,
    fit_additive,
    learn_basis,
)
from sklearn_lld.distribution._stacking.scale import LabelScale


@dataclass(frozen=True)
class ShuffledModel:
    """A plane, and an ensemble for either the label or what the plane leaves of it.

    The latter suits a label that is mostly one of the columns, as a delay on arrival is
    mostly that on departure. `leftover` is then its scale, and otherwise None.
    """

    plane: Plane
    ensemble: Ensemble
    leftover: LabelScale | None

    @classmethod
    def fit(
        cls, data: TrainingSet, scale: LabelScale, rng: np.random.Generator
    ) -> Self:
        """The ensemble learns whichever the additive model learns better."""
        plane = Plane.fit(data)
        basis, fitted = learn_basis(data, plane), plane.predict(data.table)
        # A plane of many columns has taken up part of the noise.
        left_free = 1 - len(plane.linear.coef) / data.counts.sum()
        trials = []
        for leftover in (None, LabelScale.learn(data.y - fitted, data.counts)):
            own, y = (leftover, data.y - fitted) if leftover else (scale, data.y)
            scored = data._replace(y=own.to_scores(y))
            additive = fit_additive(scored, basis)
            errors = np.abs(y - own.to_labels(additive.predict(data.table)[-1]))
            trials.append((data.counts @ errors, scored, additive, leftover))
        is_better = trials[1][0] < left_free * trials[0][0]
        _, scored, additive, leftover = trials[int(is_better)]
        return cls(plane, Ensemble.fit(scored, additive, rng), leftover)

    def predict(self, table: Table, scale: LabelScale) -> np.ndarray:
        """The plane's and the ensemble's predictions, in scores; shape (n_rows, 4)."""
        linear, others = self.plane.predict(table), self.ensemble.predict(table)
        if self.leftover:
            others = scale.to_scores(linear[:, None] + self.leftover.to_labels(others))
        return np.c_[scale.to_scores(linear), others]
