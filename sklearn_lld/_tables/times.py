"""Dates and times, however they are written."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

# Months, quarters and weeks as pandas writes them; each stands for its start.
MONTH = re.compile(r"(\d{4})-(\d\d)")
QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])", re.IGNORECASE)
ISO = re.compile(r"(\d{4}-\d\d-\d\d[^/]*)(/.*)?")
# Other spellings are tried only on text that could be a date.
DATE_LIKE = re.compile(r"(\w{1,9}[-/., ]{1,2}){1,2}\d{1,4}(,? [\d:]{4,8}( ?[AP]M)?)?")
_DAYS = [
    *(
        gap.join(order)
        for gap in "/.-"
        for year in ("%Y", "%y")
        for order in [("%d", "%m", year), ("%m", "%d", year)]
    ),
    *("%Y/%m/%d", "%Y.%m.%d", "%m/%Y", "%Y/%m", "%d-%b-%Y", "%d-%b-%y"),
    *(f.format(m) for m in ("%b", "%B") for f in ("%d {} %Y", "{} %d, %Y", "{} %Y")),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
FORMATS = [day + clock for day, clock in product(_DAYS, _CLOCKS)]
# No time zone changes its offset but on the quarter hour.
QUARTER_HOUR = 900


def read_time(cell: Any, date_format: str | None = None) -> datetime | None:
    """The time that a cell holds, or spells in ISO 8601 or in `date_format`."""
    cell = getattr(cell, "start_time", cell)  # A pandas Period.
    if isinstance(cell, datetime):
        return cell
    if isinstance(cell, date):
        return datetime(cell.year, cell.month, cell.day)
    if not isinstance(cell, str | np.datetime64):
        return None
    text = str(cell).strip()
    with suppress(ValueError):
        if found := ISO.fullmatch(text):
            return datetime.fromisoformat(found[1].upper().replace(" UTC", "Z"))
        if found := MONTH.fullmatch(text):
            return datetime(int(found[1]), int(found[2]), 1)
        if found := QUARTER.fullmatch(text):
            return datetime(int(found[1]), 3 * int(found[2]) - 2, 1)
        if date_format:
            return datetime.strptime(text, date_format)
    return None


def learn_date_format(cells: list, name: Any) -> str | None:
    """The one format that reads every cell that looks like a date, but not like ISO."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    texts = [t for t in texts if DATE_LIKE.fullmatch(t) and read_time(t) is None]
    formats = [f for f in FORMATS if texts and all(read_time(t, f) for t in texts)]
    for text in texts if len(formats) > 1 else ():
        if len({read_time(text, date_format) for date_format in formats}) > 1:
            raise ValueError(
                f"Column {name!r} of X holds dates such as {text!r}, in which either "
                "the day or the month may come first. Parse them, as with "
                "pandas.to_datetime(format=...)."
            )
    return formats[0] if formats else None


def zone_name(time: datetime) -> str | None:
    """The IANA name of a time's zone, or else its offset, such as "+0900"."""
    if time.tzinfo is None:
        return None
    named = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    return named or time.strftime("%z")


def to_seconds(time: datetime) -> float:
    """Since 1970: in UTC if the time has a zone, else as it is written."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def local_clock(seconds: np.ndarray, zone: str | None) -> np.ndarray:
    """What a clock in `zone` showed at each time in UTC."""
    if zone is None:
        return seconds
    periods, index = np.unique(np.nan_to_num(seconds) // QUARTER_HOUR, False, True)
    place = _zone(zone)
    times = (datetime.fromtimestamp(p * QUARTER_HOUR, place) for p in periods.tolist())
    offsets = np.array([time.utcoffset() for time in times], "m8[s]")
    return seconds + offsets.astype(float)[index]


def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
