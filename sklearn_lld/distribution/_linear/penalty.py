"""The penalty on the weights, and the basis of the labels that makes it diagonal."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import null_space
from scipy.ndimage import gaussian_filter1d

# Up to this many labels every mode is used. Beyond, unless the labels may be unordered,
# cubic splines of this many knots stand for them, so that time grows only linearly.
MAX_EXACT_LABELS, N_KNOTS = 200, 100


class Modes(NamedTuple):
    """Orthonormal patterns over the labels, from the straight line to the roughest.

    The constant pattern is left out, since it changes no probability.

    Attributes
    ----------
    vectors : ndarray of shape (n_labels, n_modes)
    roughness : ndarray of shape (n_modes,)
        Each pattern's sum of squared second differences.
    """

    vectors: np.ndarray
    roughness: np.ndarray

    def smoothest(self, n_modes: int) -> "Modes":
        return Modes(self.vectors[:, :n_modes], self.roughness[:n_modes])


class Penalty(NamedTuple):
    """alpha / 2 · (‖θ‖² + smoothness · ‖second differences of θ‖²)."""

    alpha: float
    smoothness: float

    def diagonal(self, modes: Modes) -> np.ndarray:
        """The penalty's curvature along each mode."""
        return self.alpha * (1 + self.smoothness * modes.roughness)


def label_modes(
    segments: np.ndarray, frequencies: np.ndarray | None = None, exact: bool = True
) -> Modes:
    """Modes of labels one step apart or, with `frequencies`, further where common.

    Each segment is smooth on its own, and its level is free.
    """
    places = np.arange(len(segments), dtype=float)
    if frequencies is not None:
        density = gaussian_filter1d(frequencies, len(places) / 20) * len(places)
        # The even share keeps labels that have no data apart.
        places = np.r_[0, np.cumsum(0.9 * (density[1:] + density[:-1]) / 2 + 0.1)]
    names, sizes = np.unique(segments, return_counts=True)
    members = segments[:, None] == names
    vectors, roughness = [], []
    for inside in members.T[np.argsort(-sizes)]:
        curves = _curves(places[inside].tobytes(), exact)
        vectors.append(np.zeros((len(places), len(curves.roughness))))
        vectors[-1][inside] = curves.vectors
        roughness.append(curves.roughness)
    vectors.append(members / np.sqrt(sizes) @ null_space(np.sqrt(sizes)[None]))
    roughness.append(np.zeros(len(sizes) - 1))
    order = np.argsort(np.concatenate(roughness), kind="stable")
    return Modes(np.hstack(vectors)[:, order], np.concatenate(roughness)[order])


@lru_cache(maxsize=4)
def _curves(positions: bytes, exact: bool) -> Modes:
    """The modes of one segment, whose positions come as bytes to serve as a key."""
    places = np.frombuffer(positions)
    steps = np.diff(places)
    if exact or len(places) <= MAX_EXACT_LABELS:
        basis = np.eye(len(places))
    else:
        knots = np.pad(np.quantile(places, np.linspace(0, 1, N_KNOTS)), 3, "edge")
        basis = np.linalg.qr(BSpline.design_matrix(places, knots, 3).toarray())[0]
    slopes = np.diff(basis, axis=0) / steps[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)[:, None]
    # The singular values resolve small roughnesses that their squares would not.
    _, singular, curved = np.linalg.svd(bends, full_matrices=False)
    rough, line = np.arange(basis.shape[1] - 2)[::-1], places - places.mean()
    vectors = np.c_[line / (np.linalg.norm(line) or 1), basis @ curved[rough].T]
    return Modes(vectors[:, : len(steps)], np.r_[0, singular[rough] ** 2][: len(steps)])
