import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from scipy.stats import entropy
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lld import IISLLDRegressor, metrics

# Coverage alone ranks no models, and a gallery needs identities.
RANKING_SCORERS = sorted(
    set(metrics.get_scorer_names()) - {"interval_coverage", "identification_accuracy"}
)
PEERS = {
    "kl_divergence": entropy,
    "chebyshev": distance.chebyshev,
    "clark": lambda p, q: np.sqrt(np.sum(((p - q) / (p + q)) ** 2)),
    "canberra": distance.canberra,
    "cosine": lambda p, q: 1 - distance.cosine(p, q),
    "intersection": lambda p, q: 1 - distance.cityblock(p, q) / 2,
}


@pytest.mark.parametrize("name", PEERS)
def test_distances_match_scipy_and_ignore_empty_labels(name):
    P, Q = np.random.default_rng(0).dirichlet(np.ones(5), (2, 8))
    weights, empty = np.arange(8), np.zeros(8)
    expected = np.average(list(map(PEERS[name], P, Q)), weights=weights)
    measure = getattr(metrics, name)
    value = measure(np.c_[3 * P, empty], np.c_[Q, empty], sample_weight=weights)
    assert value == pytest.approx(expected)
    with pytest.raises(ValueError, match="shape"):
        measure(P, Q[:1])


def test_kl_divergence_stays_finite():
    assert metrics.kl_divergence([[1, 0]], [[0, 1]]) == pytest.approx(52 * np.log(2))


@pytest.mark.parametrize("y", [-3, 0, 0.7, 4, 12])
def test_ranked_probability_score_equals_the_energy_form(y):
    labels, p = np.array([0, 1, 4, 9]), np.array([0.1, 0.4, 0.3, 0.2])
    expected = p @ np.abs(labels - y) - p @ np.abs(labels - labels[:, None]) @ p / 2
    assert metrics.ranked_probability_score([y], [p], labels) == pytest.approx(expected)


def test_cumulative_score_includes_the_tolerance_and_never_wraps_round():
    y, predicted = np.array([[0, 10, 20], [5, 4, 21]], np.uint8)
    assert metrics.cumulative_score(y, predicted, sample_weight=[1, 2, 1]) == 0.5
    assert metrics.cumulative_score([0.3], [0.4], 0.1) == 1


def test_mae_by_range():
    y, predicted = [-1, 0, 9, 10, 30], [0, 2, 5, 10, 25]
    decades = metrics.mae_by_range(y, predicted)
    assert_array_equal(decades.lower, [-10, 0, 10, 30])
    assert_array_equal(decades.mae, [1, 3, 0, 5])
    assert_array_equal(decades.count, [1, 2, 1, 1])
    halves = metrics.mae_by_range(
        y, predicted, [-1, 10, 30], sample_weight=[2, 0, 1, 1, 4]
    )
    assert_allclose(halves.mae, [2, 4])
    with pytest.raises(ValueError, match="span"):
        metrics.mae_by_range(y, predicted, [0, 20])


@pytest.mark.parametrize("name", RANKING_SCORERS)
def test_scorers_prefer_the_better_model_even_beyond_its_grid(faces, name):
    X, y = faces.data, faces.target
    young = y < 40
    pipeline = make_pipeline(StandardScaler(), "passthrough", IISLLDRegressor())
    search = GridSearchCV(pipeline, {"iislldregressor__sigma": [1]}, cv=2)
    good = search.fit(X[young], y[young])
    bad = IISLLDRegressor().fit(X[young][::-1], y[young])
    scorer = pickle.loads(pickle.dumps(metrics.get_scorer(name)))
    assert np.isfinite(scorer(bad, X, y))
    assert scorer(good, X, y) > scorer(bad, X, y)


def test_scorers_take_options_and_routed_weights(faces):
    X, y, weights = faces.data, faces.target, np.arange(300) % 3
    with config_context(enable_metadata_routing=True):
        results = cross_validate(
            Ridge().set_fit_request(sample_weight=False),
            X,
            y,
            cv=[(np.arange(300), np.arange(300))],
            scoring=metrics.get_scorer("cumulative_score", tolerance=2),
            params={"sample_weight": weights},
        )
    hits = np.abs(Ridge().fit(X, y).predict(X) - y) <= 2
    assert results["test_score"] == pytest.approx(np.average(hits, weights=weights))


def test_scorers_on_ready_made_distributions(faces):
    X, D = faces.data, np.random.default_rng(0).dirichlet(np.ones(3), 300)
    model = IISLLDRegressor().fit(X, D)
    expected = -entropy(D, model.predict(X), axis=1).mean()
    assert metrics.get_scorer("neg_kl_divergence")(model, X, D) == pytest.approx(
        expected
    )


def test_errors_of_a_model_of_distributions_follow_its_decision(faces):
    X, D = faces.data, np.random.default_rng(0).dirichlet(np.ones(3), 300)
    model = IISLLDRegressor(decision="mean").fit(X, D)
    errors = np.abs((model.predict_distribution(X) @ [0, 1, 2])[:, None] - [0, 1, 2])
    score = metrics.get_scorer("neg_mae_by_range")(model, X, D)
    assert score == pytest.approx(-np.sum(D * errors) / 300)


def test_a_plain_regressor_has_no_distributions(faces):
    model = Ridge().fit(faces.data, faces.target)
    with pytest.raises(TypeError, match="Ridge does not predict label distributions"):
        metrics.get_scorer("cosine")(model, faces.data, faces.target)


@given(st.floats(-5, 15), st.floats(0, 10), st.booleans())
def test_crps_of_a_range_integrates_only_outside_it(low, width, open_ended):
    labels, p = np.array([0, 1, 4, 9]), np.array([0.1, 0.4, 0.3, 0.2])
    high = np.inf if open_ended else low + width
    t = np.arange(-6, 26, 0.002)
    cdf = (t[:, None] >= labels) @ p
    expected = 0.002 * np.sum(cdf**2 * (t < low) + (1 - cdf) ** 2 * (t > high))
    assert metrics.crps([[low, high]], [p], labels) == pytest.approx(expected, abs=0.01)


def test_crps_of_named_categories():
    levels = ["mild", "moderate", "severe"]
    assert metrics.crps(["severe"], [[1, 0, 0]], levels) == 2
    with pytest.raises(ValueError, match="'grave', which is not in"):
        metrics.crps(["grave"], [[1, 0, 0]], levels)


def test_intervals():
    y, intervals = [1, 5, 12, 18], [[1, 2], [6, 9], [10, 12], [0, 30]]
    assert metrics.interval_coverage(y, intervals, sample_weight=[1, 5, 1, 1]) == 3 / 8
    assert metrics.interval_width(intervals, sample_weight=[1, 1, 2, 0]) == 2
    decades = metrics.coverage_by_range(y, intervals)
    assert_array_equal([decades.coverage, decades.count], [[0.5, 1], [2, 2]])
    assert metrics.interval_coverage([[2, np.inf], [0, 5]], intervals[:2]) == 0.5
    with pytest.raises(ValueError, match="Row 1 of intervals"):
        metrics.interval_width([[1, 2], [4, 3]])
    with pytest.raises(ValueError, match="2 columns"):
        metrics.interval_coverage([1], [[0, 1, 2]])
    with pytest.raises(ValueError, match="inconsistent"):
        metrics.interval_coverage([1], intervals)


def test_coverage_allows_for_single_precision_but_not_for_an_offset():
    assert metrics.interval_coverage(np.float32([0.1]), [[0, 0.1]]) == 1
    assert metrics.interval_coverage([1e12 + 3], [[1e12, 1e12 + 2]]) == 0
