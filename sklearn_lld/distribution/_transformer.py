"""The target encoder."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_lld._labels.decisions import check_decision, decide
from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid, check_width, check_within
from sklearn_lld._labels.kernels import Kernel, choose_kernel, encode
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._utils.saving import SavedModelMixin
from sklearn_lld._utils.validation import atomic_fit, check_numbers, column_names

_MISUSE = (
    "LabelDistributionTransformer encodes one column of targets, but got {}. As a "
    "Pipeline step it would encode X, never y. Write IISLLDRegressor(sigma=...), which "
    "encodes y itself, or TransformedTargetRegressor(regressor, "
    "transformer=LabelDistributionTransformer())."
)


class LabelDistributionTransformer(SavedModelMixin, TransformerMixin, BaseEstimator):
    """Encode each label as a distribution over a grid of labels.

    Like :class:`~sklearn.preprocessing.LabelBinarizer` it is for targets, not features.

    Parameters
    ----------
    distribution : {"auto", "gaussian", "triangle", "single"}, default="auto"
        How a label is spread. "auto" is the triangle if `l` is set, else the Gaussian.
        "single", and any width too narrow to reach a label, picks the nearest label.
    sigma : float, default=None
        The Gaussian's standard deviation, in the units of the labels. None is one
        grid step, or a twentieth of the grid if that is less.
    l : float, default=None
        The triangle's half-width, in the units of the labels. The paper's tables quote
        the whole base, so its 6 is `l=3`. None is three times the default `sigma`.
    labels : array-like of shape (n_labels,), default=None
        The increasing grid, of at most 10,000 labels, which must span the data. None
        follows the data: their scale if they have one, such as half stars or whole
        years, and otherwise about 96 labels from the least value to the greatest,
        closer where values are common. Values beyond go to its ends.
    decision : {"mode", "median", "mean"}, default="mode"
        How :meth:`inverse_transform` picks a label. The mode undoes the encoding
        exactly on the grid; the median is better for a regressor's predictions.

    Attributes
    ----------
    labels_ : ndarray of shape (n_labels,)
        The grid.
    cells_ : ndarray of shape (n_labels, 2)
        The lowest and highest value that each label stands for.
    segments_ : ndarray of shape (n_labels,)
        The default spread keeps to labels with one number. It differs across a wide
        gap, and for each value that many rows share.
    distribution_ : str
        The distribution that is used.
    width_ : float
        Its `sigma` or `l`.
    width_in_steps_ : bool
        Whether that is in steps of an uneven grid, as opposed to the labels' units.
    input_ndim_ : int
        1 if fitted on a vector and 2 if on a column.

    Examples
    --------
    >>> from sklearn_lld import LabelDistributionTransformer
    >>> encoder = LabelDistributionTransformer(l=2, labels=range(5))
    >>> distributions = encoder.fit_transform([2, 3])
    >>> distributions
    array([[0.  , 0.25, 0.5 , 0.25, 0.  ],
           [0.  , 0.  , 0.25, 0.5 , 0.25]])
    >>> encoder.inverse_transform(distributions)
    array([2., 3.])
    """

    def __init__(
        self,
        distribution: str = "auto",
        sigma: float | None = None,
        l: float | None = None,
        labels: ArrayLike | None = None,
        decision: str = "mode",
    ) -> None:
        self.distribution = distribution
        self.sigma = sigma
        self.l = l
        self.labels = labels
        self.decision = decision

    @atomic_fit
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Find the grid and the width.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The labels.
        y : None
            Must be None; anything else means that features are being encoded.

        Returns
        -------
        self
            The fitted transformer.
        """
        if y is not None:
            raise ValueError(_MISUSE.format("both an X and a y"))
        check_decision(self.decision)
        values = _check_column(X)
        self.input_ndim_ = values.ndim
        grid = resolve_grid(self.labels, values.ravel(), np.ones(len(values)))
        self.labels_, self.cells_, self.segments_, _ = grid
        self.distribution_, self.width_, self.width_in_steps_ = choose_kernel(
            self.distribution, self.sigma, self.l, grid
        )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Spread each label over the grid.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The labels.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            Rows that sum to 1.
        """
        check_is_fitted(self)
        values = _check_column(X).ravel()
        if self.labels is not None:
            check_within(values, self.labels_)
        kernel = Kernel(self.distribution_, self.width_, self.width_in_steps_)
        return encode(values, Grid(self.labels_, self.cells_, self.segments_), kernel)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Pick a label for each distribution.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_labels)
            Distributions, or a regressor's estimates of them. Negative entries count
            as zero.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, 1)
            The labels, shaped like those given to :meth:`fit`.
        """
        check_is_fitted(self)
        check_decision(self.decision)
        scores = check_numbers(X, dtype=np.float64, input_name="X")
        check_width(scores, self.labels_, "X")
        _check_column_order(X, self.get_feature_names_out())
        if not scores.any(axis=1).all():
            raise ValueError("X has an all-zero row, which points to no label.")
        peak = scores.max(axis=1, keepdims=True)
        mass = np.where(peak > 0, np.maximum(scores, 0), scores == peak)
        # A spread in steps peaks at its own label, whatever the cells' widths.
        by_mass = self.width_in_steps_ and self.decision == "mode"
        cells = Grid.of(self.labels_).cells if by_mass else self.cells_
        mass /= mass.sum(axis=1, keepdims=True)
        values = decide(LabelDistributions(mass, self.labels_, cells), self.decision)
        return values if self.input_ndim_ == 1 else values[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each output column after its label.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_labels,)
            Names such as "label_30".
        """
        check_is_fitted(self)
        return np.array([f"label_{label:.15g}" for label in self.labels_], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version == 1 and "labels_" in state:
            _, state["cells_"], state["segments_"], _ = Grid.of(state["labels_"])
            state["width_in_steps_"] = False


def _check_column(X: ArrayLike) -> np.ndarray:
    values = check_numbers(X, ensure_2d=False, dtype=np.float64, input_name="y")
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(_MISUSE.format(f"{values.shape[1]} columns"))
    return values


def _check_column_order(X: Any, expected: np.ndarray) -> None:
    names = column_names(X)
    if names != list(expected) and set(names) == set(expected):
        raise ValueError("The columns of X are not in the order of the labels.")
