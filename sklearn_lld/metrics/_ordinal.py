"""Measures for which the distance between labels matters."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_consistent_length, column_or_1d

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.target_types.ranges import centres
from sklearn_lld._utils.validation import (
    check_extended_numbers,
    check_real,
    check_vector,
    check_weights,
)
from sklearn_lld.metrics._distances import weighted_mean
from sklearn_lld.metrics._truth import check_bounds, check_predicted


def crps(
    y_true: ArrayLike,
    distributions: ArrayLike | LabelDistributions,
    labels: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean continuous ranked probability score (CRPS).

    This is the squared gap between the predicted and the true cumulative distribution,
    integrated along the labels. So it is in the units of y, is the absolute error for a
    prediction of one label, and can be compared across grids.
    `ranked_probability_score` is another name for it.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        True labels, which may lie between or beyond `labels`. Or ranges that hold
        them, possibly with infinite ends; the gap inside a range is left out.
    distributions : LabelDistributions or array-like of shape (n_samples, n_labels)
        Predicted distributions. An array has all its probability on the labels
        themselves; the object spreads it over their cells, as the scorer does.
    labels : array-like of shape (n_labels,), default=None
        For an array: its increasing grid, or names of categories, which count as one
        apart.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import crps
    >>> crps([2], [[0.5, 0.0, 0.5]], labels=[0, 1, 2])
    0.5
    """
    bounds, predicted = check_predicted(y_true, distributions, labels)
    return weighted_mean(predicted._crps(*bounds.T), sample_weight)


ranked_probability_score = crps


def cumulative_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    tolerance: float = 5,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Share of predictions whose absolute error is at most `tolerance`.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        True labels, or ranges that hold them; the error is the distance to the range.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    tolerance : float, default=5
        The largest error that counts as right, in the units of y.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import cumulative_score
    >>> cumulative_score([10, 20, 30, 40], [12, 25, 36, 40], tolerance=5)
    0.75
    """
    errors = _absolute_errors(check_bounds(y_true), y_pred)
    # The slack keeps 0.4 - 0.3 within a tolerance of 0.1.
    limit = check_real(tolerance, "tolerance", 0) * (1 + 1e-9)
    return weighted_mean(errors <= limit, sample_weight)


def mae_by_range(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    bins: float | ArrayLike = 10,
    *,
    sample_weight: ArrayLike | None = None,
) -> Bunch:
    """Mean absolute error within each range of the true label.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        True labels, or ranges that hold them; the error is the distance to the range.
    y_pred : array-like of shape (n_samples,)
        Predicted labels.
    bins : float or array-like of shape (n_edges,), default=10
        The width of ranges that start at its multiples (the default gives decades), or
        increasing edges that span `y_true`. A range includes its lower edge; the last
        of given ranges includes both.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    Bunch
        `lower`, `upper`, `mae` and `count` (the total weight), each of shape
        (n_ranges,). Ranges that hold no row are left out.

    Examples
    --------
    >>> from sklearn_lld.metrics import mae_by_range
    >>> decades = mae_by_range([3, 8, 25], [4, 11, 20])
    >>> decades.lower, decades.mae
    (array([ 0., 20.]), array([2., 5.]))
    """
    bounds = check_bounds(y_true)
    errors = _absolute_errors(bounds, y_pred)
    return mean_by_range("mae", errors, bounds, bins, sample_weight)


def mean_by_range(
    name: str,
    values: np.ndarray,
    bounds: np.ndarray,
    bins: float | ArrayLike,
    sample_weight: ArrayLike | None,
) -> Bunch:
    """Average one value a row within each range of the label, and call it `name`."""
    y = centres(bounds)
    weights = check_weights(sample_weight, len(y))
    if np.ndim(bins) == 0:
        width = check_real(bins, "bins", 0, closed="neither")
        multiples, index = np.unique(np.floor(y / width + 1e-9), return_inverse=True)
        lower, upper = multiples * width, (multiples + 1) * width
    else:
        edges = check_vector(bins, "bins")
        increasing = len(edges) > 1 and np.all(np.diff(edges) > 0)
        if not increasing or y.min() < edges[0] or y.max() > edges[-1]:
            raise ValueError(
                f"bins must increase and span y_true, {y.min():g} to {y.max():g}."
            )
        lower, upper = edges[:-1], edges[1:]
        index = np.searchsorted(lower, y, side="right") - 1
    count = np.bincount(index, weights)
    held = np.flatnonzero(count)
    mean = {name: np.bincount(index, weights * values)[held] / count[held]}
    return Bunch(lower=lower[held], upper=upper[held], **mean, count=count[held])


def _absolute_errors(bounds: np.ndarray, y_pred: ArrayLike) -> np.ndarray:
    predicted = check_extended_numbers(y_pred, input_name="y_pred", ensure_2d=False)
    predicted = column_or_1d(predicted)
    check_consistent_length(bounds, predicted)
    # An infinite prediction is right for a range that is open on its side.
    nearest, errors = predicted.clip(*bounds.T), np.zeros(len(bounds))
    return np.abs(np.subtract(predicted, nearest, errors, where=predicted != nearest))
