import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import r2_score
from torch import nn

from sklearn_lld import UncertaintyStudent
from sklearn_lld.datasets import make_identities

Z90 = norm.ppf(0.95)
PEOPLE = make_identities(40, 3, 4, random_state=0)


def quick(**params):
    return UncertaintyStudent(**{"max_iter": 20, "random_state": 0, **params})


def noisy_curves(n, seed):
    """Inputs, targets and the targets' true standard deviations."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    mean = np.column_stack([np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1]])
    std = np.column_stack([0.2 + 0.4 * np.abs(X[:, 0]), np.exp(X[:, 1] / 2) / 2])
    return X, mean + std * rng.normal(size=mean.shape), std


def centers_of_others(X, ids):
    """Each row's target, and the number of rows behind it, by a plain loop."""
    others = [(ids == ids[i]) & (np.arange(len(X)) != i) for i in range(len(X))]
    return np.array([X[o].mean(axis=0) for o in others]), np.sum(others, 1)[:, None]


def pooled_variance(X, ids):
    parts = [X[ids == i] - X[ids == i].mean(axis=0) for i in np.unique(ids)]
    return (np.vstack(parts) ** 2).sum(axis=0) / (len(X) - len(parts))


def test_variance_penalty_flattens_the_variances():
    X, y, _ = noisy_curves(500, 0)

    def unevenness(penalty):
        student = quick(variance_penalty=penalty, max_iter=200).fit(X, y)
        return np.log(student.predict_uncertainty(X)[0]).std(axis=0).mean()

    assert unevenness(100) < 0.8 * unevenness(0)


@pytest.fixture(scope="module")
def curve_student():
    return quick(max_iter=1500).fit(*noisy_curves(4000, 0)[:2])


def test_recovers_input_dependent_noise(curve_student):
    X, y, std = noisy_curves(2000, 1)
    aleatoric, _ = curve_student.predict_uncertainty(X)
    assert np.median(np.abs(np.sqrt(aleatoric) / std - 1)) < 0.1
    mean, total = curve_student.predict(X, return_std=True)
    assert 0.87 < np.mean(np.abs(y - mean) < Z90 * total) < 0.93


def test_epistemic_variance_rises_away_from_the_data(curve_student):
    angles = np.linspace(0, 2 * np.pi, 50)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    variances = [
        curve_student.predict_uncertainty(radius * circle)[1].mean()
        for radius in (1.5, 4, 8)
    ]
    assert 2 * variances[0] < variances[1] < variances[2] / 2


def test_outputs_agree_with_each_other(curve_student):
    X, y, _ = noisy_curves(30, 1)
    mean, std = curve_student.predict(X, return_std=True)
    covariance = curve_student.predict(X, return_cov=True)[1]
    assert_allclose(curve_student.predict(X), mean)
    assert_allclose(np.einsum("ijj->ij", covariance), std**2)
    assert_allclose(covariance, covariance.transpose(0, 2, 1))
    assert covariance[:, 0, 1].all()
    assert_allclose(sum(curve_student.predict_uncertainty(X)), std**2)
    assert_allclose(curve_student.transform(X), np.stack([mean, std**2], axis=-1))
    likelihoods, weights = norm.logpdf(y, mean, std).mean(axis=1), np.arange(30)
    assert curve_student.score(X, y) == pytest.approx(likelihoods.mean())
    assert curve_student.score(X, y, weights) == pytest.approx(
        np.average(likelihoods, weights=weights)
    )
    with pytest.raises(ValueError, match="At most one"):
        curve_student.predict(X, return_std=True, return_cov=True)


def coverage_after_repeated_rows(n_outputs, groups=None):
    """Six copies of each row, whose targets can be memorised but not predicted."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 8)), rng.normal(size=(1200, n_outputs))
    student = quick(max_iter=800).fit(
        X[:200].repeat(6, 0), y[:200].repeat(6, 0), groups
    )
    mean, std = student.predict(X[200:], return_std=True)
    return np.mean(np.abs(y[200:] - mean) < Z90 * std)


def test_groups_keep_the_variances_honest_for_new_groups():
    assert coverage_after_repeated_rows(3) < 0.7
    assert 0.85 < coverage_after_repeated_rows(3, np.arange(1200) // 6) < 0.95


def test_groups_are_guessed_from_a_teachers_embeddings():
    assert 0.85 < coverage_after_repeated_rows(8) < 0.95


def test_a_class_of_equal_targets_is_not_held_out_whole():
    labels = np.arange(400) % 4
    X = np.eye(4)[labels] + 0.1 * np.random.default_rng(0).normal(size=(400, 4))
    assert (
        r2_score(np.eye(4)[labels], quick().fit(X, np.eye(4)[labels]).predict(X)) > 0.9
    )


def test_identity_outputs_match_their_definitions():
    people = make_identities(60, np.arange(60) % 4 + 2, 3, random_state=0)
    X, ids = people.data, people.target
    student = quick().fit(X, ids)
    within, (targets, counts) = pooled_variance(X, ids), centers_of_others(X, ids)
    mean, std = student.predict(X, return_std=True)
    assert_allclose(student.within_variance_, within)
    assert_allclose(student.population_mean_, targets.mean(axis=0))
    expected = norm.logpdf(targets, mean, np.sqrt(std**2 + within / counts)).mean()
    assert student.score(X, ids) == pytest.approx(expected)
    output = student.transform(X)
    assert_array_equal(output[..., 0], X)
    assert_allclose(output[..., 1], (X - mean) ** 2 + std**2)


@pytest.mark.parametrize(("n_rows", "noise"), [(2, 0.7), (8, 0.7), (3, 0.001)])
def test_identity_student_is_near_the_true_posterior(n_rows, noise):
    train, test = (
        make_identities(
            600, n_rows, 8, noise=noise, noise_correlation=0.7, random_state=seed
        )
        for seed in (0, 1)
    )
    student = quick(max_iter=400).fit(train.data, train.target)
    mean, std = student.predict(test.data, return_std=True)
    gain = np.linalg.inv(np.eye(8) + test.within_covariance)
    best_std = np.sqrt(np.diag(gain @ test.within_covariance))
    centers = test.centers[test.target]
    best = norm.logpdf(centers, test.data @ gain, best_std).mean()
    assert norm.logpdf(centers, mean, std).mean() > best - 0.04
    assert 0.87 < np.mean(np.abs(centers - mean) < Z90 * std) < 0.93


@pytest.mark.parametrize(("n_rows", "d"), [(4, 2), (3, 8), (2, 8)])
def test_quiet_identities_among_noisy_ones_are_covered(n_rows, d):
    rng, ids = np.random.default_rng(1), np.arange(1000).repeat(n_rows)
    centers = rng.normal(size=(1000, d))[ids]
    noise = 0.03 + 0.3 / (1 + np.exp(-2 * centers[:, :1]))
    X, new = rng.normal(centers, noise), ids >= 700
    student = quick(max_iter=400).fit(X[~new], ids[~new])
    mean, std = student.predict(X[new], return_std=True)
    covered = np.abs(centers[new] - mean) < Z90 * std
    assert 0.83 < covered.mean() < 0.94
    assert covered[noise[new, 0] < 0.1].mean() > 0.78


def test_identity_student_on_new_faces(load_npz):
    lfw = load_npz("lfw_dlib")
    new = lfw["identity"] % 5 == 0
    X, ids = PCA(32).fit(lfw["X"][~new]).transform(lfw["X"]), lfw["identity"]
    student = UncertaintyStudent(random_state=0).fit(X[~new], ids[~new])
    within = pooled_variance(X[~new], ids[~new])
    targets, counts = centers_of_others(X[new], ids[new])
    plain = norm.logpdf(targets, X[new], np.sqrt(within + within / counts)).mean()
    assert student.score(X[new], ids[new]) > plain + 0.08
    mean, std = student.predict(X[new], return_std=True)
    covered = np.abs(targets - mean) < Z90 * np.sqrt(std**2 + within / counts)
    assert 0.87 < covered.mean() < 0.93


def test_intervals_widen_when_the_network_has_memorised_its_rows():
    train, test = (make_identities(n, 2, 150, random_state=n) for n in (40, 200))
    student = quick(max_iter=200, learning_rate=0.03).fit(train.data, train.target)
    targets, _ = centers_of_others(test.data, test.target)
    mean, std = student.predict(test.data, return_std=True)
    covered = np.abs(targets - mean) < Z90 * np.sqrt(std**2 + student.within_variance_)
    assert covered.mean() > 0.86


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids.astype(str),
        lambda ids: [f"person {i}" for i in ids],
        lambda ids: -ids.astype(float),
        lambda ids: [(int(i) % 3, int(i) // 3) for i in ids],
        torch.tensor,
        lambda ids: pd.Series(ids, index=ids[::-1], dtype="Int64"),
        lambda ids: pd.Series(ids.astype(str), dtype="category"),
        lambda ids: pl.Series(ids.astype(str)),
    ],
)
def test_the_type_of_ids_does_not_matter(convert):
    X, ids = PEOPLE.data, PEOPLE.target
    assert_array_equal(*(quick().fit_transform(X, y) for y in (ids, convert(ids))))
    assert_array_equal(
        *(quick().fit(X, X**2, groups=g).transform(X) for g in (ids, convert(ids)))
    )


@pytest.mark.parametrize("dtype", [int, str, object])
def test_a_column_of_ids_is_identities(dtype):
    X, ids = PEOPLE.data, PEOPLE.target
    with pytest.warns(DataConversionWarning):
        student = quick().fit(X, ids.astype(dtype)[:, None])
    assert_array_equal(student.predict(X), quick().fit(X, ids).predict(X))
    assert quick().fit(X, ids[:, None] / 1).predict(X).shape == (len(X), 1)


def test_rows_alone_in_their_identity_are_left_out():
    X, ids = PEOPLE.data, PEOPLE.target
    more_X, more_ids = np.vstack([100 + X[:2], X]), np.r_[-1, -2, ids]
    plain, padded = quick().fit(X, ids), quick().fit(more_X, more_ids)
    assert_array_equal(padded.predict(X), plain.predict(X))
    assert plain.score(more_X, more_ids) == plain.score(X, ids)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("teacher", [False, True])
def test_units_do_not_matter(scale, teacher):
    def predict(X):
        student = quick().fit(X, X[::-1] if teacher else PEOPLE.target)
        return student.predict(X, return_std=True)

    mean, std = predict(PEOPLE.data)
    scaled_mean, scaled_std = predict(scale * (PEOPLE.data + 50))
    assert_allclose(scaled_mean / scale - 50, mean, atol=1e-4)
    assert_allclose(scaled_std / scale, std, rtol=1e-3)


def test_an_exact_column_does_not_skew_the_calibration_of_the_others():
    X, y, _ = noisy_curves(6000, 0)
    y = np.column_stack([y, 2 * X[:, 0]])
    student = quick(max_iter=500).fit(X[:3000], y[:3000])
    mean, std = student.predict(X[3000:], return_std=True)
    assert_allclose(
        (np.abs(y[3000:] - mean) < Z90 * std).mean(axis=0)[:2], 0.9, atol=0.03
    )


def test_constant_targets_get_no_variance_and_do_no_harm():
    (X, y, _), (new_X, new_y, _) = noisy_curves(1000, 0), noisy_curves(1000, 1)

    def pad(values):
        return np.column_stack([values, np.full((len(values), 6), 0.1)])

    student = quick(max_iter=400).fit(X, pad(y))
    mean, std = student.predict(new_X, return_std=True)
    assert_allclose(mean[:, 2:], 0.1)
    assert not std[:, 2:].any()
    plain = quick(max_iter=400).fit(X, y).score(new_X, new_y)
    assert student.score(new_X, pad(new_y)) > plain - 0.1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 6), "reshape"),
        (np.arange(6), "more than one sample"),
        (np.zeros(6), "two identities"),
        ([0, 0, 1, 1, 2], r"inconsistent numbers of samples: \[6, 5\]"),
        ([0, 0, 1, 1, np.nan, 2], "missing"),
        (["a", "a", "b", "b", None, "c"], "missing"),
        ([["a"], ["a"], ["b"], ["b"], [None], ["c"]], "missing"),
        (np.ones((5, 2)), "expected"),
        (np.ones((6, 2)), "constant"),
        (np.full((6, 2), np.nan), "y contains NaN"),
    ],
)
def test_bad_targets_are_explained(y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(PEOPLE.data[:6], y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dropout", 1.0),
        ("n_mc_samples", 0),
        ("population_weight", 0),
        ("variance_penalty", -1),
        ("population_penalty", -1),
        ("weight_decay", "none"),
        ("module", "resnet"),
        ("module", nn.Linear(99, 2)),
        ("module", nn.Flatten(0)),
    ],
)
def test_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        quick(**{name: value}).fit(PEOPLE.data, PEOPLE.target)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: torch.tensor(y, requires_grad=True),
        lambda y: torch.tensor(y).bfloat16(),
        lambda y: pd.Series(list(y)),
        lambda y: list(map(tuple, y)),
    ],
)
def test_a_teacher_in_any_container(convert):
    X, y = PEOPLE.data, np.round(8 * PEOPLE.data**2).clip(max=100)
    expected = quick().fit_transform(X, y)
    assert_array_equal(quick().fit_transform(X, convert(y)), expected)
    assert_array_equal(quick().fit_transform(X, None, teacher=convert(y)), expected)


def test_teacher_with_identities_is_teacher_with_groups():
    X, ids, teacher = PEOPLE.data, PEOPLE.target, PEOPLE.data**2
    by_name = quick().fit(X, ids.astype(str), teacher=teacher)
    by_position = quick().fit(X, teacher, ids)
    assert_array_equal(by_name.transform(X), by_position.transform(X))
    assert by_name.score(X, ids, teacher=teacher) == by_position.score(X, teacher)
    assert_array_equal(
        quick().fit(X, ids, ids // 4, teacher=teacher).transform(X),
        quick().fit(X, teacher, ids // 4).transform(X),
    )
    with pytest.raises(ValueError, match="score needs its embeddings"):
        by_name.score(X, ids)
    with pytest.raises(ValueError, match="teacher has shape"):
        quick().fit(X, ids, teacher=teacher[1:])
    with pytest.raises(ValueError, match="y must hold identities"):
        quick().fit(X, teacher, teacher=teacher)
    with pytest.raises(ValueError, match="fitted without"):
        quick().fit(X, ids).score(X, ids, teacher=teacher)


def test_copies_of_rows_are_left_out():
    X, ids = PEOPLE.data, PEOPLE.target
    more_X, more_ids = np.vstack([X, X[::2]]), np.r_[ids, ids[::2]]
    plain = quick().fit(X, ids)
    assert_array_equal(quick().fit(more_X, more_ids).transform(X), plain.transform(X))
    assert plain.score(more_X, more_ids) == plain.score(X, ids)


@pytest.mark.parametrize("with_teacher", [False, True])
@pytest.mark.parametrize("fault", ["unknown", r"X\[7, 2\]", "only zeros in rows 3, 50"])
def test_dirty_rows_are_named(fault, with_teacher):
    people = make_identities(300, 4, 16, noise=0.5, random_state=0)
    X, names = people.data.copy(), people.target.astype(str)
    if fault == "unknown":
        names[people.target < 100] = "unknown"
    elif "zeros" in fault:
        X[[3, 50]] = 0
    else:
        X[7, 2] = 1e20
    inputs, teacher = (people.data, X) if with_teacher else (X, None)
    with pytest.raises(ValueError, match=fault):
        quick().fit(inputs, names, teacher=teacher)


def test_an_occasion_counts_once():
    X, ids = PEOPLE.data, PEOPLE.target
    frames = X.repeat(3, axis=0) + np.random.default_rng(0).normal(
        0, 0.02, (3 * len(X), X.shape[1])
    )
    video, occasions = (frames, ids.repeat(3)), np.arange(len(frames)) // 3
    photos, student = quick().fit(X, ids), quick().fit(*video, occasions=occasions)
    assert_allclose(student.within_variance_, photos.within_variance_, rtol=0.03)
    score = student.score(*video, occasions=occasions)
    assert score == pytest.approx(photos.score(X, ids), abs=0.02)
    with pytest.warns(UserWarning, match="pass occasions"):
        quick().fit(*video)
    quick().set_params(check_rows=False).fit(*video)


def test_packed_bits_are_refused():
    people = make_identities(200, 4, 64, random_state=0)
    with pytest.raises(ValueError, match="unpackbits"):
        UncertaintyStudent().fit(np.packbits(people.data > 0, axis=1), people.target)
