"""Roles, occasions, subgroups and tables of scores against brute-force counts."""

import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import expit

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import (
    compare_embeddings,
    identification_curve,
    max_gallery_size,
    verification_curve,
)
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(80, 3, 12, noise=0.45, random_state=0)
X, y = PEOPLE.data, PEOPLE.target
FIRST = np.arange(len(y)) % 3 == 0


def untidy(seed, k):
    """Identities of 1 to 5 rows, with random roles, occasions and subgroups."""
    rng = np.random.default_rng(seed)
    people = make_identities(k, 1 + np.arange(k) % 5, 2, noise=0.7, random_state=seed)
    n = len(people.target)
    drawn = rng.random(n) < 0.5, rng.integers(3, size=n), rng.integers(2, size=n)
    return people.data, people.target, *drawn


def spell_out(y, enrolled, occasions):
    """Masks of probes and templates, occasions, and each row's share of its own."""
    probe, template = (
        np.ones((2, len(y)), bool) if enrolled is None else (~enrolled, enrolled)
    )
    when = np.arange(len(y)) if occasions is None else occasions
    cells = pd.DataFrame({"y": y, "when": when, "probe": probe})
    return (
        probe,
        template,
        when,
        1 / cells.groupby([*cells]).y.transform("size").to_numpy(),
    )


def every_search(X, y, size, enrolled, occasions, among=True):
    """The accuracy over all probes `among` some rows, mates and galleries."""
    probe, template, when, share = spell_out(y, enrolled, occasions)
    D, names = cdist(X, X), np.unique(y[template])

    def beats(p, m, name):
        rows = template & (y == name)
        return np.average(D[p, rows] > D[p, m], weights=share[rows])

    total = weight = 0
    for name in names:
        rows = np.flatnonzero(y == name)
        pairs = [
            (p, m)
            for p, m in product(rows, rows)
            if probe[p] and template[m] and when[p] != when[m]
        ]
        for p, m in pairs:
            wins = [beats(p, m, other) for other in names if other != name]
            w = share[p] * share[m] / sum(share[a] * share[b] for a, b in pairs)
            w *= np.broadcast_to(among, len(y))[p]
            total += w * np.mean([np.prod(c) for c in combinations(wins, size - 1)])
            weight += w
    return total / weight


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("roles", "visits"), [(1, 0), (0, 1), (1, 1)])
def test_accuracy_is_the_mean_over_all_allowed_searches(seed, roles, visits):
    X, y, enrolled, occasions, subgroups = untidy(seed, 9)
    given = enrolled if roles else None, occasions if visits else None
    curve = identification_curve(
        X, y, [2, 5], enrolled=given[0], occasions=given[1], subgroups=subgroups
    )
    assert_allclose(curve.accuracy, [every_search(X, y, n, *given) for n in (2, 5)])
    for name, rates in curve.by_subgroup.items():
        expected = every_search(X, y, 5, *given, among=subgroups == name)
        assert rates.accuracy[1] == pytest.approx(expected)


@pytest.mark.parametrize(("roles", "visits"), [(1, 0), (0, 1), (1, 1)])
def test_verification_counts_the_allowed_pairs(roles, visits, monkeypatch):
    for name, size in [("TILE_ROWS", 16), ("TILE_COLUMNS", 40)]:
        monkeypatch.setattr(f"sklearn_lld.capacity._gallery.pair_counts.{name}", size)
    X, y, enrolled, occasions, subgroups = untidy(0, 40)
    given = enrolled if roles else None, occasions if visits else None
    curve = verification_curve(
        X, y, enrolled=given[0], occasions=given[1], subgroups=subgroups, n_resamples=9
    )
    probe, template, when, share = spell_out(y, *given)
    threshold = curve.threshold_at(0.1)
    accepted, same = cdist(X, X) <= threshold, y[:, None] == y
    found = curve.rates_at(threshold)
    parts = [(found.by_subgroup[name], subgroups == name) for name in (0, 1)]
    for rates, among in [(found, True), *parts]:
        weights = np.outer(share * probe * among, share * template * among)
        mated = weights * same * (when[:, None] != when)
        assert rates.fmr == pytest.approx(np.average(accepted, weights=weights * ~same))
        assert rates.fnmr == pytest.approx(np.average(~accepted, weights=mated))
        assert rates.fmr_interval[0] < rates.fmr < rates.fmr_interval[1]
        assert rates.fnmr_interval[0] < rates.fnmr < rates.fnmr_interval[1]
    _, lower, upper = curve.threshold_at(0.1, return_interval=True)
    assert lower < threshold < upper


def two_cameras(k, seed):
    """A sharp template and a blurred probe each; every fourth is of a tight crowd."""
    rng = np.random.default_rng(seed)
    crowded = np.arange(k) % 4 == 0
    centers = rng.normal(size=(k, 16)) * np.where(crowded, 0.8, 1)[:, None]
    return *(centers + rng.normal(0, s, (k, 16)) for s in (0.1, 0.5)), crowded


def test_enrolment_and_probe_files_foretell_a_larger_gallery():
    gallery, probes, crowded = two_cameras(5000, 0)
    distances = cdist(probes, gallery[:2000])
    mates = distances.diagonal().copy()
    right, strangers = (
        mates <= distances[:2000].min(axis=1),
        distances[2000:].min(axis=1),
    )

    # 400 are enrolled, of whom 100 never search; 100 others are only strangers.
    templates, searches, groups = two_cameras(500, 1)
    names, enrolled = np.r_[0:400, 100:500], np.arange(800) < 400
    curve = identification_curve(
        np.r_[templates[:400], searches[100:]],
        names,
        2000,
        enrolled=enrolled,
        subgroups=np.where(groups[names], "crowd", "rest"),
        fpir=0.1,
    )
    assert curve.n_identities == 400
    let_in, found = strangers <= curve.thresholds, right & (mates <= curve.thresholds)
    assert curve.lower < found.mean() < curve.upper < curve.lower + 0.25
    for (lower, upper), truth in [
        (*curve.fpir_interval, let_in.mean()),
        (*curve.threshold_interval, np.quantile(strangers, 0.1)),
    ]:
        assert lower < truth < upper < 3 * lower
    for name, rows in [("crowd", crowded), ("rest", ~crowded)]:
        real = let_in[rows[2000:]].mean()
        assert curve.by_subgroup[name].fpir == pytest.approx(real, rel=0.35)


def test_subgroups_of_faces_have_the_counted_fpir(load_npz):
    faces = load_npz("lfw_dlib")
    y, first = np.unique(faces["identity"], return_inverse=True, return_index=True)[
        :0:-1
    ]
    X, enrolled = faces["X"], np.isin(np.arange(len(y)), first)
    side = X[first] @ np.linalg.svd(X[first] - X.mean(axis=0), False)[2][1] > 0
    curve = identification_curve(
        X, y, 1667, enrolled=enrolled, subgroups=side[y], fpir=0.05, n_resamples=1
    )
    distances = cdist(X[~enrolled], X[first])
    distances[np.arange(len(distances)), y[~enrolled]] = np.inf
    let_in = pd.Series(distances.min(axis=1) <= curve.thresholds).groupby(y[~enrolled])
    for name, rates in curve.by_subgroup.items():
        assert rates.fpir == pytest.approx(let_in.mean()[side == name].mean(), rel=0.03)


def test_the_fpir_interval_holds_a_rate_that_the_sample_barely_shows():
    crowd = make_identities(20_000, 1, 8, random_state=100).data.reshape(20, -1, 8)
    nearest = np.hstack([cdist(rows[100:], rows[:100]).min(axis=1) for rows in crowd])
    held = []
    for seed in range(20):
        people = make_identities(100, 3, 8, random_state=seed)
        curve = identification_curve(
            people.data, people.target, 100, fpir=0.02, n_resamples=39
        )
        (low, high), (strict, lenient) = *curve.fpir_interval, *curve.threshold_interval
        real, exact = np.mean(nearest <= curve.thresholds), np.quantile(nearest, 0.02)
        held.append([low <= real <= high, strict <= exact <= lenient, high < 0.1])
    assert (np.sum(held, axis=0) >= 16).all()


def test_a_size_and_a_comparison_carry_the_curve_s_intervals_and_subgroups():
    options = {"fpir": 0.2, "enrolled": FIRST, "subgroups": y % 2, "n_resamples": 20}
    size = pickle.loads(pickle.dumps(max_gallery_size(X, y, 0.7, **options)))
    curve = identification_curve(X, y, size, **options)
    result = compare_embeddings({"a": X, "b": X[:, :6]}, y, size, **options)
    for key in ("threshold_interval", "fpir_interval"):
        assert_allclose([getattr(size, key), result[key][0]], [curve[key][0]] * 2)
    for key in ("accuracy", "lower", "fpir", "fpir_interval"):
        found = size.by_subgroup[1][key], result.by_subgroup[1][key][0]
        assert_allclose(found, [curve.by_subgroup[1][key][0]] * 2)


def test_a_subgroup_of_templates_has_no_rates():
    options = {"enrolled": FIRST, "subgroups": np.where(FIRST, "studio", "door")}
    curve = identification_curve(X, y, [10, 800], fpir=0.1, n_resamples=5, **options)
    assert_allclose(curve.by_subgroup["door"].accuracy, curve.accuracy)
    assert np.isnan(
        [curve.by_subgroup["studio"][k] for k in ("accuracy", "fpir")]
    ).all()
    assert np.isnan(verification_curve(X, y, **options).by_subgroup["door"].fmr).all()


def frames(X, n=4):
    noise = np.random.default_rng(0).normal(0, 0.05, (n * len(X), X.shape[1]))
    return X.repeat(n, axis=0) + noise, y.repeat(n), np.arange(n * len(X)) // n % 3


@pytest.mark.parametrize("n_templates", [1, 2])
def test_frames_with_occasions_are_as_their_photos(n_templates):
    rows, names, occasions = frames(X)
    options = {"fpir": 0.2, "n_templates": n_templates, "n_resamples": 1}
    photos = identification_curve(X, y, [80, 800], **options)
    video = identification_curve(rows, names, [80, 800], occasions=occasions, **options)
    assert_allclose(video.accuracy, photos.accuracy, atol=0.03)
    assert_allclose(video.thresholds, photos.thresholds, rtol=0.03)


def test_the_bound_counts_an_occasion_once():
    rows, names, occasions = frames(X)
    photos = GaussianCapacityEstimator().fit(X, y)
    video = GaussianCapacityEstimator().fit(rows, names, occasions=occasions)
    assert video.log10_capacity_ == pytest.approx(photos.log10_capacity_, abs=0.1)
    score = video.score(rows, names, occasions=occasions)
    assert score == pytest.approx(photos.score(X, y), abs=0.01)
    backwards = GaussianCapacityEstimator().fit(
        rows[::-1], names[::-1], occasions=occasions[::-1]
    )
    assert backwards.log10_capacity_ == pytest.approx(video.log10_capacity_)


@pytest.mark.parametrize(
    "run", [identification_curve, verification_curve, GaussianCapacityEstimator().fit]
)
def test_frames_without_occasions_are_named(run):
    with pytest.warns(UserWarning, match="pass occasions") as caught:
        run(*frames(X)[:2])
    assert caught[0].filename == __file__


def test_one_visit_can_enrol_several_rows():
    people = make_identities(30, 4, 4, random_state=0)
    rows, enrolled = people.data.reshape(30, 4, 4), np.arange(120) % 4 > 0
    curve = identification_curve(
        people.data,
        people.target,
        30,
        enrolled=enrolled,
        occasions=enrolled,
        n_templates=3,
    )
    nearest = cdist(rows[:, 0], rows[:, 1:].mean(axis=1)).argmin(axis=1)
    assert curve.accuracy == pytest.approx(np.mean(nearest == np.arange(30)))


@pytest.mark.parametrize("n_templates", [2, 3])
def test_templates_of_bits_are_bits(n_templates):
    people = make_identities(1500, 4, 128, noise=0.9, random_state=0)
    bits = (people.data > 0).reshape(1500, 4, 128)
    options = {"fpir": 0.2, "metric": "hamming", "n_templates": n_templates}
    curve = identification_curve(
        bits[:300].reshape(-1, 128), people.target[:1200], 300, **options
    )
    index = bits[300:600, 0] if n_templates == 2 else bits[300:600, :3].sum(axis=1) > 1
    nearest = cdist(bits[600:, 3], index, "hamming").min(axis=1)
    (lower, upper), (threshold,) = *curve.fpir_interval, curve.thresholds
    assert lower - 0.02 < np.mean(nearest <= threshold) < upper + 0.02 < 0.25


@pytest.mark.parametrize("n_templates", [1, 2])
def test_identities_with_one_row_serve_as_strangers(n_templates):
    # They crowd the middle, where templates are dense, and so tighten the threshold.
    lone = np.random.default_rng(0).normal(0, 0.6, (400, 12))
    rows, names = np.r_[X, lone], np.r_[y, 100:500]
    if n_templates == 1:
        enrolled = np.r_[FIRST, [False] * 400]
        curve = identification_curve(rows, names, 40, fpir=0.1, enrolled=enrolled)
    else:
        with pytest.warns(UserWarning, match="400 identities .* serve as strangers"):
            curve = identification_curve(rows, names, 40, fpir=0.1, n_templates=2)
    templates = X.reshape(80, 3, 12)[:, :n_templates].mean(axis=1)
    distances = cdist(np.r_[X[2::3], lone], templates)
    np.fill_diagonal(distances, np.inf)
    rng = np.random.default_rng(0)
    nearest = [distances[:, rng.permutation(80)[:40]].min(axis=1) for _ in range(50)]
    assert np.mean(nearest <= curve.thresholds) == pytest.approx(0.1, rel=0.15)


def outcome(X, y=y, **options):
    sizes = [10, 80, 4000]
    curve = identification_curve(X, y, sizes, fpir=0.1, n_resamples=9, **options)
    rates = verification_curve(X, y, n_resamples=9, **options)
    found = np.r_[curve.accuracy, curve.lower, rates.eer, *rates.eer_interval]
    return found, np.r_[curve.thresholds, rates.threshold_at(0.01)]


@pytest.mark.parametrize("layout", ["full", "full with roles", "probes by templates"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_table_gives_the_result_of_its_embeddings(layout, metric):
    enrolled = None if layout == "full" else FIRST
    A, B = (X[~FIRST], X[FIRST]) if layout == "probes by templates" else (X, X)
    expected, thresholds = outcome(X, enrolled=enrolled, metric=metric)
    table, name = cdist(A, B, metric), "precomputed"
    if metric == "cosine":  # As a vendor's percentages.
        table, thresholds = 100 * (1 - table), 100 * (1 - thresholds)
        name = "precomputed_similarity"
    found = outcome(table, enrolled=enrolled, metric=name)
    assert_allclose(found[0], expected, atol=2e-3)
    assert_allclose(found[1], thresholds, rtol=1e-3)


def test_a_table_of_large_identities_does_too():
    people = make_identities(25, 20, 12, random_state=0)
    sizes = [
        max_gallery_size(rows, people.target, 0.8, metric=metric)
        for rows, metric in [
            (people.data, "euclidean"),
            (cdist(people.data, people.data), "precomputed"),
        ]
    ]
    assert 25 < sizes[0] == sizes[1] < 2500


def test_a_table_s_container_diagonal_order_and_copies_change_nothing():
    expected = np.hstack(outcome(cdist(X, X), metric="precomputed"))
    rows = np.random.default_rng(0).permutation(np.r_[:240, :240:5])
    table = cdist(X[rows], X[rows])
    found = outcome(table.tolist(), -y[rows], metric="precomputed")
    assert_allclose(np.hstack(found), expected, rtol=1e-5)
    blank = pd.DataFrame(cdist(X, X), dtype="Float64").mask(np.eye(240, dtype=bool))
    assert_allclose(
        np.hstack(outcome(blank, metric="precomputed")), expected, rtol=1e-5
    )


def test_containers_of_roles_change_nothing():
    visits = np.arange(240) % 2
    expected = outcome(X, enrolled=FIRST, occasions=visits)[0]
    days = pd.to_datetime("2020-01-01") - pd.to_timedelta(visits, "D")
    for enrolled, occasions in [
        (FIRST.astype(int).tolist(), [f"camera {-i}" for i in visits]),
        (pd.Series(FIRST, dtype="boolean"), pd.Series(days)),
        (pl.Series(FIRST), list(zip(visits, y, strict=True))),
    ]:
        assert_allclose(outcome(X, enrolled=enrolled, occasions=occasions)[0], expected)


D = cdist(X, X)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (D, {}, 'metric="precomputed"'),
        (np.exp(-D) * (1 + 0.01 * np.tri(240)), {}, "precomputed_similarity"),
        (D[~FIRST][:, FIRST], {"enrolled": FIRST}, "precomputed_similarity"),
        (-D, {"metric": "precomputed"}, 'needs metric="precomputed_similarity"'),
        (D, {"metric": "precomputed_similarity"}, 'needs metric="precomputed"'),
        (D[FIRST][:, ~FIRST], {"metric": "precomputed", "enrolled": FIRST}, "160, 80"),
        (np.where(D > 7, np.nan, D), {"metric": "precomputed"}, "NaN"),
        (D, {"metric": "precomputed", "n_templates": 2}, "n_templates averages"),
        (X, {"enrolled": np.flatnonzero(FIRST)}, "one boolean for each row"),
        (X, {"enrolled": ["yes"] * 240}, "one boolean for each row"),
        (X, {"enrolled": FIRST[1:]}, "enrolled has 239 entries"),
        (X, {"enrolled": y >= 0}, "True for every row"),
        (X, {"enrolled": y < 40}, "none of those can be searched"),
        (X, {"occasions": y}, "another occasion"),
        (X, {"occasions": [None] * 240}, "occasions contains missing"),
        (X, {"subgroups": "age"}, "one entry for each row"),
    ],
)
def test_bad_input_is_explained(rows, options, message):
    with pytest.raises(ValueError, match=message):
        identification_curve(rows, y, 10, **options)


def test_a_matcher_says_if_it_knows_the_people():
    people = make_identities(200, 4, 24, noise=0.6, random_state=0)
    rows, names = people.data, people.target
    model = GaussianCapacityEstimator().fit(rows[:400], names[:400])
    options = {"metric": model, "n_resamples": 1}
    identification_curve(rows[400:], names[:400], 10, **options)  # Only the names.
    for known in (np.r_[:400], np.r_[:400:2], np.r_[300:800]):
        with pytest.warns(UserWarning, match="It knows their rows"):
            identification_curve(rows[known], -names[known], 10, **options)
    identification_curve(rows[:400], names[:400], 10, check_rows=False, **options)


LONG = make_identities(80, 3, 64, random_state=0).data
LONG *= np.random.default_rng(0).lognormal(0, 0.5, (240, 1))


@pytest.mark.parametrize(
    ("rows", "metric", "cause"),
    [
        (LONG, "dot", "lengths of the rows"),
        (X, lambda A, B: expit(8 - cdist(A, B) ** 2), "squashed"),
        (np.exp(-(D**2) / 3), "precomputed_similarity", "squashed"),
    ],
)
def test_scores_that_hide_their_tail_are_counted_but_not_extrapolated(
    rows, metric, cause
):
    with pytest.raises(ValueError, match=cause):
        identification_curve(rows, y, 81, metric=metric)
    with pytest.warns(UserWarning, match=cause):
        assert str(max_gallery_size(rows, y, 0.01, metric=metric)) == "at least 80"


@pytest.mark.parametrize(("d", "n_clusters"), [(2, 1), (3, 1), (16, 4), (16, 40)])
def test_plain_distances_are_extrapolated(d, n_clusters):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        rows = make_identities(80, 3, d, noise=0.1, random_state=seed).data
        rows += rng.normal(0, 10, (n_clusters, d))[y % n_clusters]
        curve = identification_curve(
            cdist(rows, rows), y, metric="precomputed", n_resamples=1
        )
        assert curve.gallery_sizes.max() == 8000
