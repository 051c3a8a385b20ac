"""How two rows are compared."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from sklearn_lld._utils.validation import check_numbers, check_option, encode_ids


def check_sample(
    X: ArrayLike, y: ArrayLike, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose Euclidean distances rank as `metric` does, and their identities."""
    check_option(metric, "metric", ("euclidean", "cosine"))
    rows = check_numbers(X, dtype=np.float64, order="C", input_name="X")
    _, ids = encode_ids(y, "y")
    check_consistent_length(rows, ids)
    if not 1 <= ids.max() < len(ids) - 1:
        raise ValueError(
            "Identification needs at least 2 identities, one of them with 2 rows; "
            f"y has {ids.max() + 1} in {len(ids)} rows."
        )
    if metric == "cosine":
        largest = np.abs(rows).max(axis=1, keepdims=True)
        if not largest.all():
            raise ValueError(
                f"Row {largest.argmin()} of X is zero, so it has no cosine distance."
            )
        rows = rows / largest
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    # Medians, lest one huge row make all the others tie.
    rows = rows - np.median(rows, axis=0)
    sizes = np.hypot.reduce(rows, axis=1, initial=0)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 1
    return rows.clip(-1e100 * float(typical), 1e100 * float(typical)) / typical, ids
