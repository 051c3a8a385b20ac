"""Fit a series of related problems on one X, each starting from the one before."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.kernels import SINGLE
from sklearn_lld._labels.targets import Targets
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.lbfgs.solver import Solution, resume, solve
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty, even_modes, quantile_modes


class Problem(NamedTuple):
    """Targets, and how to fit them; `request.alpha` is in the units of X."""

    targets: Targets
    request: Request
    smoothness_axis: str
    steps: Collection[int]


class Fit(NamedTuple):
    """A fitted model, in the units of X."""

    coef: np.ndarray
    intercept: np.ndarray
    alpha: float = 0.0
    smoothness: float = 0.0
    n_iter: int = 0
    converged: bool = True


def fit_path(
    X: Any, problems: list[Problem], fit_intercept: bool, start: Fit | None = None
) -> Iterator[Fit]:
    """Solve problems that have one grid and one set of row weights, in order."""
    design = Design(X, problems[0].targets.weights, fit_intercept)
    unit = design.scale**2
    # Each smoothness axis has its own basis, and so its own series.
    latest: dict[str, Solution] = {}
    for targets, request, axis, steps in problems:
        if axis == "labels":
            modes = even_modes(len(targets.labels))
        else:  # Left unspread, every width shares one axis.
            modes = quantile_modes(
                replace(targets, kernel=targets.kernel and SINGLE).frequencies
            )
        objective = Objective(design, targets, modes)
        if start and not latest:
            theta = objective.from_features(start.coef, start.intercept)
            penalty = Penalty(start.alpha / unit, start.smoothness)
            latest[axis] = resume(objective, theta, penalty)
        unitless = request._replace(alpha=request.alpha and request.alpha / unit)
        latest[axis] = solution = solve(objective, unitless, latest.get(axis), steps)
        yield Fit(
            *objective.to_features(solution.stages[-1]),
            solution.penalty.alpha * unit if request.alpha is None else request.alpha,
            solution.penalty.smoothness,
            solution.n_iter,
            solution.converged,
        )
