"""Fit a stack: cross-fit the regressors, then learn the distribution from them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.cells import is_scale
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._utils.folds import plain_groups
from sklearn_lld._utils.routing import fit_with
from sklearn_lld._utils.unwrap import final_model
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.cross_fit import cross_fit
from sklearn_lld.distribution._stacking.drift import LabelRange
from sklearn_lld.distribution._stacking.features import FeatureMap, Features
from sklearn_lld.distribution._stacking.folds import (
    Folds,
)
from sklearn_lld.distribution._stacking.judged import Judged
from sklearn_lld.distribution._stacking.pool.pool import Pool
from sklearn_lld.distribution._stacking.state import StackState
from sklearn_lld.distribution._stacking.task import Task


class FittedStack(NamedTuple):
    """All that a stack learns, beside the final estimator, which is fitted in place."""

    members: dict[str, list]
    state: StackState
    calibration: Calibration
    n_effective: float


def fit_stack(task: Task) -> FittedStack:
    fit = cross_fit(task)
    folds, judged, forward = fit.folds, fit.judged, fit.folds.look_forward
    rows = folds.rows[judged.places]
    y = task.points[rows].astype(float)
    feature_map, features = FeatureMap.learn(
        fit.outputs, y, judged, fit.scale, fit.sources, fit.passed, forward
    )
    if task.groups is not None and not task.is_final_given:
        errors = np.tanh((y - features.shift) / (2 * features.scale))
        judged = judged.discounted(errors, plain_groups(task.groups)[rows])
    held_out = _fit_final(task, features, folds, judged)
    model, pool = final_model(task.final), None
    tails = getattr(model, "interval_tails_", None)
    limit = getattr(model, "max_coverage_", 1.0)
    # Rows that count for less in the fit still show where the labels end.
    n_seen = (folds if forward else fit.judged).counts.sum()
    limit = 1 - (1 - limit) * (judged.counts.sum() + 1) / (n_seen + 1)
    calibration = Calibration(tails, limit)
    if task.is_exact and forward and _may_outgrow(model, task, folds):
        pool, calibration = Pool.of_residual(features, y, judged, limit)
    elif held_out is not None:
        held_out = replace(held_out, max_coverage=limit)
        pool, calibration = Pool.learn(features, y, judged, held_out, fit.contest)
    label_range = None
    if task.is_exact and not forward:
        scores = fit.scale.to_scores(task.points[folds.rows])
        # The first of the default regressors is the plane.
        straight = fit.outputs.predictions[:, 0]
        blended = fit.scale.to_scores(features.shift)
        label_range = LabelRange.learn(
            scores, straight, blended, feature_map.typical_error
        )
    labels = getattr(model, "labels", None)
    recurring = fit.recurring.on_grid(labels) if task.is_exact else None
    state = StackState(fit.table, feature_map, pool, label_range, recurring)
    return FittedStack(fit.members, state, calibration, float(folds.counts.sum()))


def _may_outgrow(model: Any, task: Task, folds: Folds) -> bool:
    """Whether later labels may leave the grid of the final estimator."""
    if getattr(model, "labels", None) is not None:
        return False
    # A scale, such as ratings, is taken to be complete if the last fold kept to it.
    earlier, last = (task.points[folds.rows[rows]] for rows in folds.splits[-1])
    grew = last.min() < earlier.min() or last.max() > earlier.max()
    return bool(grew or not is_scale(getattr(model, "cells_", np.zeros((1, 2)))))


def _fit_final(
    task: Task, features: Features, folds: Folds, judged: Judged
) -> LabelDistributions | None:
    """Fit the final estimator; return its held-out predictions if it is pooled."""
    rows = folds.rows[judged.places]
    X, y = features.of_label, task.y[rows]
    if type(task.final) is not IISLLDRegressor:
        weights = folds.weights[judged.places]
        groups = None if task.groups is None else plain_groups(task.groups)[rows]
        fit_with(task.final, X, y, weights if np.any(weights != 1) else None, groups)
        return None
    pooled = task.is_exact and not task.is_final_given
    fitted = task.final._fit(X, y, None, judged.observations, calibrate=not pooled)
    return fitted.held_out(judged.weighing_rows) if pooled else None
