"""From a regressor's parameters to the linear layer's problem, and back."""

import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from tqdm.auto import trange

from sklearn_lld._labels.decisions import check_decision
from sklearn_lld._labels.grid import (
    check_label_count,
    check_labels,
    check_width,
    resolve_labels,
)
from sklearn_lld._labels.kernels import choose_kernel
from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.validation import check_option, check_real
from sklearn_lld.distribution._linear.iis.solver import solve_iis
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.path import Fit, Problem, fit_path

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
    return Request(*penalties, check_real(model.tol, "tol", 0))


def fit_regressors(
    models: list[Any], X: Any, y: np.ndarray, counts: np.ndarray
) -> Iterator[Any]:
    """Fit regressors that differ in width and penalties to checked data; yield each."""
    first = models[0]
    problems = [_problem(model, y, counts) for model in models]
    start = _warm_start(first, problems[0].targets.labels, X.shape[1])
    if first.solver == "iis":
        fits = iter([_fit_iis(X, problems[0], first.fit_intercept, start)])
    else:
        fits = fit_path(X, problems, first.fit_intercept, start)
    for model, (targets, *_), fit in zip(models, problems, fits, strict=True):
        if not fit.converged:
            warnings.warn(
                f"The solver did not converge in {fit.n_iter} iterations. "
                "Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )
        model.coef_, model.intercept_, model.alpha_, model.smoothness_ = fit[:4]
        model.n_iter_, model.n_features_in_ = fit.n_iter, X.shape[1]
        model.labels_, model.scalar_target_ = targets.labels, y.ndim == 1
        # Without the floor, `balance` would let labels that have no data win.
        model.label_frequencies_ = np.maximum(targets.frequencies, 1 / counts.sum())
        yield model


def _penalty(value: float | str, name: str) -> float | None:
    if not isinstance(value, str):
        return check_real(value, name, 0)
    if value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number, got {value!r}.")
    return None


def _problem(model: Any, y: np.ndarray, counts: np.ndarray) -> Problem:
    request = check_parameters(model)
    if y.ndim == 1:
        labels = resolve_labels(model.labels, y, counts)
        kernel = choose_kernel(model.distribution, model.sigma, model.l, labels)
    elif (model.distribution, model.sigma, model.l) != ("auto", None, None):
        raise ValueError(
            "y already holds distributions, so distribution, sigma and l would "
            "have no effect; leave them unset."
        )
    else:
        check_label_count(y.shape[1])
        given = range(y.shape[1]) if model.labels is None else model.labels
        labels, kernel = check_labels(given), None
        check_width(y, labels, "y")
    steps = range(model.max_iter or DEFAULT_MAX_ITER[model.solver])
    if model.verbose:  # L-BFGS stops long before its limit, so its bar only counts.
        total = len(steps) if model.solver == "iis" else np.inf
        steps = trange(len(steps), desc=type(model).__name__, total=total)
    targets = Targets(y, labels, kernel, counts)
    return Problem(targets, request, model.smoothness_axis, steps)


def _warm_start(model: Any, labels: np.ndarray, n_features: int) -> Fit | None:
    fitted = model.warm_start and hasattr(model, "coef_")
    if (
        fitted
        and model.coef_.shape[1] == n_features
        and np.array_equal(model.labels_, labels)
    ):
        return Fit(model.coef_, model.intercept_, model.alpha_, model.smoothness_)
    return None


def _fit_iis(X: Any, problem: Problem, fit_intercept: bool, start: Fit | None) -> Fit:
    d = X.shape[1]
    theta = np.zeros((len(problem.targets.labels), d + 1))
    if start:
        theta = np.column_stack([start.coef, start.intercept])
    theta = solve_iis(X, problem.targets, theta[:, : d + fit_intercept], problem.steps)
    return Fit(theta[:, :d], theta[:, d:].sum(axis=1), n_iter=len(problem.steps))
