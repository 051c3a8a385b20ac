"""The default regressors of one fold: linear, additive, smooth, and trees.

The additive model tells the last two which columns matter, turns each category into a
number, and gives them a prediction to improve on.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sklearn_lld._tables.encoding import Table
from sklearn_lld.distribution._stacking.learners.additive import Additive
from sklearn_lld.distribution._stacking.learners.basis import (
    Basis,
    count_flags,
    flags,
    squash,
)
from sklearn_lld.distribution._stacking.learners.kernel import KernelModel
from sklearn_lld.distribution._stacking.learners.linear import (
    ROWS_PER_COLUMN,
    LinearModel,
    correlations,
)
from sklearn_lld.distribution._stacking.learners.trees import Trees

# The curves, waves and trees get one number for every few rows, within these bounds.
ROWS_PER_NUMBER, MIN_NUMBERS, MAX_NUMBERS = 4, 50, 600
# Waves through more columns than this are too thinly spread to find anything.
MAX_KERNEL_COLUMNS = 32
# The others start from this share of the additive fit, so that they can undo its noise.
HEAD_START = 0.8


class TrainingSet(NamedTuple):
    """Rows to learn from; the last ones are those on which the trees are judged."""

    table: Table
    y: np.ndarray
    counts: np.ndarray
    n_codes: np.ndarray  # Of each category.

    def take(self, rows: slice | np.ndarray) -> Self:
        table, y, counts, n_codes = self
        return type(self)(table.take(rows), y[rows], counts[rows], n_codes)


@dataclass(frozen=True)
class Plane:
    """A linear regression on a table's numbers, and on flags of its common levels."""

    n_flags: np.ndarray
    linear: LinearModel

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        n_flags = count_flags(data.table.codes)
        enough = ROWS_PER_COLUMN * (data.table.numbers.shape[1] + n_flags.sum() + 10)
        table, y, counts, _ = data.take(slice(None, None, 1 + len(data.y) // enough))
        return cls(n_flags, LinearModel.fit(_with_flags(table, n_flags), y, counts))

    def predict(self, table: Table) -> np.ndarray:
        return self.linear.predict(_with_flags(table, self.n_flags))


@dataclass(frozen=True)
class Ensemble:
    """The three flexible regressors; `smooth` lists the inputs of the kernel."""

    additive: Additive
    smooth: np.ndarray
    kernel: KernelModel
    trees: Trees

    @classmethod
    def fit(
        cls, data: TrainingSet, additive: Additive, rng: np.random.Generator
    ) -> Self:
        """Improve on `additive`, which was fitted to the same data."""
        table, y, counts, n_codes = data
        inputs = _inputs(additive, table)
        rest = y - HEAD_START * inputs[-1 - len(n_codes)]
        effects = additive.importances + 1e-6
        # A column with no effect of its own may still act together with another.
        relevance = np.r_[
            effects, effects.max(), effects[len(additive.basis.numbers) :]
        ]
        trees = Trees.fit(inputs, rest, counts, relevance + effects.mean() / 2, rng)
        relevance = relevance[: len(effects) + 1] + effects.mean() / 10
        smooth = np.argsort(-relevance)[:MAX_KERNEL_COLUMNS]
        kernel = KernelModel.fit(inputs[smooth].T, rest, counts, relevance[smooth], rng)
        return cls(additive, smooth, kernel, trees)

    def predict(self, table: Table) -> np.ndarray:
        """The additive, the smooth and the trees' predictions; shape (n_rows, 3)."""
        inputs = _inputs(self.additive, table)
        additive = inputs[-1 - table.codes.shape[1]].astype(float)
        rests = self.kernel.predict(inputs[self.smooth].T), self.trees.predict(inputs)
        return np.column_stack([additive, *(HEAD_START * additive + rests)])


def learn_basis(data: TrainingSet, plane: Plane) -> Basis:
    return Basis.learn(data.table, _shortlist(data, plane))


def fit_additive(data: TrainingSet, basis: Basis) -> Additive:
    return Additive.fit(data.table, data.y, data.counts, basis, data.n_codes)


def _with_flags(table: Table, n_flags: np.ndarray) -> np.ndarray:
    if not n_flags.any():  # A wide table is not worth copying.
        return table.numbers
    return np.hstack([table.numbers, flags(table.codes, n_flags)])


def _inputs(additive: Additive, table: Table) -> np.ndarray:
    """As rows: the numbers, the levels' effects, the additive fit, and the codes."""
    numbers = squash(table.numbers.T[additive.basis.numbers])
    parts = numbers, additive.predict(table), table.codes.T
    return np.vstack(parts, dtype=np.float32)


def _shortlist(data: TrainingSet, plane: Plane) -> np.ndarray:
    """The numbers that matter most: beside the others, alone, or by their size."""
    (numbers, _), y, counts, _ = data
    size = np.clip(len(y) // ROWS_PER_NUMBER, MIN_NUMBERS, MAX_NUMBERS)
    if numbers.shape[1] <= size:
        return np.arange(numbers.shape[1])
    merits = [
        np.abs(plane.linear.coef[: numbers.shape[1]]),
        correlations(numbers, y, counts),
        correlations(np.abs(numbers), y, counts),
    ]
    ranks = np.argsort(-np.array(merits), axis=1).argsort(axis=1).min(axis=0)
    return np.sort(np.argsort(ranks)[:size])
