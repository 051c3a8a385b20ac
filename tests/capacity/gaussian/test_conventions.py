"""What every public object of the subpackage owes its callers."""

import io
import pickle
import pickletools
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(40, np.arange(40) % 4 + 1, 3, random_state=0)
X, Y = PEOPLE.data, PEOPLE.target
NAMES = ["a", "b", "c"]
SHUFFLE = np.random.default_rng(0).permutation(len(X))


# The checks' few rows and classes are valid input, of which `fit` rightly warns.
@pytest.mark.filterwarnings("ignore:(Too few|The capacity is infinite):UserWarning")
@parametrize_with_checks(
    [GaussianCapacityEstimator(covariance_type=kind) for kind in ("full", "diag")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def results(X, y):
    model = GaussianCapacityEstimator(n_resamples=5, random_state=0).fit(X, y)
    curve = identification_curve(X, y, [10, 400], n_resamples=3)
    return np.r_[
        model.log10_capacity_,
        model.log10_capacity_interval(),
        model.score(X, y),
        model.score_pairs(X, X).sum(),
        np.mean(model.predict(X) == np.asarray(y)),
        curve.accuracy,
        curve.lower,
        curve.upper,
    ]


@pytest.fixture(scope="module")
def expected():
    return results(X, Y)


FORMS = {
    "lists": lambda: (X.tolist(), Y.tolist()),
    "strings": lambda: (X, [f"person {i}" for i in Y]),
    "shuffled rows": lambda: (X[SHUFFLE], -Y[SHUFFLE]),
    "fortran": lambda: (np.asfortranarray(X), Y),
    "strided": lambda: (np.repeat(X, 2, axis=1)[:, ::2], np.repeat(Y, 2)[::2]),
    "nullable": lambda: (
        pd.DataFrame(X, columns=NAMES, dtype="Float64"),
        pd.Series(Y, dtype="Int64"),
    ),
    "categorical": lambda: (
        pd.DataFrame(X, columns=NAMES, index=SHUFFLE),
        pd.Series(Y.astype(str), dtype="category"),
    ),
    "object": lambda: (pd.DataFrame(X, dtype=object), pd.Series(Y, dtype=object)),
    "polars": lambda: (pl.DataFrame(X, schema=NAMES), pl.Series(Y.astype(str))),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_input_changes_nothing(form, expected):
    assert_allclose(results(*FORMS[form]()), expected, rtol=1e-9)


def test_read_only_memmaps(tmp_path, expected):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", Y)
    mapped = (np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy"))
    assert_allclose(results(*mapped), expected, rtol=1e-9)


def test_threads_agree_and_leave_input_and_global_generator_alone(expected):
    rows, before = X.copy(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(results, [rows] * 2, [Y] * 2)), [expected] * 2)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert_array_equal(rows, X)


@pytest.mark.parametrize("run", [GaussianCapacityEstimator().fit, identification_curve])
def test_missing_values_are_named(run):
    with pytest.raises(ValueError, match="X contains NaN"):
        run(np.where(X > 1, np.nan, X), Y)
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match="y contains missing values"):
            run(X, [missing, *Y[1:].astype(str)])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        run(X, Y[1:])


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(X, columns=NAMES)
    model = GaussianCapacityEstimator().fit(frame, Y)
    with pytest.raises(ValueError, match="same order"):
        model.score_pairs(frame, frame[NAMES[::-1]])


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        (X, np.zeros_like(Y), "at least 2 identities"),
        (X, np.arange(len(Y)), "at least 2 identities"),
        (np.stack([X, X], axis=-1), Y, "negative variance"),
        (np.stack([X, X, X], axis=-1), Y, "must have shape"),
        (np.ones_like(X), Y, "constant"),
        (X * 1e200, Y, "too large"),
    ],
)
def test_a_failed_fit_is_explained_and_changes_nothing(rows, ids, message):
    model = GaussianCapacityEstimator().fit(X[:, :2], Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(rows, ids)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("far", 0),
        ("far", 1),
        ("far", np.nan),
        ("population_fraction", 1),
        ("covariance_type", "tied"),
        ("min_samples_per_identity", 0),
        ("n_resamples", 1),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        GaussianCapacityEstimator(**{name: value}).fit(X, Y)


@pytest.mark.parametrize("method", ["log10_capacity", "log10_capacity_interval"])
@pytest.mark.parametrize("name", ["far", "population_fraction"])
def test_parameters_set_after_the_fit_are_checked(method, name):
    model = GaussianCapacityEstimator(n_resamples=2).fit(X, Y).set_params(**{name: 99})
    with pytest.raises(ValueError, match=name):
        getattr(model, method)()


def test_bad_requests_are_explained():
    with pytest.raises(NotFittedError):
        GaussianCapacityEstimator().log10_capacity()
    model = GaussianCapacityEstimator().fit(X, Y)
    for far in (0, [0.1, 1], np.nan):
        with pytest.raises(ValueError, match="far"):
            model.log10_capacity(far)
    with pytest.raises(ValueError, match="set n_resamples"):
        model.log10_capacity_interval()


def test_it_is_no_classifier_so_integer_cv_does_not_stratify():
    assert not is_classifier(GaussianCapacityEstimator())


def test_progress_is_shown_only_on_request(capsys):
    GaussianCapacityEstimator(n_resamples=2).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    GaussianCapacityEstimator(n_resamples=2, verbose=True).fit(X, Y)
    assert "Resampling" in capsys.readouterr().err


def test_a_saved_model_names_no_private_module_and_holds_no_rows():
    people = make_identities(50, 200, 3, random_state=0)
    model = GaussianCapacityEstimator(n_resamples=2).fit(people.data, people.target)
    saved = pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
    assert {word for word in words if word.startswith("sklearn_lld")} == {"sklearn_lld"}
    assert len(saved) < people.data.nbytes / 40

    file = io.BytesIO()
    joblib.dump(model, file)
    file.seek(0)
    assert joblib.load(file).score(X, Y) == model.score(X, Y)


def test_importing_loads_neither_torch_nor_matplotlib():
    code = (
        "import sys, sklearn_lld; assert not {'torch', 'matplotlib'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@st.composite
def samples(draw):
    counts = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    counts = counts * draw(st.sampled_from([1, 7, 20]))
    people = make_identities(
        len(counts),
        counts,
        draw(st.integers(1, 6)),
        noise=draw(st.sampled_from([0.3, 3, 1e-4, 0])),
        random_state=draw(st.integers(0, 99)),
    )
    rows = people.data * draw(st.sampled_from([1, 1e-6, 1e6]))
    return rows.astype(draw(st.sampled_from(["f8", "f4", "i8"]))), people.target


def refused(error):
    """Whether an error is one of the package's own explanations."""
    causes = ("Too few rows", "at least 2 identities", "constant", "Cannot extrapolate")
    return any(cause in str(error) for cause in causes)


@given(
    samples(),
    st.sampled_from(["full", "diag", "spherical"]),
    st.sampled_from([None, 0, 0.1]),
)
def test_any_sample_gives_one_bound_in_any_order_or_a_clear_error(sample, kind, stated):
    rows, ids = sample
    if stated is not None:
        rows = np.stack([rows, np.full(rows.shape, stated * rows.var())], axis=-1)
    forward, backward = (GaussianCapacityEstimator(covariance_type=kind) for _ in "ab")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Too few|The capacity is infinite")
            forward.fit(rows, ids)
            backward.fit(rows[::-1], ids[::-1].astype(str))
    except ValueError as error:
        if not refused(error):
            raise
        return
    assert forward.log10_capacity_ >= 0
    assert backward.log10_capacity_ == pytest.approx(forward.log10_capacity_, abs=1e-3)
    assert -np.inf < forward.score(rows, ids) <= 1
    assert np.isin(forward.predict(rows), ids).all()


@given(samples())
def test_any_sample_gives_an_ordered_curve_or_a_clear_error(sample):
    try:
        curve = identification_curve(*sample, n_resamples=2)
    except ValueError as error:
        if not refused(error):
            raise
        return
    zeros = np.zeros_like(curve.accuracy)
    levels = [zeros, curve.lower, curve.accuracy, curve.upper, zeros + 1]
    assert (np.diff(levels, axis=0) >= 0).all()
    assert (np.diff(curve.accuracy) <= 1e-12).all()
