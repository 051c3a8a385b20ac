"""Score the candidates of a search, a bundle of similar folds at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_lld._labels.cells import known_range
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.observations import Sample
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._fitting import (
    DEFAULT_MAX_ITER,
    FittedRegressor,
    check_parameters,
    finish_fit,
    fit_regressors,
)
from sklearn_lld.distribution._linear.refit import Refitter
from sklearn_lld.distribution._regressor import IISLLDRegressor

# The folds of a bundle take their grid and penalties from a fit on the rows that they
# all train on, which may lack this share of their rows.
MAX_LACKING = 1 / 8
# Below this many rows a few of them sway those choices, so the share falls in step.
STEADY_ROWS = 1000
# A value that this share of the rows have gets a label of its own on a grid.
FREQUENT_SHARE = 0.01
# Folds share their weights too if those rows lack at most this many times `tol`, which
# is 0.5% by default. Adding so few would move a fit about as far as its solver may err.
LACKING_PER_TOL = 500


class Search(NamedTuple):
    """What all folds share.

    Attributes
    ----------
    candidates : list of dict
        Arguments of `IISLLDRegressor`.
    scorer : callable or None
        None is the negated mean absolute error.
    sample : Sample
    counts : ndarray of shape (n_samples,)
        How many observations each row stands for.
    """

    candidates: list[dict[str, Any]]
    scorer: Callable[..., float] | None
    sample: Sample
    counts: np.ndarray


class SearchFold(NamedTuple):
    """A split, held by its exceptions: thousands of lists of training rows outweigh X.

    `repeated` lists a row once for each further time that it is trained on.
    """

    number: int
    left_out: np.ndarray
    repeated: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, number: int, train: np.ndarray, test: np.ndarray, n_rows: int) -> Self:
        times = np.bincount(train, minlength=n_rows)
        repeated = np.arange(n_rows).repeat(np.maximum(times - 1, 0))
        return cls(number, np.flatnonzero(times == 0), repeated, test)

    def trains_on(self, n_rows: int) -> np.ndarray:
        """A mask of the training rows."""
        mask = np.ones(n_rows, bool)
        mask[self.left_out] = False
        return mask


class FoldScores(NamedTuple):
    """Each candidate's score, and its test labels' ranks: (n_candidates, 2, n_test)."""

    number: int
    scores: np.ndarray
    ranks: np.ndarray


def bundle_folds(search: Search, folds: list[SearchFold]) -> list[list[SearchFold]]:
    """Split the folds into jobs, each of which starts from one fit."""
    y, counts = search.sample.y, search.counts
    if y.ndim == 2:  # Uncertain labels are imputed anew by each fold's own fit.
        return [[fold] for fold in folds]
    lacking = MAX_LACKING * min(1, counts.sum() / STEADY_ROWS)
    return gather_folds(folds, y, counts, lacking)


def gather_folds(
    folds: list[SearchFold], y: np.ndarray, counts: np.ndarray, lacking: float
) -> list[list[SearchFold]]:
    """Put folds together while their common rows lack at most a share of their rows.

    The common rows must also hold the labels that shape a grid: the least, the greatest
    and the frequent ones.
    """
    if len(folds) == 1:
        return [folds]
    values = np.unique(y, return_inverse=True)[1]
    shares = np.bincount(values, counts) / counts.sum()
    frequent = np.where(shares[values] >= FREQUENT_SHARE, values, len(shares))

    def outline(rows: np.ndarray) -> tuple:
        return np.ptp(y[rows]), np.count_nonzero(np.bincount(frequent, rows))

    gathered = [[fold] for fold in folds if len(fold.repeated)]
    plain = [fold for fold in folds if not len(fold.repeated)]
    # A fold that alone holds such a label joins no set, so earlier sets must stay open.
    open_sets: deque[tuple[list[SearchFold], np.ndarray, np.ndarray]] = deque(maxlen=8)
    # Neighbouring folds may test neighbouring labels, and together leave a hole.
    for index in np.random.default_rng(0).permutation(len(plain)):
        train = plain[index].trains_on(len(y))
        for members, common, used in open_sets:
            both, either = common & train, used | train
            enough = counts @ both >= (1 - lacking) * (counts @ either)
            if enough and outline(both) == outline(either):
                members.append(plain[index])
                common[:], used[:] = both, either
                break
        else:
            gathered.append([plain[index]])
            open_sets.appendleft((gathered[-1], train, train.copy()))
    return sorted(gathered, key=lambda members: min(fold.number for fold in members))


def score_bundle(search: Search, bundle: list[SearchFold]) -> list[FoldScores]:
    """Fit and score every candidate on each fold of a bundle."""
    order = sorted(
        range(len(search.candidates)), key=lambda i: _place(search.candidates[i])
    )
    models = [IISLLDRegressor(**search.candidates[i]) for i in order]
    results = []
    for folds, fits in _fit_bundle(search, models, bundle):
        test = search.sample.take(np.concatenate([fold.test for fold in folds]))
        ends = np.cumsum([len(fold.test) for fold in folds])
        parts = list(map(slice, [0, *ends], ends))
        scores = np.empty((len(order), len(folds)))
        ranks = np.empty((len(order), 2, ends[-1]))
        for i, model, fitted in zip(order, models, fits, strict=True):
            scores[i], ranks[i] = _score(model, fitted, search.scorer, test, parts)
        for fold, own, rows in zip(folds, scores.T, parts, strict=True):
            results.append(FoldScores(fold.number, own, ranks[:, :, rows]))
    return results


def _fit_bundle(
    search: Search, models: list[IISLLDRegressor], bundle: list[SearchFold]
) -> Iterator[tuple[list[SearchFold], Iterable[FittedRegressor]]]:
    """Yield folds of the bundle, with a fit of each model that serves them."""
    sample, counts, first = search.sample, search.counts, models[0]
    common, used = _common_and_used(bundle, len(counts))
    train = np.r_[np.flatnonzero(common), bundle[0].repeated]
    roots = fit_regressors(models, sample.take(train), first.labels, calibrate=False)
    shared = gather_folds(bundle, sample.y, counts, LACKING_PER_TOL * first.tol)
    if len(shared) == 1:
        yield bundle, roots
        return
    X = sample.X if used.all() else sample.X[used]
    refitter = Refitter(
        X,
        sample.y[used],
        counts[used],
        common[used],
        first.fit_intercept,
        first.max_iter or DEFAULT_MAX_ITER["lbfgs"],
    )
    for model, root in zip(models, roots, strict=True):
        refitter.add_root(root.fit, check_parameters(model))
    for folds in shared:
        fits = refitter.refit(_common_and_used(folds, len(counts))[0][used])
        yield folds, (root._replace(fit=finish_fit(fit, first, X)) for fit in fits)


def _common_and_used(folds: list[SearchFold], n_rows: int) -> tuple[np.ndarray, ...]:
    """Masks of the rows that all `folds` train on, and that any does."""
    left_out = np.concatenate([fold.left_out for fold in folds])
    times = np.bincount(left_out, minlength=n_rows)
    return times == 0, times < len(folds)


def _score(
    model: IISLLDRegressor,
    fitted: FittedRegressor,
    scorer: Callable[..., float] | None,
    test: Sample,
    parts: list[slice],
) -> tuple[list[float], np.ndarray]:
    """Score one candidate on the folds that share its fit.

    Parameters
    ----------
    model : IISLLDRegressor
        The candidate. It is left unfitted unless something needs its attributes.
    fitted : FittedRegressor
    scorer : callable or None
    test : Sample
        The test rows of those folds, one fold after another.
    parts : list of slice
        Each fold's rows within `test`.

    Returns
    -------
    scores : list of float
    ranks : ndarray of shape (2, n_test)
    """
    (X, y, weights, _), grid = test, fitted.fit.targets.grid
    if scorer is not None or model.balance:
        model._adopt(fitted)
    kind = target_type_of(model.target_type, y)
    predicted, ranks = np.empty(len(y)), np.empty((2, len(y)))
    for rows in row_blocks(len(y), len(grid.labels)):
        mass = fitted.fit.predict(X[rows])
        distributions = LabelDistributions(mass, grid.labels, grid.cells)
        predicted[rows] = model._decide(distributions).clip(*known_range(grid.cells))
        ranks[:, rows] = kind.ranks(y[rows], distributions)
    errors = np.abs(predicted - predicted.clip(*kind.bounds(y).T))

    def score(rows: slice) -> float:
        if scorer is None:
            return -(errors[rows] @ weights[rows]) / weights[rows].sum()
        weighting = {"sample_weight": weights[rows]} if np.ptp(weights[rows]) else {}
        return scorer(model, X[rows], y[rows], **weighting)

    return [score(rows) for rows in parts], ranks


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate.get("sigma") or (candidate.get("l") or 0) / 6**0.5
    return -alpha, spread
