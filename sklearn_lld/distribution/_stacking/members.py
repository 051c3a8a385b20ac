"""Cross-fit a user's own regressors, and make features of their output."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.unwrap import is_search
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


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A clone, with a seed wherever it has none."""
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    seeds = {name: int(rng.integers(2**31 - 1)) for name in unset}
    return clone(estimator).set_params(**seeds) if seeds else clone(estimator)


def fit_with(estimator: Any, X: Any, y: Any, weights: Any, groups: Any) -> Any:
    """Fit, handing the weights and groups to every part that takes them."""
    params: dict[str, Any] = {}
    if groups is not None:
        params |= dict.fromkeys(_arguments(estimator, "groups"), groups)
    if weights is not None:
        # If nothing declares them, the estimator's own error says so.
        names = _arguments(estimator, "sample_weight") or ["sample_weight"]
        params |= dict.fromkeys(names, weights)
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **params)


def _arguments(estimator: Any, name: str) -> list[str]:
    """The arguments of `fit` that carry `name`, without metadata routing."""
    if isinstance(estimator, Pipeline):
        # A weighted scaler is no substitute for a weighted model.
        steps = estimator.steps if name == "groups" else estimator.steps[-1:]
        return [f"{step}__{a}" for step, part in steps for a in _arguments(part, name)]
    if isinstance(estimator, TransformedTargetRegressor):
        return _arguments(estimator.regressor, name)
    if hasattr(estimator, "fit") and has_fit_parameter(estimator, name):
        return [name]
    if not is_search(estimator):
        return []
    splits_by = get_routing_for_object(estimator.cv).consumes("split", [name])
    inner = _arguments(estimator.estimator, name)
    # A search keeps the plain name `groups` for its splitter.
    return [*splits_by, *(argument for argument in inner if argument != "groups")]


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
