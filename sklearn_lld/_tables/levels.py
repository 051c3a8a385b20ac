"""Categories, matched by value whatever their container or spelling."""

import re
import unicodedata
from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np

from sklearn_lld._tables.numbers import read_amount
from sklearn_lld._tables.times import read_time

# What `read_csv` takes for a missing value, and what pandas writes for a missing time.
MISSING_TEXTS = frozenset(
    {"", "#N/A", "#NA", "<NA>", "N/A", "n/a", "NA"}
    | {"NULL", "null", "NaN", "nan", "None", "NaT"}
)
WHOLE = re.compile(r"[-+]?\d{1,99}")
UNSEEN = -1


def level_name(cell: Any) -> str:
    """A cell as text; "" if it is missing. 3.0, as a gap makes it, is still "3"."""
    if cell is None:
        return ""
    fractional = isinstance(cell, Real) and not isinstance(cell, Integral)
    return str(cell).removesuffix(".0") if fractional else str(cell)


def is_gap(cell: Any) -> bool:
    """Whether a cell among numbers or dates stands for none, as "?" and "NA" do."""
    if not isinstance(cell, str):
        return cell is None
    return cell.strip() in MISSING_TEXTS or not any(map(str.isalnum, cell))


def match_levels(names: list[str], levels: list[str]) -> np.ndarray:
    """Each name's place among `levels`, or `UNSEEN`.

    The closest spelling wins, so levels that training told apart stay apart. Of equally
    close levels, the first wins.
    """
    places = np.full(len(names), UNSEEN)
    for key in (str, str.strip, fold_case, _value):
        unmatched = np.flatnonzero(places == UNSEEN)
        if not len(unmatched):
            break
        known = {key(level): i for i, level in reversed(list(enumerate(levels)))}
        places[unmatched] = [known.get(key(names[i]), UNSEEN) for i in unmatched]
    return places


def fold_case(text: str) -> str:
    """One form for every case and Unicode composition of a text."""
    return unicodedata.normalize("NFKC", text.upper()).casefold().strip()


def _value(text: str) -> Hashable:
    """What a text spells, so that "00104" equals "104" and "True" equals "1"."""
    text = text.strip()
    if text in MISSING_TEXTS:
        return None
    if WHOLE.fullmatch(text):  # A float would round a long code.
        return int(text)
    amount = read_amount(text)
    if amount and amount.unit in ("", "seconds"):
        return amount.value
    return read_time(text) or text
