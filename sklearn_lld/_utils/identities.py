"""Rows that belong to identities: their means, their copies, and signs of bad data.

X is finite and of shape (n, d). `ids`, (n,), runs from 0 without gaps.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from sklearn_lld._utils.blocks import hash_rows, row_blocks

# Rows or pairs that set a typical size to within a few percent.
SAMPLE = 1024
# Rows searched for a repeated one: what they miss is under 1 in 5,000 of the data.
SEARCHED = 2**14
# Median deviations out, or 13 Gaussian standard deviations. One value that far moves
# the bound on a thousand rows by about 0.1 in log10.
WILD = 20
# Rows this close, as a share of the noise, are one row computed or stored twice: in 16
# bits, or in single precision where distinct rows come that close by chance.
COPY_TOLERANCES = (0.02, 1e-5)
# An identity counts as at most this many times the typical one's rows, or this many
# rows: more would describe that person rather than the population.
MAX_SIZE_RATIO, MAX_SIZE_FLOOR = 4, 16
# Fewer rows of one identity cannot show that their spread is the population's.
MIN_CATCH_ALL = 20


def identity_means(X: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Mean row of each identity, (n_identities, d), in double precision."""
    counts = np.bincount(ids)
    order = np.argsort(ids)
    sums = np.zeros((len(counts), X.shape[1]))
    for rows in cache_blocks(X):
        add_by_identity(sums, X[order[rows]], ids[order[rows]])
    return sums / counts[:, None]


def size_limit(counts: np.ndarray) -> int:
    """The most rows that one identity counts as, among those of `counts` rows."""
    return max(MAX_SIZE_RATIO * int(np.median(counts)), MAX_SIZE_FLOOR)


def cache_blocks(X: np.ndarray) -> Iterator[slice]:
    """Rows that fit in the cache, but enough to make a (d, d) update worth its cost."""
    return row_blocks(len(X), min(X.shape[1], 128), 2**17)


def add_by_identity(sums: np.ndarray, block: np.ndarray, ids: np.ndarray) -> None:
    """Add each row of `block` to its identity's row of `sums`; `ids` is sorted."""
    first, stop = ids[0], ids[-1] + 1
    starts = np.searchsorted(ids, np.arange(first, stop + 1))
    members = csr_array((np.ones(len(ids)), np.arange(len(ids)), starts))
    sums[first:stop] += members @ block


def distinct_rows(X: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Mask, (n,), that keeps the first of the copies of a row within one identity.

    Short or quiet discrete codes, and crowded rows of few dimensions, repeat by chance,
    though no more often than they nearly do, or than strangers' rows do. They are all
    kept, and so are rows without any noise.
    """
    keep = np.ones(len(X), dtype=bool)
    a, b = _mated_pairs(ids)
    if not len(a):
        return keep
    # The largest difference but a tenth, since many of these pairs may be copies.
    noise = np.quantile(np.abs(X[a].astype(np.float64) - X[b]), 0.9, axis=0)
    counts = np.bincount(ids)
    for share in COPY_TOLERANCES:
        tolerance = share * noise
        # A few columns, at one read of memory a row, clear most real embeddings.
        if len(_first_copies(X[:, :8], ids, tolerance[:8])) == len(X):
            break
        first = _first_copies(X, ids, tolerance)
        shared = (X[a] == X[np.roll(b, 1)]).all(axis=1).mean() if len(a) > 1 else 0
        chance = shared + _near_miss_rate(X, ids, first, tolerance)
        # Twice the expected number of pairs, for the error of the sample.
        if len(X) - len(first) > chance * counts @ (counts - 1):
            return np.bincount(first, minlength=len(X)) > 0
    return keep


def _first_copies(X: np.ndarray, ids: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """The first of each set of an identity's rows that agree within `tolerance`."""
    # Copies are neighbours along a random direction. An identity spans little of a
    # unit there, so one sort by the fraction orders the rows within all identities.
    draws = np.random.default_rng(0).normal(0, 0.01, X.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = np.ptp(_sample(X).astype(np.float64), axis=0)
        direction = draws / np.where(ranges > 0, ranges, np.inf)
        keys = np.hstack([X[rows] @ direction for rows in cache_blocks(X)])
        order = np.argsort(ids + (keys + 0.5) % 1)
        starts = np.diff(ids[order], prepend=-1) != 0
        for block in cache_blocks(X[1:]):
            rows = X[order[block.start : block.stop + 1]].astype(np.float64)
            starts[1:][block] |= (np.abs(np.diff(rows, axis=0)) > tolerance).any(axis=1)
    return np.minimum.reduceat(order, np.flatnonzero(starts))


def _near_miss_rate(
    X: np.ndarray, ids: np.ndarray, rows: np.ndarray, tolerance: np.ndarray
) -> float:
    """The share of mated pairs of `rows` that differ in one column, or by little."""
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    pairs = _sample(np.flatnonzero(np.diff(ids[rows]) == 0))
    if not len(pairs):
        return 1.0
    steps = np.abs(X[rows[pairs]].astype(np.float64) - X[rows[pairs + 1]])
    in_one_column = (steps > tolerance).sum(axis=1) == 1
    return np.mean(in_one_column | (steps <= 10 * tolerance).all(axis=1))


def check_embeddings(
    X: np.ndarray,
    names: np.ndarray,
    ids: np.ndarray,
    variances: np.ndarray | None = None,
) -> None:
    """Refuse wild values, placeholder rows, and a name that stands for many people.

    `names`, (n_identities,), are the identities as the user knows them. A value
    that its stated variance, (n, d), explains is not wild.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        _refuse_wild_values(X, ids, variances)
        _refuse_placeholders(X, ids)
        _refuse_catch_all(X, names, ids)


def refuse_packed_bits(X: np.ndarray, ids: np.ndarray | None = None) -> None:
    """Refuse bytes or longer words that hold a binary code, as from `np.packbits`.

    A flipped bit moves a byte by a power of two, so between rows of one identity such
    steps stand out, while quantised numbers move by any amount. Without `ids`, such
    rows are guessed.
    """
    sample = _sample(X).astype(np.float64)
    low, high = sample.min(), sample.max()
    if (sample % 1).any() or not 128 <= high - low <= 2.0**64:
        return
    unit = 256.0 ** min(np.log2(high - low) // 8, 7)  # Of a word's highest byte.
    if high - low < 128 * unit:
        return
    if ids is None:
        steps = _guessed_steps(X[: SEARCHED // 2, :64] // unit)
    else:
        steps = np.subtract(*(X[rows] // unit for rows in _mated_pairs(ids)))
    steps = np.abs(steps).clip(max=255).astype(np.intp)
    counts = np.bincount(steps.ravel(), minlength=256)
    powers = np.array([16, 32, 64, 128])
    beside = (counts[powers - 1] + counts[powers + 1]).sum() / 2
    # Half as common again, and five standard deviations of the count beyond that.
    if counts[1] and counts[powers].sum() > 1.5 * beside + 5 * np.sqrt(beside + 1):
        raise ValueError(
            "X looks like binary codes packed into integers, whose values are no "
            'coordinates. Pass their bytes with metric="hamming" where there is a '
            "metric, or unpack them with np.unpackbits(X.view(np.uint8), axis=1)."
        )


def _guessed_steps(codes: np.ndarray) -> np.ndarray:
    """Differences between the bytes of adjacent rows, and of rows with similar bits.

    The even columns find similar rows and the odd ones give their steps, since a search
    by bits favours powers of two in any data.
    """
    bits = np.unpackbits((codes[:, ::2] % 256).astype(np.uint8), axis=1)
    signs = bits - np.float32(0.5)
    similarity = signs[:SAMPLE] @ signs.T
    np.fill_diagonal(similarity, -np.inf)
    # Each row once, or the values of one that is nearest to many would stand out.
    nearest, rows = np.unique(similarity.argmax(axis=1), return_index=True)
    steps = codes[rows] - codes[nearest]
    return np.append(steps[:, 1::2], np.diff(codes[: SAMPLE // 2], axis=0))


def _refuse_wild_values(
    X: np.ndarray, ids: np.ndarray, variances: np.ndarray | None
) -> None:
    sample = _sample(X).astype(np.float64)
    center = np.median(sample, axis=0)
    # Zeros are left out and small columns raised, for the sake of sparse features.
    deviations = np.sort(np.abs(sample - center), axis=0)
    middle = len(sample) - 1 - np.count_nonzero(deviations, axis=0) // 2
    scale = deviations[middle, np.arange(X.shape[1])]
    if not scale.any():
        return
    scale = np.maximum(scale, np.median(scale[scale > 0]))
    # The extremes of all of X come four times as fast as those of each column.
    lowest, highest = np.max(center - WILD * scale), np.min(center + WILD * scale)
    if lowest < X.min() and X.max() < highest:
        return

    def reach(rows: slice | np.intp) -> np.ndarray:
        stated = 0 if variances is None else np.sqrt(variances[rows])
        return np.abs(X[rows] - center) / np.maximum(scale, stated)

    sizes = np.concatenate([reach(rows).max(axis=1) for rows in cache_blocks(X)])
    order = np.argsort(-sizes)[: len(X) // 2 + 1]
    top = sizes[order]
    # Heavy tails thin out with no gap. Student's t with 3 degrees of freedom leaves one
    # of a factor g below the values of k identities with a chance of g ** (-3 * k).
    newcomers = np.sort(np.unique(ids[order], return_index=True)[1])
    k = np.searchsorted(newcomers, np.arange(1, len(top)))
    gaps = np.maximum(5 - k, 2)
    beyond = top[:-1][top[:-1] > np.maximum(WILD / 2, gaps * top[1:])]
    if top[0] < WILD or not len(beyond):
        return
    wild = sizes >= beyond[-1]
    row = sizes.argmax()
    column = reach(row).argmax()
    # Many rows that make up whole identities are a distant part of the population,
    # unless they hold one value, which is a code for "missing".
    if (
        wild.mean() < 0.05
        or np.isin(ids[~wild], ids[wild]).any()
        or not np.ptp(X[wild, column])
    ):
        raise ValueError(
            f"X has values far beyond all others in {_name_rows(wild)}: X[{row}, "
            f"{column}] is {X[row, column]:.3g}, in a column of about "
            f"{center[column]:.3g} ± {scale[column]:.3g}. Correct or drop these rows."
        )


def _refuse_placeholders(X: np.ndarray, ids: np.ndarray) -> None:
    """Refuse rows of zeros, and any one row that unrelated identities share."""
    searched = _sample(np.arange(len(X)), SEARCHED)
    # An extractor's last digits vary from batch to batch. A hundredth of a column's
    # closer differences allows for that, even among distant populations.
    sample = np.random.default_rng(0).permutation(_sample(X)).astype(np.float64)
    steps = np.quantile(np.abs(sample - np.roll(sample, 1, axis=0)), 0.1, axis=0) / 100
    hashes = _hash_rows(X[searched], steps)
    _, first, codes = np.unique(hashes, return_index=True, return_inverse=True)
    owners = np.bincount(np.unique(codes * len(X) + ids[searched]) // len(X))
    # A few of the commonest will do. Two identities may share a row by a wrong label,
    # but not a row of one value, and nobody's row is all zeros.
    commonest = np.argsort(-owners)[:5]
    rows = X[searched[first[commonest]]]
    flat = (rows == rows[:, :1]).all(axis=1) & (X.shape[1] > 3)
    suspects = list(rows[owners[commonest] > 2 - flat])
    if X.shape[1] > 3 and not X[searched].any(axis=1).all():
        suspects.append(np.zeros(X.shape[1]))

    for suspect in np.array(suspects, dtype=np.float64):
        equal = np.hstack(
            [(np.abs(X[i] - suspect) <= steps).all(axis=1) for i in cache_blocks(X)]
        )
        others = np.flatnonzero(~equal)
        if not len(others):
            return
        agree = np.abs(X[_sample(others)] - suspect) <= 10 * steps
        rates = (agree.sum(axis=0) + 1) / (len(agree) + 1)
        # Discrete codes and sparse features repeat by chance: other rows come close, or
        # independent columns would give such a row in one data set of a thousand.
        possible = agree.mean(axis=1).max() > 0.9 or rates.prod() * len(X) ** 2 > 1e-3
        if possible and not _stands_out(equal.mean(), agree):
            continue
        blank = not possible and np.ptp(suspect) <= steps.min()
        if blank or _are_unrelated(X, ids, others, ids[equal]):
            what = "one and the same row for unrelated identities"
            raise ValueError(
                f"X has {what if suspect.any() else 'only zeros'} in "
                f"{_name_rows(equal)}, as when an extractor fails. Drop these rows."
            )


def _stands_out(share: float, agree: np.ndarray) -> bool:
    """Whether one row holds a far larger `share` of all than chance gives it.

    `agree`, (m, d), says where some other rows have its values. Correlated columns can
    make a row common, but then many rows miss it by a few columns only.
    """
    independent = np.prod(share + (1 - share) * agree.mean(axis=0))
    misses = (~agree).sum(axis=1)
    near = np.mean(misses < max(2, np.median(misses) / 4))
    # A sample of m rows can lack all of a share of 3 / m.
    return bool(share > 2 * (independent + 3 / len(agree)) + 10 * near)


def _are_unrelated(
    X: np.ndarray, ids: np.ndarray, rows: np.ndarray, group: np.ndarray
) -> bool:
    """Whether the identities in `group` differ as strangers do, judged on `rows`."""
    members = rows[np.isin(ids[rows], group)]
    members = _sample(members[np.unique(ids[members], return_index=True)[1]])
    a, b = (rows[pair] for pair in _mated_pairs(ids[rows]))
    if len(members) < 2 or len(a) < 2:
        return False
    weights, mated, strangers = _typical_distances(X, a, b)
    among = _distances(X, members, np.roll(members, 1), weights)
    return bool(np.median(among) > (np.median(mated) + strangers) / 2)


def _refuse_catch_all(X: np.ndarray, names: np.ndarray, ids: np.ndarray) -> None:
    """Refuse an unusually large identity whose rows differ as strangers do."""
    counts = np.bincount(ids)
    # Under 1 in 500 rows hardly count; it also limits the number of suspects.
    least = max(MIN_CATCH_ALL, 2 * np.median(counts), len(X) / 500)
    suspects = np.flatnonzero(counts >= least)
    if not len(suspects):
        return
    a, b = _mated_pairs(ids)
    if len(a) < 5:  # Too few identities to say what is typical.
        return
    weights, mated, strangers = _typical_distances(X, a, b)
    typical, upper_quartile, rare = np.quantile(mated, [0.5, 0.75, 0.95])
    # In a weak embedding, many a true identity is as wide as the population.
    too_wide = max(0.2 * typical + 0.8 * strangers, rare)
    for suspect in suspects[np.argsort(-counts[suspects])]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(ids == suspect))
        n_pairs = min(len(rows) // 2, SAMPLE)
        own = _distances(X, rows[:n_pairs], rows[-n_pairs:], weights)
        # A sign test at four standard errors, which heavy tails do not upset.
        wider = np.mean(own > upper_quartile) > 0.25 + np.sqrt(
            3 / n_pairs + 3 / len(mated)
        )
        if wider and np.median(own) > too_wide:
            name = names[suspect : suspect + 1].tolist()[0]
            raise ValueError(
                f"The {counts[suspect]} rows of identity {name!r} differ as much as "
                "those of different identities, so it looks like a catch-all for "
                "unknown or junk rows. Drop them, or give each its own identity."
            )


def _typical_distances(
    X: np.ndarray, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Column weights that even out the noise of mated pairs of rows `a` and `b`.

    Also the squared distances of those pairs, and the median one between strangers.
    """
    noise = np.mean((X[a].astype(np.float64) - X[b]) ** 2, axis=0)
    weights = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
    mated = _distances(X, a, b, weights)
    if mated.any():  # Copies say nothing of the noise.
        mated = mated[mated != 0]
    return weights, mated, float(np.median(_distances(X, a, np.roll(b, 1), weights)))


def _distances(
    X: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    return (X[a].astype(np.float64) - X[b]) ** 2 @ weights


def _mated_pairs(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of some identities that have several, in random order."""
    counts = np.bincount(ids)
    first, last = np.full(len(counts), len(ids)), np.zeros(len(counts), dtype=np.intp)
    np.minimum.at(first, ids, np.arange(len(ids)))
    np.maximum.at(last, ids, np.arange(len(ids)))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(counts > 1))[:SAMPLE]
    return first[chosen], last[chosen]


def _hash_rows(X: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A hash of each row, (n,), with its columns rounded to any `steps` above zero."""
    units = np.where(steps > 0, steps, 1)
    blocks = (np.divide(X[rows], units, order="C") for rows in cache_blocks(X))
    return np.hstack([hash_rows(np.rint(b, out=b, where=steps > 0)) for b in blocks])


def _sample(rows: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    if len(rows) <= size:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]


def _name_rows(mask: np.ndarray) -> str:
    rows = np.flatnonzero(mask).tolist()
    more = f" and {len(rows) - 10} more" if len(rows) > 10 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:10]))}{more}"
