"""Quality of the capacity bound and of its matcher.

Run with SKLEARN_LLD_DATA naming the folder that holds lfw_dlib.npz and verses.npz.
Arguments name the parts to run; the default is all.
"""

import sys

import numpy as np
from measure import load_npz, report
from scipy.stats import ortho_group
from sklearn.decomposition import PCA
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator, UncertaintyStudent
from sklearn_lld.datasets import make_identities

N_DRAWS = 20


def fit(X, y, **params):
    return GaussianCapacityEstimator(**params).fit(X, y)


def load(stem):
    data = load_npz(stem)
    return data["X"], data["identity"]


def search_dimensions(X, y, dimensions):
    return GridSearchCV(
        make_pipeline(PCA(), GaussianCapacityEstimator()),
        {"pca__n_components": dimensions},
        cv=GroupKFold(5),
    ).fit(X, y, groups=y)


def true_bound(people):
    """The bound at the default rates, where the two radii are equal."""
    within = people.within_covariance
    ratio = np.linalg.solve(within, people.between_covariance + within)
    return np.linalg.slogdet(ratio)[1] / np.log(100)


def closed_form():
    for n_identities, rows, d in [(5000, 2, 16), (5000, 8, 16), (20_000, 2, 64)]:
        errors = []
        for seed in range(N_DRAWS):
            people = make_identities(
                n_identities, rows, d, noise_correlation=0.6, random_state=seed
            )
            bound = fit(people.data, people.target).log10_capacity_
            errors.append(abs(bound - true_bound(people)))
        report(
            f"closed form, {n_identities} x {rows} rows in {d}-d, worst error in log10",
            max(errors),
        )


def small_samples():
    for tail_dof in (None, 5):
        errors, naive, covered = [], [], []
        for seed in range(100):
            people = make_identities(200, 2, 32, tail_dof=tail_dof, random_state=seed)
            model = fit(people.data, people.target, n_resamples=20, random_state=0)
            truth = true_bound(people)
            errors.append(model.log10_capacity_ - truth)
            lower, upper = model.log10_capacity_interval()
            covered.append(lower <= truth <= upper)
            people.between_covariance = model.between_covariance_
            people.within_covariance = model.within_covariance_
            naive.append(true_bound(people) - truth)
        name = f"200 x 2 rows in 32-d, tail_dof={tail_dof}"
        detail = f"(sd {np.std(errors):.2f}; plain determinants {np.mean(naive):.2f})"
        report(f"{name}, bias in log10", np.mean(errors), detail=detail)
        report(f"{name}, coverage of the 90% interval", np.mean(covered))


def paper_ratios():
    for d, figures in [(32, [2.7e4, 2.2e3, 16]), (48, [8.4e4, 3.6e3, 6])]:
        people = make_identities(500, 3, d, random_state=0)
        bounds = fit(people.data, people.target).log10_capacity([1e-2, 1e-3, 1e-6])
        ratios = 10**bounds / figures
        worst = np.abs(ratios / ratios[0] - 1).max()
        report(f"paper's ratios at d={d}, worst relative error", worst)


def invariance():
    X, y = load("lfw_dlib")
    X, y = X[y % 5 == 0], y[y % 5 == 0]
    rng = np.random.default_rng(0)
    plain = fit(X, y)
    report("LFW held out, raw 128-d, log10 capacity", plain.log10_capacity_)
    changes = {
        "a random linear map": X @ rng.standard_normal((128, 128)),
        "duplicated and constant columns": np.c_[X, X[:, :9], np.ones(len(X))],
        "a rotation into 2,048-d": X @ ortho_group.rvs(2048, random_state=0)[:128],
    }
    for name, changed in changes.items():
        change = abs(fit(changed, y).log10_capacity_ - plain.log10_capacity_)
        report(f"LFW held out, change under {name}", change)

    people = make_identities(4000, 3, 2048, random_state=0)
    report(
        "4000 x 3 rows in 2,048-d, log10 capacity",
        fit(people.data, people.target).log10_capacity_,
        detail=f"(truth {true_bound(people):.1f})",
    )


def search():
    picks = []
    for seed in range(N_DRAWS):
        people = make_identities(200, 4, 40, n_informative=8, random_state=seed)
        grid = search_dimensions(
            people.data, people.target, [2, 4, 6, 8, 10, 16, 24, 40]
        )
        picks.append(grid.best_params_["pca__n_components"])
    report(
        f"searches of {N_DRAWS} that pick 8 or 10 dimensions, with 8 of 40 informative",
        np.isin(picks, [8, 10]).sum(),
        detail=f"({picks.count(8)} pick 8)",
    )


def best_monotone_score(model, X, y):
    """1 - Cllr under the increasing map that best fits these very pairs."""
    same = y[:, None] == y
    kept = np.triu(same | (np.random.default_rng(0).random(same.shape) < 0.02), 1)
    ratios, same = model.score_matrix(X, X)[kept], same[kept]
    weights = 0.5 / np.bincount(same)[same.astype(int)]
    chances = IsotonicRegression().fit_transform(ratios, same, sample_weight=weights)
    return 1 + weights @ np.log2(np.where(same, chances, 1 - chances))


def matcher():
    X, y = load("lfw_dlib")
    dimensions = [16, 24, 48, 64, 96]
    grid = search_dimensions(X, y, dimensions)
    for d, score in zip(dimensions, grid.cv_results_["mean_test_score"], strict=True):
        report(f"LFW, {d} PCA dimensions, score over five folds", score)

    V, verse = load("verses")
    for name, rows, ids, train, test in [
        ("LFW", X, y, y % 5 > 0, y % 5 == 0),
        ("verses", V, verse, verse < 3000, (verse >= 3000) & (verse < 6000)),
    ]:
        model = fit(rows[train], ids[train])
        best = best_monotone_score(model, rows[test], ids[test])
        report(
            f"{name}, score on new identities",
            model.score(rows[test], ids[test]),
            detail=f"(best monotone map {best:.4f})",
        )


def variances():
    def compare(name, X, y, new, ids):
        blind = 1 - fit(X[..., 0], y).score(new[..., 0], ids)
        cllr = 1 - fit(X, y).score(new, ids)
        report(f"{name}, Cllr", cllr, detail=f"(without variances {blind:.4f})")

    def draw(rng, n_variances):
        y = np.arange(4000) // 4
        noise = rng.choice([0.05, 1.5], (4000, n_variances)) * np.ones(16)
        X = rng.normal(rng.standard_normal((1000, 16))[y], np.sqrt(noise))
        return np.stack([X, noise], axis=-1), y

    rng = np.random.default_rng(0)
    for name, n in [("row", 1), ("value", 16)]:
        compare(f"a true variance for each {name}", *draw(rng, n), *draw(rng, n))

    X, y = load("lfw_dlib")
    new = y % 5 == 0
    for d in (32, 64):
        chain = make_pipeline(PCA(d), UncertaintyStudent(random_state=0))
        Z = chain.fit(X[~new], y[~new]).transform(X)
        compare(
            f"LFW, {d}-d, the student's variances", Z[~new], y[~new], Z[new], y[new]
        )


def dirty_rows():
    people = make_identities(300, 4, 16, noise=0.5, random_state=0)
    X, y = people.data, people.target
    stamps = 1.7e18 + np.random.default_rng(0).uniform(0, 3e16, len(X))
    faces, names = load("lfw_dlib")
    for name, data in {
        "300 x 4 rows in 16-d": (X, y),
        "... with every second row copied": (np.r_[X, X[::2]], np.r_[y, y[::2]]),
        "... with time stamps in nanoseconds": (np.c_[X, stamps], y),
        "LFW in float32": (faces, names),
        "LFW in float16": (faces.astype(np.float16), names),
    }.items():
        report(f"{name}, log10 capacity", fit(*data).log10_capacity_)

    for tail_dof in (3, 5):
        refused = 0
        for seed in range(200):
            people = make_identities(300, 4, 16, tail_dof=tail_dof, random_state=seed)
            try:
                fit(people.data, people.target)
            except ValueError:
                refused += 1
        report(f"sound samples with tail_dof={tail_dof}, refused of 200", refused)


PARTS = [
    closed_form,
    small_samples,
    paper_ratios,
    invariance,
    search,
    matcher,
    variances,
    dirty_rows,
]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
