"""What every type of target can do."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sklearn_lld._labels.distributions import LabelDistributions
from sklearn_lld._labels.grid import Grid, check_labels, label_widths
from sklearn_lld._labels.imputation import Likelihood, UncertainTargets, draw_labels
from sklearn_lld._labels.kernels import Kernel
from sklearn_lld._labels.placement import resolve_grid
from sklearn_lld._labels.targets import Targets


class TargetType(ABC):
    """One way of stating the labels. Except in `check`, y has been checked.

    `counts`, of shape (n,), is how many observations each row stands for.
    """

    scalar = True  # Whether each row has one true label, as opposed to a distribution.
    uncertain = False  # Whether that label is known only roughly.

    @abstractmethod
    def check(self, y: Any) -> np.ndarray:
        """Return a user's y as float64, or say what is wrong with it."""

    @abstractmethod
    def points(self, y: np.ndarray) -> np.ndarray:
        """One finite number for each row, to sort by or to start from."""

    def bounds(self, y: np.ndarray) -> np.ndarray:
        """The lowest and highest value that counts as right; shape (n, 2)."""
        return np.repeat(self.points(y)[:, None], 2, axis=1)

    def grid(self, labels: ArrayLike | None, y: np.ndarray, counts: np.ndarray) -> Grid:
        """The grid of the given `labels`, or for None one that follows y."""
        return resolve_grid(labels, y, counts)

    def targets(
        self, y: np.ndarray, grid: Grid, spread: Kernel, counts: np.ndarray
    ) -> Targets:
        """The distributions to fit."""
        return Targets(y, grid, spread, counts)

    def ranks(self, y: np.ndarray, held_out: LabelDistributions) -> np.ndarray:
        """The probability below each true label, and up to it; shape (2, n)."""
        return held_out._ranks(self.points(y))


class UncertainType(TargetType):
    """Observations of a true label, which have a likelihood under each of a grid's."""

    uncertain = True

    @abstractmethod
    def likelihood(
        self, y: np.ndarray, grid: Grid, prior: np.ndarray, counts: np.ndarray
    ) -> Likelihood:
        """What y says of each label; `prior` has shape (n, n_labels)."""

    def grid(self, labels: ArrayLike | None, y: np.ndarray, counts: np.ndarray) -> Grid:
        y, counts = y[counts > 0], counts[counts > 0]
        if labels is None:
            return self._infer_grid(y, counts)
        given = check_labels(labels)
        # Noisy or open-ended observations may well lie beyond it, but not most of them.
        if not given[0] <= np.median(self.points(y)) <= given[-1]:
            raise ValueError(
                "Most of y lies outside labels. Widen it, or leave it unset."
            )
        return Grid.of(given)

    def targets(
        self, y: np.ndarray, grid: Grid, spread: Kernel, counts: np.ndarray
    ) -> UncertainTargets:
        """The first targets, whose prior is the labels' distribution over all rows."""
        targets = UncertainTargets(
            y, grid, None, counts, observed=y, likelihood=self.likelihood, spread=spread
        )
        prior = self._first_prior(y[counts > 0], grid, counts[counts > 0])
        shape = len(y), len(prior)
        overall = targets.given(np.broadcast_to(prior / prior.sum(), shape)).frequencies
        return targets.given(np.broadcast_to(overall, shape))

    def ranks(self, y: np.ndarray, held_out: LabelDistributions) -> np.ndarray:
        """Those of labels drawn given what was observed and the held-out prediction."""
        grid = Grid.of(held_out.labels)._replace(cells=held_out.cells)
        likelihood = self.likelihood(y, grid, held_out.mass, np.ones(len(y))).values
        drawn = draw_labels(likelihood, held_out.mass)
        below, at_most = ranks = held_out._ranks(grid.labels[drawn])
        # An open cell is no single value: the label may have any rank within it.
        within = below + (at_most - below) * np.random.default_rng(1).random(len(y))
        return np.where(grid.is_open[drawn], within, ranks)

    def _infer_grid(self, y: np.ndarray, counts: np.ndarray) -> Grid:
        return resolve_grid(None, self.points(y), counts)

    def _first_prior(self, y: np.ndarray, grid: Grid, counts: np.ndarray) -> np.ndarray:
        return label_widths(grid.labels, grid.cells)


def check_columns(y: Any, name: str, n_columns: int | None) -> np.ndarray:
    """Return y as float64 columns that may hold NaN; None allows any number of them."""
    if hasattr(y, "isna"):  # NumPy knows no pd.NA.
        y = y.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    y = check_array(y, dtype=np.float64, ensure_all_finite=False, ensure_2d=False)
    if y.ndim != 2 or n_columns not in (None, y.shape[1]):
        raise ValueError(
            f"target_type={name!r} needs y of shape (n_samples, "
            f"{n_columns or 'raters'}), got {y.shape}."
        )
    return y


def refuse_rows(faulty: np.ndarray, fault: str) -> None:
    """Name the first row of y that has the fault, if any does."""
    if faulty.any():
        raise ValueError(f"Row {faulty.argmax()} of y has {fault}.")
