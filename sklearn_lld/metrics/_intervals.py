"""Measures of predicted intervals."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_consistent_length

from sklearn_lld._utils.validation import check_extended_numbers, check_weights
from sklearn_lld.metrics._distances import weighted_mean
from sklearn_lld.metrics._ordinal import mean_by_range
from sklearn_lld.metrics._truth import check_bounds


def interval_coverage(
    y_true: ArrayLike, intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Share of true labels that lie in their intervals, both ends included.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        True labels, or ranges that hold them. A range is covered if the interval
        overlaps it, so wide ranges flatter the intervals.
    intervals : array-like of shape (n_samples, 2)
        The lowest and the highest label of each interval.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        From 0 to 1; it should be near the coverage that was asked for.

    Examples
    --------
    >>> from sklearn_lld.metrics import interval_coverage
    >>> interval_coverage([3, 8], [[1, 3], [4, 7]])
    0.5
    """
    return weighted_mean(_covered(check_bounds(y_true), intervals), sample_weight)


def interval_width(
    intervals: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean distance between the ends of intervals.

    Parameters
    ----------
    intervals : array-like of shape (n_samples, 2)
        The lowest and the highest label of each interval.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        In the units of y. At equal coverage, lower is better. Infinite if any
        interval has an open end.

    Examples
    --------
    >>> from sklearn_lld.metrics import interval_width
    >>> interval_width([[1, 3], [4, 7]])
    2.5
    """
    lower, upper = _check_intervals(intervals).T
    weights = check_weights(sample_weight, len(lower))
    # Neither an infinite width of no weight nor inf - inf may give NaN.
    widths = np.where(weights > 0, np.inf, 0)
    np.subtract(upper, lower, out=widths, where=np.isfinite(lower) & np.isfinite(upper))
    return weighted_mean(widths, weights)


def coverage_by_range(
    y_true: ArrayLike,
    intervals: ArrayLike,
    bins: float | ArrayLike = 10,
    *,
    sample_weight: ArrayLike | None = None,
) -> Bunch:
    """Coverage of intervals within each range of the true label.

    Even exact intervals cover less at the extremes of y, where the rows are those that
    noise has pushed outwards. This shows who bears the misses.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, 2)
        True labels, or ranges that hold them.
    intervals : array-like of shape (n_samples, 2)
        The lowest and the highest label of each interval.
    bins : float or array-like of shape (n_edges,), default=10
        The width of the ranges, or their edges, as in :func:`mae_by_range`.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    Bunch
        `lower`, `upper`, `coverage` and `count` (the total weight), each of shape
        (n_ranges,). Ranges that hold no row are left out.

    Examples
    --------
    >>> from sklearn_lld.metrics import coverage_by_range
    >>> coverage_by_range([3, 8, 25], [[1, 3], [4, 7], [20, 30]]).coverage
    array([0.5, 1. ])
    """
    bounds = check_bounds(y_true)
    covered = _covered(bounds, intervals)
    return mean_by_range("coverage", covered, bounds, bins, sample_weight)


def _covered(bounds: np.ndarray, intervals: ArrayLike) -> np.ndarray:
    lower, upper = _check_intervals(intervals).T
    check_consistent_length(bounds, lower)
    # The slack keeps a label in single precision on the end that it stands for.
    finite = np.nan_to_num([lower, upper], posinf=0, neginf=0)
    slack = np.finfo(np.float32).eps * np.abs(finite).max(axis=0)
    slack = np.minimum(slack, np.ptp(finite) * 1e-5)
    return (lower - slack <= bounds[:, 1]) & (bounds[:, 0] <= upper + slack)


def _check_intervals(intervals: ArrayLike) -> np.ndarray:
    ends = check_extended_numbers(intervals, input_name="intervals")
    if ends.shape[1] != 2:
        raise ValueError(f"intervals must have 2 columns, got {ends.shape[1]}.")
    if (backwards := ends[:, 0] > ends[:, 1]).any():
        raise ValueError(f"Row {backwards.argmax()} of intervals starts after it ends.")
    return ends
