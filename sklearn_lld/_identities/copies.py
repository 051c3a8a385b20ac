"""Rows that count as one observation: copies, and the rows of one occasion."""

import numpy as np

from sklearn_lld._identities.means import cache_blocks
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import mated_pairs, row_keys, some
from sklearn_lld._utils.blocks import row_blocks

# Rows this close, as a share of the noise, are one row computed or stored twice: in 16
# bits, or in single precision where distinct rows come that close by chance.
COPY_TOLERANCES = (0.02, 1e-5)


def independent_rows(
    X: np.ndarray, roles: Roles, among: np.ndarray | None = None
) -> np.ndarray:
    """Mask, (n,), that keeps one row of each occasion and no copies, `among` some rows.

    The mean of an occasion would be less noisy than the rows that are to be matched.
    """
    if among is None or among.all():
        keep = distinct_rows(X, roles.ids)
    else:
        keep = among.copy()
        keep[among] = distinct_rows(X[among], roles.ids[among])
    if roles.occasions is None:
        return keep
    rows = np.flatnonzero(keep)
    rows = rows[np.lexsort([row_keys(X)[rows], roles.occasions[rows]])]
    _, starts, sizes = np.unique(
        roles.occasions[rows], return_index=True, return_counts=True
    )
    # The middle one by value, so that the order of the rows does not count.
    return np.bincount(rows[starts + sizes // 2], minlength=len(X)) > 0


def distinct_rows(X: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Mask, (n,), that keeps the first of the copies of a row within one identity.

    Short or quiet discrete codes, and crowded rows of few dimensions, repeat by chance,
    though no more often than they nearly do, or than strangers' rows do. They are all
    kept, and so are rows without any noise.
    """
    keep = np.ones(len(X), dtype=bool)
    a, b = mated_pairs(ids)
    if not len(a):
        return keep
    # The largest difference but a tenth, since many of these pairs may be copies.
    noise = np.quantile(np.abs(X[a].astype(np.float64) - X[b]), 0.9, axis=0)
    counts = np.bincount(ids)
    for share in COPY_TOLERANCES:
        tolerance = share * noise
        # A few columns, at one read of memory a row, clear most real embeddings.
        if len(_first_copies(X[:, :8], ids, tolerance[:8])) == len(X):
            break
        first = _first_copies(X, ids, tolerance)
        shared = (X[a] == X[np.roll(b, 1)]).all(axis=1).mean() if len(a) > 1 else 0
        chance = shared + _near_miss_rate(X, ids, first, tolerance)
        # Twice the expected number of pairs, for the error of the sample.
        if len(X) - len(first) > chance * counts @ (counts - 1):
            return np.bincount(first, minlength=len(X)) > 0
    return keep


def _first_copies(X: np.ndarray, ids: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """The first of each set of an identity's rows that agree within `tolerance`."""
    # Copies are neighbours along a random direction. An identity spans little of a
    # unit there, so one sort by the fraction orders the rows within all identities.
    draws = np.random.default_rng(0).normal(0, 0.01, X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.ptp(some(X).astype(np.float64), axis=0)
        direction = draws / np.where(ranges > 0, ranges, np.inf)
        keys = np.hstack([X[rows] @ direction for rows in cache_blocks(X)])
        keys = ids + (keys + 0.5) % 1
        order = np.argsort(keys)
        # Only neighbours whose keys are close can be copies; 1e-6 is for rounding.
        apart = np.diff(keys[order]) > np.abs(direction) @ tolerance + 1e-6
        close = np.flatnonzero(~apart & (np.diff(ids[order]) == 0))
        starts = np.ones(len(X), dtype=bool)
        for block in row_blocks(len(close), X.shape[1]):
            i = close[block]
            steps = np.abs(X[order[i + 1]].astype(np.float64) - X[order[i]])
            starts[i + 1] = (steps > tolerance).any(axis=1)
    return np.minimum.reduceat(order, np.flatnonzero(starts))


def _near_miss_rate(
    X: np.ndarray, ids: np.ndarray, rows: np.ndarray, tolerance: np.ndarray
) -> float:
    """The share of mated pairs of `rows` that differ in one column, or by little."""
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    pairs = some(np.flatnonzero(np.diff(ids[rows]) == 0))
    if not len(pairs):
        return 1.0
    steps = np.abs(X[rows[pairs]].astype(np.float64) - X[rows[pairs + 1]])
    in_one_column = (steps > tolerance).sum(axis=1) == 1
    return np.mean(in_one_column | (steps <= 10 * tolerance).all(axis=1))
