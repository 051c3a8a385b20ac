"""The way into the linear layer: a path of fits to related tasks on one X."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_lld._labels.imputation import N_ROUNDS, UncertainTargets
from sklearn_lld._labels.observations import Observations
from sklearn_lld.distribution._linear.series import Fit, FitTask, Series
from sklearn_lld.distribution._linear.softmax import softmax
from sklearn_lld.distribution._linear.tuning import usual_smoothness

# Uncertain labels are imputed by fits with this many times the usual smoothness.
STIFFNESS = 30


def fit_path(
    X: Any,
    y: np.ndarray,
    observations: Observations,
    tasks: list[FitTask],
    fit_intercept: bool,
    start: Fit | None = None,
) -> Iterator[Fit]:
    """Solve tasks that share a grid, in order.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,) or (n_samples, n_labels)
        Labels or distributions, which serve only to choose the units of X.
    observations : Observations
        What each row amounts to.
    tasks : list of FitTask
        Each starts from the solution of the one before.
    fit_intercept : bool
    start : Fit or None
        A user's earlier fit to start from.
    """
    series: dict[bool, Series] = {}
    for task in tasks:
        # A given alpha is in the units of X, so the columns must stay as they are.
        tuned = task.request.alpha is None
        if tuned not in series:
            series[tuned] = Series(X, y if tuned else None, observations, fit_intercept)
        if isinstance(task.targets, UncertainTargets):
            yield _maximise_likelihood(series[tuned], task, task.targets, start)
        else:
            yield series[tuned].fit(task, start)


def _maximise_likelihood(
    series: Series, task: FitTask, targets: UncertainTargets, start: Fit | None
) -> Fit:
    """Alternate between imputing uncertain labels and fitting them."""
    rows, stiff = np.arange(len(targets.y)), task.request
    # Tuned on the first targets, the weights would be flat within each band of labels,
    # and no later round could tell where in its band a row lies.
    if stiff.smoothness is None:
        usual = usual_smoothness(len(targets.grid.labels))
        stiff = stiff._replace(smoothness=STIFFNESS * usual)
    for _ in range(N_ROUNDS):
        fit = series.fit(task._replace(targets=targets, request=stiff), start)
        # A prior that had seen the row's own target would only confirm it.
        targets, start = targets.given(fit.held_out(rows)), None
    fit = series.fit(task._replace(targets=targets), None)
    held_out = fit.held_out(rows)
    power, shift = targets.best_power(held_out)
    held_out = softmax(power * np.log(held_out.T) + shift[:, None]).T
    return fit._replace(
        coef=power * fit.coef,
        intercept=power * fit.intercept + shift,
        held_out=held_out.__getitem__,
    )
