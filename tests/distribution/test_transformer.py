import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import clone, config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_lld import IISLLDRegressor
from sklearn_lld import LabelDistributionTransformer as Encoder


def test_gaussian_is_the_normal_density_over_the_grid():
    labels, y = np.array([0, 1, 2.5, 4, 9]), np.array([0, 2.2, 9])
    density = norm.pdf(labels, y[:, None], 1.5)
    assert_allclose(
        Encoder(sigma=1.5, labels=labels).fit_transform(y),
        density / density.sum(axis=1, keepdims=True),
    )


def test_l_alone_is_a_triangle_of_that_half_width():
    encoded = Encoder(l=3, labels=range(7)).fit_transform([3])
    assert_allclose(encoded * 9, [[0, 1, 2, 3, 2, 1, 0]], atol=1e-12)


@pytest.mark.parametrize(
    "params",
    [{"distribution": "single"}, {"sigma": 0}, {"l": 0}, {"l": 0.1}, {"sigma": 1e-200}],
)
def test_no_width_picks_the_nearest_label(params):
    encoded = Encoder(labels=[0, 1, 2], **params).fit_transform([0.4, 1.7])
    assert_array_equal(encoded, [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("distribution", "labels", "width"),
    [
        ("auto", range(70), 1),
        ("auto", range(3), 0.1),
        ("auto", range(0, 500, 5), 5),
        ("triangle", range(70), 3),
    ],
)
def test_default_width(distribution, labels, width):
    encoder = Encoder(distribution, labels=labels).fit([0])
    assert encoder.width_ == pytest.approx(width)


@pytest.mark.parametrize(
    "params",
    [
        {"sigma": 1, "l": 2},
        {"distribution": "gaussian", "l": 2},
        {"distribution": "triangle", "sigma": 2},
        {"distribution": "single", "sigma": 2},
    ],
)
def test_an_idle_width_is_refused_with_the_grid_to_write(params):
    with pytest.raises(ValueError, match=r"\[\{'sigma'"):
        Encoder(**params).fit([1, 2])


@given(
    y=st.lists(st.integers(-70, 70), min_size=1, max_size=30),
    name=st.sampled_from(["sigma", "l"]),
    width=st.floats(0, 50),
)
def test_rows_sum_to_one_and_the_mode_undoes_them(y, name, width):
    encoder = Encoder(**{name: width})
    encoded = encoder.fit_transform(y)
    assert_allclose(encoded.sum(axis=1), 1)
    assert_array_equal(encoder.inverse_transform(encoded), y)


@pytest.mark.parametrize(
    ("decision", "expected"), [("mode", 10), ("median", 1), ("mean", 4.3)]
)
def test_decisions_ignore_negative_entries(decision, expected):
    encoder = Encoder(labels=[0, 1, 5, 10], decision=decision).fit([0])
    rows = [[0.3, 0.3, -0.2, 0.4], [-3, -2, -1, -4]]
    assert_allclose(encoder.inverse_transform(rows), [expected, 5])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    "regressor",
    [RandomForestRegressor(20, random_state=0), Ridge(), IISLLDRegressor()],
    ids=lambda regressor: type(regressor).__name__,
)
def test_inside_transformed_target_regressor(faces, regressor, output, routing):
    X, y = faces.data, faces.target
    model = TransformedTargetRegressor(
        regressor, transformer=Encoder(decision="median"), check_inverse=False
    )
    with config_context(enable_metadata_routing=routing, transform_output=output):
        predicted = model.fit(X[:200], y[:200]).predict(X[200:])
    assert predicted.shape == (100,)
    guessing = np.abs(y[200:] - np.median(y[:200])).mean()
    assert np.abs(predicted - y[200:]).mean() < 0.85 * guessing


def test_the_default_passes_the_inverse_check(faces):
    model = TransformedTargetRegressor(IISLLDRegressor(), transformer=Encoder())
    direct = IISLLDRegressor(decision="mode").fit(faces.data, faces.target)
    model.fit(faces.data, faces.target)
    assert_array_equal(model.predict(faces.data), direct.predict(faces.data))


def test_set_output_survives_clone_and_pickle():
    encoder = clone(Encoder(labels=[0, 0.5, 1]).set_output(transform="pandas"))
    y = pd.DataFrame({"age": [1, 0]}, index=["b", "a"])
    encoder = pickle.loads(pickle.dumps(encoder.fit(y)))
    frame = encoder.transform(y)
    assert list(frame.columns) == ["label_0", "label_0.5", "label_1"]
    assert list(frame.index) == ["b", "a"]
    with pytest.raises(ValueError, match="order"):
        encoder.inverse_transform(frame.iloc[:, ::-1])


def test_misuse_says_what_to_write_instead():
    with pytest.raises(ValueError, match=r"an X and a y.*TransformedTargetRegressor"):
        make_pipeline(Encoder(), Ridge()).fit([[1], [2]], [1, 2])
    with pytest.raises(ValueError, match=r"2 columns.*TransformedTargetRegressor"):
        Encoder().fit([[1, 2]])


def test_bad_input_after_fit():
    encoder = Encoder(labels=range(3)).fit([1])
    with pytest.raises(ValueError, match="outside labels"):
        encoder.transform([3])
    with pytest.raises(ValueError, match="2 columns, but there are 3"):
        encoder.inverse_transform([[0.5, 0.5]])
    with pytest.raises(ValueError, match="all-zero"):
        encoder.inverse_transform([[0, 0, 0]])


@pytest.mark.parametrize("n_labels", [9, 999])
def test_the_median_of_even_mass_is_the_middle_label(n_labels):
    encoder = Encoder(labels=range(n_labels), decision="median").fit([0])
    assert encoder.inverse_transform(np.ones((1, n_labels))) == n_labels // 2
