"""Gradient boosting of complete binary trees on binned columns."""

import numpy as np

from sklearn_lld._utils.blocks import row_blocks

# Each tree's learning rate. High ones serve, since the folds' models are averaged, and
# a table that needs many trees has little noise, so that it bears higher ones still.
RATES = np.minimum(0.2 + np.arange(150) / 250, 0.5)
# Boosting is judged on a share of the rows. So few are a noisy guide, so it runs on
# past their best tree, by a factor and a number of trees.
WATCHED_SHARE, OVERRUN, PATIENCE = 0.15, 1.3, 8
# Each tree looks for splits in a few columns, drawn by relevance, and in half the rows.
N_COLUMNS, MAX_SEARCH_ROWS = 8, 30_000
# What a column gained in earlier trees counts this many times its given relevance.
MERIT = 2
# Depth grows with the rows, so that a leaf holds about this many.
LEAF_ROWS, MIN_DEPTH, MAX_DEPTH = 30, 5, 9
# Each leaf's value is shrunk as by this many rows with no error.
LEAF_PRIOR = 2
# Errors are clipped at this many times their mean size, as in Huber's loss.
MAX_ERROR = 3
# Each tree merges the bins by eights, from a start of its own.
MERGED, N_BINS = 8, 32
# Sums the bins to the left of each split, and then those to the right.
SIDES = np.r_[np.tri(N_BINS), 1 - np.tri(N_BINS)].astype(np.float32)


def fit_trees(
    bins: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    relevance: np.ndarray,
    rng: np.random.Generator,
) -> dict:
    """Boost on `bins`, (n_columns, n_rows), whose rows come in random order.

    The trees are grown and stopped without the last rows. Their leaves then get the
    values that all rows give, so that none is wasted.
    """
    n_grown = len(y) - int(WATCHED_SHARE * len(y))
    n_searched = min((len(y) + 1) // 2, MAX_SEARCH_ROWS)
    depth = int(np.clip(np.log2(len(y) / LEAF_ROWS), MIN_DEPTH, MAX_DEPTH))
    trial, errors = y.astype(float), y.astype(float)
    columns = np.zeros((len(RATES), 2**depth), np.intp)
    thresholds = np.zeros((len(RATES), 2**depth), np.uint8)
    values = np.zeros((len(RATES), 2**depth), np.float32)

    won, tries = np.full(len(bins), 1e-9), np.ones(len(bins))
    n_best, least = 0, np.abs(trial[n_grown:]) @ counts[n_grown:]
    for tree, rate in enumerate(RATES):
        merit = (won / tries) ** 2
        chances = relevance / relevance.sum() + MERIT * merit / merit.sum()
        drawn = np.argsort(rng.exponential(size=len(bins)) / chances)[:N_COLUMNS]
        rows = rng.choice(n_grown, n_searched, replace=False, shuffle=False)
        start = int(rng.integers(MERGED))
        gradient = _negative_gradient(trial[:n_grown], counts[:n_grown])
        coarse = (bins[drawn] + start) // MERGED
        column, last, gain, leaves = _grow(
            coarse, rows, (gradient + 1j * counts[:n_grown]), depth
        )
        won[drawn] += np.bincount(column, gain, len(drawn)) / (gain.sum() + 1e-30)
        tries[drawn] += 1
        columns[tree] = drawn[column]
        thresholds[tree] = (last + 1) * MERGED - 1 - start

        trial -= (
            rate
            * _leaf_values(leaves[:n_grown], gradient, counts[:n_grown], depth)[leaves]
        )
        values[tree] = rate * _leaf_values(
            leaves, _negative_gradient(errors, counts), counts, depth
        )
        errors -= values[tree][leaves]
        if (loss := np.abs(trial[n_grown:]) @ counts[n_grown:]) < least:
            n_best, least = tree + 1, loss
        elif tree + 1 >= OVERRUN * n_best + PATIENCE:
            break
    return {
        "columns": columns[: tree + 1].astype(np.uint16),
        "thresholds": thresholds[: tree + 1].copy(),
        "values": values[: tree + 1].copy(),
    }


def predict_trees(model: dict, bins: np.ndarray) -> np.ndarray:
    """Send the rows down all trees at once. Node k has children 2k and 2k + 1."""
    n_trees, n_leaves = model["values"].shape
    roots = n_leaves * np.arange(n_trees)[:, None]
    total = np.zeros(bins.shape[1])
    for rows in row_blocks(len(total), n_trees, 2**15):
        block = np.ascontiguousarray(bins[:, rows])
        starts = model["columns"].astype(np.intp) * block.shape[1]
        nodes, places = np.ones((n_trees, 1), np.intp), np.arange(block.shape[1])
        for _ in range(n_leaves.bit_length() - 1):
            index = roots + nodes
            found = block.take(starts.take(index) + places)
            nodes = 2 * nodes + (found > model["thresholds"].take(index))
        total[rows] = model["values"].take(nodes + (roots - n_leaves)).sum(0, float)
    return total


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
    bins: np.ndarray, rows: np.ndarray, sums: np.ndarray, depth: int
) -> tuple[np.ndarray, ...]:
    """Each node's column, last bin on the left and gain on `rows`; all rows' leaves.

    `sums` holds gradients as real parts and counts as imaginary ones, so that one pass
    adds up both.
    """
    n_columns, n_rows = bins.shape
    width = n_columns * N_BINS
    cells = bins.take(rows, axis=1) * np.intp(n_columns) + np.arange(n_columns)[:, None]
    sums = np.tile(sums[rows].astype(np.complex64), n_columns)
    columns, lasts = np.zeros((2, 2**depth), np.intp)
    gained = np.zeros(2**depth)
    nodes, places = np.zeros(n_rows, np.intp), np.arange(n_rows)
    for n_nodes in (2**k for k in range(depth)):
        histogram = np.zeros(n_nodes * width, np.complex64)
        np.add.at(histogram, (cells + nodes[rows] * width).ravel(), sums)
        sides = SIDES @ histogram.view(np.float32).reshape(n_nodes, N_BINS, -1)
        scores = sides[..., ::2] ** 2 / (sides[..., 1::2] + LEAF_PRIOR)
        gains = (scores[:, :N_BINS] + scores[:, N_BINS:]).reshape(n_nodes, -1)
        last, column = np.divmod(gains.argmax(axis=1), n_columns)
        level = slice(n_nodes, 2 * n_nodes)
        columns[level], lasts[level] = column, last
        gained[level] = gains.max(axis=1) - gains[:, -1]  # The last bin splits nothing.
        nodes = 2 * nodes + (bins.take((column * n_rows)[nodes] + places) > last[nodes])
    return columns, lasts, gained, nodes
