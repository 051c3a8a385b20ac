"""Solve all the equations of an IIS step at once, by their Taylor series.

Each term of the series is one matrix product, taken only for the labels that need it.
"""

from typing import Any

import numpy as np
from scipy.special import factorial

from sklearn_lld.distribution._linear.softmax import product

# Of the largest exponent: far below what any prediction shows.
TOLERANCE = 1e-8
# Terms below this size lose less than the tolerance to single precision, which saves a
# quarter of the time.
SMALL_TERM = 0.1
# Reaches roots of about 3, beyond which Newton's method on the series is unsafe.
MAX_DEGREE = 26


def _reach() -> np.ndarray:
    """For each degree, the largest root that the series gives within the tolerance."""
    root = np.geomspace(1e-12, 4, 1000)[:, None]
    m = np.arange(MAX_DEGREE + 1) + 1
    # Next to the slope at 0, the remainder is at most δᵐ e^δ / m! and the slope e^-δ or
    # more.
    error = root**m * np.exp(2 * root) / factorial(m)
    return np.where(error <= TOLERANCE, root, 0).max(axis=0)


REACH = _reach()


class SeriesSolver:
    """For features X whose rows' absolute sums, g, are at most 1."""

    def __init__(self, X: Any, g: np.ndarray) -> None:
        self._g = g
        # Even terms are products with X, and odd ones with its magnitudes.
        self._parts = X, abs(X)
        self._single = tuple(part.astype(np.float32) for part in self._parts)

    def roots(
        self, mass: np.ndarray, observed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the roots and where they are accurate, (n_labels, n_features) each.

        `mass`, of shape (n_labels, n_samples), holds the weighted predictions.
        """
        X, magnitudes = self._parts
        scaled = mass * self._g
        slope = product(scaled, magnitudes)
        absent = slope == 0
        slope[absent] = np.inf
        # Divided by its slope, an equation reads δ + c₂δ² + c₃δ³ + ... = linear.
        with np.errstate(over="ignore"):
            linear = ((observed - product(mass, X)) / slope).clip(-1e3, 1e3)
        scaled *= self._g / 2
        quadratic = product(scaled, X) / slope

        size = np.abs(linear) * (1 + 2 * np.abs(linear * quadratic))
        within = size <= REACH[-1]
        largest = (size * within).max(axis=1)
        # In falling order of size, the labels that need a term are the first few.
        order = np.argsort(-largest)
        degrees = np.maximum(np.searchsorted(REACH, largest[order]), 2)
        coefficients = [quadratic[order]]
        coefficients += self._higher_terms(scaled[order], slope[order], degrees)

        delta, solved = np.empty_like(linear), np.empty_like(within)
        delta[order], solved[order] = _newton(
            (linear * within)[order], coefficients, REACH[degrees, None]
        )
        # A slope near the end of single precision may have lost its higher terms.
        return delta, solved & within & (slope > 1e-25)

    def _higher_terms(
        self, scaled: np.ndarray, slope: np.ndarray, degrees: np.ndarray
    ) -> list[np.ndarray]:
        """c₃, c₄, ..., each for the labels whose degree is at least as high."""
        terms, parts, bound = [], self._parts, REACH[degrees[0]] ** 2 / 2
        for degree in range(3, degrees[0] + 1):
            bound *= REACH[degrees[0]] / degree
            parts = self._single if bound < SMALL_TERM else parts
            n_labels = np.count_nonzero(degrees >= degree)
            scaled = scaled[:n_labels].astype(parts[0].dtype, copy=False)
            scaled *= (self._g / degree).astype(scaled.dtype)
            terms.append(product(scaled, parts[degree % 2]) / slope[:n_labels])
        return terms


def _newton(
    linear: np.ndarray, coefficients: list[np.ndarray], reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the polynomials' roots, and where they were found within `reach`."""
    delta = linear / np.maximum(1 + coefficients[0] * linear, 0.5)
    for _ in range(12):
        # Horner's rule for the polynomial over δ, and for its derivative.
        value, derivative = np.zeros((2, *delta.shape))
        for coefficient in reversed(coefficients):
            rows = slice(len(coefficient))
            value[rows] += coefficient
            derivative[rows] *= delta[rows]
            derivative[rows] += value[rows]
            value[rows] *= delta[rows]
        value += 1
        change = (delta * value - linear) / (value + delta * derivative)
        before, delta = delta, np.clip(delta - change, -reach, reach)
        # Newton's method squares the error.
        if np.abs(delta - before).max() ** 2 < TOLERANCE:
            break
    return delta, (change**2 < TOLERANCE) & (np.abs(delta) < reach)
