"""Score the candidates of a search, a bundle of similar folds at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_lld._labels.observations import Sample
from sklearn_lld._labels.predictor import within_known_range
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._fitting import (
    DEFAULT_MAX_ITER,
    FittedRegressor,
    check_parameters,
    finish_fit,
    fit_regressors,
)
from sklearn_lld.distribution._linear.refit import FoldTree
from sklearn_lld.distribution._regressor import IISLLDRegressor

# The folds of a bundle take their grid and penalties from the rows that they all train
# on, which may lack this share of the others' rows.
MAX_LACKING = 1 / 8
# Below this many rows a few of them sway those choices, so the share falls in step.
STEADY_ROWS = 1000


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


def bundle_folds(
    folds: list[SearchFold], y: np.ndarray, counts: np.ndarray
) -> list[list[SearchFold]]:
    """Put folds together for as long as the rows that they all train on stand for all.

    Those rows must hold the least and the greatest label too, since they set the grid.
    """
    least_common = 1 - MAX_LACKING * min(1, counts.sum() / STEADY_ROWS)
    alone = [[fold] for fold in folds if len(fold.repeated)]
    bundles: list[tuple[list[SearchFold], np.ndarray, np.ndarray]] = []
    # Neighbouring folds may test neighbouring labels, which would leave a hole.
    for index in np.random.default_rng(0).permutation(len(folds)):
        if len((fold := folds[index]).repeated):
            continue
        train = fold.trains_on(len(y))
        for members, common, used in reversed(bundles):
            both, either = common & train, used | train
            enough = counts @ both >= least_common * (counts @ either)
            if enough and np.ptp(y[both]) == np.ptp(y[either]):
                members.append(fold)
                common[:], used[:] = both, either
                break
        else:
            bundles.append(([fold], train, train.copy()))
    return sorted(alone + [members for members, *_ in bundles], key=_first_number)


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
        scores, ranks = (
            np.empty((len(order), len(folds))),
            np.empty((len(order), 2, ends[-1])),
        )
        for i, model, fitted in zip(order, models, fits, strict=True):
            scores[i], ranks[i] = _score(
                model._adopt(fitted), search.scorer, test, parts
            )
        for fold, own, rows in zip(folds, scores.T, parts, strict=True):
            results.append(FoldScores(fold.number, own, ranks[:, :, rows]))
    return results


def _fit_bundle(
    search: Search, models: list[IISLLDRegressor], bundle: list[SearchFold]
) -> Iterator[tuple[list[SearchFold], Iterable[FittedRegressor]]]:
    """Yield folds of the bundle, with a fit of each model that serves them."""
    sample, first, n_rows = search.sample, models[0], len(search.counts)
    n_folds = sum(fold.trains_on(n_rows).astype(np.intp) for fold in bundle)
    common, used = n_folds == len(bundle), np.flatnonzero(n_folds)
    train = np.r_[np.flatnonzero(common), bundle[0].repeated]
    fits = fit_regressors(models, sample.take(train), first.labels, calibrate=False)
    if len(train) >= len(used):  # There are no rows to add.
        yield bundle, fits
        return
    X = sample.X if len(used) == n_rows else sample.X[used]
    counts, common = search.counts[used], common[used]
    tree = FoldTree(X, sample.y[used], counts, common, first.fit_intercept)
    max_iter = first.max_iter or DEFAULT_MAX_ITER["lbfgs"]
    for model, root in zip(models, fits, strict=True):
        tree.add(root.fit, check_parameters(model), max_iter)
    left_out = [np.flatnonzero(~fold.trains_on(n_rows)[used]) for fold in bundle]
    for folds, refits in tree.fits(left_out):
        finished = (finish_fit(fit, first, X) for fit in refits)
        yield bundle[folds], (root._replace(fit=fit) for fit in finished)


def _score(
    model: IISLLDRegressor,
    scorer: Callable[..., float] | None,
    test: Sample,
    parts: list[slice],
) -> tuple[list[float], np.ndarray]:
    """The score on each of `parts` of the test rows, and their ranks, (2, n_test)."""
    X, y, weights, _ = test
    kind = target_type_of(model.target_type, y)
    predicted, ranks = np.empty(len(y)), np.empty((2, len(y)))
    for rows in row_blocks(len(y), len(model.labels_)):
        distributions = model._distributions(X[rows])
        predicted[rows] = within_known_range(model._decide(distributions), model)
        ranks[:, rows] = kind.ranks(y[rows], distributions)
    errors = np.abs(predicted - predicted.clip(*kind.bounds(y).T))

    def score(rows: slice) -> float:
        if scorer is None:
            return -(errors[rows] @ weights[rows]) / weights[rows].sum()
        weighting = {"sample_weight": weights[rows]} if np.ptp(weights[rows]) else {}
        return scorer(model, X[rows], y[rows], **weighting)

    return [score(rows) for rows in parts], ranks


def _first_number(bundle: list[SearchFold]) -> int:
    return min(fold.number for fold in bundle)


def _place(candidate: dict[str, Any]) -> tuple[float, float]:
    """A key that puts similar fits side by side: by penalty, then by spread."""
    alpha = np.inf if candidate["alpha"] == "auto" else candidate["alpha"]
    # A triangle's standard deviation is l / √6.
    spread = candidate.get("sigma") or (candidate.get("l") or 0) / 6**0.5
    return -alpha, spread
