"""Conformal calibration of central intervals."""

from typing import NamedTuple, Self

import numpy as np

# Coverages are resolved to 0.1%, finer than any sample of usual size can tell.
N_LEVELS = 1000


class Calibration(NamedTuple):
    """What an interval leaves out on each side, at coverages 0, 0.001, ..., 1.

    With `tails` None, the distributions are taken at their word.
    """

    tails: np.ndarray | None

    @classmethod
    def fit(cls, tail_masses: np.ndarray, counts: np.ndarray) -> Self:
        """From the `tail_mass` of held-out rows."""
        # The next row counts as one more observation that might be missed.
        masses, counts = np.r_[tail_masses, 0], np.r_[counts, 1]
        missed = np.linspace(1, 0, N_LEVELS + 1)
        return cls(np.quantile(masses, missed, weights=counts, method="inverted_cdf"))

    def tail(self, coverage: float) -> float:
        """Look a coverage up, rounding towards safety."""
        if self.tails is None:
            return (1 - coverage) / 2
        return float(self.tails[int(np.ceil(coverage * N_LEVELS - 1e-9))])


def tail_mass(
    distributions: np.ndarray, labels: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The most that a central interval can leave out on each side and still hold y."""
    at_most = np.sum(distributions, axis=1, where=labels <= y[:, None])
    at_least = np.sum(distributions, axis=1, where=labels >= y[:, None])
    return np.minimum(np.minimum(at_most, at_least), 0.5)
