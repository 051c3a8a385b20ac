"""The E step for uncertain labels: from an observation and a prior to a target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sklearn_lld._labels.grid import Grid, label_widths
from sklearn_lld._labels.kernels import Kernel, encode
from sklearn_lld._labels.targets import Targets

# The error stops falling by then, although the likelihood creeps on.
N_ROUNDS = 4
# Powers of the last fit to try: down to a quarter of its deviation.
POWERS = np.geomspace(1, 16, 9)


class Evidence(NamedTuple):
    """What observations say of the true labels.

    Attributes
    ----------
    likelihood : ndarray of shape (n_samples, n_labels)
        P(observation | label), up to a factor for each row.
    rater_errors : ndarray of shape (2, n_raters) or None
        The raters' biases and deviations, for ratings.
    """

    likelihood: np.ndarray
    rater_errors: np.ndarray | None = None


@dataclass(frozen=True)
class UncertainTargets(Targets):
    """Distributions of the true labels, given `observed` and a prior for each row.

    `rater_errors`, of shape (2, n_raters), holds the raters' biases and deviations.
    """

    observed: np.ndarray = field(kw_only=True)
    evidence: Callable[[np.ndarray, Grid, np.ndarray, np.ndarray], Evidence] = field(
        kw_only=True
    )
    spread: Kernel = field(kw_only=True)
    rater_errors: np.ndarray | None = None

    @property
    def ordered(self) -> bool:
        return True

    def given(self, prior: np.ndarray) -> Self:
        """Bayes' rule, for a prior of shape (n_samples, n_labels), then the spread."""
        likelihood, errors = self.evidence(self.observed, self.grid, prior, self.counts)
        blur = encode(self.grid.labels, self.grid, self.spread)
        return replace(
            self, y=_posterior(likelihood, prior) @ blur, rater_errors=errors
        )

    def best_power(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        """The factor on the logits, and their shift, that best fit the observations.

        EM would take dozens of rounds to get their noise out of the model's spread.
        """
        likelihood, _ = self.evidence(self.observed, self.grid, prior, self.counts)
        logits = np.log(prior + 1e-300)
        # It is the density that is sharpened, not the mass.
        log_widths = np.log(label_widths(self.grid.labels, self.grid.cells))

        def fit(power: float) -> float:
            p = softmax(power * logits + (1 - power) * log_widths, axis=1)
            return self.counts @ np.log(np.vecdot(p, likelihood) + 1e-6)

        power = max(POWERS, key=fit)
        return power, (1 - power) * log_widths


def draw_labels(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Draw the index of each row's true label from its posterior."""
    levels = np.random.default_rng(0).random((len(prior), 1))
    return np.sum(_posterior(likelihood, prior).cumsum(axis=1)[:, :-1] < levels, axis=1)


def _posterior(likelihood: np.ndarray, prior: np.ndarray) -> np.ndarray:
    posterior = likelihood * np.maximum(prior, 1e-12)
    return posterior / posterior.sum(axis=1, keepdims=True)
