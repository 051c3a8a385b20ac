"""Folds in which neither a row nor a copy of it is on both sides."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._labels.observations import Sample, count_observations
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld._utils.folds import Splits, weighted_splits
from sklearn_lld._utils.validation import unpack_rows

# An entry is a distinct row with its label. Where this share of all pairs of the two
# occurs, or there are so few, the rows may make a table of frequencies.
FULL, FEW = 0.8, 100
# Elsewhere, only an entry with this share of the weight is frequent.
FREQUENT = 0.05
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
    units : ndarray of shape (n_rows,)
        How many observations a weight of 1 stands for.
    is_full : bool
        Whether the rows make a table of frequencies.
    """

    rows: np.ndarray
    weights: np.ndarray
    roles: np.ndarray
    hashes: np.ndarray
    units: np.ndarray
    is_full: bool

    @property
    def counts(self) -> np.ndarray:
        # Rounded, so that equivalent weights give the very same counts.
        return (self.weights * self.units).astype(np.float32).astype(float)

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
            units=self.units[first],
        )


def make_folds(cv: Any, sample: Sample, points: np.ndarray, groups: Any) -> Folds:
    """Split a sample, of which `points` holds one label a row."""
    weights = sample.weights
    # Those of `sample` may change when rows are repeated.
    hashes = hash_rows(sample.X) + sample.hashes[:, 1]
    _, first, entries = np.unique(hashes, return_index=True, return_inverse=True)
    totals = np.bincount(entries, weights)
    dealt = groups is None and (cv is None or isinstance(cv, Integral))
    if dealt and cv is not None:  # Unlike KFold's, these folds suit sorted rows too.
        groups = entries
    # A splitter needs only the number of rows; the hash breaks ties between labels.
    X = hashes[:, None].astype(float)
    roles = _roles(weighted_splits(cv, X, points, groups, weights, entries), len(X))

    if not (is_full := _is_full(sample.hashes[first[totals > 0]])):
        # Trees could learn an entry by heart, so it counts once, however it came about.
        sample = sample._replace(hashes=np.c_[hashes, sample.hashes[:, 1]])
    counts, shares, *_ = count_observations(sample)
    units = np.divide(counts, weights, out=np.zeros(len(X)), where=weights > 0)
    # To hold out all of a frequent entry would change the problem, so folds share it.
    if is_full:  # Copies are one observation, and only independent draws can be shared.
        shared = np.bincount(entries, counts) / counts.sum() > 1.5 * shares[first]
    else:
        typical = np.median(totals[totals > 0])
        shared = totals > max(FREQUENT * totals.sum(), 5 * typical)
    shared &= dealt
    kept = np.flatnonzero(~shared[entries] & (weights > 0))
    rows = np.flatnonzero(shared[entries] & (weights > 0))
    first = rows[np.unique(entries[rows], return_index=True)[1]]
    pieces, piece_roles = _share(totals[shared], roles[first])

    rows = np.r_[kept, first.repeat(roles.shape[1])]
    weights, roles = np.r_[weights[kept], pieces], np.r_[roles[kept], piece_roles]
    used = (weights > 0) & roles.any(axis=1)
    rows = rows[used]
    return Folds(rows, weights[used], roles[used], hashes[rows], units[rows], is_full)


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


def _roles(splits: Splits, n_rows: int) -> np.ndarray:
    roles = np.zeros((n_rows, len(splits)), np.int8)
    for role, (train, test) in zip(roles.T, splits, strict=True):
        role[train] = TRAIN
        if role[test].any() or (roles[test] == TEST).any():
            raise ValueError(
                "cv must test a row at most once, and never train on it then."
            )
        role[test] = TEST
    return roles


def _is_full(entries: np.ndarray) -> bool:
    """Whether distinct hashes of (x, y) are few, or nearly all that there could be."""
    n_cells, n_labels = (len(np.unique(column)) for column in entries.T)
    return len(entries) <= FEW or len(entries) >= FULL * n_cells * n_labels


def _share(totals: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each weight into one piece a fold, whole if it is; also give their roles."""
    n_folds = roles.shape[1]
    pieces = totals[:, None].repeat(n_folds, axis=1) / n_folds
    if np.array_equal(totals, totals.round()):
        turns = (roles.argmax(axis=1)[:, None] - np.arange(n_folds) - 1) % n_folds
        pieces = (totals[:, None] + turns) // n_folds
    own = np.where(np.eye(n_folds), TEST, TRAIN).astype(np.int8)
    return pieces.ravel(), np.tile(own, (len(totals), 1))
