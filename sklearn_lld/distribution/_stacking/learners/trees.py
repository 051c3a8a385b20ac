"""Gradient boosting of complete binary trees.

Throughout, X has one column of the table in each row: (n_columns, n_rows).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._stacking.learners.basis import QUANTILE_ROWS

# The most trees: this many, or one for every few rows, up to a limit.
FEW_TREES, ROWS_PER_TREE, MANY_TREES = 150, 200, 500
# The learning rate rises, since a table that needs many trees has little noise. High
# rates serve because the folds' models are averaged; more trees allow lower ones.
FIRST_RATE, RATE_STEP, LAST_RATE = 0.15, 1 / 150, 0.5
# Boosting is judged on a share of the rows. So few are a noisy guide, so it runs on
# past their best tree, by a factor and a number of trees.
WATCHED_SHARE, OVERRUN, PATIENCE = 0.15, 1.3, 8
# Each tree looks for splits in a few columns, drawn by relevance, and in half the rows.
N_COLUMNS, MAX_SEARCH_ROWS = 8, 30_000
# What a column gained in earlier trees counts this many times its given relevance.
MERIT = 2
# Depth grows with the rows, so that a leaf holds about this many.
LEAF_ROWS, MIN_DEPTH, MAX_DEPTH = 30, 6, 9
# Each leaf's value is shrunk as if it also held this many rows with no error.
LEAF_PRIOR = 1
# Errors are clipped at this many times their mean size, as in Huber's loss.
MAX_ERROR = 3
# Each tree merges the fine bins by eights, from a start of its own, within one byte.
MERGED, N_BINS, TOP_BIN = 8, 32, 247
# Sums the bins to the left of each split, and then those to the right.
SIDES = np.r_[np.tri(N_BINS), 1 - np.tri(N_BINS)].astype(np.float32)


@dataclass(frozen=True)
class Trees:
    """Boosted trees.

    Attributes
    ----------
    columns, thresholds : ndarray of shape (n_trees, 2**depth)
        The root is node 1. A row goes from node k to 2k, or if it is above the
        threshold to 2k + 1.
    values : ndarray of shape (n_trees, 2**depth)
        Of the leaves, from left to right.
    """

    columns: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        counts: np.ndarray,
        relevance: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Grow and stop the trees without the last rows, which judge them.

        The leaves then get the values that all rows give, so that none is wasted.
        """
        bins, tops = map(np.array, zip(*map(_bin, X), strict=True))
        n_grown = len(y) - int(WATCHED_SHARE * len(y))
        n_searched = min((len(y) + 1) // 2, MAX_SEARCH_ROWS)
        depth = int(np.clip(np.log2(len(y) / LEAF_ROWS), MIN_DEPTH, MAX_DEPTH))
        max_trees = np.clip(len(y) // ROWS_PER_TREE, FEW_TREES, MANY_TREES)
        haste = FEW_TREES / max_trees
        trial, errors = y.astype(float), y.astype(float)
        trees: list[tuple[np.ndarray, ...]] = []
        grown_counts = np.where(np.arange(len(y)) < n_grown, counts, 0)

        won, tries = np.full(len(X), 1e-9), np.ones(len(X))
        n_best, least = 0, np.abs(trial[n_grown:]) @ counts[n_grown:]
        while len(trees) < min(OVERRUN * n_best + PATIENCE, max_trees):
            merit = (won / tries) ** 2
            chances = relevance / relevance.sum() + MERIT * merit / merit.sum()
            drawn = np.argsort(rng.exponential(size=len(X)) / chances)[:N_COLUMNS]
            rows = rng.choice(n_grown, n_searched, replace=False, shuffle=False)
            start = int(rng.integers(MERGED))
            gradient = _negative_gradient(trial, grown_counts)
            coarse = (bins[drawn] + start) // MERGED
            chosen, lasts, gains, leaves = _grow(coarse, rows, gradient, counts, depth)
            won[drawn] += np.bincount(chosen, gains, len(drawn)) / (gains.sum() + 1e-30)
            tries[drawn] += 1

            columns = drawn[chosen].astype(np.int32)
            last_bins = np.minimum((lasts + 1) * MERGED - 1 - start, TOP_BIN)
            thresholds = tops[columns, last_bins]
            rate = min(
                FIRST_RATE + RATE_STEP * haste**2 * len(trees), LAST_RATE * haste
            )
            trial -= (rate * _leaf_values(leaves, gradient, grown_counts, depth))[
                leaves
            ]
            gradient = _negative_gradient(errors, counts)
            values = rate * _leaf_values(leaves, gradient, counts, depth)
            errors -= values[leaves]
            trees.append((columns, thresholds, values.astype(np.float32)))
            if (loss := np.abs(trial[n_grown:]) @ counts[n_grown:]) < least:
                n_best, least = len(trees), loss
        return cls(*map(np.array, zip(*trees, strict=True)))

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Send a block of rows down all trees at once."""
        n_trees, n_leaves = self.values.shape
        roots, total = n_leaves * np.arange(n_trees)[:, None], np.empty(X.shape[1])
        columns = self.columns.astype(np.intp)
        for rows in row_blocks(len(total), n_trees, 2**16):
            block = np.ascontiguousarray(X[:, rows].T)
            starts = len(X) * np.arange(len(block))
            nodes = np.repeat(roots + 1, len(block), axis=1)
            for _ in range(n_leaves.bit_length() - 1):
                places = columns.take(nodes)
                places += starts
                is_above = block.take(places) > self.thresholds.take(nodes)
                nodes += nodes
                nodes -= roots
                nodes += is_above
            total[rows] = self.values.take(nodes - n_leaves).sum(axis=0, dtype=float)
        return total


def _bin(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, for bins of about equal counts, and the top of each bin.

    The bins in use spread from 0 to `TOP_BIN`, so that a few of them are never merged.
    """
    ordered = np.sort(values[:: 1 + len(values) // (4 * QUANTILE_ROWS)])
    places = np.arange(1, TOP_BIN + 1) * len(ordered) // (TOP_BIN + 1)
    edges = np.unique(ordered[np.r_[places, -1]])
    used = np.arange(len(edges)) * TOP_BIN // max(len(edges) - 1, 1)
    tops = np.r_[edges[:-1], np.float32(np.inf)]
    return (
        used.astype(np.uint8)[np.searchsorted(edges[:-1], values)],
        tops[np.searchsorted(used, np.arange(TOP_BIN + 1), side="right") - 1],
    )


def _negative_gradient(errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weighted gradient of Huber's loss."""
    limit = MAX_ERROR * (np.abs(errors) @ counts) / counts.sum()
    return np.minimum(np.maximum(errors, -limit), limit) * counts


def _leaf_values(
    leaves: np.ndarray, gradient: np.ndarray, counts: np.ndarray, depth: int
) -> np.ndarray:
    sizes = np.bincount(leaves, counts, 2**depth) + LEAF_PRIOR
    return np.bincount(leaves, gradient, 2**depth) / sizes


def _grow(
    bins: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    counts: np.ndarray,
    depth: int,
) -> tuple[np.ndarray, ...]:
    """Each node's column, last bin on the left and gain on `rows`; all rows' leaves."""
    n_columns, n_rows = bins.shape
    width, n_entries = n_columns * N_BINS, n_columns * len(rows)
    cells = bins.T[rows] * np.int32(n_columns) + np.arange(n_columns, dtype=np.int32)
    summands = np.column_stack([gradient[rows], counts[rows]]).astype(np.float32)
    ones = np.ones(n_entries, np.float32)
    starts = np.arange(0, n_entries + 1, n_columns, dtype=np.int32)
    columns, lasts = np.zeros((2, 2**depth), np.intp)
    gained = np.zeros(2**depth)
    nodes, places = np.zeros(n_rows, np.intp), np.arange(n_rows)
    for n_nodes in (2**level for level in range(depth)):
        # Which cell of the histogram, (node, bin, column), each row falls in.
        index = cells.ravel() + (nodes[rows] * width).astype(np.int32).repeat(n_columns)
        members = sparse.csc_array((ones, index, starts), (n_nodes * width, len(rows)))
        sides = SIDES @ (members @ summands).reshape(n_nodes, N_BINS, -1)
        scores = sides[..., ::2] ** 2 / (sides[..., 1::2] + LEAF_PRIOR)
        gains = (scores[:, :N_BINS] + scores[:, N_BINS:]).reshape(n_nodes, -1)
        last, column = np.divmod(gains.argmax(axis=1), n_columns)
        level = slice(n_nodes, 2 * n_nodes)
        columns[level], lasts[level] = column, last
        gained[level] = gains.max(axis=1) - gains[:, -1]  # The last bin splits nothing.
        nodes = 2 * nodes + (bins.take((column * n_rows)[nodes] + places) > last[nodes])
    return columns, lasts, gained, nodes
