"""The predicted distributions of many rows, as one object."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from sklearn_lld._labels import cells as on_cells
from sklearn_lld._labels.calibration import Calibration
from sklearn_lld._labels.grid import (
    Grid,
    check_cells,
    check_labels,
    check_on_grid,
    label_widths,
)
from sklearn_lld._utils.unwrap import model_and_features
from sklearn_lld._utils.validation import (
    check_extended_numbers,
    check_real,
    private_rng,
)


@dataclass(frozen=True, eq=False, repr=False)
class LabelDistributions:
    """One predicted distribution a row, with the methods of SciPy's distributions.

    Each label of a grid stands for a cell of values, within which its probability is
    even. On a scale, such as whole years, a cell is the label alone. Rows can be
    indexed like those of an array. Made by :meth:`from_estimator` or
    :meth:`from_predictions`, which check their input.

    A model fitted on ranges with open ends has an open cell, beyond the last finite
    end. A quantile there is infinite, as is the mean; `cdf` and `sf` inside it are NaN.

    Parameters
    ----------
    mass : ndarray of shape (n_samples, n_labels)
        The probability of each label; rows sum to 1.
    labels : ndarray of shape (n_labels,)
        The increasing grid.
    cells : ndarray of shape (n_labels, 2)
        The lowest and highest value that each label stands for.
    shift, scale : ndarray of shape (n_samples,), default=None
        Where a model follows a trend, a row's values are `shift + scale * labels`.
        `scale` is positive. None is 0 and 1.
    floor : float, default=None
        The least value possible. Any probability below it lies on it.
    interval_tails : ndarray of shape (1001,), default=None
        What :meth:`interval` leaves out on each side, at coverages from 0 to 1. None
        takes the distributions at their word.
    max_coverage : float, default=1.0
        The chance that a new label lies within the grid.

    Examples
    --------
    >>> from sklearn_lld import IISLLDRegressor, LabelDistributions
    >>> from sklearn_lld.datasets import make_ageing
    >>> faces = make_ageing(random_state=0)
    >>> model = IISLLDRegressor().fit(faces.data, faces.target)
    >>> ages = LabelDistributions.from_estimator(model, faces.data[:3])
    >>> ages.sf([17, 20]).shape  # The chance of being over 17, and over 20.
    (3, 2)
    >>> ages[0].rvs(1000, random_state=0).shape
    (1, 1000)
    """

    mass: np.ndarray
    labels: np.ndarray
    cells: np.ndarray
    _: KW_ONLY
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None
    floor: float | None = None
    interval_tails: np.ndarray | None = None
    max_coverage: float = 1.0

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any) -> "LabelDistributions":
        """Predict the distributions of the rows of X.

        Parameters
        ----------
        estimator : estimator
            A fitted label distribution estimator, alone or in a pipeline or a search.
            The values of an ordinal classifier are the places in its `levels_`, from 0.
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows like those in `fit`.

        Returns
        -------
        LabelDistributions
            One distribution a row.
        """
        model, X = model_and_features(estimator, X)
        if hasattr(model, "_distributions"):
            return model._distributions(X)
        return read_distributions(model, X)

    @classmethod
    def from_predictions(
        cls, distributions: ArrayLike, labels: ArrayLike, cells: ArrayLike | None = None
    ) -> Self:
        """Wrap distributions that have been predicted already.

        Parameters
        ----------
        distributions : array-like of shape (n_samples, n_labels)
            Non-negative rows, which are scaled to sum to 1.
        labels : array-like of shape (n_labels,)
            Their increasing grid.
        cells : array-like of shape (n_labels, 2), default=None
            The lowest and highest value of each label, such as a model's `cells_`.
            None puts all of a label's probability on the label itself.

        Returns
        -------
        LabelDistributions
            One distribution a row.
        """
        grid = check_labels(labels)
        return cls(check_on_grid(distributions, grid), grid, check_cells(cells, grid))

    def cdf(self, values: ArrayLike) -> np.ndarray:
        """The probability of at most each value.

        Parameters
        ----------
        values : array-like of shape (k,) or (n_samples, k)
            The same for all rows, or each row's own.

        Returns
        -------
        ndarray of shape (n_samples, k)
            NaN inside an open cell.
        """
        values = self._to_grid(self._check_rows(values, "values"))
        lowest, highest = on_cells.known_range(self.cells)
        unknown = ((values < lowest) | (values > highest)) & np.isfinite(values)
        return np.where(unknown, np.nan, self._mass_up_to(values).clip(0, 1))

    def sf(self, values: ArrayLike) -> np.ndarray:
        """The probability of more than each value: the survival function.

        Parameters
        ----------
        values : array-like of shape (k,) or (n_samples, k)
            The same for all rows, or each row's own.

        Returns
        -------
        ndarray of shape (n_samples, k)
            NaN inside an open cell.
        """
        return 1 - self.cdf(values)

    def ppf(self, levels: ArrayLike) -> np.ndarray:
        """Quantiles: the least value at which :meth:`cdf` reaches each level.

        Parameters
        ----------
        levels : array-like of shape (k,) or (n_samples, k)
            Probabilities, the same for all rows or each row's own.

        Returns
        -------
        ndarray of shape (n_samples, k)
            Infinite inside an open cell.
        """
        checked = self._check_rows(levels, "levels")
        if checked.min() < 0 or checked.max() > 1:
            raise ValueError(f"levels must lie in [0, 1], got {levels!r}.")
        return self._quantiles(checked)

    def median(self) -> np.ndarray:
        """The median of each row.

        Returns
        -------
        ndarray of shape (n_samples,)
            Infinite inside an open cell.
        """
        return self._quantiles(np.array([[0.5]]))[:, 0]

    def interval(self, coverage: float = 0.9) -> np.ndarray:
        """A central interval, calibrated as the model's `predict_interval` is.

        Parameters
        ----------
        coverage : float, default=0.9
            The share of true labels that the intervals should hold, in (0, 1).

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lowest and the highest value of each interval, both included. One that
            reaches into an open cell holds all of it.
        """
        coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        tail = Calibration(self.interval_tails, self.max_coverage).tail(coverage)
        ends = on_cells.quantiles(self.mass, self.cells, np.array([[tail, 1 - tail]]))
        lowest, highest = on_cells.known_range(self.cells)
        return self._from_grid(ends.clip([-np.inf, lowest], [highest, np.inf]))

    def mean(self) -> np.ndarray:
        """The expected value of each row.

        Returns
        -------
        ndarray of shape (n_samples,)
            Infinite if an open cell holds any probability, and NaN if two do.
        """
        centres, _ = self._cell_moments()
        return self._from_grid(_expectation(self.mass, centres)[:, None])[:, 0]

    def std(self) -> np.ndarray:
        """The standard deviation of each row.

        Returns
        -------
        ndarray of shape (n_samples,)
            Infinite if an open cell holds any probability.
        """
        centres, variances = self._cell_moments()
        mean = _expectation(self.mass, centres)
        deviations = centres - np.where(np.isfinite(mean), mean, 0)[:, None]
        std = np.sqrt(_expectation(self.mass, deviations**2 + variances))
        return std if self.scale is None else std * self.scale

    def rvs(self, size: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw values from each row's distribution, independently.

        Parameters
        ----------
        size : int, default=1
            How many draws each row gets.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_samples, size)
            A draw from an open cell is infinite.
        """
        check_scalar(size, "size", Integral, min_val=1)
        given = isinstance(random_state, np.random.Generator)
        rng = random_state if given else private_rng(random_state)
        return self._quantiles(1 - rng.random((len(self), size)))

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, rows: Any) -> Self:
        index: Any = [rows] if isinstance(rows, Integral) else rows
        if isinstance(rows, tuple) or np.ndim(index) > 1:
            raise IndexError("LabelDistributions are indexed by rows alone.")
        return replace(
            self,
            mass=self.mass[index],
            shift=None if self.shift is None else self.shift[index],
            scale=None if self.scale is None else self.scale[index],
        )

    def __repr__(self) -> str:
        return f"<LabelDistributions: {len(self)} rows, {len(self.labels)} labels>"

    @property
    def _is_moved(self) -> bool:
        """Whether each row has a grid of its own."""
        return any(part is not None for part in (self.shift, self.scale, self.floor))

    def _mode(self) -> np.ndarray:
        """The label of the highest density in each row; shape (n,)."""
        density = self.mass / label_widths(self.labels, self.cells)
        values = np.where(np.isinf(self.cells).any(1), self.cells.sum(1), self.labels)
        return self._from_grid(values[density.argmax(axis=1), None])[:, 0]

    def _ranks(self, y: np.ndarray) -> np.ndarray:
        """The probability of less than each row's y, and of at most y; shape (2, n).

        For a y inside an open cell, these are the least and the most that they can be.
        """
        y = self._to_grid(y[:, None])
        lowest, highest = on_cells.known_range(self.cells)
        below = np.minimum(np.nextafter(y, -np.inf), highest)
        return self._mass_up_to(np.hstack([below, np.maximum(y, lowest)])).T

    def _crps(self, low: np.ndarray, high: np.ndarray | None = None) -> np.ndarray:
        """Each row's CRPS for the label `low`, or for a range; all of shape (n,)."""
        ends = self._to_grid(np.column_stack([low, low if high is None else high]))
        if self.floor is None:
            scores = on_cells.crps(self.mass, self.cells, *ends.T)
        else:
            floor = np.broadcast_to(self._grid_floor()[:, 0], len(self))
            scores = on_cells.crps(self.mass, self.cells, *np.maximum(ends.T, floor))
            # Below the floor the cdf is 0, which is wrong only above the label.
            scores -= on_cells.crps(self.mass, self.cells, floor, floor + np.inf)
            scores += np.maximum(floor - ends[:, 1], 0)
        return scores if self.scale is None else scores * self.scale

    def _mass_on(self, cells: np.ndarray) -> np.ndarray:
        """The mass in the cells of another grid; shape (n, len(cells)).

        What lies between two cells goes to the nearer, and beyond all to the last.
        """
        if not self._is_moved and np.array_equal(cells, self.cells):
            return self.mass
        borders = (cells[:-1, 1] + cells[1:, 0]) / 2
        # A cell of one value keeps that value when its lower neighbour ends there.
        borders = np.where(
            borders < cells[1:, 1], borders, np.nextafter(borders, -np.inf)
        )
        below = self._mass_up_to(self._to_grid(borders[None]))
        return np.diff(below, prepend=0, append=1).clip(0)

    def _quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self._from_grid(on_cells.quantiles(self.mass, self.cells, levels))

    def _mass_up_to(self, values: np.ndarray) -> np.ndarray:
        """The probability of at most `values`, which are in the units of `labels`."""
        found = on_cells.mass_up_to(self.mass, self.cells, values)
        return found if self.floor is None else found * (values >= self._grid_floor())

    def _cell_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance within each cell; (1, n_labels) or a row each."""
        low, high = self.cells.T
        closed = np.isfinite(high - low)
        centres = np.where(closed, self.labels, low + high)
        widths = np.where(closed, high - low, 0)
        if self.floor is None:
            return centres[None], widths[None] ** 2 / 12
        floor = self._grid_floor()
        # The share of each cell that is cut off, and lies on the floor.
        cut = np.clip(floor - low, 0, widths) / np.where(widths > 0, widths, 1)
        rest = np.maximum(centres + cut * widths / 2, floor)
        variances = (1 - cut) ** 3 * widths**2 * (1 / 12 + cut / 4)
        return cut * floor + (1 - cut) * rest, variances

    def _grid_floor(self) -> np.ndarray:
        """The floor in the units of `labels`; shape (1, 1) or (n, 1)."""
        return self._to_grid(np.full((1, 1), self.floor))

    def _to_grid(self, values: np.ndarray) -> np.ndarray:
        """From values of shape (1, k) or (n, k) to the units of `labels`."""
        values = values if self.shift is None else values - self.shift[:, None]
        return values if self.scale is None else values / self.scale[:, None]

    def _from_grid(self, values: np.ndarray) -> np.ndarray:
        values = values if self.scale is None else values * self.scale[:, None]
        values = values if self.shift is None else values + self.shift[:, None]
        return values if self.floor is None else np.maximum(values, self.floor)

    def _check_rows(self, values: ArrayLike, name: str) -> np.ndarray:
        """Return numbers of shape (1, k) or (n, k)."""
        listed = values if np.ndim(values) else [values]
        rows = check_extended_numbers(listed, ensure_2d=False, input_name=name)
        if rows.ndim == 2 and len(rows) not in (1, len(self)):
            raise ValueError(
                f"{name} must have shape (k,) or ({len(self)}, k), got {rows.shape}."
            )
        return np.atleast_2d(rows)


def _expectation(mass: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row's mean of `values`, (1, k) or (n, k). No mass times infinity is 0."""
    if np.isfinite(values).all():
        return np.vecdot(mass, values)
    with np.errstate(invalid="ignore"):
        return np.sum(mass * values, axis=1, where=mass > 0)


def read_distributions(model: Any, X: Any) -> LabelDistributions:
    """From a model's `predict_distribution`, `labels_` and optional attributes."""
    mass = np.asarray(model.predict_distribution(X))
    labels, cells = np.asarray(model.labels_), getattr(model, "cells_", None)
    return LabelDistributions(
        mass,
        labels,
        Grid.of(labels).cells if cells is None else cells,
        interval_tails=getattr(model, "interval_tails_", None),
        max_coverage=getattr(model, "max_coverage_", 1.0),
    )
