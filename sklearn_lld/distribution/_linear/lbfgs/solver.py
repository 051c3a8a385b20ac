"""Fit the smooth part of the weights first, and the rest once that has settled.

With many labels nearly all the signal lies in a few smooth modes. Tuning and most
steps happen there, at a fraction of the cost. A few steps on all modes then reach the
optimum of the whole objective, if that is worth it. With many rows, a fit on a sample
comes before both.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.lbfgs.descent import (
    Request,
    State,
    Steps,
    cold_start,
    minimise,
)
from sklearn_lld.distribution._linear.lbfgs.history import History
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty

# Enough for the penalties to tune as they would on all modes, to two digits.
N_SMOOTH_MODES = 20
# Rough modes that lower the loss by less than this share change no error measurably.
MIN_GAIN = 0.02
# A prime, so that it seldom falls in step with a pattern in the rows.
SAMPLE_STRIDE = 7
# A smaller sample gives too poor a start.
MIN_SAMPLE, MIN_ROWS_PER_COLUMN = 4096, 16
# A sample's noise makes a finer fit of it pointless.
SAMPLE_TOL = 1e-4


class Solution(NamedTuple):
    """The result of a fit, which can also start a similar one.

    Attributes
    ----------
    stages : ndarray of shape (2, n_modes, 1 + n_axes)
        The weights after the smooth stage and at the end.
    penalty : Penalty
    histories : tuple of History or None
        What each stage learnt of the curvature.
    n_iter : int
    converged : bool
    from_user : bool
        Whether the weights are those of a user's warm start.
    """

    stages: np.ndarray
    penalty: Penalty
    histories: tuple[History | None, History | None] = (None, None)
    n_iter: int = 0
    converged: bool = False
    from_user: bool = False

    @property
    def n_modes(self) -> int:
        """How many of the smoothest modes have weights."""
        smooth_only = not self.stages[-1, N_SMOOTH_MODES:].any()
        return N_SMOOTH_MODES if smooth_only else self.stages.shape[1]


def solve(
    objective: Objective, request: Request, start: Solution | None, steps: Iterable[int]
) -> Solution:
    """Minimise the penalised objective, in at most one iteration for each step."""
    return _solve(objective, request, start, enumerate(steps, 1))


def resume(objective: Objective, theta: np.ndarray, penalty: Penalty) -> Solution:
    """A start at weights that a user's last fit left, whatever its penalties were."""
    # Tuning hardly moves a penalty that is so extreme that it governs nothing.
    usual = np.array(cold_start(objective).penalty)
    penalty = Penalty(*np.clip(penalty, usual / [1e4, 1e2], usual * [1, 1e4]))
    return Solution(np.array([theta, theta]), penalty, from_user=True)


def _solve(
    objective: Objective, request: Request, start: Solution | None, numbered: Steps
) -> Solution:
    if start is None:
        start = _start_from_sample(objective, request, numbered)
    n_modes = objective.shape[0]
    # With nothing to tune, the smooth stage would only lead away from a user's weights.
    finishing = start is not None and start.from_user and not request.tunes
    staged = n_modes >= 1.5 * N_SMOOTH_MODES and not finishing
    n_first = N_SMOOTH_MODES if staged else n_modes

    state, detail, history = None, np.zeros(objective.shape), None
    if start is not None:
        theta = start.stages[0, :n_first]
        state = State(theta, start.penalty, start.histories[0], start.n_iter)
        detail, history = start.stages[1] - _pad(theta, n_modes), start.histories[1]
    # Tuning needs less precision, and so does a stage that another is sure to follow.
    coarse = staged and (request.tunes or request.exact)
    early = request._replace(tol=3 * request.tol) if coarse else request
    first = last = minimise(objective.smoothest(n_first), early, state, numbered)

    smooth = _pad(first.theta, n_modes)
    # If smoothing dominates the rough modes' penalty, they would not change the tuning.
    ordered = (
        staged and first.penalty.smoothness * objective.modes.roughness[n_first] > 100
    )
    done = ordered and (
        request.smooth_only
        or (not request.exact and _is_smooth_enough(objective, smooth, first.penalty))
    )
    if staged and not done:
        request = Request(*first.penalty, request.tol) if ordered else request
        state = State(smooth + detail, first.penalty, history, first.n_iter)
        last = minimise(objective, request, state, numbered)
        history = last.history
    stages = np.array([smooth, _pad(last.theta, n_modes)])
    return Solution(
        stages, last.penalty, (first.history, history), last.n_iter, last.converged
    )


def _is_smooth_enough(
    objective: Objective, theta: np.ndarray, penalty: Penalty
) -> bool:
    """Whether the rough modes have next to nothing to add to the smooth ones."""
    point, rough = objective(theta), slice(N_SMOOTH_MODES, None)
    spread = objective.targets.frequencies @ objective.modes.vectors[:, rough] ** 2
    curvature = np.outer(spread, objective.design.variances)
    curvature += penalty.diagonal(objective.modes)[rough, None]
    gain = np.sum(point.gradient[rough] ** 2 / curvature) / 2
    # To sharpen a fit that is all but perfect would take hundreds of steps.
    return bool(
        gain < MIN_GAIN * point.loss or point.loss < objective.uniform_loss / 10
    )


def _pad(theta: np.ndarray, n_modes: int) -> np.ndarray:
    """Extend weights on the smoothest modes with zeros."""
    return np.vstack([theta, np.zeros((n_modes - len(theta), theta.shape[1]))])


def _start_from_sample(
    objective: Objective, request: Request, numbered: Steps
) -> Solution | None:
    """If there are many rows, a rough fit on a sample of them."""
    rows = slice(None, None, SAMPLE_STRIDE)
    n_sampled = np.count_nonzero(objective.targets.counts[rows])
    if n_sampled < max(MIN_SAMPLE, MIN_ROWS_PER_COLUMN * objective.shape[1]):
        return None
    # The best penalty on a mean loss falls as 1 / n.
    alpha = request.alpha and request.alpha * SAMPLE_STRIDE
    rough = request._replace(
        alpha=alpha, tol=max(request.tol, SAMPLE_TOL), smooth_only=True
    )
    solution = _solve(objective.take(rows), rough, None, numbered)
    alpha, smoothness = solution.penalty
    return solution._replace(penalty=Penalty(alpha / SAMPLE_STRIDE, smoothness))
