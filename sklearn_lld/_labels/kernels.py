"""From a label to a distribution over the grid."""

from typing import NamedTuple

import numpy as np

from sklearn_lld._labels.grid import grid_step
from sklearn_lld._utils.validation import check_option, check_real


class Kernel(NamedTuple):
    """A distribution's name, and its σ or half-width in the units of y."""

    name: str
    width: float


SINGLE = Kernel("single", 0.0)


def default_sigma(labels: np.ndarray) -> float:
    """One grid step, or less on a short grid, where a whole step blurs everything."""
    return min(1, (len(labels) - 1) / 20) * grid_step(labels)


def choose_kernel(
    distribution: str, sigma: float | None, l: float | None, labels: np.ndarray
) -> Kernel:
    """Resolve the parameters, refusing any width that would have no effect."""
    check_option(
        distribution, "distribution", ("auto", "gaussian", "triangle", "single")
    )
    name = distribution
    if name == "auto":
        name = "triangle" if l is not None and sigma is None else "gaussian"
    if (sigma is not None and name != "gaussian") or (
        l is not None and name != "triangle"
    ):
        raise ValueError(
            f"Got distribution={distribution!r}, sigma={sigma!r} and l={l!r}, but "
            "sigma is for the Gaussian alone and l for the triangle alone. To "
            "search both, leave distribution='auto' and use a list of grids: "
            "[{'sigma': [1, 2, 3]}, {'l': [2, 3, 4]}]."
        )
    if sigma is not None:
        return Kernel(name, check_real(sigma, "sigma", 0))
    if l is not None:
        return Kernel(name, check_real(l, "l", 0))
    sigmas_wide = {"gaussian": 1, "triangle": 3, "single": 0}[name]
    return Kernel(name, sigmas_wide * default_sigma(labels))


def encode(y: np.ndarray, labels: np.ndarray, kernel: Kernel) -> np.ndarray:
    """Spread values of shape (n,) into distributions of shape (n, n_labels)."""
    table, index = encode_distinct(y, labels, kernel)
    return table[index]


def encode_distinct(
    y: np.ndarray, labels: np.ndarray, kernel: Kernel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distribution of each distinct value, and each row's index into them.

    A value beyond the grid counts as the label at that end.
    """
    values, index = np.unique(y.clip(labels[0], labels[-1]), return_inverse=True)
    distance = np.abs(labels - values[:, None])
    if kernel.width == 0:
        mass = np.zeros_like(distance)
    else:
        with np.errstate(over="ignore", under="ignore"):
            z = distance / kernel.width
            gaussian = kernel.name == "gaussian"
            mass = np.exp(-0.5 * z * z) if gaussian else np.maximum(1 - z, 0)
    unreached = np.flatnonzero(mass.sum(axis=1) < np.finfo(float).tiny)
    mass[unreached, distance[unreached].argmin(axis=1)] = 1
    return mass / mass.sum(axis=1, keepdims=True), index
