"""The capacity bound against the false accept rate."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from sklearn_lld.capacity import GaussianCapacityEstimator
from sklearn_lld.plotting._axes import add_band, add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs


@fill_docs
class CapacityDisplay:
    """Plot of the capacity bound against the false accept rate.

    Usually made by :meth:`from_estimator`.

    Parameters
    ----------
    far : ndarray of shape (n_rates,)
        False accept rates.
    log10_capacity : ndarray of shape (n_rates,)
        Base-10 logarithm of the bound at each.
    interval : ndarray of shape (n_rates, 2), default=None
        Lower and upper end of a band, in log10.
    $name

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    band_ : matplotlib PolyCollection or None
        The band.
    $axes

    Examples
    --------
    >>> from sklearn_lld import GaussianCapacityEstimator
    >>> from sklearn_lld.datasets import make_identities
    >>> from sklearn_lld.plotting import CapacityDisplay
    >>> people = make_identities(random_state=0)
    >>> model = GaussianCapacityEstimator().fit(people.data, people.target)
    >>> display = CapacityDisplay.from_estimator(model, name="16 dimensions")
    >>> display.ax_.get_xlabel()
    'False accept rate'
    """

    def __init__(
        self,
        *,
        far: ArrayLike,
        log10_capacity: ArrayLike,
        interval: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        self.far = far
        self.log10_capacity = log10_capacity
        self.interval = interval
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: GaussianCapacityEstimator | Pipeline,
        far: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot the bound of a fitted estimator, with a band if it has `n_resamples`.

        Parameters
        ----------
        estimator : GaussianCapacityEstimator, or Pipeline that ends in one
            The fitted estimator.
        far : array-like of shape (n_rates,), default=None
            Rates to plot. None means 1e-6 to 0.1.
        coverage : float, default=0.9
            Coverage of the band.
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        while isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        if not isinstance(estimator, GaussianCapacityEstimator):
            raise TypeError(
                "estimator must be a GaussianCapacityEstimator or a Pipeline that ends "
                f"in one (of a search, its best_estimator_), got {type(estimator)}."
            )
        far = np.geomspace(1e-6, 0.1, 51) if far is None else np.ravel(far)
        log10_capacity = estimator.log10_capacity(far)
        interval = None
        if len(estimator.log10_volume_ratio_resamples_):
            interval = estimator.log10_capacity_interval(far, coverage)
        display = cls(
            far=far, log10_capacity=log10_capacity, interval=interval, name=name
        )
        return display.plot(ax, **line_kwargs)

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, **line_kwargs: Any
    ) -> Self:
        """Draw the curve.

        Parameters
        ----------
        $ax
        name : str, default=None
            Name in the legend, in place of the display's own.
        $line_kwargs

        $returns_self
        """
        ax = get_axes(ax)
        order = np.argsort(self.far)
        far = np.take(self.far, order)
        (self.line_,) = ax.plot(far, np.take(self.log10_capacity, order), **line_kwargs)
        self.band_ = None
        if self.interval is not None:
            lower, upper = np.asarray(self.interval)[order].T
            self.band_ = add_band(ax, self.line_, far, lower, upper)
        ax.set(
            xscale="log",
            xlabel="False accept rate",
            ylabel="Capacity bound (log10 identities)",
        )
        add_to_legend(ax, self.line_, self.name if name is None else name)
        self.ax_, self.figure_ = ax, ax.figure
        return self
