"""The threshold at which a given share of strangers matches someone in a gallery."""

import numpy as np
from scipy.sparse import csc_array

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


def interpolate(
    x: np.ndarray | float, grid: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """`np.interp` for each of `rows`, (n_rows, len(grid))."""
    position = np.interp(x, grid, np.arange(len(grid)))
    left = np.minimum(position.astype(np.intp), len(grid) - 2)
    return rows[:, left] * (left + 1 - position) + rows[:, left + 1] * (position - left)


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
        self.impostors, self.ranks, self.hazard = impostors, ranks, -np.log1p(-fpir)
        self.counted: dict[int, np.ndarray] = {}
        ends = np.geomspace(1, impostors.size, N_THRESHOLDS).round().astype(np.intp)
        values = just_above(np.sort(impostors, axis=None)[ends - 1])
        self.grid = np.append(values[0] - 3 * TIE, values)

        cells = np.searchsorted(self.grid, impostors)
        cells += len(self.grid) * np.arange(len(ranks))
        starts = np.arange(0, cells.size + 1, len(ranks))
        shape = len(ranks) * len(self.grid), len(cells)
        members = csc_array((np.ones(cells.size, "f4"), cells.ravel(), starts), shape)
        # The share of trials whose impostor of each rank lies just within each
        # threshold, (n_ranks, n_thresholds * n_weightings).
        self.found = (members @ weights.T.astype("f4", order="C")).reshape(
            len(ranks), -1
        )

    def hazards(
        self, size: int, n_counted: int, newcomers: Newcomers | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Thresholds, and the hazard at them under each weighting.

        The gallery holds `n_counted` identities of the sample, and newcomers up to
        `size`. The shapes are (n_thresholds,) and (n_weightings, n_thresholds).
        """
        if newcomers is None:
            return self.grid, self._counted_hazards(size)
        grid, hazards = newcomers.false_matches(size - n_counted)
        if n_counted:
            hazards += interpolate(grid, self.grid, self._counted_hazards(n_counted))
        return grid, hazards

    def thresholds(
        self, grid: np.ndarray, hazards: np.ndarray, n_counted: int
    ) -> np.ndarray:
        """Where the :meth:`hazards` reach the FPIR, (n_weightings,)."""
        found = self.solve(grid, hazards)
        if grid is self.grid or not n_counted:
            return found
        # Newcomers never allow a more lenient threshold.
        return np.minimum(
            found, self.solve(self.grid, self._counted_hazards(n_counted))
        )

    def chances(self, size: int, threshold: float) -> np.ndarray:
        """Each trial's chance of a false match in a gallery drawn from the sample."""
        if not size:
            return np.zeros(len(self.impostors))
        return (self.impostors <= threshold) @ self._rank_shares(size)

    def _counted_hazards(self, size: int) -> np.ndarray:
        """For a gallery drawn from the sample, (n_weightings, n_thresholds)."""
        if size not in self.counted:  # Every size beyond the sample asks for the same.
            found = self._rank_shares(size).astype("f4") @ self.found
            fpir = found.reshape(len(self.grid), -1).cumsum(axis=0).clip(max=1 - 1e-6)
            n_enrolled = min(size, int(self.ranks[-1]) + 1)
            self.counted = {size: (np.log1p(-fpir) * (-size / n_enrolled)).T}
        return self.counted[size]

    def _rank_shares(self, size: int) -> np.ndarray:
        """The chance that the nearest enrolled impostor has each rank, (n_ranks,)."""
        # A stranger leaves one identity fewer than the sample to enrol.
        n_impostors = self.ranks[-1] + 1
        chances = rank_distribution(n_impostors, min(size, n_impostors), 1)
        # The chance of a rank between two that were kept is shared between those.
        position = np.interp(
            np.arange(n_impostors), self.ranks, np.arange(len(self.ranks))
        )
        above, below = np.modf(position)
        shares = np.bincount(below.astype(np.intp), chances * (1 - above))
        shares[1:] += np.bincount(below.astype(np.intp), chances * above)[:-1]
        return shares

    def solve(self, grid: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """Interpolate each row of `hazards` where it first passes that of the FPIR."""
        passed = hazards > self.hazard
        right = np.where(passed.any(axis=1), passed.argmax(axis=1), len(grid) - 1)
        rows, right = np.arange(len(hazards)), right.clip(min=1)
        low, high = hazards[rows, [right - 1, right]].astype(np.float64)
        share = (self.hazard - low).clip(0) / np.maximum(high - low, 1e-300)
        return grid[right - 1] + share.clip(max=1) * (grid[right] - grid[right - 1])
