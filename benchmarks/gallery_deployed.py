"""Roles, occasions, wrong labels, scores and subgroups against brute-force counts.

Run with SKLEARN_LLD_DATA naming the folder that holds lfw_dlib.npz and verses.npz.
Words on the command line choose among: roles, video, labels, scores, subgroups, bits,
thresholds, lone.
"""

import sys
import warnings

import numpy as np
from gallery_accuracy import Population, load
from measure import report
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import (
    audit_identities,
    identification_curve,
    max_gallery_size,
)
from sklearn_lld.datasets import make_identities


def draw(X, y, n_identities, seed):
    chosen = np.random.default_rng(seed).choice(np.unique(y), n_identities, False)
    return X[np.isin(y, chosen)].astype(float), y[np.isin(y, chosen)]


def warns(word, function, *args, **options):
    """Whether the call warns with `word` in its message."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **options)
    return any(word in str(warning.message) for warning in caught)


def roles():
    X, y = load("verses")
    enrolled = np.arange(2000) % 2 == 0
    rows, names = draw(X, y, 1000, 0)
    options = {"enrolled": enrolled, "fpir": 0.05}
    size, *ends = max_gallery_size(rows, names, 0.8, return_interval=True, **options)
    report("1,000 verses, size at accuracy 0.8", size, detail=f"(interval {ends})")
    distances = euclidean_distances(rows[~enrolled], rows[enrolled])
    mates = distances.diagonal().copy()
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    count = np.mean((mates < nearest) & (mates <= np.quantile(nearest, 0.05)))
    curve = identification_curve(rows, names, 1000, **options)
    report("accuracy at 1,000", curve.accuracy[0], detail=f"(count {count:.3f})")

    population = Population(X, y, first_enrolled=True)
    population.predict("verses with roles", 256, None, range(100), n_resamples=59)
    population.predict("verses with roles", 1000, 0.1, range(20))


def video():
    faces, people = load("lfw_dlib")
    for seed in range(3):
        X, y = draw(faces, people, 400, seed)
        rows = np.concatenate([np.flatnonzero(y == name)[:2] for name in np.unique(y)])
        X, y = X[rows], y[rows]
        noise = (X[::2] - X[1::2]) / np.sqrt(2 * 400)
        frames = np.random.default_rng(seed).normal(size=(4000, 400)) @ noise / 5
        frames += X.repeat(5, axis=0)
        data, occasions = (frames, y.repeat(5)), np.arange(4000) // 5
        size = max_gallery_size(*data, occasions=occasions)
        detail = (
            f"(photos alone {max_gallery_size(X, y)}; warned without occasions: "
            f"{warns('occasions', max_gallery_size, *data)})"
        )
        report("frames with occasions, size", size, detail=detail)
        model = GaussianCapacityEstimator()
        detail = f"(photos alone {model.fit(X, y).log10_capacity_:.2f})"
        bound = model.fit(*data, occasions=occasions).log10_capacity_
        report("frames with occasions, log10 bound", bound, detail=detail)


def labels():
    faces, people = load("lfw_dlib")
    figures = []
    for seed in range(40):
        (X, y), rng = draw(faces, people, 500, seed), np.random.default_rng(seed)
        wrong, spoilt = rng.choice(len(y), len(y) // 100, False), y.copy()
        spoilt[wrong] = [rng.choice(np.setdiff1d(y, y[row])) for row in wrong]
        flagged = np.isin(np.arange(len(y)), audit_identities(X, spoilt).suspect_rows)
        warned = [
            warns("audit_identities", max_gallery_size, X, names, fpir=0.01)
            for names in (spoilt, y)
        ]
        figures.append(
            [flagged[wrong].mean(), np.delete(flagged, wrong).mean(), *warned]
        )
    names = "wrong found", "others flagged", "warned", "warned on clean rows"
    for name, values in zip(names, np.transpose(figures), strict=True):
        detail = f"(from {values.min():.3f} to {values.max():.3f} in 40 draws)"
        report(f"1% wrong labels, share {name}", values.mean(), detail=detail)


def scores():
    X, y = draw(*load("lfw_dlib"), 300, 0)
    enrolled = np.diff(y, prepend=-1) != 0
    for given in (None, enrolled):
        A, B = (X, X) if given is None else (X[~given], X[given])
        for rows, metric in [
            (X, "euclidean"),
            (cdist(A, B), "precomputed"),
            (X, "cosine"),
            (1 - cdist(A, B, "cosine"), "precomputed_similarity"),
        ]:
            size = max_gallery_size(
                rows, y, 0.8, fpir=0.1, enrolled=given, metric=metric
            )
            report(
                f"size from {rows.shape} {metric}", size, detail=f"({size.threshold})"
            )


def subgroups():
    X, y = load("lfw_dlib")
    y = np.unique(y, return_inverse=True)[1]
    centers = np.array([X[y == name].mean(axis=0) for name in range(1667)])
    cluster = KMeans(4, n_init=3, random_state=0).fit_predict(centers)
    curve = identification_curve(X, y, 1667, fpir=0.01, subgroups=cluster[y])
    population = Population(X, y)
    let_in = (population.strangers <= curve.thresholds).reshape(-1, 1667)
    for name, rates in curve.by_subgroup.items():
        detail = (
            f"(interval {rates.fpir_interval[0].round(4)}, "
            f"count {let_in[:, cluster == name].mean():.4f})"
        )
        report(f"FPIR of cluster {name}", rates.fpir[0], detail=detail)


def bits():
    people = make_identities(3000, 4, 256, noise=1, random_state=0)
    codes = people.data > 0
    options = {"fpir": 0.05, "metric": "hamming", "n_templates": 3}
    curve = identification_curve(codes[:2000], people.target[:2000], 500, **options)
    others = codes[2000:].reshape(-1, 4, 256)
    nearest = cdist(others[500:, 3], others[:500, :3].sum(axis=1) > 1, "hamming").min(1)
    detail = f"(interval {curve.fpir_interval[0].round(3)})"
    real = np.mean(nearest <= curve.thresholds)
    report("real FPIR of majority bits, for 0.05", real, detail=detail)


def thresholds():
    population = Population(*load("lfw_dlib"))
    for fpir in (0.1, 0.01):
        population.predict("LFW", 200, fpir, range(40), n_resamples=99)


def lone():
    X, y = load("lfw_dlib")
    population, errors = Population(X, y), []
    first = np.diff(y, prepend=-1) != 0
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(np.unique(y))
        few = np.isin(y, order[:100])
        errors.append(
            [
                identification_curve(
                    X[rows], y[rows], 1667, fpir=0.1, n_resamples=1
                ).accuracy
                - population.accuracy(0.1)
                for rows in (few, few | (first & np.isin(y, order[:800])))
            ]
        )
    without, added = np.abs(errors).mean(axis=0).ravel()
    detail = f"({without:.3f} without them)"
    report("100 people and 700 with one row, error at FPIR 0.1", added, detail=detail)


if __name__ == "__main__":
    for part in (roles, video, labels, scores, subgroups, bits, thresholds, lone):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
