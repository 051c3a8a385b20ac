"""The matcher is as sure as it is right, on identities that it has not seen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity._gaussian import selection
from sklearn_lld.capacity._gaussian.calibration import calibrate, fit_calibration
from sklearn_lld.capacity._gaussian.scatter import measure_scatter
from sklearn_lld.datasets import make_identities

pytestmark = pytest.mark.filterwarnings("ignore:Too few:UserWarning")


def best_monotone_score(model, X, y):
    upper = np.triu_indices(len(X), 1)
    ratios, same = model.score_matrix(X, X)[upper], (y[:, None] == y)[upper]
    kept = same | (np.arange(len(same)) % 11 == 0)
    ratios, same = ratios[kept], same[kept]
    weights = 0.5 / np.bincount(same)[same.astype(int)]
    chances = IsotonicRegression().fit_transform(ratios, same, sample_weight=weights)
    return 1 + weights @ np.log2(np.where(same, chances, 1 - chances))


def test_the_map_undoes_a_known_distortion():
    # Normal ratios whose variance is twice their mean are calibrated.
    mated, non_mated = np.random.default_rng(0).normal([[4], [-4]], 8**0.5, (2, 20_000))
    assert fit_calibration(mated[:500], non_mated)[0] is None
    parameters, cllr = fit_calibration(30 * mated - 500, 30 * non_mated - 500)
    ratios = np.linspace(-3, 3, 7)
    assert_allclose(calibrate(30 * ratios - 500, parameters), ratios, atol=0.3)
    assert cllr == pytest.approx(np.log2(1 + np.exp(-mated)).mean(), abs=0.01)


RATIOS = st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 2)), min_size=10)


@given(RATIOS, RATIOS)
def test_any_ratios_give_an_increasing_map(mated, non_mated):
    parameters, cllr = fit_calibration(np.array(mated), np.array(non_mated))
    assert (np.diff(calibrate(np.linspace(-1e6, 1e6, 99), parameters)) > 0).all()
    assert 0 <= cllr < 1.5


@pytest.mark.parametrize("diagonal", [False, True])
def test_subtracting_a_fold_equals_a_refit(diagonal, monkeypatch):
    monkeypatch.setattr(selection, "MIN_NOISE", 0)
    people = make_identities(30, np.arange(30) % 4 + 2, 3, random_state=0)
    X, y, held = people.data, people.target, people.target >= 22
    whole = measure_scatter(X, y, diagonal)
    fold = selection.HeldOut(np.arange(22, 30), np.flatnonzero(held), y[held], None)
    found = selection._covariances_without(
        whole, fold, whole.means[22:] - whole.center, X[held] - whole.means[y[held]]
    )
    expected = selection._all_covariances(measure_scatter(X[~held], y[~held], diagonal))
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair)


@pytest.mark.parametrize(
    ("n_identities", "shape"),
    [
        (300, {"n_features": 16, "tail_dof": 3}),
        (100, {"n_features": 120, "noise": 1.5}),
        (60, {"n_features": 64, "noise": 1.5, "noise_correlation": 0.8}),
    ],
    ids=["heavy tails", "many dimensions", "correlated"],
)
def test_new_identities_score_near_the_best_monotone_map(n_identities, shape):
    people = make_identities(n_identities + 300, 3, random_state=0, **shape)
    X, y, new = people.data, people.target, people.target >= n_identities
    model = GaussianCapacityEstimator().fit(X[~new], y[~new])
    best = best_monotone_score(model, X[new], y[new])
    assert model.score(X[new], y[new]) > max(best - 0.04, 0.7)


def test_verses_score_near_the_best_monotone_map(load_npz):
    verses = load_npz("verses")
    X, y = verses["X"], verses["identity"]
    model = GaussianCapacityEstimator().fit(X[y < 3000], y[y < 3000])
    new = (y >= 3000) & (y < 3800)
    best = best_monotone_score(model, X[new], y[new])
    assert model.score(X[new], y[new]) > max(best - 0.015, 0.97)


def test_a_search_on_faces_keeps_the_dimensions_that_help(load_npz):
    faces = load_npz("lfw_dlib")
    search = GridSearchCV(
        make_pipeline(PCA(), GaussianCapacityEstimator()),
        {"pca__n_components": [16, 24, 48, 64, 96]},
        cv=GroupKFold(5),
    ).fit(faces["X"], faces["identity"], groups=faces["identity"])
    assert search.best_params_["pca__n_components"] >= 48
    assert search.best_score_ > 0.92


def uneven(seed, n_variances, n_identities=1000):
    """Unit centres; each row, or each of its values, has a variance of 0.05 or 1.5."""
    rng = np.random.default_rng(seed)
    y = np.arange(4 * n_identities) // 4
    variances = rng.choice([0.05, 1.5], (len(y), n_variances)) * np.ones(16)
    X = rng.normal(rng.standard_normal((n_identities, 16))[y], np.sqrt(variances))
    return np.stack([X, variances], axis=-1), y


@pytest.mark.parametrize(("n_variances", "cllr"), [(1, 0.32), (16, 0.1)])
def test_true_variances_earn_their_due(n_variances, cllr):
    (X, y), (new, ids) = uneven(0, n_variances), uneven(1, n_variances, 400)
    model = GaussianCapacityEstimator().fit(X, y)
    assert 1 - model.score(new, ids) < cllr
    bare = new[..., 0]  # Rows that come without variances are calibrated too.
    assert model.score(bare, ids) > best_monotone_score(model, bare, ids) - 0.03

    enrolled = np.arange(len(y)) % 4 > 0
    with_variances, without = (
        GaussianCapacityEstimator().fit(rows[enrolled], y[enrolled]).predict(rows[::4])
        for rows in (X, X[..., 0])
    )
    assert np.mean(with_variances == y[::4]) > np.mean(without == y[::4]) + 0.05


@pytest.mark.parametrize("mistake", [lambda v: v[::-1], np.zeros_like])
def test_misleading_variances_do_no_harm(mistake):
    X, y = uneven(0, 1, 200)
    X[..., 1] = mistake(X[..., 1]) + 1e-6
    stated, blind = (
        GaussianCapacityEstimator().fit(rows, y).score(rows, y)
        for rows in (X, X[..., 0])
    )
    assert stated == pytest.approx(blind)
