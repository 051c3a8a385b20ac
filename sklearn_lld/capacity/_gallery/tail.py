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

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaincinv, gammaln

from sklearn_lld.capacity._gallery.matchers import TIE

# Each piece of H holds this many times fewer depths than the one before it,
THINNING = 2.5
# and the last, whose slope is extrapolated, about this many from each full gallery.
LAST_PIECE = 10
# The deepest pair of each gallery, seen from both sides, is censored: it is often a
# mislabelled row, and would flatten the slope.
CENSORED = 2
# Prior standard deviations of the change in log slope from one piece to the next, which
# is within 0.2 on faces, sentences and generated data, and of that change's own change.
TREND, BEND = 0.2, 0.02
# A draw is a quantile, so that it means the same under every fit.
QUANTILES = (np.arange(64) + 0.5) / 64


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
        self.draws = rng.integers(len(QUANTILES), size=len(mates))

        changes = np.diff(np.eye(len(self.knots)), axis=0)
        # Times the log slopes, this gives values that are standard normal a priori.
        self.prior = np.r_[changes[:1] / TREND, np.diff(changes, axis=0) / BEND]

    def fit(
        self,
        weights: np.ndarray,
        start: np.ndarray | None = None,
        prior_mean: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Posterior mode: log frailty shape, three coefficients, log slopes of H."""
        weights = weights / weights.sum()
        events = weights @ self.events
        if start is None:
            start = np.r_[2, 0, 0, 0, [-np.log(self.median_depth)] * len(events)]
        # A change of variables that makes all curvatures about 1.
        curvature = (
            np.diag(events + TIE) + self.prior.T @ self.prior / self.n_independent
        )
        basis = np.diag(np.r_[4, [self.n_depths**-0.5] * 3, events])
        basis[4:, 4:] = np.linalg.cholesky(np.linalg.inv(curvature))

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss(
                start + basis @ step, weights, events, prior_mean
            )
            return loss, gradient @ basis

        # The shape stays from 1, which is as wide as an exponential, to e^8, which is
        # a constant. The other bounds only keep a line search from overflowing.
        bounds = [(-start[0] / 4, (8 - start[0]) / 4)] + [(-5, 5)] * (len(start) - 1)
        result = minimize(
            objective,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"gtol": 1e-3, "ftol": 0},
        )
        return start + basis @ result.x

    def log_chances(self, parameters: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """For a newcomer to come within each log distance, (..., n_trials)."""
        shape, factor, slopes = self._unpack(parameters)
        gammas = gammaincinv(shape + np.arange(self.n_depths + 1)[:, None], QUANTILES)
        frailty = gammas[self.n_events, self.draws]
        frailty /= shape + factor * (self.exposure @ slopes)
        # No ratio of two floats has a log of 2,000.
        knots = np.append(self.knots, 2000)
        H = np.append(0, np.cumsum(slopes * np.diff(knots)))
        depths = self.log_radii - logs
        return self.log_mass - frailty * factor * np.interp(depths, knots, H)

    def _unpack(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        factor = np.exp(self.covariates @ parameters[1:4])
        return np.exp(parameters[0]), factor, np.exp(parameters[4:])

    def _loss(
        self,
        parameters: np.ndarray,
        weights: np.ndarray,
        events: np.ndarray,
        prior_mean: np.ndarray | float,
    ) -> tuple[float, np.ndarray]:
        """Negative log posterior, the frailty integrated out, and its gradient."""
        shape, factor, slopes = self._unpack(parameters)
        hazard = factor * (self.exposure @ slopes)
        log_term = np.log1p(hazard / shape)
        counted = weights * self.n_events
        posterior_shape = shape * weights + counted
        frailty = posterior_shape / (shape + hazard)
        shapes = shape + np.arange(self.n_depths + 1)
        shares = np.bincount(self.n_events, weights, len(shapes))
        residuals = self.prior @ parameters[4:] - prior_mean
        posterior = (
            events @ (parameters[4:] - parameters[0])
            + counted @ self.covariates @ parameters[1:4]
            + shares @ gammaln(shapes)
            - gammaln(shape)
            - posterior_shape @ log_term
            - residuals @ residuals / (2 * self.n_independent)
        )
        by_shape = shares @ digamma(shapes) - digamma(shape) + 1 - weights @ log_term
        gradient = np.r_[
            shape * (by_shape - frailty.sum()),
            (counted - frailty * hazard) @ self.covariates,
            events
            - slopes * ((frailty * factor) @ self.exposure)
            - residuals @ self.prior / self.n_independent,
        ]
        return -posterior, -gradient


def _knots(depths: np.ndarray, per_gallery: int) -> np.ndarray:
    """Where the pieces of H start, from 0 upwards."""
    last = LAST_PIECE / per_gallery
    n_pieces = int(-np.log(last) / np.log(THINNING)) + 1
    return np.append(0, np.quantile(depths, 1 - np.geomspace(1, last, n_pieces)[1:]))


def _standardize(columns: np.ndarray) -> np.ndarray:
    """Scale by the quartiles, and clip far values such as a mate's exact copy."""
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=0)
    return np.clip((columns - middle) / np.maximum(high - low, 1e-6), -4, 4)
