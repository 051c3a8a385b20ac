"""Fit a stack: folds, regressors, features, and then the models of the distribution."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length, indexable

from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.observations import Sample, count_observations
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._labels.target_types import TargetType
from sklearn_lld._tables.encoding import Encoder
from sklearn_lld._tables.frames import read_frame
from sklearn_lld._tables.schema import Schema
from sklearn_lld._utils.folds import plain_groups
from sklearn_lld._utils.routing import fit_with
from sklearn_lld._utils.unwrap import final_model
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.drift import LabelRange
from sklearn_lld.distribution._stacking.features import FeatureMap, Features, Outputs
from sklearn_lld.distribution._stacking.folds import (
    TEST,
    Folds,
    fingerprints,
    make_folds,
    without_gaps,
)
from sklearn_lld.distribution._stacking.judged import ENOUGH_ROWS, Judged
from sklearn_lld.distribution._stacking.learners.ensemble import TrainingSet
from sklearn_lld.distribution._stacking.members import RawData, fit_members
from sklearn_lld.distribution._stacking.pool.pool import Pool
from sklearn_lld.distribution._stacking.pool.race import Contest
from sklearn_lld.distribution._stacking.recurring import Recurring
from sklearn_lld.distribution._stacking.scale import LabelScale
from sklearn_lld.distribution._stacking.state import StackState, TableState
from sklearn_lld.distribution._stacking.table import TableRegressors, Training


class Task(NamedTuple):
    """A stack's checked parameters and data.

    Attributes
    ----------
    X, groups, cv
        As the user gave them.
    y, points, weights : ndarray
        The target; one number for each row of it; the rows' weights.
    kind : TargetType
    estimators : dict
        Empty for the default regressors.
    final : estimator
        Unfitted, and the stack's own to fit.
    is_final_given : bool
        Whether the user chose it, so that it alone makes the distributions.
    rng : Generator
    run : callable
        `run_jobs`, with its options.
    """

    X: Any
    groups: Any
    cv: Any
    y: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    kind: TargetType
    estimators: dict[str, Any]
    final: Any
    is_final_given: bool
    rng: np.random.Generator
    run: Callable

    @property
    def is_exact(self) -> bool:
        return self.kind.scalar and not self.kind.uncertain


class FittedStack(NamedTuple):
    """All that a stack learns, beside the final estimator, which is fitted in place."""

    members: dict[str, list]
    state: StackState
    calibration: Calibration
    n_effective: float


class CrossFit(NamedTuple):
    """Fitted regressors of either kind, and what they gave for the held-out rows."""

    folds: Folds
    judged: Judged
    scale: LabelScale
    outputs: Outputs
    sources: np.ndarray  # This and the next are arguments of `FeatureMap.learn`.
    passed: np.ndarray
    members: dict[str, list]
    table: TableState | None = None
    contest: Contest | None = None


def fit_stack(task: Task) -> FittedStack:
    fit = _fit_members(task) if task.estimators else _fit_table(task)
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
    tails, limit = (
        getattr(model, "interval_tails_", None),
        getattr(model, "max_coverage_", 1.0),
    )
    # Rows that count for less in the fit still show where the labels end.
    limit = 1 - (1 - limit) * (judged.counts.sum() + 1) / (fit.judged.counts.sum() + 1)
    calibration = Calibration(tails, limit)
    if task.is_exact and forward and _may_outgrow(model, task, folds):
        pool, calibration = Pool.of_residual(features, y, judged, limit)
    elif task.is_exact and held_out is not None:
        held_out = replace(held_out, max_coverage=limit)
        pool, calibration = Pool.learn(features, y, judged, held_out, fit.contest)
    label_range = None
    if task.is_exact and not forward:
        # The first of the default regressors is the plane.
        scores = fit.scale.to_scores(task.points[folds.rows])
        straight = fit.outputs.predictions[:, 0]
        label_range = LabelRange.learn(scores, straight, features.shift)
    state = StackState(fit.table, feature_map, pool, label_range)
    return FittedStack(fit.members, state, calibration, float(folds.counts.sum()))


def _may_outgrow(model: Any, task: Task, folds: Folds) -> bool:
    """Whether later labels may leave the grid of the final estimator."""
    if getattr(model, "labels", None) is not None:
        return False
    # A scale, such as ratings, is taken to be complete if the last fold kept to it.
    earlier, last = (task.points[folds.rows[rows]] for rows in folds.splits[-1])
    grew = last.min() < earlier.min() or last.max() > earlier.max()
    return bool(grew or np.ptp(getattr(model, "cells_", [[0]]), axis=1).any())


def _fit_members(task: Task) -> CrossFit:
    (X,) = indexable(task.X)
    folds = _split(task._replace(X=X), *fingerprints(X))
    scale = _learn_scale(task, folds)
    groups = None if task.groups is None else plain_groups(task.groups)
    data = RawData(X, task.points, groups, bool(np.any(task.weights != 1)))
    members, outputs = fit_members(
        task.estimators, data, folds, scale, task.rng, task.run
    )
    each = np.arange(len(members))
    return CrossFit(folds, Judged.of(folds), scale, outputs, each, each, members)


def _fit_table(task: Task) -> CrossFit:
    frame = read_frame(task.X)
    schema = Schema.learn(frame)
    values = schema.convert(frame)
    marks = without_gaps(values.measures)
    if values.texts or not marks.shape[1]:
        codes = [own.rows for own in values.texts] or [np.zeros(frame.n_rows)]
        marks = np.column_stack([marks, *codes])
    folds = _split(task, marks, len(values.texts)).merged()
    values = values.take(folds.rows)
    # In time order, the groups may well be years, which go on.
    unordered = task.groups is not None and not folds.look_forward
    groups = plain_groups(task.groups)[folds.rows] if unordered else None
    tested_in = np.argmax(folds.roles == TEST, axis=1)
    encoder = Encoder.learn(values, schema.is_time, tested_in, groups)
    table, y = encoder.encode(values), task.points[folds.rows].astype(float)
    del marks, values  # Each may be as large as X.

    if task.cv is None and task.groups is None and not task.is_final_given:
        n_needed = np.ceil(ENOUGH_ROWS * folds.roles.shape[1] / len(y))
        folds = folds._replace(roles=folds.roles[:, : max(int(n_needed), 2)])
    judged = Judged.of(folds)
    judged = judged if task.is_final_given else judged.thinned(y)
    scale, data = (
        _learn_scale(task, folds),
        TrainingSet(table, y, folds.counts, encoder.n_codes),
    )
    training = Training(data, scale, encoder, _order(task, folds), folds.look_forward)
    regressors, outputs = TableRegressors.cross_fit(
        training, folds, judged, task.rng, task.run
    )
    scores = scale.to_scores(y[judged.places])
    passed = regressors.choose_passed(
        outputs, scores, judged.counts, table.numbers.shape[1]
    )

    recurring = Recurring.learn(table, y, folds.counts, folds.excess * task.is_exact)
    ends = table.numbers.min(axis=0), table.numbers.max(axis=0)
    state = TableState(schema, encoder, regressors, recurring, *ends)
    labels = getattr(task.final, "labels", None)
    contest = Contest(training, folds, labels, regressors.basis.numbers, task.rng)
    sources = regressors.basis.sources
    return CrossFit(folds, judged, scale, outputs, sources, passed, {}, state, contest)


def _split(task: Task, marks: Any, n_categories: int) -> Folds:
    """`marks` has equal rows where X has; its last `n_categories` columns are codes."""
    check_consistent_length(marks, task.y)
    sample = Sample.of(marks, task.y, task.weights)
    observations = count_observations(sample, n_categories)
    folds = make_folds(task.cv, task.X, task.points, task.groups, sample, observations)
    if not task.is_exact:
        return folds
    # A stray label, for which the grid has no place, would only mislead the regressors.
    y = task.y[folds.rows]
    labels = resolve_grid(None, y, folds.counts).labels
    strays = (y < labels[0]) | (y > labels[-1])
    return folds.without(strays, still_tested=task.is_final_given)


def _learn_scale(task: Task, folds: Folds) -> LabelScale:
    learn = LabelScale.straight if folds.look_forward else LabelScale.learn
    return learn(task.points[folds.rows].astype(float), folds.counts)


def _order(task: Task, folds: Folds) -> np.ndarray:
    """See `Training.order`."""
    if folds.look_forward:
        return folds.rows
    if task.groups is None:
        return task.rng.permutation(len(folds.rows))
    # Numbered by their first rows, since their names must not matter.
    groups = plain_groups(task.groups)[folds.rows]
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return task.rng.permutation(len(codes))[first[codes]]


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
