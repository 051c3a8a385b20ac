"""What the student learns: a teacher's embeddings, or the centres of identities."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_consistent_length

from sklearn_lld._utils.identities import identity_means
from sklearn_lld._utils.validation import check_numbers, encode_ids
from sklearn_lld.neural._training import arrays

# In fewer dimensions, rows are neighbours by chance. Among more rows, the search is
# slow, and training sees each row too seldom to memorise it.
MIN_NEIGHBOR_DIMENSIONS = 4
MAX_NEIGHBOR_ROWS = 20_000


class Targets(NamedTuple):
    """The k rows that have a target."""

    rows: np.ndarray  # (k,), indices into X
    y: np.ndarray  # (k, m)
    groups: np.ndarray  # (k,), from 0 in order of appearance
    within: np.ndarray | None = None  # (m,), pooled variance about the identity means

    @property
    def noise(self) -> np.ndarray:
        """The variance of the targets themselves, (k, m)."""
        if self.within is None:
            return np.zeros_like(self.y)
        return self.within / (np.bincount(self.groups)[self.groups, None] - 1)


def fit_targets(X: np.ndarray, y: Any, groups: Any) -> Targets:
    """The targets to fit, in the groups to hold out whole."""
    if _holds_identities(y):
        targets = identity_targets(X, y)
    else:
        targets = teacher_targets(y, len(X))
        groups = _neighbor_groups(targets.y) if groups is None else groups
        _, ids = encode_ids(groups, "groups")
        check_consistent_length(X, ids)
        targets = targets._replace(groups=_number_by_appearance(ids))
    if not targets.groups.any():
        raise ValueError(
            "Only one class of rows can be used: it takes two groups, or two "
            "identities with several rows each, to hold one out."
        )
    return targets


def _holds_identities(y: Any) -> bool:
    """Whether y is 1-d, or a single column of integers or strings."""
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if values.ndim != 2 or values.shape[1] != 1:
        return values.ndim < 2
    if values.dtype == object:
        kinds = set(map(type, values.flat))
        return str in kinds or all(issubclass(kind, Integral) for kind in kinds)
    return values.dtype.kind in "biuSU"


def teacher_targets(y: Any, n_samples: int, n_outputs: int | None = None) -> Targets:
    """Check a teacher's embeddings, (n_samples, n_outputs)."""
    y = check_numbers(y, dtype=np.float64, order="C", input_name="y")
    if y.shape != (expected := (n_samples, n_outputs or y.shape[1])):
        raise ValueError(f"y has shape {y.shape}, expected {expected}.")
    rows = np.arange(n_samples)
    return Targets(rows, y, rows)


def identity_targets(X: np.ndarray, y: Any) -> Targets:
    """The centre of each row's identity without it; rows that are alone get none."""
    if X.ndim != 2:
        raise ValueError(
            "With identities as y, X must hold embeddings, (n_samples, n_features). To "
            "learn from images, pass a teacher's embeddings as y."
        )
    distinct, ids = encode_ids(y, "y")
    if distinct.dtype.kind == "f" and (distinct % 1).any():
        raise ValueError(
            "Unknown label type: a 1-d y is read as identities, but holds non-integer "
            "numbers. For one continuous target, pass y.reshape(-1, 1)."
        )
    check_consistent_length(X, ids)
    rows = np.flatnonzero(np.bincount(ids)[ids] > 1)
    if not len(rows):
        raise ValueError(
            "No identity in y has more than one sample, so the noise of a row cannot "
            "be measured. If y is a target to predict, pass it as floats of shape "
            "(n_samples, 1)."
        )
    ids = _number_by_appearance(ids[rows])
    counts = np.bincount(ids)[:, None]
    X = arrays.as_double(X[rows])
    means = identity_means(X, ids)[ids]
    deviations = X - means
    within = np.einsum("ij,ij->j", deviations, deviations) / (len(X) - len(counts))
    return Targets(rows, means - deviations / (counts[ids] - 1), ids, within)


def _neighbor_groups(y: np.ndarray) -> np.ndarray:
    """Tie each row of y, (n, m), to its nearest, which is often of its identity.

    A held-out row whose twin is trained on would make the student look too sure.
    """
    rows = np.arange(len(y))
    if y.shape[1] < MIN_NEIGHBOR_DIMENSIONS or len(y) > MAX_NEIGHBOR_ROWS:
        return rows
    y = arrays.standardize(y, *arrays.location_and_scale(y, "y"))
    ties = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(y).kneighbors_graph()
    groups = connected_components(ties, directed=False)[1]
    # A large group is a class or a hub, and too much to hold out at once.
    return np.where(np.bincount(groups)[groups] > len(y) / 20, -1 - rows, groups)


def _number_by_appearance(ids: np.ndarray) -> np.ndarray:
    """Renumber from 0 in an order that is the same for integers and strings."""
    _, first_rows, codes = np.unique(ids, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[codes]
