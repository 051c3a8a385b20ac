"""Quality of the projector, the student and the chain.

Run with SKLEARN_LLD_DATA set, and perhaps the names of some parts: projector,
student, chain, images. LFW figures are on identities kept out of every fit.
"""

import sys

import numpy as np
from measure import load_npz, report
from scipy.spatial.distance import cdist, pdist
from scipy.stats import chi2, norm
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from sklearn_lld import GaussianCapacityEstimator, MDSProjector, UncertaintyStudent
from sklearn_lld.datasets import make_identities


def report_coverage(name, errors, std):
    covered = 100 * np.mean(np.abs(errors) < norm.ppf(0.95) * std)
    report(f"{name}, % in 90% intervals", covered)


def bound(X, identity):
    return GaussianCapacityEstimator().fit(X, identity).log10_capacity_


def rank_one(points, identity):
    """Accuracy over random galleries of one row a person; each person counts once."""
    rng, distances, shares = np.random.default_rng(0), cdist(points, points), []
    for _ in range(50):
        order = rng.permutation(len(identity))
        gallery = order[np.unique(identity[order], return_index=True)[1]]
        weights = 1 / (np.bincount(identity)[identity] - 1)
        weights[gallery] = 0
        right = identity[gallery][distances[:, gallery].argmin(axis=1)] == identity
        shares.append(np.average(right, weights=weights))
    return np.mean(shares)


def projector(name, X, identity, sizes):
    new = identity % 5 == 0
    wanted = pdist(X[new], "cosine")

    def best_stress(points):
        found = pdist(points)
        return np.sqrt(1 - (wanted @ found) ** 2 / (wanted @ wanted) / (found @ found))

    for k in sizes:
        pca = PCA(k, svd_solver="covariance_eigh")
        peers = [pca.fit(rows[~new]).transform(rows[new]) for rows in (X, normalize(X))]
        model = MDSProjector(k, random_state=0).fit(X[~new])
        ours, peer = model.stress(X[new]), min(map(best_stress, peers))
        detail = f"{ours:.4f} against {peer:.4f}"
        report(f"{name}, {k}, % less stress", 100 * (1 - ours / peer), detail=detail)
        peer = max(rank_one(points, identity[new]) for points in peers)
        ours = rank_one(model.transform(X[new]), identity[new])
        report(f"{name}, {k}, rank-1", ours, detail=f"PCA {peer:.3f}")


def student_from_identities(X, identity, new):
    X = PCA(32).fit(X[~new]).transform(X)
    student = UncertaintyStudent(random_state=0).fit(X[~new], identity[~new])
    X, identity = X[new], identity[new]
    others = (identity[:, None] == identity) & ~np.eye(len(X), dtype=bool)
    counts = others.sum(axis=1, keepdims=True)
    targets, within = others @ X / counts, student.within_variance_
    plain = norm.logpdf(targets, X, np.sqrt(within + within / counts)).mean()
    gain = student.score(X, identity) - plain
    report("identities, nats a dimension above the row itself", gain)
    mean, std = student.predict(X, return_std=True)
    report_coverage("identities", targets - mean, np.sqrt(std**2 + within / counts))


def student_from_images(images, X, identity, new):
    y = PCA(16).fit(X[~new]).transform(X)
    pixels = images.reshape(len(images), -1) / 255
    ridge = RidgeCV(np.logspace(-1, 3, 9)).fit(pixels[~new], y[~new])
    chain = make_pipeline(
        UncertaintyStudent(random_state=0), GaussianCapacityEstimator()
    )
    chain.fit(images[~new], identity[~new], uncertaintystudent__teacher=y[~new])
    student = chain[0]
    mean, std = student.predict(images[new], return_std=True)
    detail = f"ridge on pixels {ridge.score(pixels[new], y[new]):.3f}"
    report("images, R²", r2_score(y[new], mean), detail=detail)
    report_coverage("images", y[new] - mean, std)
    report("images, log10 bound of the teacher", bound(y[new], identity[new]))
    stated = bound(student.transform(images[new]), identity[new])
    report("images, log10 bound of the student's means", bound(mean, identity[new]))
    report("images, log10 bound of its means and variances", stated)
    report("images, log10 bound on the fitted people", chain[-1].log10_capacity_)
    report("images, held-out score", chain.score(images[new], identity[new]))
    plain = GaussianCapacityEstimator().fit(
        student.predict(images[~new]), identity[~new]
    )
    report("images, the same without variances", plain.score(mean, identity[new]))


def student_on_known_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (6000, 2))
    std = np.column_stack([0.2 + 0.4 * np.abs(X[:, 0]), np.exp(X[:, 1] / 2) / 2])
    y = np.column_stack([np.sin(2 * X[:, 0]), X.prod(axis=1)]) + rng.normal(0, std)
    student = UncertaintyStudent(random_state=0).fit(X[:4000], y[:4000])
    X, y, std = X[4000:], y[4000:], std[4000:]
    aleatoric, epistemic = student.predict_uncertainty(X)
    error = 100 * np.median(np.abs(np.sqrt(aleatoric) / std - 1))
    report("known noise, median % error of its deviation", error)
    total = np.sqrt(aleatoric + epistemic)
    report_coverage("known noise", y - student.predict(X), total)
    rise = student.predict_uncertainty(X + 4)[1].mean() / epistemic.mean()
    report("known noise, epistemic variance outside / inside", rise)


def chain_on_faces(X, identity, new):
    chain = make_pipeline(
        MDSProjector(32, random_state=0),
        UncertaintyStudent(random_state=0),
        GaussianCapacityEstimator(),
    ).fit(X[~new], identity[~new])
    for name, rows in [("fitted", ~new), ("held-out", new)]:
        full, plain = (
            bound(chain[:n].transform(X[rows]), identity[rows]) for n in (2, 1)
        )
        report(
            f"chain, {name} identities, log10 gap to no student",
            abs(full - plain),
            detail=f"{full:.2f} against {plain:.2f}",
        )
    report("chain, held-out score", chain.score(X[new], identity[new]))
    plain = make_pipeline(chain[0], GaussianCapacityEstimator())
    plain.fit(X[~new], identity[~new])
    report("chain, the same without the student", plain.score(X[new], identity[new]))


def chain_with_a_giant_identity():
    for name, first in [("student", None), ("chain", MDSProjector(12, random_state=0))]:
        student = UncertaintyStudent(random_state=0)
        model, gaps = make_pipeline(first, student, GaussianCapacityEstimator()), []
        for seed in range(5):
            sizes = [4] * 300 + [1200]
            people = make_identities(301, sizes, 16, noise=0.5, random_state=seed)
            bounds = [
                model.fit(people.data[rows], people.target[rows])[-1].log10_capacity_
                for rows in (people.target < 300, slice(None))
            ]
            gaps.append(np.ptp(bounds))
        report(f"{name}, one identity with half the rows, largest log10 gap", max(gaps))


def chain_on_known_covariances(n_rows, d=32):
    people = make_identities(2000, n_rows, d, noise_correlation=0.7, random_state=0)
    within = people.within_covariance
    volume = np.linalg.det(people.between_covariance + within) / np.linalg.det(within)
    truth = np.log10(volume * (chi2.ppf(0.99, d) / chi2.isf(0.01, d)) ** d) / 2
    stated = UncertaintyStudent(random_state=0).fit_transform(
        people.data, people.target
    )
    report(
        f"student and estimator, {n_rows} rows an identity, log10 error",
        abs(bound(stated, people.target) - truth),
        detail=f"truth {truth:.2f}",
    )


def chain_under_search():
    people = make_identities(500, 4, 40, n_informative=8, random_state=0)
    search = GridSearchCV(
        make_pipeline(
            PCA(), UncertaintyStudent(random_state=0), GaussianCapacityEstimator()
        ),
        {"pca__n_components": [2, 4, 8, 16, 24, 40]},
        cv=GroupKFold(3),
    ).fit(people.data, people.target, groups=people.target)
    picked = search.best_params_["pca__n_components"]
    report("search, dimensions picked with 8 informative", picked)


if __name__ == "__main__":
    lfw = load_npz("lfw_dlib")
    X, identity = lfw["X"], lfw["identity"]
    new = identity % 5 == 0
    parts = sys.argv[1:] or ["projector", "student", "chain", "images"]
    if "projector" in parts:
        projector("LFW", X, identity, (2, 8, 16, 32, 64))
        verses = load_npz("verses")
        rows = verses["identity"] < 3000
        projector(
            "verses", verses["X"][rows] / 1, verses["identity"][rows], (8, 32, 64)
        )
    if "student" in parts:
        student_from_identities(X, identity, new)
        student_on_known_noise()
    if "chain" in parts:
        chain_on_faces(X, identity, new)
        for n_rows in (2, 8):
            chain_on_known_covariances(n_rows)
        chain_with_a_giant_identity()
        chain_under_search()
    if "images" in parts:
        student_from_images(load_npz("lfw_thumbnails")["images"], X, identity, new)
