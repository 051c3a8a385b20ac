"""Take the columns out of any container, without deciding what they mean."""

from datetime import datetime
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sklearn_lld._tables.times import zone_name
from sklearn_lld._utils.validation import unpack_rows


class Instants(NamedTuple):
    """Seconds since 1970, NaN for none: in UTC if there is a zone, else as written."""

    seconds: np.ndarray
    zone: str | None


class Cells(NamedTuple):
    """Distinct Python values, None for a missing one, and each row's index into them.

    `declared` says that they are categories even if they are numbers.
    """

    values: list
    rows: np.ndarray
    declared: bool = False


Column = np.ndarray | Instants | Cells


class Frame(NamedTuple):
    """Names, and a list of columns or a numeric matrix with one column in each row."""

    names: Any
    columns: Any
    n_rows: int
    is_pandas: bool = False

    def column(self, position: int) -> Column:
        if sparse.issparse(self.columns):
            return self.columns[[position]].toarray()[0]
        return self.columns[position]


def read_frame(X: Any) -> Frame:
    """Read a DataFrame, an Arrow table, or anything like a matrix."""
    X = unpack_rows(X)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and 0 not in frame.shape:
        if all(dtype.is_float() for dtype in frame.schema.values()):
            matrix = frame.to_numpy()
            if matrix.dtype != object:  # As pandas' nullable floats give.
                return Frame(frame.columns, matrix.T, len(frame))
        columns = [_read_series(series) for series in frame.iter_columns()]
        return Frame(
            frame.columns, columns, len(frame), frame.implementation.is_pandas()
        )
    # NumPy would turn the numbers in a list into text, if it holds any text.
    dtype = object if isinstance(X, list | tuple) else None
    X = check_array(X, accept_sparse="csc", dtype=dtype, ensure_all_finite=False)
    names = range(X.shape[1])
    if X.dtype.kind in "biuf":
        return Frame(
            names, sparse.csr_array(X.T) if sparse.issparse(X) else X.T, X.shape[0]
        )
    return Frame(names, list(map(_read_array, names, X.T)), len(X))


def as_cells(column: Column) -> Cells:
    """Any column as Python values."""
    if isinstance(column, Cells):
        return column
    values, rows = np.unique(
        column.seconds if isinstance(column, Instants) else column, return_inverse=True
    )
    if isinstance(column, Instants):
        times = [_time(seconds, column.zone) for seconds in values.tolist()]
        return Cells(times, rows)
    # A float32 means what it prints as.
    values = values.astype(str).astype(float) if values.dtype == np.float32 else values
    return Cells([None if cell != cell else cell for cell in values.tolist()], rows)


def _time(seconds: float, zone: str | None) -> datetime | None:
    if np.isnan(seconds):
        return None
    written = np.datetime64(round(1e6 * seconds), "us")
    return datetime.fromisoformat(f"{written}{'Z' if zone else ''}")


def _read_series(series: Any) -> Column:
    dtype = series.dtype
    if dtype == nw.Datetime:
        first = series.drop_nulls().head(1).to_list()
        seconds = _seconds(series.to_numpy())
        return Instants(seconds, zone_name(first[0]) if first else None)
    if dtype in (nw.Date, nw.Duration) or dtype.is_float():
        return _read_array(series.name, series.to_numpy())
    if dtype.is_integer() and _are_long_codes(series.drop_nulls()):
        return _read_objects(series.name, series.to_list(), declared=True)
    fits_numpy = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if (fits_numpy or dtype == nw.Boolean) and not series.null_count():
        return _read_array(series.name, series.to_numpy())
    declared = dtype in (nw.Categorical, nw.Enum)
    return _read_objects(series.name, series.to_list(), declared)


def _are_long_codes(integers: Any) -> bool:
    """Whether a float would round some of the integers, and so confuse them."""
    return len(integers) > 0 and int(integers.max()) > 2**53


def _read_array(name: Any, cells: np.ndarray) -> Column:
    if cells.dtype.kind == "M":
        return Instants(_seconds(cells), None)
    if cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s")
    return cells if cells.dtype.kind in "biuf" else _read_objects(name, cells.tolist())


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _read_objects(name: Any, cells: list, declared: bool = False) -> Cells:
    try:
        place = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(
            f"In column {name!r} of X, each argument must be a string, a date or a "
            f"number; got {error}."
        ) from None
    rows = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    # Only NaN and NaT differ from themselves; pandas' NA gives no truth value at all.
    values = [cell if str(cell == cell) == "True" else None for cell in place]
    return Cells(values, rows, declared)
