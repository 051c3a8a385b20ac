"""Distances and similarities between true and predicted distributions."""

import inspect
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from sklearn_lld._utils.validation import check_distributions, check_weights

_DOCSTRING = """{summary}

Parameters
----------
y_true, y_pred : array-like of shape (n_samples, n_labels)
    The distributions p and q. Each row is scaled to sum to 1.
sample_weight : array-like of shape (n_samples,), default=None
    Row weights.

Returns
-------
float
    {better} is better.

Examples
--------
>>> from sklearn_lld.metrics import {name}
>>> round({name}([[0.5, 0.5]], [[0.25, 0.75]]), 3)
{example}
"""


def _metric(better: str, example: float) -> Callable[[Callable], Callable[..., float]]:
    """Make a checked, documented mean out of a formula that gives one value a row."""

    def decorate(formula: Callable) -> Callable[..., float]:
        def metric(
            y_true: ArrayLike,
            y_pred: ArrayLike,
            *,
            sample_weight: ArrayLike | None = None,
        ) -> float:
            return weighted_mean(formula(*_check_pair(y_true, y_pred)), sample_weight)

        name = metric.__name__ = metric.__qualname__ = formula.__name__
        metric.__doc__ = _DOCSTRING.format(
            summary=inspect.getdoc(formula), name=name, better=better, example=example
        )
        return metric

    return decorate


@_metric("Lower", example=0.144)
def kl_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean Kullback-Leibler divergence, Σ p log(p / q), in nats.

    A predicted probability of zero counts as machine epsilon, to keep it finite.
    """
    return rel_entr(p, np.where(q > 0, q, np.finfo(float).eps)).sum(axis=1)


@_metric("Lower", example=0.25)
def chebyshev(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean Chebyshev distance, max abs(p - q)."""
    return np.abs(p - q).max(axis=1)


@_metric("Lower", example=0.389)
def clark(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean Clark distance, the root of Σ (p - q)² / (p + q)²."""
    return np.linalg.norm(_relative_gaps(p, q), axis=1)


@_metric("Lower", example=0.533)
def canberra(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean Canberra distance, Σ abs(p - q) / (p + q)."""
    return _relative_gaps(p, q).sum(axis=1)


@_metric("Higher", example=0.894)
def cosine(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean cosine similarity, p · q / (‖p‖ ‖q‖)."""
    return np.vecdot(p, q) / (np.linalg.norm(p, axis=1) * np.linalg.norm(q, axis=1))


@_metric("Higher", example=0.75)
def intersection(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Mean intersection, Σ min(p, q)."""
    return np.minimum(p, q).sum(axis=1)


def weighted_mean(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    """Average one value a row."""
    return float(np.average(values, weights=check_weights(sample_weight, len(values))))


def _check_pair(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, q = check_distributions(y_true, "y_true"), check_distributions(y_pred, "y_pred")
    if p.shape != q.shape:
        raise ValueError(f"y_true has shape {p.shape}, but y_pred has {q.shape}.")
    return p, q


def _relative_gaps(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """|p - q| / (p + q), which is 0 where both are."""
    return np.abs(p - q) / np.where(p + q > 0, p + q, 1)
