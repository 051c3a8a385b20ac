"""Identification trials inside a sample: how each probe fares against its impostors.

A trial is a probe, a mate (a template from other rows of its identity) and a gallery,
which holds the mate and one random template of every other identity. A rival is an
impostor at least as near as the mate. Without its mate, the probe is a stranger.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.stats import nhypergeom
from tqdm.auto import tqdm

from sklearn_lld._identities.sampling import count_up
from sklearn_lld._utils.blocks import BLOCK_ELEMENTS, row_blocks
from sklearn_lld.capacity._gallery.matchers import TIE
from sklearn_lld.capacity._gallery.sample import GallerySample, Pairs

# Enough that the draw of galleries adds little to the sampling error of identities.
N_TRIALS = 10_000
# The same holds for this many templates in all, though each identity keeps one.
MAX_TEMPLATES = 2**14
# Trials take turns through this many random galleries: more than one probe ever meets
# in a sample of 20 identities.
N_GALLERIES = 256
# A pair's number of rivals is kept on this many values about its mean. It is odd, which
# keeps -1, and so log(0), off the circle of the transform.
WINDOW = 63


class Trials(NamedTuple):
    """Distances in trials with random galleries."""

    pair: np.ndarray  # (n_trials,), the index of the probe and its mate
    neighbor: np.ndarray  # (n_trials,), the nearest impostor's identity
    n_rivals: np.ndarray  # (n_trials,)
    impostors: np.ndarray  # (n_trials, n_ranks), the distances at some ranks


def run_trials(
    sample: GallerySample,
    pairs: Pairs,
    mates: np.ndarray,
    ranks: np.ndarray,
    step: float,
    rng: np.random.Generator,
    verbose: bool,
) -> tuple[csr_array, Trials]:
    """Compare every probe with the templates of all other identities.

    Parameters
    ----------
    sample, pairs
        The rows, and the probes and mates among them.
    mates : ndarray of shape (n_pairs,)
        The distances within the pairs.
    ranks : ndarray of shape (n_ranks,)
        Which of a trial's sorted impostors to keep.
    step : float
        The :func:`lattice_step`.
    rng, verbose
        Source of the galleries, and whether to show a progress bar.

    Returns
    -------
    rivals : sparse array of shape (n_pairs, n_identities)
        The probability of 0, 1, ... rivals, over all galleries.
    trials : Trials
        Each pair in a few galleries.
    """
    identities = np.flatnonzero(sample.in_gallery)
    k = len(identities)
    templates = sample.templates.draw(sample.in_gallery, max(k, MAX_TEMPLATES))
    enrolled = sample.enrol(templates.positions)
    # From here on, identities are numbered by their place in the gallery.
    ids = np.searchsorted(identities, templates.owner)
    counts = np.bincount(ids)
    starts, has_choice = counts.cumsum() - counts, len(ids) > k
    draws = np.arange(k) + rng.random((N_GALLERIES * has_choice, k))
    galleries = np.searchsorted(templates.share.cumsum(), draws)
    galleries = galleries.clip(starts, starts + counts - 1)
    # A stranger who cannot be enrolled also skips one, to meet as many as the others.
    skipped = np.searchsorted(identities, pairs.owner) % k
    n_repeats = -(-N_TRIALS // max(len(mates), k))

    # A mere stranger has no mate, and so no rivals.
    limits = np.where(np.isfinite(mates), mates + TIE, -np.inf)
    rivals, trials = [], []
    blocks = probe_blocks(len(mates), max(len(ids), n_repeats * k))
    for block in tqdm(blocks, desc="Matching", disable=not verbose):
        is_new = np.diff(pairs.probe[block], prepend=-1) != 0
        probes, probe_of = pairs.probe[block][is_new], is_new.cumsum() - 1
        distances = sample.matcher.distances(sample.embeddings.take(probes), enrolled)
        own = skipped[block][is_new]
        rows = np.repeat(np.arange(len(probes)), counts[own])
        distances[rows, starts[own][rows] + count_up(counts[own])] = np.inf

        numbers = np.arange(block.start * n_repeats, block.stop * n_repeats)
        pair, row = numbers // n_repeats, np.repeat(probe_of, n_repeats)
        if has_choice:
            as_near = distances[probe_of] <= limits[block, None]
            rivals.append(_rivals(as_near, ids, templates.share))
            distances = distances[row[:, None], galleries[numbers % N_GALLERIES]]
        elif len(row) > len(distances):
            distances = distances[row]
        trials.append(_search(distances, pair, limits, ranks, step, rng))
        del distances  # Or two blocks would be held at once.

    result = Trials(*map(np.concatenate, zip(*trials, strict=True)))
    result = result._replace(neighbor=identities[result.neighbor])
    if has_choice:
        return vstack(rivals, format="csr"), result
    certain = np.ones(len(mates)), (np.arange(len(mates)), result.n_rivals[::n_repeats])
    return csr_array(certain, shape=(len(mates), k)), result


def probe_blocks(n_probes: int, n_enrolled: int) -> list[slice]:
    """Blocks of 64 probes or more, lest a large gallery be read for each, to 128 MB."""
    elements = np.clip(64 * n_enrolled, BLOCK_ELEMENTS, 2**24)
    return list(row_blocks(n_probes, n_enrolled, int(elements)))


def lattice_step(sample: GallerySample, pairs: Pairs) -> float:
    """The smallest gap between distances if many of them tie, and otherwise 0."""
    mated = np.flatnonzero(pairs.mate >= 0)
    few = mated[:: 1 + len(mated) // 128]
    templates = sample.enrol(np.unique(pairs.mate[few]))
    probes = sample.embeddings.take(pairs.probe[few])
    distances = sample.matcher.distances(probes, templates)
    gaps = np.diff(np.sort(distances, axis=1))
    steps = gaps[gaps > 100 * TIE]
    return float(steps.min()) if 0 < len(steps) < 0.75 * gaps.size else 0.0


def rank_distribution(n_impostors: int, n_enrolled: int, nth: int) -> np.ndarray:
    """The chance of each rank, (n_impostors,), for the `nth` nearest of a subset."""
    skipped = np.arange(n_impostors) - (nth - 1)
    return nhypergeom.pmf(skipped, n_impostors, n_impostors - n_enrolled, nth)


def _search(
    distances: np.ndarray,
    pair: np.ndarray,
    limits: np.ndarray,
    ranks: np.ndarray,
    step: float,
    rng: np.random.Generator,
) -> Trials:
    """Summarise the galleries, (n_trials, n_identities), overwriting `distances`.

    `pair`, (n_trials,), indexes `limits`, the distances up to which a rival lies. The
    other arguments are those of :func:`run_trials`.
    """
    n_rivals = np.add.reduce(distances <= limits[pair, None], 1, np.int32)
    if step:
        # Binary codes have few distinct distances, and the tail needs a continuum.
        # Spreading each down over one step changes no outcome, as a tie is a loss.
        distances -= step * rng.random(distances.shape, np.float32)
    neighbor = distances.argmin(axis=1)
    distances.partition(ranks[-1])
    distances[:, : ranks[-1]].sort()
    return Trials(pair, neighbor, n_rivals, distances[:, ranks])


def _rivals(as_near: np.ndarray, ids: np.ndarray, shares: np.ndarray) -> csr_array:
    """Distribution of each pair's number of rivals, (n_pairs, n_identities).

    `as_near`, (n_pairs, n_templates), marks the templates that are as near as the mate.
    Each is of identity `ids`, which enrols it with the chance `shares`. The number of
    identities that enrol a marked one is inverted from its generating function.
    """
    n_pairs, k = shape = len(as_near), ids[-1] + 1
    pair, column = np.divmod(np.flatnonzero(as_near), len(ids))
    chances = csr_array((shares[column], (pair, ids[column])), shape=shape)
    # The chances are ratios of small integers, so few of them are distinct.
    values, value_of = np.unique(chances.data, return_inverse=True)
    tally = csr_array(
        (np.ones(chances.nnz), value_of, chances.indptr), (n_pairs, len(values))
    )
    width = min(WINDOW, k | 1)
    circle = np.exp(-2j * np.pi * np.fft.rfftfreq(width))
    folded = np.fft.irfft(
        np.exp(tally @ np.log(1 + np.outer(values, circle - 1))), width
    )

    first = np.minimum(tally @ values - width // 2, k - width).clip(0)
    pair, residue = np.nonzero(folded > TIE)
    first = first.round().astype(np.intp)[pair]
    n_rivals = first + (residue - first) % width
    return csr_array((folded[pair, residue], (pair, n_rivals)), shape=shape)
