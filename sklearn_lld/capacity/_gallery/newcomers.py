"""What enrolling identities beyond the sample does to its probes and its strangers."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import pdtr
from tqdm.auto import tqdm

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
DEPTHS = np.geomspace(120, 3, 16) - 6


class Newcomers:
    """The tail model, fitted under each weighting of the trials.

    Parameters
    ----------
    trials : Trials
        The sample's trials, whose first impostors are the nearest few.
    mates : ndarray of shape (n_trials,)
        Distance to the mate.
    floor : float
        The least distance that the matcher can give.
    weights, impostor_weights : ndarray of shape (n_weightings, n_trials)
        Weight of each trial's probe, and of its close impostors. Rows sum to 1.
    n_identities, n_independent : int
        Identities in the sample, and those of them that have probes.
    fpir : float or None
        The false positive identification rate that thresholds will be asked for.
    """

    def __init__(
        self,
        trials: Trials,
        mates: np.ndarray,
        floor: float,
        weights: np.ndarray,
        impostor_weights: np.ndarray,
        n_identities: int,
        n_independent: int,
        fpir: float | None,
        rng: np.random.Generator,
        verbose: bool,
    ) -> None:
        # In a small sample, a fifth of the impostors is as much as counts as a tail.
        n_nearest = min(N_NEAREST, 1 + n_identities // 5)
        nearest = np.maximum(trials.impostors[:, :n_nearest] - floor, TIE)
        mates = np.maximum(mates - floor, TIE)
        draw_rng, error_rng, prior_rng = rng.spawn(3)
        self.tail = ImpostorTail(mates, nearest, n_identities, n_independent, draw_rng)
        self.n_identities, self.n_independent = n_identities, n_independent
        self.floor, self.n_rivals = floor, trials.n_rivals

        # The distances of interest: the mate's, and then any candidate thresholds.
        self.logs = np.log(mates)[None]
        if fpir is not None:
            own = np.quantile(nearest[:, 0], max(fpir, 1 / n_independent))
            self.log_grid = np.log(own) - self.tail.median_depth * DEPTHS
            self.logs = np.r_[self.logs, np.tile(self.log_grid[:, None], len(mates))]
        self.n_within = (np.log(nearest.T)[:, None] <= self.logs).sum(axis=0)
        self.n_within[0] = trials.n_rivals

        self.mode = self.tail.fit(weights[0])
        self.mate_bins = np.empty(weights.shape, dtype=np.int16)
        self.histograms = np.empty((len(weights), len(self.logs) - 1, len(LOG_CHANCES)))
        for i in tqdm(range(len(weights)), "Resampling", disable=not verbose):
            parameters, error = self.mode, 0.0
            if i:
                prior_mean = prior_rng.standard_normal(len(self.tail.prior))
                parameters = self.tail.fit(impostor_weights[i], self.mode, prior_mean)
                error = error_rng.standard_normal()
            chances = self._log_chances(parameters, weights[i], impostor_weights[i])
            self.mate_bins[i], *bins = _nearest_bin(self._perturb(chances, error))
            # Newcomers can only add the strangers that the sample has not matched.
            for j, unmatched in enumerate(weights[i] * (self.n_within[1:] == 0)):
                self.histograms[i, j] = np.bincount(
                    bins[j], unmatched, len(LOG_CHANCES)
                )

    def survival(self, n_new: int, rank: int) -> np.ndarray:
        """The chance that a mate stays within `rank`, (n_weightings, n_trials)."""
        room, room_of = np.unique(np.minimum(self.n_rivals, rank), return_inverse=True)
        room = rank - 1 - room[:, None]
        table = pdtr(room.clip(0), n_new * np.exp(LOG_CHANCES)) * (room >= 0)
        return table.ravel()[room_of * len(LOG_CHANCES) + self.mate_bins]

    def false_matches(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Thresholds, and -log(1 - FPIR) at them that `size` newcomers add.

        The shapes are (n_thresholds,) and (n_weightings, n_thresholds).
        """
        fpir = self.histograms @ -np.expm1(-size * np.exp(LOG_CHANCES))
        fpir /= np.maximum(self.histograms.sum(axis=2), TIE)
        logs = np.log(-np.log1p(-fpir.clip(1e-100, 1 - TIE)))
        # Sixteen steps within each are as good as a continuum.
        fine = np.interp(
            np.arange(0, len(DEPTHS) - 1, 1 / 16), range(len(DEPTHS)), self.log_grid
        )
        hazards = np.exp(PchipInterpolator(self.log_grid, logs, axis=1)(fine))
        return self.floor + np.exp(fine), hazards

    def _log_chances(
        self, parameters: np.ndarray, weights: np.ndarray, impostor_weights: np.ndarray
    ) -> np.ndarray:
        """For a newcomer to come within each distance, (n_distances, n_trials)."""
        logs = self.tail.log_chances(parameters, self.logs)
        # As many impostors again would enter about as many empty neighbourhoods as now
        # hold exactly one (Good and Turing). That checks the model in a large sample.
        entering = self.n_identities * np.exp(logs) * (self.n_within == 0)
        expected = self.n_independent * (entering @ weights)
        seen = self.n_independent * ((self.n_within == 1) @ impostor_weights)
        gap, noise = seen - expected, SIGNIFICANT**2 * np.maximum(seen, expected)
        excess = np.maximum(gap**2 - noise, 0) / np.where(gap, gap, 1)
        logs += np.log1p(excess / np.maximum(expected, 1e-100))[:, None]
        # A mate beyond the nearest few has rivals enough to count.
        many = self.n_rivals > self.tail.n_depths
        logs[0, many] = np.log((self.n_rivals[many] + 0.5) / self.n_identities)
        return logs

    def _perturb(self, logs: np.ndarray, error: float) -> np.ndarray:
        """Log chances as they would be if the model were `error` deviations off."""
        frailty_std = np.exp(-self.mode[0] / 2)
        shift = error * np.interp(frailty_std, FRAILTY_STD, CHANCE_STD)
        stretch = np.expm1(error * np.interp(frailty_std, FRAILTY_STD, SLOPE_STD))
        rarest = np.log(2 / self.n_identities / self.n_independent)
        return logs - shift + stretch * np.minimum(logs - rarest, 0)


def _nearest_bin(logs: np.ndarray) -> np.ndarray:
    position = (logs - LOG_CHANCES[0]) / (LOG_CHANCES[1] - LOG_CHANCES[0])
    return (position.clip(0, len(LOG_CHANCES) - 1) + 0.5).astype(np.intp)
