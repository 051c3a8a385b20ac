"""The maximum-entropy model's link function."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_lld._utils.blocks import row_blocks


def predict_distribution(X: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """The model's probabilities, of shape (n_samples, n_labels)."""
    logits = np.empty((len(coef), X.shape[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        # In blocks, since the product makes a copy of rows in single precision.
        for rows in row_blocks(
            X.shape[0], len(coef) if sparse.issparse(X) else X.shape[1]
        ):
            logits[:, rows] = coef @ X[rows].T
        logits += intercept[:, None]
        if not np.isfinite(logits.sum()):
            raise ValueError("X holds values too large for the fitted model.")
    return softmax(logits).T


def product(short: np.ndarray, X: Any) -> np.ndarray:
    """`short @ X`, transposed because BLAS threads share the long side better."""
    return np.ascontiguousarray((X.T @ short.T).T)


def exponentiate(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite logits of shape (n_labels, n) with unnormalised probabilities.

    Returns each column's sum and its log-sum-exp. Labels come first because NumPy
    reduces fastest across long contiguous rows.
    """
    peak = logits.max(axis=0)
    logits -= peak
    # Products of smaller numbers would be subnormal, which processors are slow at.
    np.maximum(logits, np.log(np.finfo(logits.dtype).tiny) / 3, out=logits)
    np.exp(logits, out=logits)
    total = logits.sum(axis=0)
    return total, peak + np.log(total)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Overwrite logits of shape (n_labels, n) with probabilities, and return them."""
    logits /= exponentiate(logits)[0]
    return logits
