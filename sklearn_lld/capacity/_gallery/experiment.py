"""Accuracy at any size, under a Bayesian bootstrap of the sample's identities."""

from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld._utils.validation import check_real
from sklearn_lld.capacity._gallery.newcomers import N_NEAREST, Newcomers
from sklearn_lld.capacity._gallery.sample import Sample
from sklearn_lld.capacity._gallery.thresholds import Strangers, spaced_ranks
from sklearn_lld.capacity._gallery.trials import (
    lattice_step,
    rank_distribution,
    run_trials,
)

# With fewer, a probe's nearest impostors are most of the gallery and no tail.
MIN_IDENTITIES = 20
# Predictions have been compared with counts up to this many times the sample.
REACH = 100


class Outcome(NamedTuple):
    """What a gallery of one size achieves."""

    accuracy: float
    lower: float
    upper: float
    threshold: float  # In the matcher's own units; NaN without an FPIR.
    resamples: np.ndarray  # (n_resamples,), accuracies


class Experiment:
    """A sample's trials, with its identities weighted evenly and then at random.

    Attributes
    ----------
    n_identities : int
        Size of the sample.
    n_measured : int
        The largest gallery that needs no model.
    n_checked : int
        The largest gallery for which a prediction is known to hold.
    """

    def __init__(
        self,
        sample: Sample,
        fpir: float | None,
        rank: int,
        coverage: float,
        n_resamples: int,
        max_pairs: int,
        rng: np.random.Generator,
        verbose: bool,
    ) -> None:
        self.fpir = None if fpir is None else check_real(fpir, "fpir", 0, 1, "neither")
        self.rank = check_scalar(rank, "rank", Integral, min_val=1)
        self.coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        self.sample, self.verbose = sample, verbose
        # Separate streams, so that the number of resamples moves only the interval.
        trial_rng, self.tail_rng, weight_rng, unseen_rng = rng.spawn(4)

        self.pairs = pairs = sample.draw_pairs(max_pairs)
        n_pairs = np.bincount(pairs.owner)
        self.n_independent = int(np.count_nonzero(n_pairs))
        self.bootstrap = sample.bootstrap(n_resamples, weight_rng)
        self.weights = _normalize(
            self.bootstrap.take(sample.groups[pairs.owner], axis=1)
            / n_pairs[pairs.owner]
        )
        # A share for one more identity, unlike any seen. Without it, a sample that has
        # no error would have an interval without width.
        self.unseen = unseen_rng.beta(1, self.n_independent, n_resamples)

        self.n_identities = self.n_measured = k = len(sample.counts)
        if self.fpir is not None:
            # A rate is measured while the sample holds one false match at that rate.
            self.n_measured = min(k, int(self.fpir * k * self.n_independent))
        self.n_checked = REACH * k if k >= MIN_IDENTITIES else max(self.n_measured, 1)

        ranks = (
            np.arange(min(N_NEAREST, k - 1)) if fpir is None else spaced_ranks(k - 1)
        )
        self.mates = sample.compare(pairs.probe, pairs.mate)
        self.step = lattice_step(sample, pairs)
        self.rivals, self.trials = run_trials(
            sample, pairs, self.mates, ranks, self.step, trial_rng, verbose
        )
        if self.fpir is not None:
            self.strangers = Strangers(
                self.trials.impostors, ranks, self._impostor_weights(), self.fpir
            )

    def at(self, size: int) -> Outcome:
        """The accuracy in a gallery of `size`, with its interval and threshold."""
        weights, threshold = self.weights, np.nan
        if self.fpir is not None:
            thresholds = self._thresholds(size)
            weights = weights * (self.mates <= thresholds[:, None])
            threshold = float(self.sample.matcher.to_own_units(thresholds[0]))
        accuracies = weights @ self._within_rank(min(size, self.n_identities))
        if size > self.n_identities:
            accuracies *= self._survival(size - self.n_identities, weights)

        accuracy, *resamples = accuracies.clip(0, 1)
        seen = resamples * (1 - self.unseen)
        by_chance = min(self.rank / size, 1) if self.fpir is None else 0
        lower = interval(seen + self.unseen * by_chance, accuracy, self.coverage)[0]
        upper = interval(seen + self.unseen, accuracy, self.coverage)[1]
        return Outcome(accuracy, lower, min(upper, 1), threshold, np.array(resamples))

    def _thresholds(self, size: int) -> np.ndarray:
        if size <= self.n_measured:
            return self.strangers.measured_thresholds(size)
        return self.strangers.predicted_thresholds(
            size, self.n_measured, self._newcomers
        )

    def _within_rank(self, size: int) -> np.ndarray:
        """Each pair's chance of success in a gallery drawn from the sample."""
        if size <= self.rank:
            return np.ones(len(self.mates))
        # It fails if the enrolled impostor that would push it out is among its rivals.
        chances = rank_distribution(self.n_identities - 1, size - 1, self.rank)
        return self.rivals @ np.append(chances[::-1].cumsum()[::-1], 0)

    def _survival(self, n_new: int, weights: np.ndarray) -> np.ndarray:
        """The share of the sample's successes that `n_new` newcomers leave so."""
        survival = self._newcomers.survival(n_new, self.rank)
        survival = survival.reshape(*weights.shape, -1)
        succeeded = (self.trials.n_rivals < self.rank).reshape(len(self.mates), -1)
        before = weights @ succeeded.sum(axis=1)
        return np.einsum("ij,ijk->i", weights, survival) / np.where(before, before, 1)

    def _impostor_weights(self) -> np.ndarray:
        # A close impostor is an event of two identities, so both weigh it. The product
        # of their full weights would treble the variance of a rare event.
        neighbors = self.bootstrap.take(
            self.sample.groups[self.trials.neighbor], axis=1
        )
        return _normalize(self.weights.take(self.trials.pair, axis=1) * (1 + neighbors))

    @cached_property
    @one_blas_thread()
    def _newcomers(self) -> Newcomers:
        if self.n_identities < MIN_IDENTITIES:
            rate = "" if self.fpir is None else f" at fpir={self.fpir}"
            raise ValueError(
                f"Going beyond a gallery of {self.n_measured}{rate} takes "
                f"{MIN_IDENTITIES} identities; y has {self.n_identities}."
            )
        # No row is nearer than a row is to itself, under any usual matcher.
        floor = min(
            self.sample.compare(self.pairs.probe).min() - self.step,
            self.mates.min(),
            self.trials.impostors.min(),
        )
        return Newcomers(
            self.trials,
            self.mates[self.trials.pair],
            floor,
            _normalize(self.weights.take(self.trials.pair, axis=1)),
            self._impostor_weights(),
            self.n_identities,
            self.n_independent,
            self.fpir,
            self.tail_rng,
            self.verbose,
        )


def interval(
    resamples: np.ndarray, estimate: np.ndarray, coverage: float
) -> np.ndarray:
    """Lower and upper quantile along the first axis, widened to hold the estimate."""
    # This rule has the stated coverage however few the resamples are.
    levels = (1 - coverage) / 2, (1 + coverage) / 2
    lower, upper = np.quantile(resamples, levels, axis=0, method="weibull")
    return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])


def _normalize(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)
