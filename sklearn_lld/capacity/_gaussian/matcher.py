"""Verification and identification under the two-covariance model."""

from typing import NamedTuple

import numpy as np

from sklearn_lld._identities.means import cache_blocks, identity_means
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.capacity._gaussian.calibration import calibrate

# No row counts as more than this many times as precise as the average, so that a
# variance of zero cannot decide a match.
MAX_PRECISION = 1e3


class Projected(NamedTuple):
    """Rows on a matcher's axes, along which the average noise has variance 1."""

    Z: np.ndarray  # (n, r)
    noise: np.ndarray | None = None  # (n, r), each row's own variances

    def take(self, rows: np.ndarray | slice) -> "Projected":
        return Projected(self.Z[rows], None if self.noise is None else self.noise[rows])


class Gallery(NamedTuple):
    """The expected centres of enrolled identities, in runs of equal certainty."""

    identities: np.ndarray  # (k,), the index of each
    centers: np.ndarray  # (k, r)
    norms: np.ndarray  # (k,), squared, in the metric for a row of average noise
    ends: np.ndarray  # (n_runs,)
    uncertainty: np.ndarray  # (n_runs, r), the variance of a centre


class LikelihoodRatio(NamedTuple):
    """Axes along which centres and noise are independent, and a map of log ratios."""

    center: np.ndarray  # (d,)
    axes: np.ndarray  # (d, r), or (d,) to scale each column
    signal: np.ndarray  # (r,), the variance of the centres
    variances: np.ndarray | None = None  # (d,), the average; None ignores a row's own
    # Parameters of `calibrate`, for rows without and with variances.
    calibrations: tuple[np.ndarray | None, np.ndarray | None] = (None, None)

    def project(self, X: np.ndarray, variances: np.ndarray | None = None) -> Projected:
        """Put rows X, (n, d), and their noise variances, (n, d), on the axes."""
        onto = np.multiply if self.axes.ndim == 1 else np.matmul
        Z = np.empty((len(X), len(self.signal)))
        for rows in cache_blocks(X):
            onto(X[rows] - self.center, self.axes, out=Z[rows])
        if variances is None or self.variances is None:
            return Projected(Z)
        noise, average = (onto(v, self.axes**2) for v in (variances, self.variances))
        return Projected(Z, _relative(noise, average))

    def log_ratios(
        self, A: Projected, B: Projected, crossed: bool = False
    ) -> np.ndarray:
        """Same against different, for A[i] and B[i], (n,), or all pairs, (n_a, n_b)."""
        if A.noise is None and B.noise is None:
            ratios = _equal_noise_ratios(A.Z, B.Z, self.signal, crossed)
            return calibrate(ratios, self.calibrations[0])
        ratios = _own_noise_ratios(A, B, self.signal, crossed)
        return calibrate(ratios, self.calibrations[1])

    def enrol(
        self,
        means: np.ndarray,
        X: np.ndarray,
        variances: np.ndarray | None,
        ids: np.ndarray,
    ) -> Gallery:
        """Enrol identities from their rows, weighted by precision if that is known."""
        if variances is None or self.variances is None:
            return self.enrol_means(means, np.bincount(ids))
        weights = 1 / _relative(variances, self.variances).mean(axis=1, keepdims=True)
        means = identity_means(X * weights, ids) / identity_means(weights, ids)
        # Steps of a fifth cost no accuracy, and keep the runs of the gallery few.
        steps = np.round(4 * np.log2(np.bincount(ids, weights[:, 0])))
        return self.enrol_means(means, 2 ** (steps / 4))

    def enrol_means(self, means: np.ndarray, counts: np.ndarray) -> Gallery:
        """Enrol identities seen `counts`, (k,), times with mean rows `means`."""
        order = np.argsort(counts, kind="stable")
        sizes, lengths = np.unique(counts, return_counts=True)
        ends = lengths.cumsum()
        uncertainty = self.signal / (1 + sizes[:, None] * self.signal)
        centers = self.project(means[order] if len(sizes) > 1 else means).Z
        norms = []
        for run, size, variance in zip(
            np.split(centers, ends[:-1]), sizes, uncertainty, strict=True
        ):
            run *= size * variance
            norms.append(np.einsum("ij,ij,j->i", run, run, 1 / (1 + variance)))
        return Gallery(order, centers, np.concatenate(norms), ends, uncertainty)


def most_likely(probes: Projected, gallery: Gallery) -> np.ndarray:
    """Index of the identity with the highest predictive density at each row, (n,)."""
    runs = list(map(slice, np.r_[0, gallery.ends[:-1]], gallery.ends))
    best = []
    # At least a few dozen rows at once, or a large gallery is read for each row.
    for rows in row_blocks(len(probes.Z), min(len(gallery.centers), 2**14)):
        Z, noise = probes.take(rows)
        scores = np.empty((len(Z), len(gallery.centers)))
        for run, uncertainty in zip(runs, gallery.uncertainty, strict=True):
            centers, norms = gallery.centers[run], gallery.norms[run]
            precision = 1 / (uncertainty + (1 if noise is None else noise))
            if noise is not None:
                norms = precision @ (centers**2).T
            own = np.log(precision).sum(axis=-1) - np.vecdot(Z * precision, Z)
            np.matmul(2 * Z * precision, centers.T, out=scores[:, run])
            scores[:, run] -= norms
            scores[:, run] += own[:, None]
        best.append(scores.argmax(axis=1))
    return gallery.identities[np.concatenate(best)]


def _relative(variances: np.ndarray, average: np.ndarray) -> np.ndarray:
    """Variances in units of the average row's."""
    ratios = np.ones(variances.shape)
    np.divide(variances, average, out=ratios, where=average > 0)
    return np.maximum(ratios, 1 / MAX_PRECISION)


def _equal_noise_ratios(
    A: np.ndarray, B: np.ndarray, signal: np.ndarray, crossed: bool
) -> np.ndarray:
    cross = signal / (1 + 2 * signal)
    constant = np.log1p(signal * cross).sum() / 2
    square = cross * signal / (1 + signal)
    own_a, own_b = (constant - A**2 @ square) / 2, (constant - B**2 @ square) / 2
    if not crossed:
        return (A * B) @ cross + own_a + own_b
    ratios = (A * cross) @ B.T
    ratios += own_a[:, None]
    ratios += own_b
    return ratios


def _own_noise_ratios(
    A: Projected, B: Projected, signal: np.ndarray, crossed: bool
) -> np.ndarray:
    """With unequal noise no matrix product gives the ratios, so add up the axes."""

    def terms(rows: Projected) -> np.ndarray:
        """The noise's share of a row's variance, and its expected centre, (2, n, r)."""
        noise = np.ones_like(rows.Z) if rows.noise is None else rows.noise
        return np.stack([noise, rows.Z * np.sqrt(signal)]) / (signal + noise)

    def add_axes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        (noise_a, center_a), (noise_b, center_b) = a, b
        unshared = noise_a + (1 - noise_a) * noise_b
        fit = 2 * center_a * center_b
        fit -= center_a**2 * (1 - noise_b)
        fit -= (1 - noise_a) * center_b**2
        return (fit / unshared - np.log(unshared)).sum(axis=-1) / 2

    a, b = terms(A), terms(B)
    if not crossed:
        return add_axes(a, b)
    blocks = row_blocks(len(A.Z), B.Z.size, 2**15)  # Temporaries stay in the cache.
    return np.vstack([add_axes(a[:, rows, None], b) for rows in blocks])
