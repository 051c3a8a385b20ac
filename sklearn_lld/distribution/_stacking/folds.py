"""Folds that follow the observations: copies stay together, and draws are shuffled."""

from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._labels.observations import Observations, Sample
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld._utils.folds import Splits, count_folds, iter_weighted_splits
from sklearn_lld._utils.validation import unpack_rows

TRAIN, TEST = 1, 2


class Folds(NamedTuple):
    """Rows of X, what each amounts to, and the part that it plays in each fold.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        Positions in X. Draws of one row appear once for each fold that tests some.
    weights, counts : ndarray of shape (n_rows,)
        As the user gave them, and in independent observations.
    excess : ndarray of shape (n_rows,)
        What was cut from the counts of a very common row; see `Recurring`.
    shares : ndarray of shape (n_rows,)
        The share of all counts that one observation of the row holds.
    hashes : ndarray of shape (n_rows,)
        Equal for rows with equal features and labels.
    roles : ndarray of shape (n_rows, n_folds)
        `TRAIN`, `TEST`, or 0 for neither.
    """

    rows: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    excess: np.ndarray
    shares: np.ndarray
    hashes: np.ndarray
    roles: np.ndarray

    @property
    def splits(self) -> Splits:
        """Positions in `rows`."""
        return [
            (np.flatnonzero(role == TRAIN), np.flatnonzero(role == TEST))
            for role in self.roles.T
        ]

    @property
    def look_forward(self) -> bool:
        """Whether no two folds train on each other's test rows, as in time order."""
        trains_on = (self.roles.T == TRAIN) @ (self.roles == TEST)
        return not (trains_on & trains_on.T).any()

    def take(self, index: Any) -> Self:
        return type(self)(*(part[index] for part in self))

    def without(self, unwanted: np.ndarray, still_tested: bool) -> Self:
        """Let no fold train on the `unwanted` rows, unless that leaves no fold."""
        kept = ~unwanted[:, None] | (still_tested & (self.roles == TEST))
        folds = self._replace(roles=self.roles * kept)
        usable = (folds.roles == TRAIN).any(axis=0) & (folds.roles == TEST).any(axis=0)
        folds = folds._replace(roles=folds.roles[:, usable])
        dropped = unwanted & ~folds.roles.any(axis=1)
        return folds.take(~dropped) if usable.any() else self

    def merged(self) -> Self:
        """Equal rows of one fold as one row, ordered by what they hold."""
        keys = self.hashes + hash_rows(self.roles, seed=2)
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        return self.take(first)._replace(
            weights=np.bincount(index, self.weights),
            counts=_rounded(np.bincount(index, self.counts)),
            excess=np.bincount(index, self.excess),
        )


def make_folds(
    cv: Any,
    X: Any,
    points: np.ndarray,
    groups: Any,
    sample: Sample,
    observations: Observations,
) -> Folds:
    """Split the rows that have weight.

    Parameters
    ----------
    cv, X, groups
        As the user gave them.
    points : ndarray of shape (n_samples,)
        One label a row.
    sample : Sample
        With numbers that stand for the rows of X.
    observations : Observations
        What those rows amount to.
    """
    counts, ids = observations.evidence, observations.ids
    # The sample's own hashes may leave out columns, and so change when rows repeat.
    hashes = hash_rows(sample.X) + sample.hashes[:, 1]
    sizes = (
        np.ones(len(ids)) if observations.are_draws else np.bincount(ids, counts)[ids]
    )
    folds = Folds(
        rows=np.arange(len(ids)),
        weights=sample.weights,
        counts=counts,
        excess=(observations.counts - counts) * _may_recur(sample, ids),
        shares=sizes / counts.sum(),
        hashes=hashes,
        roles=np.zeros((len(ids), 1), np.int8),
    )
    dealt = groups is None and (cv is None or isinstance(cv, Integral))
    if dealt and observations.are_draws:
        return _shuffle_draws(folds.take(counts > 0), count_folds(cv, counts.sum()))
    if dealt:
        # Rows are dealt in the order of their labels, with ties broken by this hash.
        X = hashes[:, None].astype(float)
    splits = list(iter_weighted_splits(cv, X, points, groups, sample.weights, ids))
    roles = np.zeros((len(ids), len(splits)), np.int8)
    for role, (train, test) in zip(roles.T, splits, strict=True):
        role[train] = TRAIN
        if role[test].any() or (roles[test] == TEST).any():
            raise ValueError(
                "cv must test a row at most once, and never train on it then."
            )
        role[test] = TEST
    folds = folds._replace(roles=roles)
    # In time order the last fit takes all rows, also those before a sliding window.
    return folds.take(sample.weights > 0 if folds.look_forward else roles.any(axis=1))


def _may_recur(sample: Sample, ids: np.ndarray) -> np.ndarray:
    """False for a lone row whose features others share: its weight is no repetition."""
    features = np.unique(sample.hashes[:, 0], return_inverse=True)[1]
    return (np.bincount(ids)[ids] > 1) | (np.bincount(features)[features] == 1)


def fingerprints(X: Any) -> tuple[Any, int]:
    """Numbers that are equal where the cells of any X are, and how many are codes."""
    if sparse.issparse(X):
        return sparse.csr_array(X), 0
    X = unpack_rows(X)
    if not isinstance(X, list | tuple):
        cells = np.asarray(X)
        cells = cells.reshape(len(cells), -1)
    elif all(_is_row(row) and len(row) == len(X[0]) > 0 for row in X):
        cells = np.array([np.fromiter(row, object) for row in X])
    else:  # Texts, ragged rows or other objects, each of which is one cell.
        cells = np.fromiter(X, object)[:, None]
    if cells.dtype.kind in "biuf":
        return without_gaps(cells), 0
    numbers, codes = [], []
    for column in cells.T:
        if all(isinstance(cell, Real) for cell in column):
            numbers.append(without_gaps(column.astype(float)))
        else:  # An array's own repr leaves out its middle.
            texts = [repr(c.tolist() if hasattr(c, "tolist") else c) for c in column]
            codes.append(np.array(list(map(_checksum, texts)), float))
    return np.column_stack(numbers + codes), len(codes)


def _checksum(text: str) -> int:
    """The same in every process, and short enough for a float to hold."""
    return int.from_bytes(blake2b(text.encode(), digest_size=6).digest())


def _is_row(row: Any) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", None) == 1


def without_gaps(X: np.ndarray) -> np.ndarray:
    """Replace NaN, which differs even from itself, by a number that no table holds."""
    return np.nan_to_num(X, nan=-1.23e-30) if np.isnan(X).any() else X


def _shuffle_draws(folds: Folds, n_folds: int) -> Folds:
    """Send each draw to a fold at random.

    Were equal draws held out together, each would be predicted from only the other
    labels of its category.
    """
    entries, rng = folds.merged(), np.random.default_rng(0)
    draws = entries.counts.round().astype(np.int64)
    pieces = rng.multinomial(draws, np.full(n_folds, 1 / n_folds))
    index, fold = pieces.nonzero()
    counts, tests = pieces[index, fold].astype(float), fold[:, None] == np.unique(fold)
    entries = entries.take(index)
    return entries._replace(
        weights=entries.weights * counts / entries.counts,
        counts=counts,
        roles=np.where(tests, TEST, TRAIN).astype(np.int8),
    )


def _rounded(counts: np.ndarray) -> np.ndarray:
    """Drop the last digits, in which rescaled or reordered weights would differ."""
    return counts.astype(np.float32).astype(float)
