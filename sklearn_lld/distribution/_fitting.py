"""From a regressor's parameters to the linear layer's tasks, and back."""

import warnings
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from tqdm.auto import trange

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.decisions import check_decision
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.kernels import choose_kernel
from sklearn_lld._labels.observations import Observations, Sample, count_observations
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._labels.target_types import TargetType, target_type_of
from sklearn_lld._labels.target_types.exact import Labels
from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.validation import check_option, check_real
from sklearn_lld.distribution._linear.balance import balance_means
from sklearn_lld.distribution._linear.iis.solver import solve_iis
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.leave_one_out import some_rows
from sklearn_lld.distribution._linear.path import fit_path
from sklearn_lld.distribution._linear.series import Fit, FitTask

# The paper's number of steps, and a limit that L-BFGS does not reach on sound data.
DEFAULT_MAX_ITER = {"lbfgs": 2000, "iis": 100}
# However heavy, an observation shows only one error, so it counts as at most this many
# rows when intervals are calibrated.
MAX_CALIBRATION_WEIGHT = 5


def check_parameters(model: Any) -> Request:
    """Refuse bad parameters of an `IISLLDRegressor`; return those of its solver."""
    check_option(model.solver, "solver", tuple(DEFAULT_MAX_ITER))
    check_option(model.smoothness_axis, "smoothness_axis", ("labels", "quantiles"))
    check_decision(model.decision, model.balance)
    for name in ("fit_intercept", "warm_start"):
        check_scalar(getattr(model, name), name, (bool, np.bool_))
    if model.max_iter is not None:
        check_scalar(model.max_iter, "max_iter", Integral, min_val=1)
    penalties = _penalty(model.alpha, "alpha"), _penalty(model.smoothness, "smoothness")
    if model.solver == "iis" and (any(penalties) or model.smoothness_axis != "labels"):
        raise ValueError(
            "solver='iis' has no penalty: leave alpha, smoothness and "
            "smoothness_axis unset, or use solver='lbfgs'."
        )
    return Request(
        *penalties, check_real(model.tol, "tol", 0), exact=penalties[1] is not None
    )


class FittedRegressor(NamedTuple):
    """All that an `IISLLDRegressor` learns; its `_adopt` makes attributes of it."""

    fit: Fit
    calibration: Calibration
    scalar_target: bool
    n_effective: float

    def held_out(self, rows: np.ndarray) -> LabelDistributions:
        """The leave-one-out distributions of some training rows; IIS has none."""
        grid, (tails, max_coverage) = self.fit.targets.grid, self.calibration
        return LabelDistributions(
            self.fit.held_out(rows),
            grid.labels,
            grid.cells,
            interval_tails=tails,
            max_coverage=max_coverage,
        )


def fit_regressors(
    models: list[Any],
    sample: Sample,
    labels: ArrayLike | None,
    calibrate: bool = True,
    observations: Observations | None = None,
) -> Iterator[FittedRegressor]:
    """Yield a fit for each of `models`, which are only read.

    Parameters
    ----------
    models : list of IISLLDRegressor
        They differ only in width and penalties. Each fit starts from the one before.
    sample : Sample
        The training data.
    labels : array-like of shape (n_labels,) or None
        The grid; None infers it.
    calibrate : bool
        Whether to calibrate the intervals on leave-one-out distributions.
    observations : Observations or None
        What each row amounts to; None counts them from the sample.
    """
    first, X, y = models[0], sample.X, sample.y
    kind = target_type_of(first.target_type, y)
    observations = observations or count_observations(sample)
    n_effective = float(observations.evidence.sum())
    if _balances_means(first, y):
        grid = resolve_grid(labels, y, observations.counts, strays=True)
    else:
        grid = kind.grid(labels, y, observations.counts)
    tasks = [_task(model, kind, y, grid, observations.counts) for model in models]
    start = _warm_start(first, tasks[0].targets, X.shape[1])
    if first.solver == "iis":
        fits = iter([_fit_iis(X, tasks[0], first.fit_intercept, start)])
    else:
        points = kind.points(y) if kind.scalar else y
        fits = fit_path(X, points, observations, tasks, first.fit_intercept, start)
    for fit in fits:
        within_grid = 1 - grid.n_beyond / (observations.counts.sum() + 1)
        fitted = FittedRegressor(
            finish_fit(fit, first, X),
            Calibration(None, within_grid),
            kind.scalar,
            n_effective,
        )
        if calibrate and kind.scalar and fit.held_out:
            fitted = fitted._replace(calibration=_widen(fitted, kind, y, observations))
        yield fitted


def finish_fit(fit: Fit, model: Any, X: Any) -> Fit:
    """Warn if the solver ran out of iterations; balance the means if `model` asks."""
    if not fit.converged:
        warnings.warn(
            f"The solver did not converge in {fit.n_iter} iterations. "
            "Raise max_iter, tol or alpha.",
            ConvergenceWarning,
            stacklevel=6,
        )
    if _balances_means(model, fit.targets.y) and model.fit_intercept:
        return balance_means(fit, X)
    return fit


def _balances_means(model: Any, y: np.ndarray) -> bool:
    kind = target_type_of(model.target_type, y)
    return model.decision == "mean" and isinstance(kind, Labels)


def _widen(
    fitted: FittedRegressor, kind: TargetType, y: np.ndarray, observations: Observations
) -> Calibration:
    """Calibrate the intervals on leave-one-out distributions."""
    counts = observations.counts
    rows = some_rows(counts)
    ranks = kind.ranks(y[rows], fitted.held_out(rows))
    sizes = observations.shares[rows] * counts.sum()
    excess = np.maximum(sizes / MAX_CALIBRATION_WEIGHT, 1)
    return fitted.calibration.stretched(ranks, counts[rows] / excess)


def _penalty(value: float | str, name: str) -> float | None:
    if not isinstance(value, str):
        return check_real(value, name, 0)
    if value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number, got {value!r}.")
    return None


def _task(
    model: Any, kind: TargetType, y: np.ndarray, grid: Grid, counts: np.ndarray
) -> FitTask:
    """What the solver is to do for `model`; row i of y counts `counts[i]` times."""
    request = check_parameters(model)
    spread = model.distribution, model.sigma, model.l
    kernel = choose_kernel(*spread, grid)
    if model.solver == "iis" and kind.uncertain:
        raise ValueError(f"target_type={model.target_type!r} needs solver='lbfgs'.")
    if not kind.scalar and spread != ("auto", None, None):
        raise ValueError(
            "y already holds distributions, so distribution, sigma and l would "
            "have no effect; leave them unset."
        )
    targets = kind.targets(y, grid, kernel, counts)
    n_steps = model.max_iter or DEFAULT_MAX_ITER[model.solver]
    steps = partial(range, n_steps)
    if model.verbose:  # L-BFGS stops long before its limit, so its bar only counts.
        total = n_steps if model.solver == "iis" else np.inf
        steps = partial(trange, n_steps, desc=type(model).__name__, total=total)
    return FitTask(targets, request, model.smoothness_axis, steps)


def _warm_start(model: Any, targets: Targets, n_features: int) -> Fit | None:
    """The model's last fit, if it is to be resumed and has the right shape."""
    fitted = model.warm_start and hasattr(model, "labels_")
    shape = len(targets.grid.labels), n_features
    if not fitted or (len(model.labels_), len(model.feature_scale_)) != shape:
        return None
    # Inferred labels of a continuous y move a little with the rows, and still serve.
    if model.solver == "iis" and not np.array_equal(model.labels_, targets.grid.labels):
        return None
    penalties = model.alpha_, model.smoothness_
    return Fit(
        model.coef_,
        model.intercept_,
        *penalties,
        model.feature_scale_,
        np.arange(n_features),
        targets,
    )


def _fit_iis(X: Any, task: FitTask, fit_intercept: bool, start: Fit | None) -> Fit:
    targets, steps, d = task.targets, task.steps(), X.shape[1]
    theta = np.zeros((len(targets.grid.labels), d + 1))
    if start:
        theta = np.column_stack([start.coef, start.intercept])
    theta = solve_iis(X, targets, theta[:, : d + fit_intercept], steps)
    coef, intercept = theta[:, :d], theta[:, d:].sum(axis=1)
    return Fit(coef, intercept, 0.0, 0.0, np.ones(d), np.arange(d), targets, len(steps))
