"""Identification trials inside a sample: how each probe fares against its impostors.

A trial is a probe, a mate (another row of its identity) and a gallery, which holds
the mate and one random row of every other identity.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from tqdm.auto import tqdm

from sklearn_lld._utils.blocks import row_blocks

# Distances, squared and against the square of a typical row, that count as equal.
TIE = 1e-12


class Pairs(NamedTuple):
    """Probes and their mates, with a probe's pairs side by side."""

    probe: np.ndarray  # (n_pairs,), row numbers
    mate: np.ndarray  # (n_pairs,), row numbers
    owner: np.ndarray  # (n_pairs,), their identity


class Trials(NamedTuple):
    """Squared distances in trials with random galleries."""

    owner: np.ndarray  # (n_trials,), the probe's identity
    neighbor: np.ndarray  # (n_trials,), the nearest impostor's identity
    mate: np.ndarray  # (n_trials,), the distance to the mate
    nearest: np.ndarray  # (n_trials, n_nearest), those to the nearest impostors, sorted


def sort_by_value(X: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows identity by identity, in an order set by their values, and the counts."""
    ranks = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    lowest = np.full(ids.max() + 1, len(X))
    np.minimum.at(lowest, ids, ranks)
    order = np.lexsort([np.bincount(ids, ranks), lowest])
    place = np.argsort(order)[ids]
    return X[np.lexsort([ranks, place])], np.bincount(place)


def draw_pairs(counts: np.ndarray, max_pairs: int, rng: np.random.Generator) -> Pairs:
    """All ordered pairs of rows of one identity, or an even sample of `max_pairs`."""
    starts = counts.cumsum() - counts
    available = counts * (counts - 1)
    owners = np.flatnonzero(available)
    if len(owners) > max_pairs:
        owners = rng.choice(owners, max_pairs, replace=False)
    quota = max_pairs if available.sum() <= max_pairs else max_pairs // len(owners)
    drawn = [
        np.sort(rng.choice(n, min(n, quota), replace=False)) for n in available[owners]
    ]
    owner = np.repeat(owners, [len(numbers) for numbers in drawn])
    start, count = starts[owner], counts[owner]
    probe, step = np.divmod(np.concatenate(drawn), count - 1)
    return Pairs(start + probe, start + (probe + 1 + step) % count, owner)


def run_trials(
    X: np.ndarray,
    counts: np.ndarray,
    pairs: Pairs,
    weights: np.ndarray,
    n_galleries: int,
    n_nearest: int,
    rng: np.random.Generator,
    verbose: bool,
) -> tuple[np.ndarray, Trials]:
    """Compare every probe with every row of X, which is sorted by identity.

    Returns the exact distribution of the number of rivals, (n_weightings,
    n_identities), under each row of `weights`, and each pair in random galleries.
    """
    squares = np.vecdot(X, X)
    starts = counts.cumsum() - counts
    ids = np.repeat(np.arange(len(counts)), counts)
    # An odd number of points on the circle keeps -1, and so log(0), out of the way.
    n_points = len(counts) | 1
    circle = np.exp(-2j * np.pi * np.fft.rfftfreq(n_points))

    # Binary codes have few distinct distances, and the tail model needs a continuum.
    # Spreading each down over one step changes no outcome, as a tie is a loss.
    step = _lattice_step(X)

    spectrum = np.zeros((len(weights), len(circle)), dtype=complex)
    mates = np.empty(len(pairs.probe))
    nearest = np.empty((len(mates), n_galleries, n_nearest))
    neighbors = np.empty((len(mates), n_galleries), dtype=np.intp)
    blocks = list(row_blocks(len(mates), min(len(X), 2**15)))
    for rows in tqdm(blocks, desc="Matching", disable=not verbose):
        probes, probe_of = np.unique(pairs.probe[rows], return_inverse=True)
        distances = squares - 2 * X[probes] @ X.T + squares[probes, None]
        np.maximum(distances, TIE, out=distances)
        mates[rows] = distances[probe_of, pairs.mate[rows]]
        distances[ids[probes, None] == ids] = np.inf

        as_near = distances[probe_of] <= mates[rows, None] + TIE
        chances = np.add.reduceat(as_near, starts, axis=1, dtype=np.intp) / counts
        spectrum += weights[:, pairs.owner[rows]] @ _count_transform(chances, circle)
        for gallery in range(n_galleries):
            blur, member = np.modf(rng.random(chances.shape) * counts)
            enrolled = distances[probe_of[:, None], starts + member.astype(np.intp)]
            enrolled -= step * blur
            neighbors[rows, gallery] = enrolled.argmin(axis=1)
            enrolled.partition(n_nearest - 1)
            nearest[rows, gallery] = np.sort(enrolled[:, :n_nearest])
    return np.fft.irfft(spectrum, n_points)[:, : len(counts)], Trials(
        np.repeat(pairs.owner, n_galleries),
        neighbors.ravel(),
        np.repeat(mates, n_galleries),
        nearest.reshape(-1, n_nearest),
    )


def measured_accuracy(rivals: np.ndarray, size: int) -> np.ndarray:
    """The chance that a gallery of `size` of the sample's identities has no rival."""
    others = np.arange(rivals.shape[1] - 1, 0, -1)
    all_absent = np.cumprod(np.maximum(1 - (size - 1) / others, 0))
    return np.clip(rivals[:, 0] + rivals[:, 1:] @ all_absent, 0, 1)


def _lattice_step(X: np.ndarray) -> float:
    """The smallest gap between squared distances: next to none for continuous rows."""
    gaps = np.diff(np.sort(pdist(X[:: 1 + len(X) // 256], "sqeuclidean")))
    return min(gaps[gaps > 100 * TIE], default=0.0)


def _count_transform(chances: np.ndarray, circle: np.ndarray) -> np.ndarray:
    """E[z ** count] at each z of `circle`, for each row of independent chances."""
    # The chances are ratios of small integers, so few of them are distinct.
    row, column = np.nonzero(chances)
    values, value_of = np.unique(chances[row, column], return_inverse=True)
    tally = csr_array(
        (np.ones(len(row)), (row, value_of)), shape=(len(chances), len(values))
    )
    return np.exp(tally @ np.log(1 + np.outer(values, circle - 1)))
