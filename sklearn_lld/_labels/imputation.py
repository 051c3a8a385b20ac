"""The E step for uncertain labels: from an observation and a prior to a target."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from scipy.stats import CensoredData, norm

from sklearn_lld._labels.grid import Grid, check_labels, label_widths
from sklearn_lld._labels.kernels import SINGLE, Kernel, encode
from sklearn_lld._labels.placement import MAX_STEPS, resolve_grid
from sklearn_lld._labels.raters import fit_raters, pool_ratings
from sklearn_lld._labels.targets import Targets
from sklearn_lld._labels.uncertain import point_labels

# The error stops falling by then, although the likelihood creeps on.
N_ROUNDS = 4
# Powers of the last fit to try: down to a quarter of its deviation.
POWERS = np.geomspace(1, 16, 9)
# So many ranges place a Gaussian to within a few percent.
MAX_RANGES = 500


@dataclass(frozen=True)
class UncertainTargets(Targets):
    """Distributions of the true labels, given `observed` and a prior for each row.

    `rater_errors`, of shape (2, n_raters), holds the raters' biases and deviations.
    """

    observed: np.ndarray = field(kw_only=True)
    target_type: str = field(kw_only=True)
    spread: Kernel = field(kw_only=True)
    rater_errors: np.ndarray | None = None

    @property
    def ordered(self) -> bool:
        return True

    def given(self, prior: np.ndarray) -> Self:
        """Bayes' rule, for a prior of shape (n_samples, n_labels), then the spread."""
        likelihood, errors = self._likelihood(prior)
        blur = encode(self.grid.labels, self.grid, self.spread)
        return replace(
            self, y=_posterior(likelihood, prior) @ blur, rater_errors=errors
        )

    def best_power(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        """The factor on the logits, and their shift, that best fit the observations.

        EM would take dozens of rounds to get their noise out of the model's spread.
        """
        likelihood, _ = self._likelihood(prior)
        logits = np.log(prior + 1e-300)
        # It is the density that is sharpened, not the mass.
        log_widths = np.log(label_widths(self.grid.labels, self.grid.cells))

        def fit(power: float) -> float:
            p = softmax(power * logits + (1 - power) * log_widths, axis=1)
            return self.counts @ np.log(np.vecdot(p, likelihood) + 1e-6)

        power = max(POWERS, key=fit)
        return power, (1 - power) * log_widths

    def _likelihood(self, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return _likelihood(
            self.observed, self.target_type, self.grid, prior, self.counts
        )


def uncertain_grid(
    labels: ArrayLike | None, y: np.ndarray, target_type: str, counts: np.ndarray
) -> Grid:
    """The given grid, or one over the values that the true labels may take."""
    y, counts = y[counts > 0], counts[counts > 0]
    if labels is not None:
        given, points = check_labels(labels), point_labels(y, target_type)
        # Noisy or open-ended observations may well lie beyond it, but not most of them.
        if not given[0] <= np.median(points) <= given[-1]:
            raise ValueError(
                "Most of y lies outside labels. Widen it, or leave it unset."
            )
        return Grid.of(given)
    if target_type != "range" or np.array_equal(*y.T):
        return resolve_grid(None, point_labels(y, target_type), counts)

    # An open end, or one such as 999, gets the room that the other rows suggest.
    mean, std = _fit_gaussian(y)
    bottom = min(mean - 4 * std, y[:, 1].min() - 2 * std)
    top = max(mean + 4 * std, y[:, 0].max() + 2 * std)
    ends = y[np.isfinite(y)]
    # "25 to 32, 33 to 40" counts whole years; "3 to 4, 4 to 5" does not.
    whole = not (ends % 1).any() and not np.intersect1d(*y[y[:, 0] < y[:, 1]].T).size
    y = y.clip(max(bottom, 0) if ends.min() >= 0 and mean > 2 * std else bottom, top)
    if whole and np.ptp(y) < MAX_STEPS:
        years = np.arange(np.floor(y.min()), np.ceil(y.max()) + 1)
        return Grid.of(years)._replace(n_beyond=2)
    # Values throughout each range, spaced by the golden ratio so that none repeats.
    places = y.sum(axis=1).argsort().argsort() * 0.618034 % 1
    inside = y[:, 0] + (y[:, 1] - y[:, 0]) * places
    return resolve_grid(None, np.r_[inside, y.min(), y.max()], np.r_[counts, 1, 1])


def uncertain_targets(
    y: np.ndarray, target_type: str, grid: Grid, spread: Kernel, counts: np.ndarray
) -> UncertainTargets:
    """The first targets, whose prior is the labels' distribution over all rows."""
    targets = UncertainTargets(
        y, grid, None, counts, observed=y, target_type=target_type, spread=spread
    )
    prior, shape = label_widths(grid.labels, grid.cells), (len(y), len(grid.labels))
    if target_type == "range" and not np.array_equal(*y.T):
        # Nothing else tells where the labels lie within a wide range.
        prior = prior * norm.pdf(grid.labels, *_fit_gaussian(y[counts > 0]))
    overall = targets.given(np.broadcast_to(prior / prior.sum(), shape)).frequencies
    return targets.given(np.broadcast_to(overall, shape))


def impute(
    y: np.ndarray, target_type: str, grid: Grid, prior: np.ndarray
) -> np.ndarray:
    """Draw each row's true label, given what was observed and a held-out prior."""
    likelihood, _ = _likelihood(y, target_type, grid, prior, np.ones(len(y)))
    levels = np.random.default_rng(0).random((len(y), 1))
    below = _posterior(likelihood, prior).cumsum(axis=1)[:, :-1] < levels
    return grid.labels[below.sum(axis=1)]


def _posterior(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    posterior = likelihood * np.maximum(prior, 1e-12)
    return posterior / posterior.sum(axis=1, keepdims=True)


def _likelihood(
    y: np.ndarray, target_type: str, grid: Grid, prior: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """P(observation | label), up to a factor a row, and the raters' errors."""
    labels, (bottom, top), errors = grid.labels, grid.cells.T, None
    if target_type == "range":
        shared = np.minimum(y[:, 1:], top) - np.maximum(y[:, :1], bottom)
        likelihood = np.divide(
            shared.clip(0), top - bottom, out=1.0 * (shared >= 0), where=top > bottom
        )
        exact = ~likelihood.any(axis=1)
    else:
        if target_type == "ratings":
            errors = fit_raters(y, prior, labels, counts)
            y = np.transpose(pool_ratings(y, *errors))
        # No observation tells apart the values within one cell.
        std = np.hypot(y[:, 1:], (top - bottom) / 12**0.5) + 1e-9 * (
            np.ptp(labels) or 1
        )
        likelihood = softmax(-0.5 * ((labels - y[:, :1]) / std) ** 2 - np.log(std), 1)
        exact = y[:, 1] == 0
    points = point_labels(y, "range") if target_type == "range" else y[:, 0]
    likelihood[exact] = encode(points[exact], grid, SINGLE)
    return likelihood, errors


def _fit_gaussian(ranges: np.ndarray) -> tuple[float, float]:
    """The mean and deviation that best explain the ranges."""
    ends = ranges[np.isfinite(ranges)]
    if not np.ptp(ends):
        raise ValueError(
            f"Every range in y ends at {ends[0]:g}, which tells nothing of the labels' "
            "scale. Use a classifier."
        )
    points = point_labels(ranges, "range")
    centre, unit = np.median(points), points.std() or np.ptp(ends)
    some = ranges[np.lexsort(ranges.T)][:: 1 + len(ranges) // MAX_RANGES]
    data = CensoredData.interval_censored(*((some - centre) / unit).T)
    mean, std = norm.fit(data, loc=0, scale=1)
    # Ranges that all overlap, or all lie open, would send the deviation to 0 or beyond.
    return centre + unit * np.clip(mean, -10, 10), unit * np.clip(std, 0.02, 10)
