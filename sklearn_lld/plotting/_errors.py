"""Error by range of the true label."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_lld.metrics import mae_by_range
from sklearn_lld.plotting._axes import add_to_legend, get_axes

MAX_TICKS = 9


class ErrorByRangeDisplay:
    """Plot of the mean absolute error in each range of labels, with its row count.

    Several models can share one set of axes. Usually made by :meth:`from_estimator` or
    :meth:`from_predictions`.

    Parameters
    ----------
    lower, upper, mae, count : ndarray of shape (n_ranges,)
        As :func:`~sklearn_lld.metrics.mae_by_range` gives them.
    name : str, default=None
        Name of the curve in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The errors.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_lld.plotting import ErrorByRangeDisplay
    >>> display = ErrorByRangeDisplay.from_predictions([3, 8, 25], [4, 11, 20])
    >>> display.line_.get_ydata()
    array([2., 5.])
    """

    def __init__(
        self,
        *,
        lower: np.ndarray,
        upper: np.ndarray,
        mae: np.ndarray,
        count: np.ndarray,
        name: str | None = None,
    ) -> None:
        self.lower = lower
        self.upper = upper
        self.mae = mae
        self.count = count
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, y: ArrayLike, **kwargs: Any
    ) -> Self:
        """Plot a fitted regressor's errors on X.

        Parameters
        ----------
        estimator : estimator
            Any fitted regressor.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Features.
        y : array-like of shape (n_samples,)
            True labels.
        **kwargs : dict
            Passed to :meth:`from_predictions`.

        Returns
        -------
        display : ErrorByRangeDisplay
            The display, plotted.
        """
        return cls.from_predictions(y, estimator.predict(X), **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        bins: float | ArrayLike = 10,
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
        name : str, default=None
            Name of the curve in the legend.
        ax : matplotlib Axes, default=None
            Axes to draw on. None makes a new figure.
        **line_kwargs : dict
            Passed to Matplotlib's `plot`.

        Returns
        -------
        display : ErrorByRangeDisplay
            The display, plotted.
        """
        ranges = mae_by_range(y_true, y_pred, bins)
        return cls(**ranges, name=name).plot(ax, **line_kwargs)

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, **line_kwargs: Any
    ) -> Self:
        """Draw the errors.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Axes to draw on. None makes a new figure.
        name : str, default=None
            Name in the legend, in place of the display's own.
        **line_kwargs : dict
            Passed to Matplotlib's `plot`.

        Returns
        -------
        self : ErrorByRangeDisplay
            The display.
        """
        ax = get_axes(ax)
        centres = (self.lower + self.upper) / 2
        line_kwargs.setdefault("marker", "o")
        (self.line_,) = ax.plot(centres, self.mae, **line_kwargs)
        shown = slice(None, None, -(-len(centres) // MAX_TICKS))
        ranges = zip(self.lower, self.upper, self.count, strict=True)
        ticks = [f"{a:g}–{b:g}\nn={count:,.0f}" for a, b, count in ranges]
        ax.set_xticks(centres[shown], ticks[shown])
        ax.set(xlabel="True label", ylabel="Mean absolute error")
        ax.update_datalim([(centres[0], 0)])
        ax.autoscale_view()
        add_to_legend(ax, self.line_, self.name if name is None else name)
        self.ax_, self.figure_ = ax, ax.figure
        return self
