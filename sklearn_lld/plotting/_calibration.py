"""Nominal against observed coverage of intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._utils.unwrap import model_and_features
from sklearn_lld._utils.validation import check_vector
from sklearn_lld.metrics import interval_coverage
from sklearn_lld.metrics._truth import check_predicted, predict_intervals, read_truth
from sklearn_lld.plotting._axes import add_to_legend, get_axes
from sklearn_lld.plotting._docs import fill_docs

# Enough to show the curve's shape, and closest where intervals are used.
COVERAGES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


@fill_docs
@dataclass(kw_only=True, eq=False, repr=False)
class CalibrationDisplay:
    """Plot of how often intervals hold the truth, against how often they should.

    Below the diagonal the model is too sure; above it, too cautious. Intervals include
    both ends, so those of a short scale lie above. Several models can share one set of
    axes. Usually made by :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    nominal, observed : ndarray of shape (n_coverages,)
        The coverages that were asked for, and those that were seen.
    $name

    Attributes
    ----------
    line_ : matplotlib Line2D
        The observed coverages.
    $axes

    Examples
    --------
    >>> from sklearn_lld.plotting import CalibrationDisplay
    >>> display = CalibrationDisplay.from_predictions(
    ...     [1, 2], [[0.1, 0.8, 0.1]] * 2, [0, 1, 2], coverages=[0.5, 0.9]
    ... )
    >>> display.observed
    array([0.5, 1. ])
    """

    nominal: np.ndarray
    observed: np.ndarray
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        coverages: ArrayLike = COVERAGES,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot the coverage of a fitted model's `predict_interval` on unseen rows.

        Parameters
        ----------
        estimator : estimator
            A label distribution estimator, alone or in a pipeline or a search.
        $data
        $coverages
        $sample_weight
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        nominal = _check_coverages(coverages)
        model, features = model_and_features(estimator, X)
        intervals = [predict_intervals(model, features, share) for share in nominal]
        bounds, weights, rows = read_truth(model, X, y, sample_weight)
        observed = _observe(bounds, np.array(intervals)[:, rows], weights)
        return cls(nominal=nominal, observed=observed, name=name).plot(
            ax, **line_kwargs
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        distributions: ArrayLike | LabelDistributions,
        labels: ArrayLike | None = None,
        *,
        coverages: ArrayLike = COVERAGES,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **line_kwargs: Any,
    ) -> Self:
        """Plot the coverage of the central intervals of distributions.

        An array is taken at its word; `LabelDistributions` keep their calibration.

        Parameters
        ----------
        $distributions
        $coverages
        $sample_weight
        $name
        $ax
        $line_kwargs

        $returns_display
        """
        nominal = _check_coverages(coverages)
        bounds, predicted = check_predicted(y_true, distributions, labels)
        intervals = [predicted.interval(coverage) for coverage in nominal]
        observed = _observe(bounds, intervals, sample_weight)
        return cls(nominal=nominal, observed=observed, name=name).plot(
            ax, **line_kwargs
        )

    def plot(
        self, ax: Axes | None = None, *, name: str | None = None, **line_kwargs: Any
    ) -> Self:
        """Draw the coverages.

        Parameters
        ----------
        $ax
        name : str, default=None
            Name in the legend, in place of the display's own.
        $line_kwargs

        $returns_self
        """
        ax = get_axes(ax)
        ax.plot([0, 1], [0, 1], color="0.6", linestyle=":", zorder=1)
        line_kwargs.setdefault("marker", "o")
        (self.line_,) = ax.plot(self.nominal, self.observed, **line_kwargs)
        ax.set(xlabel="Nominal coverage", ylabel="Observed coverage")
        add_to_legend(ax, self.line_, self.name if name is None else name)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _check_coverages(coverages: ArrayLike) -> np.ndarray:
    nominal = np.unique(check_vector(np.atleast_1d(coverages), "coverages"))
    if nominal[0] <= 0 or nominal[-1] >= 1:
        raise ValueError(f"coverages must lie between 0 and 1, got {coverages!r}.")
    return nominal


def _observe(bounds: np.ndarray, intervals: Any, weights: Any) -> np.ndarray:
    return np.array(
        [interval_coverage(bounds, ends, sample_weight=weights) for ends in intervals]
    )
