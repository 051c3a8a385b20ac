"""Predicted distributions against the true labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from sklearn_lld._labels.grid import check_labels, check_on_grid
from sklearn_lld._labels.unwrap import grid_and_distributions
from sklearn_lld._utils.validation import check_vector
from sklearn_lld.plotting._axes import get_axes
from sklearn_lld.plotting._docs import fill_docs


@fill_docs
@dataclass(kw_only=True, eq=False, repr=False)
class DistributionDisplay:
    """Heat map of predicted distributions, with the true labels drawn over it.

    Each column is one row's distribution, and the rows are sorted by their true label.
    Usually made by :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    y_true : ndarray of shape (n_samples,)
        True labels.
    distributions : ndarray of shape (n_samples, n_labels)
        Predicted distributions.
    labels : ndarray of shape (n_labels,)
        Their grid.
    label_name : str, default="Label"
        What the labels are, such as "Age".

    Attributes
    ----------
    mesh_ : matplotlib QuadMesh
        The heat map.
    truth_ : matplotlib StepPatch
        The true labels.
    $axes

    Examples
    --------
    >>> from sklearn_lld import IISLLDRegressor
    >>> from sklearn_lld.datasets import make_ageing
    >>> from sklearn_lld.plotting import DistributionDisplay
    >>> faces = make_ageing(random_state=0)
    >>> model = IISLLDRegressor().fit(faces.data[:500], faces.target[:500])
    >>> display = DistributionDisplay.from_estimator(
    ...     model, faces.data[500:], faces.target[500:], label_name="Age"
    ... )
    >>> display.ax_.get_ylabel()
    'Age'
    """

    y_true: np.ndarray
    distributions: np.ndarray
    labels: np.ndarray
    label_name: str = "Label"

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, y: ArrayLike, **kwargs: Any
    ) -> Self:
        """Plot a fitted model's distributions for X.

        Parameters
        ----------
        estimator : estimator
            A label distribution regressor, alone or in a pipeline or a search.
        $data

        $returns_display
        """
        labels, distributions = grid_and_distributions(estimator, X)
        return cls.from_predictions(y, distributions, labels, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        distributions: ArrayLike,
        labels: ArrayLike,
        *,
        label_name: str | None = None,
        ax: Axes | None = None,
        **mesh_kwargs: Any,
    ) -> Self:
        """Plot distributions that have been predicted already.

        Parameters
        ----------
        $distributions
        label_name : str, default=None
            What the labels are. None takes the name of a Series.
        $ax
        $mesh_kwargs

        $returns_display
        """
        y, grid = check_vector(y_true, "y_true"), check_labels(labels)
        mass = check_on_grid(distributions, grid)
        check_consistent_length(y, mass)
        name = label_name or getattr(y_true, "name", None) or "Label"
        display = cls(y_true=y, distributions=mass, labels=grid, label_name=str(name))
        return display.plot(ax, **mesh_kwargs)

    def plot(self, ax: Axes | None = None, **mesh_kwargs: Any) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        $ax
        $mesh_kwargs

        $returns_self
        """
        ax = get_axes(ax)
        order = np.lexsort((self.distributions @ self.labels, self.y_true))
        rows = np.arange(len(order))
        # A few sure predictions would otherwise wash out all the others.
        typical_peak = np.quantile(self.distributions.max(axis=1), 0.75)
        style: dict[str, Any] = {"cmap": "Blues", "rasterized": True}
        if "norm" not in mesh_kwargs:
            style |= {"vmin": 0, "vmax": typical_peak}
        self.mesh_ = ax.pcolormesh(
            rows, self.labels, self.distributions[order].T, **style | mesh_kwargs
        )
        self.truth_ = ax.stairs(
            self.y_true[order],
            np.r_[rows, len(rows)] - 0.5,
            baseline=None,
            color="C3",
            linewidth=1.5,
            label="Truth",
        )
        ax.figure.colorbar(self.mesh_, label="Predicted probability", extend="max")
        ax.set_xlabel("Rows, in order of their true label")
        ax.set_ylabel(self.label_name, parse_math=False, usetex=False)
        ax.legend(loc="upper left")
        self.ax_, self.figure_ = ax, ax.figure
        return self
