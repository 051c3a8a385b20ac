"""Distances within identities, and the clumps that they show."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from sklearn_lld._identities.findings import Finding
from sklearn_lld._identities.roles import Roles
from sklearn_lld._identities.sampling import count_up
from sklearn_lld._utils.blocks import row_blocks

# From the numbers of some probes and of some templates to all their distances.
Compare: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A row is compared with at most this many rows of its identity,
MAX_MATES = 16
# and this many rows are compared at once.
TILE = 96
# Fewer identities cannot show that clumps are the rule.
MIN_CLUMPED = 10


class Mates(NamedTuple):
    """The m rows that have a mate, and a few mates of each."""

    rows: np.ndarray  # (m,)
    partners: np.ndarray  # (m, width), row numbers
    distances: np.ndarray  # (m, width), infinite where the partner is no mate


def find_mates(
    roles: Roles, rows: np.ndarray, compare: Compare, most: int = MAX_MATES
) -> Mates:
    """Compare those of `rows` that may be probes with their mates among `rows`.

    Each meets all of its identity's templates or, if there are more, `most` of them.
    """
    # A large identity's rows are shuffled, so that those that meet are a fair sample.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(roles.ids[rows], kind="stable")]
    probes, templates = rows[roles.can_search[rows]], rows[roles.can_enrol[rows]]
    counts = np.bincount(roles.ids[templates], minlength=len(roles.names))
    probes = probes[counts[roles.ids[probes]] > 0]
    owners = roles.ids[probes]
    size, width = counts[owners, None], min(most, max(counts.max(), 1))
    # Runs of probes share a run of templates, which keeps the tiles small.
    first = count_up(np.bincount(owners))[:, None] // width * width
    places = (counts.cumsum() - counts)[owners, None] + (
        first + np.arange(width)
    ) % size
    partners = templates[places]
    mated = roles.are_mates(probes[:, None], partners) & (np.arange(width) < size)
    kept = mated.any(axis=1)
    probes, places, partners, mated = (
        a[kept] for a in (probes, places, partners, mated)
    )
    distances = np.empty(mated.shape)
    for i in row_blocks(len(probes), 1, TILE):
        low, high = places[i].min(), places[i].max()
        table = compare(probes[i], templates[low : high + 1])
        distances[i] = table[np.arange(len(table))[:, None], places[i] - low]
    return Mates(probes, partners, np.where(mated, distances, np.inf))


def clumps(mates: Mates, roles: Roles, floors: np.ndarray | float) -> Iterator[Finding]:
    """Find that rows have a few very near mates, as the frames of one video are.

    `floors`, (m, 1), is the distance of a perfect match to each row.
    """
    distances = mates.distances - floors
    usable = np.isfinite(distances) & (distances > 1e-9)
    enough = usable.sum(axis=1) > 2
    if len(np.unique(roles.ids[mates.rows[enough]])) < MIN_CLUMPED:
        return
    logs = np.sort(np.log(np.where(usable, distances, np.nan)[enough]))
    *_, second, widest = np.sort(np.fmax(np.diff(logs), 0)).T
    # Noise in few dimensions leaves wide gaps too, but several of like width.
    if np.median(widest - 3 * second) > np.log(2):
        message = (
            "The rows of an identity come in tight clumps, like frames of one video. "
            "Matching within a clump is too easy, so results can be far too good: pass "
            "occasions, which names the video or visit of each row."
        )
        yield Finding(mates.rows[:0], "clumps", message, "warn")
