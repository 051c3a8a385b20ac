"""Score a list of candidate regressors on one fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._blocks import row_blocks
from sklearn_lld.distribution._calibration import tail_mass
from sklearn_lld.distribution._design import Design
from sklearn_lld.distribution._lbfgs import Solution, cold_start
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._targets import observation_counts


class FoldResult(NamedTuple):
    """Each candidate's score, and its tail masses: (n_candidates, n_test)."""

    scores: np.ndarray
    tails: np.ndarray


def score_fold(
    candidates: list[dict[str, Any]],
    scorer: Callable[..., float] | None,
    X: Any,
    y: np.ndarray,
    counts: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
) -> FoldResult:
    """Fit each candidate from its neighbour's solution, on one shared factorisation.

    Nothing is carried in from another fold, so no fit has seen the test rows.
    """
    X_test, y_test = X[test], y[test]
    train_counts = observation_counts(counts[train])
    weighting = {"sample_weight": counts[test]} if np.ptp(counts[test]) else {}
    design = Design(
        X[train],
        train_counts / train_counts.sum(),
        candidates[0]["fit_intercept"],
        rough=True,
    )
    scores, tails = np.empty(len(candidates)), np.empty((len(candidates), len(test)))
    latest: dict[str, Solution] = {}
    for i in sorted(range(len(candidates)), key=lambda i: _place(candidates[i])):
        model = IISLLDRegressor(**candidates[i])
        model.n_features_in_ = X.shape[1]
        targets = model._make_targets(y[train], train_counts)
        objective = model._make_objective(design, targets)
        # Each axis has its own basis, so a solution only serves its own.
        start = latest.get(model.smoothness_axis) or cold_start(objective)
        latest[model.smoothness_axis] = model._fit_lbfgs(objective, start)

        errors = np.empty(len(test))
        for rows in row_blocks(len(test), len(model.labels_)):
            distributions = model._distributions(X_test[rows])
            errors[rows] = np.abs(model._decide(distributions) - y_test[rows])
            tails[i, rows] = tail_mass(distributions, model.labels_, y_test[rows])
        if scorer is None:
            scores[i] = -np.average(errors, weights=counts[test])
        else:
            scores[i] = scorer(model, X_test, y_test, **weighting)
    return FoldResult(scores, tails)


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate["sigma"] if "sigma" in candidate else candidate["l"] / 6**0.5
    return -alpha, spread
