import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve, verification_curve
from sklearn_lld.datasets import make_identities
from sklearn_lld.plotting import (
    CapacityDisplay,
    IdentificationCurveDisplay,
    VerificationCurveDisplay,
)

PEOPLE = make_identities(60, 3, 6, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def model():
    estimator = GaussianCapacityEstimator(n_resamples=5, random_state=0)
    return estimator.fit(PEOPLE.data, PEOPLE.target)


@pytest.fixture(scope="module")
def curve():
    sizes = [600, 2, 60, 10]
    return identification_curve(PEOPLE.data, PEOPLE.target, sizes, n_resamples=5)


def heights(band):
    return np.unique(band.get_paths()[0].vertices[:, 1])


def test_capacity_display_draws_the_bound_and_its_interval(model, ax):
    display = CapacityDisplay.from_estimator(model, [0.1, 1e-3], coverage=0.5, ax=ax)
    assert display.ax_ is ax
    assert display.figure_ is ax.figure
    assert ax.get_xscale() == "log"
    assert ax.get_legend() is None
    assert_array_equal(display.line_.get_xdata(), [1e-3, 0.1])
    assert_allclose(display.line_.get_ydata(), model.log10_capacity([1e-3, 0.1]))
    interval = model.log10_capacity_interval([1e-3, 0.1], coverage=0.5)
    assert_allclose(heights(display.band_), np.unique(interval))


def test_capacity_display_takes_a_pipeline_and_makes_its_own_figure():
    chain = make_pipeline(PCA(4), GaussianCapacityEstimator())
    with pytest.raises(NotFittedError):
        CapacityDisplay.from_estimator(chain)
    with pytest.raises(TypeError, match="GaussianCapacityEstimator"):
        CapacityDisplay.from_estimator(chain[:1])
    display = CapacityDisplay.from_estimator(chain.fit(PEOPLE.data, PEOPLE.target))
    plt.close(display.figure_)
    assert display.band_ is None
    assert_allclose(display.line_.get_ydata(), chain[-1].log10_capacity(display.far))


def test_identification_display_dashes_what_is_extrapolated(curve, ax):
    display = IdentificationCurveDisplay.from_predictions(curve, ax=ax, c="red")
    assert_array_equal(display.line_.get_xdata(), [2, 10, 60])
    assert_array_equal(display.line_.get_ydata(), curve.accuracy[[1, 3, 2]])
    assert_array_equal(display.extrapolated_line_.get_xdata(), [60, 600])
    assert display.extrapolated_line_.get_linestyle() == "--"
    assert display.extrapolated_line_.get_color() == "red"
    assert_allclose(heights(display.band_), np.unique([curve.lower, curve.upper]))


def test_names_are_literal_and_join_the_legend(model, curve, ax):
    ax.plot([1], [1], label="$x^2$")
    CapacityDisplay.from_estimator(model, name="_first", ax=ax)
    IdentificationCurveDisplay(**curve).plot(ax, name=r"$\nonsense{$")
    texts = ax.get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["$x^2$", "_first", r"$\nonsense{$"]
    assert [text.get_parse_math() for text in texts] == [True, False, False]
    ax.figure.draw_without_rendering()


def test_identification_display_says_what_was_counted(ax):
    curve = identification_curve(PEOPLE.data, PEOPLE.target, 30, fpir=0.1, rank=2)
    IdentificationCurveDisplay.from_predictions(curve, ax=ax)
    assert ax.get_ylabel() == "Rank-2 accuracy at FPIR 0.1"


@pytest.mark.parametrize("noise", [0.5, 0.001])
def test_det_display_draws_rates_on_normal_deviate_axes(noise, ax):
    people = make_identities(60, 3, 6, noise=noise, random_state=0)
    curve = verification_curve(people.data, people.target, n_resamples=20)
    display = VerificationCurveDisplay.from_predictions(curve, name="$a", ax=ax)
    ax.figure.draw_without_rendering()
    assert_array_equal(display.line_.get_data(), [curve.fmr, curve.fnmr])
    ends = curve.fnmr_at(curve.fmr, return_interval=True)[1:]
    assert_allclose(heights(display.band_), np.unique(ends))
    rates = np.array([0.01, 0.2])
    assert_allclose(ax.xaxis.get_transform().transform(rates), norm.ppf(rates))
    assert ax.get_xlim()[0] == pytest.approx(curve.min_fmr)
    assert ax.get_legend().get_texts()[0].get_text() == "$a"


def test_a_rate_too_low_to_count_is_dashed_within_the_sample(ax):
    curve = identification_curve(PEOPLE.data, PEOPLE.target, fpir=0.002, n_resamples=2)
    display = IdentificationCurveDisplay.from_predictions(curve, ax=ax)
    # 60 × 60 pairs hold one false match at that rate in a gallery of 7.
    assert display.line_.get_xdata().max() == 7
    assert display.extrapolated_line_.get_xdata().min() == 7


@pytest.mark.parametrize("kind", ["accuracy", "fpir"])
def test_subgroups_are_drawn(kind, ax):
    data, options = (PEOPLE.data, PEOPLE.target), {"subgroups": PEOPLE.target % 2}
    curve = identification_curve(*data, [5, 50], fpir=0.2, n_resamples=5, **options)
    display = IdentificationCurveDisplay.from_predictions(curve, kind=kind, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "All",
        "0",
        "1",
    ]
    assert_array_equal(
        display.subgroup_lines_[1].get_ydata(), curve.by_subgroup[1][kind]
    )

    curve = verification_curve(*data, n_resamples=5, **options)
    display = VerificationCurveDisplay.from_predictions(curve, at_fmr=0.01, ax=ax)
    line, rates = display.subgroup_lines_[1], curve.rates_at(curve.threshold_at(0.01))
    (dot,) = line.get_xydata()[line.get_markevery()]
    assert_array_equal(dot, [rates.by_subgroup[1].fmr, rates.by_subgroup[1].fnmr])
