"""Quality of the capacity bound and of the gallery-size extrapolation.

Run with SKLEARN_LLD_DATA naming the folder that holds lfw_dlib.npz.
"""

import numpy as np
from measure import load_npz, report
from scipy.stats import hypergeom, ortho_group
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve, max_gallery_size
from sklearn_lld.datasets import make_identities

N_DRAWS = 20


def fit(X, y, **params):
    return GaussianCapacityEstimator(**params).fit(X, y)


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
            at_most=0.1,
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
        report(f"paper's ratios at d={d}, worst relative error", worst, at_most=0.03)


def invariance(X, y):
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
        report(f"LFW held out, change under {name}", change, at_most=1e-4)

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
        grid = GridSearchCV(
            make_pipeline(PCA(), GaussianCapacityEstimator()),
            {"pca__n_components": [2, 4, 6, 8, 10, 16, 24, 40]},
            cv=GroupKFold(5),
        ).fit(people.data, people.target, groups=people.target)
        picks.append(grid.best_params_["pca__n_components"])
    report(
        f"searches of {N_DRAWS} that pick 8 or 10 dimensions, with 8 of 40 informative",
        np.isin(picks, [8, 10]).sum(),
        at_least=N_DRAWS,
        detail=f"({picks.count(8)} pick 8)",
    )


def extrapolations(X, y, sizes, truth, seeds=range(N_DRAWS)):
    """Errors, hits and widths, each (n_seeds, n_sizes), from 200 random identities."""
    curves = []
    for seed in seeds:
        chosen = np.random.default_rng(seed).choice(np.unique(y), 200, replace=False)
        rows = np.isin(y, chosen)
        curve = identification_curve(X[rows], y[rows], sizes)
        curves.append([curve.accuracy, curve.lower, curve.upper])
    accuracy, lower, upper = np.swapaxes(curves, 0, 1)
    return accuracy - truth, (lower <= truth) & (upper >= truth), upper - lower


def faces(X, y):
    truth = identification_curve(X, y, 1667).accuracy[0]
    report("LFW, accuracy at 1,667, exact over all galleries", truth)
    errors, hits, widths = extrapolations(X, y, 1667, truth)
    report(
        "LFW, 200 to 1,667, mean absolute error",
        np.abs(errors).mean(),
        at_most=0.015,
        detail=f"(bias {errors.mean():+.3f})",
    )
    report(
        f"LFW, 200 to 1,667, intervals of {N_DRAWS} that hold the truth",
        hits.sum(),
        at_least=16,
        detail=f"(mean width {widths.mean():.3f})",
    )
    errors, hits, _ = extrapolations(X, y, 1667, truth, range(N_DRAWS, N_DRAWS + 100))
    report(
        "LFW, the same on 100 further draws, mean absolute error",
        np.abs(errors).mean(),
        at_most=0.015,
        detail=f"(bias {errors.mean():+.3f}, held in {hits.sum()})",
    )
    size, lower, upper = max_gallery_size(X, y, 0.95, return_interval=True)
    report("LFW, largest gallery at 95%", size, detail=f"({lower} to {upper})")


def simulated_accuracy(crowd, sizes):
    """Accuracy by brute force: one gallery of everyone, and its random subsets."""
    gallery, probes = crowd[::4], crowd[1::4]
    offsets = np.vecdot(gallery, gallery) / 2
    rivals = []
    for rows in np.array_split(np.arange(len(probes)), 100):
        scores = probes[rows] @ gallery.T - offsets
        mates = scores[np.arange(len(rows)), rows]
        rivals.extend((scores >= mates[:, None]).sum(axis=1) - 1)
    values, counts = np.unique(rivals, return_counts=True)
    chances = hypergeom.pmf(0, len(gallery) - 1, values[:, None], np.subtract(sizes, 1))
    return counts @ chances / len(probes)


def populations():
    """Yield names and rows of populations of 20,000 identities with 4 rows each."""

    def draw(d, **shape):
        return make_identities(20_000, 4, d, random_state=1, **shape)

    yield "Gaussian 4-d", draw(4, noise=0.06).data
    yield "Gaussian 16-d", draw(16, noise=0.4).data
    yield "Gaussian 64-d", draw(64, noise=0.8).data
    yield "t(3) noise 32-d", draw(32, noise=0.6, tail_dof=3).data
    yield "correlated t(5) noise 32-d", draw(32, tail_dof=5, noise_correlation=0.7).data

    rng = np.random.default_rng(1)
    people = draw(24, noise=0.4)
    noise = people.data - people.centers[people.target]
    centers = people.centers * np.sqrt(3 / rng.chisquare(5, (20_000, 1)))
    yield "t(5) centres 24-d", centers[people.target] + noise
    centers = people.centers + rng.choice(rng.normal(0, 2, (6, 24)), 20_000)
    yield "six clusters 24-d", centers[people.target] + 1.5 * noise
    yield "32-bit codes", np.sign(draw(32, noise=0.3).data)


def generated():
    sizes = [2000, 20_000]
    for name, crowd in populations():
        truth = simulated_accuracy(crowd, sizes)
        y = np.arange(len(crowd)) // 4
        errors, hits, widths = extrapolations(crowd, y, sizes, truth)
        for i, size in enumerate(sizes):
            report(
                f"{name}, 200 to {size}, mean absolute error",
                np.abs(errors[:, i]).mean(),
                detail=f"(truth {truth[i]:.3f}, bias {errors[:, i].mean():+.3f}, held "
                f"in {hits[:, i].sum()} of {N_DRAWS}, width {widths[:, i].mean():.3f})",
            )


if __name__ == "__main__":
    lfw = load_npz("lfw_dlib")
    held_out = lfw["identity"] % 5 == 0
    closed_form()
    small_samples()
    paper_ratios()
    invariance(lfw["X"][held_out], lfw["identity"][held_out])
    search()
    faces(lfw["X"], lfw["identity"])
    generated()
