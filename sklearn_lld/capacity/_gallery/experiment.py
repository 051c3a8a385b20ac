"""Accuracy at any size, under a Bayesian bootstrap of the sample's identities."""

from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.utils import Bunch, check_scalar

from sklearn_lld._identities.audit import warn_user
from sklearn_lld._utils.threads import one_blas_thread
from sklearn_lld._utils.validation import check_real
from sklearn_lld.capacity._gallery.matchers import TIE
from sklearn_lld.capacity._gallery.newcomers import N_NEAREST, Newcomers, Weightings
from sklearn_lld.capacity._gallery.reach import find_obstacle
from sklearn_lld.capacity._gallery.sample import GallerySample
from sklearn_lld.capacity._gallery.subgroups import Subgroups
from sklearn_lld.capacity._gallery.thresholds import (
    Strangers,
    interpolate,
    spaced_ranks,
)
from sklearn_lld.capacity._gallery.trials import (
    lattice_step,
    rank_distribution,
    run_trials,
)

# With fewer, a probe's nearest impostors are most of the gallery and no tail.
MIN_IDENTITIES = 20
# Predictions have been compared with counts up to this many times the sample.
REACH = 100


class Settings(NamedTuple):
    """The arguments of these names of :func:`identification_curve`."""

    fpir: float | None
    rank: int
    coverage: float
    n_resamples: int
    max_pairs: int
    verbose: bool


class Rates(NamedTuple):
    """A rate among all probes, and then among those of each subgroup."""

    estimate: np.ndarray  # (1 + n_subgroups,)
    lower: np.ndarray  # (1 + n_subgroups,)
    upper: np.ndarray  # (1 + n_subgroups,)


class Experiment:
    """A sample's trials, with its identities weighted evenly and then at random.

    Attributes
    ----------
    n_identities : int
        Number of identities that the sample can enrol.
    n_measured : int
        The largest gallery that needs no model.
    """

    def __init__(
        self,
        sample: GallerySample,
        settings: Settings,
        rng: np.random.Generator,
        subgroups: Subgroups | None = None,
    ) -> None:
        fpir, rank, coverage, n_resamples, max_pairs, self.verbose = settings
        self.fpir = None if fpir is None else check_real(fpir, "fpir", 0, 1, "neither")
        self.rank = check_scalar(rank, "rank", Integral, min_val=1)
        self.coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        self.sample, self.subgroups = sample, subgroups
        # Separate streams, so that the number of resamples moves only the interval.
        trial_rng, self.tail_rng, weight_rng, unseen_rng = rng.spawn(4)

        self.pairs = pairs = sample.draw_pairs(max_pairs, fpir is not None)
        self.bootstrap = sample.bootstrap(n_resamples, weight_rng)
        self.weights = self.bootstrap.take(sample.groups[pairs.owner], axis=1)
        self.weights *= pairs.share
        # Which pairs count for each rate, (n_pairs, 1 + n_subgroups): all those that
        # search for the FPIR, and those of them with a mate for the accuracy.
        self.searching = np.ones((len(pairs.probe), 1))
        if subgroups is not None:
            members = subgroups.codes[pairs.probe, None] == range(len(subgroups.names))
            self.searching = np.c_[self.searching, members]
        self.mated = self.searching * (pairs.mate[:, None] >= 0)
        self.n_searching, self.n_mated = (
            np.array([len(np.unique(pairs.owner[mask > 0])) for mask in masks.T])
            for masks in (self.searching, self.mated)
        )
        # The weight of one more identity, unlike any seen. Without it, a sample that
        # has no error would have an interval without width.
        self.unseen = unseen_rng.exponential(size=(n_resamples, 1))

        self.n_identities = self.n_measured = k = int(sample.in_gallery.sum())
        if self.fpir is not None:
            # A rate is measured while the sample holds one false match at that rate.
            self.n_measured = min(k, int(self.fpir * k * self.n_searching[0]))

        ranks = (
            np.arange(min(N_NEAREST, k - 1)) if fpir is None else spaced_ranks(k - 1)
        )
        self.mates = sample.mate_distances(pairs)
        self.step = lattice_step(sample, pairs)
        self.rivals, self.trials = run_trials(
            sample, pairs, self.mates, ranks, self.step, trial_rng, self.verbose
        )
        if self.fpir is not None:
            self.strangers = Strangers(
                self.trials.impostors, ranks, self._impostor_weights, self.fpir
            )

    def largest_size(self) -> int:
        """The largest gallery for which a prediction is known to hold."""
        if self.n_identities < MIN_IDENTITIES:
            return max(self.n_measured, 1)
        if self._obstacle is None:
            return REACH * self.n_identities
        if self.n_measured:
            warn_user(self._obstacle)
        return max(self.n_measured, 1)

    def report(self, sizes: np.ndarray) -> Bunch:
        """The result of :func:`identification_curve` at these sizes."""
        accuracies, rates, thresholds = [], [], []
        for size in sizes.tolist():
            found, hazards = self._thresholds(size)
            accuracies.append(self._accuracy_rates(size, self._accuracies(size, found)))
            if hazards is not None:
                rates.append(self._false_match_rates(size, found[0], *hazards))
                thresholds.append(self._threshold_interval(size, found, *hazards))

        def summary(column: int) -> Bunch:
            accuracy, lower, upper = np.array(accuracies)[..., column].T
            result = Bunch(accuracy=accuracy, lower=lower, upper=upper)
            result.update(fpir=None, fpir_interval=None)
            if rates:
                fpir = np.array(rates)[..., column]
                result.update(fpir=fpir[:, 0], fpir_interval=fpir[:, 1:])
            return Bunch(**result, n_identities=int(self.n_searching[column]))

        curve = Bunch(gallery_sizes=sizes, **summary(0), n_measured=self.n_measured)
        curve.update(n_identities=self.n_identities, fpir=self.fpir, rank=self.rank)
        curve.update(thresholds=None, threshold_interval=None, by_subgroup=None)
        if thresholds:
            own = self.sample.matcher.to_own_units(np.array(thresholds))
            curve.update(thresholds=own[:, 0], threshold_interval=np.sort(own[:, 1:]))
        if self.subgroups is not None:
            names = enumerate(self.subgroups.names, start=1)
            curve.by_subgroup = {name: summary(column) for column, name in names}
        return curve

    def accuracy(self, size: int) -> Rates:
        """The accuracy in a gallery of `size`, with its interval."""
        return self._accuracy_rates(size, self.resampled_accuracies(size))

    def resampled_accuracies(self, size: int) -> np.ndarray:
        """The accuracy under each weighting, (1 + n_resamples, 1 + n_subgroups)."""
        return self._accuracies(size, self._thresholds(size)[0])

    def _accuracies(self, size: int, thresholds: np.ndarray) -> np.ndarray:
        weights = self.weights
        if self.fpir is not None:
            weights = weights * (self.mates <= thresholds[:, None])
        chances = self._within_rank(min(size, self.n_identities))
        accuracies = _ratio(weights @ (chances[:, None] * self.mated), self._n_probes)
        if size > self.n_identities:
            # The share of the sample's successes that the newcomers leave so.
            before, after = self._newcomers.successes(
                size - self.n_identities, self.rank
            )
            total = weights @ (before[:, None] * self.mated)
            after *= weights
            accuracies *= after @ self.mated / np.where(total, total, 1)
        return accuracies.clip(0, 1)

    def _accuracy_rates(self, size: int, accuracies: np.ndarray) -> Rates:
        unseen = -np.expm1(-_ratio(self.unseen, self.n_mated))
        seen = accuracies[1:] * (1 - unseen)
        by_chance = min(self.rank / size, 1) if self.fpir is None else 0
        ends = seen + unseen * np.reshape([by_chance, 1], (2, 1, 1))
        lower, upper = interval(ends.swapaxes(0, 1), accuracies[0], self.coverage)
        return Rates(accuracies[0], lower[0], np.minimum(upper[1], 1))

    def _thresholds(
        self, size: int
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
        """The threshold under each weighting, and the `hazards` that they solve."""
        if self.fpir is None:
            return np.empty(0), None
        n_counted = min(size, self.n_measured)
        newcomers = self._newcomers if size > n_counted else None
        hazards = self.strangers.hazards(size, n_counted, newcomers)
        return self.strangers.thresholds(*hazards, n_counted), hazards

    def _false_match_rates(
        self, size: int, threshold: float, grid: np.ndarray, hazards: np.ndarray
    ) -> Rates:
        """The real FPIR of a system that deploys the estimated `threshold`."""
        if self.step:  # It admits what the last possible distance below it does.
            origin = self.mates[0]
            steps = (threshold - origin + TIE) // self.step
            threshold = origin + steps * self.step
        rates = -np.expm1(-interpolate(threshold, grid, hazards))[:, None]
        if self.subgroups is not None:
            n_counted = min(size, self.n_measured)
            chances = self.strangers.chances(n_counted, threshold)
            if size > n_counted:
                missed = self._newcomers.chances_of_none(size - n_counted, threshold)
                chances = 1 - (1 - chances) * missed
            weights, masks = self._impostor_weights, self.searching[self.trials.pair]
            means = _ratio(weights @ (chances[:, None] * masks), weights @ masks)
            rates = (rates * means / np.where(means[:, :1], means[:, :1], 1)).clip(0, 1)
        unseen = _ratio(self.unseen, self.n_searching) * self._unseen_rate(
            size, threshold
        )
        lower = interval(rates[1:], rates[0], self.coverage)[0]
        upper = interval(rates[1:] + unseen, rates[0], self.coverage)[1]
        return Rates(rates[0], lower, np.minimum(upper, 1))

    def _threshold_interval(
        self, size: int, found: np.ndarray, grid: np.ndarray, hazards: np.ndarray
    ) -> list[float]:
        """The estimate among the thresholds `found`, and the ends of its interval."""
        # The unseen false match may lie below the grid.
        wider = np.append(self._mate_quantiles[self._mate_quantiles < grid[0]], grid)
        hazards = np.pad(hazards[1:], [(0, 0), (len(wider) - len(grid), 0)])
        hazards += self.unseen / self.n_searching[0] * self._unseen_rate(size, wider)
        strict = np.minimum(found[1:], self.strangers.solve(wider, hazards))
        lower, upper = interval(np.c_[strict, found[1:]], found[[0, 0]], self.coverage)
        return [found[0], lower[0], upper[1]]

    def _unseen_rate(
        self, size: int, thresholds: np.ndarray | float
    ) -> np.ndarray | float:
        """The FPIR of the unseen identity, for a sample may show no false match at all.

        It is as near as a mate to one of the sample's, which the counted part of the
        gallery may hold.
        """
        quantiles = self._mate_quantiles
        within = np.interp(thresholds, quantiles, np.linspace(0, 1, len(quantiles)))
        return within * min(size, self.n_measured) / self.n_identities

    @cached_property
    def _mate_quantiles(self) -> np.ndarray:
        return np.quantile(self.mates[self.pairs.mate >= 0], np.linspace(0, 1, 21))

    def _within_rank(self, size: int) -> np.ndarray:
        """Each pair's chance of success in a gallery drawn from the sample."""
        if size <= self.rank:
            return np.ones(len(self.mates))
        # It fails if the enrolled impostor that would push it out is among its rivals.
        chances = rank_distribution(self.n_identities - 1, size - 1, self.rank)
        return self.rivals @ np.append(chances[::-1].cumsum()[::-1], 0)

    @cached_property
    def _n_probes(self) -> np.ndarray:
        """The weight of the probes that have a mate, under each weighting."""
        return self.weights @ self.mated

    @cached_property
    def _impostor_weights(self) -> np.ndarray:
        """Weights of the trials' close impostors, (1 + n_resamples, n_trials)."""
        # A close impostor is an event of two identities, so both weigh it. The product
        # of their full weights would treble the variance of a rare event.
        neighbors = self.sample.groups[self.trials.neighbor]
        weights = (1 + self.bootstrap).take(neighbors, axis=1)
        weights.reshape(*self.weights.shape, -1)[:] *= self.weights[..., None]
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    @cached_property
    def _obstacle(self) -> str | None:
        """Why nothing can be modelled, or None."""
        rate = "" if self.fpir is None else f" at fpir={self.fpir}"
        start = f"Going beyond a gallery of {self.n_measured}{rate}"
        if self.n_identities < MIN_IDENTITIES:
            return (
                f"{start} takes {MIN_IDENTITIES} identities; y has {self.n_identities}."
            )
        reason = find_obstacle(self.sample)
        return reason and f"{start} is not possible: {reason}."

    @cached_property
    @one_blas_thread()
    def _newcomers(self) -> Newcomers:
        if self._obstacle:
            raise ValueError(self._obstacle)
        # No row is nearer than a row is to itself, under any usual matcher.
        floor = min(
            self.sample.embeddings.floors(np.unique(self.pairs.probe)).min()
            - self.step,
            self.mates.min(),
            self.trials.impostors.min(),
        )
        return Newcomers(
            self.trials,
            self.mates,
            floor,
            Weightings(self.weights, self._impostor_weights),
            self.n_identities,
            self.n_searching[0],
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


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A share; NaN for a subgroup that has nothing to take it of."""
    return part / np.where(whole > 0, whole, np.nan)
