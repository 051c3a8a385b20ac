"""The bound against the closed form, the paper, and what must not move it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chi2, ortho_group
from sklearn.decomposition import PCA

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.datasets import make_identities

IGNORE_SMALL_SAMPLE = pytest.mark.filterwarnings("ignore:Too few:UserWarning")


def closed_form(between, within, far=0.01, fraction=0.99):
    d = len(within)
    volumes = np.linalg.slogdet(between + within)[1] - np.linalg.slogdet(within)[1]
    radii = chi2.ppf(fraction, d) / chi2.ppf(1 - far, d)
    return (volumes + d * np.log(radii)) / np.log(100)


def truth(people, **rates):
    return closed_form(people.between_covariance, people.within_covariance, **rates)


def fit(X, y, **params):
    return GaussianCapacityEstimator(**params).fit(X, y)


def with_variances(X, variances):
    return np.stack(np.broadcast_arrays(X, variances), axis=-1)


@pytest.fixture(scope="module")
def people():
    return make_identities(300, 3, 8, noise_correlation=0.6, random_state=0)


@pytest.mark.parametrize("rows", [2, 8, np.arange(5000) % 7 + 1], ids=["2", "8", "1-7"])
@pytest.mark.parametrize(
    ("covariance_type", "shape"),
    [
        ("full", {"noise_correlation": 0.7}),
        ("full", {"n_informative": 4}),
        ("diag", {"n_informative": 10}),
        ("spherical", {}),
    ],
)
def test_matches_the_closed_form(rows, covariance_type, shape):
    people = make_identities(5000, rows, 16, random_state=0, **shape)
    model = fit(
        people.data,
        people.target,
        far=1e-3,
        population_fraction=0.999,
        covariance_type=covariance_type,
    )
    expected = truth(people, far=1e-3, fraction=0.999)
    assert model.log10_capacity_ == pytest.approx(expected, abs=0.1)
    assert model.capacity_ == pytest.approx(10**model.log10_capacity_)
    assert_allclose(model.within_covariance_, people.within_covariance, atol=0.02)
    assert_allclose(model.between_covariance_, people.between_covariance, atol=0.08)


@IGNORE_SMALL_SAMPLE
@pytest.mark.parametrize(
    ("covariance_type", "n_identities", "rows", "n_informative"),
    [("full", 50, 2, 32), ("full", 50, 8, 32), ("full", 50, 2, 6), ("diag", 15, 8, 32)],
)
def test_small_samples_are_unbiased(covariance_type, n_identities, rows, n_informative):
    errors = []
    for seed in range(60):
        people = make_identities(
            n_identities, rows, 32, n_informative=n_informative, random_state=seed
        )
        model = fit(people.data, people.target, covariance_type=covariance_type)
        errors.append(model.log10_capacity_ - truth(people))
    assert abs(np.mean(errors)) < 0.15


@pytest.mark.parametrize(
    ("d", "figures"), [(32, [2.7e4, 2.2e3, 16]), (48, [8.4e4, 3.6e3, 6])]
)
def test_reproduces_the_ratios_of_the_papers_figures(d, figures):
    people = make_identities(500, 3, d, random_state=0)
    capacity = 10 ** fit(people.data, people.target).log10_capacity([1e-2, 1e-3, 1e-6])
    assert_allclose(capacity / capacity[0], np.divide(figures, figures[0]), rtol=0.03)


@pytest.mark.parametrize("condition", [1, 1e4, 1e9])
def test_invertible_maps_change_nothing(people, condition):
    left, right = ortho_group.rvs(8, size=2, random_state=0)
    mapped = people.data @ (left * np.geomspace(1, condition, 8)) @ right + 3
    plain, model = fit(people.data, people.target), fit(mapped, people.target)
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_, abs=1e-5)
    assert model.score(mapped, people.target) == pytest.approx(
        plain.score(people.data, people.target), abs=1e-5
    )


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-6,
        lambda X: X * 1e6,
        lambda X: X + 1e8,
        lambda X: np.c_[X, X[:, :3]],
        lambda X: np.c_[np.zeros(len(X)), X, np.full(len(X), 0.1)],
        lambda X: np.c_[X, (X[:, 0] + 0.3) - X[:, 0]],
    ],
    ids=["tiny", "huge", "offset", "duplicated", "constant", "rounding"],
)
def test_units_and_empty_columns_change_nothing(people, covariance_type, change):
    plain, model = (
        fit(X, people.target, covariance_type=covariance_type)
        for X in (people.data, change(people.data))
    )
    assert model.rank_ == 8
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_, abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dependent_columns_change_nothing(people, dtype):
    mixing = np.random.default_rng(0).standard_normal((8, 40)).astype(dtype)
    wide = people.data.astype(dtype) @ mixing
    expected = fit(people.data, people.target).log10_capacity_
    for X in (wide, wide.tolist()):
        model = fit(X, people.target)
        assert model.rank_ == 8
        assert model.log10_capacity_ == pytest.approx(expected, abs=1e-4)


def test_a_bound_beyond_float64_has_a_finite_log():
    people = make_identities(600, 3, 200, noise=0.01, random_state=0)
    model = fit(people.data, people.target)
    assert model.log10_capacity_ == pytest.approx(truth(people), abs=0.6)
    assert model.capacity_ == np.inf


def test_nearly_singular_faces(load_npz):
    faces = load_npz("lfw_dlib")
    X, y = faces["X"], faces["identity"]
    plain = fit(X, y).log10_capacity_
    assert 15 < plain < 25
    rng = np.random.default_rng(0)
    bfloat16 = ((X.view(np.uint32) + 2**15) >> 16 << 16).view(np.float32)
    # A map can move one direction, worth 0.1, across the line below which none count.
    for stored in (X.astype(np.float16), bfloat16, X @ rng.standard_normal((128, 160))):
        assert fit(stored, y).log10_capacity_ == pytest.approx(plain, abs=0.15)

    reduced = PCA(64, random_state=0).fit_transform(X)
    mixed = reduced @ rng.standard_normal((64, 160))
    expected = fit(reduced, y).log10_capacity_
    assert fit(mixed, y).log10_capacity_ == pytest.approx(expected, abs=1e-4)


def test_half_precision_adds_no_dimensions(people):
    mixed = people.data @ np.random.default_rng(0).standard_normal((8, 40))
    model = fit(mixed.astype(np.float16), people.target)
    assert model.rank_ == 8
    expected = fit(people.data, people.target).log10_capacity(1e-6)
    assert model.log10_capacity(1e-6) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize(("start", "unit"), [(1.7e18, 3e16), (0, 1e30), (0, 1e-8)])
def test_the_unit_of_one_column_changes_nothing(people, covariance_type, start, unit):
    times = np.random.default_rng(0).random(len(people.data))
    plain, model = (
        fit(np.c_[people.data, column], people.target, covariance_type=covariance_type)
        for column in (times, start + unit * times)
    )
    assert model.rank_ == 9
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_, abs=1e-6)


@pytest.mark.parametrize("copy", [np.copy, np.float32])
def test_copied_rows_count_once(people, copy):
    X, y = people.data, people.target
    copied = np.r_[X, copy(X[::2]), X[[7] * 100]], np.r_[y, y[::2], y[[7] * 100]]
    plain, model = fit(X, y), fit(*copied)
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_, abs=0.005)
    assert model.score(*copied) == pytest.approx(plain.score(X, y), abs=0.001)


def test_dirty_rows_are_named(people):
    X, y = people.data, people.target
    marked = np.arange(len(X))[:, None] % 50 == 3
    for rows, ids, message in [
        (np.where(marked, 1e20, X), y, "beyond all others in rows 3, 53"),
        (np.where(marked, 0, X), y, "only zeros in rows 3, 53"),
        (X, np.where(y < 100, -1, y), "identity -1"),
        (np.packbits(np.tile(X, 4) > 0, axis=1), y, 'metric="hamming"'),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(rows, ids)


def test_one_large_identity_is_no_dirt():
    people = make_identities(300, np.r_[1200, [4] * 299], 8, random_state=0)
    model = fit(people.data, people.target)
    assert model.log10_capacity_ == pytest.approx(truth(people), abs=0.1)


@pytest.mark.parametrize("stated", [False, True])
def test_wide_rows_give_the_answer_of_their_span(people, stated):
    mixing = np.random.default_rng(0).standard_normal((8, 1000))
    X, y = people.data[:300], people.target[:300]
    plain, wide = fit(X, y), X @ mixing
    within = mixing.T @ plain.within_covariance_ @ mixing
    model = fit(with_variances(wide, np.diag(within)) if stated else wide, y)
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_)
    assert_allclose(model.within_covariance_, within, atol=1e-9)
    assert_allclose(
        model.between_covariance_,
        mixing.T @ plain.between_covariance_ @ mixing,
        atol=1e-9,
    )
    assert model.score(wide, y) == pytest.approx(plain.score(X, y), abs=0.02)


def test_wide_rows_are_refused_without_a_square_matrix():
    people = make_identities(20, 3, 4000, random_state=0)
    tracemalloc.start()
    with pytest.raises(ValueError, match="Too few rows"):
        fit(people.data, people.target)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 4


def test_too_few_rows_are_refused():
    people = make_identities(20, 2, 32, random_state=0)
    with pytest.raises(ValueError, match="Too few rows"):
        fit(people.data, people.target)


@pytest.mark.parametrize("n_informative", [24, 64])
def test_too_few_identities_give_a_looser_bound_and_say_so(n_informative):
    people = make_identities(16, 20, 64, n_informative=n_informative, random_state=0)
    with pytest.warns(UserWarning, match=r"Too few identities \(16\) for 64 dim"):
        model = fit(people.data, people.target, n_resamples=16, random_state=0)
    lower, upper = model.log10_capacity_interval()
    assert lower < truth(people) < upper
    assert model.log10_capacity_ > truth(people) - 1.5


@pytest.mark.parametrize(
    ("shape", "n_informative"), [((24, 2, 16), 16), ((4, 30, 1), 0)]
)
def test_a_noisy_estimate_says_so(shape, n_informative):
    people = make_identities(*shape, n_informative=n_informative, random_state=0)
    with pytest.warns(UserWarning, match="uncertain by"):
        fit(people.data, people.target)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_a_column_that_leaks_the_identity_is_reported(people, covariance_type):
    X = np.c_[people.data, people.target]
    with pytest.warns(UserWarning, match="capacity is infinite"):
        model = fit(X, people.target, covariance_type=covariance_type)
    assert model.log10_capacity_ == np.inf
    assert (model.predict(X) == people.target).all()


def test_variances_replace_the_diagonal_and_keep_the_correlation():
    counts = np.arange(4000) % 4 + 2
    people = make_identities(4000, counts, 4, noise_correlation=0.6, random_state=0)
    # Averaging over rows, not identities, would give 3.86 where 3.5 is right.
    variances = counts[people.target, None] * np.array([0.1, 0.2, 0.05, 0.1])
    deviation = np.sqrt(3.5 * np.array([0.1, 0.2, 0.05, 0.1]))
    expected = people.within_covariance / 0.25 * np.outer(deviation, deviation)
    X = with_variances(people.data, variances)

    full = fit(X, people.target)
    assert_allclose(np.diag(full.within_covariance_), deviation**2)
    assert_allclose(full.within_covariance_, expected, atol=0.01)
    assert_allclose(full.between_covariance_, np.eye(4), atol=0.06)
    assert full.log10_capacity_ == pytest.approx(
        closed_form(np.eye(4), expected), abs=0.03
    )
    diagonal = fit(X, people.target, covariance_type="diag")
    assert_allclose(diagonal.within_covariance_, np.diag(deviation**2))


@pytest.mark.parametrize("covariance_type", ["full", "diag", "spherical"])
def test_variances_of_rows_without_scatter(covariance_type):
    people = make_identities(3000, 2, 4, noise=0, random_state=0)
    X = with_variances(people.data, 0.1)
    model = fit(X, people.target, covariance_type=covariance_type)
    expected = closed_form(np.eye(4), 0.1 * np.eye(4))
    assert model.log10_capacity_ == pytest.approx(expected, abs=0.05)


def test_variances_allow_one_row_an_identity():
    people = make_identities(3000, 1, 4, random_state=0)
    X = with_variances(people.data, 0.25)
    model = fit(X, people.target, covariance_type="diag", min_samples_per_identity=1)
    assert model.log10_capacity_ == pytest.approx(truth(people), abs=0.05)


def test_slightly_wrong_variances_do_not_inflate_flat_data(people):
    rng = np.random.default_rng(0)
    X = people.data * np.repeat([1, 1e-5], 4) @ ortho_group.rvs(8, random_state=rng)
    plain = fit(X, people.target)
    variances = np.diag(plain.within_covariance_) * np.tile([0.9, 1.1], 4)
    model = fit(with_variances(X, variances), people.target)
    assert model.log10_capacity_ == pytest.approx(plain.log10_capacity_, abs=0.1)


def test_interval_covers_the_truth_without_being_wide():
    intervals, estimates = [], []
    for seed in range(50):
        people = make_identities(150, 3, 6, tail_dof=6, random_state=seed)
        model = fit(people.data, people.target, n_resamples=15, random_state=seed)
        intervals.append(model.log10_capacity_interval(coverage=0.8))
        estimates.append(model.log10_capacity_)
    lower, upper = np.transpose(intervals) - truth(people)
    assert 0.65 <= np.mean((lower < 0) & (upper > 0)) <= 0.95
    assert np.mean(upper - lower) == pytest.approx(2.56 * np.std(estimates), rel=0.3)


def test_interval_is_unbounded_when_a_refit_is_impossible():
    people = make_identities(2, 30, 1, random_state=0)
    with pytest.warns(UserWarning, match="Too few"):
        model = fit(people.data, people.target, n_resamples=5, random_state=0)
    assert model.log10_capacity_interval([0.1]).tolist() == [[0, np.inf]]


@given(st.lists(st.floats(1e-300, 1, exclude_max=True), min_size=2, max_size=6))
def test_capacity_falls_as_far_falls_and_stops_at_one(people, rates):
    values = fit(people.data, people.target).log10_capacity(sorted(rates))
    assert (np.diff(values) >= -1e-12).all()
    assert np.isfinite(values).all()
    assert values.min() >= 0


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("spread", [0.1, 0.9])
def test_an_outsized_identity_does_not_rule_the_fit(spread, covariance_type):
    people = make_identities(300, 4, 16, noise=0.5, random_state=0)
    giant = make_identities(1, 1200, 16, noise=spread, random_state=1).data
    X, y = np.r_[people.data, giant], np.r_[people.target, [300] * 1200]
    without, model = (
        GaussianCapacityEstimator(covariance_type=covariance_type).fit(X[:n], y[:n])
        for n in (1200, 2400)
    )
    assert model.log10_capacity_ == pytest.approx(without.log10_capacity_, abs=0.2)
    new = make_identities(300, 4, 16, noise=0.5, random_state=2)
    assert (
        model.score(new.data, new.target) > without.score(new.data, new.target) - 0.01
    )

    # It counts as 16 rows.
    shares = np.r_[[3] * 300, 1199 * 16 / 1200]
    variances = [X[y == i].var(axis=0, ddof=1) for i in range(301)]
    expected = np.average(variances, axis=0, weights=shares)
    assert np.diag(model.within_covariance_) == pytest.approx(expected)


def test_the_bound_is_unbiased_with_identities_of_very_different_sizes():
    counts = np.r_[[2] * 150, [200] * 10]
    errors = []
    for seed in range(10):
        people = make_identities(160, counts, 48, noise=0.5, random_state=seed)
        model = GaussianCapacityEstimator().fit(people.data, people.target)
        errors.append(model.log10_volume_ratio_ - 24 * np.log10(1.25 / 0.25))
    assert abs(np.mean(errors)) < 0.15
