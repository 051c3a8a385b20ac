"""Improved iterative scaling, the algorithm of the paper.

With g the rows' sums of absolute features, a step solves for each label and feature

    Σ_i w_i P_i x_i = Σ_i w_i p_i x_i exp(δ · sign(x_i) · g_i).

The code solves for u = δ · max(g), the largest exponent, with g scaled to end at 1.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.optimize.elementwise import find_root

from sklearn_lld._blocks import row_blocks
from sklearn_lld.distribution._softmax import softmax
from sklearn_lld.distribution._targets import Targets

# A step that stops short of its root still raises the likelihood.
MAX_EXPONENT = 100.0
ROOT_TOLERANCE = 1e-10


def _series_reach() -> np.ndarray:
    """For each degree, the largest |u| whose root the series gives within tolerance."""
    u = np.geomspace(1e-12, 4, 600)[:, None]
    terms = np.arange(1, 26)
    # The remainder is at most u^m e^u / m! of the slope at 0; the slope, e^-u at least.
    error = u**terms * np.exp(2 * u) / special.factorial(terms)
    return np.where(error <= ROOT_TOLERANCE, u, 0).max(axis=0)


_REACH = _series_reach()


def solve_iis(
    X: Any, targets: Targets, theta: np.ndarray, steps: Iterable[int]
) -> np.ndarray:
    """Take one step for each of `steps`, from `theta` (n_labels, n_features)."""
    magnitudes = abs(X)
    g = np.asarray(magnitudes.sum(axis=1)).ravel() * (targets.weights > 0)
    g_max = g.max() or 1.0
    g = g / g_max
    table, index = targets.table(slice(None))
    observed = (table[index].T * targets.weights) @ X
    entries = None
    for _ in steps:
        mass = softmax(theta @ X.T) * targets.weights
        u, solved = _series_roots(mass, X, magnitudes, g, observed)
        if not solved.all():
            entries = sparse.csc_array(X) if entries is None else entries
            unsolved = np.argwhere(~solved)
            for rows in row_blocks(len(unsolved), np.diff(entries.indptr).max()):
                label, feature = unsolved[rows].T
                u[label, feature] = _bracketed_roots(
                    mass, entries[:, feature], g, observed[label, feature], label
                )
        theta = theta + u / g_max
    return theta


def _series_roots(
    mass: np.ndarray, X: Any, magnitudes: Any, g: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve all equations by their Taylor series, and say where that was accurate.

    Each term is one matrix product, taken only for the labels that need it.
    """
    shortfall = observed - mass @ X
    scaled = mass * g
    slope = scaled @ magnitudes
    with np.errstate(all="ignore"):
        linear = np.where(slope > 0, shortfall / slope, 0)
    size = np.abs(linear)
    largest = np.where(size <= _REACH[-1], size, 0).max(axis=1)
    degrees = np.searchsorted(_REACH[:-1], largest * (1 + largest))

    # Sorted by degree, the labels that need a term are the first few.
    order = np.argsort(-degrees)
    degrees, scaled, linear = degrees[order], scaled[order], linear[order]
    slope = np.where(slope > 0, slope, 1)[order]
    coefficients = []
    for degree in range(2, degrees[0] + 1):
        n_labels = np.count_nonzero(degrees >= degree)
        scaled = scaled[:n_labels]
        scaled *= g / degree
        coefficients.append(
            scaled @ (magnitudes if degree % 2 else X) / slope[:n_labels]
        )

    reach = _REACH[degrees, None]
    u = linear.clip(-reach, reach)
    for _ in range(12):
        change = _newton_step(u, linear, coefficients)
        moved = (u - change).clip(-reach, reach)
        u, progress = moved, np.abs(moved - u).max()
        # Newton's method squares the error.
        if progress**2 < ROOT_TOLERANCE:
            break
    solved = (change**2 < ROOT_TOLERANCE) & (np.abs(linear) <= _REACH[-1])
    solved &= (np.abs(u) < reach) | (linear == 0)
    restore = np.argsort(order)
    return u[restore], solved[restore]


def _newton_step(
    u: np.ndarray, linear: np.ndarray, coefficients: list[np.ndarray]
) -> np.ndarray:
    """For u + c₂u² + c₃u³ + ... = linear, where later c cover fewer rows."""
    tail, tail_slope = np.zeros_like(u), np.zeros_like(u)
    for coefficient in reversed(coefficients):
        rows = slice(len(coefficient))
        tail[rows] += coefficient
        tail_slope[rows] *= u[rows]
        tail_slope[rows] += tail[rows]
        tail[rows] *= u[rows]
    tail += 1
    return (u * tail - linear) / (tail + u * tail_slope)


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

    def log_ratio(u: np.ndarray, active: np.ndarray) -> np.ndarray:
        """Of the rising terms to the falling ones: nearly a straight line in u."""
        everywhere = np.zeros(n_equations)
        everywhere[active] = u
        grown = terms * np.exp(everywhere[equation] * rates)
        sums = np.bincount(side, grown, 2 * n_equations).reshape(-1, 2) + constants
        return np.log(sums[active, 0]) - np.log(sums[active, 1])

    result = find_root(
        log_ratio,
        (-MAX_EXPONENT, MAX_EXPONENT),
        args=(np.arange(n_equations),),
        tolerances={"xatol": ROOT_TOLERANCE},
    )
    return np.where(
        result.success, result.x, -np.sign(result.f_bracket[0]) * MAX_EXPONENT
    )
