"""Folds in which neither a row nor a copy of it is on both sides."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._labels.observations import Sample, count_observations
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld._utils.folds import Splits, weighted_splits
from sklearn_lld._utils.validation import unpack_rows

# Equal rows that are so many independent draws, or one for every so many distinct
# rows, are shared among the folds: to hold them all out would change the problem.
MANY_DRAWS, ROWS_PER_DRAW = 20, 50
TRAIN, TEST = 1, 2


class Folds(NamedTuple):
    """Rows of X, what each weighs, and the part that it plays in each fold.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
    weights : ndarray of shape (n_rows,)
    roles : ndarray of shape (n_rows, n_folds)
        `TRAIN`, `TEST`, or 0 for neither.
    hashes : ndarray of shape (n_rows,)
        Equal for rows with equal features and labels.
    unit : float
        How many observations a weight of 1 stands for.
    """

    rows: np.ndarray
    weights: np.ndarray
    roles: np.ndarray
    hashes: np.ndarray
    unit: float

    @property
    def counts(self) -> np.ndarray:
        # Rounded, so that equivalent weights give the very same counts.
        return (self.weights * self.unit).astype(np.float32).astype(float)

    @property
    def splits(self) -> Splits:
        """Positions in `rows`."""
        return [
            (np.flatnonzero(role == TRAIN), np.flatnonzero(role == TEST))
            for role in self.roles.T
        ]

    def merged(self) -> Self:
        """Equal rows of one fold as a single row, in an order that X has no say in."""
        keys = self.hashes + hash_rows(self.roles, seed=2)
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        return self._replace(
            rows=self.rows[first],
            weights=np.bincount(index, self.weights),
            roles=self.roles[first],
            hashes=self.hashes[first],
        )


def make_folds(cv: Any, sample: Sample, points: np.ndarray, groups: Any) -> Folds:
    """Split a sample, of which `points` holds one label a row."""
    weights = sample.weights
    # Those of `sample` may change when rows are repeated.
    hashes = hash_rows(sample.X) + hash_rows(sample.y.reshape(len(weights), -1), seed=1)
    counts, shares, _ = count_observations(sample)
    entries = np.unique(hashes, return_inverse=True)[1]
    dealt = groups is None and (cv is None or isinstance(cv, Integral))
    if dealt and cv is not None:  # Unlike KFold's, these folds suit sorted rows too.
        groups = entries
    # A splitter needs only the number of rows; the hash breaks ties between labels.
    X = hashes[:, None].astype(float)
    splits = weighted_splits(cv, X, points, groups, weights, entries)
    roles = np.zeros((len(weights), len(splits)), np.int8)
    for role, (train, test) in zip(roles.T, splits, strict=True):
        if np.intersect1d(train, test).size or (roles[test] == TEST).any():
            raise ValueError(
                "cv must test a row at most once, and never train on it then."
            )
        role[train], role[test] = TRAIN, TEST

    totals = np.bincount(entries, weights)
    unit = counts.sum() / weights.sum()
    draws = (totals[entries] / weights.sum() / np.maximum(shares, 1e-300)).round(6)
    many = np.clip(np.count_nonzero(totals) / ROWS_PER_DRAW, 2, MANY_DRAWS)
    shared = dealt & (draws >= many)
    kept = np.flatnonzero(~shared)
    first = np.flatnonzero(shared)[np.unique(entries[shared], return_index=True)[1]]
    pieces, piece_roles = _share(
        totals[entries[first]], roles[first].argmax(1), len(splits)
    )

    rows = np.r_[kept, first.repeat(len(splits))]
    weights, roles = np.r_[weights[kept], pieces], np.r_[roles[kept], piece_roles]
    used = (weights > 0) & roles.any(axis=1)
    return Folds(rows[used], weights[used], roles[used], hashes[rows[used]], unit)


def fingerprints(X: Any) -> Any:
    """A numeric matrix whose rows are equal where those of any X are."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    X = unpack_rows(X)
    if isinstance(X, list | tuple):  # Its rows may be ragged, or long texts.
        rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in X]
    elif (cells := np.asarray(X)).dtype.kind in "biuf":
        return without_gaps(cells.reshape(len(cells), -1))
    else:
        rows = cells.tolist()
    texts = np.array([repr(row) for row in rows], object)
    return np.unique(texts, return_inverse=True)[1][:, None]


def without_gaps(X: np.ndarray) -> np.ndarray:
    """Replace NaN, which differs even from itself, by a number that no table holds."""
    return np.nan_to_num(X, nan=-1.23e-30) if np.isnan(X).any() else X


def _share(
    totals: np.ndarray, starts: np.ndarray, n_folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cut each weight into one piece a fold, whole if it is; also give their roles."""
    turns = (starts[:, None] - np.arange(n_folds) - 1) % n_folds
    whole = np.array_equal(totals, totals.round())
    pieces = (totals[:, None] + turns * whole) / n_folds
    roles = np.where(np.eye(n_folds), TEST, TRAIN).astype(np.int8)
    pieces = np.floor(pieces) if whole else pieces
    return pieces.ravel(), np.tile(roles, (len(totals), 1))
