"""Folds that follow the observations: copies stay together, and draws are shuffled."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._labels.observations import Observations, Sample
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld._utils.folds import Splits, count_folds, weighted_splits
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
        What an outsized weight would add to the counts.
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
        """Let no fold train on the rows of a mask, and perhaps none test them."""
        kept = ~unwanted[:, None] | (still_tested & (self.roles == TEST))
        folds = self._replace(roles=self.roles * kept)
        usable = (folds.roles == TRAIN).any(axis=0) & (folds.roles == TEST).any(axis=0)
        folds = folds._replace(roles=folds.roles[:, usable])
        return folds.take(folds.roles.any(axis=1)) if usable.any() else self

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
        excess=observations.counts - counts,
        shares=sizes / counts.sum(),
        hashes=hashes,
        roles=np.zeros((len(ids), 1), np.int8),
    )
    dealt = groups is None and (cv is None or isinstance(cv, Integral))
    if dealt and observations.are_draws:
        return _shuffle_draws(folds.take(counts > 0), count_folds(cv, counts.sum()))
    if dealt:
        # The hash breaks ties between labels, whatever the order of the rows.
        X = hashes[:, None].astype(float)
    splits = weighted_splits(cv, X, points, groups, sample.weights, ids)
    roles = np.zeros((len(ids), len(splits)), np.int8)
    for role, (train, test) in zip(roles.T, splits, strict=True):
        role[train] = TRAIN
        if role[test].any() or (roles[test] == TEST).any():
            raise ValueError(
                "cv must test a row at most once, and never train on it then."
            )
        role[test] = TEST
    return folds._replace(roles=roles).take(roles.any(axis=1))


def fingerprints(X: Any) -> tuple[Any, int]:
    """Numbers that are equal where the rows of any X are, and how many are codes."""
    if sparse.issparse(X):
        return sparse.csr_array(X), 0
    X = unpack_rows(X)
    if isinstance(X, list | tuple):  # Its rows may be ragged, or long texts.
        rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in X]
    elif (cells := np.asarray(X)).dtype.kind in "biuf":
        return without_gaps(cells.reshape(len(cells), -1)), 0
    else:
        rows = cells.tolist()
    texts = np.array([repr(row) for row in rows], object)
    return np.unique(texts, return_inverse=True)[1][:, None], 1


def without_gaps(X: np.ndarray) -> np.ndarray:
    """Replace NaN, which differs even from itself, by a number that no table holds."""
    return np.nan_to_num(X, nan=-1.23e-30) if np.isnan(X).any() else X


def _shuffle_draws(folds: Folds, n_folds: int) -> Folds:
    """Send each draw to a fold at random; to hold out all its equals would mislead."""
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
    """So that equivalent weights give the very same counts."""
    return counts.astype(np.float32).astype(float)
