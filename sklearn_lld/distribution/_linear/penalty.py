"""The penalty on the weights, and the basis of the labels that makes it diagonal."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d


class Modes(NamedTuple):
    """Orthonormal patterns over the labels, from the straight line to the roughest.

    The constant pattern is left out, since it changes no probability.

    Attributes
    ----------
    vectors : ndarray of shape (n_labels, n_labels - 1)
    roughness : ndarray of shape (n_labels - 1,)
        Each pattern's sum of squared second differences.
    """

    vectors: np.ndarray
    roughness: np.ndarray


class Penalty(NamedTuple):
    """alpha / 2 · (‖θ‖² + smoothness · ‖second differences of θ‖²)."""

    alpha: float
    smoothness: float

    def diagonal(self, modes: Modes) -> np.ndarray:
        """The penalty's curvature along each mode."""
        return self.alpha * (1 + self.smoothness * modes.roughness)


@lru_cache(maxsize=2)
def even_modes(n_labels: int) -> Modes:
    """Modes of labels that are one step apart."""
    return _modes(np.ones(n_labels - 1))


def quantile_modes(frequencies: np.ndarray) -> Modes:
    """Modes of labels that lie further apart where they are more frequent."""
    density = gaussian_filter1d(frequencies, len(frequencies) / 20) * len(frequencies)
    # The even share keeps labels that have no data apart.
    return _modes(0.9 * (density[1:] + density[:-1]) / 2 + 0.1)


def _modes(steps: np.ndarray) -> Modes:
    n_labels = len(steps) + 1
    slopes = np.diff(np.eye(n_labels), axis=0) / steps[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)[:, None]
    # The singular values resolve small roughnesses that their squares would not.
    _, singular, curved = np.linalg.svd(bends, full_matrices=False)
    line = np.r_[0, steps.cumsum()]
    line -= line.mean()
    vectors = np.vstack([line / (np.linalg.norm(line) or 1), curved[::-1]]).T
    roughness = np.r_[0, singular[::-1] ** 2]
    return Modes(vectors[:, : len(steps)].copy(), roughness[: len(steps)])
