"""The first half of a fit: split the rows, and fit the regressors on each fold."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length, indexable

from sklearn_lld._labels.observations import Sample, count_observations
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._tables.encoding import Encoder
from sklearn_lld._tables.frames import read_frame
from sklearn_lld._tables.schema import Schema
from sklearn_lld._utils.blocks import hash_rows
from sklearn_lld._utils.folds import plain_groups
from sklearn_lld.distribution._stacking.features import Outputs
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
from sklearn_lld.distribution._stacking.pool.race import Contest
from sklearn_lld.distribution._stacking.recurring import Recurring
from sklearn_lld.distribution._stacking.scale import LabelScale
from sklearn_lld.distribution._stacking.state import TableState
from sklearn_lld.distribution._stacking.table import TableRegressors, Training
from sklearn_lld.distribution._stacking.task import Task


class CrossFit(NamedTuple):
    """Fitted regressors of either kind, and what they gave for the held-out rows."""

    folds: Folds
    judged: Judged
    scale: LabelScale
    outputs: Outputs
    sources: np.ndarray  # This and the next are arguments of `FeatureMap.learn`.
    passed: np.ndarray
    members: dict[str, list]
    recurring: Recurring
    table: TableState | None = None
    contest: Contest | None = None


def cross_fit(task: Task) -> CrossFit:
    return _fit_members(task) if task.estimators else _fit_table(task)


def _fit_members(task: Task) -> CrossFit:
    (X,) = indexable(task.X)
    marks, n_categories = fingerprints(X)
    folds = _split(task._replace(X=X), marks, n_categories)
    scale = _learn_scale(task, folds)
    groups = None if task.groups is None else plain_groups(task.groups)
    data = RawData(X, task.points, groups, bool(np.any(task.weights != 1)))
    members, outputs = fit_members(
        task.estimators, data, folds, scale, task.rng, task.run
    )
    each = np.arange(len(members))
    y, judged = task.points[folds.rows], Judged.of(folds)
    recurring = Recurring.learn(lambda: hash_rows(marks)[folds.rows], y, folds)
    return CrossFit(folds, judged, scale, outputs, each, each, members, recurring)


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
    y = task.points[folds.rows].astype(float)
    encoder = Encoder.learn(values, schema.is_time, y, tested_in, groups)
    table = encoder.encode(values)
    del marks, values  # Each may be as large as X.

    folds, judged = _enough_held_out(task, folds, y)
    scale = _learn_scale(task, folds)
    data = TrainingSet(table, y, folds.counts, encoder.n_codes)
    training = Training(data, scale, encoder, _order(task, folds), folds.look_forward)
    regressors, outputs = TableRegressors.cross_fit(
        training, folds, judged, task.rng, task.run
    )
    scores = scale.to_scores(y[judged.places])
    passed = regressors.choose_passed(
        outputs, scores, judged.counts, table.numbers.shape[1]
    )

    recurring = Recurring.learn(table.hashes, y, folds)
    ends = table.numbers.min(axis=0), table.numbers.max(axis=0)
    state = TableState(schema, encoder, regressors, *ends)
    labels = getattr(task.final, "labels", None)
    contest = Contest(training, folds, labels, regressors.basis.numbers, task.rng)
    sources = regressors.basis.sources
    return CrossFit(
        folds, judged, scale, outputs, sources, passed, {}, recurring, state, contest
    )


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
    labels = resolve_grid(None, y, folds.counts + folds.excess).labels
    strays = (y < labels[0]) | (y > labels[-1])
    return folds.without(strays, still_tested=task.is_final_given)


def _enough_held_out(task: Task, folds: Folds, y: np.ndarray) -> tuple[Folds, Judged]:
    """Spare a large table the folds and held-out rows that it does not need."""
    if task.is_final_given:  # It may need every label, as a mean does.
        return folds, Judged.of(folds)
    if task.cv is None and task.groups is None:
        n_needed = np.ceil(ENOUGH_ROWS * folds.roles.shape[1] / len(y))
        folds = folds._replace(roles=folds.roles[:, : max(int(n_needed), 2)])
    return folds, Judged.of(folds).thinned(y)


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
