"""Fit a series of related problems on one X, each starting from the one before."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_lld._labels.imputation import N_ROUNDS, UncertainTargets
from sklearn_lld._labels.kernels import SINGLE, choose_kernel
from sklearn_lld._labels.observations import Observations
from sklearn_lld._labels.targets import Targets
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.lbfgs.solver import Solution, resume, solve
from sklearn_lld.distribution._linear.leave_one_out import leave_one_out
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Modes, Penalty, label_modes
from sklearn_lld.distribution._linear.scaling import choose_units
from sklearn_lld.distribution._linear.softmax import predict_distribution
from sklearn_lld.distribution._linear.spectrum import principal_axes


class Problem(NamedTuple):
    """Targets, and how to fit them; `request.alpha` is in the units of X."""

    targets: Targets
    request: Request
    smoothness_axis: str
    steps: Callable[[], Collection[int]]


class Fit(NamedTuple):
    """A fitted model, in the units of X; the penalties act on X / `units`.

    `coef` holds only the `columns` that were not empty. `held_out` gives
    the leave-one-out distributions of some training rows.
    """

    coef: np.ndarray
    intercept: np.ndarray
    alpha: float
    smoothness: float
    units: np.ndarray
    columns: np.ndarray
    targets: Targets
    n_iter: int = 0
    converged: bool = True
    held_out: Callable[[np.ndarray], np.ndarray] | None = None


def fit_path(
    X: Any,
    y: np.ndarray,
    observations: Observations,
    problems: list[Problem],
    fit_intercept: bool,
    start: Fit | None = None,
) -> Iterator[Fit]:
    """Solve problems that share a grid, in order; y holds one number a row."""
    series: dict[bool, _Series] = {}
    for problem in problems:
        # A given alpha is in the units of X, so the columns must stay as they are.
        tuned = problem.request.alpha is None
        if tuned not in series:
            series[tuned] = _Series(
                X, y if tuned else None, observations, fit_intercept
            )
        fit = series[tuned].fit(problem, start)
        for _ in range(N_ROUNDS if isinstance(fit.targets, UncertainTargets) else 0):
            # A prior that had seen the row's own target would only confirm it.
            prior = fit.held_out(np.arange(len(y)))  # type: ignore[misc]
            targets = fit.targets.given(prior)  # type: ignore[attr-defined]
            fit = series[tuned].fit(problem._replace(targets=targets), None)
        yield fit


class _Series:
    """Fits that share one factorisation of X."""

    def __init__(
        self, X: Any, y: np.ndarray | None, observations: Observations, centre: bool
    ) -> None:
        counts, self._shares = observations.counts, observations.shares
        self._units, self._used = np.ones(X.shape[1]), np.arange(X.shape[1])
        if sparse.issparse(X):  # Hashed text leaves nearly all columns empty.
            self._used = np.union1d(X.indices, 0)
            indices = np.searchsorted(self._used, X.indices)
            X = sparse.csr_array(
                (X.data, indices, X.indptr), (X.shape[0], len(self._used))
            )
        if y is None:
            spectrum = principal_axes(X, counts / counts.sum(), centre)
        else:
            self._units[self._used], X, spectrum = choose_units(X, y, counts, centre)
        self._X, self._design = X, Design(X, spectrum, centre)
        # Each smoothness axis has its own basis, and so its own solutions.
        self._modes: dict[str, Modes] = {}
        self._latest: dict[str, Solution] = {}
        self._tuned: dict[tuple[str, Request], tuple[Objective, Solution]] = {}

    def fit(self, problem: Problem, start: Fit | None) -> Fit:
        targets, request, axis, _ = problem
        if axis not in self._modes:
            self._modes[axis] = _modes(problem)
        unit, units = self._design.scale**2, self._units[self._used]
        unitless = request._replace(alpha=request.alpha and request.alpha / unit)
        objective, solution = self._solve(problem._replace(request=unitless), start)
        coef, intercept = objective.to_features(solution.stages[-1])
        return Fit(
            coef / units,
            intercept,
            solution.penalty.alpha * unit if request.alpha is None else request.alpha,
            solution.penalty.smoothness,
            self._units,
            self._used,
            targets,
            solution.n_iter,
            solution.converged,
            partial(self._held_out, objective, solution.penalty, coef, intercept),
        )

    def _solve(self, problem: Problem, start: Fit | None) -> tuple[Objective, Solution]:
        targets, request, axis, _ = problem
        if targets.kernel is None or not request.tunes:
            return self._minimise(problem, start)
        # The best penalties hardly depend on the width, so all take the default's.
        default = choose_kernel("auto", None, None, targets.grid)
        if (axis, request) not in self._tuned:
            usual = problem._replace(targets=replace(targets, kernel=default))
            self._tuned[axis, request] = self._minimise(usual, start)
        if targets.kernel == default:
            return self._tuned[axis, request]
        _, tuned = self._tuned[axis, request]
        fixed = problem._replace(request=Request(*tuned.penalty, *request[2:]))
        objective, solution = self._minimise(fixed, None)
        converged = solution.converged and tuned.converged
        return objective, solution._replace(converged=converged)

    def _minimise(
        self, problem: Problem, start: Fit | None
    ) -> tuple[Objective, Solution]:
        targets, request, axis, steps = problem
        objective = Objective(self._design, targets, self._modes[axis])
        if start:
            coef = start.coef[:, self._used] * self._units[self._used]
            theta = objective.from_features(coef, start.intercept)
            penalty = Penalty(start.alpha / self._design.scale**2, start.smoothness)
            self._latest[axis] = resume(objective, theta, penalty)
        self._latest[axis] = solve(objective, request, self._latest.get(axis), steps())
        return objective, self._latest[axis]

    def _held_out(
        self,
        objective: Objective,
        penalty: Penalty,
        coef: np.ndarray,
        intercept: np.ndarray,
        rows: np.ndarray,
    ) -> np.ndarray:
        fitted = predict_distribution(self._X[rows], coef, intercept)
        return leave_one_out(objective, penalty, fitted, rows, self._shares[rows])


def _modes(problem: Problem) -> Modes:
    targets, request, axis, _ = problem
    frequencies = None
    if axis == "quantiles":  # Left unspread, every width shares one axis.
        frequencies = replace(targets, kernel=targets.kernel and SINGLE).frequencies
    ordered = targets.kernel is not None or isinstance(targets, UncertainTargets)
    return label_modes(targets.grid.segments, frequencies, request.exact or not ordered)
