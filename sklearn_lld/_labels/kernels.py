"""From a label to a distribution over the grid."""

from typing import NamedTuple

import numpy as np

from sklearn_lld._labels.grid import Grid, default_steps, grid_step, label_widths
from sklearn_lld._utils.validation import check_option, check_real


class Kernel(NamedTuple):
    """A distribution's name, and its σ or half-width in units of y or in grid steps."""

    name: str
    width: float
    in_steps: bool = False


SINGLE = Kernel("single", 0.0)


def choose_kernel(
    distribution: str, sigma: float | None, l: float | None, grid: Grid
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
    steps = sigmas_wide * default_steps(len(grid.labels))
    if grid.is_plain:
        return Kernel(name, steps * grid_step(grid.labels))
    return Kernel(name, steps, in_steps=True)


def encode(y: np.ndarray, grid: Grid, kernel: Kernel) -> np.ndarray:
    """Spread values of shape (n,) into distributions of shape (n, n_labels)."""
    table, index = encode_distinct(y, grid, kernel)
    return table[index]


def encode_distinct(
    y: np.ndarray, grid: Grid, kernel: Kernel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distribution of each distinct value, and each row's index into them.

    A value beyond the grid counts as the label at that end.
    """
    labels = grid.labels
    values, index = np.unique(y.clip(labels[0], labels[-1]), return_inverse=True)
    own = grid.locate(values)
    if kernel.width == 0:
        return (own[:, None] == np.arange(len(labels))).astype(float), index
    if kernel.in_steps:
        places = _step_places(grid)
        distance = places - np.interp(values, labels, places)[:, None]
    else:
        distance = labels - values[:, None]
    with np.errstate(over="ignore", under="ignore"):
        z = np.abs(distance, out=distance) / kernel.width
        if kernel.name == "gaussian":  # exp is slow where it underflows.
            mass = np.exp(-0.5 * z * z, out=np.zeros_like(z), where=z < 37)
        else:
            mass = np.maximum(1 - z, 0)
    if not kernel.in_steps:
        mass *= label_widths(labels, grid.cells)
    elif np.ptp(grid.segments):
        mass *= grid.segments[own, None] == grid.segments
    unreached = np.flatnonzero(mass.sum(axis=1) == 0)
    mass[unreached, own[unreached]] = 1
    mass /= mass.sum(axis=1, keepdims=True)
    return mass, index


def _step_places(grid: Grid) -> np.ndarray:
    """Each label's place in steps; on a scale, a hole counts for several."""
    if not np.array_equal(*grid.cells.T):
        return np.arange(len(grid.labels))
    gaps = np.diff(grid.labels)
    # Holes are capped: no default spread crosses 99 steps, and a huge one would round
    # away the steps after it.
    return np.r_[0, np.clip(gaps / np.quantile(gaps, 0.25), 1, 99).cumsum()]
