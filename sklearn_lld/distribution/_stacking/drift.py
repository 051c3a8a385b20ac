"""Notice when new rows run off the training labels, as later rows of a series do."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import bdtrc

from sklearn_lld._labels.placement import EVIDENT

# How often rows like the training rows may get the warning.
FALSE_ALARMS = 1e-4


@dataclass(frozen=True)
class LabelRange:
    """The ends of the labels, and the share of held-out predictions beyond them."""

    low: float
    high: float
    share_beyond: float

    @classmethod
    def learn(cls, y: np.ndarray, held_out: np.ndarray) -> Self:
        # An end that many rows share is a limit, which no later label will pass.
        low = y.min() if np.sum(y == y.min()) < EVIDENT else -np.inf
        high = y.max() if np.sum(y == y.max()) < EVIDENT else np.inf
        n_beyond = np.sum((held_out < low) | (held_out > high))
        # As if each end had been passed once more.
        return cls(low, high, (n_beyond + 2) / (len(held_out) + 2))

    def check(self, predicted: np.ndarray) -> None:
        n_beyond = np.sum((predicted < self.low) | (predicted > self.high))
        if bdtrc(n_beyond - 1, len(predicted), self.share_beyond) < FALSE_ALARMS:
            warnings.warn(
                f"The predictions for {n_beyond:,} of {len(predicted):,} rows run "
                "beyond all training labels, where their intervals cannot be trusted. "
                "If the rows are in time order, fit with cv=TimeSeriesSplit().",
                stacklevel=2,
            )
