"""The user's X and metric, checked: rows to compare by their numbers, not copied."""

from typing import Any

import numpy as np

from sklearn_lld._identities.audit import check_identities
from sklearn_lld._identities.copies import distinct_rows
from sklearn_lld._identities.packed import refuse_packed_bits
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import mated_pairs, row_keys
from sklearn_lld._identities.values import WILD
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.unwrap import unwrap
from sklearn_lld._utils.validation import check_numbers
from sklearn_lld.capacity._gallery.known import warn_if_known
from sklearn_lld.capacity._gallery.matchers import NAMED, Matcher, Metric, make_matcher
from sklearn_lld.capacity._gallery.precomputed import (
    PRECOMPUTED,
    Precomputed,
    looks_precomputed,
)

# Pairs that set a matcher's scale, which need only be of the right order.
N_PILOT = 256
# A far row spoils only its own trials, where it would move a whole covariance. So heavy
# tails pass here: a value must be this many times further out to be suspect.
WILD_FACTOR = 5


class Embeddings:
    """Rows, whose they are, and the matcher that compares them.

    Attributes
    ----------
    X : ndarray of shape (n, d) or (n, d, 2)
        What the matcher takes. With a precomputed metric, each row's place in that.
    points : ndarray of shape (n, d) or None
        The rows without any variances; None with a precomputed metric.
    variances : ndarray of shape (n, d) or None
        Those variances.
    """

    def __init__(
        self, X: Any, roles: Roles, metric: Metric, allow_zeros: bool = False
    ) -> None:
        self.roles = roles
        steps, self.metric = unwrap(metric)
        for step in steps:
            X = step.transform(X)
        self.points = self.variances = None
        self.matcher: Matcher
        if isinstance(metric, str) and metric in PRECOMPUTED:
            self.matcher = Precomputed(X, roles, PRECOMPUTED[metric])
            self.X = self.matcher.places[:, None]
            return
        self.X = _read_rows(X, len(roles.ids), self.metric)
        if self.metric == "cosine" and not (allow_zeros or self.X.any(axis=1).all()):
            zero = self.X.any(axis=1).argmin()
            raise ValueError(f"Row {zero} of X is zero, so it has no cosine distance.")
        self.points = self.X
        if self.X.ndim == 3:
            self.points, self.variances = self.X[..., 0], self.X[..., 1]
        probes, mates = (rows[:N_PILOT] for rows in mated_pairs(roles.ids))
        if not len(probes):
            raise ValueError(
                "Matching needs at least 2 identities, one of them with 2 rows; each "
                "in y has only one."
            )
        self.matcher = make_matcher(self.metric, self.take(probes), self.take(mates))

    @property
    def comparable(self) -> Roles:
        """The roles for the checks, which compare any two rows that they can."""
        if isinstance(self.matcher, Precomputed) and not self.matcher.is_full:
            return self.roles
        return self.roles._replace(enrolled=None)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The rows with these numbers, in double precision."""
        return self.X[rows].astype(np.float64)

    def compare(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Distances between rows, (n_probes, n_templates)."""
        enrolled = self.matcher.enrol(self.take(templates))
        return self.matcher.distances(self.take(probes), enrolled)

    def floors(self, rows: np.ndarray) -> np.ndarray:
        """The distance of a perfect match to each row, (n_rows,)."""
        blocks = row_blocks(len(rows), self.X[0].size)
        return np.hstack([self.matcher.floors(self.take(rows[i])) for i in blocks])

    def distinct(self) -> np.ndarray:
        """Mask, (n,), without copies. A probe that copies a template is dropped."""
        if isinstance(self.matcher, Precomputed):
            return self.matcher.distinct()
        assert self.points is not None
        keep = distinct_rows(self.points, self.roles.ids)
        if self.roles.enrolled is not None and not keep.all():
            order = np.argsort(self.roles.can_search, kind="stable")
            keep[order] = distinct_rows(self.points[order], self.roles.ids[order])
        return keep

    def keys(self) -> np.ndarray:
        """One number for each row, (n,), that follows from its values alone."""
        if isinstance(self.matcher, Precomputed):
            return self.matcher.keys()
        assert self.points is not None
        return row_keys(self.points)

    def refuse_other_forms(self) -> None:
        """Refuse packed bits, or a table of scores, that are given as coordinates."""
        if self.points is None:
            return
        if isinstance(self.metric, str):
            refuse_packed_bits(self.points, self.roles.ids)
        if looks_precomputed(self.points):
            raise ValueError(
                "X is square, and looks like distances or scores between its rows. "
                'Pass metric="precomputed" for distances, or "precomputed_similarity" '
                "for scores. If these are embeddings, pass check_rows=False."
            )

    def check(self, used: np.ndarray) -> None:
        """Raise on unmistakable faults in the `used` rows, and warn of likely ones."""
        self.refuse_other_forms()
        check_identities(
            self.points, self.comparable, used, self.variances, self, WILD_FACTOR * WILD
        )
        if self.points is not None:
            warn_if_known(self.metric, self.points, self.roles.ids)


def _read_rows(X: Any, n_rows: int, metric: Any) -> np.ndarray:
    is_estimator = hasattr(metric, "score_pairs")
    if not (is_estimator or callable(metric) or str(metric) in NAMED):
        raise ValueError(
            f"metric must be one of {(*NAMED, *PRECOMPUTED)}, a callable, or a fitted "
            f"estimator or pipeline that ends in score_pairs; got {metric!r}."
        )
    rows = check_numbers(X, allow_nd=True, input_name="X")
    if len(rows) != n_rows:
        hint = ' For a table of scores, pass metric="precomputed_similarity".'
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(rows)} and {n_rows}."
            + hint * (sum(rows.shape) == n_rows)
        )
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
    return _bits(rows) if metric == "hamming" else rows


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
