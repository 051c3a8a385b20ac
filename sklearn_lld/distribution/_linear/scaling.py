"""Decide whether the columns' spreads tell what matters, or are just their units.

Principal components and embeddings are best left as they are, and a table of unlike
units is best standardised. The evidence of a ridge regression says which this is.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_lld.distribution._linear.spectrum import column_variances

# Spreads this alike make no difference.
ALIKE = 2
# Left alone, a column may be this much larger than the median one. More would push the
# rest towards the rounding of a covariance.
MAX_RATIO = 1e4
# The choice matters most with few rows, and this many bound its cost on wide data.
MAX_ROWS, MAX_WIDE_ROWS = 5000, 1000


def column_units(X: Any, y: np.ndarray, counts: np.ndarray, centre: bool) -> np.ndarray:
    """What to divide each column by, for one number y a row."""
    std = np.sqrt(column_variances(X, counts / counts.sum(), centre))
    varies = std > 0
    if not varies.any() or (ratio := std.max() / std[varies].min()) < ALIKE:
        return np.ones(len(std))
    as_given = np.maximum(std / (MAX_RATIO * np.median(std[varies])), 1)
    standardised = np.where(varies, std, 1)

    rows = np.flatnonzero(counts)
    limit = MAX_ROWS if X.shape[1] < MAX_WIDE_ROWS else MAX_WIDE_ROWS
    if len(rows) > limit:
        rows = rows[np.linspace(0, len(rows) - 1, limit).astype(int)]
    X, y, counts = X[rows], y[rows], counts[rows]
    weights = counts / counts.sum()
    index = np.unique(y, return_inverse=True)[1]
    shares = np.bincount(index, weights)
    # One target for where a label lies, and one for how far out.
    targets = np.cos(np.pi * np.outer((shares.cumsum() - shares / 2)[index], [1, 2]))
    targets = (targets - weights @ targets) * np.sqrt(weights)[:, None]
    n = min(counts.sum(), len(rows))
    given, standard = (
        _evidence(*_spectrum(X, units, weights, targets), np.sum(targets**2, axis=0), n)
        for units in (as_given, standardised)
    )
    # The further the spreads differ, the likelier they are to be units.
    return as_given if given - standard > 2 * np.log(ratio / 20) else standardised


def _spectrum(
    X: Any, units: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The principal variances of X / units, and what each explains of each target."""
    root = np.sqrt(weights)[:, None]
    if sparse.issparse(X) and X.shape[1] > X.shape[0]:
        Z = X.multiply(1 / units).tocsr()
        gram = (Z @ Z.T).toarray()
        gram -= weights @ gram
        gram = (gram - (gram @ weights)[:, None]) * root * root.T
    else:
        Z = X.toarray() if sparse.issparse(X) else X
        Z = (Z - weights @ Z) / units * root
        if Z.shape[1] <= Z.shape[0]:
            variances, axes = np.linalg.eigh(Z.T @ Z)
            variances = np.maximum(variances, 1e-14 * variances[-1] + 1e-300)
            return variances, (axes.T @ (Z.T @ targets)) ** 2 / variances[:, None]
        gram = Z @ Z.T
    variances, axes = np.linalg.eigh(gram)
    return np.maximum(variances, 1e-14 * variances[-1] + 1e-300), (
        axes.T @ targets
    ) ** 2


def _evidence(
    variances: np.ndarray, explained: np.ndarray, totals: np.ndarray, n: float
) -> float:
    """The log marginal likelihood of the targets, each at its best penalty."""
    odds = variances / variances[-1] * np.logspace(-3, 12, 46)[:, None]
    left = np.maximum(
        totals - odds / (1 + odds) @ explained, 1e-6 * totals.sum() + 1e-300
    )
    deviance = (n - 1) * np.log(left) + np.log1p(odds).sum(axis=1, keepdims=True)
    return -float(deviance.min(axis=0).sum()) / 2
