"""What both neural estimators owe to scikit-learn and to their users."""

import io
import pickle
import pickletools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_lld import MDSProjector, UncertaintyStudent
from sklearn_lld._utils.validation import unpack_rows
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(43, 3, 6, random_state=0)
X, IDS = PEOPLE.data, PEOPLE.target
COLUMNS = list("abcdef")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=[MDSProjector, UncertaintyStudent])
def model(request):
    return request.param(max_iter=10, random_state=0)


def result(model, X=X, y=IDS):
    return clone(model).fit(X, y).transform(X)


def expected_failures(estimator):
    if getattr(estimator, "metric", None) != "cosine":
        return {}
    # test_dtypes covers the same on valid data.
    return {"check_estimators_dtypes": "its integers hold a zero row, with no cosine"}


@parametrize_with_checks(
    [
        MDSProjector(max_iter=5),
        MDSProjector(metric="euclidean", max_iter=5),
        UncertaintyStudent(max_iter=5, hidden_layer_sizes=(16,)),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float16, np.int32, np.int64, np.uint8]
)
def test_dtypes(model, dtype):
    whole = np.round(10 * X + 100)
    assert_allclose(result(model, whole.astype(dtype)), result(model, whole), rtol=1e-6)


def read_only_memmap(path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


SHUFFLED = np.random.default_rng(0).permutation(len(X))
CONTAINERS = {
    "list": lambda path: X.tolist(),
    "fortran": lambda path: np.asfortranarray(X),
    "strided": lambda path: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "memmap": read_only_memmap,
    "shuffled index": lambda path: pd.DataFrame(X, SHUFFLED, COLUMNS),
    "nullable": lambda path: pd.DataFrame(X, columns=COLUMNS).astype("Float64"),
    "object": lambda path: pd.DataFrame(X, columns=COLUMNS).astype(object),
    "categorical": lambda path: pd.DataFrame(X, columns=COLUMNS).astype("category"),
    "tensor with gradients": lambda path: torch.tensor(X, requires_grad=True),
    "column of arrays": lambda path: pd.Series(list(X)),
    "polars": lambda path: pl.DataFrame(X, schema=COLUMNS),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_give_one_result(model, container, tmp_path):
    data = CONTAINERS[container](tmp_path)
    assert_array_equal(result(model, data), result(model))
    assert_array_equal(np.asarray(unpack_rows(data), dtype=float), X)


def test_bfloat16(model):
    data = torch.tensor(X).bfloat16()
    assert_array_equal(result(model, data), result(model, data.float().numpy()))


def test_input_that_needs_no_conversion_is_not_modified():
    data = X.copy()
    MDSProjector(metric="euclidean", max_iter=5).fit(data).score(data)
    UncertaintyStudent(max_iter=5).fit(data, data).score(data, data)
    assert_array_equal(data, X)


def test_reordered_columns_and_missing_values_are_named(model):
    frame = pd.DataFrame(X, columns=COLUMNS)
    model.fit(frame, IDS)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[COLUMNS[::-1]])
    frame = frame.astype("Float64")
    frame.iloc[3, 2] = pd.NA
    with pytest.raises(ValueError, match="NaN"):
        model.fit(frame, IDS)


def test_one_seed_gives_one_result_in_threads_and_processes(model):
    serial = result(model)
    threads_before = torch.get_num_threads()
    with ThreadPoolExecutor(3) as pool:
        others = list(pool.map(result, [model] * 3))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads_before
    fits = (joblib.delayed(clone(model).fit_transform)(X, IDS) for _ in range(2))
    for other in others + joblib.Parallel(2)(fits):
        assert_array_equal(other, serial)
    assert not np.allclose(result(model.set_params(random_state=1)), serial)


@pytest.mark.parametrize("random_state", [0, None])
def test_global_state_is_left_alone(model, random_state):
    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads()

    before = state()
    n_threads = torch.get_num_threads() + 1
    result(model.set_params(random_state=random_state, n_threads=n_threads, max_iter=1))
    assert state() == before


def test_global_settings_do_not_matter(model):
    expected = result(model)
    with torch.no_grad(), sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(result(model), expected)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_array_equal(result(model), expected)
    torch.set_default_dtype(torch.float64)
    try:
        assert_array_equal(result(model), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_row_does_not_depend_on_its_neighbours(model):
    together = model.fit(X, IDS).transform(X)
    assert_allclose(model.transform(X[5:6]), together[5:6], rtol=1e-10)
    assert_allclose(model.transform(np.tile(X, (20, 1)))[-len(X) :], together, 1e-10)


def test_pickle_holds_plain_values_and_no_rows(model):
    saved = pickle.dumps(model.fit(X, IDS), protocol=2)
    names = {arg for op, arg, _ in pickletools.genops(saved) if op.name == "GLOBAL"}
    ours = {name for name in names if not name.startswith(("numpy", "_codecs"))}
    assert ours == {"sklearn_lld new_estimator"}

    many = make_identities(2000, 3, 6, random_state=0)
    larger = clone(model).fit(many.data, many.target)
    assert len(pickle.dumps(larger)) < len(pickle.dumps(model)) + 100

    file = io.BytesIO()
    joblib.dump(model, file)
    file.seek(0)
    assert_array_equal(joblib.load(file).transform(X), model.transform(X))


def test_parameters_set_after_fit_leave_the_model_intact(model):
    before = model.fit(X, IDS).transform(X)
    # An absent device is what a model from a GPU meets on a machine without one.
    model.set_params(hidden_layer_sizes=(3,), random_state=5, device="cuda:99")
    assert_array_equal(model.transform(X), before)


@pytest.mark.parametrize(
    ("name", "value"), [("n_threads", 0), ("device", "gpu"), ("n_mc_samples", 0.5)]
)
def test_a_bad_parameter_set_after_fit_is_named(model, name, value):
    if name not in model.get_params():
        model = UncertaintyStudent(max_iter=5)
    model.fit(X, IDS).set_params(**{name: value})
    for call in (model.transform, partial(model.score, y=IDS)):
        with pytest.raises((ValueError, TypeError), match=name):
            call(X)


def test_no_other_parameter_is_read_after_fit(model):
    before, score = model.fit(X, IDS).transform(X), model.score(X, IDS)
    others = set(model.get_params()) - {"n_threads", "device", "n_mc_samples", "module"}
    model.set_params(**dict.fromkeys(others, "nonsense"))
    assert_array_equal(model.transform(X), before)
    assert model.score(X, IDS) == score


@needs_gpu
def test_fit_on_a_gpu_loads_on_a_cpu(model, tmp_path):
    on_cpu = result(model)
    on_gpu = model.set_params(device="cuda").fit(X, IDS).transform(X)
    assert_allclose(on_gpu, on_cpu, rtol=0.05, atol=0.05)
    (tmp_path / "saved").write_bytes(pickle.dumps((model, X, on_gpu)))
    script = (
        "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; import pickle, numpy;"
        "model, X, expected = pickle.load(open('saved', 'rb'));"
        "assert numpy.allclose(model.transform(X), expected)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("kind", ["cosine", "euclidean", "identities", "teacher"])
@settings(max_examples=25)
@given(
    n=st.integers(1, 14),
    d=st.integers(1, 5),
    power=st.sampled_from([-30, -6, 0, 6, 30]),
    dtype=st.sampled_from([np.float64, np.float32]),
    levels=st.sampled_from([1, 2, 1000]),
    seed=st.integers(0, 100),
)
def test_finite_result_or_clear_error(kind, n, d, power, dtype, levels, seed):
    rng = np.random.default_rng(seed)
    data = ((1 + rng.integers(levels, size=(n, d))) * 10.0**power).astype(dtype)
    if kind in ("cosine", "euclidean"):
        model, y = MDSProjector(min(2, d), kind), None
    else:
        model = UncertaintyStudent(hidden_layer_sizes=(8,))
        y = data[::-1] if kind == "teacher" else np.arange(n) // 2
    model.set_params(max_iter=10, random_state=seed)
    if n >= 4 and np.ptp(data[: n // 2 * 2], axis=0).any():
        assert np.isfinite(result(model, data, y)).all()
        return
    try:
        output = result(model, data, y)
    except ValueError as error:
        reasons = ["1 sample", "two identities", "constant"]
        assert any(reason in str(error) for reason in reasons)  # noqa: PT017
    else:
        assert np.isfinite(output).all()
