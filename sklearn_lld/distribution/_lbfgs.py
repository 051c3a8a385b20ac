"""Preconditioned L-BFGS that tunes its penalties as it goes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld.distribution._curvature import Preconditioner, factorise
from sklearn_lld.distribution._history import History
from sklearn_lld.distribution._moments import Moments
from sklearn_lld.distribution._objective import Objective, Point
from sklearn_lld.distribution._penalty import Penalty
from sklearn_lld.distribution._tuning import ALPHA_RANGE, Tuner

# The curvature is measured again after this many steps, or once the gap has shrunk
# by this factor.
REFRESH_STEPS = 4
REFRESH_SHRINKAGE = 0.2
# After this many updates the penalties stay put, so that every fit ends.
MAX_TUNINGS = 50
# The tolerance is relative to the loss, or to this if the fit is nearly perfect.
MIN_LOSS = 1e-3
# A fit that takes more steps than this is too ill-conditioned for single precision.
MAX_SINGLE_STEPS = 100
# So is one whose loss is blurred by this many times the tolerance.
ROUNDING_LIMIT = 10
# The penalties creep, so their last update understates the way that is left.
TUNING_STRICTNESS = 0.2


class Request(NamedTuple):
    """The penalties, each None if it is to be tuned, and the relative tolerance."""

    alpha: float | None
    smoothness: float | None
    tol: float

    @property
    def tunes(self) -> bool:
        return self.alpha is None or self.smoothness is None

    def apply(self, penalty: Penalty) -> Penalty:
        """Put the fixed penalties in place of those of `penalty`."""
        return Penalty(
            penalty.alpha if self.alpha is None else max(self.alpha, ALPHA_RANGE[0]),
            penalty.smoothness if self.smoothness is None else self.smoothness,
        )


class State(NamedTuple):
    """Where a minimisation ended, or where it is to start."""

    theta: np.ndarray
    penalty: Penalty
    history: History | None = None
    n_iter: int = 0
    converged: bool = False


def _cold_start(objective: Objective) -> State:
    """Uniform predictions, with penalties worth about one observation."""
    n_labels = len(objective.targets.labels)
    alpha = 1 / (objective.targets.counts.sum() * n_labels)
    # This smoothness doubles the penalty on the smoothest curve.
    penalty = Penalty(alpha, smoothness=(n_labels / 5) ** 4)
    return State(np.zeros(objective.shape), penalty)


def minimise(
    objective: Objective,
    request: Request,
    start: State | None,
    steps: Iterator[tuple[int, Any]],
) -> State:
    """Minimise the penalised objective, with one iteration for each numbered step.

    It stops once the estimated gap to the optimum, under freshly tuned penalties, is
    below the tolerance times the loss.
    """
    theta, penalty, history, n_iter, _ = start or _cold_start(objective)
    penalty = request.apply(penalty)
    if not theta.size:  # A single label leaves nothing to learn.
        return State(theta, penalty, history, n_iter=1, converged=True)
    tuner = Tuner(objective, request.alpha is None, request.smoothness is None)
    tunings_left = MAX_TUNINGS * request.tunes
    diagonal = penalty.diagonal(objective.modes)
    if history is None or history.dtype != objective.design.dtype:
        history = History(objective.shape, objective.design.dtype)
    point = objective(theta, with_moments=request.tunes or not history.suits(diagonal))
    next_refresh, refresh_gap = REFRESH_STEPS, 0.0

    for age, (n_iter, _) in enumerate(steps):
        blurred = point.rounding > ROUNDING_LIMIT * request.tol * point.loss
        if history.dtype == np.float32 and (blurred or age > MAX_SINGLE_STEPS):
            objective = objective.in_double_precision()
            point = objective(point.theta, with_moments=True)
            history = History(objective.shape, np.float64)

        moments = point.moments
        # Uniform predictions say little about the penalties.
        tuning = bool(moments and tunings_left and (age or start))
        if moments:
            tunings_left -= tuning
            penalty, history.precondition = _refresh(
                objective, point, moments, penalty, tuner if tuning else None
            )
        diagonal = penalty.diagonal(objective.modes).astype(history.dtype)
        history.set_penalty(diagonal)

        gradient = point.gradient + diagonal[:, None] * point.theta
        direction = -history.solve(gradient)
        gap = -float(np.vdot(gradient, direction)) / 2
        if start and not age and gap > _value(point, diagonal):
            # A model that promises a negative loss is so far off that zero is nearer.
            return minimise(objective, request, None, steps)
        enough = max(request.tol * max(point.loss, MIN_LOSS), point.rounding / 100)
        if tunings_left:
            enough *= TUNING_STRICTNESS
        if 0 <= gap <= enough and (tuning or not tunings_left):
            return State(point.theta, penalty, history, n_iter, converged=True)

        if moments:
            next_refresh = age + REFRESH_STEPS + age // 4
            refresh_gap = max(REFRESH_SHRINKAGE * gap, 2 * enough)
        due = age + 1 >= next_refresh or (tunings_left > 0 and gap <= refresh_gap)
        after = _line_search(objective, point, direction, gap, diagonal, due)
        if after is None:
            history.clear()
            after = objective(point.theta, with_moments=True)
        history.add(after.theta - point.theta, after.gradient - point.gradient)
        point = after
    return State(point.theta, penalty, history, n_iter)


def _refresh(
    objective: Objective,
    point: Point,
    moments: Moments,
    penalty: Penalty,
    tuner: Tuner | None,
) -> tuple[Penalty, Preconditioner]:
    """Factorise the curvature at `point`, and tune the penalties with it."""
    modes = objective.modes
    factors = factorise(moments.model, penalty.diagonal(modes))
    if tuner is not None:
        before, penalty = penalty, tuner.update(penalty, point, moments, factors)
        # The old directions serve until the penalty's shape has changed a good deal.
        if not 1 / 3 < (1 + penalty.smoothness) / (1 + before.smoothness) < 3:
            factors = factorise(moments.model, penalty.diagonal(modes))
    return penalty, Preconditioner(
        moments, factors, objective.design, penalty.diagonal(modes)
    )


def _value(point: Point, penalty: np.ndarray) -> float:
    """The penalised loss."""
    return point.loss + float(penalty @ np.vecdot(point.theta, point.theta)) / 2


def _line_search(
    objective: Objective,
    point: Point,
    direction: np.ndarray,
    gap: float,
    penalty: np.ndarray,
    with_moments: bool,
) -> Point | None:
    """Backtrack along `direction` until the penalised loss falls enough."""
    if gap < 0:
        return None
    before, length = _value(point, penalty), 1.0
    for _ in range(20):
        after = objective(point.theta + length * direction, with_moments)
        if _value(after, penalty) <= before + point.rounding - 2e-4 * gap * length:
            return after
        # Interpolating would pass the loss's rounding on to the result.
        length /= 3
    return None
