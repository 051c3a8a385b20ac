"""The label distribution regressor."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from tqdm.auto import trange

from sklearn_lld._labels.grid import (
    check_label_count,
    check_labels,
    check_width,
    resolve_labels,
)
from sklearn_lld._labels.kernels import SINGLE, choose_kernel
from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.validation import atomic_fit, check_option, check_real
from sklearn_lld.distribution._base import BaseLabelDistributionRegressor
from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.iis.solver import solve_iis
from sklearn_lld.distribution._linear.lbfgs.descent import Request
from sklearn_lld.distribution._linear.lbfgs.solver import Solution, resume, solve
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty, even_modes, quantile_modes

DEFAULT_MAX_ITER = {"lbfgs": 2000, "iis": 100}


class IISLLDRegressor(BaseLabelDistributionRegressor):
    """Predict an ordered value, such as an age, by learning from label distributions.

    Each training label is spread over its neighbours on a grid, and a softmax model
    is fitted to those distributions (Geng, Smith-Miles and Zhou, AAAI 2010). By
    default neighbouring labels get similar weights, and the penalties tune themselves.

    Parameters
    ----------
    distribution : {"auto", "gaussian", "triangle", "single"}, default="auto"
        How a label is spread. "auto" is the triangle if `l` is set, else the Gaussian.
    sigma : float, default=None
        The Gaussian's standard deviation, in the units of y. None is one grid step,
        or a twentieth of the grid if that is less.
    l : float, default=None
        The triangle's half-width, in the units of y. The paper's tables quote the
        whole base, so its 6 is `l=3`. None is three times the default `sigma`.
    labels : array-like of shape (n_labels,), default=None
        The increasing grid, of at most 10,000 labels, which must span y. None infers
        it, as in :class:`LabelDistributionTransformer`.
    solver : {"lbfgs", "iis"}, default="lbfgs"
        "iis" is the paper's improved iterative scaling. It has no penalty, so
        `max_iter` is its only regulariser.
    alpha : float or "auto", default="auto"
        The penalty on the mean KL divergence is
        `alpha / 2 * (‖coef‖² + smoothness * ‖second differences of coef‖²)`.
    smoothness : float or "auto", default="auto"
        How alike the weights of neighbouring labels are made.
    smoothness_axis : {"labels", "quantiles"}, default="labels"
        What the second differences are taken along. "quantiles" lets the weights bend
        more where labels are common, which suits skewed targets such as age.
    decision : {"median", "mode", "mean"}, default="median"
        How `predict` picks a label. The median is best for absolute error, the mean
        for squared error; the mode is the paper's.
    balance : float, default=0.0
        From 0 to 1. Before the decision, each probability is divided by the label's
        training frequency to this power, which helps rare labels. Distributions,
        quantiles and intervals do not change.
    fit_intercept : bool, default=True
        Whether each label has an intercept.
    max_iter : int, default=None
        The most steps that "lbfgs" takes (None is 2000), or the number that "iis"
        takes (None is 100).
    tol : float, default=1e-5
        "lbfgs" stops when its estimated distance from the optimum is below this
        fraction of the mean KL divergence (or of a tenth of that of uniform
        predictions, if that is more).
    warm_start : bool, default=False
        Whether to start from the last fit, if it had the same labels and columns.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels,)
        The grid. For ready-made distributions it defaults to 0, 1, 2, ...
    coef_ : ndarray of shape (n_labels, n_features)
        The weights of each label.
    intercept_ : ndarray of shape (n_labels,)
        The intercept of each label.
    alpha_ : float
        The `alpha` that was used; 0 for "iis".
    smoothness_ : float
        The `smoothness` that was used; 0 for "iis".
    label_frequencies_ : ndarray of shape (n_labels,)
        The mean training distribution, floored at one observation.
    scalar_target_ : bool
        Whether y held labels, as opposed to distributions.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.

    See Also
    --------
    IISLLDRegressorCV : Chooses the width, and calibrates the intervals.

    Examples
    --------
    >>> from sklearn_lld import IISLLDRegressor
    >>> from sklearn_lld.datasets import make_ageing
    >>> faces = make_ageing(random_state=0)
    >>> model = IISLLDRegressor().fit(faces.data, faces.target)
    >>> model.predict(faces.data[:3]).shape
    (3,)
    >>> model.predict_distribution(faces.data[:3]).sum(axis=1)
    array([1., 1., 1.])
    """

    def __init__(
        self,
        distribution: str = "auto",
        sigma: float | None = None,
        l: float | None = None,
        labels: ArrayLike | None = None,
        *,
        solver: str = "lbfgs",
        alpha: float | str = "auto",
        smoothness: float | str = "auto",
        smoothness_axis: str = "labels",
        decision: str = "median",
        balance: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-5,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.distribution = distribution
        self.sigma = sigma
        self.l = l
        self.labels = labels
        self.solver = solver
        self.alpha = alpha
        self.smoothness = smoothness
        self.smoothness_axis = smoothness_axis
        self.decision = decision
        self.balance = balance
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model to labels or to ready-made distributions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features. They share one penalty, so standardise unlike units first.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Labels, or one distribution a row. Vote counts are normalised.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers count as repeats of a row. Of other weights only the
            proportions matter.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_params()
        features, target, counts = self._check_training_data(X, y, sample_weight)
        targets = self._make_targets(target, counts)
        warm = (
            self.warm_start
            and hasattr(self, "coef_")
            and self.coef_.shape[1] == features.shape[1]
            and np.array_equal(self.labels_, targets.labels)
        )
        if self.solver == "iis":
            self._fit_iis(features, targets, warm)
        else:
            design = Design(features, targets.weights, self.fit_intercept)
            objective = self._make_objective(design, targets)
            self._fit_lbfgs(objective, self._last_solution(objective) if warm else None)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's score check forces alpha=0.01, a thousand times too much.
        tags.regressor_tags.poor_score = True
        return tags

    def _check_params(self) -> None:
        check_option(self.solver, "solver", tuple(DEFAULT_MAX_ITER))
        check_option(self.smoothness_axis, "smoothness_axis", ("labels", "quantiles"))
        self._check_decision()
        check_real(self.tol, "tol", 0)
        for name in ("fit_intercept", "warm_start"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if self.max_iter is not None:
            check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        penalised = any(self._given_penalties()) or self.smoothness_axis != "labels"
        if self.solver == "iis" and penalised:
            raise ValueError(
                "solver='iis' has no penalty: leave alpha, smoothness and "
                "smoothness_axis unset, or use solver='lbfgs'."
            )

    def _given_penalties(self) -> tuple[float | None, float | None]:
        """alpha and smoothness, with None for "auto"."""

        def given(value: float | str, name: str) -> float | None:
            if not isinstance(value, str):
                return check_real(value, name, 0)
            if value != "auto":
                raise ValueError(f"{name} must be 'auto' or a number, got {value!r}.")
            return None

        return given(self.alpha, "alpha"), given(self.smoothness, "smoothness")

    def _make_targets(self, y: np.ndarray, counts: np.ndarray) -> Targets:
        if y.ndim == 1:
            labels = resolve_labels(self.labels, y, counts)
            kernel = choose_kernel(self.distribution, self.sigma, self.l, labels)
            return Targets(y, labels, kernel, counts)
        if (self.distribution, self.sigma, self.l) != ("auto", None, None):
            raise ValueError(
                "y already holds distributions, so distribution, sigma and l would "
                "have no effect; leave them unset."
            )
        check_label_count(y.shape[1])
        labels = check_labels(range(y.shape[1]) if self.labels is None else self.labels)
        check_width(y, labels, "y")
        return Targets(y, labels, None, counts)

    def _make_objective(self, design: Design, targets: Targets) -> Objective:
        if self.smoothness_axis == "labels":
            return Objective(design, targets, even_modes(len(targets.labels)))
        # Left unspread, every width shares one axis.
        unspread = replace(targets, kernel=None if targets.kernel is None else SINGLE)
        return Objective(design, targets, quantile_modes(unspread.frequencies))

    def _steps(self) -> Iterable[int]:
        n_steps = self.max_iter or DEFAULT_MAX_ITER[self.solver]
        if not self.verbose:
            return range(n_steps)
        # L-BFGS stops long before its limit, so its bar only counts.
        total = n_steps if self.solver == "iis" else np.inf
        return trange(n_steps, desc=type(self).__name__, total=total)

    def _last_solution(self, objective: Objective) -> Solution:
        theta = objective.from_features(self.coef_, self.intercept_)
        penalty = Penalty(self.alpha_ / objective.design.scale**2, self.smoothness_)
        return resume(objective, theta, penalty)

    def _fit_lbfgs(self, objective: Objective, start: Solution | None) -> Solution:
        design = objective.design
        alpha, smoothness = self._given_penalties()
        unitless = None if alpha is None else alpha / design.scale**2
        request = Request(unitless, smoothness, self.tol)
        solution = solve(objective, request, start, self._steps())
        if not solution.converged:
            warnings.warn(
                f"The solver did not converge in {solution.n_iter} iterations. "
                "Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.coef_, self.intercept_ = objective.to_features(solution.stages[-1])
        tuned = solution.penalty.alpha * design.scale**2
        self.alpha_ = tuned if alpha is None else alpha
        self.smoothness_ = solution.penalty.smoothness
        self.n_iter_ = solution.n_iter
        self._store_targets(objective.targets)
        return solution

    def _fit_iis(self, X: Any, targets: Targets, warm: bool) -> None:
        n_samples, n_features = X.shape
        theta = np.zeros((len(targets.labels), n_features + self.fit_intercept))
        if warm:
            theta += np.column_stack([self.coef_, self.intercept_])[:, : theta.shape[1]]
        X = X.astype(np.float64, copy=False)
        if self.fit_intercept:
            ones = np.ones((n_samples, 1))
            X = (
                sparse.hstack([X, ones], "csr")
                if sparse.issparse(X)
                else np.c_[X, ones]
            )
        theta = solve_iis(X, targets, theta, self._steps())
        self.coef_ = theta[:, :n_features]
        self.intercept_ = theta[:, n_features:].sum(axis=1)
        self.alpha_ = self.smoothness_ = 0.0
        self.n_iter_ = self.max_iter or DEFAULT_MAX_ITER["iis"]
        self._store_targets(targets)

    def _store_targets(self, targets: Targets) -> None:
        self.labels_ = targets.labels
        self.scalar_target_ = targets.kernel is not None
        # Without the floor, `balance` would let labels that have no data win.
        self.label_frequencies_ = np.maximum(
            targets.frequencies, 1 / targets.counts.sum()
        )
