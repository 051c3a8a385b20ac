"""Numbers, truth values and durations, however they are written."""

import math
import re
from datetime import time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

_CURRENCY = r"[$¢£¥\u20a0-\u20c0]"
_WORD = r"[^\W\d_]{1,10}"
# A sign or brackets, a currency, the digits, an exponent, and a unit such as "km/h".
_AMOUNT = (
    r"(?P<open>\()?(?P<sign>[-+−])?"
    r"(?P<before>[A-Z]{{0,2}}{currency} ?|[A-Z]{{3}} )?(?P<inner_sign>[-−])?"
    r"(?P<digits>([1-9]\d{{0,2}}({group}\d\d)*({group}\d{{3}})+|\d+)({mark}\d*)?"
    r"|{mark}\d+)(?P<power>[eE][-+]?\d{{1,3}})?"
    r"(?P<after>\s?({currency}|%|°[CF]?|{word}(/{word})?))?(?(open)\))"
)
# For each decimal mark; the other one, a space or an apostrophe may group the digits.
AMOUNTS = {
    mark: re.compile(
        _AMOUNT.format(
            currency=_CURRENCY, word=_WORD, mark=f"[{mark}]", group=rf"[{other}\s'’]"
        )
    )
    for mark, other in (".,", ",.")
}
# As pandas and Python write them: "-1 days +23:00:00", "3 days", "0:05:00". Or a
# time of day: "9:30 PM".
DURATION = re.compile(
    r"(?=.)((?P<days>-?\d+) days?,? ?\+?)?"
    r"((?P<h>\d+):(?P<m>[0-5]\d)(:(?P<s>[0-5]\d(\.\d+)?))?( ?(?P<half>[ap])m)?)?",
    re.IGNORECASE,
)
TRUTH = {"false": 0.0, "true": 1.0}


class Amount(NamedTuple):
    """A number, and what was written beside it, such as "$" or "%"."""

    value: float
    unit: str = ""


def read_amount(cell: Any, decimal_mark: str = ".") -> Amount | None:
    """The number that a cell holds or spells; a duration or time of day in seconds."""
    if isinstance(cell, timedelta | np.timedelta64):
        return Amount(np.timedelta64(cell, "us") / np.timedelta64(1, "s"), "seconds")
    if isinstance(cell, Real | Decimal | np.bool_):
        return Amount(float(cell))
    if not isinstance(cell, str | time):
        return None
    text = str(cell).strip()
    if text.lower() in TRUTH:
        return Amount(TRUTH[text.lower()])
    if found := DURATION.fullmatch(text):
        parts = [float(found[part] or 0) for part in ("days", "h", "m", "s")]
        if found["half"]:
            parts[1] = parts[1] % 12 + 12 * (found["half"] in "pP")
        return Amount(float(np.dot(parts, [86_400, 3600, 60, 1])), "seconds")
    if not (found := AMOUNTS[decimal_mark].fullmatch(text)):
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", found["digits"]).replace(",", ".")
    negative = found["open"] or found["inner_sign"] or found["sign"] in ("-", "−")
    value = float(digits + (found["power"] or ""))
    unit = (found["before"] or "") + (found["after"] or "")
    amount = Amount(-value if negative else value, unit.strip())
    return amount if math.isfinite(value) else None


def learn_decimal_mark(cells: list, name: Any, strict: bool) -> str:
    """The mark under which more of the cells are numbers; if `strict`, a clear one."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    marked = [text for text in texts if "," in text or "." in text]
    point, comma = ({t for t in marked if read_amount(t, mark)} for mark in ".,")
    numbers_only = all(t in point or t in comma or read_amount(t) for t in texts)
    # Beside "735", a lone "1.250" may be a thousand times what it seems.
    grouped = point == comma and len(texts) > len(marked) and "." in "".join(point)
    if strict and numbers_only and (grouped or (point - comma and comma - point)):
        examples = [min(point)] if grouped else [min(point - comma), min(comma - point)]
        raise ValueError(
            f"Column {name!r} of X holds numbers such as {examples}, whose decimal "
            "mark is unclear. Convert it, as with read_csv(decimal=..., thousands=...)."
        )
    return "," if len(comma) > len(point) else "."
