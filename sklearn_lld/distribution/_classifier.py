"""The classifier for ordered categories."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_consistent_length, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels.decisions import check_decision
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid
from sklearn_lld._labels.levels import better_order, read_categories
from sklearn_lld._labels.predictor import DistributionMixin
from sklearn_lld._utils.blocks import take_rows
from sklearn_lld._utils.routing import fit_with
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.seeding import seeded
from sklearn_lld._utils.unwrap import final_model, grid_and_distributions
from sklearn_lld._utils.validation import (
    atomic_fit,
    check_weights,
    encode_ids,
    private_rng,
)
from sklearn_lld.distribution._stacking.estimator import StackingLLDRegressor

# Enough rows to show which levels a model confuses.
ORDERING_ROWS = 2000


class OrdinalLLDClassifier(
    SavedModelMixin, ClassifierMixin, DistributionMixin, BaseEstimator
):
    """Predict an ordered category, such as mild < moderate < severe.

    The categories are numbered along their scale, and a label distribution regressor
    learns those numbers. Predictions, quantiles and intervals are categories again.

    Parameters
    ----------
    estimator : estimator, default=None
        A regressor with `predict_distribution`, alone or in a pipeline or a search.
        None is a :class:`StackingLLDRegressor`, which takes a raw table. A
        `FrozenEstimator` is used as it is, and must have one label for each level.
    levels : array-like of shape (n_levels,), default=None
        All categories, from the lowest to the highest. None takes them from y: an
        ordered pandas Categorical, a polars Enum, or numbers. Plain strings have no
        order, so `predict` then gives the likeliest, and only `predict_proba` besides.
        If y holds 0, 1, 2, ... in their place, as scikit-learn's ensembles make it,
        those number the levels in *sorted* order.
    decision : {"auto", "median", "mode", "mean"}, default="auto"
        How `predict` picks a category. The median is the fewest steps off on average,
        and the mode is right most often. The mean is rounded to a category. "auto" is
        the median if `levels` or the type of y gives the order. For plain numbers it is
        the mode, which scikit-learn expects of a classifier.
    n_jobs : int, default=None
        How many folds joblib runs at once, in the default estimator.
    random_state : int or RandomState, default=None
        Seeds the estimator, unless it has a seed.
    verbose : int, default=0
        Whether the default estimator shows a progress bar.

    Attributes
    ----------
    levels_ : ndarray of shape (n_levels,)
        The categories in the scale's order, seen in training or not. The columns of
        `predict_distribution` follow it.
    classes_ : ndarray of shape (n_classes,)
        The categories seen in training, sorted. The columns of `predict_proba` follow
        it, and `predict` gives no others.
    labels_ : ndarray of shape (n_levels,)
        The number of each level: 0, 1, 2, ...
    ordered_ : bool
        Whether the order is known. If not, `levels_` is just sorted.
    estimator_ : estimator
        The fitted regressor.
    places_ : ndarray of shape (n_levels,)
        The number by which the regressor knows each level. It is `labels_`, unless y
        held plain strings or the codes 0, 1, 2, ... and the data show another order.
    n_effective_ : float
        How many independent observations the training rows amount to, given their
        copies and weights.
    n_features_in_ : int
        The number of columns of X, if it had any.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.

    Examples
    --------
    >>> from sklearn_lld import OrdinalLLDClassifier
    >>> levels = ["mild", "moderate", "severe"]
    >>> X = [[dose] for dose in range(90)]
    >>> y = [levels[dose // 30] for dose in range(90)]
    >>> model = OrdinalLLDClassifier(levels=levels, random_state=0).fit(X, y)
    >>> model.predict([[10], [45], [80]]).tolist()
    ['mild', 'moderate', 'severe']
    >>> model.predict_interval([[60]]).tolist()
    [['moderate', 'severe']]
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        levels: ArrayLike | None = None,
        decision: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.levels = levels
        self.decision = decision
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
        """Fit the estimator to the categories' places on the scale.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A table, or whatever `estimator` takes.
        y : array-like of shape (n_samples,)
            Categories.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        groups : array-like of shape (n_samples,), default=None
            Who or what each row belongs to, for an estimator that takes groups.

        Returns
        -------
        self
            The fitted classifier.
        """
        categories = read_categories(y, self.levels)
        self.levels_, places, self._has_scale = categories
        check_decision(self._decision)
        self.ordered_ = categories.is_ordered
        self.classes_ = np.sort(self.levels_[np.unique(places)])
        self.places_ = self.labels_ = np.arange(len(self.levels_))
        estimator = fit_with(self._make_estimator(), X, places, sample_weight, groups)
        if categories.may_be_shuffled and not self._is_frozen(estimator):
            estimator, self.places_ = _reorder(
                estimator, X, places, sample_weight, groups
            )
        self.estimator_ = estimator
        self.n_effective_ = getattr(final_model(estimator), "n_effective_", None)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(estimator, name):
                setattr(self, name, getattr(estimator, name))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each category, as scikit-learn orders them.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Rows that sum to 1, with columns in the order of `classes_`.
        """
        check_is_fitted(self)
        mass = grid_and_distributions(self.estimator_, X)[1]
        mass = mass[:, self.places_[self._class_levels()]]
        return mass / mass.sum(axis=1, keepdims=True)

    def predict_distribution(self, X: Any) -> np.ndarray:
        """Predict the probability of each category, along the scale.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
            Rows that sum to 1, with columns in the order of `levels_`.
        """
        return self._distributions(X).mass

    def predict(
        self,
        X: Any,
        return_distribution: bool = False,
        *,
        return_interval: bool = False,
        coverage: float | None = None,
        quantiles: ArrayLike | None = None,
    ) -> Any:
        """Predict a category for each row.

        A `Pipeline` passes the options on.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.
        return_distribution : bool, default=False
            Whether to return categories and :meth:`predict_distribution`.
        return_interval : bool, default=False
            Whether to return categories and :meth:`predict_interval`.
        coverage : float, default=None
            The coverage of those intervals. None is 0.9.
        quantiles : array-like of shape (n_quantiles,), default=None
            Levels for which to return :meth:`predict_quantiles` instead.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The category that `decision` picks for each row.
        extra : ndarray of shape (n_samples, n_levels) or (n_samples, 2)
            Only with `return_distribution` or `return_interval`.
        """
        check_is_fitted(self)
        plain = coverage is None and quantiles is None
        if not (self.ordered_ or return_distribution or return_interval) and plain:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        result = super().predict(
            X,
            return_distribution,
            return_interval=return_interval,
            coverage=coverage,
            quantiles=quantiles,
        )
        if return_distribution:
            return self._name(result[0]), result[1]
        if return_interval:
            return self._name(result[0]), self._name(result[1])
        return self._name(result) if quantiles is None else result

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        """Predict quantiles of each row's distribution.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.
        quantiles : array-like of shape (n_quantiles,)
            Probabilities from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The lowest category at which the cumulative probability reaches each.
        """
        return self._name(super().predict_quantiles(X, quantiles))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a central interval for each row's category.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.
        coverage : float, default=0.9
            The share of true categories that the intervals should hold, in (0, 1).

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest category of each interval, both included.
        """
        return self._name(super().predict_interval(X, coverage))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the share of rows whose category is predicted exactly.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.
        y : array-like of shape (n_samples,)
            True categories.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        float
            The accuracy.
        """
        # `accuracy_score` takes neither half stars nor pandas' intervals.
        check_consistent_length(X, y)
        seen, index = encode_ids(y, "y")
        if (seen.dtype.kind == "U") != (self.classes_.dtype.kind == "U"):
            raise ValueError(f"y holds {seen[:5]}, but classes_ are {self.classes_}.")
        right = self.predict(X) == seen[index]
        return float(
            np.average(right, weights=check_weights(sample_weight, len(right)))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = StackingLLDRegressor() if self.estimator is None else self.estimator
        tags.input_tags = get_tags(inner).input_tags
        return tags

    @property
    def _decision(self) -> str:
        usual = "median" if self._has_scale else "mode"
        return usual if self.decision == "auto" else self.decision

    def _distributions(self, X: Any) -> LabelDistributions:
        """Those of the estimator, which may have calibrated their intervals."""
        check_is_fitted(self)
        if not self.ordered_:
            raise ValueError(
                f"The order of {self.levels_.tolist()} is not known. Pass levels, from "
                "the lowest to the highest, or make y an ordered Categorical or Enum."
            )
        mass = grid_and_distributions(self.estimator_, X)[1][:, self.places_]
        # A calibration holds only for the order in which it was made.
        same_order = np.array_equal(self.places_, self.labels_)
        model = final_model(self.estimator_) if same_order else None
        return LabelDistributions(
            mass,
            self.labels_,
            Grid.of(self.labels_).cells,
            interval_tails=getattr(model, "interval_tails_", None),
            max_coverage=getattr(model, "max_coverage_", 1.0),
        )

    def _decide(self, distributions: LabelDistributions) -> np.ndarray:
        """The place of the nearest level that is among `classes_`."""
        seen = np.sort(self._class_levels())
        borders = (seen[:-1] + seen[1:]) / 2
        return seen[np.searchsorted(borders, super()._decide(distributions))]

    def _class_levels(self) -> np.ndarray:
        """The index of each of `classes_` into `levels_`."""
        order = np.argsort(self.levels_)
        return order[np.searchsorted(self.levels_[order], self.classes_)]

    def _make_estimator(self) -> Any:
        estimator = self.estimator
        if estimator is None:
            estimator = StackingLLDRegressor(n_jobs=self.n_jobs, verbose=self.verbose)
        if not hasattr(final_model(estimator), "predict_distribution"):
            raise TypeError(
                "estimator must have predict_distribution, as IISLLDRegressor does; "
                f"got {estimator!r}."
            )
        estimator = seeded(estimator, private_rng(self.random_state))
        model = final_model(estimator)
        if not self._is_frozen(estimator):
            # With the whole scale as its grid, a level that y lacks keeps its column.
            model.set_params(labels=self.labels_)
            return estimator
        check_is_fitted(model)
        if len(model.labels_) != len(self.levels_):
            raise ValueError(
                f"The frozen estimator has {len(model.labels_)} labels, but there are "
                f"{len(self.levels_)} levels. Pass levels, one for each of its labels_."
            )
        return estimator

    def _is_frozen(self, copy: Any) -> bool:
        """Whether a clone of `estimator` still holds the user's own model."""
        return final_model(copy) is final_model(self.estimator)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 2 and "labels_" in state:
            state |= {"n_effective_": None, "places_": state["labels_"]}

    def _name(self, places: np.ndarray) -> np.ndarray:
        return self.levels_[np.rint(places).astype(np.intp)]


def _reorder(
    fitted: Any, X: Any, places: np.ndarray, sample_weight: Any, groups: Any
) -> tuple[Any, np.ndarray]:
    """Fit again if another order suits the data; return the model and its order."""
    weights = check_weights(sample_weight, len(places))
    rows = np.flatnonzero(weights)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:ORDERING_ROWS])
    mass = grid_and_distributions(fitted, take_rows(indexable(X)[0], rows))[1]
    if (order := better_order(places[rows], mass, weights[rows])) is None:
        return fitted, np.arange(mass.shape[1])
    return fit_with(clone(fitted), X, order[places], sample_weight, groups), order
