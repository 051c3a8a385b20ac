"""Score candidate regressors on folds, each fit starting close to its answer.

Within a fold, a candidate starts from its neighbour's solution. Folds that share most
of their training rows, as under leave-one-group-out, also share a pilot: the whole
search on just those rows, which shows how the solution moves between candidates. No
fit, and no starting point, has seen the rows it is tested on.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld._labels.calibration import tail_mass
from sklearn_lld._labels.targets import observation_counts
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld._utils.folds import Splits
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.solver import Solution
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._regressor import IISLLDRegressor

# A pilot is run for this many folds or more, on this share of their rows or more.
MIN_BATCH, MAX_BATCH = 3, 16
MIN_SHARED = 0.88


class Search(NamedTuple):
    """The arguments of each candidate, a scorer or None for the error, and the data."""

    candidates: list[dict[str, Any]]
    scorer: Callable[..., float] | None
    X: Any
    y: np.ndarray
    counts: np.ndarray


class FoldResult(NamedTuple):
    """Each candidate's score, and its tail masses: (n_candidates, n_test)."""

    scores: np.ndarray
    tails: np.ndarray


class _Fit(NamedTuple):
    model: IISLLDRegressor
    objective: Objective
    solution: Solution


def batch_folds(splits: Splits) -> list[Splits]:
    """Gather consecutive folds that can share a pilot; others stand alone."""
    batches: list[Splits] = [[]]
    shared = splits[0][0]
    for train, test in splits:
        shared = shared[np.isin(shared, train)]
        if len(shared) < MIN_SHARED * len(train) or len(batches[-1]) == MAX_BATCH:
            batches.append([])
            shared = train
        batches[-1].append((train, test))
    return [
        part
        for batch in batches
        for part in ([batch] if len(batch) >= MIN_BATCH else [[one] for one in batch])
    ]


def score_batch(search: Search, batch: Splits) -> list[FoldResult]:
    """Score every candidate on each fold of a batch."""
    pilot = {}
    if len(batch) > 1:
        shared = reduce(np.intersect1d, [train for train, _ in batch])
        pilot = dict(_fit_candidates(search, shared, {}))
    return [_score_fold(search, train, test, pilot) for train, test in batch]


def _score_fold(
    search: Search, train: np.ndarray, test: np.ndarray, pilot: dict[int, _Fit]
) -> FoldResult:
    X, y, counts = search.X[test], search.y[test], search.counts[test]
    n_candidates = len(search.candidates)
    scores, tails = np.empty(n_candidates), np.empty((n_candidates, len(test)))
    for i, (model, _, _) in _fit_candidates(search, train, pilot):
        errors = np.empty(len(test))
        for rows in row_blocks(len(test), len(model.labels_)):
            distributions = model._distributions(X[rows])
            errors[rows] = np.abs(model._decide(distributions) - y[rows])
            tails[i, rows] = tail_mass(distributions, model.labels_, y[rows])
        if search.scorer is None:
            scores[i] = -np.average(errors, weights=counts)
        else:
            weighting = {"sample_weight": counts} if np.ptp(counts) else {}
            scores[i] = search.scorer(model, X, y, **weighting)
    return FoldResult(scores, tails)


def _fit_candidates(
    search: Search, train: np.ndarray, pilot: dict[int, _Fit]
) -> Iterator[tuple[int, _Fit]]:
    """Yield each candidate's index and fit, all on one factorisation."""
    candidates, y = search.candidates, search.y[train]
    counts = observation_counts(search.counts[train])
    design = Design(
        search.X[train], counts / counts.sum(), candidates[0]["fit_intercept"]
    )
    # Each smoothness axis has its own basis, and so its own sequence of fits.
    latest: dict[str, tuple[Solution, Solution | None]] = {}
    for i in sorted(range(len(candidates)), key=lambda i: _place(candidates[i])):
        model = IISLLDRegressor(**candidates[i])
        model.n_features_in_ = search.X.shape[1]
        objective = model._make_objective(design, model._make_targets(y, counts))
        guide = _restate(pilot[i], objective) if pilot else None
        start, last_guide = latest.get(model.smoothness_axis, (guide, None))
        if start and guide and last_guide:
            start = _follow(start, last_guide, guide)
        solution = model._fit_lbfgs(objective, start)
        latest[model.smoothness_axis] = solution, guide
        yield i, _Fit(model, objective, solution)


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate["sigma"] if "sigma" in candidate else candidate["l"] / 6**0.5
    return -alpha, spread


def _restate(fit: _Fit, objective: Objective) -> Solution | None:
    """A pilot's solution in the bases of another objective, if the grids agree."""
    source = fit.objective
    if not np.array_equal(source.targets.labels, objective.targets.labels):
        return None
    stages = [
        objective.from_features(*source.to_features(theta))
        for theta in fit.solution.stages
    ]
    return Solution(np.array(stages), fit.solution.penalty)


def _follow(solution: Solution, before: Solution, after: Solution) -> Solution:
    """Move a solution as the pilot's moved from `before` to `after`."""
    ratios = np.divide(after.penalty, np.maximum(before.penalty, np.finfo(float).tiny))
    return solution._replace(
        stages=solution.stages + after.stages - before.stages,
        penalty=Penalty(*ratios * solution.penalty),
    )
