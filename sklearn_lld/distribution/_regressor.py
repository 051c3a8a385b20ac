"""The label distribution regressor."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sklearn_lld._labels.observations import Observations
from sklearn_lld._labels.target_types import target_type_of
from sklearn_lld._labels.target_types.exact import column_labels
from sklearn_lld._utils.validation import atomic_fit
from sklearn_lld.distribution._base import BaseLinearRegressor
from sklearn_lld.distribution._fitting import FittedRegressor, fit_regressors


class IISLLDRegressor(BaseLinearRegressor):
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
        or a twentieth of the grid if that is less, and spares values that many rows
        share.
    l : float, default=None
        The triangle's half-width, in the units of y. The paper's tables quote the
        whole base, so its 6 is `l=3`. None is three times the default `sigma`.
    labels : array-like of shape (n_labels,), default=None
        The increasing grid, of at most 10,000 labels, which must span y. None infers
        it, as in :class:`LabelDistributionTransformer`. Time grows in step with the
        labels, or with their cube if `smoothness` is given or y holds distributions.
    target_type : str, default="auto"
        What y holds. "auto" is labels for one column and "distribution" for more. For
        uncertain labels: "range" is the lowest and highest value, with `inf` for an
        open end; "mean_std" an estimate and its standard error; "ratings" one column a
        rater, with NaN for none. Unless `labels` is given, an open end stays open: a
        prediction beyond the last finite end is `inf`.
    solver : {"lbfgs", "iis"}, default="lbfgs"
        "iis" is the paper's improved iterative scaling. It has no penalty, so
        `max_iter` is its only regulariser.
    alpha : float or "auto", default="auto"
        The penalty on the mean KL divergence is
        `alpha / 2 * (‖coef‖² + smoothness * ‖second differences of coef‖²)`. "auto"
        also standardises the columns if the data favour that.
    smoothness : float or "auto", default="auto"
        How alike the weights of neighbouring labels are made.
    smoothness_axis : {"labels", "quantiles"}, default="labels"
        What the second differences are taken along. "quantiles" lets the weights bend
        more where labels are common, which suits skewed targets such as age.
    decision : {"median", "mode", "mean"}, default="median"
        How `predict` picks a label. The median is best for absolute error, the mean
        for squared error; the mode is the paper's. A fit for the mean keeps even stray
        labels, and sets the intercepts so that the training rows' means average to the
        mean of y.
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
        Whether to start from the last fit, if it had as many labels and columns.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels,)
        The grid. For ready-made distributions it defaults to their numeric column
        names, or else 0, 1, 2, ...
    cells_ : ndarray of shape (n_labels, 2)
        The lowest and highest value that each label stands for. An open cell has an
        infinite end, and its label is a mere placeholder.
    coef_ : ndarray of shape (n_labels, n_features)
        The weights of each label.
    intercept_ : ndarray of shape (n_labels,)
        The intercept of each label.
    alpha_ : float
        The `alpha` that was used; 0 for "iis".
    smoothness_ : float
        The `smoothness` that was used; 0 for "iis".
    feature_scale_ : ndarray of shape (n_features,)
        The penalty acts on `coef_ * feature_scale_`. Ones, unless standardised.
    interval_tails_ : ndarray of shape (1001,) or None
        The probability that an interval leaves out on each side, at coverages from 0
        to 1. None where intervals are the distribution's own.
    max_coverage_ : float
        The chance that a new label lies within the grid.
    rater_bias_, rater_std_ : ndarray of shape (n_raters,) or None
        For "ratings": each rater's offset from the average one, and noise.
    label_frequencies_ : ndarray of shape (n_labels,)
        The mean training distribution, floored at one observation.
    scalar_target_ : bool
        Whether y held labels, as opposed to distributions.
    n_iter_ : int
        The number of iterations.
    n_effective_ : float
        How many independent observations the training rows amount to, given their
        copies and weights.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had any.

    See Also
    --------
    IISLLDRegressorCV : Chooses the width, and calibrates intervals on folds.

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
        target_type: str = "auto",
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
        self.target_type = target_type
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
            Features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            Labels, or what `target_type` says. Vote counts are normalised.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. A whole weight equals so many copies of the row; neither makes
            the model surer than the distinct rows warrant.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit(X, y, sample_weight)
        return self

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        observations: Observations | None = None,
        calibrate: bool = True,
    ) -> FittedRegressor:
        """`fit`, for a caller that may know what the rows amount to."""
        sample, labels = self._check_training_data(X, y, sample_weight), self.labels
        if not target_type_of(self.target_type, sample.y).scalar:
            labels = column_labels(y, sample.y, labels)
        fitted = next(fit_regressors([self], sample, labels, calibrate, observations))
        self._adopt(fitted)
        return fitted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's score check forces alpha=0.01, a thousand times too much.
        tags.regressor_tags.poor_score = True
        return tags
