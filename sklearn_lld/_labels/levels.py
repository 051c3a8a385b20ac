"""Ordered categories: their scale, and what the data say of an order that was lost."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from sklearn_lld._labels.grid import check_label_count
from sklearn_lld._labels.placement import MAX_LEVELS
from sklearn_lld._utils.validation import encode_ids


class Categories(NamedTuple):
    """What y says of its categories.

    Attributes
    ----------
    levels : ndarray of shape (n_levels,)
        From the lowest to the highest, as y names them.
    places : ndarray of shape (n_samples,)
        Each row's index into `levels`.
    is_declared : bool
        Whether the user gave the order. If not, `levels` is just sorted.
    """

    levels: np.ndarray
    places: np.ndarray
    is_declared: bool

    @property
    def is_ordered(self) -> bool:
        """Whether the order of `levels` means anything."""
        is_numeric = self.levels.dtype.kind in "biuf"
        return self.is_declared or is_numeric or len(self.levels) < 2

    @property
    def may_be_shuffled(self) -> bool:
        """Whether the levels are sorted names, or may be the codes of such names."""
        are_codes = np.array_equal(self.levels, np.arange(len(self.levels)))
        is_doubtful = not self.is_declared and (are_codes or not self.is_ordered)
        return is_doubtful and len(self.levels) > 2


def read_categories(y: Any, levels: Any) -> Categories:
    """Check y against the given `levels`; None takes them from y."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    levels = _levels_of_dtype(y) if levels is None else levels
    seen, index = encode_ids(y, "y")
    if levels is None:
        return _sorted_categories(seen, index)
    if np.ndim(levels) != 1:
        raise ValueError(f"levels must be a list, lowest first; got {levels!r}.")
    names, ranks = encode_ids(list(levels), "levels")
    if len(names) < len(ranks):
        raise ValueError(f"levels holds a category twice: {list(levels)}.")
    place = {level: i for i, level in enumerate(names[ranks].tolist())}
    unknown = [value for value in seen.tolist() if value not in place]
    if not unknown:
        places = np.array([place[value] for value in seen.tolist()])
        return Categories(names[ranks], places[index], True)

    # scikit-learn's ensembles replace each category by its rank among those in y.
    if seen.dtype.kind not in "iu" or seen[0] < 0 or seen[-1] >= len(names):
        raise ValueError(f"y holds {unknown[:5]}, which levels lacks: {list(place)}.")
    if seen[-1] < len(names) - 1:  # Some level had no rank, and nothing tells which.
        return _sorted_categories(seen, index)
    return Categories(ranks, np.argsort(ranks)[seen][index], True)


def better_order(
    places: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """An order in which levels that a model confuses are neighbours, if it differs.

    Parameters
    ----------
    places : ndarray of shape (n_samples,)
        Each row's level, in the present order.
    predicted : ndarray of shape (n_samples, n_levels)
        The model's probabilities.
    weights : ndarray of shape (n_samples,)

    Returns
    -------
    ndarray of shape (n_levels,) or None
        Each level's new place. None if the present order is as good, to within noise.
    """
    n_levels = predicted.shape[1]
    confusion = np.zeros((n_levels, n_levels))
    np.add.at(confusion, places, predicted * weights[:, None] / weights.sum())
    confusion = (confusion + confusion.T) / 2
    shares = confusion.sum(axis=1) + 1e-12
    confusion -= np.outer(shares, shares)

    def explained(scores: np.ndarray) -> float:
        """The share of the scores' variance that the model predicts."""
        variance = shares @ (scores - shares @ scores) ** 2
        return scores @ confusion @ scores / (variance + 1e-9)

    # The first axis of a correspondence analysis gives the best scores of the levels.
    roots = np.sqrt(shares)
    best = np.linalg.eigh(confusion / np.outer(roots, roots))[1][:, -1] / roots
    in_order = (isotonic_regression(own, weights=shares).x for own in (best, -best))
    gain = explained(best) - max(map(explained, in_order))
    n_rows = weights.sum() ** 2 / (weights @ weights)
    return best.argsort().argsort() if n_rows * gain > n_levels else None


def _sorted_categories(seen: np.ndarray, index: np.ndarray) -> Categories:
    fractional = seen.dtype.kind == "f" and np.any(seen % 1)
    # Half stars are a scale; fractions that seldom come again are measurements.
    if fractional and len(seen) > min(MAX_LEVELS, len(index) / 2):
        raise ValueError(
            "Unknown label type: y is continuous. Use StackingLLDRegressor, or "
            "pass levels."
        )
    check_label_count(len(seen))
    return Categories(seen, index, False)


def _levels_of_dtype(y: Any) -> list | None:
    """The categories of an ordered pandas Categorical or of a polars Enum."""
    dtype = y.dtype if hasattr(y, "dtype") else next(iter(getattr(y, "dtypes", [0])))
    ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(dtype.categories) if ordered else None
