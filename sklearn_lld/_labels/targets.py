"""The distributions that a model is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_lld._labels.kernels import Kernel, encode_distinct
from sklearn_lld._utils.blocks import row_blocks


@dataclass(frozen=True)
class Targets:
    """One distribution a row, made on demand so that they never all exist at once.

    Attributes
    ----------
    y : ndarray of shape (n_samples,) or (n_samples, n_labels)
        Labels, or ready-made distributions.
    labels : ndarray of shape (n_labels,)
    kernel : Kernel or None
        None for ready-made distributions.
    counts : ndarray of shape (n_samples,)
        How many observations each row stands for.
    """

    y: np.ndarray
    labels: np.ndarray
    kernel: Kernel | None
    counts: np.ndarray

    def table(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The distinct distributions among `rows`, and each row's index into them."""
        y = self.y[rows]
        if self.kernel is None:
            return y, np.arange(len(y))
        return encode_distinct(y, self.labels, self.kernel)

    @cached_property
    def weights(self) -> np.ndarray:
        """Row weights that sum to 1."""
        return self.counts / self.counts.sum()

    @cached_property
    def frequencies(self) -> np.ndarray:
        """The mean distribution, of shape (n_labels,)."""
        total = np.zeros(len(self.labels))
        for rows in row_blocks(len(self.y), len(self.labels), 2**18):
            table, index = self.table(rows)
            total += np.bincount(index, self.weights[rows]) @ table
        return total


def observation_counts(weights: np.ndarray) -> np.ndarray:
    """Scale sample weights to sum to the number of observations they amount to.

    Whole numbers are repeats. Other weights have an arbitrary scale, which must not
    decide how much the data are trusted, so they get Kish's effective sample size.
    """
    if np.array_equal(weights, np.round(weights)):
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))
