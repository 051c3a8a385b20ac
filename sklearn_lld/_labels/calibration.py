"""Make central intervals cover what they promise."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

# The coverages at which a calibration is stored; others are interpolated.
COVERAGES = np.linspace(0, 1, 1001)


class Calibration(NamedTuple):
    """What an interval leaves out on each side, at each of `COVERAGES`.

    With `tails` None, the distributions are taken at their word. `max_coverage` is the
    chance that a new label lies within the grid at all.
    """

    tails: np.ndarray | None = None
    max_coverage: float = 1.0

    def conformal(self, ranks: np.ndarray, counts: np.ndarray) -> Self:
        """From the ranks of held-out labels, of shape (2, n), with no assumption."""
        masses = np.minimum(ranks[1], 1 - ranks[0]).clip(0, 0.5)
        # The next row counts as one more observation that might be missed.
        masses, counts = np.r_[masses, 0], np.r_[counts, 1]
        missed = COVERAGES[::-1]
        tails = np.quantile(masses, missed, weights=counts, method="inverted_cdf")
        return self._replace(tails=tails)

    def stretched(self, ranks: np.ndarray, counts: np.ndarray) -> Self:
        """Widen by one factor, until held-out labels' normal scores have variance 1.

        This is steadier than `conformal`, and never narrows an interval. `ranks`, of
        shape (2, n), holds the probability below each label and up to it.
        """
        below, at_most = ranks
        # A label with mass of its own has a range of ranks; three points stand for it.
        ranks = below + (at_most - below) * np.array([[1], [3], [5]]) / 6
        n = max(counts.sum(), 1)
        # Clipped, or one wild label's huge score would widen every interval.
        scores = ndtri(ranks.clip(0.01 / n, 1 - 0.01 / n))
        spread = np.sqrt(np.average(np.mean(scores**2, axis=0), weights=counts))
        # Labels beyond the grid are missed anyway, so fewer within it may be.
        tails = np.maximum(self.max_coverage - COVERAGES, 0) / 2
        return self._replace(tails=ndtr(max(spread, 1) * ndtri(tails)))

    def tail(self, coverage: float) -> float:
        """The probability to leave out on each side."""
        if coverage > self.max_coverage + 1e-9:
            raise ValueError(
                f"{1 - self.max_coverage:.2%} of new labels lie beyond all training "
                f"labels, so no interval has coverage={coverage:g}. That needs "
                f"{np.ceil(2 / (1 - coverage) - 1.000001):,.0f} distinct training rows."
            )
        if self.tails is None:
            return (1 - coverage) / 2
        return float(np.interp(coverage, COVERAGES, self.tails))
