"""Cross-fit the default regressors on a table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sklearn_lld._tables.encoding import Encoder, Table
from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld.distribution._stacking.features import Outputs
from sklearn_lld.distribution._stacking.folds import Folds
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.learners.basis import Basis
from sklearn_lld.distribution._stacking.learners.ensemble import (
    TrainingSet,
)
from sklearn_lld.distribution._stacking.learners.linear import correlations
from sklearn_lld.distribution._stacking.scale import LabelScale
from sklearn_lld.distribution._stacking.shuffled import ShuffledModel
from sklearn_lld.distribution._stacking.trend import Trend, trends_for

# This many numbers may tell of the spread, and this many columns shape the tails.
MAX_SPREAD_NUMBERS, MAX_PASSED = 100, 24


class Training(NamedTuple):
    """All rows of `Folds`, as the default regressors get them.

    Attributes
    ----------
    data : TrainingSet
        With y in its own units.
    scale : LabelScale
    encoder : Encoder
        The one that made its table.
    order : ndarray of shape (n_rows,)
        Each row's rank: in time, or else at random but beside its group's other rows.
    forward : bool
        Whether the rows are in time order.
    """

    data: TrainingSet
    scale: LabelScale
    encoder: Encoder
    order: np.ndarray
    forward: bool


@dataclass(frozen=True)
class FoldModel:
    """The regressors for shuffled rows, or else those for rows in time order."""

    shuffled: ShuffledModel | None
    trends: list[Trend]

    @classmethod
    def fit(
        cls, training: Training, rows: np.ndarray, rng: np.random.Generator
    ) -> Self:
        data = training.data.take(rows[np.argsort(training.order[rows])])
        if not training.forward:
            return cls(ShuffledModel.fit(data, training.scale, rng), [])
        kinds = trends_for(training.data.y)
        return cls(
            None, [Trend.fit(kind, data, training.encoder, rng) for kind in kinds]
        )

    def predict(self, table: Table, scale: LabelScale) -> np.ndarray:
        """Each regressor's prediction, in scores; shape (n_rows, n_regressors)."""
        if self.shuffled:
            return self.shuffled.predict(table, scale)
        return scale.to_scores(np.hstack([own.predict(table) for own in self.trends]))


@dataclass(frozen=True)
class TableRegressors:
    """The models whose predictions are averaged, and the basis of the spread."""

    models: list[FoldModel]
    basis: Basis

    @classmethod
    @one_blas_thread()
    def cross_fit(
        cls,
        training: Training,
        folds: Folds,
        judged: Judged,
        rng: np.random.Generator,
        run: Callable,
    ) -> tuple[Self, Outputs]:
        """The regressors, and what they give for the rows that they did not see."""
        splits = [
            (train, judged.places[judged.fold == fold])
            for fold, (train, _) in enumerate(folds.splits)
        ]
        if training.forward:  # The folds' models are stale, and only measure errors.
            splits.append((np.arange(len(folds.rows)), judged.places[:1]))
        jobs = list(zip(splits, rng.spawn(len(splits)), strict=True))
        # NumPy releases the interpreter's lock, and threads start at once.
        models, predicted = zip(
            *run(_fit_fold, training, jobs, prefer="threads"), strict=True
        )
        models = models[-1:] if training.forward else models
        table = training.data.table.take(judged.places)
        basis = Basis.learn(table, _main_numbers(models, table.numbers.shape[1]))
        predictions = np.concatenate(predicted)[: len(judged.places)]
        return cls(list(models), basis), Outputs(predictions, basis.expand(table))

    def predict(self, table: Table, scale: LabelScale) -> Outputs:
        each = [model.predict(table, scale) for model in self.models]
        return Outputs(np.mean(each, axis=0), self.basis.expand(table))

    def choose_passed(
        self, outputs: Outputs, scores: np.ndarray, counts: np.ndarray, n_numbers: int
    ) -> np.ndarray:
        """The numbers and flags that go with y by more than the best of many would."""
        basis = self.basis
        n_choices = n_numbers + basis.n_flags.sum()
        merits = counts.sum() * correlations(outputs.columns, scores, counts)
        merits[len(basis.numbers) :][: len(basis.ramped)] = -np.inf
        best = np.argsort(-merits, kind="stable")[:MAX_PASSED]
        return best[merits[best] > 4 * np.log(n_choices / MAX_PASSED)]


def _fit_fold(training: Training, job: tuple) -> tuple[FoldModel, np.ndarray]:
    (train, test), rng = job
    model = FoldModel.fit(training, train, rng)
    return model, model.predict(training.data.table.take(test), training.scale)


def _main_numbers(models: tuple[FoldModel, ...], n_numbers: int) -> np.ndarray:
    """Those with the largest additive effects."""
    total = np.zeros(n_numbers)
    for model in models:
        additive = (model.shuffled or model.trends[0]).ensemble.additive
        numbers = additive.basis.numbers
        total[numbers] += additive.importances[: len(numbers)]
    return np.sort(np.argsort(-total, kind="stable")[:MAX_SPREAD_NUMBERS])
