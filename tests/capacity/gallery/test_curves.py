"""Identification curves against enumeration, simulation and real faces."""

import json
import pickle
from itertools import combinations, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sklearn_lld.capacity import identification_curve, max_gallery_size
from sklearn_lld.datasets import make_identities


@pytest.fixture(scope="module")
def sample():
    people = make_identities(60, 3, 8, noise=0.3, random_state=0)
    return people.data, people.target


def every_gallery(X, y, size, metric, rank):
    distances = cdist(X, X, metric)
    rows = [np.flatnonzero(y == identity) for identity in np.unique(y)]

    def accuracy(probe, mate, others):
        return np.mean(
            [
                np.mean(
                    [
                        np.sum(distances[probe, list(rest)] <= distances[probe, mate])
                        < rank
                        for rest in product(*chosen)
                    ]
                )
                for chosen in combinations(others, size - 1)
            ]
        )

    return np.mean(
        [
            np.mean(
                [
                    accuracy(probe, mate, rows[:i] + rows[i + 1 :])
                    for probe, mate in permutations(own, 2)
                ]
            )
            for i, own in enumerate(rows)
            if len(own) > 1
        ]
    )


@pytest.mark.parametrize(
    ("metric", "ties"), [("euclidean", False), ("euclidean", True), ("cosine", False)]
)
@pytest.mark.parametrize("counts", [[2, 3, 1, 4, 2], [2, 3, 1, 4, 2, 2]])
@pytest.mark.parametrize("rank", [1, 2])
def test_within_the_sample_it_is_the_mean_over_all_galleries(
    metric, ties, counts, rank
):
    people = make_identities(len(counts), counts, 2, random_state=0)
    X = people.data.round() if ties else people.data
    sizes = range(1, len(counts) + 1)
    curve = identification_curve(X, people.target, sizes, metric=metric, rank=rank)
    expected = [every_gallery(X, people.target, size, metric, rank) for size in sizes]
    assert_allclose(curve.accuracy, expected)


@pytest.mark.parametrize("max_pairs", [700, 3000])
def test_a_sample_of_pairs_is_nearly_all_of_them(max_pairs):
    people = make_identities(800, 3, 8, noise=0.4, random_state=0)
    everything, some = (
        identification_curve(people.data, people.target, 300, max_pairs=limit)
        for limit in (30_000, max_pairs)
    )
    assert some.accuracy != everything.accuracy
    assert some.lower < everything.accuracy < some.upper


@pytest.mark.parametrize(
    ("encode", "shape", "width"),
    [
        (np.positive, {"noise": 0.8}, 0.12),
        (np.positive, {"noise": 0.9, "tail_dof": 3}, 0.12),
        (np.sign, {"noise": 0.55}, 0.14),
    ],
    ids=["gaussian", "heavy tails", "binary"],
)
def test_extrapolation_matches_a_simulated_gallery(encode, shape, width):
    crowd = encode(make_identities(20_000, 2, 64, random_state=0, **shape).data)
    gallery, probes = crowd[::2].astype(np.float32), crowd[1:6000:2].astype(np.float32)
    offsets = np.vecdot(gallery, gallery) / 2
    truth = 0
    for rows in np.split(np.arange(len(probes)), 10):
        scores = probes[rows] @ gallery.T - offsets
        as_near = (scores[np.arange(len(rows)), rows] <= scores.T).sum(axis=0)
        truth += np.sum(as_near == 1) / len(probes)

    samples = [
        make_identities(200, 4, 64, random_state=s, **shape) for s in range(1, 5)
    ]
    curves = [
        identification_curve(
            encode(people.data), people.target, [200, 20_000], n_resamples=30
        )
        for people in samples
    ]
    accuracy, lower, upper = (
        np.mean([curve[key] for curve in curves], axis=0)
        for key in ("accuracy", "lower", "upper")
    )
    assert accuracy[0] > truth + 0.06
    assert accuracy[1] == pytest.approx(truth, abs=0.03)
    assert lower[1] < truth < upper[1] < lower[1] + width


def test_from_200_faces_to_all(load_npz):
    faces = load_npz("lfw_dlib")
    X, y = faces["X"], faces["identity"]
    errors = []
    for seed in range(20):
        chosen = np.random.default_rng(seed).choice(np.unique(y), 200, replace=False)
        rows = np.isin(y, chosen)
        curve = identification_curve(X[rows], y[rows], 1667, n_resamples=1)
        errors.append(curve.accuracy[0] - 0.920)
    assert np.abs(errors).mean() <= 0.012


def test_default_curve_falls_inside_its_band(sample):
    curve = identification_curve(*sample, n_resamples=30)
    assert {2, 60, 6000} <= set(curve.gallery_sizes)
    assert (np.diff([curve.lower, curve.accuracy, curve.upper], axis=0) > 0).all()
    assert (np.diff([curve.lower, curve.accuracy, curve.upper]) < 0).all()


def test_a_sample_without_errors_does_not_promise_perfection():
    people = make_identities(50, 3, 16, noise=0.01, random_state=0)
    curve = identification_curve(people.data, people.target, 50, n_resamples=2000)
    assert curve.accuracy == pytest.approx(1)
    # The Clopper-Pearson limit for 50 successes in 50.
    assert curve.lower == pytest.approx(0.05 ** (1 / 50), abs=0.01)


def test_a_few_mislabelled_rows_do_not_ruin_the_extrapolation():
    people = make_identities(200, 4, 64, noise=0.8, random_state=0)
    copied = people.data.copy()
    copied[0] = copied[1]
    copied[[4, 8]] = copied[[100, 200]] + [[0], [0.01]]
    clean, dirty = (
        identification_curve(X, people.target, 10_000, n_resamples=1).accuracy
        for X in (people.data, copied)
    )
    assert dirty == pytest.approx(clean, abs=0.07)


@pytest.mark.parametrize("accuracy", [0.97, 0.6])
def test_max_gallery_size_inverts_the_curve(sample, accuracy):
    sizes = max_gallery_size(*sample, accuracy, return_interval=True, n_resamples=20)
    assert sizes[1] < sizes[0] == max_gallery_size(*sample, accuracy) < sizes[2]
    curve = identification_curve(
        *sample, np.r_[sizes, np.add(sizes, 1)], n_resamples=20
    )
    for i, values in enumerate([curve.accuracy, curve.lower, curve.upper]):
        assert values[i] >= accuracy
        assert accuracy > values[i + 3] or (sizes[i].at_least and sizes[i] == 6000)


def test_a_small_sample_is_measured_but_not_extrapolated(sample):
    X, y = (values[:30] for values in sample)
    assert identification_curve(X, y).gallery_sizes.max() == 10
    with pytest.raises(ValueError, match="takes 20 identities"):
        identification_curve(X, y, 11)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_nothing(sample, factor):
    X, y = sample
    plain, scaled = (
        identification_curve(rows, y, [30, 3000], n_resamples=1).accuracy
        for rows in (X, (X + 100) * factor)
    )
    assert_allclose(scaled, plain, atol=1e-4)


def test_progress_is_shown_only_on_request(sample, capsys):
    identification_curve(*sample, n_resamples=2)
    assert capsys.readouterr() == ("", "")
    identification_curve(*sample, n_resamples=2, verbose=True)
    assert "Resampling" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gallery_sizes", [0]),
        ("gallery_sizes", [2.5]),
        ("gallery_sizes", [np.nan]),
        ("gallery_sizes", [1e13]),
        ("gallery_sizes", [[2]]),
        ("metric", "manhattan"),
        ("coverage", 1),
        ("n_resamples", 0),
        ("max_pairs", 0),
        ("fpir", 0),
        ("fpir", 1.5),
        ("fpir", np.nan),
        ("rank", 0),
        ("n_templates", 0),
        ("n_templates", 3),
    ],
)
def test_bad_parameters_are_named(sample, name, value):
    with pytest.raises(ValueError, match=name):
        identification_curve(*sample, **{name: value})


def test_bad_samples_are_explained(sample):
    X, y = sample
    with pytest.raises(ValueError, match="accuracy"):
        max_gallery_size(X, y, 95)
    with pytest.raises(ValueError, match="Row 0 of X is zero"):
        identification_curve(X - X[0], y, metric="cosine")
    with pytest.raises(ValueError, match="at least 2 identities"):
        identification_curve(X, np.zeros_like(y))
    with pytest.raises(ValueError, match="one of them with 2 rows"):
        identification_curve(X, np.arange(len(y)))
    with pytest.raises(ValueError, match="Cannot extrapolate"):
        identification_curve(np.ones_like(X), y, 100)


def test_past_what_was_checked_the_size_says_at_least():
    people = make_identities(100, 4, 16, noise=0.05, random_state=0)
    size = pickle.loads(pickle.dumps(max_gallery_size(people.data, people.target)))
    assert (size, size.at_least, size.threshold) == (10_000, True, None)
    assert f"{size} | {size:,} | {size!r}" == (
        "at least 10000 | at least 10,000 | at least 10000"
    )
    assert json.dumps([size, size + 1]) == "[10000, 10001]"
    few = max_gallery_size(people.data[:40], people.target[:40])
    assert str(few) == "at least 10"
    for spec in ("d", ">8", "08d", ",d", ".1e"):
        assert format(size, spec) == format(10_000, spec)


@pytest.mark.parametrize("step", [5, 10])
def test_missing_value_codes_at_regular_rows_are_named(step):
    people = make_identities(300, 4, 16, random_state=0)
    people.data[::step, 3] = -999
    with pytest.raises(ValueError, match=f"all others in rows 0, {step}, "):
        identification_curve(people.data, people.target, 100)


def test_a_size_that_was_reached_prints_as_a_plain_number(sample):
    size = max_gallery_size(*sample, 0.9)
    assert not size.at_least
    assert str(size) == repr(size) == str(int(size))


def test_many_rivals_are_counted_as_closely_as_few():
    people = make_identities(400, 3, 2, noise=1.5, random_state=0)
    distances = cdist(people.data, people.data)
    probes = np.arange(1200)
    mates = [probes // 3 * 3 + (probes + step) % 3 for step in (1, 2)]
    beaten = distances > distances[probes, mates][..., None]
    others = people.target[:, None] != people.target
    curve = identification_curve(people.data, people.target, 2, n_resamples=1)
    assert curve.accuracy == pytest.approx(beaten[:, others].mean(), abs=1e-5)


@pytest.mark.parametrize("fpir", [None, 0.1])
def test_a_sample_of_templates_is_nearly_all_of_them(fpir, monkeypatch):
    people = make_identities(500, 4, 8, noise=0.3, random_state=0)
    results = []
    for limit in (2000, 1000, 1):
        monkeypatch.setattr("sklearn_lld.capacity._gallery.trials.MAX_TEMPLATES", limit)
        options = {"fpir": fpir, "n_resamples": 1}
        curve = identification_curve(people.data, people.target, [50, 500], **options)
        results.append(curve.accuracy)
    assert_allclose(results[1:], [results[0]] * 2, atol=0.025)
