"""Fixed samples of rows and of pairs, which keep the checks quick on large data."""

import numpy as np

from sklearn_lld._identities.means import cache_blocks

# Rows or pairs that set a typical size to within a few percent.
SAMPLE = 1024


def some(rows: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """All of `rows`, or the same random `size` of them every time."""
    if len(rows) <= size:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]


def mated_pairs(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of some identities that have several, in random order."""
    counts = np.bincount(ids)
    first, last = np.full(len(counts), len(ids)), np.zeros(len(counts), dtype=np.intp)
    np.minimum.at(first, ids, np.arange(len(ids)))
    np.maximum.at(last, ids, np.arange(len(ids)))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(counts > 1))[:SAMPLE]
    return first[chosen], last[chosen]


def row_keys(X: np.ndarray) -> np.ndarray:
    """One number for each row, (n,), to sort by. No origin or unit moves the order."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    blocks = (np.ascontiguousarray(X[rows], np.float64) for rows in cache_blocks(X))
    return np.hstack([np.vecdot(block, direction) for block in blocks])


def count_up(counts: np.ndarray) -> np.ndarray:
    """0, 1, ..., count - 1 for each count in turn."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
