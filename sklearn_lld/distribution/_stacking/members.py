"""Cross-fit a user's own regressors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.routing import fit_with
from sklearn_lld._utils.seeding import seeded
from sklearn_lld._utils.validation import check_vector
from sklearn_lld.distribution._stacking.features import Outputs
from sklearn_lld.distribution._stacking.folds import Folds
from sklearn_lld.distribution._stacking.learners.basis import squash
from sklearn_lld.distribution._stacking.scale import LabelScale


class RawData(NamedTuple):
    """X as it came; y and `groups`, which may be None, have one entry a row of X."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    is_weighted: bool


def fit_members(
    estimators: dict[str, Any],
    data: RawData,
    folds: Folds,
    scale: LabelScale,
    rng: np.random.Generator,
    run: Callable,
) -> tuple[dict[str, list], Outputs]:
    """Each name's fitted regressors, and their outputs for the test rows by fold."""
    splits = [(folds.take(train), folds.rows[test]) for train, test in folds.splits]
    n_tested = sum(len(test) for _, test in splits)
    # In time order the folds only measure errors, and one more fit takes all rows.
    if forward := folds.look_forward:
        splits.append((folds, folds.rows[:1]))
    jobs = [(seeded(e, rng), *split) for e in estimators.values() for split in splits]
    models, predicted = zip(*run(_fit_fold, data, jobs), strict=True)
    n_fits, first_kept = len(splits), -1 if forward else 0
    fitted = {
        name: list(models[i * n_fits : (i + 1) * n_fits][first_kept:])
        for i, name in enumerate(estimators)
    }
    predictions = np.concatenate(predicted).reshape(len(fitted), -1).T[:n_tested]
    return fitted, _outputs(scale.to_scores(predictions))


def predict_members(fitted: dict[str, list], X: Any) -> np.ndarray:
    """Shape (n_names, n_folds, n_rows)."""
    return np.array([[_predict(model, X) for model in own] for own in fitted.values()])


def member_outputs(predictions: np.ndarray, scale: LabelScale) -> Outputs:
    """From what `predict_members` gives, by the mean of the folds' models."""
    return _outputs(scale.to_scores(predictions).mean(axis=1).T)


def _outputs(predictions: np.ndarray) -> Outputs:
    # Each prediction may also tell of the spread, as those of two quantiles do.
    return Outputs(predictions, squash(predictions))


def _fit_fold(data: RawData, job: tuple) -> tuple[Any, np.ndarray]:
    estimator, train, test = job
    rows, weights = train.rows, train.weights
    # `Folds` merges equal draws into one weighted row, but a regressor that was given
    # no weights may take none.
    if not data.is_weighted:
        rows, weights = rows.repeat(weights.round().astype(int)), None
    groups = None if data.groups is None else data.groups[rows]
    fit_with(estimator, take_rows(data.X, rows), data.y[rows], weights, groups)
    return estimator, _predict(estimator, take_rows(data.X, test))


def _predict(estimator: Any, X: Any) -> np.ndarray:
    name = f"The prediction of {type(estimator).__name__}"
    return check_vector(estimator.predict(X), name)
