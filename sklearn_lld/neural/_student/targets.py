"""What the student learns: a teacher's embeddings, or the centres of identities."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import digamma, polygamma
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_consistent_length

from sklearn_lld._identities.audit import check_identities, enforce, faults
from sklearn_lld._identities.copies import independent_rows
from sklearn_lld._identities.means import identity_means, size_limit
from sklearn_lld._identities.roles import Roles, read_roles
from sklearn_lld._utils.validation import check_numbers, encode_ids, unpack_rows
from sklearn_lld.neural._training import arrays

# A teacher with fewer columns gives ordinary regression targets, not embeddings: its
# rows are near each other by chance, and a row of zeros is no fault.
MIN_EMBEDDING_SIZE = 4
# Groups are not guessed among more rows than this: the search would be slow, and
# training sees each row too seldom to memorise it.
MAX_NEIGHBOR_ROWS = 20_000
MIN_CHECKED_ROWS = 20  # Among fewer, coincidences cannot be told from faults.
MIN_RELATIVE_NOISE = 1e-4  # Discrete rows may tie, and 0 has no logarithm.


class StudentTargets(NamedTuple):
    """The k rows that have a target."""

    rows: np.ndarray  # (k,), indices into X
    y: np.ndarray  # (k, m)
    groups: np.ndarray  # (k,), from 0 without gaps
    n_averaged: np.ndarray | None = None  # (k,), rows behind each centre, by noise
    within: np.ndarray | None = None  # (m,), pooled variance about the identity means

    @property
    def noise(self) -> np.ndarray:
        """The variance of the targets themselves, (k, m)."""
        if self.within is None or self.n_averaged is None:
            return np.zeros_like(self.y)
        return self.within / self.n_averaged[:, None]


def fit_targets(
    X: np.ndarray, y: Any, groups: Any, teacher: Any, occasions: Any, check_rows: bool
) -> StudentTargets:
    """The targets to fit, in the groups to hold out whole.

    X is checked already. The other arguments are the user's own, as the student and its
    `fit` document them.
    """
    if teacher is None and _holds_identities(y):
        roles, rows = _rows_with_mates(X, y, occasions)
        if check_rows and len(rows) >= MIN_CHECKED_ROWS:
            check_identities(X, roles, np.bincount(rows, minlength=len(X)) > 0)
        targets = _limit_identities(_centers(X, roles, rows, fitting=True))
    else:
        if teacher is None:
            targets, y = teacher_targets(y, len(X), "y"), None
        elif y is None or _holds_identities(y):
            targets = teacher_targets(teacher, len(X), "teacher")
        else:
            raise ValueError("With teacher given, y must hold identities or be None.")
        known = _teacher_roles(targets.y, y, occasions, check_rows)
        targets = targets._replace(groups=_held_out_together(targets.y, known, groups))
    if not targets.groups.any():
        raise ValueError(
            "Only one class of rows can be used: it takes two groups, or two "
            "identities with several rows each, to hold one out."
        )
    return targets


def score_targets(
    X: np.ndarray, y: Any, teacher: Any, occasions: Any, within: Any, n_outputs: int
) -> StudentTargets:
    """The targets of new rows X, from the user's `y`, `teacher` and `occasions`.

    `within`, (n_outputs,), is the variance within identities that the fit measured, or
    None if it imitated a teacher.
    """
    if within is not None:
        if teacher is not None:
            raise ValueError("teacher is given, but the student was fitted without.")
        targets = _centers(X, *_rows_with_mates(X, y, occasions))
        return targets._replace(within=within)
    if teacher is not None:
        return teacher_targets(teacher, len(X), "teacher", n_outputs)
    if _holds_identities(y):
        raise ValueError(
            "The student was fitted to a teacher, so score needs its embeddings, as y "
            "or as teacher. Cross-validation passes teacher on with metadata routing."
        )
    return teacher_targets(y, len(X), "y", n_outputs)


def _holds_identities(y: Any) -> bool:
    """Whether y is 1-d, a single column of integers or strings, or tuples of those."""
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    if isinstance(first := next(iter(y), None) if np.iterable(y) else None, tuple):
        return not any(isinstance(part, float | np.floating) for part in first)
    values = np.asarray(unpack_rows(y))
    if values.ndim != 2 or values.shape[1] != 1:
        return values.ndim < 2
    if values.dtype == object:
        kinds = set(map(type, values.flat))
        return str in kinds or all(issubclass(kind, Integral) for kind in kinds)
    return values.dtype.kind in "biuSU"


def teacher_targets(
    y: Any, n_samples: int, name: str, n_outputs: int = 0
) -> StudentTargets:
    """Check a teacher's embeddings, (n_samples, n_outputs)."""
    y = check_numbers(y, dtype=np.float64, order="C", input_name=name)
    if y.shape != (expected := (n_samples, n_outputs or y.shape[1])):
        raise ValueError(f"{name} has shape {y.shape}, expected {expected}.")
    rows = np.arange(n_samples)
    return StudentTargets(rows, y, rows)


def _rows_with_mates(X: np.ndarray, y: Any, occasions: Any) -> tuple[Roles, np.ndarray]:
    """The identities, and the rows that are neither repeats nor alone in theirs."""
    if X.ndim != 2:
        raise ValueError(
            "With identities as y, X must hold embeddings, (n_samples, n_features). To "
            "learn from images, also pass a teacher's embeddings as teacher."
        )
    roles = read_roles(y, occasions=occasions)
    if roles.names.dtype.kind == "f" and (roles.names % 1).any():
        raise ValueError(
            "Unknown label type: a 1-d y is read as identities, but holds non-integer "
            "numbers. For one continuous target, pass y.reshape(-1, 1)."
        )
    check_consistent_length(X, roles.ids)
    rows = np.flatnonzero(independent_rows(X, roles))
    rows = rows[np.bincount(roles.ids[rows])[roles.ids[rows]] > 1]
    if not len(rows):
        raise ValueError(
            "No identity in y has more than one sample or occasion, so the noise of a "
            "row cannot be measured. If y is a target to predict, pass it as floats of "
            "shape (n_samples, 1)."
        )
    return roles, rows


def _centers(
    X: np.ndarray, roles: Roles, rows: np.ndarray, fitting: bool = False
) -> StudentTargets:
    """For each of `rows`, the mean of the others of its identity among them."""
    ids = _number_by_appearance(roles.ids[rows])
    X, n_others = arrays.as_double(X[rows]), np.bincount(ids)[ids] - 1
    means = identity_means(X, ids)[ids]
    deviations = X - means
    weights = np.minimum(1, size_limit(np.bincount(ids)) / (n_others + 1))
    within = np.einsum("i,ij,ij->j", weights, deviations, deviations)
    within /= np.sum(weights * n_others / (n_others + 1))
    centers = means - deviations / n_others[:, None]
    if fitting:
        n_others = n_others / _relative_noise(deviations, ids, within)
    return StudentTargets(rows, centers, ids, n_others, within)


def _relative_noise(deviations: np.ndarray, ids: np.ndarray, within: np.ndarray) -> Any:
    """How noisy each row's mates are, (k,), as a multiple of the pooled variance.

    Taking the pooled one for a quiet identity would leave its rows no variance at all.
    The logarithms are shrunk by the share of their spread that chance explains.
    """
    n, varies = np.bincount(ids)[ids], within > 0
    if not varies.any():
        return 1.0
    squares = (deviations[:, varies] ** 2 / within[varies]).mean(axis=1)
    # The scatter of the mates alone; but a single mate has none, so the row counts too.
    sums = np.bincount(ids, squares)[ids] - (n > 2) * squares * n / (n - 1)
    dof = np.maximum(n - 2, 1)
    shape = dof * varies.sum() / 2  # Of the gamma distribution that chance gives.
    logs = np.log(np.maximum(sums / dof, MIN_RELATIVE_NOISE) * shape) - digamma(shape)
    chance = polygamma(1, shape)
    real = max(logs.var() - chance.mean(), 0)
    ratios = np.exp((logs - logs.mean()) * real / (real + chance))
    # In few dimensions, that scatter of a pair is nearly the very error whose variance
    # is to be learnt, so pairs get the pooled variance.
    return np.where(
        (n > 2) | (varies.sum() >= MIN_EMBEDDING_SIZE), ratios / ratios.mean(), 1.0
    )


def _limit_identities(targets: StudentTargets) -> StudentTargets:
    """Keep a sample of each outsized identity's rows; its centre still rests on all."""
    rows, y, ids, n_others, within = targets
    shuffled = np.random.default_rng(0).permutation(len(ids))
    order = shuffled[ids[shuffled].argsort(kind="stable")]
    place = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    kept = np.sort(order[place < size_limit(np.bincount(ids))])
    return StudentTargets(
        rows[kept], y[kept], ids[kept], np.asarray(n_others)[kept], within
    )


def _teacher_roles(
    embeddings: np.ndarray, y: Any, occasions: Any, check_rows: bool
) -> Roles | None:
    """The identities behind a teacher's embeddings, if given, and a check of those."""
    if y is None and occasions is not None:
        raise ValueError("occasions needs identities in y, and embeddings as teacher.")
    roles = None if y is None else read_roles(y, occasions=occasions)
    if roles is not None:
        check_consistent_length(embeddings, roles.ids)
    are_embeddings = roles is not None or embeddings.shape[1] >= MIN_EMBEDDING_SIZE
    if check_rows and are_embeddings and len(embeddings) >= MIN_CHECKED_ROWS:
        prefix = "In the teacher's embeddings (X here): "
        found = faults(embeddings, roles)
        enforce(each._replace(message=prefix + each.message) for each in found)
    return roles


def _held_out_together(y: np.ndarray, roles: Roles | None, groups: Any) -> np.ndarray:
    """Group a teacher's rows y as given, or else by identity, or else by a guess."""
    if groups is not None:
        codes = encode_ids(groups, "groups")[1]
        check_consistent_length(y, codes)
    else:
        codes = _neighbor_groups(y) if roles is None else roles.ids
    return _number_by_appearance(codes)


def _neighbor_groups(y: np.ndarray) -> np.ndarray:
    """Tie each row of y, (n, m), to its nearest, which is often of its identity.

    A held-out row whose twin is trained on would make the student look too sure.
    """
    rows = np.arange(len(y))
    if y.shape[1] < MIN_EMBEDDING_SIZE or len(y) > MAX_NEIGHBOR_ROWS:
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
