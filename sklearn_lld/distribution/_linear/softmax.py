"""The maximum-entropy model's link function."""

import numpy as np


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
