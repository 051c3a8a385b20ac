"""What `fit` learns of each column, which decides how every later value is read."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._tables.frames import Cells, Column, Frame, Instants, as_cells
from sklearn_lld._tables.levels import is_gap, level_name
from sklearn_lld._tables.numbers import learn_decimal_mark, read_amount
from sklearn_lld._tables.times import (
    learn_date_order,
    learn_zone,
    local_clock,
    read_time,
    to_seconds,
)

# The columns in use of a sparse matrix are made dense; this many cells take 4 GB.
MAX_DENSE_CELLS = 2**29
# One run of digits, as in "00104" or "UAL 100", may be a code as well as an amount.
CODE = re.compile(r"\D*\d+\D*")


class Texts(NamedTuple):
    """A column of categories or free text.

    Attributes
    ----------
    names : list of str
        The distinct texts, sorted; "" is a missing value.
    rows : ndarray of shape (n_rows,)
        Each row's index into `names`.
    measure : int or None
        Which of the table's measures holds the same cells as numbers, if one does.
    """

    names: list[str]
    rows: np.ndarray
    measure: int | None = None


class Values(NamedTuple):
    """What a table means, whatever held it.

    Attributes
    ----------
    measures : ndarray of shape (n_rows, n_measures)
        Numbers, and times in seconds by the training zone's clock. NaN for none.
    texts : list of Texts
    """

    measures: np.ndarray
    texts: list[Texts]

    def take(self, rows: slice | np.ndarray) -> "Values":
        texts = [text._replace(rows=text.rows[rows]) for text in self.texts]
        return Values(self.measures[rows], texts)


@dataclass(frozen=True)
class Reading:
    """How to read one column. It may give both a measure and a text.

    Attributes
    ----------
    measure : {"number", "time", None}
    text : {"all", "unmeasured", None}
        Which cells are categories or free text: all, or those that hold no measure.
    decimal_mark : {".", ","}
    date_order : {"dmy", "mdy", "ymd", None}
        How to read a date whose spelling does not tell, such as "01/02/03".
    zone : str or None
        The time zone, if the times had one.
    """

    measure: str | None = "number"
    text: str | None = None
    decimal_mark: str = "."
    date_order: str | None = None
    zone: str | None = None

    @classmethod
    def learn(cls, column: Column, name: Any) -> Self:
        if isinstance(column, Instants):
            empty = np.isnan(column.seconds).all()
            return cls(None) if empty else cls("time", zone=column.zone)
        if not isinstance(column, Cells):
            if np.isnan(column).all():
                return cls(None)
            if not _may_be_dates(np.nanmin(column), np.nanmax(column)):
                return cls()
            column = as_cells(column)
        if not any(map(level_name, column.values)):
            return cls(None)
        cells = [cell for cell in column.values if not is_gap(cell)]
        # A column that the user calls categorical is never refused.
        mark = learn_decimal_mark(cells, name, strict=not column.declared)
        order = learn_date_order(cells, name, strict=not column.declared)
        times = {cell: time for cell in cells if (time := read_time(cell, order))}
        numbers = {
            cell: amount
            for cell in cells
            if cell not in times and (amount := read_amount(cell, mark))
        }
        has_words = len(times) + len(numbers) < len(cells)
        # Among words, a lone number or date is one more word.
        if max(len(numbers), len(times)) < (2 if has_words else 1):
            return cls(None, "all")
        if len(times) > len(numbers):
            text = "unmeasured" if len(times) < len(cells) else None
            return cls("time", text, ".", order, learn_zone(list(times.values())))
        spelled = column.declared or any(isinstance(cell, str) for cell in numbers)
        codes = spelled and all(CODE.fullmatch(level_name(cell)) for cell in numbers)
        # "5 km" beside "500 m" is no one quantity.
        if codes or len({amount.unit for amount in numbers.values()}) > 1:
            return cls("number", "all", mark)
        return cls("number", "unmeasured" if len(numbers) < len(cells) else None, mark)

    def measures(self, column: Column, name: Any) -> np.ndarray:
        """The numbers or the times of a column; shape (n_rows,)."""
        if self.measure == "number" and isinstance(column, np.ndarray):
            return column
        if self.measure == "time" and isinstance(column, Instants):
            if not np.isnan(column.seconds).all():
                self._check_zone(column.zone is not None, name)
            return local_clock(column.seconds, self.zone)
        cells = as_cells(column)
        values = np.array([self._measure(cell, name) for cell in cells.values])
        return local_clock(values, self.zone)[cells.rows]

    def texts(self, column: Column, name: Any, measure: int) -> Texts:
        """`measure` is the column's place among the measures, if it gives one."""
        cells = as_cells(column)
        values = cells.values
        if self.text == "unmeasured":
            values = [c if np.isnan(self._measure(c, name)) else None for c in values]
        names = np.array([level_name(cell) for cell in values], object)
        names, index = np.unique(names, return_inverse=True)
        is_both = self.measure is not None and self.text == "all"
        return Texts(names.tolist(), index[cells.rows], measure if is_both else None)

    def _measure(self, cell: Any, name: Any) -> float:
        if self.measure == "number":
            if amount := read_amount(cell, self.decimal_mark):
                return amount.value
        else:
            text = level_name(cell)  # A file holds a yearly period as a number.
            year = f"{text}-01" if len(text) == 4 else None
            if time := read_time(cell, self.date_order) or read_time(year):
                self._check_zone(time.tzinfo is not None, name)
                return to_seconds(time)
        if self.text or is_gap(cell):
            return np.nan
        raise ValueError(
            f"Column {name!r} of X held a {self.measure} in training, but now holds "
            f"{cell!r}."
        )

    def _check_zone(self, has_zone: bool, name: Any) -> None:
        if has_zone != (self.zone is not None):
            raise ValueError(
                f"Column {name!r} of X has times with a time zone and times without, "
                "here or between training and now. Give all of them one, or none."
            )


@dataclass(frozen=True)
class Schema:
    """The readings of a table's columns.

    Attributes
    ----------
    measured : ndarray of shape (n_measures,)
        The positions of the columns that give a measure. An empty one gives nothing.
    readings : dict of int to Reading
        By position, for the columns that hold anything but plain numbers.
    """

    measured: np.ndarray
    readings: dict[int, Reading]

    @classmethod
    def learn(cls, frame: Frame) -> Self:
        if sparse.issparse(frame.columns):
            return cls(np.flatnonzero(np.diff(frame.columns.indptr)), {})
        if isinstance(frame.columns, np.ndarray):
            ends = (end.reduce(frame.columns, axis=1) for end in (np.fmin, np.fmax))
            least, most = ends
            measured = np.flatnonzero(~np.isnan(least))
            dated = np.flatnonzero(_may_be_dates(least, most)).tolist()
            readings = {i: Reading.learn(frame.columns[i], i) for i in dated}
        else:
            readings = dict(enumerate(map(Reading.learn, frame.columns, frame.names)))
            measured = np.flatnonzero([bool(own.measure) for own in readings.values()])
        plain = Reading(), Reading(None)
        return cls(measured, {i: r for i, r in readings.items() if r not in plain})

    @property
    def is_time(self) -> np.ndarray:
        """Which measures are times."""
        times = [i for i, own in self.readings.items() if own.measure == "time"]
        return np.isin(self.measured, times)

    def convert(self, frame: Frame) -> Values:
        """Read a table that has the training table's columns."""
        measures = self._measures(frame).T
        if (infinite := np.isinf(measures).any(axis=0)).any():
            name = frame.names[self.measured[infinite.argmax()]]
            raise ValueError(
                f"Column {name!r} of X contains infinity; use NaN for none."
            )
        texts = [
            reading.texts(
                frame.column(i), frame.names[i], int(self.measured.searchsorted(i))
            )
            for i, reading in self.readings.items()
            if reading.text
        ]
        return Values(measures, texts)

    def _measures(self, frame: Frame) -> np.ndarray:
        columns, shape = frame.columns, (len(self.measured), frame.n_rows)
        if isinstance(columns, list) or self.is_time.any():
            measures, plain = np.empty(shape), Reading()
            for row, i in zip(measures, self.measured.tolist(), strict=True):
                reading = self.readings.get(i, plain)
                row[:] = reading.measures(frame.column(i), frame.names[i])
            return measures
        if sparse.issparse(columns):
            if shape[0] * shape[1] > MAX_DENSE_CELLS:
                raise ValueError(
                    f"The default estimators would make X dense, and take at most "
                    f"{MAX_DENSE_CELLS:,} cells that way; got {shape[1]:,} rows of "
                    f"{shape[0]:,} columns in use. Pass estimators, such as "
                    "[('ridge', Ridge())], or use IISLLDRegressor."
                )
            columns = columns[self.measured].toarray()
        elif len(self.measured) < len(columns):
            columns = columns[self.measured]
        return (
            columns
            if columns.dtype == np.float32
            else columns.astype(float, copy=False)
        )


def _may_be_dates(least: Any, most: Any) -> Any:
    """Whether numbers lie in the range of dates such as 20240131."""
    return (np.float64(least) >= 1900_01_01) & (np.float64(most) <= 2099_12_31)
