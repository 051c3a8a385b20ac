"""Work on large arrays a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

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
    return getattr(data, "iloc", data)[rows]
