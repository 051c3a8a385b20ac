"""The classifier for ordered categories."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels.decisions import check_decision
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import check_label_count
from sklearn_lld._labels.placement import MAX_LEVELS
from sklearn_lld._labels.predictor import DistributionMixin
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.unwrap import final_model, grid_and_distributions
from sklearn_lld._utils.validation import atomic_fit, encode_ids, private_rng
from sklearn_lld.distribution._stacking.estimator import StackingLLDRegressor
from sklearn_lld.distribution._stacking.members import fit_with, seeded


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
        None is a :class:`StackingLLDRegressor`, which takes a raw table.
    levels : array-like of shape (n_levels,), default=None
        All categories, from the lowest to the highest. None takes them from y: an
        ordered pandas Categorical, a polars Enum, or numbers. Plain strings have no
        order, so `predict` then gives the likeliest, and only `predict_proba` besides.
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
    classes_ : ndarray of shape (n_levels,)
        The same categories, sorted. The columns of `predict_proba` follow it.
    labels_ : ndarray of shape (n_levels,)
        The number of each level: 0, 1, 2, ...
    ordered_ : bool
        Whether the order is known. If not, `levels_` is just sorted.
    estimator_ : estimator
        The fitted regressor.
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
        levels = _declared_levels(y) if self.levels is None else self.levels
        self._has_scale = levels is not None
        check_decision(self._decision)
        self.levels_, places, self.ordered_ = _read_levels(y, levels)
        self.classes_ = np.sort(self.levels_)
        self.labels_ = np.arange(len(self.levels_))
        estimator = self.estimator
        if estimator is None:
            estimator = StackingLLDRegressor(n_jobs=self.n_jobs, verbose=self.verbose)
        if not hasattr(final_model(estimator), "predict_distribution"):
            raise TypeError(
                "estimator must have predict_distribution, as IISLLDRegressor does; "
                f"got {estimator!r}."
            )
        estimator = seeded(estimator, private_rng(self.random_state))
        # With the whole scale as its grid, a level that y lacks keeps its column.
        final_model(estimator).set_params(labels=self.labels_)
        self.estimator_ = fit_with(estimator, X, places, sample_weight, groups)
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
        ndarray of shape (n_samples, n_levels)
            Rows that sum to 1, with columns in the order of `classes_`.
        """
        check_is_fitted(self)
        distributions = grid_and_distributions(self.estimator_, X)[1]
        return distributions[:, np.argsort(self.levels_)]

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
        return super().score(X, y, sample_weight)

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
        return LabelDistributions.from_estimator(self.estimator_, X)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 2 and "labels_" in state:
            state["n_effective_"] = None

    def _name(self, places: np.ndarray) -> np.ndarray:
        return self.levels_[np.rint(places).astype(np.intp)]


def _read_levels(y: Any, levels: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """The scale, each row's place on it, and whether its order is known."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    seen, index = encode_ids(y, "y")
    if levels is None:
        fractional = seen.dtype.kind == "f" and np.any(seen % 1)
        # Half stars are a scale; fractions that seldom come again are measurements.
        if fractional and len(seen) > min(MAX_LEVELS, len(index) / 2):
            raise ValueError(
                "Unknown label type: y is continuous. Use StackingLLDRegressor, or "
                "pass levels."
            )
        check_label_count(len(seen))
        return seen, index, seen.dtype.kind in "biuf" or len(seen) < 2

    if np.ndim(levels) != 1:
        raise ValueError(f"levels must be a list, lowest first; got {levels!r}.")
    names, order = encode_ids(list(levels), "levels")
    if len(names) < len(order):
        raise ValueError(f"levels holds a category twice: {list(levels)}.")
    place = {level: i for i, level in enumerate(names[order].tolist())}
    if unknown := [value for value in seen.tolist() if value not in place]:
        raise ValueError(f"y holds {unknown[:5]}, which levels lacks: {list(place)}.")
    return names[order], np.array([place[v] for v in seen.tolist()])[index], True


def _declared_levels(y: Any) -> list | None:
    """The categories of an ordered pandas Categorical or of a polars Enum."""
    dtype = next(iter(y.dtypes)) if hasattr(y, "columns") else getattr(y, "dtype", None)
    ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(dtype.categories) if ordered else None  # type: ignore[union-attr]
