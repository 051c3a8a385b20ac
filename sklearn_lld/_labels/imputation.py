"""The E step for uncertain labels: from an observation and a prior to a target."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from sklearn_lld._labels.grid import Grid, check_labels
from sklearn_lld._labels.kernels import SINGLE, Kernel, encode
from sklearn_lld._labels.placement import MAX_LEVELS, MAX_STEPS, resolve_grid
from sklearn_lld._labels.targets import Targets
from sklearn_lld._labels.uncertain import point_labels

# The error stops falling by then, although the likelihood creeps on.
N_ROUNDS = 4
# Rounds of the raters' own model; they cost next to nothing.
N_RATER_ROUNDS = 30


@dataclass(frozen=True)
class UncertainTargets(Targets):
    """Distributions of the true labels, given `observed` and a prior for each row.

    `rater_errors`, of shape (2, n_raters), holds the raters' biases and deviations.
    """

    observed: np.ndarray = field(kw_only=True)
    target_type: str = field(kw_only=True)
    spread: Kernel = field(kw_only=True)
    rater_errors: np.ndarray | None = None

    def given(self, prior: np.ndarray) -> Self:
        """Bayes' rule, for a prior of shape (n_samples, n_labels), then the spread."""
        posterior, errors = self.posterior(prior)
        blur = encode(self.grid.labels, self.grid, self.spread)
        return replace(self, y=posterior @ blur, rater_errors=errors)

    def posterior(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The true label's distribution in each row, and the raters' errors."""
        y, labels, errors = self.observed, self.grid.labels, None
        if self.target_type == "range":
            likelihood = _overlap(y, self.grid)
        else:
            if self.target_type == "ratings":
                errors = _fit_raters(y, prior, labels, self.counts)
                y = np.transpose(_pool(y, *errors))
            # No observation tells apart the values within one cell.
            std = np.hypot(y[:, 1:], np.diff(self.grid.cells).T / 12**0.5)
            std = np.maximum(std, 1e-9 * (np.ptp(labels) or 1))
            likelihood = softmax(
                -0.5 * ((labels - y[:, :1]) / std) ** 2 - np.log(std), 1
            )
            exact = y[:, 1] == 0
            likelihood[exact] = encode(y[exact, 0], self.grid, SINGLE)
        posterior = likelihood * np.maximum(prior, 1e-12)
        return posterior / posterior.sum(axis=1, keepdims=True), errors


def uncertain_grid(
    labels: ArrayLike | None, y: np.ndarray, target_type: str, counts: np.ndarray
) -> Grid:
    """The given grid, or one over the values that the true labels may take."""
    if labels is not None:  # Noisy or open-ended observations may well lie beyond it.
        return Grid.of(check_labels(labels))
    y, counts = y[counts > 0], counts[counts > 0]
    if target_type == "range":
        ends = y[np.isfinite(y)]
        widths = np.diff(y)[np.isfinite(y).all(axis=1)]
        # An open end gets room for a range as wide as the widest, but not past zero.
        room = widths.max(initial=0) or np.ptp(ends) / 10
        floor = 0 if ends.min() >= 0 else -np.inf
        y = y.clip(max(ends.min() - room, floor), ends.max() + room)
        if not np.diff(y).any():
            return resolve_grid(None, y[:, 0], counts)
        if np.array_equal(ends, ends.round()) and np.ptp(y) < MAX_STEPS:
            return Grid.of(np.arange(np.floor(y.min()), np.ceil(y.max()) + 1))
        # Values throughout each range, spaced by the golden ratio so that none repeats.
        inside = y[:, 0] + np.diff(y)[:, 0] * (
            y.sum(axis=1).argsort().argsort() * 0.618034 % 1
        )
        return resolve_grid(None, np.r_[inside, y.min(), y.max()], np.r_[counts, 1, 1])
    scale = np.unique(y[~np.isnan(y)])
    if target_type == "ratings" and len(scale) <= MAX_LEVELS:
        return Grid.of(scale)
    return resolve_grid(None, point_labels(y, target_type), counts)


def uncertain_targets(
    y: np.ndarray, target_type: str, grid: Grid, spread: Kernel, counts: np.ndarray
) -> UncertainTargets:
    """The first targets, whose prior is the labels' distribution over all rows."""
    targets = UncertainTargets(
        y, grid, None, counts, observed=y, target_type=target_type, spread=spread
    )
    flat = np.full((len(y), len(grid.labels)), 1 / len(grid.labels))
    return targets.given(np.broadcast_to(targets.given(flat).frequencies, flat.shape))


def _overlap(ranges: np.ndarray, grid: Grid) -> np.ndarray:
    """How much of each cell lies in each range; the nearest label if none does."""
    (low, high), (bottom, top) = ranges.T[:, :, None], grid.cells.T
    shared = np.minimum(high, top) - np.maximum(low, bottom)
    share = np.where(
        top > bottom, shared.clip(0) / np.maximum(top - bottom, 1e-300), shared >= 0
    )
    missed = ~share.any(axis=1)
    share[missed] = encode(point_labels(ranges, "range")[missed], grid, SINGLE)
    return share


def _pool(
    ratings: np.ndarray, bias: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best estimate from each row's ratings, and its standard error."""
    precision = ~np.isnan(ratings) / std**2
    total = precision.sum(axis=1)
    return np.nansum((ratings - bias) * precision, axis=1) / total, total**-0.5


def _fit_raters(
    ratings: np.ndarray, prior: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each rater's bias, averaging zero, and deviation, by EM on Gaussian priors."""
    floor = (1e-3 * (np.ptp(labels) or 1)) ** 2
    centre = prior @ labels
    doubt = np.vecdot(prior, (labels - centre[:, None]) ** 2) + floor
    weights = ~np.isnan(ratings) * counts[:, None]
    sizes = weights.sum(axis=0)
    bias, std = np.zeros(len(sizes)), np.full(len(sizes), np.sqrt(doubt.mean()) / 2)
    for _ in range(N_RATER_ROUNDS):
        estimate, error = _pool(ratings, bias, std)
        trust = doubt / (doubt + error**2)
        truth, variance = centre + trust * (estimate - centre), trust * error**2
        residuals = np.nan_to_num(ratings - truth[:, None])
        # One imagined typical rating steadies a rater who gave few.
        bias = np.sum(weights * residuals, axis=0) / (sizes + 1)
        squares = np.sum(
            weights * ((residuals - bias) ** 2 + variance[:, None]), axis=0
        )
        std = np.sqrt((squares + squares.sum() / sizes.sum()) / (sizes + 1) + floor)
        bias -= np.average(bias, weights=sizes)
    return np.array([bias, std])
