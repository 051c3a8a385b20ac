"""Identification accuracy against the size of the gallery."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_lld.plotting._axes import add_band, add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs


@fill_docs
class IdentificationCurveDisplay:
    """Plot of identification accuracy against gallery size, with its band.

    The curve is solid where it is measured and dashed where it is extrapolated.
    Usually made by :meth:`from_predictions`.

    Parameters
    ----------
    gallery_sizes : ndarray of shape (n_sizes,)
        Numbers of identities.
    accuracy : ndarray of shape (n_sizes,)
        Accuracy at each.
    lower, upper : ndarray of shape (n_sizes,)
        Ends of the band.
    n_identities : int
        Size of the sample.
    thresholds : ndarray of shape (n_sizes,), default=None
        The threshold at each size. It is kept, but not drawn.
    fpir : float, default=None
        The share of strangers let in, for the axis label.
    rank : int, default=1
        The rank that counts as right, for the axis label.
    $name

    Attributes
    ----------
    line_ : matplotlib Line2D
        The measured part of the curve.
    extrapolated_line_ : matplotlib Line2D
        The rest.
    band_ : matplotlib PolyCollection
        The band.
    $axes

    Examples
    --------
    >>> from sklearn_lld.capacity import identification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> from sklearn_lld.plotting import IdentificationCurveDisplay
    >>> people = make_identities(100, random_state=0)
    >>> curve = identification_curve(people.data, people.target, n_resamples=50)
    >>> display = IdentificationCurveDisplay.from_predictions(curve)
    >>> display.ax_.get_ylabel()
    'Rank-1 accuracy'
    """

    def __init__(
        self,
        *,
        gallery_sizes: ArrayLike,
        accuracy: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        n_identities: int,
        thresholds: ArrayLike | None = None,
        fpir: float | None = None,
        rank: int = 1,
        name: str | None = None,
    ) -> None:
        self.gallery_sizes = gallery_sizes
        self.accuracy = accuracy
        self.lower = lower
        self.upper = upper
        self.n_identities = n_identities
        self.thresholds = thresholds
        self.fpir = fpir
        self.rank = rank
        self.name = name

    @classmethod
    def from_predictions(
        cls,
        curve: Mapping[str, Any],
        *,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot a result of :func:`~sklearn_lld.capacity.identification_curve`.

        Parameters
        ----------
        curve : Bunch
            The predicted accuracies.
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        return cls(**curve, name=name).plot(ax, **line_kwargs)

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
        sizes, accuracy, lower, upper = np.take(
            np.array([self.gallery_sizes, self.accuracy, self.lower, self.upper]),
            np.argsort(self.gallery_sizes),
            axis=1,
        )
        n_measured = np.count_nonzero(sizes <= self.n_identities)
        measured, beyond = slice(n_measured), slice(max(n_measured - 1, 0), None)
        (self.line_,) = ax.plot(sizes[measured], accuracy[measured], **line_kwargs)
        # Naming a colour keeps the second part from using up one of the cycle.
        (self.extrapolated_line_,) = ax.plot(sizes[beyond], accuracy[beyond], color="k")
        self.extrapolated_line_.update_from(self.line_)
        self.extrapolated_line_.set(linestyle="--", label="_extrapolated")
        self.band_ = add_band(ax, self.line_, sizes, lower, upper)
        rate = "" if self.fpir is None else f" at FPIR {self.fpir:g}"
        ax.set(
            xscale="log",
            xlabel="Identities in the gallery (dashed: beyond the sample)",
            ylabel=f"Rank-{self.rank} accuracy{rate}",
        )
        add_to_legend(ax, self.line_, self.name if name is None else name)
        self.ax_, self.figure_ = ax, ax.figure
        return self
