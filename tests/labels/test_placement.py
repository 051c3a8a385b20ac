import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_lld import LabelDistributions
from sklearn_lld import LabelDistributionTransformer as Encoder


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        ([3, 7, 4], np.arange(3, 8)),
        ([-2.0, 1.0], np.arange(-2, 2)),
        ([5], [5]),
        ([0.5, 0.5], [0.5]),
        ([0, 149], np.arange(150)),
        ([0.5, 1], np.linspace(0.5, 1, 96)),
        ([3, 5, 7, 5, 3, 5], [3, 5, 7]),
        ([1, 1.5, 2, 3, 4.5, 5], np.arange(1, 5.5, 0.5)),
        ([0, 25, 50] * 20 + [200], [0, 25, 50, 200]),
        ([1, 2, 3, 4, 5] * 200 + [99] * 5, [1, 2, 3, 4, 5, 99]),
        (np.r_[0:30, 32:40].repeat(12), np.r_[0:30, 32:40]),
        (np.r_[0:30, 32:40], np.r_[0:40]),
        (np.float32(np.r_[0:30, 32:40] / 10), np.r_[0:40] / 10),
    ],
)
def test_a_scale_is_the_grid(y, labels):
    assert_allclose(Encoder().fit(y).labels_, labels, rtol=1e-6)


@pytest.mark.parametrize(("n", "n_wild"), [(15, 1), (150, 1), (150, 4)])
@pytest.mark.parametrize("n_labels", [2, 15])
@pytest.mark.parametrize("wild", [-9999, 1e9])
def test_a_few_wild_values_leave_the_grid_alone(n, n_wild, n_labels, wild):
    y = np.r_[np.arange(n) % n_labels, np.full(n_wild, wild)]
    encoder = Encoder().fit(y)
    assert_array_equal(encoder.labels_, np.arange(n_labels))
    assert encoder.transform([wild]).argmax() == (0 if wild < 0 else n_labels - 1)


@pytest.mark.parametrize("code", [-9999, 1e9])
def test_a_common_code_is_one_label_that_nothing_spreads_to(code):
    y = np.r_[np.arange(3000) % 40, np.full(60, code)]
    encoder = Encoder().fit(y)
    assert_array_equal(encoder.labels_, np.unique(y))
    assert_array_equal(encoder.transform(y)[:, 0 if code < 0 else -1], y == code)


def test_a_long_tail_is_covered_and_the_bulk_resolved():
    y = np.random.default_rng(0).lognormal(sigma=1.5, size=2000)
    encoder = Encoder("single").fit(y)
    assert (encoder.labels_[0], encoder.labels_[-1]) == (y.min(), y.max())
    mass = encoder.transform(y).mean(axis=0, keepdims=True)
    binned = LabelDistributions.from_predictions(mass, encoder.labels_, encoder.cells_)
    # Binning moves no value's rank by as much as a percentile.
    assert_allclose(binned.cdf(np.sort(y))[0], np.linspace(0, 1, len(y)), atol=0.01)
    levels = np.arange(1, 10) / 10
    assert_allclose(binned.ppf(levels)[0], np.quantile(y, levels), rtol=0.03)


@pytest.mark.parametrize(
    ("draw", "atom"),
    [
        (lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.6), 0),
        (lambda rng, n: rng.normal(size=n).clip(max=1.3), 1.3),
        (lambda rng, n: np.where(rng.random(n) < 0.3, 40, rng.gamma(9, 4, n)), 40),
        (lambda rng, n: rng.negative_binomial(0.3, 0.1, n), 0),
        (lambda rng, n: rng.negative_binomial(0.3, 0.001, n), 0),
    ],
)
def test_the_default_spread_spares_an_atom(draw, atom):
    y = draw(np.random.default_rng(0), 3000)
    encoder = Encoder().fit(y)
    (at,) = np.flatnonzero(encoder.labels_ == atom)
    assert_array_equal(encoder.transform(y)[:, at], y == atom)
    assert_array_equal(encoder.cells_[at], [atom, atom])


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(2, 400),
    decimals=st.integers(-1, 5),
    power=st.sampled_from([1, 3, 7]),
    atom_share=st.sampled_from([0, 0.1, 0.7]),
)
def test_cells_are_ordered_and_quantiles_invert_ranks(
    seed, n, decimals, power, atom_share
):
    rng = np.random.default_rng(seed)
    y = np.round(30 * rng.standard_normal(n) ** power, decimals)
    y[rng.random(n) < atom_share] = y[0]
    encoder = Encoder().fit(y)
    labels, cells = encoder.labels_, encoder.cells_
    assert np.all(np.diff(np.c_[cells[:, 0], labels, cells[:, 1]].ravel()) >= 0)
    assert np.all(np.diff(labels) > 0)
    mass, level = rng.dirichlet(np.ones(len(labels)), 5), rng.random(1)
    predicted = LabelDistributions(mass, labels, cells)
    below, at_most = predicted._ranks(predicted.ppf(level)[:, 0])
    assert np.all((below <= level + 1e-7) & (level <= at_most + 1e-7))


def test_a_given_width_is_unbiased_on_an_uneven_grid():
    encoder = Encoder(sigma=0.5).fit(np.random.default_rng(0).lognormal(size=400))
    assert_allclose(
        encoder.transform([2, 3, 4]) @ encoder.labels_, [2, 3, 4], atol=0.05
    )


@pytest.mark.parametrize("sigma", [None, 3])
def test_the_mode_undoes_the_encoding_on_an_uneven_grid(sigma):
    encoder = Encoder(sigma=sigma).fit(np.random.default_rng(0).lognormal(size=400))
    labels = encoder.labels_
    assert_array_equal(encoder.inverse_transform(encoder.transform(labels)), labels)
