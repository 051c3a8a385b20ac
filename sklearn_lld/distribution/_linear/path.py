"""The way into the linear layer: a path of fits to related problems on one X."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_lld._labels.imputation import N_ROUNDS, UncertainTargets
from sklearn_lld._labels.observations import Observations
from sklearn_lld.distribution._linear.series import Fit, Problem, Series
from sklearn_lld.distribution._linear.softmax import softmax


def fit_path(
    X: Any,
    y: np.ndarray,
    observations: Observations,
    problems: list[Problem],
    fit_intercept: bool,
    start: Fit | None = None,
) -> Iterator[Fit]:
    """Solve problems that share a grid, in order; y holds labels or distributions."""
    series: dict[bool, Series] = {}
    for problem in problems:
        # A given alpha is in the units of X, so the columns must stay as they are.
        tuned = problem.request.alpha is None
        if tuned not in series:
            series[tuned] = Series(X, y if tuned else None, observations, fit_intercept)
        fit = series[tuned].fit(problem, start)
        if isinstance(problem.targets, UncertainTargets):
            fit = _maximise_likelihood(series[tuned], problem, fit)
        yield fit


def _maximise_likelihood(series: Series, problem: Problem, fit: Fit) -> Fit:
    """Alternate between imputing uncertain labels and fitting them."""
    targets: Any = problem.targets
    rows = np.arange(len(targets.y))
    for _ in range(N_ROUNDS):
        # A prior that had seen the row's own target would only confirm it.
        targets = targets.given(fit.held_out(rows))
        fit = series.fit(problem._replace(targets=targets), None)
    held_out = fit.held_out(rows)
    power, shift = targets.best_power(held_out)
    held_out = softmax(power * np.log(held_out.T) + shift[:, None]).T
    return fit._replace(
        coef=power * fit.coef,
        intercept=power * fit.intercept + shift,
        held_out=held_out.__getitem__,
    )
