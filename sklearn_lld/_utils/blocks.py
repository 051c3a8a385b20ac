"""Work on large arrays a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

# 8 MB of doubles: enough to hide Python's overhead, and little beside any large input.
BLOCK_ELEMENTS = 2**20


def row_blocks(
    n_rows: int, row_size: int, elements: int = BLOCK_ELEMENTS
) -> Iterator[slice]:
    """Yield slices of rows that each hold about `elements` numbers."""
    step = max(1, elements // max(1, row_size))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


def count_rows(data: Any) -> int:
    """The number of rows in any container; 0 if it has none to count."""
    shape = (
        (len(data),) if isinstance(data, list | tuple) else getattr(data, "shape", ())
    )
    return shape[0] if shape else 0


def take_rows(data: Any, rows: slice | np.ndarray) -> Any:
    """Rows by position, in the container that they came in."""
    if isinstance(data, list | tuple) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    if hasattr(data, "num_rows") and not isinstance(rows, slice):  # An Arrow table.
        return data.take(rows)
    return getattr(data, "iloc", data)[rows]


def hash_rows(X: Any, seed: int = 0) -> np.ndarray:
    """A 64-bit multilinear hash of each row's values, alike for dense and CSR."""
    rng = np.random.default_rng(seed)
    factors = rng.integers(2**64, size=(X.shape[1], 2), dtype=np.uint64)

    def halves(values: np.ndarray) -> np.ndarray:  # Adding turns -0.0 into 0.0.
        return np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint32)

    if sparse.issparse(X):
        terms = np.vecdot(halves(X.data).reshape(-1, 2), factors[X.indices])
        return np.diff(np.append(np.uint64(0), terms.cumsum())[X.indptr])
    blocks = row_blocks(len(X), X.shape[1], 2**15)
    return np.concatenate([halves(X[rows]) @ factors.ravel() for rows in blocks])
