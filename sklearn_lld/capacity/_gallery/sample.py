"""The user's rows, checked and arranged by identity, without a copy of X."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import median_abs_deviation
from sklearn.utils import check_consistent_length, check_scalar

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.identities import (
    check_embeddings,
    distinct_rows,
    refuse_packed_bits,
)
from sklearn_lld._utils.unwrap import unwrap
from sklearn_lld._utils.validation import check_numbers, encode_ids
from sklearn_lld.capacity._gallery.matchers import NAMED, Metric, make_matcher

# Beyond this many identities, random groups of them share a weight in the bootstrap,
# which has the same variance and needs far less memory.
N_GROUPS = 2048
# Pairs that set a matcher's scale, which need only be of the right order.
N_PILOT = 256
# A far row spoils only its own trials, where it would move a whole covariance. So heavy
# tails pass here: a value must be this many times further out to be refused.
WILD_FACTOR = 5


class Pairs(NamedTuple):
    """Probes and their mates, with a probe's pairs side by side."""

    probe: np.ndarray  # (n_pairs,), positions of rows
    mate: np.ndarray  # (n_pairs,), positions of templates
    owner: np.ndarray  # (n_pairs,), their identity


class Sample:
    """Rows in a random order, identity by identity, and the matcher that compares them.

    The order depends on the values and on `rng`, not on names or on the order of X.
    A position counts rows in that order. The template at a position is the mean of
    `n_templates` rows from there on, going round within their identity. A sample made
    `like` another embedding of the same rows takes its order from that one's values.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        metric: Metric,
        n_templates: int,
        rng: np.random.Generator,
        like: "Sample | None" = None,
    ) -> None:
        check_scalar(n_templates, "n_templates", Integral, min_val=1)
        self.n_templates = n_templates
        steps, metric = unwrap(metric)
        for step in steps:
            X = step.transform(X)
        self.X = _check_rows(X, metric)
        names, ids = encode_ids(y, "y")
        check_consistent_length(self.X, ids)
        # Of means and variances, the means.
        points = self.X[..., 0] if self.X.ndim == 3 else self.X
        if isinstance(metric, str) and metric != "hamming":
            refuse_packed_bits(points, ids)
        check_embeddings(points, names, ids, _tolerated_variances(self.X))
        used = distinct_rows(points, ids)
        used &= _check_counts(np.bincount(ids, used), n_templates)[ids]

        self.keys: np.ndarray = _project(points) if like is None else like.keys
        self.order, places = _shuffle(self.keys, ids, used, rng)
        places, self.ids, self.counts = np.unique(
            places, return_inverse=True, return_counts=True
        )
        self.groups = places % N_GROUPS
        self.n_groups = min(len(names), N_GROUPS)
        self.starts = self.counts.cumsum() - self.counts

        pilot = self.starts[self.counts > n_templates][:N_PILOT]
        self.matcher = make_matcher(metric, self.rows(pilot), self.templates(pilot + 1))

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """The rows at these positions, in double precision."""
        return self.X[self.order[positions]].astype(np.float64)

    def templates(self, positions: np.ndarray) -> np.ndarray:
        """The templates at these positions."""
        start, count = (
            self.starts[self.ids[positions]],
            self.counts[self.ids[positions]],
        )
        total = self.rows(positions)
        for step in range(1, self.n_templates):
            total += self.rows(start + (positions - start + step) % count)
        return total / self.n_templates

    def enrol(self, positions: np.ndarray) -> np.ndarray:
        """The templates at these positions, ready for the matcher's searches."""
        shape = self.matcher.enrol(self.templates(positions[:1])).shape[1:]
        enrolled = np.empty((len(positions), *shape))
        for block in row_blocks(len(positions), self.X[0].size):
            enrolled[block] = self.matcher.enrol(self.templates(positions[block]))
        return enrolled

    def compare(
        self, probes: np.ndarray, mates: np.ndarray | None = None
    ) -> np.ndarray:
        """Distance from each probe to its mate's template, or else to itself."""
        distances = np.empty(len(probes))
        for block in row_blocks(len(probes), self.X[0].size):
            rows = self.rows(probes[block])
            others = rows if mates is None else self.templates(mates[block])
            distances[block] = self.matcher.paired(rows, others)
        return distances

    def draw_pairs(self, max_pairs: int) -> Pairs:
        """Each row with each template of its identity that leaves it out.

        If there are more than `max_pairs`, the identities get equal shares of those.
        """
        check_scalar(max_pairs, "max_pairs", Integral, min_val=1)
        n_mates = self.counts - self.n_templates
        taken = share_out(self.counts * n_mates, max_pairs)
        owner = np.repeat(np.arange(len(taken)), taken)
        # Each row is a probe once before any is twice.
        step, probe = np.divmod(count_up(taken), self.counts[owner])
        mate = (probe + 1 + step) % self.counts[owner]
        probe, mate = probe + self.starts[owner], mate + self.starts[owner]
        order = np.argsort(probe, kind="stable")
        return Pairs(probe[order], mate[order], owner[order])

    def bootstrap(self, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
        """Weights of the groups, (1 + n_resamples, n_groups): even, then at random."""
        check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
        random = rng.exponential(size=(n_resamples, self.n_groups))
        return np.vstack([np.ones(self.n_groups), random])


def share_out(available: np.ndarray, total: int) -> np.ndarray:
    """Take everything, or else equal shares of `total`, from the first if too few."""
    if available.sum() <= total:
        return available
    takers = np.cumsum(available > 0)
    return np.minimum(available, max(1, total // takers[-1])) * (takers <= total)


def count_up(counts: np.ndarray) -> np.ndarray:
    """0, 1, ..., count - 1 for each count in turn."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _check_rows(X: Any, metric: Any) -> np.ndarray:
    is_estimator = hasattr(metric, "score_pairs")
    if not (is_estimator or callable(metric) or str(metric) in NAMED):
        raise ValueError(
            f"metric must be one of {tuple(NAMED)}, a callable, or a fitted estimator "
            f"or pipeline that ends in score_pairs; got {metric!r}."
        )
    rows = check_numbers(X, allow_nd=True, input_name="X")
    if rows.shape[2:] not in [(), (2,)]:
        raise ValueError(
            "X must have shape (n_samples, n_features), or (n_samples, n_features, 2) "
            f"for means and variances; got {rows.shape}."
        )
    if rows.ndim == 3 and not is_estimator:
        rows = rows[..., 0]
    if is_estimator:  # Let it check that it is fitted, and to these columns.
        first = X[:1] if hasattr(X, "columns") else rows[:1].astype(np.float64)
        metric.score_pairs(first, first)
    if metric == "cosine" and not rows.any(axis=1).all():
        zero = rows.any(axis=1).argmin()
        raise ValueError(f"Row {zero} of X is zero, so it has no cosine distance.")
    return _bits(rows) if metric == "hamming" else rows


def _tolerated_variances(X: np.ndarray) -> np.ndarray:
    """The variance of each value, (n, d), against which it is judged wild."""
    if X.ndim == 3:
        return X[..., 1]
    few = X[np.random.default_rng(0).integers(len(X), size=N_PILOT)].astype(np.float64)
    return np.broadcast_to((WILD_FACTOR * median_abs_deviation(few)) ** 2, X.shape)


def _bits(rows: np.ndarray) -> np.ndarray:
    """Booleans, from any two values or from bytes that hold eight bits each."""
    low, high = rows.min(), rows.max()
    if ((rows == low) | (rows == high)).all():
        return rows == high
    # A list or a CSV file loses the type of bytes, and some libraries sign them.
    if (rows % 1).any() or not (0 <= low <= high <= 255 or -128 <= low <= high <= 127):
        raise ValueError(
            'metric="hamming" needs bits (booleans, 0 and 1, or -1 and 1) or bytes '
            f"from np.packbits; X has other values, from {low:.3g} to {high:.3g}. "
            "For longer words, pass X.view(np.uint8)."
        )
    return np.unpackbits(rows.astype(np.int16).astype(np.uint8), axis=1).view(bool)


def _check_counts(counts: np.ndarray, n_templates: int) -> np.ndarray:
    """Mask of the identities that have enough rows to be enrolled."""
    if n_templates > 1 and counts.max() <= n_templates:
        raise ValueError(
            f"n_templates={n_templates} needs an identity with {n_templates + 1} "
            f"distinct rows, one of them the probe; the largest has {counts.max():.0f}."
        )
    enough = counts >= n_templates
    if enough.sum() < 2 or counts.max() < 2:
        raise ValueError(
            f"Matching needs at least 2 identities that can enrol n_templates="
            f"{n_templates} rows, one of them with {n_templates + 1} rows; y has "
            f"{enough.sum()} in {counts[enough].sum():.0f} distinct rows."
        )
    return enough


def _project(X: np.ndarray) -> np.ndarray:
    """One number for each row, whose order no change of origin or unit moves."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    blocks = (np.ascontiguousarray(X[i], np.float64) for i in row_blocks(*X.shape))
    return np.hstack([np.vecdot(block, direction) for block in blocks])


def _shuffle(
    keys: np.ndarray, ids: np.ndarray, used: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of the used rows in a random order by identity, and each one's place."""
    lowest, highest = np.full((2, ids.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, ids, keys)
    np.maximum.at(highest, ids, keys)
    by_value = np.lexsort([np.bincount(ids, used * keys), highest, lowest])
    places = np.argsort(rng.permutation(by_value))[ids]
    rows = np.flatnonzero(used)
    rows = rng.permutation(rows[np.lexsort([places[rows], keys[rows]])])
    rows = rows[np.argsort(places[rows], kind="stable")]
    return rows, places[rows]
