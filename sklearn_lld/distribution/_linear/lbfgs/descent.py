"""Preconditioned L-BFGS that tunes its penalties as it goes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.curvature import Preconditioner, factorise
from sklearn_lld.distribution._linear.lbfgs.history import History
from sklearn_lld.distribution._linear.objective import Objective, Point
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._linear.tuning import (
    Tuner,
    smallest_alpha,
    usual_smoothness,
)

# The curvature is measured again after this many steps, or once the gap has shrunk
# by this factor.
REFRESH_STEPS = 4
REFRESH_SHRINKAGE = 0.2
# After this many updates the penalties stay put, so that every fit ends.
MAX_TUNINGS = 50
# A fit that takes more steps than this is too ill-conditioned for single precision.
MAX_SINGLE_STEPS = 100
# So is one whose loss is blurred by this many times the tolerance.
ROUNDING_LIMIT = 10
# Step lengths to try. Fixed ones, unlike interpolated ones, do not move with the
# rounding of the loss.
LENGTHS = [3.0**-k for k in range(20)]

# Numbered iterations, which all stages of a fit draw from.
Steps = Iterator[tuple[int, Any]]


class Request(NamedTuple):
    """The penalties, each None if it is to be tuned, and the relative tolerance.

    Unless `exact`, rough modes that have next to nothing to add may be left out.
    `smooth_only` leaves them out whatever they add, unless the tuning needs them.
    """

    alpha: float | None
    smoothness: float | None
    tol: float
    exact: bool = True
    smooth_only: bool = False

    @property
    def tunes(self) -> bool:
        return self.alpha is None or self.smoothness is None


class State(NamedTuple):
    """Where a minimisation ended, or where it is to start."""

    theta: np.ndarray
    penalty: Penalty
    history: History | None = None
    n_iter: int = 0
    converged: bool = False


def cold_start(objective: Objective) -> State:
    """Predictions that ignore X, with penalties worth about one observation.

    Each segment of the grid starts at its true share. From uniform predictions, the
    first step would far overshoot a label that most rows have, and the tuning would
    take the lack of curvature there for a lack of noise.
    """
    targets = objective.targets
    n_rows, n_labels = targets.counts.sum(), len(targets.grid.labels)
    segments = np.unique(targets.grid.segments, return_inverse=True)[1]
    shares = np.bincount(segments, targets.frequencies) + 1 / n_rows
    logits = np.log(shares / np.bincount(segments))[segments]
    theta = np.zeros(objective.shape)
    constant = np.sqrt(objective.design.variances[0]) or np.inf
    theta[:, 0] = (logits - logits[0]) @ objective.modes.vectors / constant
    return State(theta, Penalty(1 / (n_rows * n_labels), usual_smoothness(n_labels)))


def minimise(
    objective: Objective, request: Request, start: State | None, steps: Steps
) -> State:
    """Minimise the penalised objective, with one iteration for each numbered step.

    It stops once the estimated gap to the optimum, under freshly tuned penalties, is
    below the tolerance times the loss.

    Parameters
    ----------
    objective : Objective
    request : Request
    start : State or None
        None is a cold start, which also replaces one that proves worse than it.
    steps : iterator of (int, object)
    """
    state = start or cold_start(objective)
    alpha, smoothness = state.penalty
    if request.alpha is not None:
        alpha = max(request.alpha, smallest_alpha(objective))
    if request.smoothness is not None:
        smoothness = request.smoothness
    state = state._replace(penalty=Penalty(alpha, smoothness))
    if not state.theta.size:  # A single label leaves nothing to learn.
        return state._replace(n_iter=1, converged=True)
    descent = _Descent(objective, request, state)
    n_iter = state.n_iter
    for age, (n_iter, _) in enumerate(steps):
        descent.ensure_precision(age)
        tuned = descent.refresh(at_zero=start is None and age == 0)
        direction, gap = descent.aim()
        if start and age == 0 and descent.is_lost(gap):
            return minimise(objective, request, None, steps)
        if 0 <= gap <= descent.enough() and (tuned or not descent.tunings_left):
            # The last step costs no pass, as it is not checked. A label that is all but
            # impossible has no curvature to hold it back, so no logit moves by over 1.
            end = descent.state(n_iter, converged=True)
            length = np.sqrt(np.sum(direction**2 @ objective.design.variances))
            return end._replace(theta=end.theta + direction / max(length, 1))
        descent.advance(direction, gap, descent.refresh_is_due(age, gap))
    return descent.state(n_iter, converged=False)


class _Descent:
    """The moving parts of one minimisation."""

    def __init__(self, objective: Objective, request: Request, start: State) -> None:
        self.objective, self.tol = objective, request.tol
        self.penalty = start.penalty
        self.tuner = Tuner(objective, request.alpha is None, request.smoothness is None)
        self.tunings_left = MAX_TUNINGS * request.tunes
        history, dtype = start.history, objective.design.dtype
        if history is None or history.dtype != dtype:
            history = History(objective.shape, dtype)
        self.history = history
        known = not request.tunes and history.suits(self.diagonal())
        self.point = self.evaluate(start.theta, with_moments=not known)
        self.refresh_age, self.refresh_gap = REFRESH_STEPS, 0.0

    def evaluate(self, theta: np.ndarray, with_moments: bool) -> Point:
        return self.objective(theta, with_moments, with_noise=self.tunings_left > 0)

    def diagonal(self) -> np.ndarray:
        """The penalty along each mode."""
        return self.penalty.diagonal(self.objective.modes)

    def value(self, point: Point) -> float:
        """The penalised loss."""
        return point.loss + self.diagonal() @ np.vecdot(point.theta, point.theta) / 2

    def loss_scale(self) -> float:
        """The loss, floored so that a nearly perfect fit does not chase rounding."""
        return max(self.point.loss, self.objective.uniform_loss / 10, 1e-6)

    def enough(self) -> float:
        """The gap that counts as converged."""
        return max(self.tol * self.loss_scale(), self.point.rounding / 100)

    def is_lost(self, gap: float) -> bool:
        """Whether zero is a better start: it is lower, or the gap exceeds the loss."""
        return not gap <= self.value(self.point) <= self.objective.uniform_loss * 1.001

    def state(self, n_iter: int, converged: bool) -> State:
        return State(self.point.theta, self.penalty, self.history, n_iter, converged)

    def ensure_precision(self, age: int) -> None:
        """Go over to double precision once single no longer serves."""
        blurred = self.point.rounding > ROUNDING_LIMIT * self.tol * self.loss_scale()
        if self.history.dtype == np.float32 and (blurred or age > MAX_SINGLE_STEPS):
            self.objective = self.objective.in_double_precision()
            self.point = self.evaluate(self.point.theta, with_moments=True)
            self.history = History(self.objective.shape, np.float64)

    def refresh(self, at_zero: bool) -> bool:
        """Factorise the curvature if it was just measured; say if that tuned too."""
        moments = self.point.moments
        if moments is None:
            return False
        factors = factorise(moments.model, self.diagonal())
        tuning = self.tunings_left > 0
        if tuning:
            self.tunings_left -= 1
            # Uniform predictions say too little for more than a first guess.
            tune = self.tuner.first_guess if at_zero else self.tuner.update
            before, self.penalty = (
                self.penalty,
                tune(self.penalty, self.point, moments, factors),
            )
            # The old directions serve until the penalty changes shape a good deal.
            if not 1 / 3 < (1 + self.penalty.smoothness) / (1 + before.smoothness) < 3:
                factors = factorise(moments.model, self.diagonal())
        self.history.precondition = Preconditioner(
            moments, factors, self.objective.design, self.diagonal()
        )
        return tuning and not at_zero

    def aim(self) -> tuple[np.ndarray, float]:
        """The quasi-Newton step, and the fall that it promises."""
        diagonal: np.ndarray = self.diagonal().astype(self.history.dtype)
        self.history.set_penalty(diagonal)
        gradient = self.point.gradient + diagonal[:, None] * self.point.theta
        direction = -self.history.solve(gradient)
        return direction, -float(np.vdot(gradient, direction)) / 2

    def refresh_is_due(self, age: int, gap: float) -> bool:
        """Whether to measure the curvature at the next point."""
        if self.point.moments is not None:
            self.refresh_age = age + REFRESH_STEPS + age // 4
            self.refresh_gap = max(REFRESH_SHRINKAGE * gap, 2 * self.enough())
        settled = self.tunings_left > 0 and gap <= self.refresh_gap
        return settled or age + 1 >= self.refresh_age

    def advance(self, direction: np.ndarray, gap: float, with_moments: bool) -> None:
        """Backtrack along `direction` until the loss falls, or else start anew."""
        point = self.point
        ceiling = self.value(point) + point.rounding
        for length in LENGTHS:
            if gap < 0:  # Rounding has spoilt the direction.
                break
            after = self.evaluate(point.theta + length * direction, with_moments)
            if self.value(after) <= ceiling - 2e-4 * gap * length:
                self.history.add(
                    after.theta - point.theta, after.gradient - point.gradient
                )
                self.point = after
                return
        self.history.clear()
        self.point = self.evaluate(point.theta, with_moments=True)
