"""Decide whether the columns' spreads tell what matters, or are just their units.

Principal components and embeddings are best left as they are, and a table of unlike
units is best standardised. The evidence of a ridge regression says which this is.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from sklearn_lld.distribution._linear.spectrum import (
    Spectrum,
    column_variances,
    principal_axes,
    times,
)

# Within this ratio of each other, spreads make no difference.
ALIKE = 2
# At this ratio they are as likely to be units as not.
EVEN_ODDS_RATIO = 20
# Left alone, a column may be this much larger than the median one. More would push the
# rest towards the rounding of a covariance.
MAX_RATIO = 1e4
# A column this much smaller than the others vanishes in that rounding.
NEGLIGIBLE = 1e-9
# The choice matters most with few rows. These many bound its cost, the second if there
# are as many columns.
MAX_ROWS, MAX_WIDE_ROWS = 5000, 1000


class Units(NamedTuple):
    """Two sets of divisors for the columns, each of shape (n_features,).

    Attributes
    ----------
    given : ndarray
        Ones, but for a column whose spread or rounding would drown the others.
    standard : ndarray
        The standard deviations of the columns that vary; 1 for a constant one.
    log_spreads : ndarray
        The logarithms of the standard deviations of the columns that vary.
    """

    given: np.ndarray
    standard: np.ndarray
    log_spreads: np.ndarray

    @classmethod
    def of(cls, X: Any, weights: np.ndarray, centre: bool) -> Self:
        std = np.sqrt(column_variances(X, weights, centre))
        row = X[[weights.argmax()]]
        sizes = np.abs(row.toarray() if sparse.issparse(X) else row)[0]
        # A column that is constant up to rounding must not be blown up into noise.
        varies = std > 4 * np.finfo(X.dtype).eps * sizes
        typical = np.median(std[varies]) if varies.any() else 1
        limit = typical * np.where(varies, MAX_RATIO, NEGLIGIBLE)
        return cls(
            given=np.maximum(std / limit, 1),
            standard=np.where(varies, std, np.maximum(std / NEGLIGIBLE, 1)),
            log_spreads=np.log(std[varies]),
        )


def choose_units(
    X: Any, y: np.ndarray, counts: np.ndarray, centre: bool
) -> tuple[Spectrum, bool]:
    """The spectrum of X in the units that suit y, and whether they are standard.

    y holds labels or distributions, and `counts` each row's number of observations.
    """
    weights = counts / counts.sum()
    *candidates, logs = Units.of(X, weights, centre)
    if not logs.size or np.ptp(logs) < np.log(ALIKE):
        return principal_axes(X, weights, centre, candidates[0]), False
    limit = MAX_ROWS if X.shape[1] < MAX_WIDE_ROWS else MAX_WIDE_ROWS
    rows: Any = slice(None)
    if sampled := len(y) > limit:
        rows = np.flatnonzero(counts)
        rows = np.unique(rows[np.linspace(0, len(rows) - 1, limit).astype(int)])
    part = counts[rows] / counts[rows].sum()
    some, targets, n = X[rows], _targets(y[rows], part), min(counts.sum(), limit)
    spectra = [principal_axes(some, part, centre, units) for units in candidates]
    products, totals = times(some.T, targets * part[:, None]), part @ targets**2
    given, standard = (_evidence(own, products, totals, n) for own in spectra)
    # The further the spreads differ, the likelier they are to be units. Their range is
    # told from the median deviation, so that one odd column cannot decide for all.
    log_range = 4 * np.median(np.abs(logs - np.median(logs)))
    standardise = bool(given - standard < 2 * (log_range - np.log(EVEN_ODDS_RATIO)))
    if sampled:
        return principal_axes(X, weights, centre, candidates[standardise]), standardise
    return spectra[standardise], standardise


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
    _, units, variances, axes, *_ = spectrum
    along = axes.T @ (products / units[:, None])
    explained = along**2 / (variances[:, None] + 1e-300)
    odds = variances / variances.max(initial=1e-300) * np.logspace(-3, 12, 46)[:, None]
    # The floor keeps a target that is constant, or fitted exactly, from deciding.
    left = np.maximum(totals - odds / (1 + odds) @ explained, 1e-6)
    deviance = (n - 1) * np.log(left) + np.log1p(odds).sum(axis=1, keepdims=True)
    return -float(deviance.min(axis=0).sum()) / 2
