"""Work on large arrays a few rows at a time."""

from collections.abc import Iterator

BLOCK_ELEMENTS = 2**20


def row_blocks(
    n_rows: int, row_size: int, elements: int = BLOCK_ELEMENTS
) -> Iterator[slice]:
    """Yield slices of rows that each hold about `elements` numbers."""
    step = max(1, elements // max(1, row_size))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))
