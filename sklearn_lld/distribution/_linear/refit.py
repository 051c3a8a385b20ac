"""Add rows to fits that are already made, as the folds of a search need.

Folds that leave one group out share most of their rows. An ordinary fit on those rows,
the *root*, settles the grid, the units and the penalties. Each fold starts from it and
adds its other rows. Rows are only ever added, so a fold's test labels reach neither its
fit nor its start, however early the solver stops.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.descent import Request, State, minimise
from sklearn_lld.distribution._linear.lbfgs.history import History
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._linear.scaling import Units
from sklearn_lld.distribution._linear.series import Fit
from sklearn_lld.distribution._linear.spectrum import drop_empty_columns, principal_axes

# A refit is solved to this many times the tolerance. It is only scored, and has the
# root's penalties, which alone move it about as far from a fit of its own.
SLACK = 10


class _Root(NamedTuple):
    """One candidate's fit on the common rows, with its weights as `theta` alone."""

    fit: Fit
    theta: np.ndarray
    objective: Objective  # On all rows.
    request: Request


class Refitter:
    """Refits the candidates of a search on the common rows and some of the others.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
    y, counts : ndarray of shape (n_samples,)
        The label of each row, and how many observations it stands for.
    common : ndarray of shape (n_samples,)
        Whether the roots were fitted on the row.
    fit_intercept : bool
    max_iter : int
    """

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        counts: np.ndarray,
        common: np.ndarray,
        fit_intercept: bool,
        max_iter: int,
    ) -> None:
        self._X, self._columns = drop_empty_columns(X)
        self._y, self._counts, self._n_common = y, counts, counts[common].sum()
        self._fit_intercept, self._max_iter = fit_intercept, max_iter
        self._designs: dict[bool, tuple[Design, np.ndarray]] = {}
        self._roots: list[_Root] = []

    def add_root(self, fit: Fit, request: Request) -> None:
        """Add a candidate, given its `fit` on the common rows and its settings."""
        # Only the fits that tune alpha have chosen their units.
        tuned = request.alpha is None
        if tuned not in self._designs:
            self._designs[tuned] = self._design(fit)
        design, units = self._designs[tuned]
        targets = replace(fit.targets, y=self._y, counts=self._counts)
        objective = Objective(design, targets, fit.modes)
        coef = np.zeros((len(fit.coef), len(self._columns)))
        coef[:, np.searchsorted(self._columns, fit.columns)] = fit.coef
        theta = objective.from_features(coef, fit.intercept).astype(design.dtype)
        fit = fit._replace(
            coef=np.empty(0), units=units, columns=self._columns, held_out=None
        )
        self._roots.append(_Root(fit, theta, objective, request))

    def refit(self, train: np.ndarray) -> Iterator[Fit]:
        """Yield each candidate's fit on the rows of the mask `train`."""
        counts = self._counts * train
        # The new rows move similar candidates much alike, so each starts with the move
        # that the one before made, and with the curvature that it met.
        latest: dict[tuple, tuple[Any, History | None]] = {}
        for fit, theta, whole, request in self._roots:
            objective, alpha = whole.reweighted(counts), fit.alpha
            if request.alpha is None:  # The best penalty on a mean loss falls as 1 / n.
                alpha *= self._n_common / counts.sum()
            penalty = Penalty(alpha / objective.design.scale**2, fit.smoothness)
            family = request, objective.modes.roughness.tobytes()
            move, history = latest.get(family, (0, None))
            end = minimise(
                objective,
                Request(*penalty, SLACK * request.tol),
                State(theta + move, penalty, history),
                enumerate(range(self._max_iter), 1),
            )
            latest[family] = end.theta - theta, end.history
            coef, intercept = objective.to_features(end.theta)
            yield fit._replace(
                coef=coef,
                intercept=intercept,
                alpha=alpha,
                targets=objective.targets,
                n_iter=end.n_iter,
                converged=end.converged,
            )

    def _design(self, fit: Fit) -> tuple[Design, np.ndarray]:
        """A design in the units of `fit`, and those units.

        Its axes are those of all rows, which span every fold's and change no optimum.
        """
        X, centre = self._X, self._fit_intercept
        weights, units = self._counts / self._counts.sum(), fit.units.copy()
        own = units[self._columns]
        if fit.standardised:  # A column that was constant in the root has no unit yet.
            own = np.where(own == 1, Units.of(X, weights, centre).standard, own)
            units[self._columns] = own
        return Design(X, principal_axes(X, weights, centre, own), centre), units
