"""Choose the penalties from the training data, with no cross-validation.

Near the current weights the fit is a set of independent ridge regressions, one for
each label direction and design column, so tuning costs no pass over the data. Arrays
with a first axis of 2 hold the plain part of the penalty and then the rough part.
"""

from typing import Any

import numpy as np

from sklearn_lld.distribution._linear.curvature import Factors, acting_share, along
from sklearn_lld.distribution._linear.moments import FitMoments
from sklearn_lld.distribution._linear.objective import Objective, Point
from sklearn_lld.distribution._linear.penalty import Penalty

# The largest alpha, times the number of labels. It leaves the features less than one
# degree of freedom a mode; more would only shrink the intercepts, which share it.
MAX_ALPHA = 1
# Beyond these bounds the smoothness changes no fit.
SMOOTHNESS_RANGE = (1e-4, 1e16)
# Noiseless targets would otherwise drive the penalties to zero.
MIN_DISPERSION = 1e-6
# Updates for each measurement of the curvature, which holds only near its own weights.
N_UPDATES = 8
# The most that the logarithm of a penalty changes for one such measurement.
MAX_STEP = np.log(30)
# A penalty that governs fewer degrees of freedom than this stops moving.
NEGLIGIBLE_DOF = 1e-3
# Far smaller penalties are tried first, and taken if they gain this much deviance.
FIRST_FACTORS = np.r_[1, np.logspace(-3, -18, 16)]
DECISIVE_GAIN = 20


def usual_smoothness(n_labels: int) -> float:
    """The smoothness that doubles the penalty on the smoothest curve."""
    return (n_labels / 5) ** 4


def smallest_alpha(objective: Objective) -> float:
    """Next to no penalty for a typical column, yet enough to keep weights finite."""
    variances = objective.design.variances[1:]
    variances = variances[variances > 0]
    typical = np.exp(np.log(variances).mean()) * len(variances) if len(variances) else 1
    return 1e-14 * float(typical)


class Tuner:
    """Moves each free penalty towards its best value, by MacKay's updates.

    Each weight counts in proportion to a power of its shrinkage. Power 0 would
    maximise the evidence, which a few large weights can sway; power 1 minimises the
    estimated prediction error, which is unsteady when there are few rows. The plain
    part guards against overfitting and uses ¼; the rough part uses 1.
    """

    def __init__(self, objective: Objective, tune_alpha: bool, tune_smoothness: bool):
        self._modes = objective.modes
        self._n = objective.targets.counts.sum()
        self._free = np.array([tune_alpha, tune_smoothness])
        self._min_alpha = smallest_alpha(objective)
        self._max_alpha = MAX_ALPHA / len(self._modes.vectors)
        self._design = objective.design
        self._variances = variances = objective.design.variances

        # Columns of nearly equal variance are pooled, so wide data cost no more.
        level = np.round(3 * np.log(np.maximum(variances, 1e-20)))
        pool = np.unique(level, return_inverse=True)[1]
        self._pooling = (pool[:, None] == np.arange(pool.max() + 1)).astype(float)
        self._sizes = self._pooling.sum(axis=0)
        self._pooled_variances = variances @ self._pooling / self._sizes

        self._max_step = np.full(2, MAX_STEP)
        self._last_step = np.zeros(2)

    def first_guess(
        self, penalty: Penalty, point: Point, moments: FitMoments, factors: Factors
    ) -> Penalty:
        """At zero, lower alpha by orders of magnitude if that is decisively better.

        An irrelevant column of a large scale gives the updates a false fixed point, at
        which all other columns are silenced. Small steps would never leave it.
        """
        if not self._free[0]:
            return penalty
        curvature, signal, noise, _ = self._ridges(penalty, point, moments, factors)
        features = self._pooling[0] == 0
        curvature, signal = curvature[:, features], signal[:, features] / noise[0]
        trials = FIRST_FACTORS[:, None, None]
        inverse = 1 / (curvature + trials)
        # The fall in deviance, less twice the degrees of freedom: Mallows' criterion.
        fall = signal * inverse * (1 + trials * inverse)
        gain = np.sum(fall - 2 * curvature * inverse * self._sizes[features], (1, 2))
        gain[0] += DECISIVE_GAIN
        alpha = max(penalty.alpha * FIRST_FACTORS[gain.argmax()], self._min_alpha)
        return penalty._replace(alpha=float(alpha))

    def update(
        self, penalty: Penalty, point: Point, moments: FitMoments, factors: Factors
    ) -> Penalty:
        """Return better penalties, given `factors` of the present ones."""
        acting = acting_share(factors.strength, self._design, self._n)
        step = self._search(*self._ridges(penalty, point, moments, factors, acting))
        # A penalty that turns back has overshot, so its later steps are kept shorter.
        self._max_step[step * self._last_step < 0] /= 2
        # One that keeps moving one way at that limit gets longer steps back.
        pressing = (step * self._last_step > 0) & (np.abs(step) >= self._max_step)
        self._max_step = np.minimum(self._max_step * 1.5**pressing, MAX_STEP)
        self._last_step = step
        alpha_gain, rough_gain = np.exp(step)
        alpha, smoothness = penalty
        if self._free[0]:
            alpha = np.clip(alpha * alpha_gain, self._min_alpha, self._max_alpha)
        if self._free[1]:
            smoothness *= rough_gain * penalty.alpha / alpha
            smoothness = np.clip(smoothness, *SMOOTHNESS_RANGE)
        return Penalty(float(alpha), float(smoothness))

    def _ridges(
        self,
        penalty: Penalty,
        point: Point,
        moments: FitMoments,
        factors: Factors,
        acting: Any = 1,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ridge regressions that stand in for the fit near `point`.

        `acting` is each direction's `acting_share`.

        Returns
        -------
        curvature : ndarray of shape (n_modes, n_pools)
            Of the loss over that of the penalty, by direction and pool of columns.
        signal : ndarray of shape (n_modes, n_pools)
            n times the squared gradient at zero weights, summed over each pool.
        noise : ndarray of shape (2,)
            The dispersion where each part of the penalty acts.
        shares : ndarray of shape (2, n_modes)
            How each direction's penalty is split between the parts.
        """
        diagonal = penalty.diagonal(self._modes)
        directions = factors.directions
        rough = ((diagonal - penalty.alpha) @ directions**2).clip(0, 1) * self._free[1]
        shares = np.array([1 - rough, rough])
        strength = factors.strength * acting
        curvature = np.outer(strength, self._pooled_variances)

        # What the gradient at zero would be, were the loss quadratic.
        weights = directions.T @ (diagonal[:, None] * point.theta)
        score = np.outer(strength, self._variances) * weights
        score -= directions.T @ point.gradient
        noise = self._dispersions(
            moments, factors, curvature, shares, penalty.smoothness
        )
        return curvature, score**2 @ self._pooling * self._n, noise, shares

    def _search(
        self,
        curvature: np.ndarray,
        signal: np.ndarray,
        noise: np.ndarray,
        shares: np.ndarray,
    ) -> np.ndarray:
        """Log factors that match each part's squared weights to its degrees of freedom.

        The arguments are the results of `_ridges`.
        """
        step = np.zeros(2)
        for _ in range(N_UPDATES):
            penalty = np.exp(step) @ shares
            inverse = 1 / (curvature + penalty[:, None])
            shrinkage = inverse * penalty[:, None]
            weight = np.array([np.sqrt(np.sqrt(shrinkage)), shrinkage]) * inverse
            dof = np.vecdot(shares / penalty, weight * curvature @ self._sizes)
            size = np.vecdot(shares, np.vecdot(weight, signal * inverse)) / noise
            step += (
                np.log((dof + NEGLIGIBLE_DOF) / (size + NEGLIGIBLE_DOF)) * self._free
            )
            step = np.minimum(np.maximum(step, -self._max_step), self._max_step)
        return step

    def _dispersions(
        self,
        moments: FitMoments,
        factors: Factors,
        curvature: np.ndarray,
        shares: np.ndarray,
        smoothness: float,
    ) -> np.ndarray:
        """The targets' noise over that of one-hot draws, where each part acts: (2,).

        `curvature` and `shares` are as in `_ridges`.
        """
        # The intercept is all but unpenalised, so it is left out.
        sizes = self._sizes - self._pooling[0]
        inverse = 1 / (curvature + 1)
        left_over = np.maximum(1 - (curvature * inverse) @ sizes / self._n, 1e-3)
        variances = np.array(
            [
                factors.strength,
                along(factors, moments.unexplained),
                along(factors, moments.residual) / left_over**2,
            ]
        )
        influence = shares * (inverse @ (sizes * self._pooled_variances))
        model, marginal, held_out = np.maximum(variances @ influence.T, 1e-100)

        # Start from the marginal-likelihood estimate, which is steady, and move towards
        # that of cross-validation by the power `trust` of their ratio:
        # - More noise there is a sign of interpolation. The plain part rises a little.
        # - Less noise is believed. But under strong smoothing only the plain part still
        #   restrains the straight-line mode, so then it stays as it is.
        ratio = np.clip(held_out / marginal, 0.5, 1e6)
        bending = (
            smoothness * self._modes.roughness[self._modes.roughness > 0][:1].sum()
        )
        trust = np.where(ratio < 1, [1 / (1 + bending) ** 2, 1], [0.1, 0])
        return np.clip(marginal * ratio**trust / model, MIN_DISPERSION, 1)
