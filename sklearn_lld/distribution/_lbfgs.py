"""Preconditioned L-BFGS that tunes its penalties as it goes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._curvature import Preconditioner, factorise
from sklearn_lld.distribution._history import History
from sklearn_lld.distribution._objective import Moments, Objective, Point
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


class Solution(NamedTuple):
    """Where the solver ended, or where it is to start."""

    theta: np.ndarray
    penalty: Penalty
    history: History
    n_iter: int = 0
    converged: bool = False


def cold_start(objective: Objective) -> Solution:
    """Uniform predictions, with penalties worth about one observation."""
    n_labels = len(objective.targets.labels)
    alpha = 1 / (objective.targets.counts.sum() * n_labels)
    # This doubles the penalty on the smoothest curve.
    penalty = Penalty(alpha, smoothness=(n_labels / 5) ** 4)
    return Solution(np.zeros(objective.shape), penalty, History(objective.shape))


def solve_lbfgs(
    objective: Objective,
    alpha: float | None,
    smoothness: float | None,
    start: Solution,
    tol: float,
    steps: Iterable[int],
) -> Solution:
    """Minimise the penalised objective; a penalty given as None is tuned.

    It takes at most one step for each of `steps`, and stops once the estimated gap to
    the optimum, under freshly tuned penalties, is below `tol` times the loss.
    """
    modes, history = objective.modes, start.history
    penalty = Penalty(
        start.penalty.alpha if alpha is None else max(alpha, ALPHA_RANGE[0]),
        start.penalty.smoothness if smoothness is None else smoothness,
    )
    if not start.theta.size:  # A single label leaves nothing to learn.
        return Solution(start.theta, penalty, history, n_iter=1, converged=True)
    tuner = Tuner(objective, alpha is None, smoothness is None)
    tunings_left = MAX_TUNINGS if alpha is None or smoothness is None else 0

    point = objective(start.theta, with_moments=True)
    n_iter = 0
    for n_iter, _ in enumerate(steps, 1):
        blurred = point.rounding > 10 * tol * point.loss or n_iter > MAX_SINGLE_STEPS
        if blurred and objective.design.dtype == np.float32:
            design = objective.design.in_double_precision()
            objective = Objective(design, objective.targets, modes)
            point = objective(point.theta, with_moments=True)
            history.clear()

        fresh = point.moments is not None
        if point.moments is not None:
            # Uniform predictions say little about the penalties.
            tuning = tunings_left > 0 and (n_iter > 1 or bool(point.theta.any()))
            tunings_left -= tuning
            penalty, precondition = _refresh(
                objective, point, point.moments, penalty, tuner if tuning else None
            )
            diagonal = penalty.diagonal(modes)
            history.set_penalty(diagonal)

        gradient = point.gradient + diagonal[:, None] * point.theta
        direction = -history.solve(gradient, precondition)
        gap = -np.vdot(gradient, direction) / 2
        if n_iter == 1 and point.theta.any() and gap > _value(point, diagonal):
            # A model that promises a negative loss is so far off that zero is nearer.
            start = cold_start(objective)
            return solve_lbfgs(objective, alpha, smoothness, start, tol, steps)
        enough = max(tol * max(point.loss, MIN_LOSS), point.rounding / 100)
        if fresh:
            refreshed_at, refreshed_gap = n_iter, gap
        settled = not tunings_left or (fresh and tuning)
        if settled and 0 <= gap <= enough:
            return Solution(point.theta, penalty, history, n_iter, converged=True)

        due = n_iter + 1 - refreshed_at >= REFRESH_STEPS + n_iter // 4
        if tunings_left:
            due |= gap <= max(REFRESH_SHRINKAGE * refreshed_gap, 2 * enough)
        after = _line_search(objective, point, direction, gap, diagonal, due)
        if after is None:
            history.clear()
            point = objective(point.theta, with_moments=True)
        else:
            history.add(after.theta - point.theta, after.gradient - point.gradient)
            point = after
    return Solution(point.theta, penalty, history, n_iter)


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
        moments, factors, objective.design.variances, penalty.diagonal(modes)
    )


def _value(point: Point, penalty: np.ndarray) -> float:
    """The penalised loss."""
    return point.loss + penalty @ np.vecdot(point.theta, point.theta) / 2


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
        rise, promised = _value(after, penalty) - before, 2 * gap * length
        if rise <= point.rounding - 1e-4 * promised:
            return after
        # The lowest point of the parabola through what is known.
        length *= np.clip(promised / (2 * (rise + promised)), 0.1, 0.5)
    return None
