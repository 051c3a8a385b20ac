"""How likely a new impostor is to come nearer than any in the sample did.

In each trial the impostors inside a radius, the distance of the last of the nearest
few, are a sample of the probe's tail. Their depths, log(radius / distance), follow a
survival model: the chance of a depth beyond t is exp(-frailty · factor · H(t)).

- H is piecewise linear and shared by all trials. Together they reach about as many
  times deeper as there are identities; beyond that its last slope continues. A prior
  keeps the log slopes near a straight line, as in a generalised Pareto tail.
- The log factor is quadratic in the log radius, and linear in the mate's log distance.
- The frailty is Gamma with mean 1, for what else makes a probe's surroundings differ.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln, ndtri

from sklearn_lld.capacity._gallery.matchers import TIE

# Each piece of H holds this many times fewer depths than the one before it,
THINNING = 2.5
# and the last, whose slope is extrapolated, about this many from each full gallery.
LAST_PIECE = 10
# The deepest pair of each gallery, seen from both sides, is censored: it is often a
# mislabelled row or a look-alike, and would flatten the slope.
CENSORED = 2
# Prior standard deviations of the change in log slope from one piece to the next, which
# is within 0.2 on faces, sentences and generated data, and of that change's own change.
TREND, BEND = 0.2, 0.02
# A draw is a quantile of the normal distribution, so it means the same under every fit.
QUANTILES = ndtri((np.arange(64) + 0.5) / 64)
# The frailty's shape stays from 1, which is as wide as an exponential, to e^8, which is
# a constant.
MAX_LOG_SHAPE = 8


class ImpostorTail:
    """The tail model of a set of trials, to be fitted under any weighting of them.

    Parameters
    ----------
    mates : ndarray of shape (n_trials,)
        Distance to the mate, above 0.
    nearest : ndarray of shape (n_trials, n_nearest)
        Distances to the nearest impostors, ascending and above 0.
    n_identities : int
        Size of the trials' galleries.
    n_independent : int
        Number of identities that the probes come from.
    rng : Generator
        Source of the draws that stand in for an integral over the frailty.
    """

    def __init__(
        self,
        mates: np.ndarray,
        nearest: np.ndarray,
        n_identities: int,
        n_independent: int,
        rng: np.random.Generator,
    ) -> None:
        self.log_radii = np.log(nearest[:, -1])
        depths = self.log_radii[:, None] - np.log(nearest[:, :-1])
        self.median_depth = np.median(depths)
        if self.median_depth < np.sqrt(TIE):
            raise ValueError(
                "Cannot extrapolate beyond the sample: most impostors are equally far."
            )
        self.n_depths, self.n_independent = depths.shape[1], n_independent
        # An unbiased estimate of the share of the population inside the radius.
        self.log_mass = np.log(self.n_depths / (n_identities - 1))

        per_gallery = n_identities * self.n_depths
        self.knots = _knots(depths, per_gallery)
        limit = np.quantile(depths, 1 - CENSORED / per_gallery)
        widths = np.diff(self.knots, append=limit)
        self.exposure = np.clip(depths[..., None] - self.knots, 0, widths).sum(axis=1)
        beyond = depths[..., None] >= np.append(self.knots, limit)
        self.events = -np.diff(beyond.sum(axis=1)).astype(np.float64)
        self.n_events = self.events.sum(axis=1).astype(np.intp)
        radius, mate = _standardize(np.c_[self.log_radii, np.log(mates)]).T
        self.covariates = np.c_[radius, radius**2, mate]
        self.draws = rng.choice(QUANTILES, len(mates))

        changes = np.diff(np.eye(len(self.knots)), axis=0)
        # Times the log slopes, this gives values that are standard normal a priori.
        self.prior = np.r_[changes[:1] / TREND, np.diff(changes, axis=0) / BEND]

    def fit(self, weights: np.ndarray) -> np.ndarray:
        """Posterior mode: log frailty shape, three coefficients, log slopes of H."""
        weights = weights / weights.sum()
        events = weights @ self.events
        start = np.r_[2, 0, 0, 0, [-np.log(self.median_depth)] * len(events)]
        # A change of variables that makes all curvatures about 1.
        curvature = (
            np.diag(events + TIE) + self.prior.T @ self.prior / self.n_independent
        )
        basis = np.diag(np.r_[4, [self.n_depths**-0.5] * 3, events])
        basis[4:, 4:] = np.linalg.cholesky(np.linalg.inv(curvature))

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss(start + basis @ step, weights, events)
            return loss, gradient @ basis

        # Beside the shape's, the bounds only keep a line search from overflowing.
        bounds = [(-start[0] / 4, (MAX_LOG_SHAPE - start[0]) / 4)]
        bounds += [(-5, 5)] * (len(start) - 1)
        result = minimize(
            objective,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"gtol": 1e-3, "ftol": 0},
        )
        return start + basis @ result.x

    def refit(
        self, mode: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The mode under each of `weights`, (n_weightings, n_trials), by a Newton step.

        `mode` is that of the first. The others each draw their own mean of the prior.
        """
        scores = self._scores(mode)
        nudged = [
            weights[0] @ self._scores(mode + h) for h in 1e-5 * np.eye(len(mode))[1:]
        ]
        curvature = np.empty((len(mode), len(mode)))
        curvature[1:] = (weights[0] @ scores - nudged) / 1e-5
        # The shape is often at its bound, where only Fisher's information is positive.
        curvature[0] = np.append(weights[0] @ scores[:, 0] ** 2, curvature[1:, 0])
        curvature[4:, 4:] += self.prior.T @ self.prior / self.n_independent
        gradients = weights @ scores
        means = rng.standard_normal((len(weights) - 1, len(self.prior)))
        gradients[1:, 4:] += means @ self.prior / self.n_independent
        # The shape's scores are tiny where it is large, so scale them for the solver.
        unit = np.maximum(np.diag(curvature), TIE) ** -0.5
        inverse = np.linalg.pinv(curvature * np.outer(unit, unit), 1e-9, hermitian=True)
        steps = (gradients - gradients[0]) * unit @ inverse * unit
        parameters = mode + steps.clip(-3, 3)
        # The likelihood is smooth in the frailty's variance, even where that is 0.
        variance = np.exp(-mode[0]) * (1 - steps[:, 0])
        parameters[:, 0] = -np.log(variance.clip(np.exp(-MAX_LOG_SHAPE), 1))
        return parameters

    def log_chances(self, parameters: np.ndarray, log: float) -> np.ndarray:
        """For a newcomer to come within a log distance, (n_trials,)."""
        trials = np.arange(len(self.log_radii))
        return self.at(np.full((1, len(trials)), log), trials)(parameters)[0]

    def at(self, logs: np.ndarray, trials: np.ndarray) -> Callable:
        """The log chances to come within `logs`, (m, n_trials), for any parameters."""
        depths = self.log_radii[trials] - logs
        widths = np.diff(self.knots, append=np.inf)[:, None]
        reach = np.clip(depths.ravel() - self.knots[:, None], 0, widths).astype("f4")
        covariates, exposure = self.covariates[trials], self.exposure[trials]
        n_events, draws = self.n_events[trials], self.draws[trials]

        def log_chances(parameters: np.ndarray) -> np.ndarray:
            shape, slopes = np.exp(parameters[0]), np.exp(parameters[4:])
            # The limit keeps a wild resample of a few tied rows from overflowing.
            factor = np.exp((covariates @ parameters[1:4]).clip(-20, 20))
            # Quantiles of the frailty's posterior, after Wilson and Hilferty.
            shapes = shape + n_events
            root = np.maximum(1 - 1 / (9 * shapes) + draws / (3 * np.sqrt(shapes)), 0.1)
            frailty = (
                shapes * root * root * root / (shape + factor * (exposure @ slopes))
            )
            H = (slopes.astype("f4") @ reach).reshape(logs.shape)
            return float(self.log_mass) - (frailty * factor).astype("f4") * H

        return log_chances

    def _unpack(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        factor = np.exp(self.covariates @ parameters[1:4])
        return np.exp(parameters[0]), factor, np.exp(parameters[4:])

    def _loss(
        self, parameters: np.ndarray, weights: np.ndarray, events: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Negative log posterior, the frailty integrated out, and its gradient.

        `weights`, (n_trials,), sum to 1, and `events` is `weights @ self.events`.
        """
        shape, factor, slopes = self._unpack(parameters)
        log_term = np.log1p(factor * (self.exposure @ slopes) / shape)
        shapes = shape + np.arange(self.n_depths + 1)
        residuals = self.prior @ parameters[4:]
        posterior = (
            events @ (parameters[4:] - parameters[0])
            + (weights * self.n_events) @ self.covariates @ parameters[1:4]
            + np.bincount(self.n_events, weights, len(shapes)) @ gammaln(shapes)
            - gammaln(shape)
            - (weights * (shape + self.n_events)) @ log_term
            - residuals @ residuals / (2 * self.n_independent)
        )
        gradient = weights @ self._scores(parameters)
        gradient[4:] -= residuals @ self.prior / self.n_independent
        return -posterior, -gradient

    def _scores(self, parameters: np.ndarray) -> np.ndarray:
        """The gradient of each trial's log-likelihood, (n_trials, n_parameters)."""
        shape, factor, slopes = self._unpack(parameters)
        hazard = factor * (self.exposure @ slopes)
        frailty = (shape + self.n_events) / (shape + hazard)
        rises = digamma(shape + np.arange(self.n_depths + 1)) - digamma(shape)
        by_shape = rises[self.n_events] + 1 - np.log1p(hazard / shape) - frailty
        return np.column_stack(
            [
                shape * by_shape,
                (self.n_events - frailty * hazard)[:, None] * self.covariates,
                self.events - (frailty * factor)[:, None] * self.exposure * slopes,
            ]
        )


def _knots(depths: np.ndarray, per_gallery: int) -> np.ndarray:
    """Where the pieces of H start, from 0 upwards."""
    last = LAST_PIECE / per_gallery
    n_pieces = int(-np.log(last) / np.log(THINNING)) + 1
    return np.append(0, np.quantile(depths, 1 - np.geomspace(1, last, n_pieces)[1:]))


def _standardize(columns: np.ndarray) -> np.ndarray:
    """Scale by the quartiles, and clip far values such as a mate's exact copy."""
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=0)
    return np.clip((columns - middle) / np.maximum(high - low, 1e-6), -4, 4)
