"""From the regressors' predictions to where a row's label lies, and how surely.

A Gaussian's log density is linear in its precision, and in its mean times its
precision. Given those two, a model of the distribution only has to learn the
departures from it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sklearn_lld.distribution._stacking.blend import Blend
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.learners.ridge import NormalEquations
from sklearn_lld.distribution._stacking.scale import LabelScale, growth_of_errors

# A larger feature is penalised less. These sizes leave the two main ones all but free,
# and restrain the other columns unless they are found to matter.
MAIN_SIZE, COLUMN_SIZE = 20, 0.1
# No row's spread is taken to be more than this many times the typical one, or less.
MAX_SPREAD = 9
# In time order, a column drifts if this share of its variance lies between the folds.
MAX_DRIFT = 0.3
# In scores. Single precision leaves errors of this size even where there is no noise.
MIN_ERROR = 1e-6


class Outputs(NamedTuple):
    """What the regressors give for some rows.

    Attributes
    ----------
    predictions : ndarray of shape (n_rows, n_regressors)
        In scores.
    columns : ndarray of shape (n_rows, n_columns)
        Whatever else may tell of the spread.
    """

    predictions: np.ndarray
    columns: np.ndarray


class Features(NamedTuple):
    """What the models of the distribution get for some rows.

    Attributes
    ----------
    of_label, of_residual : ndarray of shape (n_rows, n_features)
        For a model of y, and for one of `(y - shift) / scale`.
    shift, scale : ndarray of shape (n_rows,)
        The predicted label and the expected size of its error, in the units of y.
    """

    of_label: np.ndarray
    of_residual: np.ndarray
    shift: np.ndarray
    scale: np.ndarray

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))


@dataclass(frozen=True)
class FeatureMap:
    """The way from `Outputs` to `Features`.

    Attributes
    ----------
    scale : LabelScale
    blend : Blend
    typical_error : float
        In scores, at a predicted label of 1 if `power` is not 0.
    power, least_label : float
        Errors grow as this power of the predicted label's size, from that size on.
    spread : ndarray of shape (n_columns + n_curves + 1,)
        A linear model of the root of a row's error over the typical one.
    passed : ndarray
        The columns that may also shape the distribution.
    """

    scale: LabelScale
    blend: Blend
    typical_error: float
    power: float
    least_label: float
    spread: np.ndarray
    passed: np.ndarray

    @classmethod
    def learn(
        cls,
        outputs: Outputs,
        y: np.ndarray,
        judged: Judged,
        scale: LabelScale,
        sources: np.ndarray,
        passed: np.ndarray,
        forward: bool,
    ) -> tuple[Self, Features]:
        """The map, and the features of the held-out rows that it was learnt from.

        Parameters
        ----------
        outputs, y, judged
            Of the held-out rows.
        scale : LabelScale
            That of the predictions.
        sources : ndarray of shape (n_columns,)
            Equal for the columns that are functions of one column of the table.
        passed : ndarray
            See the attribute.
        forward : bool
            Whether the rows are in time order.
        """
        scores, counts = scale.to_scores(y), judged.counts
        learn_blend = Blend.learn_mean if forward else Blend.learn
        blend = learn_blend(outputs.predictions, scores, counts)
        location = blend.locate(outputs.predictions)
        errors = np.abs(scores - location) + MIN_ERROR
        least = np.abs(y[y != 0]).min() if forward and y.any() else 0
        labels = np.maximum(np.abs(scale.to_labels(location)), least)
        power = growth_of_errors(errors, labels, counts) if least else 0.0
        # The root of an error's size is nearly Gaussian, which suits least squares.
        roots = np.sqrt(errors / labels**power)
        typical = np.average(roots, weights=counts)
        if forward and _drift(location[:, None], judged)[0] > MAX_DRIFT:
            blend = replace(blend, knots=blend.knots[:1])
        curves = blend.curves(location)
        X = np.hstack([outputs.columns, curves], dtype=np.float32)
        groups = np.r_[sources, np.full(curves.shape[1], sources.max(initial=0) + 1)]
        if forward:  # How errors changed with time cannot be carried beyond it.
            X[:, np.isin(groups, groups[_drift(X, judged) > MAX_DRIFT])] = 0
        spreads = _cross_fit(X, roots / typical, judged, groups)
        learnt = cls(scale, blend, typical**2, power, least, spreads.mean(0), passed)
        parts = [
            replace(learnt, spread=spread).apply(Outputs(*(o[rows] for o in outputs)))
            for rows, spread in zip(_by_fold(judged), spreads, strict=True)
        ]
        return learnt, Features(*map(np.concatenate, zip(*parts, strict=True)))

    def apply(self, outputs: Outputs) -> Features:
        location = self.blend.locate(outputs.predictions)
        curves, shift = self.blend.curves(location), self.scale.to_labels(location)
        of_columns, of_curves = np.split(self.spread[:-1], [outputs.columns.shape[1]])
        root = outputs.columns @ of_columns + curves @ of_curves + self.spread[-1]
        spread = np.clip(root, MAX_SPREAD**-0.5, MAX_SPREAD**0.5) ** 2
        error = self.typical_error * spread
        error *= np.maximum(np.abs(shift), self.least_label) ** self.power
        low, high = self.scale.to_labels(location + np.outer([-1, 1], error))
        # At the very end of the scale, a step leads nowhere.
        size = np.maximum((high - low) / 2, np.spacing(np.abs(shift)))
        main = MAIN_SIZE * np.c_[location, np.ones(len(spread))] / spread[:, None]
        passed = COLUMN_SIZE * outputs.columns[:, self.passed]
        of_residual = np.c_[curves, np.log(spread)]
        return Features(np.c_[main, curves, passed], of_residual, shift, size)


def _by_fold(judged: Judged) -> list[np.ndarray]:
    return [np.flatnonzero(judged.fold == fold) for fold in np.unique(judged.fold)]


def _cross_fit(
    X: np.ndarray, y: np.ndarray, judged: Judged, groups: np.ndarray
) -> np.ndarray:
    """For each fold, a ridge regression on the others; the intercept is last."""
    fits = []
    for own in _by_fold(judged):
        if not (rows := np.delete(np.arange(len(y)), own)).size:
            return np.r_[np.zeros(X.shape[1]), 1][None]
        equations = NormalEquations.of(X[rows], y[rows], judged.counts[rows])
        fits.append(np.r_[equations.solve(equations.tune(groups))])
    return np.array(fits)


def _drift(X: np.ndarray, judged: Judged) -> np.ndarray:
    """The share of each column's variance that lies between the folds."""
    return judged.fold_means(X).var(axis=0) / (X.var(axis=0, dtype=float) + 1e-12)
