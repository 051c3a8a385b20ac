"""Read y, and a model's predictions, as numbers on that model's scale."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from sklearn_lld._labels.grid import check_labels, check_on_grid, check_width
from sklearn_lld._labels.uncertain import UNCERTAIN_TYPES, label_bounds
from sklearn_lld._utils.unwrap import final_model, model_and_features
from sklearn_lld._utils.validation import check_target, check_vector, check_weights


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
    uncertain = getattr(model, "target_type", None) in UNCERTAIN_TYPES
    return not uncertain and np.shape(y)[1:] not in [(), (1,)]


def read_bounds(model: Any, y: Any) -> np.ndarray:
    """The lowest and highest label that each row of y allows; shape (n, 2)."""
    if getattr(model, "target_type", None) in UNCERTAIN_TYPES:
        return np.column_stack(label_bounds(y, model.target_type))
    return check_bounds(_on_scale(model, y))


def check_bounds(y_true: ArrayLike) -> np.ndarray:
    """Return ranges of shape (n, 2), given those or labels."""
    if np.shape(y_true)[1:] == (2,):
        return np.column_stack(label_bounds(y_true, "range"))
    y = check_vector(y_true, "y_true")
    return np.column_stack([y, y])


def centres(bounds: np.ndarray) -> np.ndarray:
    """The middle of each range, or its one finite end."""
    finite = np.isfinite(bounds)
    return bounds.sum(axis=1, where=finite) / finite.sum(axis=1)


def check_predicted(
    y_true: ArrayLike, distributions: ArrayLike, labels: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ranges, distributions and their grid; categories become positions."""
    if (levels := text_levels(labels)) is not None:
        y_true, labels = positions(column_or_1d(y_true), levels), np.arange(len(levels))
    bounds, grid = check_bounds(y_true), check_labels(labels)
    mass = check_on_grid(distributions, grid)
    check_consistent_length(bounds, mass)
    return bounds, mass, grid


def text_levels(labels: ArrayLike) -> np.ndarray | None:
    """`labels` as an array if they are names of categories, or else None."""
    levels = np.asarray(labels)
    named = levels.ndim == 1 and any(isinstance(level, str) for level in levels)
    return levels if named else None


def predict_labels(estimator: Any, X: Any) -> np.ndarray:
    """One number a row, from any regressor or ordinal classifier."""
    model = final_model(estimator)
    if getattr(model, "scalar_target_", True):
        return _on_scale(model, estimator.predict(X))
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
        names = np.array(list(getattr(y, "columns", unnamed)), dtype=float)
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


def _on_scale(model: Any, values: Any) -> np.ndarray:
    return positions(values, model.levels_) if hasattr(model, "levels_") else values
