"""Score the candidates of a search on one fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.calibration import tail_mass
from sklearn_lld._labels.targets import observation_counts
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._fitting import fit_regressors
from sklearn_lld.distribution._regressor import IISLLDRegressor


class Search(NamedTuple):
    """The arguments of each candidate, a scorer or None for the error, and the data."""

    candidates: list[dict[str, Any]]
    scorer: Callable[..., float] | None
    X: Any
    y: np.ndarray
    counts: np.ndarray


def score_fold(
    search: Search, split: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's score, and its tail masses: (n_candidates, n_test)."""
    (candidates, scorer, *data), (train, test) = search, split
    order = sorted(range(len(candidates)), key=lambda i: _place(candidates[i]))
    X, y, counts = (part[train] for part in data)
    models = [IISLLDRegressor(**candidates[i]) for i in order]
    fitted = fit_regressors(models, X, y, observation_counts(counts))

    X, y, counts = (part[test] for part in data)
    scores, tails = np.empty(len(order)), np.empty((len(order), len(test)))
    for i, model in zip(order, fitted, strict=True):
        predicted = np.empty(len(test))
        for rows in row_blocks(len(test), len(model.labels_)):
            predicted[rows], mass = model.predict(X[rows], return_distribution=True)
            tails[i, rows] = tail_mass(mass, model.labels_, y[rows])
        if scorer is None:
            scores[i] = -np.average(np.abs(predicted - y), weights=counts)
        else:
            weighting = {"sample_weight": counts} if np.ptp(counts) else {}
            scores[i] = scorer(model, X, y, **weighting)
    return scores, tails


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate["sigma"] if "sigma" in candidate else candidate["l"] / 6**0.5
    return -alpha, spread
