"""The two-covariance model: Gaussian centres, and Gaussian rows about each centre."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sklearn_lld._identities.means import identity_means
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
from sklearn_lld.capacity._gaussian.span import NEGLIGIBLE, distinct_columns, find_span

COVARIANCE_TYPES = ("full", "diag", "spherical")
# Along an eigenvalue of a correlation matrix below this, the columns nearly cancel.
FLAT = 1e-2


class Model(NamedTuple):
    """Both covariances, and r axes that make them the identity and a diagonal."""

    scatter: Scatter  # of the columns
    within: np.ndarray  # (d, d)
    between: np.ndarray  # (d, d)
    axes: np.ndarray  # (d, r)
    signal: np.ndarray  # (r,), the variance of the centres along each axis
    spread: np.ndarray  # (r,), that of the identity means
    volume: VolumeRatio


class IdentityRows(NamedTuple):
    """Rows, their noise variances if known, and their identities."""

    X: np.ndarray  # (n, d)
    variances: np.ndarray | None  # (n, d)
    ids: np.ndarray  # (n,), from 0 without gaps

    def take(self, mask: np.ndarray) -> "IdentityRows":
        """Keep some rows, and number their identities anew."""
        if mask.all():
            return self
        present = np.bincount(self.ids[mask]) > 0
        variances = None if self.variances is None else self.variances[mask]
        return IdentityRows(
            self.X[mask], variances, (present.cumsum() - 1)[self.ids[mask]]
        )


def fit_model(sample: IdentityRows, covariance_type: str) -> Model:
    """Fit covariances of the given form. Stated variances set the size of the noise."""
    X, variances, ids = sample
    wide = len(X) < X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = measure_scatter(X, ids, diagonal=wide or covariance_type != "full")
    if not np.isfinite(scatter.within + scatter.between).all():
        raise ValueError("X is too large to square in float64; rescale it.")
    noise = None if variances is None else identity_means(variances, ids).mean(axis=0)
    if covariance_type == "full":
        return (_fit_wide if wide else _fit_full)(X, ids, scatter, noise)
    return _fit_axis_aligned(X, scatter, noise, covariance_type == "spherical")


def _fit_wide(
    X: np.ndarray, ids: np.ndarray, scatter: Scatter, noise: np.ndarray | None
) -> Model:
    """Fit the coordinates of X in the span of its rows, and map the result back."""
    basis, _, within = find_span(X, ids, scatter)
    _check_enough_rows(basis.shape[1], scatter.within_dof)
    centered = X - scatter.center
    Z = centered @ basis
    if noise is not None:
        noise, observed = noise @ basis**2, scatter.within @ basis**2
        varies = observed > NEGLIGIBLE * noise
        noise[varies] *= np.diag(within)[varies] / observed[varies]
    model = _fit_full(Z, ids, measure_scatter(Z, ids, diagonal=False), noise)
    back = np.linalg.lstsq(Z, centered)[0]
    return model._replace(
        scatter=scatter,
        within=back.T @ model.within @ back,
        between=back.T @ model.between @ back,
        axes=basis @ model.axes,
    )


def _fit_full(
    X: np.ndarray, ids: np.ndarray, scatter: Scatter, noise: np.ndarray | None
) -> Model:
    basis, between, observed = find_span(X, ids, scatter)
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
    spread = np.maximum(signal + share, 0)
    volume = full_volume_ratio(spread, share, scatter.between_dof, scatter.within_dof)
    signal = np.maximum(signal, 0)
    loadings = inverse * np.sqrt(signal)
    return Model(
        scatter.by_column(),
        covariance,
        loadings @ loadings.T,
        basis @ axes,
        signal,
        spread,
        INFINITE if noiseless else volume,
    )


def _fit_axis_aligned(
    X: np.ndarray, scatter: Scatter, noise: np.ndarray | None, spherical: bool
) -> Model:
    kept = distinct_columns(X, scatter)
    share, dof = scatter.noise_share, float(scatter.within_dof)
    if noise is None:
        _check_enough_rows(1, scatter.within_dof)
    within = scatter.within if noise is None else noise
    # Without repeated rows, only the stated variances tell the noise of the means.
    between = scatter.between - share * (scatter.within if dof else within)
    within, between = within[kept], between[kept]
    pooled = len(kept) if spherical else 1
    if spherical:
        within, between = (np.full(pooled, v.mean()) for v in (within, between))

    floor = NEGLIGIBLE * (np.abs(between) + within)
    noiseless = (within <= floor).any()
    within = np.maximum(within, floor)
    spread = np.maximum(between / within + share, 0)
    volume = axis_volume_ratio(
        spread,
        share,
        pooled * scatter.between_dof,
        pooled * dof if noise is None else np.inf,
        pooled,
    )
    between = np.maximum(between, 0)
    axes = np.zeros((X.shape[1], len(kept)))
    axes[kept, np.arange(len(kept))] = within**-0.5
    return Model(
        scatter,
        np.diag(np.bincount(kept, within, X.shape[1])),
        np.diag(np.bincount(kept, between, X.shape[1])),
        axes,
        between / within,
        spread,
        INFINITE if noiseless else volume,
    )


def _check_enough_rows(rank: int, within_dof: int) -> None:
    if rank > MAX_LOAD * within_dof:
        raise ValueError(
            f"Too few rows to estimate an identity's spread in {rank} dimensions: that "
            f"takes {int(np.ceil(rank / MAX_LOAD))} rows beyond the first of each "
            f"identity, and there are {within_dof}, counting an outsized identity for "
            "less. Add rows, or reduce the dimension first (with PCA, say)."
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
