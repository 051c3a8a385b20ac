"""Try the parts that learn from the table itself, while they promise a gain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld.distribution._stacking.folds import Folds
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.pool.forest import ForestPart
from sklearn_lld.distribution._stacking.pool.linear import LinearPart
from sklearn_lld.distribution._stacking.pool.mixtures import mass_in
from sklearn_lld.distribution._stacking.table import Training

# A part is given up once it is so many standard errors short of lowering the CRPS by
# so much of its share.
HOPELESS, WORTHWHILE = 1, 0.02
# A few trees tell what a forest is worth.
TRIAL_TREES, TREES = 12, 60


class Contest(NamedTuple):
    """What the parts are fitted from.

    Attributes
    ----------
    training : Training
    folds : Folds
    labels
        For `LinearPart.fit`.
    numbers, rng
        For `ForestPart.fit`.
    """

    training: Training
    folds: Folds
    labels: Any
    numbers: np.ndarray
    rng: np.random.Generator

    def linear(self, rows: Any = slice(None)) -> LinearPart:
        sizes = self.folds.shares[rows] * self.folds.counts.sum()
        return LinearPart.fit(
            self.training.data.take(rows),
            sizes,
            self.training.encoder.spreads,
            self.labels,
        )

    def forest(
        self, grid: Grid, rows: Any = slice(None), n_trees: int = TREES
    ) -> ForestPart:
        data = self.training.data.take(rows)
        scores = self.training.scale.to_scores(data.y)
        return ForestPart.fit(data, scores, self.numbers, grid, n_trees, self.rng)

    def race(
        self,
        fit: Callable[[np.ndarray], LinearPart | ForestPart],
        share: float,
        pool: LabelDistributions,
        judged: Judged,
    ) -> LabelDistributions | None:
        """A part's held-out distributions in the cells of `pool`; None if it loses.

        Fold after fold, `pool` is compared with a mixture of which the part is `share`.
        """
        masses, excess = [], np.zeros(0)
        for fold in np.unique(judged.fold):
            rows = np.flatnonzero(judged.fold == fold)
            table, y, *_ = self.training.data.take(judged.places[rows])
            own, part = pool[rows], fit(self.folds.splits[fold][0])
            masses.append(mass_in(own, part.predict(table)))
            mixed = replace(own, mass=share * masses[-1] + (1 - share) * own.mass)
            excess = np.r_[
                excess, mixed._crps(y) - (1 - WORTHWHILE * share) * own._crps(y)
            ]
            counts = judged.counts[: len(excess)]
            deviations = excess - np.average(excess, weights=counts)
            if counts @ excess > HOPELESS * np.sqrt(counts @ deviations**2):
                return None
        return replace(pool, mass=np.concatenate(masses))
