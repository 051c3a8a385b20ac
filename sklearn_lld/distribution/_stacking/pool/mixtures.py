"""Mix distributions whose cells lie differently, and weigh them by their CRPS."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from sklearn_lld._labels.cells import is_scale
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld.distribution._stacking.blend import least_mixture

# The weights are drawn to equal ones as strongly as this many rows would draw them.
POOL_PRIOR = 4
# A part with less weight than this gains next to nothing for the time that it takes.
LEAST_WEIGHT = 0.1
# On a scale the first part keeps this weight, so that no level gets a probability of 0.
KEPT_WEIGHT = 0.02


def mass_in(frame: LabelDistributions, part: LabelDistributions) -> np.ndarray:
    """The mass of each row of `part` in the cells of the same row of `frame`."""
    if part.shift is frame.shift and part.scale is frame.scale:
        return replace(part, shift=None, scale=None, floor=None)._mass_on(frame.cells)
    if frame.shift is None or frame.scale is None:
        return part._mass_on(frame.cells)
    shift = (0 if part.shift is None else part.shift) - frame.shift
    scale = 1 if part.scale is None else part.scale
    seen = replace(
        part, shift=shift / frame.scale, scale=scale / frame.scale, floor=None
    )
    return seen._mass_on(frame.cells)


def mix(
    frame: LabelDistributions, parts: list[LabelDistributions], weights: np.ndarray
) -> LabelDistributions:
    """The weighted mean of `parts`, in the cells of `frame`."""
    masses = [
        w * mass_in(frame, own) for own, w in zip(parts, weights, strict=True) if w
    ]
    mass = sum(masses[1:], masses[0])
    return replace(frame, mass=mass)


def best_mixture(
    frame: LabelDistributions,
    parts: list[LabelDistributions],
    y: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, LabelDistributions]:
    """The weights with the lowest CRPS at the cells' borders, and their mixture."""
    borders = (frame.cells[:-1, 1] + frame.cells[1:, 0]) / 2
    reached = frame._to_grid(y[:, None]) <= borders
    lengths = np.diff(frame.labels) * counts[:, None]
    lengths *= 1 if frame.scale is None else frame.scale[:, None]
    masses = np.array([mass_in(frame, part) for part in parts])
    errors = (masses[..., :-1].cumsum(axis=2) - reached) * np.sqrt(lengths)
    errors = errors.reshape(len(parts), -1)
    weights = least_mixture(errors @ errors.T, POOL_PRIOR / counts.sum())
    weights[weights < LEAST_WEIGHT] = 0
    if is_scale(frame.cells):
        weights[0] = max(weights[0], KEPT_WEIGHT)
    weights /= weights.sum()
    return weights, replace(frame, mass=np.tensordot(weights, masses, 1))


def mix_rows(
    parts: LabelDistributions, rows: np.ndarray, shares: np.ndarray
) -> LabelDistributions:
    """For each value in `rows`, which rise from 0, the mean of those of `parts`."""
    if len(rows) == rows[-1] + 1:
        return parts
    mean = sparse.csr_array((shares, (rows, np.arange(len(rows)))))
    if parts.shift is None or parts.scale is None:
        return replace(parts, mass=mean @ parts.mass)
    # Wide enough for all of a row's parts.
    shift = mean @ parts.shift
    scale = mean @ (parts.scale + np.abs(parts.shift - shift[rows]))
    frame = replace(parts, shift=shift[rows], scale=scale[rows])
    return replace(parts, mass=mean @ mass_in(frame, parts), shift=shift, scale=scale)
