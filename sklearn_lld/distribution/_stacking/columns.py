"""Read a raw table: numbers, dates, categories and text, with missing values."""

import re
from collections import Counter
from datetime import date, timedelta
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sklearn_lld._utils.validation import unpack_rows

# A ridge regression on so many columns takes seconds, and its time is cubic in them.
MAX_COLUMNS = 4000
# The commonest levels and words that a table keeps, for the same reason.
MAX_LEVELS, MAX_WORDS = 1000, 500
# A word in fewer rows than this tells too little.
MIN_WORD_ROWS = 5
# Beyond so many standard deviations, a value hardly grows any more.
LINEAR_RANGE = 3
# A day, a week and a year, in seconds.
PERIODS = 86_400 * np.array([1, 7, 365.2425])

NUMBER = re.compile(r"\s*[-+]?(\d{1,99}\.?\d*|\.\d+)([eE][-+]?\d\d?)?\s*")


class Column(NamedTuple):
    """Numbers or times in seconds, with NaN for none; or indices into `names`."""

    kind: str  # "number", "time" or "category"
    values: np.ndarray
    names: tuple[str, ...] = ()  # Sorted; "" is a missing value.

    def take(self, rows: slice | np.ndarray) -> Self:
        return self._replace(values=self.values[rows])


def read_columns(X: Any) -> list[Column]:
    """The columns of a pandas or polars DataFrame, or of anything like a matrix."""
    X = unpack_rows(X)
    if not hasattr(X, "columns") or 0 in X.shape:
        # NumPy would turn the numbers in a list into text, if it holds any text.
        dtype = object if isinstance(X, list | tuple) else None
        X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"The default estimators take at most {MAX_COLUMNS:,} columns, got "
            f"{X.shape[1]:,}. Pass estimators, such as [('ridge', Ridge())]."
        )
    if hasattr(X, "columns"):
        series = X.items() if hasattr(X, "items") else X.to_dict().items()
    else:
        series = enumerate((X.toarray() if sparse.issparse(X) else X).T)
    return [_read_column(name, cells) for name, cells in series]


def learn_encodings(columns: list[Column]) -> list[dict[str, Any]]:
    """For each column, what `encode` needs to know of the training rows."""
    encodings: list[dict[str, Any]] = []
    levels: list[Counter] = []
    words: list[Counter] = []
    for column in columns:
        encodings.append({"kind": column.kind})
        if column.kind != "category":
            encodings[-1] |= _learn_scales(_measurements(column))
            continue
        counts = np.bincount(column.values, minlength=len(column.names))
        seen = {name: n for name, n in zip(column.names, counts, strict=True) if n}
        levels.append(Counter({name: n for name, n in seen.items() if n > 1}))
        words.append(Counter())
        # One "?" in a CSV file turns a column of numbers into text.
        numbers = _parse(column).values
        if np.sum(~np.isnan(numbers)) > len(numbers) / 2:
            encodings[-1] |= _learn_scales([numbers])
        # Where few values come again, their words may.
        elif np.sum(counts == 1) > (len(column.values) - seen.get("", 0)) / 4:
            found = Counter(word for name in seen for word in _words(name))
            words[-1].update({w: n for w, n in found.items() if n >= MIN_WORD_ROWS})
    categorical = [encoding for encoding in encodings if encoding["kind"] == "category"]
    kept = _commonest(levels, MAX_LEVELS), _commonest(words, MAX_WORDS)
    for encoding, own_levels, own_words in zip(categorical, *kept, strict=True):
        encoding.update(levels=own_levels, words=own_words)
    return encodings


def encode(columns: list[Column], encodings: list[dict[str, Any]]) -> np.ndarray:
    """A float32 matrix with no gaps: measurements and flags, then codes of levels.

    Code 0 is any level that was rare or unseen in training.
    """
    numbers, codes = [], []
    for index, (column, encoding) in enumerate(zip(columns, encodings, strict=True)):
        column = _as_kind(column, encoding["kind"], index)
        if column.kind != "category":
            numbers += _scale(_measurements(column), encoding)
            continue
        code = {level: i for i, level in enumerate(encoding["levels"], 1)}
        known = np.array([code.get(name, 0) for name in column.names], np.float32)
        codes.append(known[column.values])
        if "scales" in encoding:
            numbers += _scale([_parse(column).values], encoding)
        if encoding["words"]:
            numbers += list(_flag_words(column, encoding["words"]))
    return np.array(numbers + codes, np.float32).T


def count_levels(encodings: list[dict[str, Any]]) -> list[int]:
    """The highest code in each of the last columns that `encode` gives."""
    return [len(encoding["levels"]) for encoding in encodings if "levels" in encoding]


def _read_column(name: Any, series: Any) -> Column:
    declared = str(series.dtype).lower().startswith(("categor", "enum"))
    # NumPy would round large integer categories if one is missing.
    cells = np.array(series.to_list(), object) if declared else np.asarray(series)
    if cells.dtype.kind in "mM":
        since = cells - np.datetime64(0, "s") if cells.dtype.kind == "M" else cells
        kind = "time" if cells.dtype.kind == "M" else "number"
        return Column(kind, since / np.timedelta64(1, "s"))
    if cells.dtype.kind in "biuf":
        column = Column("number", cells.astype(np.float64, copy=False))
    else:
        column = _read_objects(name, cells.tolist(), declared)
    if np.isinf(column.values).any():
        raise ValueError(f"Column {name!r} of X contains infinity; use NaN for none.")
    return column


def _read_objects(name: Any, cells: list, declared: bool) -> Column:
    try:
        place = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"In column {name!r} of X, each argument must be a string, a date or a "
            f"number; got {error}."
        ) from None
    index = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    distinct = [None if _is_missing(cell) else cell for cell in place]
    present = [cell for cell in distinct if cell is not None]
    if not declared and all(isinstance(c, Number | np.bool_) for c in present):
        return Column("number", np.array(distinct, np.float64)[index])
    if not declared and all(isinstance(cell, date) for cell in present):
        return Column("time", np.array([_seconds(cell) for cell in distinct])[index])
    return _categories(distinct, index)


def _is_missing(cell: Any) -> bool:
    # Only NaN and NaT differ from themselves; pandas' NA gives no truth value at all.
    return cell is None or str(cell == cell) != "True"


def _seconds(cell: Any) -> float:
    """Since 1970, by the local clock."""
    if cell is None:
        return np.nan
    clock = [getattr(cell, unit, 0) for unit in ("hour", "minute", "second")]
    days = date(cell.year, cell.month, cell.day) - date(1970, 1, 1)
    return days / timedelta(seconds=1) + np.dot(clock, [3600, 60, 1])


def _categories(distinct: list, index: np.ndarray) -> Column:
    """Name the values so that 3 and 3.0, as a missing value makes it, are one level."""
    texts = [
        "" if cell is None else str(cell).removesuffix(".0" * isinstance(cell, float))
        for cell in distinct
    ]
    names, codes = np.unique(np.array(texts, object), return_inverse=True)
    return Column("category", codes[index], tuple(names))


def _as_kind(column: Column, kind: str, index: int) -> Column:
    """Read a column as in training, although a few rows may suggest another type."""
    if column.kind == kind:
        return column
    if kind == "category":
        distinct, inverse = np.unique(column.values, return_inverse=True)
        cells = [None if np.isnan(cell) else cell for cell in distinct.tolist()]
        return _categories(cells, inverse)
    if column.kind == "category" and all(
        map(NUMBER.fullmatch, filter(None, column.names))
    ):
        column = _parse(column)
    if column.kind == kind or np.isnan(column.values).all():
        return column._replace(kind=kind)
    raise ValueError(
        f"Column {index} of X held a {kind} in training, but now holds a {column.kind}."
    )


def _parse(column: Column) -> Column:
    """The numbers that categories spell, and NaN for the others."""
    numbers = [name if NUMBER.fullmatch(name) else "nan" for name in column.names]
    return Column("number", np.array(numbers, np.float64)[column.values])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _flag_words(column: Column, words: list[str]) -> np.ndarray:
    """Which rows hold each word; shape (n_words, n_rows)."""
    place = {word: index for index, word in enumerate(words)}
    used, index = np.unique(column.values, return_inverse=True)
    flags = np.zeros((len(words), len(used)), bool)
    for i, code in enumerate(used):
        flags[[place[w] for w in _words(column.names[code]) if w in place], i] = True
    return flags[:, index]


def _commonest(counters: list[Counter], limit: int) -> list[list[str]]:
    """The keys of each counter that are among the commonest of all, commonest first."""
    entries = [(-n, key, i) for i, own in enumerate(counters) for key, n in own.items()]
    kept: list[list[str]] = [[] for _ in counters]
    for _, key, i in sorted(entries)[:limit]:
        kept[i].append(key)
    return kept


def _measurements(column: Column) -> list[np.ndarray]:
    """A number itself; a time, and how far it is into its day, week and year."""
    if column.kind == "number":
        return [column.values]
    return [column.values, *(column.values % period for period in PERIODS)]


def _learn_scales(measurements: list[np.ndarray]) -> dict[str, Any]:
    present = ~np.isnan(measurements[0])
    scales = [robust_scale(values[present]) for values in measurements]
    return {"scales": np.array(scales), "flag_missing": not present.all()}


def _scale(measurements: list[np.ndarray], encoding: dict[str, Any]) -> list:
    missing = np.isnan(measurements[0])
    scaled = [
        np.where(missing, 0, squash(values, *scale)).astype(np.float32)
        for values, scale in zip(measurements, encoding["scales"], strict=True)
    ]
    return scaled + [missing] * encoding["flag_missing"]


def robust_scale(values: np.ndarray) -> tuple[float, float]:
    """The median, and a standard deviation that a few wild values cannot inflate."""
    if not len(values):
        return 0, np.inf
    ordered = np.sort(values)
    low, median, high = ordered[(np.array([0.02, 0.5, 0.98]) * len(values)).astype(int)]
    # That range is four standard deviations of a Gaussian.
    spread = (high - low) / 4 or np.ptp(values) / 4 or np.inf
    return median, spread


def squash(values: np.ndarray, centre: float, spread: float) -> np.ndarray:
    """Standardise, and draw in the far values while keeping their order."""
    standard = (values - centre) / spread
    inside = standard.clip(-LINEAR_RANGE, LINEAR_RANGE)
    return inside + np.arcsinh(np.arcsinh(standard - inside))
