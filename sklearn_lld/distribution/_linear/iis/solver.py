"""Improved iterative scaling, the algorithm of the paper.

With g the rows' sums of absolute features, a step solves for each label and feature

    Σ_i w_i P_i x_i = Σ_i w_i p_i x_i exp(δ · sign(x_i) · g_i).

The code scales the features so that g ends at 1, which makes δ the largest exponent.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize.elementwise import find_root

from sklearn_lld._labels.targets import Targets
from sklearn_lld._utils.blocks import row_blocks
from sklearn_lld.distribution._linear.iis.series import TOLERANCE, SeriesSolver
from sklearn_lld.distribution._linear.softmax import product, softmax

# A step that stops short of its root still raises the likelihood.
MAX_STEP = 100.0


def solve_iis(
    X: Any, targets: Targets, theta: np.ndarray, steps: Iterable[int]
) -> np.ndarray:
    """Take one step for each of `steps`, from `theta` (n_labels, n_features).

    One more column in `theta` is an intercept.
    """
    X = X.astype(np.float64, copy=False)
    if theta.shape[1] > X.shape[1]:
        ones = np.ones((X.shape[0], 1))
        X = sparse.hstack([X, ones], "csr") if sparse.issparse(X) else np.c_[X, ones]
    g = abs(X).sum(axis=1) * (targets.weights > 0)
    unit = g.max() or 1.0
    X, g, theta = X / unit, g / unit, theta * unit
    table, index = targets.table(slice(None))
    observed = (table[index].T * targets.weights) @ X
    series, columns = SeriesSolver(X, g), None
    for _ in steps:
        mass = softmax(product(theta, X.T))
        mass *= targets.weights
        delta, solved = series.roots(mass, observed)
        if not solved.all():
            columns = sparse.csc_array(X) if columns is None else columns
            unsolved = np.argwhere(~solved)
            for rows in row_blocks(len(unsolved), np.diff(columns.indptr).max()):
                label, feature = unsolved[rows].T
                delta[label, feature] = _bracketed_roots(
                    mass, columns[:, feature], g, observed[label, feature], label
                )
        theta += delta
    return theta / unit


def _bracketed_roots(
    mass: np.ndarray,
    columns: Any,
    g: np.ndarray,
    observed: np.ndarray,
    label: np.ndarray,
) -> np.ndarray:
    """Solve equation j, of `columns[:, j]` and `label[j]`, with no approximation."""
    n_equations = len(label)
    equation = np.repeat(np.arange(n_equations), np.diff(columns.indptr))
    terms = mass[label[equation], columns.indices] * np.abs(columns.data)
    rates = np.sign(columns.data) * g[columns.indices]
    side = 2 * equation + (columns.data < 0)
    constants = np.maximum(np.column_stack([-observed, observed]), np.finfo(float).tiny)

    def log_ratio(delta: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Of the rising terms to the falling ones: nearly a straight line."""
        everywhere = np.zeros(n_equations)
        everywhere[active] = delta
        grown = terms * np.exp(everywhere[equation] * rates)
        sums = np.bincount(side, grown, 2 * n_equations).reshape(-1, 2) + constants
        return np.log(sums[active, 0]) - np.log(sums[active, 1])

    result = find_root(
        log_ratio,
        (-MAX_STEP, MAX_STEP),
        args=(np.arange(n_equations),),
        tolerances={"xatol": TOLERANCE},
    )
    return np.where(result.success, result.x, -np.sign(result.f_bracket[0]) * MAX_STEP)
