"""Dates and times, however they are written."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

# Written out, since `strptime` would read names in the language of the machine.
_MONTH_NAMES = "january february march april may june july august september october"
MONTHS = {
    name[:length]: number
    for number, name in enumerate(f"{_MONTH_NAMES} november december".split(), 1)
    for length in (3, 4, None)
}
# A weekday's name and the end of "3rd" add nothing to a date.
REDUNDANT = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b"
)
CLOCK = re.compile(
    r"(t|,? +)(?P<hour>\d\d?):(?P<rest>\d\d(:\d\d(\.\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d(:?\d\d)?)?$"
)
_NAMED = r"[-/., ]{0,2}(?P<month>[a-z]{3,9})[-/., ]{0,2}"
_YEAR = r"(?P<year>\d\d|\d{4})"
# A month, a quarter or a week stands for its first day.
DAYS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?(/\d{4}-.*)?",
        r"(?P<year>\d{4})[-/m年](?P<month>\d\d?)月?",
        r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[-/ ](?P<year>\d{4})",
        r"(?P<year>\d{4})[- ]?w(?P<week>\d\d)",
        rf"(?P<year>\d{{4}}){_NAMED}(?P<day>\d\d?)?",
        rf"(?P<day>\d\d?){_NAMED}{_YEAR}",
        rf"{_NAMED}(?P<day>\d\d?)[-/., ]{{1,2}}{_YEAR}",
        rf"{_NAMED}(?P<year>\d{{4}}|(?<=-)\d\d)",
    )
]
# The spellings that are dates only if `fit` found so, by the order of their parts.
# With dots and a short year they are padded; "1.6.10" is the number of a version.
_GAP = r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(?P<{}>\d\d?)(?P<gap>[-/.])(?P<{}>\d\d?)"
ORDERS = {
    "dmy": re.compile(_GAP.format("day", "month") + f"(?P=gap){_YEAR}"),
    "mdy": re.compile(_GAP.format("month", "day") + f"(?P=gap){_YEAR}"),
    "ymd": re.compile(r"(?P<year>(19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"),
}
DAY_AND_MONTH = re.compile(r"(?<!\d)\d\d?[-/.]\d\d?[-/.]\d")
# As in POSIX, a year of two digits lies in the century that begins here.
FIRST_SHORT_YEAR = 1969
# No spelling of a time is longer, which spares free text the patterns.
MAX_LENGTH = 60
# No time zone changes its offset but on the quarter hour.
QUARTER_HOUR = 900
# In seconds from 1970. Placeholders such as the year 1 overflow when given a zone.
FURTHEST = 6e10


def read_time(cell: Any, order: str | None = None) -> datetime | None:
    """The time that a cell holds or spells. `order` is a key of `ORDERS`."""
    if isinstance(cell, datetime):
        return cell
    if isinstance(cell, date):
        return datetime(cell.year, cell.month, cell.day)
    text = str(cell).strip().removesuffix(".0")
    # A pandas Period is read as a file would hold it, which for a year is its number.
    text += "-01" * (hasattr(cell, "start_time") and len(text) == 4)
    if (
        text[4:5] == "-" == text[7:8]
    ):  # Most are ISO 8601, which is far quicker to read.
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if len(text) > MAX_LENGTH or not re.search(r"\d\d", text):
        return None
    text = REDUNDANT.sub("", text.lower())
    clock = CLOCK.search(text)
    text = text[: clock.start()] if clock else text
    for pattern in [ORDERS[order], *DAYS] if order else DAYS:
        if found := pattern.fullmatch(text):
            with suppress(ValueError, KeyError):
                day = _day(found.groupdict())
                return _at_clock(day, clock.groupdict()) if clock else day
    return None


def _day(parts: dict) -> datetime:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100
    if "week" in parts:
        return datetime.fromisocalendar(year, int(parts["week"]), 1)
    if "quarter" in parts:
        return datetime(year, 3 * int(parts["quarter"]) - 2, 1)
    month = int(parts["month"]) if parts["month"].isdigit() else MONTHS[parts["month"]]
    return datetime(year, month, int(parts.get("day") or 1))


def _at_clock(day: datetime, clock: dict) -> datetime:
    hour, zone = int(clock["hour"]), clock["zone"] or ""
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    zone = "Z" if zone.isalpha() else zone
    return datetime.fromisoformat(f"{day.date()}T{hour:02}:{clock['rest']}{zone}")


def learn_date_order(cells: list, name: Any, strict: bool) -> str | None:
    """The key of `ORDERS` that reads most of the cells, if it reads any.

    If two read them equally well but differently, raise if `strict`, or else give None.
    """
    texts = [str(cell).strip().removesuffix(".0") for cell in cells]
    # Many a code of eight digits is a date by chance, but not all of a column's.
    digits = list(filter(str.isdigit, texts))
    if len(digits) > len(texts) / 2 and all(read_time(t, "ymd") for t in digits):
        return "ymd"
    texts = [t for t in texts if DAY_AND_MONTH.search(t) and not read_time(t)]
    day_first, month_first = (
        {text: time for text in texts if (time := read_time(text, order))}
        for order in ("dmy", "mdy")
    )
    if len(day_first) != len(month_first) or day_first == month_first:
        order = "dmy" if len(day_first) > len(month_first) else "mdy"
        return order if day_first or month_first else None
    # Among words, a few such cells are more words.
    if strict and len(day_first) > len(cells) / 2:
        example = min(t for t, time in day_first.items() if time != month_first.get(t))
        raise ValueError(
            f"Column {name!r} of X holds dates such as {example!r}, in which either "
            "the day or the month may come first. Parse them, as with "
            "pandas.to_datetime(format=...), or make codes categorical."
        )
    return None


def zone_name(time: datetime) -> str | None:
    """The IANA name of a time's zone, or else its offset, such as "+0900"."""
    if time.tzinfo is None:
        return None
    named = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    return named or time.strftime("%z")


def learn_zone(times: list[datetime]) -> str | None:
    """The zone of most of the times, or one whose summer time explains their offsets.

    A file keeps only each time's offset, such as "+01:00" in winter and "+02:00" later.
    """
    names = Counter(map(zone_name, times))
    if len(names) > 1 and all(name and name[0] in "+-" for name in names):
        sample = sorted(times)[:: 1 + len(times) // 1000]
        for zone in map(ZoneInfo, sorted(available_timezones())):
            with suppress(OverflowError):
                if all(t.astimezone(zone).utcoffset() == t.utcoffset() for t in sample):
                    return zone.key
    return names.most_common(1)[0][0]


def to_seconds(time: datetime) -> float:
    """Since 1970: in UTC if the time has a zone, else as it is written."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def local_clock(seconds: np.ndarray, zone: str | None) -> np.ndarray:
    """What a clock in `zone` showed at each time in UTC."""
    if zone is None:
        return seconds
    quarters = np.nan_to_num(seconds).clip(-FURTHEST, FURTHEST) // QUARTER_HOUR
    quarters, index = np.unique(quarters, return_inverse=True)
    place = _zone(zone)
    times = (datetime.fromtimestamp(q * QUARTER_HOUR, place) for q in quarters.tolist())
    offsets = np.array([time.utcoffset() for time in times], "m8[s]")
    return seconds + offsets.astype(float)[index]


def _zone(name: str) -> tzinfo | None:
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
