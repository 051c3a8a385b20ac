"""From a table's values to numbers with no gaps, and to codes of levels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import rankdata

from sklearn_lld._tables.levels import UNSEEN, fold_case, match_levels
from sklearn_lld._tables.numbers import read_amount
from sklearn_lld._tables.schema import Texts, Values
from sklearn_lld._tables.words import flag_words, learn_words
from sklearn_lld._utils.blocks import hash_rows, row_blocks

# A day, a week and a year, in seconds.
PERIODS = 86_400 * np.array([1, 7, 365.2425])
# An unknown value is replaced by this many training values in turn.
N_STAND_INS = 16
# With this many gaps in training, a new gap is read half as a gap, half as unknown.
TRUSTED_GAPS = 8
# The code of the levels that were seen once.
RARE = 0
# Standardised numbers are cut off here, to fit single precision.
LARGEST = 1e30


class Table(NamedTuple):
    """An encoded table.

    Attributes
    ----------
    numbers : float32 ndarray of shape (n_rows, n_numbers)
        Standardised measures, the phases of times, flags of gaps, and flags of words.
    codes : ndarray of shape (n_rows, n_categories)
    """

    numbers: np.ndarray
    codes: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Table":
        return Table(self.numbers[rows], self.codes[rows])

    def hashes(self) -> np.ndarray:
        return hash_rows(np.hstack(self))


@dataclass(frozen=True)
class Category:
    """The levels and words of a column.

    Attributes
    ----------
    levels : list of str
        Those seen twice, commonest first. Their codes start at 1.
    words : list of str
    for_unseen, for_gap : ndarray of shape (N_STAND_INS,)
        The codes that stand in for a new level, and for a missing one.
    """

    levels: list[str]
    words: list[str]
    for_unseen: np.ndarray
    for_gap: np.ndarray

    @classmethod
    def learn(cls, texts: Texts, folds: np.ndarray) -> Self:
        """`folds` says which fold tests each row."""
        counts = np.bincount(texts.rows, minlength=len(texts.names))
        seen = np.flatnonzero(counts)
        repeated = sorted(
            np.flatnonzero(counts > 1),
            key=lambda i: (-counts[i], fold_case(texts.names[i])),
        )
        codes = np.full(len(counts), RARE)
        codes[repeated] = np.arange(1, len(repeated) + 1)
        # Each level stands in for a new one equally, however many rows it has. But a
        # level within one fold, such as a group's own id, was new to the model that
        # was tested on it, so those errors cover new levels: it stands in as RARE.
        n_folds = folds.max() + 1
        tested_in = np.unique(texts.rows * n_folds + folds) // n_folds
        shared = np.bincount(tested_in, minlength=len(counts)) > 1
        unseen = _quantiles(np.sort((codes * shared)[seen]), N_STAND_INS)
        n_gaps = counts[0] if texts.names[0] == "" else 0
        n_kept = int(_n_kept(n_gaps))
        gap = np.r_[
            np.full(n_kept, codes[0]),
            _quantiles(np.sort(codes[texts.rows]), N_STAND_INS - n_kept),
        ]
        words = learn_words([texts.names[i] for i in seen])
        return cls([texts.names[i] for i in repeated], words, unseen, gap)

    def codes(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        """Each name's code, (n_names,), and its stand-ins, (n_names, N_STAND_INS)."""
        places = match_levels([*texts.names, ""], self.levels)
        places, gap = places[:-1], places[-1]
        stand_ins = np.where(
            (places == UNSEEN)[:, None], self.for_unseen, places[:, None] + 1
        )
        missing = np.array([not name.strip() for name in texts.names])
        if gap == UNSEEN or self.levels[gap] == "":
            stand_ins[missing | ((places == gap) & (gap != UNSEEN))] = self.for_gap
        return places + 1, stand_ins


@dataclass(frozen=True)
class Identifier:
    """A measure that may name things, so that a new value's size tells nothing.

    Attributes
    ----------
    measure : int
    seen : ndarray
        Its distinct training values, sorted.
    n_between, n_beyond : int
        How many of a new value's stand-ins replace it, if it lies between the seen
        values, or beyond them. The others keep it as a quantity.
    """

    measure: int
    seen: np.ndarray
    n_between: int
    n_beyond: int

    @classmethod
    def of_code(cls, measure: int, values: np.ndarray, y: np.ndarray) -> Self:
        """For digits given as text or as categories, which may be codes or amounts."""
        present = ~np.isnan(values)
        seen, index, counts = np.unique(
            values[present], return_inverse=True, return_counts=True
        )
        means = np.bincount(index, rankdata(y[present])) / counts
        # Von Neumann's ratio: 0 if neighbouring values have like labels, 1 if not.
        steps = np.sum(np.diff(means) ** 2) / 2
        roughness = min(steps / (len(means) * means.var() + 1e-9), 1)
        # Where new values are common, the folds have tested the model on them already.
        # This is the chance that none of four rows has a value of its own.
        surprise = np.mean(counts[index] > 1) ** 4
        n_beyond = N_STAND_INS * roughness
        return cls(measure, seen, round(n_beyond * surprise), round(n_beyond))

    def n_replaced(self, values: np.ndarray) -> np.ndarray:
        beyond = (values < self.seen[0]) | (values > self.seen[-1])
        n_if_new = np.where(beyond, self.n_beyond, self.n_between)
        return np.where(np.isin(values, self.seen), 0, n_if_new)


@dataclass(frozen=True)
class Encoder:
    """What training showed of a table's values.

    Attributes
    ----------
    is_time, has_gaps : ndarray of shape (n_measures,)
    centres, spreads : ndarray of shape (n_measures + 3 * n_times,)
    stand_ins : ndarray of shape (N_STAND_INS, n_measures)
        The values that stand in for a missing measure.
    categories : list of Category
    identifiers : list of Identifier
    """

    is_time: np.ndarray
    has_gaps: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    stand_ins: np.ndarray
    categories: list[Category]
    identifiers: list[Identifier]

    @classmethod
    def learn(
        cls,
        values: Values,
        is_time: np.ndarray,
        y: np.ndarray,
        folds: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`folds` says which fold tests each row, and `groups` whose it is."""
        measures = values.measures
        parts = [measures[:, block] for block in row_blocks(*measures.T.shape)]
        summaries = np.hstack(
            [*map(_summarise, parts), _summarise(_phases(measures, is_time))]
        )
        stand_ins = summaries[2:, : len(is_time)]
        # Shuffled, so that two unknown columns do not rise together.
        stand_ins = np.random.default_rng(0).permuted(stand_ins, axis=0)
        categories = [Category.learn(texts, folds) for texts in values.texts]
        has_gaps = np.isnan(measures).any(axis=0)
        identifiers = [
            Identifier.of_code(texts.measure, column, y)
            for texts in values.texts
            if texts.measure is not None
            and not np.isnan(column := measures[:, texts.measure]).all()
        ]
        if groups is not None:
            identifiers += _group_ids(measures, groups)
        centres, spreads = summaries[:2]
        return cls(
            is_time, has_gaps, centres, spreads, stand_ins, categories, identifiers
        )

    @property
    def n_codes(self) -> np.ndarray:
        return np.array([len(own.levels) + 1 for own in self.categories], np.intp)

    @property
    def phases(self) -> slice:
        """Which numbers say how far a time is into its day, week and year."""
        return slice(len(self.is_time), len(self.centres))

    @property
    def zeros(self) -> np.ndarray:
        """The standardised value at which each measure is 0."""
        return (-self.centres / self.spreads)[: len(self.is_time)]

    def encode(self, values: Values) -> Table:
        """Training rows, in which a gap is a value like any other."""
        codes = np.empty((len(values.measures), len(self.categories)), np.intp)
        for column, own, texts in zip(
            codes.T, self.categories, values.texts, strict=True
        ):
            column[:] = own.codes(texts)[0][texts.rows]
        return Table(self._numbers(values.measures, self._words(values)), codes)

    def encode_new(self, values: Values) -> tuple[Table, np.ndarray, np.ndarray]:
        """New rows, each once for every way to fill in its unknown values.

        Also returns the rising index of the row that each stands for, and its share.
        """
        measures, n_rows = values.measures, len(values.measures)
        pairs = list(zip(self.categories, values.texts, strict=True))
        of_texts = [own.codes(texts)[1] for own, texts in pairs]
        # For each cell, how many of its stand-ins replace it.
        n_replaced = np.isnan(measures) * np.int8(N_STAND_INS)
        for own in self.identifiers:
            column = n_replaced[:, own.measure]
            column[:] = np.maximum(column, own.n_replaced(measures[:, own.measure]))
        # Where training had many gaps, a gap's stand-ins are all gaps themselves.
        stays_gap = np.isnan(measures) & np.isnan(self.stand_ins).all(axis=0)
        replaced = (n_replaced > 0) & ~stays_gap
        unknown = replaced.any(axis=1)
        for stand_ins, texts in zip(of_texts, values.texts, strict=True):
            unknown |= (np.ptp(stand_ins, axis=1) > 0)[texts.rows]

        n_ways = np.where(unknown, N_STAND_INS, 1)
        rows = np.arange(n_rows).repeat(n_ways)
        turn = np.arange(len(rows)) - (n_ways.cumsum() - n_ways)[rows]
        codes = np.empty((len(rows), len(of_texts)), np.intp)
        for column, stand_ins, texts in zip(
            codes.T, of_texts, values.texts, strict=True
        ):
            column[:] = stand_ins[texts.rows[rows], turn]
        shares = 1 / n_ways[rows]
        if unknown.any():
            holed = replaced.any(axis=0)
            in_use = turn[:, None] < n_replaced[:, holed][rows]
            filled = np.where(in_use, self.stand_ins[:, holed][turn], -LARGEST)
            # Equal rows are predicted once.
            keys = hash_rows(np.c_[rows, codes, np.nan_to_num(filled, nan=LARGEST)])
            _, first, counts = np.unique(keys, return_index=True, return_counts=True)
            shares[first] *= counts
            first.sort()
            rows, turn = rows[first], turn[first]
            codes, shares = codes[first], shares[first]
            in_use = turn[:, None] < n_replaced[rows]
            measures = np.where(in_use, self.stand_ins[turn], measures[rows])
        numbers = self._numbers(measures, self._words(values)[rows])
        return Table(numbers, codes), rows, shares

    def _words(self, values: Values) -> np.ndarray:
        flags = [
            flag_words(texts.names, own.words)[texts.rows].toarray()
            for own, texts in zip(self.categories, values.texts, strict=True)
            if own.words
        ]
        return np.hstack([np.zeros((len(values.measures), 0), bool), *flags])

    def _numbers(self, measures: np.ndarray, words: np.ndarray) -> np.ndarray:
        n_scaled = len(self.centres)
        width = n_scaled + self.has_gaps.sum() + words.shape[1]
        # A table with nothing to measure gets a column of zeros.
        numbers = np.zeros((len(measures), max(width, 1)), np.float32)
        for rows in row_blocks(*numbers.shape):
            block = measures[rows]
            scaled = (
                np.c_[block, _phases(block, self.is_time)] - self.centres
            ) / self.spreads
            numbers[rows, :n_scaled] = np.nan_to_num(scaled.clip(-LARGEST, LARGEST))
            numbers[rows, n_scaled:width] = np.c_[
                np.isnan(block[:, self.has_gaps]), words[rows]
            ]
        return numbers


def _group_ids(measures: np.ndarray, groups: np.ndarray) -> list[Identifier]:
    """The measures that equal `groups`. The folds test new ids only between others."""
    names, first, index = np.unique(groups, return_index=True, return_inverse=True)
    amounts = [read_amount(name) for name in names.tolist()]
    ids = np.array([amount.value if amount else np.nan for amount in amounts])
    candidates = np.flatnonzero((measures[first] == ids[:, None]).all(axis=0)).tolist()
    return [
        Identifier(j, np.sort(ids), 0, N_STAND_INS)
        for j in candidates
        if np.array_equal(measures[:, j], ids[index])
    ]


def _phases(measures: np.ndarray, is_time: np.ndarray) -> np.ndarray:
    """How far each time is into its day, week and year."""
    return (measures[:, is_time, None] % PERIODS).reshape(len(measures), -1)


def _summarise(measures: np.ndarray) -> np.ndarray:
    """Each column's median, spread and then its stand-ins, as rows."""
    ordered = np.sort(measures, axis=0).astype(float)
    n_present = np.sum(~np.isnan(ordered), axis=0)

    def quantiles(levels: np.ndarray) -> np.ndarray:
        places = np.minimum(levels * n_present, n_present - 1).astype(int)
        return np.take_along_axis(ordered, places, axis=0)

    least, low, median, high, most = quantiles(
        np.array([[0], [0.02], [0.5], [0.98], [1]])
    )
    # Four deviations of a Gaussian, which a few wild values cannot widen.
    spread = np.where(high > low, high - low, most - least) / 4
    # A column that varies only by rounding is constant.
    varies = spread > 4 * np.finfo(measures.dtype).eps * np.abs(median)
    n_filled = N_STAND_INS - _n_kept(len(ordered) - n_present)
    levels = (np.arange(N_STAND_INS)[:, None] + 0.5) / np.maximum(n_filled, 0.5)
    stand_ins = np.where(levels < 1, quantiles(levels), np.nan)
    return np.vstack(
        [np.nan_to_num(median), np.where(varies, spread, np.inf), stand_ins]
    )


def _n_kept(n_gaps: np.ndarray | int) -> np.ndarray:
    """How many of a gap's stand-ins are gaps, which the model learns from many."""
    return np.round(N_STAND_INS * n_gaps**2 / (n_gaps**2 + TRUSTED_GAPS**2))


def _quantiles(ordered: np.ndarray, n: int) -> np.ndarray:
    """n evenly spaced quantiles of sorted values."""
    return ordered[((np.arange(n) + 0.5) * len(ordered) / max(n, 1)).astype(int)]
