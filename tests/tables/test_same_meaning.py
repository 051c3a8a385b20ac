"""A change of container or spelling leaves a stack's predictions as they were."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sklearn_lld import StackingLLDRegressor


def make_table(n, seed):
    """Every column matters to y."""
    rng = np.random.default_rng(seed)
    hours, shop = rng.integers(24 * 400, size=n), rng.integers(6, size=n)
    X = pd.DataFrame(
        {
            "time": pd.Timestamp("2023-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(hours, "h"),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "sale": rng.choice(["True", "False"], n),
            "member": pd.Categorical(rng.random(n) < 0.5),
            "code": [f"{104 + 7 * k:05}" for k in shop],
            "town": rng.choice(np.array(["Ayr", "Ély", "St Ives", None]), n),
            "wait": pd.to_timedelta(rng.integers(9000, size=n), "s"),
            "price": rng.uniform(500, 3000, n).round(2),
            "empty": np.nan,
        }
    )
    y = 3 * (hours % 24 > 11) + X.day.dt.year + 2 * (X.sale == "True") + shop % 2 * 3
    y += 2 * X.member.astype(int) + 2 * (X.town == "Ély") + X.price / 500
    return X, (y + X.wait.dt.seconds / 2000 + rng.normal(0, 0.3, n)).to_numpy()


X, Y = make_table(400, 0)
NEW, NEW_Y = make_table(300, 1)


def fit(table):
    return StackingLLDRegressor(cv=2, random_state=0).fit(table, Y)


@pytest.fixture(scope="module")
def model():
    return fit(X)


def through_csv(table, read=pd.read_csv):
    return read(io.StringIO(table.to_csv(index=False)))


def respell(change):
    return lambda X: X.assign(town=X.town.map(change, na_action="ignore"))


SAME = {
    "utc": lambda X: X.assign(time=X.time.dt.tz_convert("UTC")),
    "new york": lambda X: X.assign(time=X.time.dt.tz_convert("America/New_York")),
    "polars": lambda X: pl.from_pandas(X.astype({"member": bool})),
    "arrow": lambda X: pa.Table.from_pandas(X),
    "booleans": lambda X: X.assign(sale=X.sale == "True", member=X.member.astype(bool)),
    "ones": lambda X: X.assign(
        sale=1 * (X.sale == "True"), member=X.member.astype(int)
    ),
    "whole codes": lambda X: X.astype({"code": int}),
    "upper case": respell(str.upper),
    "spaces": respell(" {} ".format),
    "dates": lambda X: X.assign(day=X.day.dt.date),
    "objects": lambda X: X.astype(object),
    "csv": through_csv,
    "csv in polars": lambda X: through_csv(X, pl.read_csv),
    "empty column filled": lambda X: X.assign(empty="anything"),
}


@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_new_rows_mean_the_same_however_they_are_held(model, change):
    assert_allclose(model.predict_interval(change(NEW)), model.predict_interval(NEW))


def spell(column, write):
    return lambda X: X.assign(**{column: X[column].map(write).astype(object)})


AS_GOOD = {
    "csv": through_csv,
    "dollars": spell("price", "${:,.2f}".format),
    "percent": spell("price", lambda value: f"{value / 30:.1f}%"),
    "decimal comma": spell("price", lambda value: f"{value:.2f}".replace(".", ",")),
    "iso dates": spell("day", lambda day: f"{day:%Y-%m-%d}"),
    "written dates": spell("day", lambda day: f"{day:%d %b %Y}"),
    "day first": spell("day", lambda day: f"{day:%d/%m/%Y}"),
    "periods": lambda X: X.assign(day=X.day.dt.to_period("M")),
    "timedeltas": lambda X: X.assign(wait=pd.Series(list(X.wait), dtype=object)),
}


def error(model, table):
    return np.abs(model.predict(table) - NEW_Y).mean()


@pytest.mark.parametrize("change", AS_GOOD.values(), ids=AS_GOOD)
def test_a_written_column_is_learnt_as_well_as_the_clean_one(model, change):
    assert error(fit(change(X)), change(NEW)) < 1.1 * error(model, NEW)


def test_one_question_mark_in_a_column_that_is_mostly_missing():
    def thin(table):
        return table.assign(price=table.price.where(table.index % 3 == 0))

    marked = thin(X).astype({"price": object})
    marked.loc[1, "price"] = "?"
    assert_allclose(fit(marked).predict(thin(NEW)), fit(thin(X)).predict(thin(NEW)))


@pytest.mark.parametrize(
    "cells", [["01/02/2020", "03/04/2020"], ["1.250", "735"], ["1,5", "2.5"]]
)
def test_an_ambiguous_column_is_named(cells):
    with pytest.raises(ValueError, match="'price'"):
        fit(X.assign(price=cells * 200))


def test_times_with_and_without_a_zone_are_not_confused(model):
    with pytest.raises(ValueError, match=r"'time'.*time zone"):
        model.predict(NEW.assign(time=NEW.time.dt.tz_localize(None)))


@pytest.mark.parametrize("form", [SAME["polars"], SAME["arrow"]])
def test_reordered_columns_are_refused(model, form):
    with pytest.raises(ValueError, match="same order"):
        model.predict(form(NEW.iloc[:, ::-1]))


def test_levels_that_training_told_apart_stay_apart():
    table = pd.DataFrame({"unit": ["mW", "MW"] * 200})
    model = StackingLLDRegressor(cv=2).fit(table, np.tile([0, 99], 200) + Y - Y.mean())
    assert_allclose(model.predict(table[:2]), [0, 99], atol=2)


@pytest.mark.parametrize(
    "words", [["good", "damp", "old", "big"], ["किला", "कील", "कुल", "काला"]]
)
@pytest.mark.parametrize("n_silent", [0, 1500])
def test_words_count_in_any_script_and_among_many_stock_answers(words, n_silent):
    rng = np.random.default_rng(0)
    chosen = rng.choice(words, (300, 2))
    texts = [f"{a} {i} {b}" for i, (a, b) in enumerate(chosen)] + ["none"] * n_silent
    y = np.r_[5 * (chosen == words[0]).any(axis=1), np.zeros(n_silent)]
    y += rng.normal(size=len(y))
    model = StackingLLDRegressor(cv=2, random_state=0).fit(
        pd.DataFrame({"t": texts}), y
    )
    new = pd.DataFrame({"t": [f"{words[0]}, {words[1]}!", f"{words[2]} {words[1]}"]})
    assert_allclose(model.predict(new), [5, 0], atol=0.8)


def test_a_lone_column_of_unique_strings_gives_the_plain_quantiles():
    model = fit(pd.DataFrame({"id": [f"k{i}" for i in range(400)]}))
    found = model.predict_quantiles(pd.DataFrame({"id": ["new"]}), [0.25, 0.5, 0.75])
    assert_allclose(found[0], np.quantile(Y, [0.25, 0.5, 0.75]), atol=0.15 * Y.std())


def test_many_levels_are_not_crowded_out_by_irrelevant_ones():
    rng = np.random.default_rng(0)
    codes = rng.integers([600, 400, 400], size=(7000, 3))
    table = pd.DataFrame(codes).map("k{}".format)
    y = rng.normal(0, 3, 600)[codes[:, 0]] + rng.normal(size=7000)
    model = StackingLLDRegressor(cv=3, random_state=0).fit(table[:6000], y[:6000])
    # The noise alone gives 0.8, and ten rows a level add 5%.
    assert np.abs(model.predict(table[6000:]) - y[6000:]).mean() < 0.92
