"""Written dates and amounts are read as the values that they were written from."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_lld._tables.frames import read_frame
from sklearn_lld._tables.schema import Schema

RNG = np.random.default_rng(0)
TIMES = pd.Series(pd.to_datetime(RNG.integers(2.6e7, 2.8e7, 80), unit="m"))
AMOUNTS = pd.Series(RNG.normal(0, 3000, 80).round(1))


def read(cells, like=None):
    """The values of a column, by the schema of `like` or else its own."""
    frame = read_frame(pd.DataFrame({"c": cells}))
    trained = frame if like is None else read_frame(pd.DataFrame({"c": like}))
    return Schema.learn(trained).convert(frame)


@pytest.mark.parametrize(
    ("spelling", "period"),
    [
        *[(s, "min") for s in ("%m/%d/%Y %I:%M %p", "%d.%m.%y, %H:%M:%S")],
        *[(s, "min") for s in ("%Y/%m/%d %H:%M:%S.%f", "%a, %d %b %Y %H:%M")],
        *[(s, "D") for s in ("%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日", "%Y%m%d")],
        *[(s, "M") for s in ("%b-%y", "%Y %b", "%YM%m", "%m/%Y")],
        ("%G-W%V", "W"),
    ],
)
def test_dates(spelling, period):
    expected = read(TIMES.dt.to_period(period).dt.start_time).measures
    assert_array_equal(read(TIMES.dt.strftime(spelling)).measures, expected)


@pytest.mark.parametrize("dtype", [int, float])
def test_dates_as_numbers_of_eight_digits_but_not_other_such_numbers(dtype):
    numbers = TIMES.dt.strftime("%Y%m%d").astype(dtype)
    assert_array_equal(read(numbers).measures, read(TIMES.dt.floor("D")).measures)
    assert_array_equal(read(numbers + 20).measures[:, 0], numbers + 20)


def test_one_impossible_date_does_not_cost_the_column():
    written = TIMES.dt.strftime("%d/%m/%Y %H:%M").mask(TIMES.index == 3, "00/00/0000")
    expected = read(TIMES.mask(TIMES.index == 3))
    assert_array_equal(read(written).measures, expected.measures)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
def test_written_offsets_give_the_local_clock_in_summer_and_winter(zone):
    local = TIMES.dt.tz_localize("UTC").dt.tz_convert(zone)
    expected = read(local.dt.tz_localize(None)).measures
    assert_array_equal(read(local.astype(str)).measures, expected)
    assert_array_equal(read(local, like=local.astype(str)).measures, expected)


def test_a_placeholder_in_the_year_one_does_not_overflow():
    cells = ["0001-01-01T00:00:00+01:00", "2020-01-01T00:00:00+01:00"]
    assert np.isfinite(read(cells).measures).all()


@pytest.mark.parametrize("period", ["Y", "Q", "Q-MAR", "M", "W", "h"])
def test_periods_survive_a_file(period):
    periods = TIMES.dt.to_period(period)
    written = read(periods.astype(str), like=periods)
    assert_array_equal(written.measures, read(periods).measures)


@pytest.mark.parametrize(
    "cells",
    [["1.6.10", "1.7.10", "2.1.11"], pd.Categorical(["01/02/03", "02/03/04"])],
)
def test_versions_and_declared_categories_are_not_ambiguous_dates(cells):
    assert read(cells).texts[0].names == list(cells)


@pytest.mark.parametrize("spelling", ["{}kg", "{} km/h", "{} months", "{:.9e}"])
def test_amounts(spelling):
    assert_allclose(read(AMOUNTS.map(spelling.format)).measures[:, 0], AMOUNTS)


def test_times_of_day_by_twelve_hours():
    written = read(TIMES.dt.strftime("%I:%M %p"))
    assert_array_equal(written.measures, read(TIMES.dt.time).measures)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int128])
def test_codes_too_long_for_a_float_stay_apart(dtype):
    codes = [10**17, 10**17 + 1, 10**17 + 2]
    frame = read_frame(pl.DataFrame({"c": pl.Series(codes, dtype=dtype), "x": 1.5}))
    assert Schema.learn(frame).convert(frame).texts[0].names == list(map(str, codes))
