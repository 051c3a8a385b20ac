"""Distances and similarities between true and predicted distributions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from sklearn_lld._utils.validation import check_distributions, check_weights


def kl_divergence(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean Kullback-Leibler divergence, Σ p log(p / q), in nats.

    A predicted probability of zero counts as machine epsilon, to keep it finite.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import kl_divergence
    >>> round(kl_divergence([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.144
    """
    p, q = _check_pair(y_true, y_pred)
    q = np.where(q > 0, q, np.finfo(float).eps)
    return weighted_mean(rel_entr(p, q).sum(axis=1), sample_weight)


def chebyshev(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean Chebyshev distance, max abs(p - q).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import chebyshev
    >>> round(chebyshev([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.25
    """
    p, q = _check_pair(y_true, y_pred)
    return weighted_mean(np.abs(p - q).max(axis=1), sample_weight)


def clark(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean Clark distance, the root of Σ (p - q)² / (p + q)².

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import clark
    >>> round(clark([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.389
    """
    p, q = _check_pair(y_true, y_pred)
    return weighted_mean(np.linalg.norm(_relative_gaps(p, q), axis=1), sample_weight)


def canberra(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean Canberra distance, Σ abs(p - q) / (p + q).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import canberra
    >>> round(canberra([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.533
    """
    p, q = _check_pair(y_true, y_pred)
    return weighted_mean(_relative_gaps(p, q).sum(axis=1), sample_weight)


def cosine(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean cosine similarity, p · q / (‖p‖ ‖q‖).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import cosine
    >>> round(cosine([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.894
    """
    p, q = _check_pair(y_true, y_pred)
    norms = np.linalg.norm(p, axis=1) * np.linalg.norm(q, axis=1)
    return weighted_mean(np.vecdot(p, q) / norms, sample_weight)


def intersection(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean intersection, Σ min(p, q).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples, n_labels)
        The distributions p and q. Each row is scaled to sum to 1.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    float
        Higher is better.

    Examples
    --------
    >>> from sklearn_lld.metrics import intersection
    >>> round(intersection([[0.5, 0.5]], [[0.25, 0.75]]), 3)
    0.75
    """
    p, q = _check_pair(y_true, y_pred)
    return weighted_mean(np.minimum(p, q).sum(axis=1), sample_weight)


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
