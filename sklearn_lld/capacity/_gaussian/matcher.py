"""Identification and verification under the two-covariance model.

Rows are in the model's coordinates: the noise is standard normal, and the centres
have mean zero and variances `signal`, (r,).
"""

from collections.abc import Iterator

import numpy as np

from sklearn_lld._utils.blocks import row_blocks

# Different-identity pairs are all used up to this many, and sampled beyond it.
MAX_PAIRS = 2**24
# Rows at once: enough for a fast matrix product, and few pairs computed in vain.
TILE = 256


def most_likely(
    Z: np.ndarray, means: np.ndarray, counts: np.ndarray, signal: np.ndarray
) -> np.ndarray:
    """Index of the identity with the highest predictive density at each row, (n,).

    The identities were seen `counts`, (k,), times with mean rows `means`, (k, r).
    """
    sizes, size_of = np.unique(counts, return_inverse=True)
    uncertainty = signal / (1 + sizes[:, None] * signal)
    precision = 1 / (1 + uncertainty)
    centers = means * (sizes[:, None] * uncertainty)[size_of]
    slopes = 2 * centers * precision[size_of]
    offsets = np.log(precision).sum(axis=1)[size_of] - np.vecdot(slopes, centers) / 2

    best = []
    # At least a few dozen rows at once, or a large gallery is read for each row.
    for rows in row_blocks(len(Z), min(len(means), 2**14)):
        scores = Z[rows] @ slopes.T
        scores += offsets
        scores -= (Z[rows] ** 2 @ precision.T)[:, size_of]
        best.append(scores.argmax(axis=1))
    return np.concatenate(best)


def paired_log_ratios(A: np.ndarray, B: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Log-likelihood ratio, same against different, of A[i] and B[i], (n,)."""
    cross = signal / (1 + 2 * signal)
    return _own_term(A, signal) + _own_term(B, signal) + (A * B) @ cross


def crossed_log_ratios(A: np.ndarray, B: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The same for every row of A with every row of B, (n_a, n_b)."""
    ratios = (A * (signal / (1 + 2 * signal))) @ B.T
    return ratios + _own_term(A, signal)[:, None] + _own_term(B, signal)


def cllr(
    Z: np.ndarray, ids: np.ndarray, weights: np.ndarray, signal: np.ndarray
) -> float:
    """Class-balanced log-loss of the ratio in bits; a pair weighs w_i · w_j."""
    n_rows = len(Z)
    if np.ptp(ids) == 0:
        strangers = np.random.default_rng(0).standard_normal((8 * TILE, len(signal)))
        Z = np.vstack([Z, strangers * np.sqrt(1 + signal)])
        ids = np.append(ids, np.full(len(strangers), -1))
        weights = np.append(weights, np.ones(len(strangers)))
        impostors = _tiles(np.arange(n_rows), np.arange(n_rows, len(Z)))
    else:
        impostors = _random_tiles(Z)
    own, cross = _own_term(Z, signal), signal / (1 + 2 * signal)

    losses = []
    for same, tiles in [(True, _identity_tiles(ids[:n_rows])), (False, impostors)]:
        loss = mass = 0.0
        for a, b in tiles:
            ratios = (Z[a] * cross) @ Z[b].T + own[a, None] + own[b]
            counted = ((ids[a, None] == ids[b]) == same) & (a[:, None] < b)
            pair_weights = np.outer(weights[a], weights[b])[counted]
            errors = -ratios[counted] if same else ratios[counted]
            loss += pair_weights @ np.logaddexp(0, errors)
            mass += pair_weights.sum()
        if mass:
            losses.append(loss / mass)
    return float(np.mean(losses) / np.log(2))


def _own_term(Z: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """The part of a pair's log ratio that depends on one row alone, (n,)."""
    square = signal / (1 + signal) * signal / (1 + 2 * signal)
    constant = np.sum(np.log1p(signal) - np.log1p(2 * signal) / 2)
    return (constant - np.einsum("ij,ij,j->i", Z, Z, square)) / 2


Tiles = Iterator[tuple[np.ndarray, np.ndarray]]


def _tiles(first: np.ndarray, second: np.ndarray) -> Tiles:
    """Cut all pairs of two sets of row numbers into blocks."""
    for rows in row_blocks(len(first), len(second)):
        yield first[rows], second


def _identity_tiles(ids: np.ndarray) -> Tiles:
    """Blocks that between them hold every pair of rows of one identity."""
    order = np.argsort(ids, kind="stable")
    ends = np.searchsorted(ids[order], ids[order], side="right")
    for rows in row_blocks(len(ids), 1, TILE):
        yield from _tiles(order[rows], order[rows.start : ends[rows.stop - 1]])


def _random_tiles(Z: np.ndarray) -> Tiles:
    """Blocks of all pairs inside random batches; a small Z is one batch."""
    by_value = np.argsort(np.vecdot(Z, Z))
    shuffled = np.random.default_rng(0).permutation(by_value)
    batch_size = max(TILE, MAX_PAIRS // len(Z))
    for batch in np.array_split(shuffled, -(-len(Z) // batch_size)):
        yield from _tiles(batch, batch)
