"""Faults in the names: wrong ones, one for many people, and two for one person."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import median_abs_deviation

from sklearn_lld._identities.findings import Finding, name_rows
from sklearn_lld._identities.mates import Compare, Mates
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import SAMPLE, mated_pairs
from sklearn_lld._identities.spread import NoiseUnits
from sklearn_lld._utils.blocks import row_blocks

# A wrong label makes a row a stranger to its mates, so the chance that a stranger comes
# as near is uniform: above SUSPECT for 97% of such rows, and above FAR for 80%.
SUSPECT, FAR = 0.03, 0.2
# Fewer far rows than this share, or this number, hardly move a result.
MIN_WRONG_SHARE, MIN_WRONG = 0.003, 5
# Fewer rows of one identity cannot show that their spread is the population's.
MIN_CATCH_ALL = 20
# Rows of each identity that are compared with those of its double.
N_COMPARED = 4


def wrong_labels(
    mates: Mates,
    roles: Roles,
    compare: Compare,
    probes: np.ndarray,
    templates: np.ndarray,
) -> Iterator[Finding]:
    """Find rows that are no nearer to their identity's other rows than strangers are.

    The strangers are among the rows `probes` and `templates`.
    """
    rows, n_mates = mates.rows, np.isfinite(mates.distances).sum(axis=1)
    nearest = np.arange(len(rows)), mates.distances.argmin(axis=1)
    partners, own = mates.partners[nearest], mates.distances[nearest]
    own = own + 1e-9 * (1 + np.abs(own))  # A tie counts as near, despite rounding.

    def chances(distances: np.ndarray, others: np.ndarray, i: np.ndarray) -> np.ndarray:
        """That one of as many strangers as rows `i` have mates is as near as those."""
        strangers = roles.ids[rows[i], None] != roles.ids[others]
        nearer = np.count_nonzero((distances <= own[i, None]) & strangers, axis=1)
        share = nearer / np.maximum(np.count_nonzero(strangers, axis=1), 1)
        return 1 - (1 - share) ** n_mates[i]

    # Only the farthest rows can be suspect, or tell that the embedding is weak.
    chance, farthest = np.zeros(len(rows)), np.argsort(own)[int(0.6 * len(own)) :]
    for block in row_blocks(len(farthest), len(templates), 2**17):
        i = farthest[block]
        chance[i] = chances(compare(rows[i], templates), templates, i)
    # In a weak embedding many a right label has a high chance, so the line rises.
    line = max(SUSPECT, np.sort(chance)[3 * len(rows) // 4] / SUSPECT)
    suspects = np.flatnonzero(chance > line)
    # A very noisy row is far from everybody. Seen from there, its mate is no stranger.
    for block in row_blocks(len(suspects), len(probes)):
        i = suspects[block]
        from_mate = chances(compare(probes, partners[i]).T, probes, i)
        chance[i] = np.minimum(chance[i], from_mate)
    suspects = suspects[chance[suspects] > line]
    if not len(suspects):
        return

    # Right labels thin out towards high chances, and wrong ones do not.
    is_far = chance[suspects] > FAR
    n_far, n_near = (
        len(np.unique(roles.ids[rows[suspects[m]]])) for m in (is_far, ~is_far)
    )
    matters = line == SUSPECT and n_far > max(
        n_near + np.sqrt(n_near), MIN_WRONG - 1, MIN_WRONG_SHARE * len(rows)
    )
    message = (
        f"About {n_far / len(rows) / (1 - FAR):.1%} of the rows are no nearer to their "
        "own identity than strangers are, as with wrong labels, such as "
        f"{name_rows(np.sort(rows[suspects[is_far]])[:5])}. That makes the embedding "
        "look worse than it is."
    )
    # If all of an identity's probes are far from a template, that may be the wrong one.
    cleared = roles.ids[np.delete(rows, suspects)]
    lost = suspects[~np.isin(roles.ids[rows[suspects]], cleared)]
    listed = np.union1d(rows[suspects], partners[lost])
    yield Finding(
        listed, "far from its identity", message, "warn" if matters else "list"
    )


def catch_alls(X: np.ndarray, roles: Roles) -> Iterator[Finding]:
    """Find unusually large identities whose rows differ as strangers do."""
    counts = np.bincount(roles.ids)
    # Under 1 in 500 rows hardly count; it also limits the number of suspects.
    least = max(MIN_CATCH_ALL, 2 * np.median(counts), len(X) / 500)
    suspects = np.flatnonzero(counts >= least)
    if not len(suspects) or np.count_nonzero(counts > 1) < 5:
        return
    units = NoiseUnits(X, *mated_pairs(roles.ids))
    typical, upper_quartile, rare = np.quantile(units.mated, [0.5, 0.75, 0.95])
    # In a weak embedding, many a true identity is as wide as the population.
    too_wide = max(0.2 * typical + 0.8 * units.strangers, rare)
    for suspect in suspects[np.argsort(-counts[suspects])]:
        rows = np.random.default_rng(0).permutation(
            np.flatnonzero(roles.ids == suspect)
        )
        n_pairs = min(len(rows) // 2, SAMPLE)
        own = units.paired(rows[:n_pairs], rows[-n_pairs:])
        # A sign test at four standard errors, which heavy tails do not upset.
        margin = np.sqrt(3 / n_pairs + 3 / len(units.mated))
        if np.mean(own > upper_quartile) > 0.25 + margin and np.median(own) > too_wide:
            message = (
                f"The {len(rows)} rows of identity {roles.name_of(suspect)!r} differ "
                "as much as those of different identities, so it looks like a "
                "catch-all for unknown or junk rows. Drop them, or give each its own "
                "identity."
            )
            yield Finding(rows, "catch-all identity", message, "raise")


def doubles(mates: Mates, roles: Roles, compare: Compare, sound: np.ndarray) -> list:
    """Pairs of names whose `sound` rows are as close as mates, the closest first."""
    probes, templates = (
        _few_rows(roles.ids, mask & sound)
        for mask in (roles.can_search, roles.can_enrol)
    )
    if not (len(mates.rows) and len(probes) and len(templates)):
        return []
    nearest = _nearest_others(probes[:, 0], templates[:, 0], roles, compare)
    probes, templates = probes[nearest >= 0], templates[nearest[nearest >= 0]]
    if not len(probes):
        return []
    between = np.empty(len(probes))
    for i in row_blocks(len(probes), N_COMPARED, 64):
        table = compare(probes[i].ravel(), templates[i].ravel())
        table = table.reshape(len(probes[i]), N_COMPARED, -1, N_COMPARED)
        between[i] = np.einsum("ijik->i", table) / N_COMPARED**2
    within = np.ma.masked_invalid(mates.distances).mean(axis=1).data
    # In a weak embedding everyone has such a neighbour, so it must also stand out.
    unusual = np.median(between) - 3 * median_abs_deviation(between)
    close = np.flatnonzero(between <= min(np.quantile(within, 0.9), unusual))
    close = close[np.argsort(between[close])]
    pairs = np.sort(roles.ids[np.c_[probes[close, 0], templates[close, 0]]]).tolist()
    return list(dict.fromkeys(tuple(map(roles.name_of, pair)) for pair in pairs))


def _few_rows(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Rows of each identity in `mask`, (k, N_COMPARED), repeated if it has too few."""
    rows = np.flatnonzero(mask)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    _, starts, sizes = np.unique(ids[rows], return_index=True, return_counts=True)
    return rows[starts[:, None] + np.arange(N_COMPARED) * sizes[:, None] // N_COMPARED]


def _nearest_others(
    probes: np.ndarray, templates: np.ndarray, roles: Roles, compare: Compare
) -> np.ndarray:
    """For each probe, the index of another identity's nearest template, or -1."""
    least, nearest = np.full(len(probes), np.inf), np.full(len(probes), -1)
    for columns in row_blocks(len(templates), 1, SAMPLE):
        # Where both sides are the same rows, a pair need only be seen from one.
        stop = columns.stop if roles.enrolled is None else len(probes)
        for rows in row_blocks(stop, 1, SAMPLE):
            table = compare(probes[rows], templates[columns])
            _, *own = np.intersect1d(
                roles.ids[probes[rows]], roles.ids[templates[columns]], True, True
            )
            table[tuple(own)] = np.inf
            best = table.argmin(axis=1)
            found = table[np.arange(len(best)), best]
            nearest[rows] = np.where(
                found < least[rows], best + columns.start, nearest[rows]
            )
            least[rows] = np.minimum(found, least[rows])
    return nearest
