"""What `fit` learns of each column, which decides how every later value is read."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_lld._tables.frames import Cells, Column, Frame, Instants, as_cells
from sklearn_lld._tables.levels import WHOLE, is_gap, level_name
from sklearn_lld._tables.numbers import learn_decimal_mark, read_amount
from sklearn_lld._tables.times import (
    learn_date_format,
    local_clock,
    read_time,
    to_seconds,
    zone_name,
)

# A sparse matrix is made dense but for its empty columns, which then takes 4 GB.
MAX_DENSE_CELLS = 2**29


class Texts(NamedTuple):
    """Sorted names, of which "" is a missing value, and each row's index into them."""

    names: list[str]
    rows: np.ndarray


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
    date_format : str or None
        For `strptime`; ISO 8601 is always read.
    zone : str or None
        The time zone, if the times had one.
    """

    measure: str | None = "number"
    text: str | None = None
    decimal_mark: str = "."
    date_format: str | None = None
    zone: str | None = None

    @classmethod
    def learn(cls, column: Column, name: Any) -> Self:
        if isinstance(column, Instants):
            empty = np.isnan(column.seconds).all()
            return cls(None) if empty else cls("time", zone=column.zone)
        if not isinstance(column, Cells):
            return cls(None) if np.isnan(column).all() else cls()
        if not any(map(level_name, column.values)):
            return cls(None)
        cells = [cell for cell in column.values if not is_gap(cell)]
        mark = learn_decimal_mark(cells, name)
        numbers = {c: amount for c in cells if (amount := read_amount(c, mark))}
        others = [cell for cell in cells if cell not in numbers]
        date_format = learn_date_format(others, name)
        times = [time for c in others if (time := read_time(c, date_format))]
        # Among words, a lone number or date is one more word.
        if max(len(numbers), len(times)) < (2 if len(times) < len(others) else 1):
            return cls(None, "all")
        if len(times) > len(numbers):
            zone = Counter(map(zone_name, times)).most_common(1)[0][0]
            text = "unmeasured" if len(times) < len(cells) else None
            return cls("time", text, ".", date_format, zone)
        # Digits may be a code, and "5 km" beside "500 m" is no one quantity.
        spelled = column.declared or any(isinstance(cell, str) for cell in numbers)
        codes = spelled and all(WHOLE.fullmatch(level_name(c).strip()) for c in numbers)
        if codes or len({amount.unit for amount in numbers.values()}) > 1:
            return cls("number", "all", mark)
        return cls("number", "unmeasured" if others else None, mark)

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

    def texts(self, column: Column, name: Any) -> Texts:
        cells = as_cells(column)
        values = cells.values
        if self.text == "unmeasured":
            values = [c if np.isnan(self._measure(c, name)) else None for c in values]
        names = np.array([level_name(cell) for cell in values], object)
        names, index = np.unique(names, return_inverse=True)
        return Texts(names.tolist(), index[cells.rows])

    def _measure(self, cell: Any, name: Any) -> float:
        if self.measure == "number":
            if amount := read_amount(cell, self.decimal_mark):
                return amount.value
        else:
            text = level_name(cell)  # A file holds a yearly period as a number.
            year = f"{text}-01" if len(text) == 4 else None
            if time := read_time(cell, self.date_format) or read_time(year):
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
            return cls(np.flatnonzero(~np.isnan(frame.columns).all(axis=1)), {})
        readings = list(map(Reading.learn, frame.columns, frame.names))
        plain = Reading(), Reading(None)
        return cls(
            np.flatnonzero([reading.measure is not None for reading in readings]),
            {i: reading for i, reading in enumerate(readings) if reading not in plain},
        )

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
            reading.texts(frame.column(i), frame.names[i])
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
