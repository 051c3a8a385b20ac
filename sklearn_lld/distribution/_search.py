"""The label distribution regressor with a built-in search."""

from itertools import chain, product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import get_scorer

from sklearn_lld import metrics
from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.kernels import choose_kernel
from sklearn_lld._labels.observations import count_observations
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._utils.folds import iter_weighted_splits
from sklearn_lld._utils.jobs import run_jobs
from sklearn_lld._utils.validation import atomic_fit, check_real
from sklearn_lld.distribution._base import BaseLinearRegressor
from sklearn_lld.distribution._fitting import check_parameters, fit_regressors
from sklearn_lld.distribution._folds import (
    Search,
    SearchFold,
    bundle_folds,
    score_bundle,
)
from sklearn_lld.distribution._regressor import IISLLDRegressor

_SHARED_PARAMS = (
    "labels",
    "target_type",
    "smoothness",
    "decision",
    "balance",
    "fit_intercept",
    "max_iter",
    "tol",
)


class IISLLDRegressorCV(BaseLinearRegressor):
    """:class:`IISLLDRegressor` with its width chosen, and its intervals calibrated.

    Candidates start from each other's solutions, and so do folds that have most of
    their rows in common, as those of `LeaveOneGroupOut` have. No test label reaches a
    fit. The best candidate is refitted on all rows. :meth:`predict_interval` is
    calibrated on its out-of-fold predictions; distributions and quantiles are the
    model's own.

    Parameters
    ----------
    sigmas : sequence of float, default=None
        The Gaussians to try, in the units of y.
    ls : sequence of float, default=None
        The triangles' half-widths to try. With `sigmas` and `ls` both None, the default
        grid is 0.5, 1 and 2 times the regressor's default `sigma` for `sigmas`, and 2
        and 4 times it for `ls`. Where the labels are unevenly spaced, or some value is
        far commoner than its neighbours, it is each `distribution` at its default.
    alphas : sequence of float or "auto", default=("auto",)
        The penalties to cross with each width.
    smoothness_axes : sequence of {"labels", "quantiles"}, default=None
        The values of `smoothness_axis` to cross with those. None is both for the
        default grid, and "labels" for widths that are given.
    labels : array-like of shape (n_labels,), default=None
        The grid. None infers it from the training rows of each job.
    target_type : str, default="auto"
        As in :class:`IISLLDRegressor`, but for "distribution", which has no width.
    smoothness : float or "auto", default="auto"
        As in :class:`IISLLDRegressor`.
    decision : {"median", "mode", "mean"}, default="median"
        As in :class:`IISLLDRegressor`.
    balance : float, default=0.0
        As in :class:`IISLLDRegressor`.
    fit_intercept : bool, default=True
        As in :class:`IISLLDRegressor`.
    max_iter : int, default=None
        As in :class:`IISLLDRegressor`.
    tol : float, default=1e-5
        As in :class:`IISLLDRegressor`. Folds that start from one fit are solved to ten
        times this, and those whose rows differ by a share of under `500 * tol` are
        scored by one model, which has seen the test rows of none.
    cv : int, cross-validation generator or iterable, default=None
        An integer, or None for five, keeps each of `groups` in one fold. Without
        groups, it deals the rows into folds with alike labels, whatever their order,
        and keeps copies of a row together. For rows in time order, pass a splitter.
    scoring : str or callable, default=None
        A scorer, whose fold scores are averaged with the folds' sizes as weights.
        Names are scikit-learn's or :func:`sklearn_lld.metrics.get_scorer_names`.
        None is the negated mean absolute error, pooled over all test rows.
    n_jobs : int, default=None
        How many jobs joblib runs at once. A job is a fold, or the folds that start from
        one fit; leaving one group out makes about ten. Results do not depend on it.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    best_params_ : dict
        The winner's arguments to :class:`IISLLDRegressor`: "sigma", "l" or
        "distribution"; "alpha"; and "smoothness_axis" unless that was left as it is.
    best_score_ : float
        Its score. Higher is better, so the default is minus the error.
    best_index_ : int
        Its place in `cv_results_`.
    cv_results_ : dict of ndarray
        One entry a candidate, under the keys that `GridSearchCV` uses for parameters
        and test scores.
    interval_tails_ : ndarray of shape (1001,)
        The probability that an interval leaves out on each side, at coverages from 0
        to 1.
    labels_ : ndarray of shape (n_labels,)
        The grid of the refitted model, which also gives `coef_` and every other
        attribute of :class:`IISLLDRegressor`.
    n_effective_ : float
        How many independent observations the training rows amount to.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.

    Examples
    --------
    >>> from sklearn_lld import IISLLDRegressorCV
    >>> from sklearn_lld.datasets import make_ageing
    >>> faces = make_ageing(random_state=0)
    >>> search = IISLLDRegressorCV(sigmas=[1, 8], ls=[20])
    >>> search = search.fit(faces.data, faces.target, groups=faces.groups)
    >>> search.best_params_
    {'sigma': 1, 'alpha': 'auto'}
    >>> search.predict_interval(faces.data[:3], coverage=0.9).shape
    (3, 2)
    """

    # Like a group splitter it asks for groups, so routing cannot drop them unnoticed.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        sigmas: ArrayLike | None = None,
        ls: ArrayLike | None = None,
        alphas: Any = ("auto",),
        *,
        smoothness_axes: Any = None,
        labels: ArrayLike | None = None,
        target_type: str = "auto",
        smoothness: float | str = "auto",
        decision: str = "median",
        balance: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-5,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.sigmas = sigmas
        self.ls = ls
        self.alphas = alphas
        self.smoothness_axes = smoothness_axes
        self.labels = labels
        self.target_type = target_type
        self.smoothness = smoothness
        self.decision = decision
        self.balance = balance
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate every candidate, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            Labels, or uncertain ones as `target_type` says.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the fits, the scores and the calibration.
        groups : array-like of shape (n_samples,), default=None
            Who or what each row belongs to, as numbers, strings or tuples.

        Returns
        -------
        self
            The fitted estimator.
        """
        sample = self._check_training_data(X, y, sample_weight)
        kind = target_type_of(self.target_type, sample.y)
        if not kind.scalar:
            raise ValueError(
                "y holds distributions, so there is no width to search; use "
                "IISLLDRegressor."
            )
        observations = count_observations(sample)
        counts = observations.counts
        grid = self._grid(kind.grid(self.labels, sample.y, counts))
        shared = {name: getattr(self, name) for name in _SHARED_PARAMS}
        candidates = [shared | params for params in grid]
        for candidate in candidates:
            check_parameters(IISLLDRegressor(**candidate))
        scorer = _find_scorer(self.scoring)
        points, n_rows = kind.points(sample.y), len(counts)
        splits = iter_weighted_splits(
            self.cv, sample.X, points, groups, counts, observations.ids
        )
        folds = [SearchFold.of(k, *split, n_rows) for k, split in enumerate(splits)]
        search = Search(candidates, scorer, sample, counts)
        bundles = bundle_folds(search, folds)
        jobs = run_jobs(score_bundle, search, bundles, self.n_jobs, self.verbose)
        results = sorted(chain.from_iterable(jobs), key=lambda result: result.number)
        tested = [counts[fold.test] for fold in folds]
        scores = np.array([result.scores for result in results])
        self._rank(grid, scores, np.array([part.sum() for part in tested]))
        best = IISLLDRegressor(**candidates[self.best_index_])
        self._adopt(next(fit_regressors([best], sample, self.labels, calibrate=False)))
        ranks = np.hstack([result.ranks[self.best_index_] for result in results])
        self.interval_tails_ = Calibration().conformal(ranks, np.hstack(tested)).tails
        return self

    def _grid(self, label_grid: Grid) -> list[dict[str, Any]]:
        sigmas, ls, axes = self.sigmas, self.ls, self.smoothness_axes
        shapes = []
        if sigmas is None and ls is None:
            axes = ("labels", "quantiles") if axes is None else axes
            unit = choose_kernel("auto", None, None, label_grid).width
            if label_grid.is_plain:
                sigmas, ls = [unit / 2, unit, 2 * unit], [2 * unit, 4 * unit]
            else:  # No width in the units of y suits the whole grid.
                shapes = _options("distribution", ["single", "gaussian", "triangle"])
        widths = _options("sigma", sigmas) + _options("l", ls)
        for name, value in chain.from_iterable(map(dict.items, widths)):
            check_real(value, f"Each of {name}s", 0)
        alphas = _options("alpha", self.alphas)
        if not (widths or shapes) or not alphas:
            raise ValueError("There are no candidates: give a width and an alpha.")
        crossed = product(
            _options("smoothness_axis", axes) or [{}], widths + shapes, alphas
        )
        return [width | alpha | axis for axis, width, alpha in crossed]

    def _rank(
        self, grid: list[dict[str, Any]], scores: np.ndarray, sizes: np.ndarray
    ) -> None:
        """Pick the winner from scores of shape (n_splits, n_candidates)."""
        mean = np.average(scores, axis=0, weights=sizes)
        if not np.isfinite(mean).all():
            raise ValueError(f"scoring={self.scoring!r} is not finite on every fold.")
        spread = np.average((scores - mean) ** 2, axis=0, weights=sizes)
        names = sorted({name for params in grid for name in params})
        # Rounding must not break ties.
        ranks = rankdata(-mean.astype(np.float32), method="min")
        self.cv_results_ = {
            "params": grid,
            **{
                f"param_{name}": np.array([params.get(name) for params in grid], object)
                for name in names
            },
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
            "mean_test_score": mean,
            "std_test_score": np.sqrt(spread),
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_ = grid[self.best_index_]
        self.best_score_ = float(mean[self.best_index_])


def _find_scorer(scoring: Any) -> Any:
    if isinstance(scoring, str):
        ours = scoring in metrics.get_scorer_names()
        return metrics.get_scorer(scoring) if ours else get_scorer(scoring)
    if scoring is not None and not callable(scoring):
        raise TypeError(f"scoring must be a name or a callable, got {scoring!r}.")
    return scoring


def _options(name: str, values: Any) -> list[dict[str, Any]]:
    """One dict for each of a sequence of values, or for a lone value."""
    if values is None:
        return []
    return [{name: value} for value in np.array(values, dtype=object).ravel()]
