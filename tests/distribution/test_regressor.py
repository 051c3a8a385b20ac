import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import ortho_group
from sklearn import config_context
from sklearn.datasets import load_diabetes, make_regression
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_lld import IISLLDRegressor, LabelDistributionTransformer


def distributions(X, y, sample_weight=None, **params):
    return IISLLDRegressor(**params).fit(X, y, sample_weight).predict_distribution(X)


def held_out_mae(model, X, y):
    folds = KFold(5, shuffle=True, random_state=0)
    return np.abs(cross_val_predict(model, X, y, cv=folds) - y).mean()


@parametrize_with_checks([IISLLDRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scores_like_ridge_on_the_data_of_the_scikit_learn_check():
    X, y = make_regression(200, 10, n_informative=1, bias=5, noise=20, random_state=42)
    ridge = RidgeCV().fit(X, y).score(X, y)
    assert IISLLDRegressor().fit(X, y).score(X, y) > ridge - 0.02


def test_beats_ridge_on_diabetes():
    X, y = load_diabetes(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    assert held_out_mae(IISLLDRegressor(), X, y) < held_out_mae(RidgeCV(), X, y)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X @ ortho_group.rvs(X.shape[1], random_state=0),
        lambda X: X + 1e4,
        lambda X: X * 1e-8,
        lambda X: X * 1e8,
        lambda X: np.c_[X, np.full(len(X), 0.1), np.zeros(len(X))],
        lambda X: np.c_[X, X],
        lambda X: np.c_[X, np.zeros((len(X), 400))],
        sparse.csc_matrix,
        lambda X: sparse.csr_array(np.c_[X, np.full(len(X), 1e7)]),
    ],
)
def test_the_form_of_the_features_does_not_matter(faces, change):
    X, y = faces.data, faces.target
    assert_allclose(distributions(change(X), y), distributions(X, y), atol=1e-7)


@pytest.mark.parametrize("unit", [12, 1e-3])
def test_the_units_of_y_do_not_matter(faces, unit):
    X, y, labels = faces.data, faces.target, np.arange(81)
    years = IISLLDRegressor(labels=labels).fit(X, y).predict(X)
    other = IISLLDRegressor(labels=labels * unit - 5).fit(X, y * unit - 5).predict(X)
    assert_allclose(other, years * unit - 5)


@pytest.mark.parametrize("offset", [0, 0.5])
def test_whole_weights_are_repeats(faces, offset):
    X, y = faces.data, faces.target + offset
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = IISLLDRegressor().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        distributions(X, y, weights), repeated.predict_distribution(X), atol=1e-7
    )


def test_normalised_weights_do_not_look_like_one_observation(faces):
    X, y = faces.data, faces.target
    uniform = np.full(len(y), 1 / len(y))
    assert_allclose(distributions(X, y, uniform), distributions(X, y), atol=1e-7)


def test_weights_are_routed(faces):
    X, y = faces.data, faces.target
    weights = np.arange(len(y)) % 3
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(IISLLDRegressor().set_fit_request(sample_weight=True))
        _, routed = model.fit(X, y, sample_weight=weights)[-1].predict(X, True)
    assert_array_equal(routed, distributions(X, y, weights))


def test_the_transformers_output_fits_like_its_labels(faces):
    X, y = faces.data, faces.target
    votes = 7 * LabelDistributionTransformer().fit_transform(y)
    model = IISLLDRegressor().fit(X, votes)
    assert_allclose(model.predict(X), distributions(X, y), atol=1e-7)
    assert model.score(X, votes) == pytest.approx(model.score(X, votes / 7))


def test_a_search_over_l_alone_fits_different_models(faces):
    search = GridSearchCV(IISLLDRegressor(), {"l": [1, 5, 20]}, cv=3)
    search.fit(faces.data, faces.target)
    assert len(set(search.cv_results_["mean_test_score"])) == 3


def test_one_wild_label_does_little_harm(faces):
    X, y = faces.data, faces.target
    clean = IISLLDRegressor().fit(X, y).predict(X)
    spoilt = IISLLDRegressor().fit(X, np.r_[99999, y[1:]]).predict(X)
    assert np.abs(spoilt - y).mean() < 1.15 * np.abs(clean - y).mean()


@pytest.mark.parametrize("size", [1e3, 1e4, 1e6])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_an_irrelevant_large_column_does_not_silence_the_rest(faces, size, n_rows):
    X, y = faces.data, faces.target
    column = np.random.default_rng(0).standard_normal(300)
    column[:n_rows] *= size
    clean = held_out_mae(IISLLDRegressor(), X, y)
    assert held_out_mae(IISLLDRegressor(), np.c_[X, column], y) < 1.15 * clean


@pytest.mark.parametrize("n_levels", [2, 3, 5])
def test_ratings_are_not_blurred(n_levels):
    X, score = make_regression(400, 4, noise=10, random_state=0)
    cuts = np.quantile(score, np.arange(1, n_levels) / n_levels)
    ratings = np.digitize(score, cuts) + 1
    assert held_out_mae(IISLLDRegressor(), X, ratings) < 0.2
    assert distributions(X, ratings).max(axis=1).mean() > 0.8


@pytest.mark.parametrize("solver", ["lbfgs", "iis"])
@pytest.mark.parametrize(
    "relabel",
    [lambda y: y // 10 * 10, lambda y: -y, lambda y: np.sqrt(y), lambda y: y > 15],
    ids=["gaps", "negative", "continuous", "two"],
)
def test_awkward_labels_are_learnt(faces, relabel, solver):
    y = relabel(faces.target)
    model = IISLLDRegressor(solver=solver, decision="mean").fit(faces.data, y)
    assert model.score(faces.data, y) > 0.3


@pytest.mark.parametrize("solver", ["lbfgs", "iis"])
@pytest.mark.parametrize("label", [7, 0.25])
def test_one_label(faces, label, solver):
    model = IISLLDRegressor(solver=solver).fit(faces.data, np.full(300, label))
    assert_array_equal(model.predict_interval(faces.data[:1]), [[label, label]])


def test_constant_features_give_the_frequencies():
    y = np.repeat([0, 1, 2], [100, 300, 600])
    model = IISLLDRegressor().fit(np.full((1000, 2), 0.1), y)
    assert_allclose(model.predict_distribution([[5, 9]]), [[0.1, 0.3, 0.6]], atol=0.01)


def test_decisions_follow_their_definitions(faces):
    X = faces.data
    model = make_pipeline(IISLLDRegressor()).fit(X, faces.target)
    median, p = model.predict(X, return_distribution=True)
    model, labels = model[-1], model[-1].labels_

    def quantile(level):
        return [np.quantile(labels, level, weights=w, method="inverted_cdf") for w in p]

    assert_array_equal(median, quantile(0.5))
    assert_array_equal(model.predict_quantiles(X, [0.1, 0.9]), quantile([0.1, 0.9]))
    tail = model.interval_tails_[800]
    assert 0.08 < tail <= 0.1
    assert_array_equal(model.predict_interval(X, 0.8), quantile([tail, 1 - tail]))
    assert_allclose(model.set_params(decision="mean").predict(X), p @ labels)
    assert_array_equal(
        model.set_params(decision="mode").predict(X), labels[p.argmax(1)]
    )

    P = LabelDistributionTransformer().fit_transform(faces.target)
    tilted = p / np.maximum(P.mean(axis=0), 1 / len(X)) ** 0.5
    assert_array_equal(
        model.set_params(balance=0.5).predict(X), labels[tilted.argmax(1)]
    )
    assert_array_equal(model.predict_distribution(X), p)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sigma": -1}, "sigma"),
        ({"l": np.nan}, "l must be finite"),
        ({"labels": range(10)}, "outside labels"),
        ({"labels": range(10**12)}, "10,000 labels"),
        ({"labels": [99, 0]}, "increasing"),
        ({"alpha": -1.0}, "alpha"),
        ({"smoothness": "high"}, "smoothness"),
        ({"balance": 2}, "balance"),
        ({"decision": "best"}, "decision"),
        ({"solver": "sgd"}, "solver"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_parameters_are_named(faces, params, message):
    with pytest.raises(ValueError, match=message):
        IISLLDRegressor(**params).fit(faces.data, faces.target)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        ([1, np.nan], {}, "y contains NaN"),
        ([[1, 1], [0, 0]], {}, "Row 1 of y is all zero"),
        ([[1, 1], [2, -1]], {}, "Negative"),
        (np.ones((2, 10_001)), {}, "10,000 labels"),
        ([[1, 1], [1, 0]], {"labels": [1, 2, 3]}, "2 columns"),
        ([[1, 1], [1, 0]], {"sigma": 2}, "no effect"),
        ([1, 2, 3], {}, "inconsistent"),
    ],
)
def test_bad_targets_are_named(y, params, message):
    with pytest.raises(ValueError, match=message):
        IISLLDRegressor(**params).fit([[0], [1]], y)


@pytest.mark.parametrize("dtype", ["m8[D]", "M8[D]"])
def test_dates_and_durations_have_no_unit_and_are_refused(faces, dtype):
    with pytest.raises(TypeError, match="y holds dates or durations"):
        IISLLDRegressor().fit(faces.data, faces.target.astype(dtype))


@pytest.mark.parametrize("solver", ["lbfgs", "iis"])
def test_unsorted_sparse_input_is_not_modified(faces, solver):
    X = sparse.csr_matrix(faces.data)[:, np.random.default_rng(0).permutation(12)]
    X.data.flags.writeable = X.indices.flags.writeable = False
    assert not X.has_sorted_indices
    expected = distributions(X.toarray(), faces.target, solver=solver)
    assert_allclose(distributions(X, faces.target, solver=solver), expected, atol=1e-6)


def test_overflow_is_an_error_and_not_nan(faces):
    with pytest.raises(ValueError, match="rescale X"):
        IISLLDRegressor().fit(faces.data * 1e200, faces.target)
    model = IISLLDRegressor().fit(faces.data * 1e-50, faces.target)
    with pytest.raises(ValueError, match="too large"):
        model.predict(faces.data * 1e300)


def test_bad_levels_are_named(faces):
    model = IISLLDRegressor().fit(faces.data, faces.target)
    with pytest.raises(ValueError, match="quantiles"):
        model.predict_quantiles(faces.data, [5, 95])
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(faces.data, 90)


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 60), st.integers(1, 20)),
    magnitude=st.integers(-8, 8),
    spread=st.sampled_from([0.4, 2, 20]),
    dtype=st.sampled_from([np.float32, np.float64]),
    solver=st.sampled_from(["lbfgs", "iis"]),
)
def test_predictions_are_valid_whatever_the_order_of_rows(
    seed, shape, magnitude, spread, dtype, solver
):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    y = np.round(spread * (X[:, 0] + rng.standard_normal(len(X))))
    X = (X * 10.0**magnitude).astype(dtype)
    model = IISLLDRegressor(solver=solver, max_iter=5 if solver == "iis" else None)
    p = model.fit(X, y).predict_distribution(X)
    assert_allclose(p.sum(axis=1), 1)
    assert np.all(np.diff(model.predict_quantiles(X, [0, 0.1, 0.5, 0.9, 1])) >= 0)
    order = rng.permutation(len(X))
    assert_allclose(model.fit(X[order], y[order]).predict_distribution(X), p, atol=1e-3)
