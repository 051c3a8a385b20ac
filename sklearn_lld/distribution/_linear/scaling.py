"""Decide whether the columns' spreads tell what matters, or are just their units.

Principal components and embeddings are best left as they are, and a table of unlike
units is best standardised. The evidence of a ridge regression says which this is.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_lld.distribution._linear.spectrum import (
    Spectrum,
    column_variances,
    principal_axes,
)

# Spreads this alike make no difference.
ALIKE = 2
# Left alone, a column may be this much larger than the median one. More would push the
# rest towards the rounding of a covariance.
MAX_RATIO = 1e4
# The choice matters most with few rows, and this many bound its cost on wide data.
MAX_ROWS, MAX_WIDE_ROWS = 5000, 1000


def choose_units(X: Any, y: np.ndarray, counts: np.ndarray, centre: bool) -> Spectrum:
    """The spectrum of X in the units that suit y, labels or distributions."""
    weights = counts / counts.sum()
    std = np.sqrt(column_variances(X, weights, centre))
    varies = std > 0
    if not varies.any() or (ratio := std.max() / std[varies].min()) < ALIKE:
        return principal_axes(X, weights, centre)
    candidates = (
        np.maximum(std / (MAX_RATIO * np.median(std[varies])), 1),
        np.where(varies, std, 1),
    )
    limit = MAX_ROWS if X.shape[1] < MAX_WIDE_ROWS else MAX_WIDE_ROWS
    rows: Any = slice(None)
    if sampled := len(y) > limit:
        rows = np.flatnonzero(counts)
        rows = np.unique(rows[np.linspace(0, len(rows) - 1, limit).astype(int)])
    part = counts[rows] / counts[rows].sum()
    some, targets, n = X[rows], _targets(y[rows], part), min(counts.sum(), limit)
    spectra = [principal_axes(some, part, centre, units) for units in candidates]
    products, totals = some.T @ (targets * part[:, None]), part @ targets**2
    given, standard = (_evidence(own, products, totals, n) for own in spectra)
    # The further the spreads differ, the likelier they are to be units.
    best = spectra[0] if given - standard > 2 * np.log(ratio / 20) else spectra[1]
    return principal_axes(X, weights, centre, best.units) if sampled else best


def extend_units(
    units: np.ndarray, X: Any, weights: np.ndarray, seen: np.ndarray, centre: bool
) -> np.ndarray:
    """Give units to the columns that did not vary in the rows that `units` came from.

    `seen` is a mask of those rows, and `weights` those of all rows.
    """
    before = column_variances(X, weights * seen / (weights @ seen), centre) > 0
    if np.median(np.abs(np.log(units[before])) if before.any() else 0) == 0:
        return units
    std = np.sqrt(column_variances(X, weights, centre))
    return np.where(before | (std == 0), units, std)


def _targets(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A few centred columns that sum y up.

    For labels: where each lies among the others, and how far out.
    """
    if y.ndim == 2:
        centred = y - weights @ y
        axes = randomized_svd(centred * np.sqrt(weights)[:, None], 4, random_state=0)[2]
        return centred @ axes.T / (np.sqrt(weights @ centred**2).max() or 1)
    index = np.unique(y, return_inverse=True)[1]
    shares = np.bincount(index, weights)
    targets = np.cos(np.pi * np.outer((shares.cumsum() - shares / 2)[index], [1, 2]))
    return targets - weights @ targets


def _evidence(
    spectrum: Spectrum, products: np.ndarray, totals: np.ndarray, n: float
) -> float:
    """The log marginal likelihood of the targets, each at its best penalty.

    `products` holds their covariances with X, and `totals` their variances.
    """
    _, units, variances, axes, _ = spectrum
    along = axes.T @ (products / units[:, None])
    explained = along**2 / (variances[:, None] + 1e-300)
    odds = variances / variances.max(initial=1e-300) * np.logspace(-3, 12, 46)[:, None]
    # The floor keeps a target that is constant, or fitted exactly, from having a say.
    left = np.maximum(totals - odds / (1 + odds) @ explained, 1e-6)
    deviance = (n - 1) * np.log(left) + np.log1p(odds).sum(axis=1, keepdims=True)
    return -float(deviance.min(axis=0).sum()) / 2
