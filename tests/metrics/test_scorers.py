"""Scorers against hand-worked values, for each type of y."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_lld import IISLLDRegressor
from sklearn_lld._labels.predictor import LabelPredictorMixin
from sklearn_lld.metrics import get_scorer, get_scorer_names
from sklearn_lld.model_selection import cross_val_predict_distribution
from sklearn_lld.plotting import (
    CalibrationDisplay,
    DistributionDisplay,
    ErrorByRangeDisplay,
)

NAMES = sorted(set(get_scorer_names()) - {"identification_accuracy"})
P = np.array([[0.2, 0.5, 0.3]])
LEVELS = ["low", "middle", "high"]


class Echo(LabelPredictorMixin, BaseEstimator):
    """Its features are its distributions."""

    def __init__(self, target_type="auto", labels=(10, 20, 40)):
        self.target_type, self.labels = target_type, labels

    def fit(self, X=None, y=None):
        self.labels_ = np.array(self.labels, float)
        return self

    def predict_distribution(self, X):
        return np.asarray(X)


class OrdinalEcho(ClassifierMixin, BaseEstimator):
    def __init__(self, levels=LEVELS):
        self.levels = levels

    def fit(self, X=None, y=None):
        self.levels_, self.labels_ = np.array(self.levels), np.arange(3)
        self.model_ = Echo(labels=self.labels_).fit()
        return self

    def predict_distribution(self, X):
        return X

    def predict(self, X):
        return self.levels_[self.model_.predict(X).astype(int)]

    def predict_interval(self, X, coverage):
        return self.levels_[self.model_.predict_interval(X, coverage).astype(int)]


def score(name, y, target_type="auto", p=P, **options):
    return get_scorer(name, **options)(make_pipeline(Echo(target_type).fit()), p, y)


@pytest.mark.parametrize("end", [0.3, 1, 1e-200, 0])
def test_a_label_beyond_the_grid_is_a_miss_and_worse_the_farther_it_is(end):
    p = np.array([[1 - end, 0, end]])
    divergences = [-score("neg_kl_divergence", [y], p=p) for y in (40, 45, 60, 540)]
    assert divergences[0] == divergences[1] < divergences[2] < divergences[3] < np.inf
    assert divergences[2] > 36
    for y in (-490, 540):
        assert score("cosine", [y], p=p) == pytest.approx(0)
        assert score("intersection", [y], p=p) == pytest.approx(0)
        assert score("neg_chebyshev", [y], p=p) == pytest.approx(-1)


@pytest.mark.parametrize("name", ["neg_clark", "neg_canberra", "neg_chebyshev"])
def test_the_end_of_the_grid_beats_beyond_it(name):
    assert score(name, [540]) < score(name, [40])
    assert score(name, [-490]) < score(name, [10])


@pytest.mark.parametrize(
    ("bounds", "mass", "error", "crps"),
    [
        ([20, np.inf], 0.8, 0, 0.4),
        ([-np.inf, 15], 0.2, 5, 0.64 * 5 + 0.09 * 20),
        ([32, 38], 0.3, 12, 0.4 + 0.49 * 12 + 0.09 * 2),
    ],
)
def test_ranges(bounds, mass, error, crps):
    assert score("neg_kl_divergence", [bounds], "range") == pytest.approx(np.log(mass))
    assert score("neg_mae_by_range", [bounds], "range") == -error
    assert score("neg_crps", [bounds], "range") == pytest.approx(-crps)


@pytest.mark.parametrize("name", NAMES)
def test_certain_labels_score_alike_in_every_type(name):
    expected = pytest.approx(score(name, [40]))
    assert score(name, [[40, 40]], "range") == expected
    assert score(name, [[40, 0]], "mean_std") == expected
    assert score(name, [[40, np.nan, 40]], "ratings") == expected
    assert score(name, [[0, 0, 7]], "distribution") == expected
    assert score(name, pd.DataFrame({40: [1], 10: [0]})) == expected


def test_a_true_distribution_gives_expectations():
    y = pd.DataFrame({"40": [1], "10": [1], "20": [2]})
    assert score("cumulative_score", y, tolerance=10) == 0.75
    assert score("interval_coverage", y, coverage=0.5) == 0.75
    assert score("neg_interval_width", y, coverage=0.5) == -20
    assert score("neg_crps", y) == pytest.approx(-(0.05**2) * 30)
    with pytest.raises(ValueError, match="not in labels_"):
        score("cosine", y.rename(columns={"40": "41"}))


@pytest.mark.parametrize("levels", [LEVELS, [3, 5, 70], [3, 2, 1]])
@pytest.mark.parametrize("name", NAMES)
def test_categories_score_as_their_positions(name, levels):
    p, codes = np.random.default_rng(0).dirichlet(np.ones(3), 9), np.arange(9) % 3
    y = pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True))
    scorer = get_scorer(name, **({"bins": 1} if "by_range" in name else {}))
    expected = scorer(Echo(labels=range(3)).fit(), p, codes)
    assert get_scorer(name)(OrdinalEcho(levels).fit(), p, y) == pytest.approx(expected)


def test_categories_in_cross_validation_and_displays():
    p, y = np.tile(P, (6, 1)), ["high"] + ["low"] * 2 + ["middle"] * 3
    levels, held_out = cross_val_predict_distribution(OrdinalEcho(), p, y, cv=2)
    assert_array_equal(levels, LEVELS)
    assert_allclose(held_out, p)
    model = OrdinalEcho().fit()
    for display in (
        DistributionDisplay.from_estimator(model, p, y),
        DistributionDisplay.from_predictions(y, held_out, levels),
    ):
        assert [tick.get_text() for tick in display.ax_.get_yticklabels()] == LEVELS
        assert_array_equal(display.y_true, [2, 0, 0, 1, 1, 1])
    assert_array_equal(ErrorByRangeDisplay.from_estimator(model, p, y).mae, [1, 0, 1])
    display = CalibrationDisplay.from_estimator(model, p, y, coverages=[0.1, 0.9])
    assert_array_equal(display.observed, [0.5, 1])


@pytest.mark.parametrize("target_type", ["range", "mean_std", "ratings"])
def test_uncertain_labels_in_cross_validation_and_displays(target_type):
    last = {"range": np.inf, "mean_std": 3, "ratings": np.nan}[target_type]
    p, y = np.tile(P, (6, 1)), np.tile([30, last], (6, 1))
    model = Echo(target_type).fit()
    assert_allclose(cross_val_predict_distribution(model, p, y, groups=range(6))[1], p)
    assert_array_equal(DistributionDisplay.from_estimator(model, p, y).y_true, 30)
    assert_array_equal(ErrorByRangeDisplay.from_estimator(model, p, y).mae, 10)


def test_many_rows_are_scored_in_blocks_of_which_some_have_no_weight():
    p = np.random.default_rng(0).dirichlet(np.ones(2000), 1200)
    y, weights = np.arange(1200), np.arange(-600, 600).clip(0)
    model = Echo(labels=range(2000)).fit()
    expected = np.average(np.log(p[y, y]), weights=weights)
    assert get_scorer("neg_kl_divergence")(model, p, y, weights) == pytest.approx(
        expected
    )


def test_a_weighted_search_with_several_scorers(faces):
    X, y, weights = faces.data, faces.target, np.arange(300) % 3
    train, test = np.arange(200), np.arange(200, 300)
    scoring = {name: get_scorer(name) for name in ("neg_crps", "interval_coverage")}
    search = GridSearchCV(
        IISLLDRegressor(), {}, scoring=scoring, refit="neg_crps", cv=[(train, test)]
    ).fit(X, y, sample_weight=weights)
    model = IISLLDRegressor().fit(X[train], y[train], weights[train])
    # Before 1.7, a search without routing gave its scorers no weights.
    used = None if sklearn.__version__.startswith("1.6") else weights[test]
    expected = scoring["neg_crps"](model, X[test], y[test], used)
    assert search.best_score_ == pytest.approx(expected)
