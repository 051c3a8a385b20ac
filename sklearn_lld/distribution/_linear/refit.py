"""Fit many folds that share most of their rows, such as those that leave one group out.

The folds form a tree. Its root is an ordinary fit on the rows that they all train on,
which settles the grid, the units and the penalties. Each branch starts from its parent,
and adds the rows that all folds under it train on. Rows are only ever added, so a
fold's test labels reach none of the fits that lead to it, however early a solver stops.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sklearn_lld.distribution._linear.design import Design
from sklearn_lld.distribution._linear.lbfgs.descent import Request, State, minimise
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.distribution._linear.penalty import Penalty
from sklearn_lld.distribution._linear.scaling import extend_units
from sklearn_lld.distribution._linear.series import Fit
from sklearn_lld.distribution._linear.spectrum import drop_empty_columns, principal_axes

# The most branches from one fit. With fewer, the tree is deeper and has more fits.
N_BRANCHES = 16
# A fold is only scored, so it is solved to this many times the tolerance of a model.
SLACK = 10


class _Candidate(NamedTuple):
    """One setting of the width and the penalties, as the root fitted it."""

    fit: Fit  # Its weights are dropped.
    objective: Objective
    request: Request
    max_iter: int


class FoldTree:
    """Refits each candidate of a search for each of some folds.

    Parameters
    ----------
    X : ndarray or CSR matrix of shape (n_samples, n_features)
    y, counts : ndarray of shape (n_samples,)
        The label of each row, and how many observations it stands for.
    common : ndarray of shape (n_samples,)
        Whether all folds train on the row.
    fit_intercept : bool
    """

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        counts: np.ndarray,
        common: np.ndarray,
        fit_intercept: bool,
    ) -> None:
        self._X, self._columns = drop_empty_columns(X)
        self._y, self._counts, self._common = y, counts, common
        self._fit_intercept = fit_intercept
        self._designs: dict[bool, tuple[Design, np.ndarray]] = {}
        self._candidates: list[_Candidate] = []
        self._root: list[State] = []

    def add(self, fit: Fit, request: Request, max_iter: int) -> None:
        """Add a candidate, given its `fit` on the common rows and its settings."""
        tuned = request.alpha is None
        if tuned not in self._designs:
            self._designs[tuned] = self._design(fit)
        design, units = self._designs[tuned]
        targets = replace(fit.targets, y=self._y, counts=self._counts)
        objective = Objective(design, targets, fit.modes)
        coef = np.zeros((len(fit.coef), len(self._columns)))
        coef[:, np.searchsorted(self._columns, fit.columns)] = fit.coef
        penalty = Penalty(fit.alpha / design.scale**2, fit.smoothness)
        theta = objective.from_features(coef, fit.intercept).astype(design.dtype)
        self._root.append(State(theta, penalty, converged=fit.converged))
        fit = fit._replace(
            coef=np.empty(0), units=units, columns=self._columns, held_out=None
        )
        self._candidates.append(_Candidate(fit, objective, request, max_iter))

    def fits(self, left_out: list[np.ndarray]) -> Iterator[tuple[slice, Iterable[Fit]]]:
        """Yield runs of folds, each with the fits of all candidates that serve them.

        `left_out` holds for each fold the rows that it does not train on.
        """
        folds = slice(0, len(left_out))
        return self._branch(left_out, folds, self._counts * self._common, self._root)

    def _design(self, fit: Fit) -> tuple[Design, np.ndarray]:
        """Axes for all rows, which change no optimum, and the units of all columns."""
        weights, units = self._counts / self._counts.sum(), fit.units.copy()
        units[self._columns] = extend_units(
            units[self._columns], self._X, weights, self._common, self._fit_intercept
        )
        spectrum = principal_axes(
            self._X, weights, self._fit_intercept, units[self._columns]
        )
        return Design(self._X, spectrum, self._fit_intercept), units

    def _branch(
        self,
        left_out: list[np.ndarray],
        folds: slice,
        parent_counts: np.ndarray,
        parents: list[State],
    ) -> Iterator[tuple[slice, Iterable[Fit]]]:
        """Split `folds` among branches that start from `parents`, one a candidate."""
        size = -((folds.start - folds.stop) // N_BRANCHES)
        for first in range(folds.start, folds.stop, size):
            branch = slice(first, min(first + size, folds.stop))
            counts = self._counts.copy()
            counts[np.concatenate(left_out[branch])] = 0
            fitted = list(self._refit(counts, parents))
            states = [state for _, state in fitted]
            # The distance from the optimum grows in step with the rows that are added,
            # so that of this branch's start tells how far its folds would still move.
            added, lacking = (
                np.sum(counts - parent_counts),
                np.sum(self._counts - counts),
            )
            moves = max(state.first_gap for state in states) * lacking > added
            if moves and branch.stop > first + 1:
                yield from self._branch(left_out, branch, counts, states)
            else:
                yield (
                    branch,
                    map(self._to_fit, self._candidates, *zip(*fitted, strict=True)),
                )

    def _refit(
        self, counts: np.ndarray, parents: list[State]
    ) -> Iterator[tuple[Objective, State]]:
        """Solve each candidate for the rows that have `counts`."""
        # The new rows move the candidates of one design and basis much alike, so each
        # starts with the move of the one before, and with the curvature that it met.
        latest: dict[tuple, State] = {}
        for candidate, root, parent in zip(
            self._candidates, self._root, parents, strict=True
        ):
            objective, request = (
                candidate.objective.reweighted(counts),
                candidate.request,
            )
            penalty = root.penalty
            if request.alpha is None:  # The best penalty on a mean loss falls as 1 / n.
                share = self._counts @ self._common / counts.sum()
                penalty = penalty._replace(alpha=penalty.alpha * share)
            family = request, objective.modes.roughness.tobytes()
            move = latest.get(family, State(np.zeros(1, np.float32), penalty))
            state = minimise(
                objective,
                Request(*penalty, SLACK * request.tol),
                State(parent.theta + move.theta, penalty, move.history),
                enumerate(range(candidate.max_iter), 1),
            )
            latest[family] = state._replace(theta=state.theta - parent.theta)
            yield objective, state._replace(history=None)

    @staticmethod
    def _to_fit(candidate: _Candidate, objective: Objective, state: State) -> Fit:
        coef, intercept = objective.to_features(state.theta)
        return candidate.fit._replace(
            coef=coef,
            intercept=intercept,
            alpha=state.penalty.alpha * objective.design.scale**2,
            targets=objective.targets,
            n_iter=state.n_iter,
            converged=state.converged,
        )
