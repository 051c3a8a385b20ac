"""The E step for uncertain labels: from an observation and a prior to a target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from sklearn_lld._labels.grid import Grid, label_widths
from sklearn_lld._labels.kernels import Kernel, encode
from sklearn_lld._labels.targets import Targets

# Rounds of EM. The error of the medians has stopped falling by then.
N_ROUNDS = 6
# The last fit may be sharpened until it has a quarter of its deviation.
POWER_RANGE = (1, 16)


class Likelihood(NamedTuple):
    """What observations say of the true labels.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_labels)
        P(observation | label), up to a factor for each row.
    rater_errors : ndarray of shape (2, n_raters) or None
        The raters' biases and deviations, for ratings.
    """

    values: np.ndarray
    rater_errors: np.ndarray | None = None


@dataclass(frozen=True)
class UncertainTargets(Targets):
    """Distributions of the true labels, given `observed` and a prior for each row.

    `likelihood` is the target type's method, `spread` the kernel that blurs each
    posterior, and `rater_errors` as in `Likelihood`.
    """

    observed: np.ndarray = field(kw_only=True)
    likelihood: Callable[[np.ndarray, Grid, np.ndarray, np.ndarray], Likelihood] = (
        field(kw_only=True)
    )
    spread: Kernel = field(kw_only=True)
    rater_errors: np.ndarray | None = None

    @property
    def ordered(self) -> bool:
        return True

    def given(self, prior: np.ndarray) -> Self:
        """Bayes' rule, for a prior of shape (n_samples, n_labels), then the spread."""
        likelihood, errors = self.likelihood(
            self.observed, self.grid, prior, self.counts
        )
        blur = encode(self.grid.labels, self.grid, self.spread)
        is_open = self.grid.is_open
        blur[:, is_open], blur[is_open] = 0, np.eye(len(blur))[is_open]
        blur /= blur.sum(axis=1, keepdims=True)
        return replace(
            self, y=_posterior(likelihood, prior) @ blur, rater_errors=errors
        )

    def best_power(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        """The factor on the logits, and their shift, that best fit the observations.

        EM would take dozens of rounds to get their noise out of the model's spread.
        """
        likelihood, _ = self.likelihood(self.observed, self.grid, prior, self.counts)
        # It is the density that is sharpened, not the mass.
        log_widths = np.log(label_widths(self.grid.labels, self.grid.cells))
        log_density = np.log(prior + 1e-300) - log_widths
        # An open cell has no width, so its level is fitted along with the power.
        levels = np.eye(len(log_widths))[self.grid.is_open]

        def loss(params: np.ndarray) -> tuple[float, np.ndarray]:
            p = softmax(params[0] * log_density + (log_widths + params[1:] @ levels), 1)
            # The floor keeps one wild observation from deciding.
            chance = np.vecdot(p, likelihood)[:, None]
            slopes = p * (chance - likelihood) / (chance + 1e-6)
            gradient = np.c_[np.vecdot(slopes, log_density), slopes @ levels.T]
            return -self.weights @ np.log(chance[:, 0] + 1e-6), self.weights @ gradient

        start = np.r_[1.0, np.zeros(len(levels))]
        bounds = [POWER_RANGE, *[(None, None)] * len(levels)]
        power, *rest = minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
        return power, (1 - power) * log_widths + rest @ levels


def draw_labels(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Draw the index of each row's true label from its posterior."""
    levels = np.random.default_rng(0).random((len(prior), 1))
    return np.sum(_posterior(likelihood, prior).cumsum(axis=1)[:, :-1] < levels, axis=1)


def _posterior(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    posterior = likelihood * np.maximum(prior, 1e-12)
    return posterior / posterior.sum(axis=1, keepdims=True)
