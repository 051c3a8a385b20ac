"""Histograms of the distances of all pairs of rows, a tile of them at a time."""

from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gallery.sample import GallerySample, Side

# Beyond this many pairs of two identities, only the nearest are all counted, and the
# others through a sample of this size, which is exact to a few parts in 10,000.
N_COUNTED = 2**24
# Probes and templates in a tile: wide enough for a fast product, and within the cache.
TILE_ROWS, TILE_COLUMNS = 256, 2048


class PairCounts(NamedTuple):
    """Pairs of two identities, and pairs of one, between successive thresholds."""

    groups: np.ndarray  # (n_groups,), those of the bootstrap that have rows here
    # (2, n_groups, n_thresholds + 2). The first bin is empty, and the last holds what
    # is beyond all thresholds.
    histograms: np.ndarray
    lowest: float  # of the distances and the thresholds
    highest: float
    n_nonmated: float  # pairs of two identities, with an occasion counting once
    n_mated_identities: int


def count_pairs(
    sample: GallerySample,
    grid: np.ndarray,
    pilot: np.ndarray,
    among: np.ndarray,
    verbose: bool,
) -> PairCounts:
    """Count the pairs of a probe and a template.

    Parameters
    ----------
    sample : GallerySample
        The rows.
    grid : ndarray of shape (n_thresholds,)
        Ascending thresholds.
    pilot : ndarray
        Some distances between identities, which say how near the nearest pairs are.
    among : ndarray of shape (n,)
        Mask of the rows to pair.
    verbose : bool
        Whether to show a progress bar.
    """
    (probes, probe_shares), (templates, template_shares) = (
        _rows_and_shares(side, among) for side in (sample.probes, sample.templates)
    )
    # If the two sides are the same rows, each pair is met in one order only.
    is_triangle = sample.probes is sample.templates
    n_nonmated = _count_nonmated(
        sample, probes, probe_shares, templates, template_shares
    )
    stride = 1 + len(probes) * len(templates) // (1 + is_triangle) // N_COUNTED
    cut = np.quantile(pilot, 1 / stride) if stride > 1 else np.inf

    groups = np.unique(sample.groups[sample.ids[among]])
    places = np.searchsorted(groups, sample.groups)
    histograms = np.zeros((2, len(groups), len(grid) + 2))
    has_mates = np.zeros(len(sample.groups), dtype=bool)
    lowest, highest, n_tiles = grid[0], grid[-1], 0
    blocks = list(row_blocks(len(templates), 1, TILE_COLUMNS))
    for columns in tqdm(blocks, desc="Matching", disable=not verbose):
        B = templates[columns]
        enrolled = sample.matcher.enrol(sample.embeddings.take(B))
        for rows in row_blocks(
            columns.stop if is_triangle else len(probes), 1, TILE_ROWS
        ):
            A, n_tiles = probes[rows], n_tiles + 1
            distances = sample.matcher.distances(sample.embeddings.take(A), enrolled)
            counted = distances <= cut
            counted[:, n_tiles % stride :: stride] = True
            ids_a, ids_b = sample.ids[A], sample.ids[B]
            if ids_a[0] <= ids_b[-1] and ids_b[0] <= ids_a[-1]:
                counted &= ids_a[:, None] != ids_b
                counted |= sample.roles.are_mates(A[:, None], B)
                if is_triangle:
                    counted = np.triu(counted, rows.start - columns.start + 1)

            cells = np.flatnonzero(counted)
            values, (a, b) = distances.take(cells), np.divmod(cells, len(B))
            mated = ids_a[a] == ids_b[b]
            bins = 1 + np.searchsorted(grid, values) + mated * histograms[0].size
            weights = probe_shares[rows][a] * template_shares[columns][b]
            weights *= np.where(mated | (values <= cut), 1, stride)
            for owners, i in ((ids_a, a), (ids_b, b)):
                starts = places[owners] * histograms.shape[2]
                np.add.at(histograms.ravel(), bins + starts[i], weights)
            has_mates[ids_a[a[mated]]] = True
            lowest, highest = values.min(initial=lowest), values.max(initial=highest)
    n_nonmated /= 1 + is_triangle
    return PairCounts(
        groups, histograms, lowest, highest, n_nonmated, int(has_mates.sum())
    )


def _rows_and_shares(side: Side, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a side that the mask keeps, and each one's share of its occasion."""
    kept = among[side.rows]
    return side.rows[kept], 1 / side.sizes[side.occasion[kept]]


def _count_nonmated(
    sample: GallerySample,
    probes: np.ndarray,
    probe_shares: np.ndarray,
    templates: np.ndarray,
    template_shares: np.ndarray,
) -> float:
    """The weight of all pairs of a probe and a template of two identities."""
    first = np.bincount(sample.ids[probes], probe_shares, len(sample.groups))
    second = np.bincount(sample.ids[templates], template_shares, len(sample.groups))
    return float(first.sum() * second.sum() - first @ second)
