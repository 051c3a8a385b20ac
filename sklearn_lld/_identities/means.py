"""Sums over the rows of each identity, and how much one identity may weigh."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from sklearn_lld._utils.blocks import row_blocks

# An identity counts as at most this many times the typical one's rows, or this many
# rows: more would describe that person rather than the population.
MAX_SIZE_RATIO, MAX_SIZE_FLOOR = 4, 16


def identity_means(X: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Mean row of each identity, (n_identities, d), in double precision."""
    counts = np.bincount(ids)
    order = np.argsort(ids)
    sums = np.zeros((len(counts), X.shape[1]))
    for rows in cache_blocks(X):
        add_by_identity(sums, X[order[rows]], ids[order[rows]])
    return sums / counts[:, None]


def size_limit(counts: np.ndarray) -> int:
    """The most rows that one identity counts as, among those of `counts` rows."""
    return max(MAX_SIZE_RATIO * int(np.median(counts)), MAX_SIZE_FLOOR)


def cache_blocks(X: np.ndarray) -> Iterator[slice]:
    """Rows that fit in the cache, but enough to make a (d, d) update worth its cost."""
    return row_blocks(len(X), min(X.shape[1], 128), 2**18)


def add_by_identity(sums: np.ndarray, block: np.ndarray, ids: np.ndarray) -> None:
    """Add each row of `block` to its identity's row of `sums`; `ids` is sorted."""
    first, stop = ids[0], ids[-1] + 1
    starts = np.searchsorted(ids, np.arange(first, stop + 1))
    members = csr_array((np.ones(len(ids)), np.arange(len(ids)), starts))
    sums[first:stop] += members @ block
