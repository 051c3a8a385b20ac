"""The threshold at which a given share of strangers matches someone in a gallery."""

import numpy as np
from scipy.sparse import csr_array

from sklearn_lld.capacity._gallery.matchers import TIE, just_above
from sklearn_lld.capacity._gallery.newcomers import Newcomers
from sklearn_lld.capacity._gallery.trials import rank_distribution

# The nearest enrolled impostor of a small gallery has a high rank in the whole sample.
# Ranks this factor apart, each standing for those around it, give rates within 1%.
RANK_RATIO = 1.15
# False matches are counted at this many thresholds, whose rates are about 2% apart.
N_THRESHOLDS = 512


def spaced_ranks(n_impostors: int) -> np.ndarray:
    """Ranks from 0 to the last: at first all, and then ever further apart."""
    n_ranks = 2 + int(np.log(n_impostors) / np.log(RANK_RATIO))
    return np.unique(np.geomspace(1, n_impostors, n_ranks).round().astype(np.intp)) - 1


class Strangers:
    """The sample's probes as strangers to galleries of the other identities.

    Rates are handled as hazards, -log(1 - FPIR), which add up over parts of a gallery.

    Parameters
    ----------
    impostors : ndarray of shape (n_trials, n_ranks)
        Each trial's distances at `ranks`.
    ranks : ndarray of shape (n_ranks,)
        From :func:`spaced_ranks`.
    weights : ndarray of shape (n_weightings, n_trials)
        Rows sum to 1.
    fpir : float
        The share of strangers that may match.
    """

    def __init__(
        self, impostors: np.ndarray, ranks: np.ndarray, weights: np.ndarray, fpir: float
    ) -> None:
        self.ranks, self.hazard = ranks, -np.log1p(-fpir)
        ends = np.geomspace(1, impostors.size, N_THRESHOLDS).round().astype(np.intp)
        values = just_above(np.sort(impostors, axis=None)[ends - 1])
        self.grid = np.append(values[0] - 3 * TIE, values)

        cells = np.searchsorted(self.grid, impostors) + len(self.grid) * np.arange(
            len(ranks)
        )
        starts = np.arange(0, cells.size + 1, len(ranks))
        shape = len(cells), len(ranks) * len(self.grid)
        members = csr_array((np.ones(cells.size), cells.ravel(), starts), shape)
        # The share of trials whose impostor of each rank is within each threshold.
        self.within = (
            (weights @ members).reshape(len(weights), len(ranks), -1).cumsum(axis=2)
        )

    def measured_thresholds(self, size: int) -> np.ndarray:
        """The threshold for a gallery drawn from the sample, (n_weightings,)."""
        return self._solve(self.grid, self._hazards(size))

    def predicted_thresholds(
        self, size: int, n_measured: int, newcomers: Newcomers
    ) -> np.ndarray:
        """The same for `n_measured` identities of the sample and newcomers besides."""
        grid, hazards = newcomers.false_matches(size - n_measured)
        if not n_measured:
            return self._solve(grid, hazards)
        hazards += [
            np.interp(grid, self.grid, row) for row in self._hazards(n_measured)
        ]
        return np.minimum(
            self._solve(grid, hazards), self.measured_thresholds(n_measured)
        )

    def _hazards(self, size: int) -> np.ndarray:
        # A stranger leaves one identity fewer than the sample to enrol.
        n_impostors = self.ranks[-1] + 1
        n_enrolled = min(size, n_impostors)
        chances = rank_distribution(n_impostors, n_enrolled, 1)
        # The chance of a rank between two that were kept is shared between those.
        position = np.interp(
            np.arange(n_impostors), self.ranks, np.arange(len(self.ranks))
        )
        above, below = np.modf(position)
        shares = np.bincount(below.astype(np.intp), chances * (1 - above))
        shares[1:] += np.bincount(below.astype(np.intp), chances * above)[:-1]
        fpir = np.minimum(shares @ self.within, 1 - TIE)
        return -np.log1p(-fpir) * size / n_enrolled

    def _solve(self, grid: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        rising = np.maximum.accumulate(hazards, axis=1)
        return np.array([np.interp(self.hazard, row, grid) for row in rising])
