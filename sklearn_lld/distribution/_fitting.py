"""From a regressor's parameters to the linear layer's problem, and back."""

import warnings
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from tqdm.auto import trange

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.decisions import check_decision
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.imputation import impute, uncertain_grid, uncertain_targets
from sklearn_lld._labels.kernels import choose_kernel
from sklearn_lld._labels.observations import Observations, Sample, count_observations
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._labels.targets import Targets
from sklearn_lld._labels.uncertain import UNCERTAIN_TYPES, point_labels
from sklearn_lld._utils.validation import check_option, check_real
from sklearn_lld.distribution._linear.iis.solver import solve_iis
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.leave_one_out import some_rows
from sklearn_lld.distribution._linear.path import fit_path
from sklearn_lld.distribution._linear.series import Fit, Problem

# The paper's number of steps, and a limit that L-BFGS does not reach on sound data.
DEFAULT_MAX_ITER = {"lbfgs": 2000, "iis": 100}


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
    if model.solver == "iis" and model.target_type in UNCERTAIN_TYPES:
        raise ValueError(f"target_type={model.target_type!r} needs solver='lbfgs'.")
    return Request(
        *penalties, check_real(model.tol, "tol", 0), exact=penalties[1] is not None
    )


def fit_regressors(
    models: list[Any], sample: Sample, labels: ArrayLike | None, calibrate: bool = True
) -> Iterator[Any]:
    """Fit regressors that differ only in width and penalties, and yield each."""
    first, (X, y, *_) = models[0], sample
    observations = count_observations(sample)
    counts, uncertain = observations.counts, first.target_type in UNCERTAIN_TYPES
    grid = make_grid(labels, y, first.target_type, counts)
    problems = [_problem(model, y, grid, counts) for model in models]
    start = _warm_start(first, problems[0].targets, X.shape[1])
    if first.solver == "iis":
        fits = iter([_fit_iis(X, problems[0], first.fit_intercept, start)])
    else:
        points = point_labels(y, first.target_type) if uncertain else y
        fits = fit_path(X, points, observations, problems, first.fit_intercept, start)
    for model, fit in zip(models, fits, strict=True):
        if not fit.converged:
            warnings.warn(
                f"The solver did not converge in {fit.n_iter} iterations. "
                "Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )
        model._coef, model.intercept_, model.alpha_, model.smoothness_ = fit[:4]
        model._columns = fit.columns
        model.feature_scale_, model.n_features_in_ = fit.units, X.shape[1]
        model.labels_, model.cells_ = grid.labels, grid.cells
        model.n_iter_, model.scalar_target_ = fit.n_iter, y.ndim == 1 or uncertain
        # Without the floor, `balance` would let labels that have no data win.
        model.label_frequencies_ = np.maximum(fit.targets.frequencies, 1 / counts.sum())
        errors = getattr(fit.targets, "rater_errors", None)
        model.rater_bias_, model.rater_std_ = (None, None) if errors is None else errors
        calibration = Calibration(None, 1 - grid.n_beyond / (counts.sum() + 1))
        if calibrate and model.scalar_target_ and fit.held_out:
            calibration = _widen(calibration, fit, y, first.target_type, observations)
        model.interval_tails_, model.max_coverage_ = calibration
        yield model


def make_grid(
    labels: ArrayLike | None, y: np.ndarray, target_type: str, counts: np.ndarray
) -> Grid:
    """The grid for a checked y of any type."""
    if target_type in UNCERTAIN_TYPES:
        return uncertain_grid(labels, y, target_type, counts)
    return (
        resolve_grid(labels, y, counts) if y.ndim == 1 else Grid.of(np.asarray(labels))
    )


def _widen(
    calibration: Calibration,
    fit: Fit,
    y: np.ndarray,
    target_type: str,
    observations: Observations,
) -> Calibration:
    """Calibrate the intervals on leave-one-out distributions."""
    counts, grid = observations.counts, fit.targets.grid
    rows = some_rows(counts)
    held_out, truth = fit.held_out(rows), y[rows]
    if target_type in UNCERTAIN_TYPES:
        truth = impute(truth, target_type, grid, held_out)
    # However heavy, an observation shows only one error; it may count as five rows.
    excess = np.maximum(observations.shares[rows] * counts.sum() / 5, 1)
    return calibration.stretched(held_out, grid.cells, truth, counts[rows] / excess)


def _penalty(value: float | str, name: str) -> float | None:
    if not isinstance(value, str):
        return check_real(value, name, 0)
    if value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number, got {value!r}.")
    return None


def _problem(model: Any, y: np.ndarray, grid: Grid, counts: np.ndarray) -> Problem:
    request = check_parameters(model)
    spread = model.distribution, model.sigma, model.l
    kernel = choose_kernel(*spread, grid)
    if model.target_type in UNCERTAIN_TYPES:
        targets: Targets = uncertain_targets(y, model.target_type, grid, kernel, counts)
    elif y.ndim == 2 and spread != ("auto", None, None):
        raise ValueError(
            "y already holds distributions, so distribution, sigma and l would "
            "have no effect; leave them unset."
        )
    else:
        targets = Targets(y, grid, kernel if y.ndim == 1 else None, counts)
    n_steps = model.max_iter or DEFAULT_MAX_ITER[model.solver]
    steps = partial(range, n_steps)
    if model.verbose:  # L-BFGS stops long before its limit, so its bar only counts.
        total = n_steps if model.solver == "iis" else np.inf
        steps = partial(trange, n_steps, desc=type(model).__name__, total=total)
    return Problem(targets, request, model.smoothness_axis, steps)


def _warm_start(model: Any, targets: Targets, n_features: int) -> Fit | None:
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


def _fit_iis(X: Any, problem: Problem, fit_intercept: bool, start: Fit | None) -> Fit:
    targets, steps, d = problem.targets, problem.steps(), X.shape[1]
    theta = np.zeros((len(targets.grid.labels), d + 1))
    if start:
        theta = np.column_stack([start.coef, start.intercept])
    theta = solve_iis(X, targets, theta[:, : d + fit_intercept], steps)
    coef, intercept = theta[:, :d], theta[:, d:].sum(axis=1)
    return Fit(coef, intercept, 0.0, 0.0, np.ones(d), np.arange(d), targets, len(steps))
