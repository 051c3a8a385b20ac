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
# The trials with exactly one impostor within a distance show how many of those with none
# as many impostors again would change (Good and Turing). They overrule the model where
# its squared error is this many times their count: about two standard errors.
SIGNIFICANT = 4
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
        tail = ImpostorTail(mates, nearest, n_identities, n_independent, draw_rng)
        self.floor, self.n_rivals = floor, trials.n_rivals

        # The mate's distance comes first, and then any candidate thresholds.
        log_distances = np.log(mates)[None]
        if fpir is not None:
            own = np.quantile(nearest[:, 0], max(fpir, 1 / n_independent))
            self.log_grid = np.log(own) - tail.median_depth * DEPTHS
            candidates = np.tile(self.log_grid[:, None], len(mates))
            log_distances = np.r_[log_distances, candidates]
        # Newcomers can only change a trial that has no impostor within the distance.
        is_clear = np.log(nearest[:, 0]) > log_distances
        is_clear[0] = trials.n_rivals == 0
        has_one = ~is_clear & (np.log(nearest[:, 1]) > log_distances)
        # A mate beyond the nearest few has rivals enough to count.
        is_counted = trials.n_rivals >= n_nearest
        counted = np.log((trials.n_rivals[is_counted] + 0.5) / n_identities)
        rarest = np.log(2 / n_identities / n_independent)

        mode = tail.fit(weights[0])
        frailty_std = np.exp(-mode[0] / 2)
        chance_std = np.interp(frailty_std, FRAILTY_STD, CHANCE_STD)
        slope_std = np.interp(frailty_std, FRAILTY_STD, SLOPE_STD)
        self.mate_bins = np.empty(weights.shape, dtype=np.int16)
        self.histograms = np.empty(
            (len(weights), len(log_distances) - 1, len(LOG_CHANCES))
        )
        for i in tqdm(range(len(weights)), "Resampling", disable=not verbose):
            parameters, error = mode, 0.0
            if i:
                prior_mean = prior_rng.standard_normal(len(tail.prior))
                parameters = tail.fit(impostor_weights[i], mode, prior_mean)
                error = error_rng.standard_normal()
            logs = tail.log_chances(parameters)(log_distances)
            expected = n_identities * (np.exp(logs) * is_clear) @ weights[i]
            seen = has_one @ impostor_weights[i]
            logs += _correction(n_independent * expected, n_independent * seen)[:, None]
            logs[0, is_counted] = counted
            logs += np.expm1(slope_std * error) * np.minimum(logs - rarest, 0)
            logs -= chance_std * error
            self.mate_bins[i], *bins = _nearest_bin(logs)
            for j, row in enumerate(bins):
                self.histograms[i, j] = np.bincount(
                    row, weights[i] * is_clear[1 + j], len(LOG_CHANCES)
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


def _correction(expected: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Log of the factor that takes a count as far to what was seen as chance cannot."""
    gap = seen - expected
    noise = SIGNIFICANT * np.maximum(seen, expected)
    excess = np.maximum(gap**2 - noise, 0) / np.where(gap, gap, 1)
    return np.log1p(excess / np.maximum(expected, 1e-100))


def _nearest_bin(logs: np.ndarray) -> np.ndarray:
    lowest, width = LOG_CHANCES[0], LOG_CHANCES[1] - LOG_CHANCES[0]
    return (
        ((logs - (lowest - width / 2)) / width)
        .clip(0, len(LOG_CHANCES) - 1)
        .astype(np.intp)
    )
