"""The stacking regressor."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels.decisions import decide
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.predictor import LabelPredictorMixin
from sklearn_lld._labels.target_types import read_target, target_type_of
from sklearn_lld._labels.target_types.exact import column_labels
from sklearn_lld._tables.frames import read_frame
from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.jobs import run_jobs
from sklearn_lld._utils.plain import from_plain, to_plain
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.seeding import seeded
from sklearn_lld._utils.unwrap import final_model
from sklearn_lld._utils.validation import (
    atomic_fit,
    check_column_names,
    check_weights,
    private_rng,
)
from sklearn_lld.distribution._base import BaseLinearRegressor
from sklearn_lld.distribution._linear.balance import balancing_tilt
from sklearn_lld.distribution._regressor import IISLLDRegressor
from sklearn_lld.distribution._stacking.fitting import fit_stack
from sklearn_lld.distribution._stacking.members import predict_members
from sklearn_lld.distribution._stacking.pool.pool import SMOOTHNESS, TOL
from sklearn_lld.distribution._stacking.state import StackState
from sklearn_lld.distribution._stacking.task import Task
from sklearn_lld.distribution._stacking.version2 import Version2State

# With this many distinct labels the grid has about a hundred, and tuning its smoothness
# is slow and unsteady. A shorter scale may be irregular, and tunes quickly.
MANY_LABELS = 60


class StackingLLDRegressor(SavedModelMixin, LabelPredictorMixin, BaseEstimator):
    """Predict the distribution of a number from a raw table, or from any regressors.

    Regressors are fitted on cross-validation folds. From what they predict for the rows
    that they did not see, an :class:`IISLLDRegressor` learns how the true label is
    spread. Other models of that spread are mixed in where they lower the held-out CRPS.

    Parameters
    ----------
    estimators : list of (str, regressor), default=None
        Each gets X as it is, and its parameters are set as `name__parameter`. None is
        a linear, an additive and a kernel model, and boosted trees. They take a pandas,
        polars or Arrow table with numbers, dates, categories, text and missing values.
        They make a sparse matrix dense, up to 2**29 cells in the columns that it uses.
    final_estimator : estimator, default=None
        A regressor with `predict_distribution`, whose `decision` is also the stack's.
        One that is given makes the distributions alone, unless they follow a trend.
        None is an :class:`IISLLDRegressor` that does not spread the labels.
    labels : array-like of shape (n_labels,), default=None
        The grid, handed to the final estimator; no prediction then leaves it. None
        leaves the grid to that estimator.
    target_type : str, default="auto"
        What y holds, as in :class:`IISLLDRegressor`. The final estimator gets y whole;
        the others get one number a row, such as the middle of a range.
    cv : int, cross-validation generator or iterable, default=None
        Folds that test no row twice. None or an integer keeps each group, or else the
        copies of a row, in one fold. None is five folds, of which a table of over
        15,000 rows needs only some. With folds that only look forward, as those of
        `TimeSeriesSplit` do, the regressors are refitted on all rows, and predictions
        follow a trend beyond the training labels.
    n_jobs : int, default=None
        How many folds joblib fits at once. The default regressors use threads, and
        also predict in them.
    random_state : int or RandomState, default=None
        Seeds the default regressors, and any given ones that have no seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : dict of str to list of regressors
        For each name in `estimators`, the regressor of each fold, or in time order the
        one refitted. Empty by default.
    final_estimator_ : estimator
        The fitted final estimator.
    feature_map_ : object
        All else that was learnt, such as the default regressors. Its layout may change.
    labels_ : ndarray of shape (n_labels,)
        The grid of `predict_distribution`. Quantiles and intervals may be finer than
        it, and may lie beyond its ends.
    cells_, interval_tails_, max_coverage_, scalar_target_
        As in :class:`IISLLDRegressor`.
    n_effective_ : float
        How many independent observations the training rows amount to, given their
        copies and weights.
    n_features_in_ : int
        The number of columns of X, if it had any.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.

    See Also
    --------
    OrdinalLLDClassifier : The same for ordered categories.

    Examples
    --------
    >>> from sklearn_lld import StackingLLDRegressor
    >>> X = [[size, town] for size in range(30, 130) for town in ("Ayr", "Ely", None)]
    >>> y = [size * (3 if town == "Ely" else 2) + size % 7 for size, town in X]
    >>> model = StackingLLDRegressor(random_state=0).fit(X, y)
    >>> model.predict([[100, "Ayr"], [100, "Ely"]]).round(-2)
    array([200., 300.])
    >>> model.predict_interval([[None, "Rye"]], coverage=0.9).shape
    (1, 2)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        *,
        final_estimator: Any = None,
        labels: ArrayLike | None = None,
        target_type: str = "auto",
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.labels = labels
        self.target_type = target_type
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the regressors on each fold, and then the final estimator.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A table, or whatever `estimators` take.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            Labels, or what `target_type` says.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for every fit.
        groups : array-like of shape (n_samples,), default=None
            Who or what each row belongs to. They shape the folds, and reach every
            estimator that takes them.

        Returns
        -------
        self
            The fitted estimator.
        """
        estimators, rng = self._check_estimators(), private_rng(self.random_state)
        target = read_target(y, self.target_type)
        weights = check_weights(sample_weight, len(target))
        final = self._make_final(y, target, weights, rng)
        check_column_names(self, X, reset=True)
        kind = target_type_of(self.target_type, target)
        # A network in single precision takes no other labels.
        single = estimators and np.asarray(y).dtype == np.float32
        task = Task(
            X=X,
            groups=groups,
            cv=self.cv,
            y=target,
            points=kind.points(target).astype(np.float32 if single else np.float64),
            weights=weights,
            kind=kind,
            estimators=estimators,
            final=final,
            is_final_given=self.final_estimator is not None,
            rng=rng,
            run=partial(run_jobs, n_jobs=self.n_jobs, verbose=self.verbose),
        )
        self.estimators_, self.feature_map_, calibration, self.n_effective_ = fit_stack(
            task
        )
        self.final_estimator_, model = final, final_model(final)
        self.labels_, self.cells_ = model.labels_, getattr(model, "cells_", None)
        self.scalar_target_ = getattr(model, "scalar_target_", True)
        self.interval_tails_, self.max_coverage_ = calibration
        if task.is_exact and self.feature_map_.pool is None:
            self._balance_means(model, task)
        return self

    def predict_distribution(self, X: Any) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`. An unseen category, or a gap in a column that had
            none, gives the mixture over values that training saw.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Rows that sum to 1, with columns in the order of `labels_`. What lies beyond
            the grid counts for its ends.
        """
        return self._summarise(X, self._on_grid)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of each named regressor if `deep`."""
        params = super().get_params(deep)
        for name, estimator in self._named().items() if deep else ():
            inner = estimator.get_params() if hasattr(estimator, "get_params") else {}
            params |= {name: estimator} | {f"{name}__{k}": v for k, v in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A regressor's name replaces it; "drop" leaves it out."""
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & (named := self._named()):
            self.estimators = [(k, params.pop(k, old)) for k, old in named.items()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = [
            get_tags(estimator).input_tags
            for estimator in self._named().values()
            if hasattr(estimator, "__sklearn_tags__")
        ]
        tags.input_tags.allow_nan = all(own.allow_nan for own in inner)
        tags.input_tags.sparse = all(own.sparse for own in inner)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "feature_map_" in state:
            state["feature_map_"] = to_plain(state["feature_map_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if plain := vars(self).get("feature_map_"):
            kind = Version2State if "arrays" in plain else StackState
            self.feature_map_ = from_plain(kind, plain)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 2 and "labels_" in state:
            state.update(
                n_effective_=None, feature_map_={"arrays": state["feature_map_"]}
            )

    @property
    def _predicting_threads(self) -> int | None:
        return 1 if self.estimators_ else self.n_jobs  # A user's may not bear threads.

    def _distributions(self, X: Any) -> LabelDistributions:
        check_is_fitted(self)
        # What reads X first gives the clearest error for an X of the wrong kind.
        frame = None if self.estimators_ else read_frame(X)
        predictions = predict_members(self.estimators_, X)
        check_column_names(self, X, reset=False)
        found = self.feature_map_.predict(X, frame, predictions, self.final_estimator_)
        return replace(
            found, interval_tails=self.interval_tails_, max_coverage=self.max_coverage_
        )

    def _decide(self, distributions: LabelDistributions) -> np.ndarray:
        model = final_model(self.final_estimator_)
        if not isinstance(model, LabelPredictorMixin):
            return super()._decide(distributions)
        # `balance` needs the model's own grid.
        if not np.array_equal(distributions.labels, self.labels_):
            return decide(distributions, model.decision)
        return model._decide(distributions)

    def _balance_means(self, model: Any, task: Task) -> None:
        """The final model balanced on held-out features; training rows get others."""
        if not (isinstance(model, BaseLinearRegressor) and model.decision == "mean"):
            return
        (X,) = indexable(task.X)
        model.intercept_ = model.intercept_ + balancing_tilt(
            lambda rows: self.predict_distribution(take_rows(X, rows)),
            self.labels_,
            task.y,
            task.weights,
        )

    def _named(self) -> dict[str, Any]:
        """Empty for a bad `estimators`, which only `fit` may refuse."""
        try:
            return dict(self.estimators or ())
        except (TypeError, ValueError):
            return {}

    def _check_estimators(self) -> dict[str, Any]:
        if self.estimators is None:
            return {}
        named, taken = self._named(), self.get_params(deep=False)
        used = {name: own for name, own in named.items() if own != "drop"}
        if not used or not all(hasattr(own, "predict") for own in used.values()):
            raise ValueError(
                "estimators must be None or a list of (name, regressor) pairs, got "
                f"{self.estimators!r}."
            )
        bad = any(not isinstance(k, str) or "__" in k or k in taken for k in named)
        if bad or len(named) < len(self.estimators):
            raise ValueError(
                "The names in estimators must be distinct strings, without '__' and "
                "unlike the stack's own parameters."
            )
        return used

    def _make_final(
        self, y: Any, target: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Any:
        ready_made = not target_type_of(self.target_type, target).scalar
        final = IISLLDRegressor("auto" if ready_made else "single", tol=TOL)
        inferred = self.labels is None and target.ndim == 1
        if inferred and len(np.unique(target[weights > 0])) >= MANY_LABELS:
            final.set_params(smoothness=SMOOTHNESS)
        if self.final_estimator is not None:
            final = seeded(self.final_estimator, rng)
        model, labels = final_model(final), self.labels
        if not hasattr(model, "predict_distribution"):
            raise TypeError(
                "final_estimator must have predict_distribution, as IISLLDRegressor "
                f"does; got {self.final_estimator!r}."
            )
        if getattr(model, "target_type", "auto") not in ("auto", self.target_type):
            raise ValueError("Set target_type on the stack, not on final_estimator.")
        if self.target_type != "auto":
            model.set_params(target_type=self.target_type)
        if ready_made:
            given = getattr(model, "labels", None) if labels is None else labels
            labels = column_labels(y, target, given)
        if labels is not None:
            model.set_params(labels=labels)
        return final
