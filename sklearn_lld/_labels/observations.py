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

# Equal rows are draws once chance would repeat this share of them.
MIN_CHANCE = 0.05
# So few rows of discrete columns are a table, even if each has only one label.
MAX_TABLE_ROWS = 32
# Fewer heavy observations than this are no sample of their own.
MIN_HEAVY = 10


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
    frequencies = np.unique(sample.hashes[first, 1], return_counts=True)[1]
    # How often a row would meet its own label among the other rows of its x.
    agreement = frequencies @ frequencies / len(pairs) ** 2
    chance = pairs @ (n_labels[cell] - 1) * agreement
    if chance > MIN_CHANCE or (n_labels.max() == 1 and _is_table(sample.X, first)):
        whole = np.array_equal(sample.weights, sample.weights.round())
        n = stated = sample.weights.sum() if whole else 1 / (weights @ weights)
        # If a sizeable table of x by y has holes, its light entries are single draws.
        if MAX_TABLE_ROWS < len(pairs) < 0.9 * len(distinct) * len(frequencies):
            n = min(n, 1 / np.quantile(pairs, 0.05))
        # Otherwise the weights overstate a table whose entries are mostly single draws.
        if 1.5 * n > stated or n > 2 * len(pairs):
            return Observations(
                weights * n, np.full(len(ids), 1 / n), np.arange(len(ids))
            )

    # A few huge weights make no other row tell less, and may hold at most half of all.
    trimmed = np.minimum(merged, _truncation(pairs))
    excess = merged - trimmed
    kept = trimmed + excess * min(1, trimmed.sum() / max(excess.sum(), 1e-300))
    weights *= (kept / np.where(merged > 0, merged, 1))[ids]
    unit = trimmed @ trimmed / trimmed.sum()  # This gives Kish's effective size.
    return Observations(weights / unit, kept[ids] / kept.sum(), ids)


def _truncation(weights: np.ndarray) -> float:
    """√n times the mean weight after cutting to it, if only a few exceed that."""
    share = max(len(weights) ** -0.5, 5 / len(weights))
    n_cut = np.arange(min(MIN_HEAVY, np.ceil(1 / share - 1e-9)), dtype=int)
    rest = np.sort(weights).cumsum()[-1 - n_cut]
    limit = np.min(share * rest / (1 - n_cut * share))
    return float(limit) if np.sum(weights > limit) < MIN_HEAVY else np.inf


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
