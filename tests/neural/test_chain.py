"""The projector, the student and the capacity estimator in one Pipeline."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.stats import chi2
from sklearn.decomposition import PCA
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator, MDSProjector, UncertaintyStudent
from sklearn_lld.datasets import make_identities


def chain(first, **student_params):
    student = UncertaintyStudent(random_state=0, **student_params)
    return make_pipeline(first, student, GaussianCapacityEstimator())


def true_log10_capacity(people, far=0.01, population_fraction=0.99):
    within, d = people.within_covariance, people.data.shape[1]
    volume = np.linalg.det(people.between_covariance + within) / np.linalg.det(within)
    radii = chi2.ppf(population_fraction, d) / chi2.isf(far, d)
    return np.log10(volume) / 2 + d / 2 * np.log10(radii)


def test_student_keeps_the_bound_on_faces(load_npz):
    lfw = load_npz("lfw_dlib")
    X, ids, new = lfw["X"], lfw["identity"], lfw["identity"] % 5 == 0
    model = chain(MDSProjector(32, random_state=0)).fit(X[~new], ids[~new])
    for rows in (~new, new):
        with_student, without = (
            GaussianCapacityEstimator().fit(model[:n].transform(X[rows]), ids[rows])
            for n in (2, 1)
        )
        assert abs(with_student.log10_capacity_ - without.log10_capacity_) < 0.3
    assert model.score(X[new], ids[new]) > 0.5


@pytest.mark.parametrize("n_rows", [2, 8])
def test_student_and_estimator_find_the_truth(n_rows):
    people = make_identities(1500, n_rows, 16, noise_correlation=0.7, random_state=0)
    model = chain("passthrough", max_iter=300).fit(people.data, people.target)
    assert abs(model[-1].log10_capacity_ - true_log10_capacity(people)) < 0.3


def test_null_directions_do_not_move_the_bound():
    people = make_identities(400, 3, 4, noise_correlation=0.5, random_state=0)
    X, ids = people.data, people.target
    padded = np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2], np.ones(len(X))])
    found = chain("passthrough", max_iter=50).fit(padded, ids)[-1].log10_capacity_
    expected = GaussianCapacityEstimator().fit(X, ids).log10_capacity_
    assert found == pytest.approx(expected, abs=0.05)


def test_search_picks_the_informative_dimensions():
    people = make_identities(300, 3, 40, n_informative=8, random_state=0)
    search = GridSearchCV(
        chain(PCA(), max_iter=20),
        {"pca__n_components": [2, 4, 8, 24, 40]},
        cv=GroupKFold(3),
        error_score="raise",
    ).fit(people.data, people.target, groups=people.target)
    assert search.best_params_ == {"pca__n_components": 8}


@pytest.mark.parametrize("routing", [False, True])
def test_folds_of_one_identity_get_meaningful_scores(routing):
    people = make_identities(12, 5, 6, noise=0.2, random_state=0)
    names = np.char.add("person ", people.target.astype(str))
    search = GridSearchCV(
        chain(MDSProjector(max_iter=10, random_state=0), max_iter=10),
        {"mdsprojector__n_components": [1, 4]},
        cv=LeaveOneGroupOut(),
        error_score="raise",
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(people.data, names, groups=names)
    few, enough = search.cv_results_["mean_test_score"]
    assert np.isfinite(few)
    assert max(few, 0.3) < enough <= 1


def test_pandas_output_passes_through():
    people = make_identities(50, 3, 5, random_state=0)
    frame = pd.DataFrame(people.data, columns=list("abcde"))
    model = chain(MDSProjector(3, max_iter=10, random_state=0), max_iter=10)
    expected = model.fit(people.data, people.target)[-1].log10_capacity_
    with sklearn.config_context(transform_output="pandas"):
        assert model.fit(frame, people.target)[-1].log10_capacity_ == expected
    model.set_output(transform="pandas").fit(frame, people.target)
    assert model[-1].log10_capacity_ == expected


def bound(X, ids):
    return GaussianCapacityEstimator().fit(X, ids).log10_capacity_


@pytest.mark.parametrize("seed", [0, 1])
def test_one_identity_with_half_the_rows_does_not_move_the_bound(seed):
    people = make_identities(301, [4] * 300 + [1200], 16, noise=0.5, random_state=seed)
    X, ids = people.data, people.target
    model = chain("passthrough").fit(X, ids)
    assert abs(model[-1].log10_capacity_ - bound(X, ids)) < 0.1
    new = make_identities(300, 4, 16, noise=0.5, random_state=9)
    stated = model[:-1].transform(new.data)
    assert abs(bound(stated, new.target) - bound(new.data, new.target)) < 0.2


def test_nor_does_it_after_a_projection_that_shrinks_it():
    people = make_identities(301, [4] * 300 + [1200], 16, noise=0.5, random_state=0)
    model = chain(MDSProjector(12, random_state=0), max_iter=200)
    without, with_giant = (
        model.fit(people.data[rows], people.target[rows])[-1].log10_capacity_
        for rows in (people.target < 300, slice(None))
    )
    assert abs(with_giant - without) < 0.2


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_copies_do_not_move_the_bound(metric):
    people = make_identities(300, 4, 16, noise=0.5, random_state=0)
    model = chain(MDSProjector(12, metric, max_iter=60, random_state=0), max_iter=60)
    clean, copied = (
        model.fit(people.data[rows], people.target[rows])[-1].log10_capacity_
        for rows in (slice(None), np.r_[:1200, :1200:2])
    )
    assert abs(copied - clean) < 0.15


def test_images_to_a_bound_in_one_pipeline():
    people = make_identities(120, 4, 3, noise=0.2, random_state=0)
    teacher, ids = people.data, people.target
    rng = np.random.default_rng(0)
    pixels = teacher @ rng.normal(size=(3, 16)) + 0.1 * rng.normal(size=(len(ids), 16))
    images = pixels.reshape(-1, 4, 4)
    model = chain("passthrough", max_iter=60)
    model.fit(images, ids, uncertaintystudent__teacher=teacher)
    alone = UncertaintyStudent(max_iter=60, random_state=0).fit(images, teacher, ids)
    assert model[-1].log10_capacity_ == bound(alone.transform(images), ids)

    options = {"cv": GroupKFold(2), "error_score": "raise"}
    params = {"uncertaintystudent__teacher": teacher}
    plain = cross_validate(model, images, ids, groups=ids, params=params, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"teacher": teacher, "groups": ids}
        routed = cross_validate(model, images, ids, params=params, **options)
        student = cross_validate(model[1], images, ids, params=params, **options)
    assert plain["test_score"].tolist() == routed["test_score"].tolist()
    assert plain["test_score"].min() > 0.5
    assert student["test_score"].min() > -1
