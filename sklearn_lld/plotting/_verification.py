"""The detection error tradeoff of one-to-one matching."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sklearn_lld.capacity import VerificationCurve
from sklearn_lld.plotting._axes import add_band, add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs

# About evenly spaced on a normal deviate scale.
TICKS = [1e-8, 1e-6, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8]


@fill_docs
class VerificationCurveDisplay:
    """DET plot: false non-matches against false matches, with a band.

    Both axes are on the normal deviate scale, on which Gaussian scores give a straight
    line. Lower is better. Usually made by :meth:`from_predictions`.

    Parameters
    ----------
    fmr, fnmr : ndarray of shape (n_thresholds,)
        False match rate and false non-match rate.
    lower, upper : ndarray of shape (n_thresholds,)
        Ends of the band around `fnmr`.
    by_subgroup : dict of tuple, default=None
        Each subgroup's `fmr` and `fnmr` at the same thresholds, drawn as thin lines.
    marked : int, default=None
        Index of a threshold to mark with a dot on every curve.
    $name

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    band_ : matplotlib PolyCollection
        The band.
    subgroup_lines_ : dict of matplotlib Line2D
        The curve of each subgroup.
    $axes

    Examples
    --------
    >>> from sklearn_lld.capacity import verification_curve
    >>> from sklearn_lld.datasets import make_identities
    >>> from sklearn_lld.plotting import VerificationCurveDisplay
    >>> people = make_identities(100, random_state=0)
    >>> curve = verification_curve(people.data, people.target)
    >>> VerificationCurveDisplay.from_predictions(curve).ax_.get_xlabel()
    'False match rate'
    """

    def __init__(
        self,
        *,
        fmr: ArrayLike,
        fnmr: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        by_subgroup: Mapping[Any, tuple[ArrayLike, ArrayLike]] | None = None,
        marked: int | None = None,
        name: str | None = None,
    ) -> None:
        self.fmr = fmr
        self.fnmr = fnmr
        self.lower = lower
        self.upper = upper
        self.by_subgroup = by_subgroup
        self.marked = marked
        self.name = name

    @classmethod
    def from_predictions(
        cls,
        curve: VerificationCurve,
        *,
        at_fmr: float | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot a result of :func:`~sklearn_lld.capacity.verification_curve`.

        Parameters
        ----------
        curve : VerificationCurve
            The error rates.
        at_fmr : float, default=None
            Mark the threshold of this overall rate on every curve, which shows how the
            subgroups fare at one shared threshold.
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        _, lower, upper = curve.fnmr_at(curve.fmr, return_interval=True)
        parts = (curve.by_subgroup or {}).items()
        marked = None
        if at_fmr is not None:
            marked = int(np.argmax(curve.thresholds == curve.threshold_at(at_fmr)))
        display = cls(
            fmr=curve.fmr,
            fnmr=curve.fnmr,
            lower=lower,
            upper=upper,
            by_subgroup={key: (part.fmr, part.fnmr) for key, part in parts},
            marked=marked,
            name=name,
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
        dot: dict[str, Any] = {}
        if self.marked is not None:
            dot = {"marker": "o", "markevery": [self.marked]}
        (self.line_,) = ax.plot(self.fmr, self.fnmr, **(dot | line_kwargs))
        name = self.name if name is None else name
        add_to_legend(
            ax, self.line_, "All" if name is None and self.by_subgroup else name
        )
        self.subgroup_lines_ = {}
        for subgroup, rates in (self.by_subgroup or {}).items():
            (self.subgroup_lines_[subgroup],) = ax.plot(*rates, linewidth=1, **dot)
            add_to_legend(ax, self.subgroup_lines_[subgroup], subgroup)
        self.band_ = add_band(ax, self.line_, self.fmr, self.lower, self.upper)
        ax.set_xscale("function", functions=(_normal_deviate, ndtr))
        ax.set_yscale("function", functions=(_normal_deviate, ndtr))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(TICKS, [f"{tick:g}" for tick in TICKS])
        # The scale has no 0 or 1, so the view starts at the lowest rate drawn above 0.
        ax.set(
            xlim=(min(ax.dataLim.minposx, 0.01), 0.5),
            ylim=(np.clip(ax.dataLim.minposy, 1e-4, 0.01), 0.95),
            xlabel="False match rate",
            ylabel="False non-match rate",
        )
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _normal_deviate(rates: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(rates, 1e-15, 1 - 1e-15))
