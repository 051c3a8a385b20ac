"""The packing bound, and estimates of the ratio of volumes that it rests on.

With Σ_z an identity's covariance and Σ_y that of the centres, the identity means have
covariance Σ_y + share · Σ_z, where `share` is the mean of 1 / (rows of an identity).
`spread` holds the eigenvalues of its sample version against the sample Σ_z.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, gammaincinv

# Dimensions for each degree of freedom, beyond which a determinant is mostly noise.
MAX_LOAD = 0.9


class VolumeRatio(NamedTuple):
    """An estimate of log10 (|Σ_y + Σ_z| / |Σ_z|)^½."""

    log10: float
    error: float  # the standard error for Gaussian data
    slack: float = 0.0  # by how much it may be too high for lack of identities

    @property
    def range(self) -> np.ndarray:
        return np.array([self.log10 - self.slack, self.log10])

    @classmethod
    def from_determinants(
        cls, log_ratio: float, variance: float, slack: float = 0.0
    ) -> "VolumeRatio":
        """Convert from the natural log of the ratio of determinants."""
        values = np.array([max(log_ratio, 0), np.sqrt(variance), slack])
        return cls(*(values / np.log(100)).tolist())


INFINITE = VolumeRatio(np.inf, 0.0)


def log10_bound(
    log10_volume_ratio: float, rank: int, far: np.ndarray, population_fraction: float
) -> np.ndarray:
    """How many identity ellipsoids fit in the population's, in log10, for each rate."""
    # Both are quantiles of chi-squared, the second from above.
    radii = 2 * gammaincinv(rank / 2, population_fraction) / chdtri(rank, far)
    return np.maximum(log10_volume_ratio + rank / 2 * np.log10(radii), 0.0)


def axis_volume_ratio(
    spread: np.ndarray, share: float, between_dof: float, within_dof: float, pooled: int
) -> VolumeRatio:
    """Volume ratio for variances of single axes, or shared by `pooled` of them.

    `between_dof` and `within_dof` are the degrees of freedom behind each variance of
    the means and of the rows. The module's docstring defines `spread` and `share`.
    """
    total = np.maximum(spread + 1 - share, np.finfo(np.float64).eps)
    part = spread / total

    def shortfall(inverse_dof: np.ndarray | float) -> np.ndarray | float:
        # The series of log(ν / 2) - ψ(ν / 2): how far the log of a variance is low.
        return inverse_dof + inverse_dof**2 / 3

    log_ratios = (
        np.log(total)
        + shortfall(part**2 / between_dof + (1 - part) ** 2 / within_dof)
        - shortfall(1 / within_dof)
    )
    variance = 2 * pooled * np.sum(part**2) * (1 / between_dof + 1 / within_dof)
    return VolumeRatio.from_determinants(log_ratios.sum(), variance)


def full_volume_ratio(
    spread: np.ndarray, share: float, between_dof: float, within_dof: float
) -> VolumeRatio:
    """Volume ratio for full covariances, without the bias of sample determinants.

    Σ_y + Σ_z is a sum of two sample covariances, B of the means and (1 - share) W of
    the rows. In a determinant each acts as (1 - load) times its expectation, where its
    load is its part of the dimensions over its degrees of freedom. So weight each by
    1 / (1 - load), and add back the known shortfall of the log.
    """
    rank, rest = len(spread), 1 - share

    def parts(log_odds: float) -> np.ndarray:
        """B's part of each dimension, when it weighs exp(log_odds) times W."""
        weighted = np.exp(log_odds) * spread
        return weighted / (weighted + rest)

    def loads(log_odds: float) -> tuple[float, float]:
        taken = parts(log_odds).sum()
        return taken / between_dof, (rank - taken) / within_dof

    def excess(log_odds: float) -> float:
        """Zero where B has its due weight, or where it can carry no more."""
        load_b, load_w = loads(log_odds)
        return max(np.exp(log_odds) * (1 - load_b) - (1 - load_w), load_b - MAX_LOAD)

    # B weighs under 1 / (1 - MAX_LOAD) = e^2.3; no spread in float64 needs e^-100.
    log_odds = brentq(excess, -100, 5)
    part, (load_b, load_w) = parts(log_odds), loads(log_odds)
    log_ratio = (
        np.log((np.exp(log_odds) * spread + rest) / (1 - load_w)).sum()
        + _shortfall(part, between_dof)
        + _shortfall(1 - part, within_dof)
        + rank * np.log1p(-rank / within_dof)
        - _shortfall(np.ones(rank), within_dof)
    )
    variance = -2 * (
        np.log1p(-np.sum(part**2) / between_dof)
        + np.log1p(-np.sum(part**2) / within_dof)
    )
    # With too few identities B got only 1 / missing of its weight. What the rest adds
    # is largest if it is spread evenly over the dimensions, so the bound stays a bound.
    missing = max((1 - load_w) / (np.exp(log_odds) * (1 - load_b)), 1)
    most = rank * np.log1p((missing - 1) * part.mean())
    least = part.sum() * np.log(missing)
    return VolumeRatio.from_determinants(log_ratio + most, variance, most - least)


def _shortfall(part: np.ndarray, dof: float) -> float:
    """What a reweighted sample covariance takes from the expected log determinant."""
    load = part.sum() / dof
    return dof * (np.log1p(-load) + load) - np.log1p(-np.sum(part**2) / dof) / 2


def warn_if_unsure(volume: VolumeRatio, rank: int, n_identities: int) -> None:
    """Warn of an error beyond 0.1 (bias) or 0.5 (noise) in log10."""
    margin = 2 * volume.error
    if np.isinf(volume.log10):
        message = (
            "The capacity is infinite: some direction of X differs between identities "
            "but has no noise. Look for a column that encodes the identity, repeated "
            "rows, or variances of zero."
        )
    elif volume.slack > 0.1:
        message = (
            f"Too few identities ({n_identities}) for {rank} dimensions: the bound may "
            f"be too high by {volume.slack + margin:.1f} in log10. Add identities, or "
            "reduce the dimension first."
        )
    # A handful of identities can lie close by chance, and the margin shrinks with them.
    elif margin > max(0.5, 0.05 * volume.log10) or n_identities < 5:
        message = (
            f"Too few rows or identities ({n_identities}) for {rank} dimensions: the "
            f"bound is uncertain by {margin:.1f} or more in log10. Add data, or reduce "
            "the dimension first."
        )
    else:
        return
    warnings.warn(message, UserWarning, stacklevel=4)
