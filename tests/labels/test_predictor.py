"""An estimator that only supplies distributions gets everything else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors

from sklearn_lld import metrics, plotting
from sklearn_lld._labels.predictor import LabelPredictorMixin
from sklearn_lld.model_selection import cross_val_predict_distribution

LABEL_SCORERS = set(metrics.get_scorer_names()) - {"identification_accuracy"}


class Neighbours(LabelPredictorMixin, BaseEstimator):
    """The labels of the nearest training rows."""

    def __init__(self, k=21):
        self.k = k

    def fit(self, X, y):
        self.labels_, self.codes_ = np.unique(y, return_inverse=True)
        self.index_ = NearestNeighbors(n_neighbors=self.k).fit(X)
        return self

    def predict_distribution(self, X):
        nearest = self.codes_[self.index_.kneighbors(X, return_distance=False)]
        return np.eye(len(self.labels_))[nearest].mean(axis=1)


@pytest.fixture
def model(faces):
    return Neighbours().fit(faces.data, faces.target)


def test_it_gets_every_method(model, faces):
    X, y = faces.data, faces.target
    nearest = np.sort(y[model.index_.kneighbors(X)[1]], axis=1)
    assert_array_equal(model.predict(X), nearest[:, 10])
    assert_array_equal(model.predict_quantiles(X, [0.2, 1]), nearest[:, [4, 20]])
    assert_array_equal(model.predict_interval(X, 0.8), nearest[:, [2, 18]])
    errors = np.mean((y - nearest[:, 10]) ** 2)
    assert model.score(X, y) == pytest.approx(1 - errors / y.var())


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_many_rows_are_answered_in_blocks(model, faces, form):
    many = form(np.tile(faces.data, (80, 1)))
    assert_array_equal(model.predict(many), np.tile(model.predict(faces.data), 80))


@pytest.mark.parametrize("name", sorted(LABEL_SCORERS))
def test_it_gets_every_scorer(model, faces, name):
    X, y, scorer = faces.data, faces.target, metrics.get_scorer(name)
    assert scorer(model, X, y) != scorer(Neighbours().fit(X[::-1], y), X, y)
    assert np.isfinite(scorer(model, X, y))


def test_it_gets_the_displays_and_cross_validation(model, faces):
    X, y = faces.data, faces.target
    display = plotting.DistributionDisplay.from_estimator(model, X, y)
    assert_allclose(display.distributions, model.predict_distribution(X))
    display = plotting.ErrorByRangeDisplay.from_estimator(model, X, y, bins=1000)
    assert_allclose(display.mae, np.abs(model.predict(X) - y).mean())
    display = plotting.CalibrationDisplay.from_estimator(model, X, y, coverages=[0.8])
    lower, upper = model.predict_interval(X, 0.8).T
    assert_allclose(display.observed, np.mean((lower <= y) & (y <= upper)))
    labels, held_out = cross_val_predict_distribution(Neighbours(), X, y)
    assert np.corrcoef(held_out @ labels, y)[0, 1] > 0.4
