"""How likely a new impostor is to come nearer than any in the sample did.

In each trial the impostors inside a threshold, the distance of the last of the nearest
few, are a sample of the probe's tail. Their depths, log(threshold / distance), follow
a survival model: the chance of a depth beyond t is exp(-frailty · factor · H(t)).

- H is piecewise linear and shared by all trials. Together they reach about as many
  times deeper as there are identities; beyond that its last slope continues.
- The factor is log-linear in the threshold and in the mate's distance.
- The frailty is Gamma with mean 1, for what else makes a probe's surroundings differ.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaincinv, gammaln

from sklearn_lld.capacity._gallery.trials import TIE

# Each piece of H holds this many times fewer depths than the one before it,
THINNING = 2.5
# and the last, whose slope is extrapolated, about this many from each full gallery.
LAST_PIECE = 10
# Bins for the rate of new rivals: 5% apart, and down to where 1e12 newcomers hold none.
LOG_RATES = np.linspace(-45, 1, 921)
# A draw is a quantile, so that it means the same under every fit.
QUANTILES = (np.arange(64) + 0.5) / 64


class ImpostorTail:
    """The tail model of a set of trials, to be fitted under any weighting of them.

    `mates`, (n_trials,), and `nearest`, (n_trials, n_nearest), are squared distances.
    """

    def __init__(
        self,
        mates: np.ndarray,
        nearest: np.ndarray,
        n_identities: int,
        rng: np.random.Generator,
    ) -> None:
        # A copy of the probe under another name says nothing of the tail's shape.
        self.used = nearest[:, 0] > TIE
        mates, nearest = mates[self.used], nearest[self.used]
        self.won = mates + TIE < nearest[:, 0]
        depths = np.log(nearest[:, -1:] / nearest[:, :-1])
        if not (self.won.any() and depths.max() > np.sqrt(TIE)):
            raise ValueError(
                "Cannot extrapolate beyond the sample: no probe is nearest to its own "
                "identity, or all impostors are equally far."
            )
        self.n_depths = depths.shape[1]

        knots = _knots(depths, n_identities)
        depths = _winsorize(depths, knots[-1])
        self.exposure = _time_in_pieces(depths, knots).sum(axis=1)
        self.events = -np.diff((depths[..., None] >= knots).sum(axis=1), append=0)
        self.covariates = _standardize(np.log([nearest[:, -1], mates]).T)
        mate_depths = np.log(nearest[self.won, -1] / mates[self.won])
        self.mate_exposure = _time_in_pieces(mate_depths, knots)
        # One draw for each trial from what is unknown: its frailty, and the mass of
        # the population inside its threshold, which is an order statistic.
        self.draws = rng.integers(len(QUANTILES), size=len(mate_depths))
        self.mass_inside = rng.beta(
            nearest.shape[1], n_identities - nearest.shape[1], len(mate_depths)
        )

    def fit(self, weights: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """Maximum likelihood: log frailty shape, two coefficients, log slopes of H."""
        weights = weights[self.used] / weights[self.used].sum()
        events = weights @ self.events
        if start is None:
            start = np.r_[2, 0, 0, np.log(events / (weights @ self.exposure))]
        # The deep pieces have few events; rescaling makes all curvatures about 1.
        unit = np.r_[4, [self.n_depths**-0.5] * 2, events**-0.5]

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss(scaled * unit, weights, events)
            return loss, gradient * unit

        limits = np.array([(0, 8)] + [(-5, 5)] * 2 + [(-20, 20)] * len(events))
        result = minimize(
            objective,
            start / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=limits / unit[:, None],
            options={"gtol": 1e-3, "ftol": 0},
        )
        return result.x * unit

    def rate_histogram(self, parameters: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Distribution on LOG_RATES, over the trials won, of the rate of new rivals."""
        shape, factor, slopes = self._unpack(parameters)
        gammas = gammaincinv(shape + self.n_depths, QUANTILES)[self.draws]
        factor, exposure = factor[self.won], self.exposure[self.won]
        frailty = gammas / (shape + factor * (exposure @ slopes))
        hazard = frailty * factor * (self.mate_exposure @ slopes)
        chance = self.mass_inside * np.exp(-np.minimum(hazard, 100))

        step = LOG_RATES[1] - LOG_RATES[0]
        position = (np.log(-np.log1p(-chance)) - LOG_RATES[0]) / step
        below, beyond = np.divmod(position.clip(0, len(LOG_RATES) - 2), 1)
        below, weights = below.astype(np.intp), weights[self.used][self.won]
        histogram = np.bincount(below, weights * (1 - beyond), len(LOG_RATES))
        histogram += np.bincount(below + 1, weights * beyond, len(LOG_RATES))
        return histogram / weights.sum()

    def _unpack(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        factor = np.exp(self.covariates @ parameters[1:3])
        return np.exp(parameters[0]), factor, np.exp(parameters[3:])

    def _loss(
        self, parameters: np.ndarray, weights: np.ndarray, events: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Negative log-likelihood, the frailty integrated out, and its gradient."""
        shape, factor, slopes = self._unpack(parameters)
        n = self.n_depths
        hazard = factor * (self.exposure @ slopes)
        frailty = (shape + n) / (shape + hazard)
        log_term = weights @ np.log1p(hazard / shape)
        likelihood = (
            events @ parameters[3:]
            + n * (weights @ self.covariates @ parameters[1:3] - parameters[0])
            + gammaln(shape + n)
            - gammaln(shape)
            - (shape + n) * log_term
        )
        by_shape = digamma(shape + n) - digamma(shape) + 1 - log_term
        gradient = np.r_[
            shape * (by_shape - weights @ frailty),
            (weights * (n - frailty * hazard)) @ self.covariates,
            events - slopes * ((weights * frailty * factor) @ self.exposure),
        ]
        return -likelihood, -gradient


def survival(histograms: np.ndarray, n_new: float) -> np.ndarray:
    """The share of the trials won that `n_new` more impostors leave won."""
    return histograms @ np.exp(-n_new * np.exp(LOG_RATES))


def _knots(depths: np.ndarray, n_identities: int) -> np.ndarray:
    """Where the pieces of H start, from 0 upwards."""
    last = LAST_PIECE / (n_identities * depths.shape[1])
    n_pieces = int(-np.log(last) / np.log(THINNING)) + 1
    knots = np.quantile(depths, 1 - np.geomspace(1, last, n_pieces), method="lower")
    # Tied depths would give pieces without width, or a last one without exposure.
    knots[0] = 0
    wide = np.diff(knots, append=depths.max()) > np.sqrt(TIE) / n_pieces
    return np.append(0, knots[wide][1:] * (1 - 1e-9))


def _winsorize(depths: np.ndarray, knot: float) -> np.ndarray:
    """Make the slope of the last piece rest on the median of its depths, not the mean.

    A few mislabelled rows, far deeper than any stranger, would otherwise flatten it.
    """
    excess = depths - knot
    median = np.median(excess[excess > 1e-6 * excess.max()])
    # The mean of an exponential variable, given that it is above its median.
    return np.where(excess > median, knot + median * (1 + 1 / np.log(2)), depths)


def _time_in_pieces(depths: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How much of each depth lies in each piece, on a new last axis."""
    return np.clip(depths[..., None] - knots, 0, np.diff(knots, append=np.inf))


def _standardize(columns: np.ndarray) -> np.ndarray:
    """Scale by the quartiles, and clip far values such as a mate's exact copy."""
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=0)
    return np.clip((columns - middle) / np.maximum(high - low, 1e-6), -4, 4)
