"""Fits that share one factorisation of X, each starting from the one before."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.kernels import SINGLE, choose_kernel
from sklearn_lld._labels.observations import Observations
from sklearn_lld._labels.targets import Targets
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.lbfgs.solver import (
    N_SMOOTH_MODES,
    Solution,
    resume,
    solve,
)
from sklearn_lld.distribution._linear.leave_one_out import leave_one_out, some_rows
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Modes, Penalty, label_modes
from sklearn_lld.distribution._linear.scaling import choose_units
from sklearn_lld.distribution._linear.softmax import predict_distribution, softmax
from sklearn_lld.distribution._linear.spectrum import drop_empty_columns, principal_axes
from sklearn_lld.distribution._linear.tuning import usual_smoothness


class FitTask(NamedTuple):
    """Targets, and how to fit them.

    `request.alpha` is in the units of X. `steps` makes what a solver iterates over,
    which limits its iterations and may show a progress bar.
    """

    targets: Targets
    request: Request
    smoothness_axis: str
    steps: Callable[[], Collection[int]]


class Fit(NamedTuple):
    """A fitted model, in the units of X.

    Attributes
    ----------
    coef : ndarray of shape (n_labels, n_columns)
    intercept : ndarray of shape (n_labels,)
    alpha, smoothness : float
    units : ndarray of shape (n_features,)
        The penalties act on X / units.
    columns : ndarray of shape (n_columns,)
        The features that were not empty.
    targets : Targets
    n_iter : int
    converged : bool
    held_out : callable or None
        Maps indices of training rows to their leave-one-out distributions.
    modes : Modes or None
        The patterns over the labels that the weights are made of. IIS has none.
    standardised : bool
        Whether `units` are the columns' standard deviations.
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
    held_out: Any = None
    modes: Any = None
    standardised: bool = False

    def predict(self, X: Any) -> np.ndarray:
        """The distributions of checked rows, of shape (n_samples, n_labels)."""
        X = X[:, self.columns] if len(self.columns) < X.shape[1] else X
        return predict_distribution(X, self.coef, self.intercept)


class Series:
    """Fits tasks on one X, which is factorised once.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,) or (n_samples, n_labels), or None
        What to choose the units of the columns by. None leaves them as they are.
    observations : Observations
    centre : bool
        Whether there is an intercept.
    """

    def __init__(
        self, X: Any, y: np.ndarray | None, observations: Observations, centre: bool
    ) -> None:
        counts, self._shares = observations.counts, observations.shares
        self._units = np.ones(X.shape[1])
        X, self._used = drop_empty_columns(X)
        self._standardised = False
        if y is None:
            spectrum = principal_axes(X, counts / counts.sum(), centre)
        else:
            spectrum, self._standardised = choose_units(X, y, counts, centre)
        self._units[self._used] = spectrum.units
        self._design = Design(X, spectrum, centre)
        # Each smoothness axis has its own basis, and so its own solutions.
        self._modes: dict[str, Modes] = {}
        self._latest: dict[str, Solution] = {}
        self._tuned: dict[tuple[str, Request], tuple[Objective, Solution]] = {}

    def fit(self, task: FitTask, start: Fit | None) -> Fit:
        targets, request, axis, _ = task
        if axis not in self._modes:
            self._modes[axis] = _modes(task)
        unit = self._design.scale**2
        unitless = request._replace(alpha=request.alpha and request.alpha / unit)
        objective, solution = self._solve(task._replace(request=unitless), start)
        coef, intercept = objective.to_features(solution.stages[-1])
        return Fit(
            coef,
            intercept,
            solution.penalty.alpha * unit if request.alpha is None else request.alpha,
            solution.penalty.smoothness,
            self._units,
            self._used,
            targets,
            solution.n_iter,
            solution.converged,
            partial(self._held_out, objective, solution),
            objective.modes.smoothest(solution.n_modes),
            self._standardised,
        )

    def _solve(self, task: FitTask, start: Fit | None) -> tuple[Objective, Solution]:
        targets, request, axis, steps = task
        if targets.kernel is None or not request.tunes:
            return self._tune(task, start)
        # The best penalties hardly depend on the width, so all take the default's.
        default = choose_kernel("auto", None, None, targets.grid)
        is_default = targets.kernel == default
        # Where only the penalties are wanted, the rough modes need not be fitted.
        smooth_only = request.smoothness is not None and not is_default
        key = axis, request._replace(smooth_only=smooth_only)
        if key not in self._tuned:
            usual = FitTask(replace(targets, kernel=default), key[1], axis, steps)
            self._tuned[key] = self._tune(usual, start)
        if is_default:
            return self._tuned[key]
        _, tuned = self._tuned[key]
        fixed = task._replace(request=request._replace(**tuned.penalty._asdict()))
        objective, solution = self._minimise(fixed, None)
        converged = solution.converged and tuned.converged
        return objective, solution._replace(converged=converged)

    def _tune(self, task: FitTask, start: Fit | None) -> tuple[Objective, Solution]:
        """Minimise; then, if little smoothing was chosen, see whether more is better.

        With noisy labels, or about as many columns as rows, tuning can settle on too
        little smoothing and too much shrinkage. The leave-one-out loss decides.
        """
        targets, request, axis, steps = task
        objective, solution = self._minimise(task, start)
        (n_modes, n_columns), found = objective.shape, solution.penalty.smoothness
        usual = usual_smoothness(len(targets.grid.labels))
        n = targets.counts.sum()
        # The fewer rows to a column, the more smoothing may be missing. With plenty,
        # shrinkage hardly matters either way.
        least = 10 if n < 2 * n_columns else 0.1 if n < 100 * (n_columns + 10) else 0
        doubtful = found < least * usual and n_modes > N_SMOOTH_MODES
        if doubtful and targets.ordered and request.smoothness is None:
            stiffer = request._replace(
                smoothness=usual * (1 if found < usual / 10 else 1e4)
            )
            other = solve(objective, stiffer, None, steps())
            solution = min(solution, other, key=partial(self._held_out_loss, objective))
            self._latest[axis] = solution
        return objective, solution

    def _minimise(self, task: FitTask, start: Fit | None) -> tuple[Objective, Solution]:
        targets, request, axis, steps = task
        objective = Objective(self._design, targets, self._modes[axis])
        if start:
            coef = start.coef[:, self._used]
            theta = objective.from_features(coef, start.intercept)
            penalty = Penalty(start.alpha / self._design.scale**2, start.smoothness)
            self._latest[axis] = resume(objective, theta, penalty)
        self._latest[axis] = solve(objective, request, self._latest.get(axis), steps())
        return objective, self._latest[axis]

    def _held_out(
        self, objective: Objective, solution: Solution, rows: np.ndarray
    ) -> np.ndarray:
        scores = self._design.times(solution.stages[-1], rows)
        fitted = softmax(objective.modes.vectors @ scores).T
        return leave_one_out(
            objective, solution.penalty, fitted, rows, self._shares[rows]
        )

    def _held_out_loss(self, objective: Objective, solution: Solution) -> float:
        rows = some_rows(objective.targets.counts)
        table, index = objective.targets.table(rows)
        logs = np.log(self._held_out(objective, solution, rows))
        return -float(objective.targets.weights[rows] @ np.vecdot(table[index], logs))


def _modes(task: FitTask) -> Modes:
    targets, request, axis, _ = task
    frequencies = None
    if axis == "quantiles":  # The labels' own frequencies serve every width.
        frequencies = replace(targets, kernel=targets.kernel and SINGLE).frequencies
    exact = request.exact or not targets.ordered
    return label_modes(targets.grid.segments, frequencies, exact)
