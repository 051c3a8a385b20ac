"""Cllr: the log-loss of a matcher over pairs of rows, in time linear in the rows."""

from collections.abc import Iterator

import numpy as np

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gaussian.calibration import log_loss
from sklearn_lld.capacity._gaussian.matcher import LikelihoodRatio, Projected

# Rows are paired inside random batches. Those of non-mated pairs hold about this many
# ordered pairs in all, so up to 4,096 rows are one batch.
MAX_PAIRS = 2**24
# A batch this large sets each row's loss to within a few percent.
BATCH = 512
# Rows at once: enough for a fast matrix product, and few pairs computed in vain.
TILE = 64

Tiles = Iterator[tuple[slice, slice]]


def cllr(
    matcher: LikelihoodRatio, rows: Projected, ids: np.ndarray, weights: np.ndarray
) -> float:
    """Class-balanced log-loss of the ratios in bits; a pair weighs w_i · w_j."""
    # Sorted by value before the shuffle, so that names and row order do not matter.
    order = np.argsort(np.vecdot(rows.Z, rows.Z))
    order = np.random.default_rng(0).permutation(order)
    losses = [_non_mated_loss(matcher, rows.take(order), ids[order], weights[order])]

    order = order[np.argsort(ids[order], kind="stable")]
    rows, ids, weights = rows.take(order), ids[order], weights[order]
    counts, starts = np.bincount(ids)[ids], np.searchsorted(ids, ids)
    batches = starts + _cut(np.arange(len(ids)) - starts, counts, BATCH)
    # The pairs of a batch stand for all the pairs of its rows.
    sampled = np.maximum(np.bincount(batches)[batches] - 1, 1)
    weights = weights * np.sqrt((counts - 1) / sampled)
    losses.append(_mean_loss(matcher, rows, batches, weights, _tiles(batches), True))
    return float(np.mean([loss for loss in losses if loss is not None]))


def _non_mated_loss(
    matcher: LikelihoodRatio, rows: Projected, ids: np.ndarray, weights: np.ndarray
) -> float | None:
    n_rows = len(ids)
    # Pairs with their own variances cost many times as much.
    size = max(BATCH // 2, MAX_PAIRS // n_rows // (1 if rows.noise is None else 8))
    if np.ptp(ids):
        tiles = _tiles(_cut(np.arange(n_rows), n_rows, size))
        return _mean_loss(matcher, rows, ids, weights, tiles, False)

    # A lone identity meets strangers drawn from the fitted population.
    shape = min(size, 4 * BATCH), len(matcher.signal)
    draws = np.random.default_rng(0).standard_normal(shape)
    strangers = Projected(draws * np.sqrt(1 + matcher.signal))
    losses = [
        log_loss(-matcher.log_ratios(rows.take(block), strangers, True)).mean(axis=1)
        for block in row_blocks(n_rows, len(draws))
    ]
    return np.average(np.concatenate(losses), weights=weights)


def _mean_loss(
    matcher: LikelihoodRatio,
    rows: Projected,
    ids: np.ndarray,
    weights: np.ndarray,
    tiles: Tiles,
    mated: bool,
) -> float | None:
    """The mean loss of the `mated` or the non-mated pairs in `tiles`; None if none.

    Two `rows` are mated if their `ids`, (n,), are equal. A pair weighs the product of
    its `weights`, (n,).
    """
    loss = mass = 0.0
    for a, b in tiles:
        ratios = matcher.log_ratios(rows.take(a), rows.take(b), crossed=True)
        counted = np.triu((ids[a, None] == ids[b]) == mated, 1)
        loss += (
            weights[a] @ (log_loss(ratios if mated else -ratios) * counted) @ weights[b]
        )
        mass += weights[a] @ counted @ weights[b]
    return loss / mass if mass else None


def _cut(places: np.ndarray, total: np.ndarray | int, most: int) -> np.ndarray:
    """The batch of each place among `total`, in equal batches of at most `most`."""
    return places * -(-total // most) // total


def _tiles(batches: np.ndarray) -> Tiles:
    """Blocks whose upper triangles hold each pair of a batch; `batches` is sorted."""
    ends = np.searchsorted(batches, batches, side="right")
    for rows in row_blocks(len(batches), 1, TILE):
        yield rows, slice(rows.start, ends[rows.stop - 1])
