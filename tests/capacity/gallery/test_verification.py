"""Verification rates against scikit-learn's DET curve and a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import chi2
from sklearn.metrics import det_curve

from sklearn_lld.capacity import verification_curve
from sklearn_lld.datasets import make_identities


def all_pairs(X, y, metric="euclidean"):
    return pdist(y[:, None]) == 0, pdist(X, metric)


def counted(distances, thresholds):
    return np.searchsorted(np.sort(distances), thresholds, "right") / len(distances)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
def test_rates_are_those_of_det_curve(metric):
    people = make_identities(100, 1 + np.arange(100) % 5, 12, random_state=0)
    X = people.data > 0 if metric == "hamming" else people.data
    curve = verification_curve(X, people.target, metric=metric, n_resamples=2)
    same, distances = all_pairs(X, people.target, metric)
    assert_allclose(curve.fmr, counted(distances[~same], curve.thresholds))
    assert_allclose(
        1 - curve.fnmr, counted(distances[same], curve.thresholds), atol=1e-12
    )

    fmr, fnmr, _ = det_curve(same, -distances)
    rates = [1e-3, 0.01, 0.1]
    expected = [fnmr[fmr <= rate].min() for rate in rates]
    assert_allclose(curve.fnmr_at(rates), expected)
    assert (counted(distances[~same], curve.threshold_at(rates)) <= rates).all()
    crossing = np.interp(0, fnmr - fmr, fmr)
    assert curve.eer == pytest.approx(crossing, abs=0.002)


def test_far_pairs_are_sampled_and_near_ones_all_counted(monkeypatch):
    monkeypatch.setattr("sklearn_lld.capacity._gallery.pair_counts.N_COUNTED", 2**19)
    people = make_identities(400, [400] + [6] * 399, 8, random_state=0)
    curve = verification_curve(people.data, people.target, n_resamples=2)
    same, distances = all_pairs(people.data, people.target)
    fmr = counted(distances[~same], curve.thresholds)
    assert_allclose(curve.fmr, fmr, atol=0.01)
    assert_allclose(curve.fmr[fmr < 0.02], fmr[fmr < 0.02], rtol=0.01)
    assert_allclose(
        1 - curve.fnmr, counted(distances[same], curve.thresholds), atol=1e-12
    )


def test_intervals_hold_the_population_rate_though_pairs_are_dependent():
    # Half of the identities are twice as noisy, so their many pairs fail together.
    noises, rng = np.array([0.3, 0.6]), np.random.default_rng(0)
    spreads = 2 + noises[:, None] ** 2 + noises**2
    grid = np.linspace(0, 20, 4000)
    fmr = chi2.cdf(grid / spreads.reshape(-1, 1), 8).mean(axis=0)
    fnmr = chi2.sf(grid / (2 * noises[:, None] ** 2), 8).mean(axis=0)
    truths = np.array([np.interp(0.01, fmr, fnmr), np.interp(0, fmr - fnmr, fmr)])

    ends = []
    for _ in range(30):
        X = rng.normal(size=(60, 1, 8))
        X = X + rng.choice(noises, (60, 1, 1)) * rng.normal(size=(60, 6, 8))
        curve = verification_curve(
            X.reshape(-1, 8), np.arange(360) // 6, n_resamples=39
        )
        ends.append([curve.fnmr_at(0.01, return_interval=True)[1:], curve.eer_interval])
    lower, upper = np.moveaxis(ends, 2, 0)
    assert (((lower <= truths) & (truths <= upper)).sum(axis=0) >= 25).all()
    assert ((upper - lower).mean(axis=0) < truths).all()


def test_a_sample_without_errors_does_not_promise_perfection():
    people = make_identities(50, 3, 16, noise=0.01, random_state=0)
    curve = verification_curve(people.data, people.target)
    fnmr, lower, upper = curve.fnmr_at(0.01, return_interval=True)
    assert curve.eer == fnmr == lower == 0
    assert 0.01 < upper < 0.1


@pytest.mark.parametrize("fmr", [-0.1, 1.5, np.nan, 1e-9])
def test_a_rate_out_of_reach_is_refused(fmr):
    people = make_identities(10, 3, 4, random_state=0)
    with pytest.raises(ValueError, match="fmr"):
        verification_curve(people.data, people.target).fnmr_at(fmr)
