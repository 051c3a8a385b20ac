"""Identification accuracy against the size of the gallery."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from sklearn_lld._utils.validation import check_option
from sklearn_lld.plotting._axes import add_band, add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs


@fill_docs
class IdentificationCurveDisplay:
    """Plot of identification accuracy against gallery size, with its band.

    The curve is solid where it is measured and dashed where it is extrapolated.
    Subgroups are drawn as thin lines. Usually made by :meth:`from_predictions`.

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
    n_measured : int, default=None
        The largest size that is counted rather than modelled. None means all of the
        sample.
    thresholds, threshold_interval : ndarray, default=None
        The threshold at each size, and its interval. They are kept, but not drawn.
    fpir : float, default=None
        The share of strangers that was to be let in.
    fpir_interval : ndarray of shape (n_sizes, 2), default=None
        Interval for the real share.
    by_subgroup : dict of Bunch, default=None
        The rates of each subgroup.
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
    subgroup_lines_ : dict of matplotlib Line2D
        The measured part of each subgroup's curve.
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
        n_measured: int | None = None,
        thresholds: ArrayLike | None = None,
        threshold_interval: ArrayLike | None = None,
        fpir: float | None = None,
        fpir_interval: ArrayLike | None = None,
        by_subgroup: Mapping[Any, Mapping[str, Any]] | None = None,
        rank: int = 1,
        name: str | None = None,
    ) -> None:
        self.gallery_sizes = gallery_sizes
        self.accuracy = accuracy
        self.lower = lower
        self.upper = upper
        self.n_identities = n_identities
        self.n_measured = n_measured
        self.thresholds = thresholds
        self.threshold_interval = threshold_interval
        self.fpir = fpir
        self.fpir_interval = fpir_interval
        self.by_subgroup = by_subgroup
        self.rank = rank
        self.name = name

    @classmethod
    def from_predictions(
        cls,
        curve: Mapping[str, Any],
        *,
        kind: str = "accuracy",
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot a result of :func:`~sklearn_lld.capacity.identification_curve`.

        Parameters
        ----------
        curve : Bunch
            The predicted accuracies.
        $rate_kind
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        return cls(**curve, name=name).plot(ax, kind=kind, **line_kwargs)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "accuracy",
        name: str | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Draw the curve.

        Parameters
        ----------
        $ax
        $rate_kind
        name : str, default=None
            Name in the legend, in place of the display's own.
        $line_kwargs

        $returns_self
        """
        check_option(kind, "kind", ("accuracy", "fpir"))
        if kind == "fpir" and self.fpir_interval is None:
            raise ValueError('kind="fpir" needs a curve that was made with an fpir.')
        ax = get_axes(ax)
        self.line_, self.extrapolated_line_, self.band_ = self._draw(
            ax, vars(self), kind, line_kwargs
        )
        name = self.name if name is None else name
        add_to_legend(
            ax, self.line_, "All" if name is None and self.by_subgroup else name
        )
        self.subgroup_lines_ = {}
        for subgroup, rates in (self.by_subgroup or {}).items():
            line, _, band = self._draw(ax, rates, kind, {"linewidth": 1})
            band.set_alpha(0.1)
            add_to_legend(ax, line, subgroup)
            self.subgroup_lines_[subgroup] = line

        ax.set(xscale="log", xlabel="Identities in the gallery (dashed: modelled)")
        if kind == "fpir":
            ax.set(yscale="log", ylabel="Share of strangers let in (FPIR)")
        else:
            rate = "" if self.fpir is None else f" at FPIR {self.fpir:g}"
            ax.set_ylabel(f"Rank-{self.rank} accuracy{rate}")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw(
        self, ax: Axes, rates: Mapping[str, Any], kind: str, style: dict[str, Any]
    ) -> tuple[Line2D, Line2D, PolyCollection]:
        """One curve's measured part, its modelled part and its band."""
        ends = rates["lower"], rates["upper"]
        if kind == "fpir":
            ends = tuple(np.transpose(rates["fpir_interval"]))
        columns = np.broadcast_arrays(self.gallery_sizes, rates[kind], *ends)
        sizes, values, lower, upper = np.take(columns, np.argsort(columns[0]), axis=1)
        limit = self.n_identities if self.n_measured is None else self.n_measured
        n_measured = np.count_nonzero(sizes <= limit)
        measured, beyond = slice(n_measured), slice(max(n_measured - 1, 0), None)
        (line,) = ax.plot(sizes[measured], values[measured], **style)
        # Naming a colour keeps the second part from using up one of the cycle.
        (dashed,) = ax.plot(sizes[beyond], values[beyond], color="k")
        dashed.update_from(line)
        dashed.set(linestyle="--", label="_extrapolated")
        return line, dashed, add_band(ax, line, sizes, lower, upper)
