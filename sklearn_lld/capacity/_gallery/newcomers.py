"""What enrolling identities beyond the sample does to its probes and its strangers."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import pdtr
from tqdm.auto import tqdm

from sklearn_lld.capacity._gallery.lookalikes import look_alike_counts
from sklearn_lld.capacity._gallery.matchers import TIE
from sklearn_lld.capacity._gallery.tail import ImpostorTail
from sklearn_lld.capacity._gallery.trials import Trials

# Few enough to lie in the tail of a gallery of 200, and enough to show its slope.
N_NEAREST = 7
# Each resample allows for the model's own error, by log-normal factors on all chances
# and on the tail's slope below one in all the sample's pairs of identities, where it
# cannot see. Near-twins come with uneven surroundings, so the deviations rise with that
# of the frailty: from what covers generated identities that are all alike, to what
# covers sentence embeddings.
FRAILTY_STD, CHANCE_STD, SLOPE_STD = (0, 0.2), (0, 0.2), (0.2, 0.7)
# A count overrules the model where they differ by this many standard errors.
SIGNIFICANT = 2
# Bins for the log chance of a newcomer: 5% apart, and down to where 1e12 hold none.
LOG_CHANCES = np.linspace(-45, 0, 901)
# False matches are modelled at these depths, in median depths of an impostor from the
# sample's own threshold, and interpolated. They thin out down to a chance of e^-45.
DEPTHS = np.geomspace(120, 3, 12) - 6
# How a resample changes the prediction is found on about this many trials.
N_RESAMPLED = 2000


class Weightings(NamedTuple):
    """Weights under the even weighting of the identities, and under each resample."""

    pairs: np.ndarray  # (n_weightings, n_pairs), of the probes
    impostors: np.ndarray  # (n_weightings, n_trials), of close impostors; rows sum to 1


class Chances(NamedTuple):
    """A newcomer's chances in some trials, as bins of LOG_CHANCES."""

    trials: np.ndarray  # (n_pairs, n_each), their numbers
    mate_bins: np.ndarray  # (n_weightings, n_pairs, n_each), of being a rival
    histograms: np.ndarray  # (n_weightings, n_thresholds, n_bins), of a false match


class Newcomers:
    """The tail model, under each weighting of the trials.

    Parameters
    ----------
    trials : Trials
        As many of each pair in turn. Their first impostors are the nearest few.
    mates : ndarray of shape (n_pairs,)
        Distance to the mate; infinite for a probe that has none.
    floor : float
        The least distance that the matcher can give.
    weights : Weightings
        Of the pairs and of the trials.
    n_identities, n_independent : int
        Identities in the sample's galleries, and identities that have probes.
    fpir : float or None
        The false positive identification rate that thresholds will be asked for.
    rng : Generator
        Source of the frailties and of the model's error.
    verbose : bool
        Whether to show a progress bar.
    """

    def __init__(
        self,
        trials: Trials,
        mates: np.ndarray,
        floor: float,
        weights: Weightings,
        n_identities: int,
        n_independent: int,
        fpir: float | None,
        rng: np.random.Generator,
        verbose: bool,
    ) -> None:
        # In a small sample, a fifth of the impostors is as much as counts as a tail.
        n_nearest = min(N_NEAREST, 1 + n_identities // 5)
        nearest = np.maximum(trials.impostors[:, :n_nearest] - floor, TIE)
        has_mate = np.isfinite(mates)
        mates = np.where(has_mate, mates, np.median(mates[has_mate]))
        mates = np.maximum(mates - floor, TIE)[trials.pair]
        draw_rng, error_rng, prior_rng, unseen_rng = rng.spawn(4)
        self.tail = ImpostorTail(mates, nearest, n_identities, n_independent, draw_rng)
        self.n_identities, self.n_independent = n_identities, n_independent
        self.floor, self.n_rivals, self.weights = floor, trials.n_rivals, weights

        # The distances of interest: the mate's, and then any candidate thresholds.
        self.logs = np.log(mates)[None]
        if fpir is not None:
            own = np.quantile(nearest[:, 0], max(fpir, 1 / n_independent))
            self.log_grid = np.log(own) - self.tail.median_depth * DEPTHS
            self.logs = np.r_[self.logs, np.tile(self.log_grid[:, None], len(mates))]
        n_within = (np.log(nearest.T)[:, None] <= self.logs).sum(axis=0)
        n_within[0] = np.where(has_mate[trials.pair], trials.n_rivals, n_nearest)
        self.is_empty = n_within == 0
        self.n_single = n_independent * weights.impostors @ (n_within == 1).T

        self.mode = self.tail.fit(weights.impostors[0])
        frailty_std = np.exp(-self.mode[0] / 2)
        self.chance_std = float(np.interp(frailty_std, FRAILTY_STD, CHANCE_STD))
        self.slope_std = float(np.interp(frailty_std, FRAILTY_STD, SLOPE_STD))
        everything = np.arange(len(mates)).reshape(len(has_mate), -1)
        few = everything[:, : -(-N_RESAMPLED // len(has_mate))]
        self.estimate, expected = self._chances(everything, self.mode[None], [0.0])
        # The resamples use a few trials only; the first is the estimate on those.
        parameters = self.tail.refit(self.mode, weights.impostors, prior_rng)
        errors = np.append(0, error_rng.standard_normal(len(parameters) - 1))
        self.resamples, _ = self._chances(few, parameters, errors, expected, verbose)
        if fpir is None:
            return
        # Sixteen steps within each of the grid's are as good as a continuum.
        steps = np.arange(0, len(DEPTHS) - 1, 1 / 16)
        self.fine_grid = np.interp(steps, range(len(DEPTHS)), self.log_grid)
        self.look_alikes = look_alike_counts(
            self.fine_grid,
            np.log(nearest[:, 0]),
            n_independent * weights.impostors,
            self.logs[0, everything[has_mate, 0]],
            partial(self._share_matched, few.ravel()),
            unseen_rng,
        ) / (n_identities * n_independent)

    def successes(self, n_new: int, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's chance of a mate within `rank`, before and after `n_new` come.

        The shapes are (n_pairs,) and (n_weightings, n_pairs).
        """
        # A mate stays within the rank if the new rivals are fewer than its room.
        room = (rank - self.n_rivals).clip(0)
        rooms, room_of = np.unique(room, return_inverse=True)
        table = pdtr((rooms[:, None] - 1).clip(0), n_new * np.exp(LOG_CHANCES))
        table[rooms == 0] = 0
        estimate, resamples = (
            table.take(room_of[trials] * len(LOG_CHANCES) + bins)
            for trials, bins, _ in (self.estimate, self.resamples)
        )
        estimate, resamples = estimate.mean(axis=2), np.einsum("ijk->ij", resamples)
        resamples /= self.resamples.trials.shape[1]
        before = (self.n_rivals[self.estimate.trials] < rank).mean(axis=1)
        resamples += estimate - resamples[0]  # Their changes move the full estimate.
        return before, resamples

    def false_matches(self, n_new: int) -> tuple[np.ndarray, np.ndarray]:
        """Thresholds, and -log(1 - FPIR) at them that `n_new` newcomers add.

        The shapes are (n_thresholds,) and (n_weightings, n_thresholds).
        """
        matched = -np.expm1(-n_new * np.exp(LOG_CHANCES)).astype("f4")
        fpir = np.vstack(
            [
                np.tensordot(chances.histograms, matched, axes=1)
                for chances in (self.estimate, self.resamples)
            ],
            dtype=np.float64,
        )
        logs = np.log(-np.log1p(-fpir.clip(1e-100, 1 - 1e-6)))
        # Each resample's change, as found on a few trials, moves the estimate on all.
        logs = logs[0] + (logs[1:] - logs[1])
        hazards = np.exp(PchipInterpolator(self.log_grid, logs, axis=1)(self.fine_grid))
        return self.floor + np.exp(self.fine_grid), hazards + n_new * self.look_alikes

    def chances_of_none(self, n_new: int, threshold: float) -> np.ndarray:
        """For each trial, that none of `n_new` newcomers comes within `threshold`."""
        log = np.log(max(threshold - self.floor, TIE))
        return np.exp(-n_new * np.exp(self.tail.log_chances(self.mode, log)))

    def _share_matched(self, trials: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """The modelled share of `trials` with an impostor within each of `logs`."""
        model = self.tail.at(np.tile(logs[:, None], len(trials)), trials)
        matched = -np.expm1(-self.n_identities * np.exp(model(self.mode)))
        return np.average(matched, axis=1, weights=self.weights.impostors[0, trials])

    def _chances(
        self,
        trials: np.ndarray,
        parameters: np.ndarray,
        errors: np.ndarray | list[float],
        expected: np.ndarray | None = None,
        verbose: bool = False,
    ) -> tuple[Chances, np.ndarray]:
        """Evaluate the model in `trials`, (n_pairs, n_each), for some weightings.

        Each weighting has its row of `parameters`, and the model is off by its entry of
        `errors`, in standard deviations. `expected`, (n_distances,), is the number of
        empty neighbourhoods that as many impostors again would enter under the first.
        It is found here unless given, and returned.
        """
        flat, n = trials.ravel(), len(parameters)
        # Single precision is ample for chances that are binned, and twice as fast.
        is_empty = self.is_empty[:, flat].astype("f4", order="C")
        n_rivals = self.n_rivals[flat]
        # A mate beyond the nearest few has rivals enough to count.
        many = n_rivals > self.tail.n_depths
        counted = np.log((n_rivals[many] + 0.5) / self.n_identities)
        model = self.tail.at(self.logs.take(flat, axis=1), flat)
        mate_bins = np.empty((n, len(flat)), dtype=np.int16)
        histograms = np.empty((n, len(self.logs) - 1, len(LOG_CHANCES)), "f4")
        offsets = len(LOG_CHANCES) * np.arange(len(self.logs) - 1)[:, None]
        n_pairs, scale = self.n_identities * self.n_independent, None
        for i in tqdm(range(n), "Resampling", disable=not verbose):
            weights = np.repeat(self.weights.pairs[i], trials.shape[1])
            # Newcomers can only add the strangers that the sample has not matched.
            weights = is_empty * (weights / weights.sum()).astype("f4")
            logs = model(parameters[i])
            # Exponentials that underflow are slow.
            entered = np.vecdot(np.exp(np.maximum(logs, -60)), weights).astype("f8")
            entered = np.maximum(n_pairs * entered, 1e-100)
            if scale is None:
                expected = entered if expected is None else expected
                scale = expected / entered
            correction = _good_turing(self.n_single[i], entered * scale)
            logs += correction.astype("f4")[:, None]
            logs[0, many] = counted
            bins = _nearest_bin(self._perturb(logs, float(errors[i])))
            mate_bins[i] = bins[0]
            cells, size = (bins[1:] + offsets).ravel(), histograms[i].size
            histograms[i].ravel()[:] = np.bincount(cells, weights[1:].ravel(), size)
        histograms /= np.maximum(histograms.sum(axis=2, keepdims=True), TIE)
        assert expected is not None
        mate_bins = mate_bins.reshape(n, *trials.shape)
        return Chances(trials, mate_bins, histograms), expected

    def _perturb(self, logs: np.ndarray, error: float) -> np.ndarray:
        """Log chances as they would be if the model were `error` deviations off."""
        shift, stretch = error * self.chance_std, math.expm1(error * self.slope_std)
        rarest = math.log(2 / self.n_identities / self.n_independent)
        return logs - shift + stretch * np.minimum(logs - rarest, 0)


def _good_turing(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log factor that brings the model's chances in line with a count.

    As many impostors again would enter about as many empty neighbourhoods as now hold
    exactly one (Good and Turing). That checks the model in a large sample.
    """
    gap, noise = seen - expected, SIGNIFICANT**2 * np.maximum(seen, expected)
    excess = np.maximum(gap**2 - noise, 0) / np.where(gap, gap, 1)
    return np.log1p(excess / np.maximum(expected, 1e-100))


def _nearest_bin(logs: np.ndarray) -> np.ndarray:
    low, width = float(LOG_CHANCES[0]), float(LOG_CHANCES[1] - LOG_CHANCES[0])
    position = logs / width + (0.5 - low / width)
    return position.clip(0, len(LOG_CHANCES) - 1).astype(np.intp)
