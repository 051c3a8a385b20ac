"""The label distribution half takes data as users hold it, and leaves it alone."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from sklearn_lld import (
    GaussianCapacityEstimator,
    IISLLDRegressor,
    IISLLDRegressorCV,
    LabelDistributionTransformer,
    MDSProjector,
    OrdinalLLDClassifier,
    StackingLLDRegressor,
    UncertaintyStudent,
    metrics,
)
from sklearn_lld.capacity import identification_curve
from sklearn_lld.datasets import make_ageing
from sklearn_lld.distribution._linear.objective import Objective
from sklearn_lld.model_selection import cross_val_predict_distribution

FACES = make_ageing(12, 6, 4, random_state=0)
# Whole numbers, so that every dtype holds them exactly.
DATA = {
    "X": np.round(FACES.data * 20).astype(int) + 120,
    "y": FACES.target,
    "groups": FACES.groups,
    "weights": np.arange(72) % 3 + 1,
    "votes": np.random.default_rng(0).integers(1, 9, (72, 4)),
}


def frame(values, dtype=None):
    index = np.random.default_rng(len(values.shape)).permutation(len(values))
    if values.ndim == 1:
        return pd.Series(values, index).astype(dtype or values.dtype)
    return pd.DataFrame(values, index).add_prefix("x").astype(dtype or values.dtype)


def read_only(values):
    values = values.astype(float)
    values.flags.writeable = False
    return values


FORMS = {
    "list": np.ndarray.tolist,
    "pandas": frame,
    "nullable": lambda values: frame(values, "Int64"),
    "categorical": lambda values: frame(values, "category"),
    "object": lambda values: frame(values, object),
    "polars": lambda values: (pl.Series if values.ndim == 1 else pl.DataFrame)(values),
    "fortran": lambda values: np.asfortranarray(values, float),
    "strided": lambda values: values.astype(float).repeat(2, axis=-1)[..., ::2],
    "read-only": read_only,
    "uint8": lambda values: values.astype(np.uint8),
    "float32": lambda values: values.astype(np.float32),
}


def run_everything(X, y, groups, weights, votes):
    search = IISLLDRegressorCV([1, 2]).fit(X, y, weights, groups=groups)
    iis = IISLLDRegressor(solver="iis", max_iter=3).fit(X, y, weights)
    encoder = LabelDistributionTransformer(labels=range(4), decision="mean").fit([1])
    labels, held_out = cross_val_predict_distribution(
        IISLLDRegressor(), X, y, groups=groups, cv=2, params={"sample_weight": weights}
    )
    return [
        search.cv_results_["mean_test_score"],
        search.predict_interval(X),
        search.score(X, y, weights),
        iis.predict_distribution(X),
        IISLLDRegressor().fit(X, votes).predict(X),
        LabelDistributionTransformer().fit_transform(y),
        encoder.inverse_transform(votes),
        held_out,
        metrics.ranked_probability_score(y, held_out, labels, sample_weight=weights),
        metrics.mae_by_range(y, weights).mae,
        metrics.cumulative_score(y, weights),
        metrics.kl_divergence(votes, X),
        metrics.get_scorer("neg_clark")(search, X, y),
    ]


def assert_same_results(data):
    for found, expected in zip(
        run_everything(**data), run_everything(**DATA), strict=True
    ):
        assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_result_and_is_not_modified(form):
    data = {name: FORMS[form](values) for name, values in DATA.items()}
    before = copy.deepcopy(data)
    assert_same_results(data)
    for name, values in data.items():
        assert_array_equal(np.asarray(values), np.asarray(before[name]))


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pd.Categorical, pl.Series], ids=repr
)
def test_string_groups_give_the_result_of_integers(form):
    assert_same_results(DATA | {"groups": form([str(g) for g in DATA["groups"]])})


def with_missing(values, form, missing):
    rows = values.astype(object)
    rows.flat[5] = missing
    if form == "polars":
        rows = rows.tolist()
        return pl.Series(rows) if values.ndim == 1 else pl.DataFrame(rows, orient="row")
    return rows.tolist() if form == "list" else frame(rows, form)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize(
    ("form", "missing"),
    [
        ("list", None),
        ("list", np.nan),
        ("Int64", pd.NA),
        ("category", np.nan),
        ("object", None),
        ("object", pd.NA),
        ("polars", None),
    ],
)
def test_missing_values_are_named(name, form, missing):
    data = DATA | {name: with_missing(DATA[name], form, missing)}
    with pytest.raises(ValueError, match=r"NaN|missing"):
        run_everything(**data)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "model",
    [
        IISLLDRegressor(),
        IISLLDRegressorCV([1], cv=2),
        StackingLLDRegressor([("ridge", Ridge())], cv=2),
        OrdinalLLDClassifier(IISLLDRegressor()),
        GaussianCapacityEstimator(),
        MDSProjector(2, max_iter=1),
        UncertaintyStudent(max_iter=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_reordered_columns_are_refused(model, table):
    columns = dict(zip("abcd", FACES.data.T.copy(), strict=True))
    model = clone(model).fit(table(columns), DATA["groups"])
    assert list(model.feature_names_in_) == list("abcd")
    apply = getattr(model, "predict", None) or model.transform
    apply(table(columns))
    with pytest.raises(ValueError, match="same order"):
        apply(table(dict(reversed(columns.items()))))


@pytest.mark.parametrize(
    "model", [IISLLDRegressor(warm_start=True), IISLLDRegressorCV([1])]
)
def test_an_interrupted_fit_changes_nothing(model, monkeypatch):
    X, y = DATA["X"], DATA["y"]

    def fit_until_interrupted():
        def interrupt(*_, **__):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Objective, "__call__", interrupt)
            with pytest.raises(KeyboardInterrupt):
                model.fit(X[:, :2], y + 5)

    fit_until_interrupted()
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).predict_distribution(X)
    fit_until_interrupted()
    assert_array_equal(model.predict_distribution(X), before)


@pytest.mark.parametrize("verbose", [0, 1])
@pytest.mark.parametrize(
    "run",
    [
        lambda X, y, **kwargs: IISLLDRegressor(**kwargs).fit(X, y),
        lambda X, y, **kwargs: IISLLDRegressor(solver="iis", **kwargs).fit(X, y),
        lambda X, y, **kwargs: IISLLDRegressorCV([1], **kwargs).fit(X, y),
        lambda X, y, **kwargs: cross_val_predict_distribution(
            IISLLDRegressor(), X, y, **kwargs
        ),
    ],
)
def test_progress_is_shown_only_on_request(run, verbose, capsys):
    run(DATA["X"], DATA["y"], verbose=verbose)
    out, err = capsys.readouterr()
    assert not out
    assert "it/s" in err if verbose else not err


@pytest.mark.parametrize(
    "run",
    [
        GaussianCapacityEstimator().fit,
        MDSProjector().fit,
        UncertaintyStudent().fit,
        identification_curve,
    ],
)
@pytest.mark.parametrize(("form", "missing"), [("category", np.nan), ("object", pd.NA)])
def test_missing_values_are_named_in_the_capacity_half_too(run, form, missing):
    with pytest.raises(ValueError, match="X contains NaN or another missing"):
        run(with_missing(DATA["X"], form, missing), DATA["groups"])
