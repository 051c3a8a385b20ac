"""The scale on which the regressors' predictions of a label are blended."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from sklearn_lld.distribution._stacking.learners.basis import squash

# The normal scores at which the labels' quantiles are taken; more would follow noise.
KNOT_SCORES = np.arange(-3.0, 4.0)


@dataclass(frozen=True)
class LabelScale:
    """A rising broken line through (`labels`, `scores`), level beyond its ends."""

    labels: np.ndarray
    scores: np.ndarray

    @classmethod
    def learn(cls, y: np.ndarray, counts: np.ndarray) -> Self:
        """Halfway between y and its normal scores.

        Effects on a skewed label add up better in scores, but errors count in y.
        """
        levels = ndtr(KNOT_SCORES)
        quantiles = np.quantile(y, levels, weights=counts, method="inverted_cdf")
        knots, index = np.unique(quantiles, return_inverse=True)
        normal = np.bincount(index, KNOT_SCORES) / np.bincount(index)
        centre, spread = quantiles[3], deviation(tame(y, counts), counts)
        # Knots that thin out towards both sides, to well beyond every label.
        reach = 2 * np.ptp(y) / spread + 3
        far = spread * np.geomspace(3, reach, int(2 * np.log2(reach)))
        labels = np.unique(np.r_[centre - far, knots, centre + far])
        scores = np.interp(labels, knots, normal) + squash((labels - centre) / spread)
        return cls(labels, scores / deviation(np.interp(y, labels, scores), counts))

    @classmethod
    def straight(cls, y: np.ndarray, counts: np.ndarray) -> Self:
        """A change of units alone, which holds far beyond the labels."""
        y, scores = tame(y, counts), np.array([-1e6, 0, 1e6])
        return cls(
            np.average(y, weights=counts) + deviation(y, counts) * scores, scores
        )

    def to_scores(self, y: np.ndarray) -> np.ndarray:
        return np.interp(y, self.labels, self.scores)

    def to_labels(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.labels)


def tame(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Clip far beyond the bulk, so that a wild value or two cannot flatten the rest."""
    levels = ndtr([-2, 0, 2])
    low, centre, high = np.quantile(
        values, levels, weights=counts, method="inverted_cdf"
    )
    reach = 2 * (high - low) or np.inf
    return values.clip(centre - reach, centre + reach)


def deviation(values: np.ndarray, counts: np.ndarray) -> float:
    """The standard deviation, or 1 for a constant."""
    size = np.ptp(values) or 1
    values = (values - np.average(values, weights=counts)) / size
    return float(size * np.sqrt(np.average(values**2, weights=counts))) or 1.0


def growth_of_errors(errors: np.ndarray, y: np.ndarray, counts: np.ndarray) -> float:
    """The power of y, from 0 to 1, that errors most likely grow as."""
    powers, logs = np.linspace(0, 1, 11), np.log(y)
    logs = logs - np.average(logs, weights=counts)
    return powers[np.argmin(np.exp(-np.outer(powers, logs)) @ (counts * errors))]
