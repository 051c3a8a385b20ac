"""How much a sample knows: its distinct observations, not its rows or weights.

Survey weights, oversampling and careless joins repeat a row without adding to it. But
rows of a few yes/no columns repeat by chance, as independent draws. What tells them
apart is that only draws give one x with different labels. Whole weights and repeated
rows are treated alike throughout.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import hash_rows

# Equal rows are draws if this share of the weight has an x that has several labels.
MIN_DISAGREEMENT = 0.1
# So few distinct rows of discrete columns make a table, whatever their labels.
MAX_TABLE_ROWS = 100


class Sample(NamedTuple):
    """Checked training data, with a hash of each row of X and of y."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray  # (n_samples, 2)

    @classmethod
    def of(cls, X: Any, y: np.ndarray, weights: np.ndarray) -> Self:
        # A few columns tell most rows apart, at a fraction of the cost.
        of_X = hash_rows(X[:, :4])
        if not np.diff(np.sort(of_X)).all():
            of_X = hash_rows(X)
        return cls(X, y, weights, np.c_[of_X, hash_rows(y.reshape(len(y), -1), seed=1)])

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))


class Observations(NamedTuple):
    """What each row amounts to; all of shape (n_samples,).

    Attributes
    ----------
    counts : ndarray
        In proportion to the weights; they sum to the effective sample size.
    shares : ndarray
        The share of all weight that one observation of the row holds, copies included.
    ids : ndarray
        Equal for copies of one observation, and from 0 without gaps.
    """

    counts: np.ndarray
    shares: np.ndarray
    ids: np.ndarray


def count_observations(sample: Sample) -> Observations:
    """Tell copies from independent draws, and find the effective sample size."""
    weights = sample.weights / sample.weights.max()
    weights /= weights.sum()
    _, first, ids = np.unique(sample.hashes.sum(axis=1), True, True)
    merged = np.bincount(ids, weights)
    first, pairs = first[merged > 0], merged[merged > 0]
    _, distinct, cell, n_labels = np.unique(sample.hashes[first, 0], True, True, True)
    disagreement = pairs[n_labels[cell] > 1].sum()
    if disagreement < MIN_DISAGREEMENT and not _is_table(sample.X, first[distinct]):
        return Observations(weights * effective_size(pairs), merged[ids], ids)

    # In a large table that is mostly empty, the lightest entry is a single draw.
    n_entries = len(distinct) * len(np.unique(sample.hashes[first, 1]))
    if MAX_TABLE_ROWS < len(pairs) <= n_entries / 2:
        n = 1 / float(np.quantile(pairs, 0.01))
    elif np.array_equal(sample.weights, sample.weights.round()):
        n = sample.weights.sum()
    else:
        n = effective_size(weights[weights > 0])
    return Observations(weights * n, np.full(len(ids), 1 / n), np.arange(len(ids)))


def effective_size(weights: np.ndarray) -> float:
    """Kish's, with a few huge weights trimmed: they make no other row tell less."""
    trimmed = np.minimum(weights, 5 * np.quantile(weights, 0.95, method="lower"))
    return float(trimmed.sum() ** 2 / (trimmed @ trimmed))


def _is_table(X: Any, rows: np.ndarray) -> bool:
    """Whether the distinct `rows` of X are few, and made of a few values each."""
    if len(rows) > MAX_TABLE_ROWS:
        return False
    values = (
        X[rows][:, np.unique(X[rows].indices)].toarray()
        if sparse.issparse(X)
        else X[rows]
    )
    changes = np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    return bool(
        changes.max(initial=0) < max(len(rows) / 2, 12 * (values.shape[1] == 1))
    )
