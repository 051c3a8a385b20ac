"""What a check on rows reports."""

from typing import Literal, NamedTuple

import numpy as np


class Finding(NamedTuple):
    """Some suspect rows, and what a tool that was given them should do."""

    rows: np.ndarray  # their numbers
    reason: str  # a few words, for each of them
    message: str  # what was seen, and what to do about it
    action: Literal["raise", "warn", "list"]


def name_rows(rows: np.ndarray) -> str:
    """Row numbers in words, such as "rows 3, 53"."""
    more = f" and {len(rows) - 10} more" if len(rows) > 10 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:10]))}{more}"
