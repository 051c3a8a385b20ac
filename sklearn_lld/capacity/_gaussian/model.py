"""The two-covariance model: Gaussian centres, and Gaussian rows about each centre."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.identities import identity_means
from sklearn_lld.capacity._gaussian.bound import (
    INFINITE,
    MAX_LOAD,
    VolumeRatio,
    axis_volume_ratio,
    full_volume_ratio,
)
from sklearn_lld.capacity._gaussian.scatter import (
    Scatter,
    measure_scatter,
    remeasure_along,
)

COVARIANCE_TYPES = ("full", "diag", "spherical")
# A share of a variance below this is rounding error in a covariance matrix.
NEGLIGIBLE = 1e-12
# Along an eigenvalue of a correlation matrix below this, the columns nearly cancel.
FLAT = 1e-2


class Model(NamedTuple):
    """Both covariances, and r axes that make them the identity and a diagonal."""

    scatter: Scatter
    within: np.ndarray  # (d, d)
    between: np.ndarray  # (d, d)
    axes: np.ndarray  # (d, r)
    signal: np.ndarray  # (r,), the variance of the centres along each axis
    volume: VolumeRatio


def fit_model(
    X: np.ndarray,
    variances: np.ndarray | None,
    ids: np.ndarray,
    covariance_type: str,
    used: np.ndarray,
) -> Model:
    """Fit the rows X, (n, d), of the identities `used`; `variances` is their noise."""
    if len(used) <= ids.max():
        rows = np.isin(ids, used)
        X, ids = X[rows], np.searchsorted(used, ids[rows])
        variances = None if variances is None else variances[rows]
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = measure_scatter(X, ids)
    if not np.isfinite(scatter.within + scatter.between).all():
        raise ValueError("X is too large to square in float64; rescale it.")
    noise = None if variances is None else identity_means(variances, ids).mean(axis=0)
    if covariance_type == "full":
        return _fit_full(X, ids, scatter, noise)
    return _fit_axis_aligned(scatter, noise, spherical=covariance_type == "spherical")


def _fit_full(
    X: np.ndarray, ids: np.ndarray, scatter: Scatter, noise: np.ndarray | None
) -> Model:
    basis, between, observed = _span(X, ids, scatter)
    _check_enough_rows(basis.shape[1], scatter.within_dof)
    share = scatter.noise_share
    covariance, within = scatter.within, observed
    if noise is not None:
        stretch, unseen = _stretch_to(noise, scatter)
        covariance = stretch @ covariance @ stretch.T + np.diag(unseen)
        _, within = remeasure_along(stretch.T @ basis, X, ids, scatter)
        within += (basis.T * unseen) @ basis

    # Whiten against the total, which unlike `within` is never singular on this basis.
    total = between + observed
    unit = np.diag(total) ** -0.5
    fractions, axes = eigh(within * np.outer(unit, unit), total * np.outer(unit, unit))
    noiseless = fractions[0] < NEGLIGIBLE
    fractions = np.maximum(fractions, NEGLIGIBLE)
    axes *= unit[:, None] / np.sqrt(fractions)
    inverse = (scatter.between + scatter.within) @ basis @ axes * fractions
    if noise is None:
        signal = 1 / fractions - 1 - share
    else:
        signal, turn = eigh(axes.T @ (between - share * observed) @ axes)
        axes, inverse = axes @ turn, inverse @ turn

    # Clipping `signal` first would count sampling error as capacity.
    volume = full_volume_ratio(
        np.maximum(signal + share, 0), share, scatter.between_dof, scatter.within_dof
    )
    signal = np.maximum(signal, 0)
    loadings = inverse * np.sqrt(signal)
    return Model(
        scatter,
        covariance,
        loadings @ loadings.T,
        basis @ axes,
        signal,
        INFINITE if noiseless else volume,
    )


def _fit_axis_aligned(
    scatter: Scatter, noise: np.ndarray | None, spherical: bool
) -> Model:
    kept = _distinct_columns(scatter)
    share, dof = scatter.noise_share, float(scatter.within_dof)
    if noise is None:
        _check_enough_rows(1, scatter.within_dof)
    observed = np.diag(scatter.within)
    within = observed if noise is None else noise
    # Without repeated rows, only the stated variances tell the noise of the means.
    between = np.diag(scatter.between) - share * (observed if dof else within)
    within, between = within[kept], between[kept]
    pooled = len(kept) if spherical else 1
    if spherical:
        within, between = (np.full(pooled, v.mean()) for v in (within, between))

    floor = NEGLIGIBLE * (np.abs(between) + within)
    noiseless = (within <= floor).any()
    within = np.maximum(within, floor)
    volume = axis_volume_ratio(
        np.maximum(between / within + share, 0),
        share,
        pooled * scatter.between_dof,
        pooled * dof if noise is None else np.inf,
        pooled,
    )
    between = np.maximum(between, 0)
    columns = np.eye(len(scatter.center))[:, kept]
    return Model(
        scatter,
        np.diag(columns @ within),
        np.diag(columns @ between),
        columns / np.sqrt(within),
        between / within,
        INFINITE if noiseless else volume,
    )


def _check_enough_rows(rank: int, within_dof: int) -> None:
    if rank > MAX_LOAD * within_dof:
        raise ValueError(
            f"Too few rows to estimate an identity's spread in {rank} dimensions: that "
            f"takes {int(np.ceil(rank / MAX_LOAD))} rows beyond the first of each "
            f"identity, and there are {within_dof}. Add rows, or reduce the dimension "
            "first (with PCA, say)."
        )


def _stretch_to(noise: np.ndarray, scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """The map, (d, d), that gives the rows' scatter the variances `noise`, (d,).

    Also the variances, (d,), of the columns that have no scatter to stretch.
    """
    observed = np.diag(scatter.within)
    varies = observed > NEGLIGIBLE * np.diag(scatter.between)
    block = np.ix_(varies, varies)
    deviation = np.sqrt(observed[varies])
    correlation = scatter.within[block] / np.outer(deviation, deviation)
    sizes, directions = eigh(correlation)
    turned = (directions.T * np.sqrt(noise[varies]) / deviation) @ directions
    # Stretching the columns of a flat ellipsoid also tilts it out of the population's
    # plane, which would count as a vast capacity. Flat directions are only scaled.
    wide = sizes > FLAT
    turned *= np.outer(wide, wide) | np.eye(len(wide), dtype=bool)
    stretch = np.zeros_like(scatter.within)
    stretch[block] = deviation[:, None] * directions @ turned @ directions.T / deviation
    return stretch, np.where(varies, 0, noise)


def _varying_columns(scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """Indices and root mean squares of the columns that hold more than rounding."""
    variance = np.maximum(np.diag(scatter.between + scatter.within), 0)
    size = np.hypot(np.sqrt(variance), scatter.center)
    # Sums lose a few bits. The second term catches what PCA leaves beyond the rank.
    rounding = 16 * np.finfo(np.float64).eps * (size + np.sqrt(variance.max()))
    kept = np.flatnonzero(np.sqrt(variance) > rounding)
    if not len(kept):
        raise ValueError("Every column of X is constant.")
    return kept, size[kept]


def _distinct_columns(scatter: Scatter) -> np.ndarray:
    """Indices of the varying columns that do not repeat an earlier one."""
    kept, _ = _varying_columns(scatter)
    total = (scatter.between + scatter.within)[np.ix_(kept, kept)]
    deviation = np.sqrt(np.diag(total))
    repeats = np.abs(total) > (1 - NEGLIGIBLE) * np.outer(deviation, deviation)
    return kept[~np.triu(repeats, 1).any(axis=0)]


def _span(
    X: np.ndarray, ids: np.ndarray, scatter: Scatter
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A basis, (d, r), of the directions in which X varies by more than its rounding.

    Also the between and within covariance on that basis, both (r, r).
    """
    kept, size = _varying_columns(scatter)
    basis = np.eye(X.shape[1])[:, kept] / size
    between, within = (
        matrix[np.ix_(kept, kept)] / np.outer(size, size)
        for matrix in (scatter.between, scatter.within)
    )
    total = between + within
    tolerance = _precision(X) ** 2
    # Unless some direction is near the rounding of X or of the sums, all are kept.
    margin = np.diag(1e-9 * np.diag(total) + tolerance)
    if lapack.dpotrf(within - margin)[1] == 0:
        return basis, between, within

    basis = basis @ eigh(total)[1]
    between, within = remeasure_along(basis, X, ids, scatter)
    _, pivots, rank, _ = lapack.dpstrf(between + within, tol=tolerance)
    kept = pivots[:rank] - 1
    return basis[:, kept], between[np.ix_(kept, kept)], within[np.ix_(kept, kept)]


def _precision(X: np.ndarray) -> float:
    """Relative rounding error of X, judged by its values: a list has no dtype."""
    with np.errstate(over="ignore"):
        single = X.dtype == np.float32 or all(
            np.array_equal(X[rows], X[rows].astype(np.float32))
            for rows in row_blocks(*X.shape)
        )
    # Both leave room for the arithmetic that made X: single precision has little.
    return 3e-7 if single else 1e-14
