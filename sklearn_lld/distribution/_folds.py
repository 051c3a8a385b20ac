"""Score the candidates of a search on one fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.observations import Sample
from sklearn_lld._labels.predictor import within_known_range
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._fitting import fit_regressors
from sklearn_lld.distribution._regressor import IISLLDRegressor


class Search(NamedTuple):
    """The arguments of each candidate, a scorer or None for the error, and the data."""

    candidates: list[dict[str, Any]]
    scorer: Callable[..., float] | None
    sample: Sample


def score_fold(
    search: Search, split: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's score, and the labels' ranks: (n_candidates, 2, n_test)."""
    (candidates, scorer, sample), (train, test) = search, split
    order = sorted(range(len(candidates)), key=lambda i: _place(candidates[i]))
    models = [IISLLDRegressor(**candidates[i]) for i in order]
    fitted = fit_regressors(
        models, sample.take(train), models[0].labels, calibrate=False
    )

    X, y, weights, _ = sample.take(test)
    kind = target_type_of(models[0].target_type, y)
    low, high = kind.bounds(y).T
    scores, ranks = np.empty(len(order)), np.empty((len(order), 2, len(test)))
    for i, model, result in zip(order, models, fitted, strict=True):
        model._adopt(result)
        predicted = np.empty(len(test))
        for rows in row_blocks(len(test), len(model.labels_)):
            distributions = model._distributions(X[rows])
            predicted[rows] = within_known_range(model._decide(distributions), model)
            ranks[i, :, rows] = kind.ranks(y[rows], distributions)
        if scorer is None:
            errors = np.abs(predicted - predicted.clip(low, high))
            scores[i] = -np.average(errors, weights=weights)
        else:
            weighting = {"sample_weight": weights} if np.ptp(weights) else {}
            scores[i] = scorer(model, X, y, **weighting)
    return scores, ranks


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate.get("sigma") or (candidate.get("l") or 0) / 6**0.5
    return -alpha, spread
