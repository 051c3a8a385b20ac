"""Error by range of the true label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_lld._utils.unwrap import final_model
from sklearn_lld.metrics import mae_by_range
from sklearn_lld.metrics._evaluate import default_bins
from sklearn_lld.metrics._truth import predict_labels, read_truth
from sklearn_lld.plotting._axes import add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs

# As many ticks of two lines as fit on a figure of the default size.
MAX_TICKS = 9


@fill_docs
@dataclass(kw_only=True, eq=False, repr=False)
class ErrorByRangeDisplay:
    """Plot of the mean absolute error in each range of labels, with its row count.

    Several models can share one set of axes. Usually made by :meth:`from_estimator` or
    :meth:`from_predictions`.

    Parameters
    ----------
    lower, upper, mae, count : ndarray of shape (n_ranges,)
        As :func:`~sklearn_lld.metrics.mae_by_range` gives them.
    $name

    Attributes
    ----------
    line_ : matplotlib Line2D
        The errors.
    $axes

    Examples
    --------
    >>> from sklearn_lld.plotting import ErrorByRangeDisplay
    >>> display = ErrorByRangeDisplay.from_predictions([3, 8, 25], [4, 11, 20])
    >>> display.line_.get_ydata()
    array([2., 5.])
    """

    lower: np.ndarray
    upper: np.ndarray
    mae: np.ndarray
    count: np.ndarray
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted regressor's errors on X.

        Parameters
        ----------
        estimator : estimator
            Any fitted regressor, or an ordinal classifier, whose errors are in levels.
        $data
        $sample_weight
        $kwargs

        $returns_display
        """
        bounds, weights, rows = read_truth(estimator, X, y, sample_weight)
        kwargs.setdefault("bins", default_bins(final_model(estimator)))
        predicted = np.asarray(predict_labels(estimator, X))[rows]
        return cls.from_predictions(bounds, predicted, sample_weight=weights, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        bins: float | ArrayLike = 10,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot the errors of labels that have been predicted already.

        Parameters
        ----------
        y_true, y_pred : array-like of shape (n_samples,)
            True and predicted labels.
        bins : float or array-like of shape (n_edges,), default=10
            The width of the ranges, or their edges.
        $sample_weight
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        ranges = mae_by_range(y_true, y_pred, bins, sample_weight=sample_weight)
        return cls(**ranges, name=name).plot(ax, **line_kwargs)

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, **line_kwargs: Any
    ) -> Self:
        """Draw the errors.

        Parameters
        ----------
        $ax
        name : str, default=None
            Name in the legend, in place of the display's own.
        $line_kwargs

        $returns_self
        """
        ax = get_axes(ax)
        centres = (self.lower + self.upper) / 2
        line_kwargs.setdefault("marker", "o")
        (self.line_,) = ax.plot(centres, self.mae, **line_kwargs)
        shown = slice(None, None, -(-len(centres) // MAX_TICKS))
        ranges = zip(
            self.lower[shown], self.upper[shown], self.count[shown], strict=True
        )
        ticks = [f"{a:g}–{b:g}\nn={count:,.0f}" for a, b, count in ranges]
        ax.set_xticks(centres[shown], ticks)
        ax.set(xlabel="True label", ylabel="Mean absolute error")
        ax.update_datalim([(centres[0], 0)])
        ax.autoscale_view()
        add_to_legend(ax, self.line_, self.name if name is None else name)
        self.ax_, self.figure_ = ax, ax.figure
        return self
