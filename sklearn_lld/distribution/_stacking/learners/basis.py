"""Describe a table's columns as curves and flags, for linear fits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_lld._tables.encoding import Table

# Enough ramps for a curve with two bends; the trees supply finer detail.
N_RAMPS = 6
# A fit is cubic in its columns, so a table gets at most so many ramps and flags.
MAX_RAMPS, MAX_FLAGS = 600, 400
# Beyond this many standard deviations, a value hardly grows any more.
LINEAR_RANGE = 3
# Enough rows to place a knot, or the edge of a bin.
QUANTILE_ROWS = 4000


@dataclass(frozen=True)
class Basis:
    """Numbers as they are, ramps between their quantiles, and flags of common levels.

    Attributes
    ----------
    numbers : ndarray of shape (n_numbers,)
        The numbers of the table that are used.
    ramped, starts, ends : ndarray of shape (n_ramps,)
        Each ramp's place in `numbers`, and where it rises from 0 to 1.
    n_flags : ndarray of shape (n_categories,)
        How many levels of each category have a flag, commonest first.
    """

    numbers: np.ndarray
    ramped: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    n_flags: np.ndarray

    @classmethod
    def learn(cls, table: Table, numbers: np.ndarray) -> Self:
        step = 1 + len(table.codes) // QUANTILE_ROWS
        ordered = np.sort(squash(table.numbers[::step, numbers]), axis=0)
        steps = np.diff(ordered, axis=0, prepend=np.float32(-np.inf)) > 0
        n_values = steps.sum(axis=0)
        # No more ramps in all than there are rows.
        allowed = min(MAX_RAMPS, len(ordered)) // max(np.sum(n_values > 2), 1)
        places = _knot_places(len(ordered), min(N_RAMPS, allowed))
        # A few values, such as months or codes, each get a knot.
        is_knot = steps & (n_values <= min(2 * N_RAMPS, allowed + 1))
        is_knot[places] = True
        columns, rows = np.nonzero(is_knot.T & (n_values > 2)[:, None] & (allowed > 1))
        knots = ordered[rows, columns]
        rises = (np.diff(knots) > 0) & (np.diff(columns) == 0)
        starts, ends = knots[:-1][rises], knots[1:][rises]
        return cls(numbers, columns[1:][rises], starts, ends, count_flags(table.codes))

    @property
    def sources(self) -> np.ndarray:
        """The column behind each function: first the numbers, then the categories."""
        columns = np.arange(len(self.numbers) + len(self.n_flags))
        numbers, categories = np.split(columns, [len(self.numbers)])
        return np.r_[numbers, self.ramped, categories.repeat(self.n_flags)]

    def expand(self, table: Table) -> np.ndarray:
        """The value of each function; float32 of shape (n_rows, n_functions)."""
        numbers = squash(table.numbers.T[self.numbers])
        curves = ramps(numbers[self.ramped], self.starts[:, None], self.ends[:, None])
        return np.vstack([numbers, curves, flags(table.codes, self.n_flags).T]).T


def count_flags(codes: np.ndarray) -> np.ndarray:
    """How many levels of each category are among the commonest of the table."""
    # Codes are in order of frequency in the whole table, and so nearly in these rows.
    sizes = [np.minimum.accumulate(np.bincount(own)[1:].clip(1)) for own in codes.T]
    ordered = np.sort(np.concatenate([[0], *sizes]))[::-1]
    too_rare = ordered[min(MAX_FLAGS, len(ordered) - 1)]
    return np.array([np.sum(own > too_rare) for own in sizes], np.intp)


def flags(codes: np.ndarray, n_flags: np.ndarray) -> np.ndarray:
    """Whether each row has each of the first levels; shape (n_rows, n_flags.sum())."""
    each = [
        own == np.arange(1, n + 1)[:, None]
        for own, n in zip(codes.T, n_flags, strict=True)
    ]
    return np.vstack([np.zeros((0, len(codes)), bool), *each]).T


def learn_knots(values: np.ndarray) -> np.ndarray:
    """Distinct quantiles, the outer ones just inside the range."""
    return np.unique(np.sort(values)[_knot_places(len(values), N_RAMPS)])


def ramps(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1 between each start and end."""
    return np.clip((values - starts) / (ends - starts), 0, 1)


def squash(standard: np.ndarray) -> np.ndarray:
    """Draw in the far ones among standardised values, keeping their order."""
    inside = standard.clip(-LINEAR_RANGE, LINEAR_RANGE)
    far = inside != standard
    inside[far] += np.arcsinh(np.arcsinh(standard[far] - inside[far]))
    return inside


def _knot_places(n_rows: int, n_ramps: int) -> np.ndarray:
    return (np.linspace(0.005, 0.995, n_ramps + 1) * n_rows).astype(int)
