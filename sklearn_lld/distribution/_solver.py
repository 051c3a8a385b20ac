"""Fit the smooth part of the weights first, and the rest once that has settled.

With many labels nearly all the signal lies in a few smooth modes. Tuning and most
steps happen there, at a fraction of the cost. A few steps on all modes then reach the
optimum of the whole objective.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_lld.distribution._history import History
from sklearn_lld.distribution._lbfgs import Request, State, minimise
from sklearn_lld.distribution._objective import Objective
from sklearn_lld.distribution._penalty import Penalty

N_SMOOTH_MODES = 20
# The first stage's tolerance if it has no tuning to do; the second supplies precision.
ROUGH_TOL = 1e-3


class Solution(NamedTuple):
    """The result of a fit, which can also start a similar one.

    Attributes
    ----------
    stages : ndarray of shape (2, n_modes, 1 + n_axes)
        The weights after the smooth stage and at the end.
    penalty : Penalty
    histories : tuple of History or None
        What each stage learnt of the curvature.
    """

    stages: np.ndarray
    penalty: Penalty
    histories: tuple[History | None, History | None] = (None, None)
    n_iter: int = 0
    converged: bool = False


def solve(
    objective: Objective, request: Request, start: Solution | None, steps: Iterable[int]
) -> Solution:
    """Minimise the penalised objective, in at most one iteration for each of `steps`."""
    numbered = enumerate(steps, 1)
    n_modes = objective.shape[0]
    staged = n_modes >= 1.5 * N_SMOOTH_MODES
    n_first = N_SMOOTH_MODES if staged else n_modes
    early = request
    if staged and not request.tunes:
        early = request._replace(tol=max(request.tol, ROUGH_TOL))
    resumed = start and State(
        start.stages[0, :n_first], start.penalty, start.histories[0]
    )
    first = last = minimise(objective.smoothest(n_first), early, resumed, numbered)

    smooth = np.zeros(objective.shape)
    smooth[:n_first] = first.theta
    if staged:
        if _silences_rough_modes(objective, first.penalty):
            request = Request(*first.penalty, request.tol)
        theta = smooth.copy()
        if start:
            theta += start.stages[1]
            theta[:n_first] -= start.stages[0, :n_first]
        resumed = State(
            theta, first.penalty, start and start.histories[1], first.n_iter
        )
        last = minimise(objective, request, resumed, numbered)
    stages, histories = np.array([smooth, last.theta]), (first.history, last.history)
    return Solution(stages, last.penalty, histories, last.n_iter, last.converged)


def _silences_rough_modes(objective: Objective, penalty: Penalty) -> bool:
    """Whether the penalty on them outweighs the curvature of every feature."""
    strongest = objective.design.variances[1:].max(initial=0)
    curvature = strongest / len(objective.targets.labels)
    return penalty.diagonal(objective.modes)[N_SMOOTH_MODES] > curvature
