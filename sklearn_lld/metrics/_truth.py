"""Read y, and a model's predictions, as numbers on that model's scale."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import check_width
from sklearn_lld._labels.predictor import within_known_range
from sklearn_lld._labels.target_types import TargetType, target_type_of
from sklearn_lld._labels.target_types.ranges import Ranges
from sklearn_lld._utils.unwrap import final_model, model_and_features
from sklearn_lld._utils.validation import (
    check_target,
    check_vector,
    check_weights,
    column_names,
)


class Truth(NamedTuple):
    """Rows of y as ranges, in which an exact label is both ends.

    A distribution is one range for each of its labels, weighted by its probability, so
    that a mean over the ranges is an expectation.
    """

    bounds: np.ndarray  # (n_ranges, 2)
    weights: np.ndarray  # (n_ranges,)
    rows: np.ndarray  # (n_ranges,), the row of y that each belongs to.


def read_truth(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> Truth:
    """Read y of any type as a fitted estimator does."""
    model = final_model(estimator)
    check_consistent_length(X, y)
    if holds_distributions(model, y):
        mass = align_columns(y, model.labels_)
        rows, columns = np.nonzero(mass)
        weights = check_weights(sample_weight, len(mass))[rows] * mass[rows, columns]
        return Truth(check_bounds(model.labels_[columns]), weights, rows)
    bounds = read_bounds(model, y)
    n_rows = len(bounds)
    return Truth(bounds, check_weights(sample_weight, n_rows), np.arange(n_rows))


def holds_distributions(model: Any, y: Any) -> bool:
    """Whether the model takes the columns of y for probabilities."""
    return not _target_type(model, y).scalar


def read_bounds(model: Any, y: Any) -> np.ndarray:
    """The lowest and highest label that each row of y allows; shape (n, 2)."""
    if (kind := _target_type(model, y)).uncertain:
        return kind.bounds(kind.check(y))
    return check_bounds(_on_scale(model, y))


def check_bounds(y_true: ArrayLike) -> np.ndarray:
    """Return ranges of shape (n, 2), given those or labels."""
    if np.shape(y_true)[1:] == (2,):
        return Ranges().check(y_true)
    y = check_vector(y_true, "y_true")
    return np.column_stack([y, y])


def check_predicted(
    y_true: ArrayLike, distributions: Any, labels: ArrayLike | None
) -> tuple[np.ndarray, LabelDistributions]:
    """Return ranges, and distributions as an object; categories become positions."""
    if isinstance(distributions, LabelDistributions) != (labels is None):
        raise TypeError(
            "Pass either an array of distributions and their labels, or "
            "LabelDistributions and no labels."
        )
    if labels is not None:
        if (levels := text_levels(labels)) is not None:
            y_true = positions(column_or_1d(y_true), levels)
            labels = np.arange(len(levels))
        distributions = LabelDistributions.from_predictions(distributions, labels)
    bounds = check_bounds(y_true)
    check_consistent_length(bounds, distributions.mass)
    return bounds, distributions


def text_levels(labels: ArrayLike | None) -> np.ndarray | None:
    """`labels` as an array if they are names of categories, or else None."""
    levels = np.asarray(labels)
    named = levels.ndim == 1 and not all(isinstance(v, Real) for v in levels.tolist())
    return levels if named else None


def predict_labels(estimator: Any, X: Any) -> np.ndarray:
    """One number a row, from any regressor or ordinal classifier."""
    model = final_model(estimator)
    if getattr(model, "scalar_target_", True):
        return within_known_range(_on_scale(model, estimator.predict(X)), model)
    model, X = model_and_features(estimator, X)
    return model.predict(X, return_distribution=True)[0]


def predict_intervals(model: Any, X: Any, coverage: float) -> np.ndarray:
    """An unwrapped model's intervals as numbers; shape (n, 2)."""
    return _on_scale(model, model.predict_interval(X, coverage))


def align_columns(y: Any, labels: np.ndarray) -> np.ndarray:
    """Distributions on `labels`, by the names of the columns where those are labels."""
    mass = check_target(y, "y")
    unnamed = np.arange(mass.shape[1])
    try:
        names = np.array(column_names(y) or unnamed, dtype=float)
    except (TypeError, ValueError):
        names = unnamed
    if not np.array_equal(names, unnamed):
        if np.isin(names, labels).all():
            return mass @ (names[:, None] == labels)
        if not np.array_equal(labels, unnamed):
            unknown = np.setdiff1d(names, labels)
            raise ValueError(f"y has columns {unknown}, which are not in labels_.")
    check_width(mass, labels, "y")
    return mass


def positions(values: Any, levels: np.ndarray) -> np.ndarray:
    """Where each value stands in `levels`. A new number stands between two of them."""
    values, levels = np.asarray(values), np.asarray(levels)
    if levels.dtype.kind in "iuf" and np.all(levels[1:] > levels[:-1]):
        numbers = check_vector(values.ravel(), "y").reshape(values.shape)
        return np.interp(numbers, levels, np.arange(len(levels)), -1, len(levels))
    place = {level: float(index) for index, level in enumerate(levels.tolist())}
    try:
        found = [place[value] for value in values.ravel().tolist()]
    except KeyError as error:
        raise ValueError(f"y holds {error}, which is not in {list(place)}.") from None
    return np.reshape(found, values.shape)


def _target_type(model: Any, y: Any) -> TargetType:
    return target_type_of(getattr(model, "target_type", "auto"), y)


def _on_scale(model: Any, values: Any) -> np.ndarray:
    return positions(values, model.levels_) if hasattr(model, "levels_") else values
