"""Predicted distributions against the true labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import sparse

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.target_types.ranges import centres
from sklearn_lld._utils.unwrap import final_model
from sklearn_lld.metrics._truth import check_predicted, read_truth, text_levels
from sklearn_lld.plotting._axes import get_axes
from sklearn_lld.plotting._docs import fill_docs

# More columns than a figure has pixels cannot be told apart.
MAX_COLUMNS = 1000
# Rows that each have their own grid are drawn on an even one of this length.
N_SHARED_LABELS = 300


@fill_docs
@dataclass(kw_only=True, eq=False, repr=False)
class DistributionDisplay:
    """Heat map of predicted distributions, with the true labels drawn over it.

    Each column is one row's distribution, and the rows are sorted by their true label.
    Beyond 1,000 rows, a column is the mean of neighbouring ones. On an uneven grid the
    colour is probability per unit of the label, so that wide cells do not stand out.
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
    levels : ndarray of shape (n_labels,), default=None
        Names of the labels, if they stand for categories.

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
    levels: np.ndarray | None = None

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
        $kwargs

        $returns_display
        """
        distributions = LabelDistributions.from_estimator(estimator, X)
        bounds, weights, rows = read_truth(estimator, X, y)
        truth = np.bincount(rows, weights * centres(bounds))
        kwargs.setdefault("levels", getattr(final_model(estimator), "levels_", None))
        kwargs["label_name"] = kwargs.get("label_name") or getattr(y, "name", None)
        return cls.from_predictions(truth, distributions, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        distributions: ArrayLike | LabelDistributions,
        labels: ArrayLike | None = None,
        *,
        label_name: str | None = None,
        levels: ArrayLike | None = None,
        ax: Axes | None = None,
        **mesh_kwargs: Any,
    ) -> Self:
        """Plot distributions that have been predicted already.

        Parameters
        ----------
        $distributions
        label_name : str, default=None
            What the labels are. None takes the name of a Series.
        levels : array-like of shape (n_labels,), default=None
            Names to show in place of numeric `labels`.
        $ax
        $mesh_kwargs

        $returns_display
        """
        bounds, predicted = check_predicted(y_true, distributions, labels)
        grid, mass = _on_one_grid(predicted)
        display = cls(
            y_true=centres(bounds),
            distributions=mass,
            labels=grid,
            label_name=str(label_name or getattr(y_true, "name", None) or "Label"),
            levels=text_levels(labels) if levels is None else np.asarray(levels),
        )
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
        starts, mass, truth = self._columns()
        edges = _cell_edges(self.labels)
        widths = np.diff(edges)
        even = np.allclose(widths, widths[0], rtol=1e-6, atol=0)
        shade = mass if even else mass / widths
        # A few sure predictions would otherwise wash out all the others, and so would
        # the density of an exact zero, so there the second highest cell counts.
        peaks = np.sort(shade, axis=1)[:, -1 if even else -2]
        typical_peak = np.quantile(peaks, 0.75) or shade.max()
        style: dict[str, Any] = {"cmap": "Blues", "rasterized": True}
        if "norm" not in mesh_kwargs:
            style |= {"vmin": 0, "vmax": typical_peak}
        self.mesh_ = ax.pcolormesh(starts - 0.5, edges, shade.T, **style | mesh_kwargs)
        self.truth_ = ax.stairs(
            truth, starts - 0.5, baseline=None, color="C3", linewidth=1.5, label="Truth"
        )
        meaning = "Predicted probability" if even else "Predicted density"
        ax.figure.colorbar(self.mesh_, label=meaning, extend="max")
        ax.set_xlabel("Rows, in order of their true label")
        ax.set_ylabel(self.label_name, parse_math=False, usetex=False)
        if self.levels is not None:
            names = list(map(str, self.levels))
            ax.set_yticks(self.labels, names, parse_math=False, usetex=False)
        ax.legend(loc="upper left")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns' edges among the sorted rows, mean distributions and truths."""
        order = np.lexsort((self.distributions @ self.labels, self.y_true))
        n_columns = min(len(order), MAX_COLUMNS)
        starts = np.arange(n_columns + 1) * len(order) // n_columns
        sizes = np.diff(starts)
        mean = sparse.csr_array((np.repeat(1 / sizes, sizes), order, starts))
        middles = order[starts[:-1] + sizes // 2]
        return starts, mean @ self.distributions, self.y_true[middles]


def _on_one_grid(predicted: LabelDistributions) -> tuple[np.ndarray, np.ndarray]:
    """Labels that all rows share, and the mass on them."""
    if not predicted._is_moved:
        return predicted.labels, predicted.mass
    ends = predicted.ppf([0.001, 0.999])
    ends = ends[np.isfinite(ends)]
    labels = np.unique(np.linspace(ends.min(), ends.max(), N_SHARED_LABELS))
    return labels, predicted._mass_on(np.c_[labels, labels])


def _cell_edges(labels: np.ndarray) -> np.ndarray:
    """Halfway between the labels, and as far again beyond the first and the last."""
    if len(labels) == 1:
        return labels + np.array([-0.5, 0.5])
    padded = np.pad(labels, 1, mode="reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2
