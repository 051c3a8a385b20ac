"""Apply each measure to a fitted estimator, whatever the type of its y."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from sklearn_lld._labels.cells import known_range
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.unwrap import (
    final_model,
    grid_and_distributions,
    model_and_features,
)
from sklearn_lld.metrics import _intervals, _ordinal
from sklearn_lld.metrics._distances import weighted_mean
from sklearn_lld.metrics._truth import (
    align_columns,
    holds_distributions,
    predict_intervals,
    predict_labels,
    read_bounds,
    read_truth,
)


def cumulative_score(
    estimator: Any, X: Any, y: Any, sample_weight: Any, **options: Any
) -> float:
    predicted = np.asarray(predict_labels(estimator, X))
    bounds, weights, rows = read_truth(estimator, X, y, sample_weight)
    return _ordinal.cumulative_score(
        bounds, predicted[rows], sample_weight=weights, **options
    )


def mean_mae_by_range(
    estimator: Any, X: Any, y: Any, sample_weight: Any, bins: Any = None
) -> float:
    predicted = np.asarray(predict_labels(estimator, X))
    bounds, weights, rows = read_truth(estimator, X, y, sample_weight)
    bins = default_bins(final_model(estimator)) if bins is None else bins
    ranges = _ordinal.mae_by_range(bounds, predicted[rows], bins, sample_weight=weights)
    return float(ranges.mae.mean())


def default_bins(model: Any) -> int:
    """Each category by itself, or else decades."""
    return 1 if hasattr(model, "levels_") else 10


def interval_coverage(
    estimator: Any, X: Any, y: Any, sample_weight: Any, coverage: float = 0.9
) -> float:
    intervals = predict_intervals(*model_and_features(estimator, X), coverage)
    bounds, weights, rows = read_truth(estimator, X, y, sample_weight)
    return _intervals.interval_coverage(bounds, intervals[rows], sample_weight=weights)


def interval_width(
    estimator: Any, X: Any, y: Any, sample_weight: Any, coverage: float = 0.9
) -> float:
    intervals = predict_intervals(*model_and_features(estimator, X), coverage)
    return _intervals.interval_width(intervals, sample_weight=sample_weight)


def crps(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    model = final_model(estimator)
    if holds_distributions(model, y):
        labels, predicted = grid_and_distributions(estimator, X)
        mass = align_columns(y, labels)
        check_consistent_length(mass, predicted)
        gaps = (predicted - mass).cumsum(axis=1)[:, :-1]
        return weighted_mean(gaps**2 @ np.diff(labels), sample_weight)
    distributions = LabelDistributions.from_estimator(estimator, X)
    return _ordinal.crps(
        read_bounds(model, y), distributions, sample_weight=sample_weight
    )


def distance(
    measure: Callable[..., float], estimator: Any, X: Any, y: Any, sample_weight: Any
) -> float:
    model = final_model(estimator)
    ready_made = holds_distributions(model, y)
    if ready_made and not hasattr(model, "predict_distribution"):
        return measure(y, estimator.predict(X), sample_weight=sample_weight)
    distributions = LabelDistributions.from_estimator(estimator, X)
    labels, predicted = distributions.labels, distributions.mass
    check_consistent_length(y, predicted)
    if ready_made:
        return measure(align_columns(y, labels), predicted, sample_weight=sample_weight)
    bounds, weights, _ = read_truth(model, X, y, sample_weight)
    bounds = distributions._to_grid(bounds)
    lowest, highest = known_range(distributions.cells)
    bounds = np.select([bounds < lowest, bounds > highest], labels[[0, -1]], bounds)
    total = 0.0
    for rows in row_blocks(*predicted.shape):
        if weight := weights[rows].sum():
            pair = _closest_truth(bounds[rows], predicted[rows], labels)
            total += weight * measure(*pair, sample_weight=weights[rows])
    return float(total / weights.sum())


def _closest_truth(
    bounds: np.ndarray, predicted: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted distributions, with a last column for "off the grid".

    The truth is the part of the prediction inside the range, so that its divergence is
    minus the log of the mass there; failing that, the nearest label. Spreading it by
    the model's own width would favour the widest.
    """
    low, high = bounds.T
    inside = (low[:, None] <= labels) & (labels <= high[:, None])
    last_column = [(0, 0), (0, 1)]
    predicted = np.pad(np.asarray(predicted, np.float64), last_column)
    truth = predicted * np.pad(inside, last_column)

    rows = np.flatnonzero(~truth.any(axis=1))
    low, high = low[rows], high[rows]
    middle = bounds[rows].clip(labels[0], labels[-1]).mean(axis=1)
    nearest = np.searchsorted((labels[:-1] + labels[1:]) / 2, middle)
    first, last = np.diff(labels)[[0, -1]] if len(labels) > 1 else (1, 1)
    steps_beyond = np.maximum((labels[0] - high) / first, (low - labels[-1]) / last)
    missed = steps_beyond > 0.5
    truth[rows, np.where(missed, -1, nearest)] = 1

    # A label off the grid gets a tiny probability, smaller the farther it lies, so that
    # the divergence stays finite and still ranks the models.
    eps, tiny = np.finfo(float).eps, np.finfo(float).smallest_subnormal
    end = predicted[rows[missed], nearest[missed]]
    share = np.where(end > 0, end, eps) * eps / (1 + steps_beyond[missed])
    predicted[rows[missed], -1] = np.maximum(share, tiny)
    return truth, predicted
