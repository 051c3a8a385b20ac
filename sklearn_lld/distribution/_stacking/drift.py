"""Notice when new rows run off the training labels, as later rows of a series do."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtrc

from sklearn_lld._labels.placement import EVIDENT

# How often rows like the training rows may get the warning.
FALSE_ALARMS = 1e-4
# An interval reaches about this many typical errors to each side of its row's blend.
TOLERATED_ERRORS = 3


@dataclass(frozen=True)
class LabelRange:
    """Finds rows whose labels are likely to lie beyond all training labels.

    The blend of the regressors, `blended`, stops near the edge of the labels, while the
    plane among them, `straight`, goes on. Everything is in scores.

    Attributes
    ----------
    ends : ndarray of shape (2,)
        Past these, the plane has left the labels or all that it predicted for them.
    edges : ndarray of shape (2,)
        Where the outer twentieths of the held-out blend begin.
    usual_share : float
        The share of such rows among those held out.
    """

    ends: np.ndarray
    edges: np.ndarray
    usual_share: float

    @classmethod
    def learn(
        cls, scores: np.ndarray, straight: np.ndarray, blended: np.ndarray, error: float
    ) -> Self:
        """`scores` has all labels; `error` is the typical one of the held-out blend."""
        ends = np.array([scores.min(), scores.max()])
        # An end that many rows share is a limit, which no later label will pass.
        is_limit = np.sum(scores[:, None] == ends, axis=0) >= EVIDENT
        # A plane lags far behind growth that speeds up, and may never reach the ends.
        margin = TOLERATED_ERRORS * error
        ends = ends.clip(straight.min() - margin, straight.max() + margin)
        ends = np.where(is_limit, [-np.inf, np.inf], ends)
        learnt = cls(ends, np.quantile(blended, [0.05, 0.95]), 0)
        # As if each end had been passed once more.
        share = (learnt._beyond(straight, blended).sum() + 2) / (len(blended) + 2)
        return replace(learnt, usual_share=share)

    def check(
        self, straight: np.ndarray, blended: np.ndarray, is_new: np.ndarray
    ) -> None:
        """Warn of too many such rows among those whose features may be new."""
        n_beyond, n_rows = (
            np.sum(self._beyond(straight, blended) & is_new),
            len(blended),
        )
        if bdtrc(n_beyond - 1, n_rows, self.usual_share) < FALSE_ALARMS:
            warnings.warn(
                f"The predictions for {n_beyond:,} of {n_rows:,} rows run "
                "beyond all training labels, where their intervals cannot be trusted. "
                "If the rows are in time order, fit with cv=TimeSeriesSplit().",
                stacklevel=2,
            )

    def _beyond(self, straight: np.ndarray, blended: np.ndarray) -> np.ndarray:
        below = straight < self.ends[0]
        above = straight > self.ends[1]
        return below & (blended < self.edges[0]) | above & (blended > self.edges[1])
