"""A random order of rows that depends on neither their names nor their order in X."""

import numpy as np

from sklearn_lld._identities.mates import MAX_MATES, find_mates
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gallery.embeddings import Embeddings
from sklearn_lld.capacity._gallery.matchers import TIE

# With ties among the closest pairs, at most this many rows serve as landmarks.
MAX_LANDMARKS = 8
# Finding the closest pairs is not worth its time among more rows, of which no table is
# held in memory, or within identities of more rows.
MAX_ROWS, MAX_ROWS_EACH = 2**16, 256


def rank_rows(embeddings: Embeddings, used: np.ndarray) -> np.ndarray:
    """Number the rows, (n,), by their distances to the closest pairs of mates.

    So embeddings and the table of their distances give one order, and one result. Rows
    that tie, and all rows of very large data, are ordered by their values.
    """
    roles, keys = embeddings.roles, embeddings.keys()
    is_probe = roles.can_search
    counts = np.bincount(roles.ids, used).astype(np.intp)
    most = max(MAX_MATES, counts.min(where=counts > 1, initial=len(keys)))
    if len(keys) > MAX_ROWS or most > MAX_ROWS_EACH:
        return keys
    rows = np.flatnonzero(used & (counts[roles.ids] <= most))
    mates = find_mates(roles, rows, embeddings.compare, most)
    if not len(mates.rows):
        return keys
    closest = np.flatnonzero(_dense_ranks(mates.distances.min(axis=1)) < 2)
    closest = closest[np.argsort(keys[mates.rows[closest]])[:MAX_LANDMARKS]]
    probes = mates.rows[closest]
    templates = np.unique(
        mates.partners[closest][np.isfinite(mates.distances[closest])]
    )

    farthest = np.empty((len(keys), 2))
    for block in row_blocks(len(keys), embeddings.X[0].size):
        rows = np.arange(block.start, block.stop)
        if len(side := rows[is_probe[block]]):
            farthest[side] = np.sort(embeddings.compare(side, templates))[:, -2:]
        if len(side := rows[~is_probe[block]]):
            farthest[side] = np.sort(embeddings.compare(probes, side).T)[:, -2:]
    criteria = np.array([keys, *map(_dense_ranks, farthest.T)])
    order = np.lexsort(criteria)
    ranks = np.empty(len(keys))
    ranks[order] = np.append(0, np.diff(criteria[:, order]).any(axis=0).cumsum())
    return ranks


def shuffle_groups(
    keys: np.ndarray, groups: np.ndarray, used: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each row, (n,), its group's place in a random order of the groups.

    Before they are shuffled, the groups are sorted by the `keys` of their used rows.
    """
    lowest, highest = np.full((2, groups.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, groups[used], keys[used])
    np.maximum.at(highest, groups[used], keys[used])
    by_value = np.lexsort([np.bincount(groups, used * keys), highest, lowest])
    by_value = by_value[np.isfinite(lowest[by_value])]
    places = np.zeros(len(lowest), dtype=np.intp)
    places[rng.permutation(by_value)] = np.arange(len(by_value))
    return places[groups]


def _dense_ranks(distances: np.ndarray) -> np.ndarray:
    """0 for the lowest, 1 for the next, and so on, without regard to rounding."""
    order = np.argsort(distances)
    ranks = np.empty(len(distances))
    ranks[order] = np.append(0, np.cumsum(np.diff(distances[order]) > 100 * TIE))
    return ranks
