import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.pipeline import make_pipeline

from sklearn_lld import IISLLDRegressor
from sklearn_lld.plotting import (
    CalibrationDisplay,
    DistributionDisplay,
    ErrorByRangeDisplay,
)

NOT_MATHEMATICS = r"_cost in $\nothing$"


def test_distributions_are_sorted_by_the_truth():
    p = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]])
    y = pd.Series([2, 0], name=NOT_MATHEMATICS)
    _, ax = plt.subplots()
    display = DistributionDisplay.from_predictions(y, p, [0, 1, 2], ax=ax)
    display.figure_.canvas.draw()
    assert display.ax_ is ax
    assert ax.get_ylabel() == NOT_MATHEMATICS
    assert_allclose(display.mesh_.get_array(), p[::-1].T)
    assert_array_equal(display.truth_.get_data().values, [0, 2])


def test_distributions_must_match_their_grid():
    with pytest.raises(ValueError, match="2 columns, but there are 3 labels"):
        DistributionDisplay.from_predictions([1], [[0.5, 0.5]], [0, 1, 2])


def test_errors_show_counts_and_share_axes():
    first = ErrorByRangeDisplay.from_predictions([3, 8, 25], [4, 11, 20], name="a")
    ErrorByRangeDisplay.from_predictions(
        [3, 8, 25], [3, 8, 75], name=NOT_MATHEMATICS, ax=first.ax_
    )
    first.figure_.canvas.draw()
    ticks = [tick.get_text() for tick in first.ax_.get_xticklabels()]
    assert ticks == ["0–10\nn=2", "20–30\nn=1"]
    legend = [text.get_text() for text in first.ax_.get_legend().get_texts()]
    assert legend == ["a", NOT_MATHEMATICS]
    assert first.ax_.get_ylim()[1] > 50


def test_from_estimator(faces):
    X, y = faces.data, faces.target
    model = make_pipeline(IISLLDRegressor()).fit(X, y)
    ages, p = model.predict(X, return_distribution=True)
    assert_allclose(DistributionDisplay.from_estimator(model, X, y).distributions, p)
    errors = ErrorByRangeDisplay.from_estimator(model, X, y, bins=[0, 100])
    assert errors.line_.get_ydata() == pytest.approx(np.abs(ages - y).mean())


def test_many_ranges_get_few_ticks():
    display = ErrorByRangeDisplay.from_predictions(np.arange(330), np.zeros(330))
    assert len(display.line_.get_xdata()) == 33
    assert len(display.ax_.get_xticks()) == 9


def test_an_uneven_grid_shows_density():
    display = DistributionDisplay.from_predictions([1], [[1, 2, 3]], [0, 1, 4])
    assert_allclose(display.mesh_.get_array(), 1 / 6)
    assert_allclose(display.mesh_.get_coordinates()[:, 0, 1], [-0.5, 0.5, 2.5, 5.5])


def test_many_rows_are_averaged_into_columns():
    y = np.random.default_rng(0).permutation(3000) / 3000
    display = DistributionDisplay.from_predictions(y, np.c_[1 - y, y], [0, 1])
    means = np.sort(y).reshape(1000, 3).mean(axis=1)
    assert_allclose(display.mesh_.get_array()[1], means)
    assert_allclose(display.truth_.get_data().values, means)


@pytest.mark.parametrize("spread", [1, 0.5])
def test_calibration_of_normal_distributions(spread):
    y, labels = norm.ppf(np.linspace(0.001, 0.999, 500)), np.linspace(-5, 5, 1001)
    p = np.tile(norm.pdf(labels, scale=spread), (500, 1))
    display = CalibrationDisplay.from_predictions(y, p, labels, name=NOT_MATHEMATICS)
    display.figure_.canvas.draw()
    nominal, observed = display.line_.get_data()
    expected = 2 * norm.cdf(spread * norm.ppf((1 + nominal) / 2)) - 1
    assert_allclose(observed, expected, atol=0.01)
    with pytest.raises(ValueError, match="between 0 and 1"):
        CalibrationDisplay.from_predictions(y, p, labels, coverages=[90])
