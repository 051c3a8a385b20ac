"""The distributions that a model is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.kernels import Kernel, encode_distinct
from sklearn_lld._utils.blocks import row_blocks


@dataclass(frozen=True)
class Targets:
    """One distribution a row, made on demand so that they never all exist at once.

    Attributes
    ----------
    y : ndarray of shape (n_samples,) or (n_samples, n_labels)
        Labels, or ready-made distributions.
    grid : Grid
    kernel : Kernel or None
        None for ready-made distributions.
    counts : ndarray of shape (n_samples,)
        How many observations each row stands for.
    """

    y: np.ndarray
    grid: Grid
    kernel: Kernel | None
    counts: np.ndarray

    def table(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct distributions among `rows`, and each row's index into them."""
        y = self.y[rows]
        if self.kernel is None:
            return y, np.arange(len(y))
        return encode_distinct(y, self.grid, self.kernel)

    @property
    def ordered(self) -> bool:
        """Whether neighbouring labels are known to be alike."""
        return self.kernel is not None

    @cached_property
    def weights(self) -> np.ndarray:
        """Row weights that sum to 1."""
        return self.counts / self.counts.sum()

    @cached_property
    def frequencies(self) -> np.ndarray:
        """The mean distribution, of shape (n_labels,)."""
        total = np.zeros(len(self.grid.labels))
        for rows in row_blocks(len(self.y), len(self.grid.labels), 2**18):
            table, index = self.table(rows)
            total += np.bincount(index, self.weights[rows]) @ table
        return total
