"""How rows are compared: every kind of `metric` as one kind of distance."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gaussian.estimator import (
    GaussianCapacityEstimator,
    split_calibration,
)

# A name, a function, or a fitted estimator.
Metric: TypeAlias = str | Callable[[np.ndarray, np.ndarray], Any] | BaseEstimator

# Distances, in units of a typical one, that differ by no more than rounding.
TIE = 1e-12
# Pairs are read off the diagonals of squares this wide: few calls, and little waste.
TILE = 32


class Matcher:
    """Distances of a typical size of 1, lower for rows that are more alike.

    It takes its scale from a few probes and the templates of their own identities.
    """

    higher_is_match = False

    def __init__(self, probes: np.ndarray, mates: np.ndarray) -> None:
        self.scale = 1.0

    def combine(self, members: list[np.ndarray]) -> np.ndarray:
        """Make templates of the first, second, ... row of each."""
        return sum(members[1:], members[0]) / len(members)

    def enrol(self, templates: np.ndarray) -> np.ndarray:
        """Do once, row by row, the work that every search would repeat."""
        return templates

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        """Compare every probe with every enrolled template, (n_probes, n_enrolled)."""
        raise NotImplementedError

    def to_own_units(self, distances: np.ndarray) -> np.ndarray:
        """The values that the user's matcher gives at these distances."""
        return distances * (-self.scale if self.higher_is_match else self.scale)

    def paired(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Compare `probes[i]` with `templates[i]`, (n_probes,)."""
        enrolled = self.enrol(templates)
        tiles = row_blocks(len(probes), 1, TILE)
        return np.hstack(
            [self.distances(probes[i], enrolled[i]).diagonal() for i in tiles]
        )

    def floors(self, probes: np.ndarray) -> np.ndarray:
        """The distance of a perfect match to each probe, (n_probes,)."""
        return self.paired(probes, probes)


class Euclidean(Matcher):
    """Squared distances, each block of them from one matrix product."""

    def __init__(self, probes: np.ndarray, mates: np.ndarray) -> None:
        self.center = np.median(probes, axis=0)
        self.scale = typical_size(
            np.hypot.reduce(probes - self.center, axis=1, initial=0)
        )

    def enrol(self, templates: np.ndarray) -> np.ndarray:
        rows = self._standardize(templates)
        return np.c_[rows, np.vecdot(rows, rows), np.ones(len(rows))]

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        rows = self._standardize(probes)
        return np.c_[-2 * rows, np.ones(len(rows)), np.vecdot(rows, rows)] @ enrolled.T

    def paired(self, probes: np.ndarray, templates: np.ndarray) -> np.ndarray:
        steps = self._standardize(probes) - self._standardize(templates)
        return np.vecdot(steps, steps)

    def to_own_units(self, distances: np.ndarray) -> np.ndarray:
        # A threshold below 0 admits nobody, not even an exact copy.
        return np.sign(distances) * np.sqrt(np.abs(distances)) * self.scale

    def _standardize(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.center) / self.scale


class Cosine(Euclidean):
    """One minus the cosine, which is half the squared distance of unit vectors."""

    def __init__(self, probes: np.ndarray, mates: np.ndarray) -> None:
        super().__init__(_unit_length(probes), mates)

    def to_own_units(self, distances: np.ndarray) -> np.ndarray:
        return distances * self.scale**2 / 2

    def _standardize(self, rows: np.ndarray) -> np.ndarray:
        return super()._standardize(_unit_length(rows))


class Dot(Matcher):
    """The inner product."""

    higher_is_match = True

    def __init__(self, probes: np.ndarray, mates: np.ndarray) -> None:
        self.scale = typical_size(np.vecdot(probes, probes))

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        return (probes / -self.scale) @ enrolled.T


class Hamming(Matcher):
    """The share of bits that differ."""

    def combine(self, members: list[np.ndarray]) -> np.ndarray:
        # A binary index holds bits: the majority's, or in a tie the first row's.
        return (sum(members[1:], 1.5 * members[0]) > len(members) / 2 + 0.25) * 1.0

    def enrol(self, templates: np.ndarray) -> np.ndarray:
        return np.c_[1 - 2 * templates, templates.sum(axis=1)] / templates.shape[1]

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        return np.c_[probes, np.ones(len(probes))] @ enrolled.T


class Custom(Matcher):
    """A user's function, or a fitted estimator with `score_pairs`."""

    def __init__(self, probes: np.ndarray, mates: np.ndarray, metric: Any) -> None:
        if hasattr(metric, "score_pairs"):
            self.compare = getattr(
                metric, "score_matrix", _by_pairs(metric.score_pairs)
            )
        else:
            self.compare = _on_blocks(metric, probes)
        probes, mates = probes[: 4 * TILE], mates[: 4 * TILE]
        values = self._values(probes, mates)
        self.scale = typical_size(np.abs(values))
        self.higher_is_match = hasattr(metric, "score_pairs") or bool(
            np.mean(np.sign(values.diagonal()[:, None] - values)) > 0
        )

    def distances(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        scale = -self.scale if self.higher_is_match else self.scale
        return self._values(probes, enrolled) / scale

    def _values(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings():
            # The names were checked once, on the user's own table.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            values = np.asarray(self.compare(A, B), dtype=np.float64)
        if not np.isfinite(values).all():
            raise ValueError("metric returned NaN or infinity for a pair of rows of X.")
        return values


class Gaussian(Custom):
    """A capacity estimator's log ratios, before their calibration.

    That keeps their order, but squeezes the far tail that is to be extrapolated.
    """

    def __init__(self, probes: np.ndarray, mates: np.ndarray, metric: Any) -> None:
        raw, self.calibrate = split_calibration(metric, has_variances=probes.ndim == 3)
        super().__init__(probes, mates, raw)

    def to_own_units(self, distances: np.ndarray) -> np.ndarray:
        ratios = super().to_own_units(np.ravel(distances))
        return self.calibrate(ratios).reshape(np.shape(distances))


NAMED = {"euclidean": Euclidean, "cosine": Cosine, "dot": Dot, "hamming": Hamming}


def make_matcher(metric: Metric, probes: np.ndarray, mates: np.ndarray) -> Matcher:
    """The matcher for a valid `metric`, scaled to a few probes and their mates."""
    if isinstance(metric, str):
        return NAMED[metric](probes, mates)
    # A subclass may score in a way of its own.
    kind = Gaussian if type(metric) is GaussianCapacityEstimator else Custom
    return kind(probes, mates, metric)


def just_above(distances: np.ndarray) -> np.ndarray:
    """An ascending threshold for each distinct distance, safe from rounding."""
    distances = np.sort(distances)
    return distances[np.diff(distances, append=np.inf) > 2 * TIE] + TIE


def _on_blocks(function: Callable, rows: np.ndarray) -> Callable:
    """Make a function of two rows, or of two tables of them, give all their pairs."""
    # Lengths that differ from each other and from a row's tell the three forms apart.
    n = rows.shape[1] + 1
    A, B = (np.resize(rows, (size, *rows.shape[1:])) for size in (n, n + 1))
    if _result_shape(function, A[:2], B) == (2, n + 1):
        return function
    if _result_shape(function, A, B[1:]) == (n,):
        return _by_pairs(function)
    if np.ndim(function(A[0], B[1])):
        raise ValueError("metric must return one number for each pair of rows.")
    return lambda A, B: cdist(A, B, function)


def _result_shape(function: Callable, A: np.ndarray, B: np.ndarray) -> tuple | None:
    try:
        return np.shape(function(A, B))
    except Exception:  # It takes another form; if not, the call on two rows raises.
        return None


def _by_pairs(function: Callable) -> Callable:
    """Make a function of `A[i]` and `B[i]` give all pairs of A and B."""

    def compare(A: np.ndarray, B: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(A) * len(B), A[0].size)
        pairs = (np.divmod(np.arange(i.start, i.stop), len(B)) for i in blocks)
        return np.hstack([function(A[a], B[b]) for a, b in pairs]).reshape(len(A), -1)

    return compare


def typical_size(sizes: np.ndarray) -> float:
    """The median of those above 0, or else 1."""
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0


def _unit_length(rows: np.ndarray) -> np.ndarray:
    # Dividing by the largest value first keeps the squares from overflowing.
    tiny = np.finfo(np.float64).tiny
    rows = rows / np.abs(rows).max(axis=1, keepdims=True, initial=tiny)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
