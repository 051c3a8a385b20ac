"""Cross-fit a user's own regressors, and make features of their output."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.routing import fit_with
from sklearn_lld._utils.seeding import seeded
from sklearn_lld._utils.validation import check_vector
from sklearn_lld.distribution._stacking.blend import (
    learn_blend,
    locate,
    make_features,
    to_scores,
)
from sklearn_lld.distribution._stacking.folds import Folds


class Problem(NamedTuple):
    """X as it came; the others have one entry for each of `rows`, or are None."""

    X: Any
    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None


def fit_members(
    estimators: dict[str, Any],
    problem: Problem,
    folds: Folds,
    scale: dict,
    rng: np.random.Generator,
    run: Callable,
) -> tuple[dict[str, list], dict, np.ndarray]:
    """Each name's fitted regressors, the blend, and the test rows' features."""
    splits, k = folds.splits, len(folds.splits)
    jobs = [(seeded(e, rng), *split) for e in estimators.values() for split in splits]
    models, predicted = zip(*run(_fit_fold, problem, jobs), strict=True)
    fitted = {name: list(models[i * k :][:k]) for i, name in enumerate(estimators)}
    predictions = to_scores(np.concatenate(predicted).reshape(len(fitted), -1).T, scale)
    tested = np.concatenate([test for _, test in splits])
    scores = to_scores(problem.y[tested].astype(float), scale)
    blend = learn_blend(predictions, scores, folds.counts[tested])
    return fitted, {"scale": scale, "blend": blend}, _features(blend, predictions)


def member_features(fitted: dict[str, list], state: dict, X: Any) -> np.ndarray:
    """The features of new rows, from the mean of the folds' models."""
    predictions = [[_predict(model, X) for model in own] for own in fitted.values()]
    scores = to_scores(np.array(predictions), state["scale"])
    return _features(state["blend"], scores.mean(axis=1).T)


def _fit_fold(problem: Problem, job: tuple) -> tuple[Any, np.ndarray]:
    (X, rows, *columns), (estimator, train, test) = problem, job
    y, weights, groups = (None if c is None else c[train] for c in columns)
    fit_with(estimator, take_rows(X, rows[train]), y, weights, groups)
    return estimator, _predict(estimator, take_rows(X, rows[test]))


def _predict(estimator: Any, X: Any) -> np.ndarray:
    name = f"The prediction of {type(estimator).__name__}"
    return check_vector(estimator.predict(X), name)


def _features(blend: dict, predictions: np.ndarray) -> np.ndarray:
    # Each prediction may also tell of the spread, as those of two quantiles do.
    location, curves = locate(predictions, blend)
    return make_features(location, curves, np.ones(len(location)), predictions)
