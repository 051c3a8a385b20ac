"""Faults in the values themselves: wild ones, keys, and stand-ins for a failure."""

from collections.abc import Iterator

import numpy as np

from sklearn_lld._identities.findings import Finding, name_rows
from sklearn_lld._identities.means import cache_blocks
from sklearn_lld._identities.sampling import mated_pairs, some
from sklearn_lld._identities.spread import NoiseUnits
from sklearn_lld._utils.blocks import hash_rows

# Median deviations out, or 13 Gaussian standard deviations. One value that far moves
# the bound on a thousand rows by about 0.1 in log10.
WILD = 20
# A gap below the wild values is a fault, or a doubt, if heavy tails would leave it in
# fewer than this share of samples.
FAULT, DOUBT = 2e-4, 1e-2
# Whole identities with this share of the rows are a distant part of the population.
MIN_POPULATION = 0.05
# Rows searched for a repeated one: what they miss is under 1 in 5,000 of the data.
SEARCHED = 2**14
# The first rows show which columns hold whole numbers.
KEY_ROWS = 64


def wild_values(
    X: np.ndarray,
    ids: np.ndarray | None = None,
    variances: np.ndarray | None = None,
    limit: float = WILD,
) -> Iterator[Finding]:
    """Find values over `limit` median deviations out, beyond a gap to all others.

    A value that its stated variance, (n, d), explains is not wild.
    """
    center, scale = _center_and_scale(some(X))
    # The extremes of a block come four times as fast as those of each column.
    lowest, highest = np.max(center - limit * scale), np.min(center + limit * scale)
    blocks = (X[rows] for rows in cache_blocks(X))
    if not scale.any() or all(lowest < b.min() and b.max() < highest for b in blocks):
        return

    def reach(rows: slice | np.intp) -> np.ndarray:
        stated = 0 if variances is None else np.sqrt(variances[rows])
        return np.abs(X[rows] - center) / np.maximum(scale, stated)

    sizes = np.concatenate([reach(rows).max(axis=1) for rows in cache_blocks(X)])
    ids = np.arange(len(X)) if ids is None else ids
    order = np.argsort(-sizes)[: len(X) // 2 + 1]
    top = sizes[order]
    # Heavy tails thin out with no gap. Student's t with 3 degrees of freedom leaves one
    # of a factor g below the values of k identities with a chance of g ** (-3 * k).
    # The factor k ** 2 allows for trying every k.
    firsts = np.sort(np.unique(ids[order], return_index=True)[1])
    k = np.searchsorted(firsts, np.arange(1, len(top)))
    chances = np.where(top[:-1] > limit / 2, (top[1:] / top[:-1]) ** (3 * k) * k**2, 1)
    if top[0] < limit or not (chances < DOUBT).any():
        return
    is_fault = chances.min() < FAULT
    wild = sizes >= top[:-1][chances < (FAULT if is_fault else DOUBT)][-1]
    row = sizes.argmax()
    column = reach(row).argmax()
    # One value in all of them is a code for "missing", even in whole identities.
    if (
        wild.mean() < MIN_POPULATION
        or np.isin(ids[~wild], ids[wild]).any()
        or not np.ptp(X[wild, column])
    ):
        rows = np.flatnonzero(wild)
        message = (
            f"X has values far beyond all others in {name_rows(rows)}: X[{row}, "
            f"{column}] is {X[row, column]:.3g}, in a column of about "
            f"{center[column]:.3g} ± {scale[column]:.3g}. Correct or drop these rows."
        )
        yield Finding(rows, "wild value", message, "raise" if is_fault else "warn")


def keys(X: np.ndarray, ids: np.ndarray) -> Iterator[Finding]:
    """Find a column of a file that is no embedding: row numbers, or the names."""
    first = X[:KEY_ROWS]
    is_whole = (first == np.round(first)).all(axis=0)
    varies = (first != first[0]).any(axis=0)
    for column in np.flatnonzero(is_whole & varies & ~is_whole.all()):
        values = X[:, column]
        # Each file that was stacked starts its row numbers anew.
        if np.mean(np.diff(values) == 1) > 0.9:
            what = "row numbers"
        elif (
            len(np.unique(values)) == len(np.unique(values + 1j * ids)) == ids.max() + 1
        ):
            what = "the identities themselves"
        else:
            continue
        message = (
            f"Column {column} of X seems to hold {what}. Pass the embedding alone."
        )
        yield Finding(np.zeros(0, np.intp), "key", message, "warn")


def _center_and_scale(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its median deviation from that."""
    columns = np.sort(sample.T.astype(np.float64))
    center = columns[:, len(sample) // 2]
    # Zeros are left out and small columns raised, for the sake of sparse features.
    deviations = np.sort(np.abs(columns - center[:, None]))
    middle = len(sample) - 1 - np.count_nonzero(deviations, axis=1) // 2
    scale = deviations[np.arange(len(columns)), middle]
    if scale.any():
        scale = np.maximum(scale, np.median(scale[scale > 0]))
    return center, scale


def placeholders(X: np.ndarray, ids: np.ndarray | None = None) -> Iterator[Finding]:
    """Find rows of one value, and any one row that unrelated identities share."""
    ids = np.arange(len(X)) if ids is None else ids
    # An extractor's last digits vary from batch to batch. A hundredth of a column's
    # closer differences allows for that, even among distant populations.
    sample = np.random.default_rng(0).permutation(some(X))[:256].astype(np.float64)
    differences = np.sort(np.abs(sample - np.roll(sample, 1, axis=0)), axis=0)
    steps = differences[len(sample) // 10] / 100
    for suspect in _repeated_rows(X, ids, steps):
        equal = np.hstack(
            [(np.abs(X[i] - suspect) <= steps).all(axis=1) for i in cache_blocks(X)]
        )
        others = np.flatnonzero(~equal)
        if not len(others):
            return
        agree = np.abs(X[some(others)] - suspect) <= 10 * steps
        if not _stands_out(equal.sum(), len(X), agree):
            continue
        is_blank = X.shape[1] > 3 and np.ptp(suspect) <= steps.min()
        if is_blank or _are_unrelated(X, ids, others, ids[equal]):
            rows = np.flatnonzero(equal)
            what = "one and the same row for unrelated identities"
            message = (
                f"X has {what if suspect.any() else 'only zeros'} in "
                f"{name_rows(rows)}, as when an extractor fails. Drop these rows."
            )
            yield Finding(rows, "placeholder", message, "raise")


def _repeated_rows(X: np.ndarray, ids: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The few rows that most identities share, to within `steps`, and any of zeros."""
    searched = some(np.arange(len(X)), SEARCHED)
    rows, units = X[searched], np.where(steps > 0, steps, 1)
    blocks = (np.divide(rows[i], units, order="C") for i in cache_blocks(rows))
    hashes = np.hstack([hash_rows(np.rint(b, out=b, where=steps > 0)) for b in blocks])
    _, first, codes = np.unique(hashes, return_index=True, return_inverse=True)
    suspects = []
    if len(first) < len(rows):
        owners = np.bincount(np.unique(codes * len(X) + ids[searched]) // len(X))
        commonest = np.argsort(-owners)[:5]
        common = rows[first[commonest]]
        # Two identities may share a row by a wrong label, but not a row of one value.
        flat = (common == common[:, :1]).all(axis=1)
        suspects = list(common[owners[commonest] > 2 - flat])
    if all(map(np.any, suspects)) and not rows.any(axis=1).all():
        suspects.append(np.zeros(X.shape[1]))
    return np.array(suspects, dtype=np.float64)


def _stands_out(count: int, n_rows: int, agree: np.ndarray) -> bool:
    """Whether a row occurs far more often than discrete or sparse values make likely.

    `agree`, (m, d), says where some other rows have its values. Correlated columns can
    make a row common, but then many rows miss it by a few columns only.
    """
    share = count / n_rows
    independent = np.prod(share + (1 - share) * agree.mean(axis=0))
    misses = (~agree).sum(axis=1)
    near = np.mean(misses < max(2, np.median(misses) / 4))
    # A margin for chance, which vanishes if no other row shares any of its values.
    margin = 6 * min(1, 2 * agree.mean(axis=1).max() ** 2)
    return bool(count > n_rows * (2 * independent + 10 * near) + margin)


def _are_unrelated(
    X: np.ndarray, ids: np.ndarray, rows: np.ndarray, group: np.ndarray
) -> bool:
    """Whether the identities in `group` differ as strangers do, judged on `rows`."""
    members = rows[np.isin(ids[rows], group)]
    members = some(members[np.unique(ids[members], return_index=True)[1]])
    a, b = (rows[pair] for pair in mated_pairs(ids[rows]))
    if len(members) < 2 or len(a) < 2:
        return False
    units = NoiseUnits(X, a, b)
    among = units.paired(members, np.roll(members, 1))
    return bool(np.median(among) > (np.median(units.mated) + units.strangers) / 2)
