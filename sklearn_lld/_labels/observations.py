"""How much a sample knows: its distinct observations, not its rows or weights.

Survey weights, oversampling and careless joins repeat a row without adding to it. Those
are *copies*. But rows of a few yes/no columns repeat by chance, as independent *draws*.
This module alone tells them apart, and every fit and fold follows it. An *entry* is a
distinct pair of features and label. The scale of the weights never matters.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import hash_rows

# Equal rows are draws once chance would repeat this share of them.
MIN_CHANCE = 0.05
# A column with at most this many values is read as categories, not as a measurement.
MAX_CASES = 12
# Where the data cannot tell, a weight above this many draws is taken for a survey's.
MAX_REPEATS = 5
# Copies under other ids agree in a column if this share of the likely pairs do.
MIN_AGREEMENT = 0.9
# Outsized weights are cut to leave this many observations, enough for a 90% interval.
MIN_OBSERVATIONS = 30


class Sample(NamedTuple):
    """Checked training data, with a hash of each row of X and of y."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray  # (n_samples, 2)

    @classmethod
    def of(cls, X: Any, y: np.ndarray, weights: np.ndarray) -> Self:
        # A few columns tell most rows apart, at a fraction of the cost.
        of_X = hash_rows(X[:, :4])
        if not np.diff(np.sort(of_X)).all():
            of_X = hash_rows(X)
        return cls(X, y, weights, np.c_[of_X, hash_rows(y.reshape(len(y), -1), seed=1)])

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in self))


class Observations(NamedTuple):
    """What each row amounts to; the arrays have shape (n_samples,).

    Attributes
    ----------
    counts : ndarray
        In proportion to the weights, but for outsized ones.
    shares : ndarray
        The share of all counts that one observation of the row holds, copies included.
    ids : ndarray
        Equal for copies of one observation, and from 0 without gaps.
    evidence : ndarray
        The counts, less what an outsized weight adds to them. These sum to the
        effective sample size.
    are_draws : bool
        Whether each count is that many independent draws, which folds may share.
    """

    counts: np.ndarray
    shares: np.ndarray
    ids: np.ndarray
    evidence: np.ndarray
    are_draws: bool = False


def count_observations(sample: Sample, n_categories: int = 0) -> Observations:
    """Tell copies from draws. The last `n_categories` columns of X are codes."""
    X, _, weights, hashes = sample
    weights = weights / weights.max()
    entries = _Entries.of(hashes[:, 0], hashes[:, 1], weights)
    if (ids := _copies_under_other_ids(sample, entries, n_categories)) is not None:
        return _weigh(ids, weights)
    # With every entry once and at one weight, both readings agree.
    if entries.is_plain or not entries.repeat_by_chance(X, n_categories):
        return _weigh(entries.ids, weights)
    rows = np.arange(len(weights))
    if unit := _weight_of_a_draw(entries, weights):
        counts = np.round(weights / unit, 6)
        return Observations(
            counts, np.full(len(rows), 1 / counts.sum()), rows, counts, True
        )
    return _weigh(rows, weights)


class _Entries(NamedTuple):
    """Each row's entry; then one value for each entry that has weight."""

    ids: np.ndarray
    first_rows: np.ndarray
    weights: np.ndarray
    cells: np.ndarray  # Equal for equal features.
    labels: np.ndarray  # Equal for equal labels.
    is_aggregated: bool  # Whether no entry has two rows.

    @classmethod
    def of(cls, of_X: np.ndarray, of_y: np.ndarray, weights: np.ndarray) -> Self:
        _, first, ids = np.unique(of_X + of_y, return_index=True, return_inverse=True)
        totals = np.bincount(ids, weights)
        first, totals = first[totals > 0], totals[totals > 0]
        cells, labels = (
            np.unique(h[first], return_inverse=True)[1] for h in (of_X, of_y)
        )
        return cls(
            ids, first, totals, cells, labels, len(first) == np.count_nonzero(weights)
        )

    @property
    def is_plain(self) -> bool:
        return self.is_aggregated and not np.ptp(self.weights)

    @property
    def has_holes(self) -> bool:
        """Whether some features have several labels, and some pairs never occur."""
        n_cells, n_labels = self.cells.max() + 1, self.labels.max() + 1
        return bool(n_cells < len(self.cells) < n_cells * n_labels)

    def some_rows(self) -> np.ndarray:
        """A random sample, which holds about 200 pairs if all entries are in pairs."""
        return self.first_rows[: int(20 * len(self.first_rows) ** 0.5)]

    def repeat_by_chance(self, X: Any, n_categories: int) -> bool:
        """Whether independent rows would often agree in both features and label."""
        shares = self.weights / self.weights.sum()
        n_rivals = np.bincount(self.cells)[self.cells] - 1
        # Each other label of an entry's features was a chance to draw its label again,
        # which is as likely as the label is common among other features.
        elsewhere = 1 - np.bincount(self.cells, shares)[self.cells]
        alike = np.bincount(self.labels, shares)[self.labels] - shares
        frequency = (alike + 1e-9) / (elsewhere + 1e-9)
        if shares @ np.minimum(n_rivals * frequency, 1) > MIN_CHANCE:
            return True
        # Without noise, nearly all possible features occur, each with one label. Rows
        # placed at random leave at most 1 / e of the places with exactly one.
        alone = np.mean(n_rivals == 0)
        return alone > 0.5 and self._is_crowded(X, n_categories, 0.5 / alone)

    def _is_crowded(self, X: Any, n_categories: int, share: float) -> bool:
        """Whether entries fill `share` of all rows that their columns could form."""
        some, first_code = X[self.some_rows()], X.shape[1] - n_categories
        used = np.unique(some.indices) if sparse.issparse(X) else range(X.shape[1])
        some = some.tocsc() if sparse.issparse(X) else some
        expected = np.full(some.shape[0], float(len(self.cells)))
        for j in used:
            column = some[:, [j]].toarray()[:, 0] if sparse.issparse(X) else some[:, j]
            _, index, sizes = np.unique(column, return_inverse=True, return_counts=True)
            # A measurement's value may come again only if it has already.
            is_measured = j < first_code and len(sizes) > MAX_CASES
            expected *= (sizes[index] - is_measured) / len(column)
            if np.minimum(expected, 1).mean() < share:
                return False
        return True


def _copies_under_other_ids(
    sample: Sample, entries: _Entries, n_categories: int
) -> np.ndarray | None:
    """Ids of copies that differ only in columns that never repeat, and in a batch."""
    X, _, weights, hashes = sample
    n_entries = len(entries.first_rows)
    if sparse.issparse(X) or entries.labels.max() + 1 == n_entries:
        return None
    some = entries.some_rows()
    for shared, least_share in _columns_that_copies_share(X[some], hashes[some, 1]):
        kept, n_codes = X[:, shared], shared[X.shape[1] - n_categories :].sum()
        coarse = _Entries.of(hash_rows(kept), hashes[:, 1], weights)
        sizes = np.bincount(coarse.ids[entries.first_rows], minlength=len(weights))
        has_copies = sizes[sizes > 1].sum() > least_share * n_entries
        if has_copies and not coarse.repeat_by_chance(kept, n_codes):
            break
    else:
        return None
    # A very common row, such as an idle machine's, is a recurring state and no copy.
    is_state = sizes[coarse.ids] > n_entries**0.5
    ids = np.where(is_state, len(weights) + entries.ids, coarse.ids)
    return np.unique(ids, return_inverse=True)[1]


def _columns_that_copies_share(X: np.ndarray, labels: np.ndarray) -> list[tuple]:
    """Masks of columns to try, each with the share of rows that must then be copies."""
    ordered = np.sort(X, axis=0)
    n_repeats = np.sum(ordered[1:] == ordered[:-1], axis=0)
    repeats = n_repeats > 0
    if not repeats.any():
        return []
    # Rows with one label, and one value in the most varied column, are likely copies.
    varied = X[:, np.where(repeats, n_repeats, len(X)).argmin()]
    order = np.lexsort((varied, labels))
    is_pair = (np.diff(labels[order]) == 0) & (varied[order][1:] == varied[order][:-1])
    agreements = np.sum(X[order[1:][is_pair]] == X[order[:-1][is_pair]], axis=0)
    agrees = agreements > MIN_AGREEMENT * is_pair.sum()
    # Copies share most columns, not counting keys: whole numbers that never repeat.
    n_columns = np.sum(repeats | np.any(np.round(X) != X, axis=0))
    trials = [(repeats, 0.0)]
    # A table that was loaded twice may also have a column for the batch. Where rows
    # differ in more, or only some agree, they are repeated measurements.
    if np.sum(agrees != repeats) == 1:
        trials.insert(0, (agrees, MIN_AGREEMENT))
    return [(m, share) for m, share in trials if n_columns <= 2 * m.sum() < 2 * len(m)]


def _weight_of_a_draw(entries: _Entries, weights: np.ndarray) -> float | None:
    """What one draw weighs, if the weights count draws and are no survey's."""
    weights = weights[weights > 0]
    if (
        not entries.is_aggregated
        and weights.max() > MAX_REPEATS * 1.001 * weights.min()
    ):
        return None
    # In a table with holes, the lightest entries were drawn once, whatever their rows.
    for parts in [entries.weights] * entries.has_holes + [weights]:
        multiples = parts / parts.min()
        if np.allclose(multiples, multiples.round(), rtol=1e-9, atol=1e-6):
            return float(parts.min())
    if not entries.is_aggregated:
        return None
    # In a table of frequencies, a draw is the weights' greatest common divisor.
    unit, rounding = weights.min(), 1e-7 * weights.min()
    for weight in weights:
        while weight > rounding:
            unit, weight = weight, abs(unit - weight * round(unit / weight))
    # Had even the lightest entry been drawn often, chance would have left no holes.
    is_survey = entries.has_holes and weights.min() > MAX_REPEATS * 1.001 * unit
    return None if is_survey else float(unit)


def _weigh(ids: np.ndarray, weights: np.ndarray) -> Observations:
    """Count each id as one observation, by Kish's effective sample size."""
    merged = np.bincount(ids, weights)
    trimmed = np.minimum(merged, _weight_limit(merged[merged > 0]))
    # The counts keep what was trimmed off, up to as much as all trimmed weights hold.
    excess = merged - trimmed
    kept = trimmed + excess * min(1, trimmed.sum() / max(excess.sum(), 1e-300))
    unit = trimmed @ trimmed / trimmed.sum()
    parts = weights / np.where(merged > 0, merged, 1)[ids] / unit
    return Observations(
        parts * kept[ids], kept[ids] / kept.sum(), ids, parts * trimmed[ids]
    )


def _weight_limit(weights: np.ndarray) -> float:
    """√n times the mean of the cut weights, as in truncated importance sampling."""
    # The most that one weight may hold of the sum; at least five times the mean.
    share = max(min(len(weights) ** -0.5, 1 / MIN_OBSERVATIONS), 5 / len(weights))
    n_cut = np.arange(np.ceil(1 / share - 1e-9), dtype=int)
    rest = np.sort(weights).cumsum()[-1 - n_cut]
    return float(np.min(share * rest / (1 - n_cut * share)))
