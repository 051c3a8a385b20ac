"""Accuracy of the label distribution regressors on real data."""

import numpy as np
from measure import load_npz, report
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV
from sklearn_lld.datasets import fetch_fgnet
from sklearn_lld.metrics import kl_divergence, mae_by_range

PAPER_BY_DECADE = [2.83, 5.21, 6.60, 11.62, 12.57, 21.73, 24.00]
FIVE_FOLDS = KFold(5, shuffle=True, random_state=0)


def held_out_ages(model, faces):
    return cross_val_predict(
        model,
        faces.data,
        faces.target,
        groups=faces.groups,
        cv=LeaveOneGroupOut(),
        n_jobs=-1,
    )


def paper(faces):
    for name, width, published in [
        ("Gaussian σ=1", {"sigma": 1}, 5.77),
        ("triangle l=3", {"l": 3}, 5.90),
        ("single", {"distribution": "single"}, 6.27),
    ]:
        model = IISLLDRegressor(
            solver="iis", decision="mode", fit_intercept=False, **width
        )
        mae = np.abs(held_out_ages(model, faces) - faces.target).mean()
        report(f"IIS, {name}", mae, detail=f"published: {published}")


def defaults(faces):
    for params in [{}, {"smoothness_axis": "quantiles"}, {"balance": 0.5}]:
        model = IISLLDRegressor(**params)
        ages = held_out_ages(model, faces)
        report(model, np.abs(ages - faces.target).mean())
    decades = mae_by_range(faces.target, ages)
    for lower, mae, bar in zip(
        decades.lower, decades.mae, PAPER_BY_DECADE, strict=True
    ):
        report(f"  ages from {lower:g}", mae, detail=f"published: {bar}")


def nested(faces):
    X, y, groups = faces.data, faces.target, faces.groups
    results = cross_validate(
        IISLLDRegressorCV(),
        X,
        y,
        groups=groups,
        params={"groups": groups},
        cv=LeaveOneGroupOut(),
        scoring="neg_mean_absolute_error",
        return_estimator=True,
        return_indices=True,
        n_jobs=-1,
    )
    tests = results["indices"]["test"]
    mae = -np.average(results["test_score"], weights=list(map(len, tests)))
    report("IISLLDRegressorCV(), nested", mae)
    intervals = np.empty((len(y), 2))
    for model, test in zip(results["estimator"], tests, strict=True):
        intervals[test] = model.predict_interval(X[test], 0.9)
    lower, upper = intervals.T
    covered = np.mean((lower <= y) & (y <= upper))
    report("  90% intervals, coverage", covered)
    report("  90% intervals, mean width", np.mean(upper - lower))


def uncertain(faces):
    ages, rng = faces.target, np.random.default_rng(0)
    edges = np.array([0, 3, 7, 13, 20, 30, 45, 70])
    band = np.searchsorted(edges, ages, "right")
    ranges = np.c_[edges[band - 1], edges[band] - 1]
    std = rng.choice([1, 12], len(ages))
    estimates = np.c_[rng.normal(ages, std), std]
    ratings = rng.normal(ages[:, None], [1.5, 3, 10, 14])
    missing = rng.random(ratings.shape) < 0.3
    ratings[missing & ~missing.all(axis=1, keepdims=True)] = np.nan

    def mae(y, **params):
        options = {"groups": faces.groups, "cv": GroupKFold(10)}
        found = cross_val_predict(IISLLDRegressor(**params), faces.data, y, **options)
        return np.abs(found - ages).mean()

    report("Exact ages", mae(ages))
    for name, y, plain in [
        ("range", ranges, ranges.mean(axis=1)),
        ("mean_std", estimates, estimates[:, 0]),
        ("ratings", ratings, np.nanmean(ratings, axis=1)),
    ]:
        report(name, mae(y, target_type=name), detail=f"plain labels: {mae(plain):.4g}")


def other_scalars():
    abalone = load_npz("abalone")
    for name, (X, y) in {
        "abalone": (abalone["X"], abalone["y"]),
        "diabetes": load_diabetes(return_X_y=True),
    }.items():

        def mae(model, X=X, y=y):
            pipeline = make_pipeline(StandardScaler(), model)
            return np.abs(cross_val_predict(pipeline, X, y, cv=FIVE_FOLDS) - y).mean()

        ridge = mae(RidgeCV())
        for model in [IISLLDRegressor(), IISLLDRegressorCV()]:
            report(f"{name}, {model}", mae(model), detail=f"RidgeCV: {ridge:.4g}")


def ready_made():
    for name in ["SJAFFE", "SBU_3DFE", "Yeast_alpha", "Movie"]:
        data = load_npz(f"ldl_{name}")

        def kl(X=data["X"], D=data["D"], **params):
            model = IISLLDRegressor(**params)
            return kl_divergence(D, cross_val_predict(model, X, D, cv=FIVE_FOLDS))

        alphas = data["X"].var(axis=0).sum() * np.logspace(-7, 0, 15)
        auto, best = kl(), min(kl(alpha=alpha, smoothness=0) for alpha in alphas)
        detail = f"KL {auto:.4g} against {best:.4g}"
        report(f"{name}, auto over best alpha", auto / best, detail=detail)


if __name__ == "__main__":
    fgnet = fetch_fgnet()
    paper(fgnet)
    defaults(fgnet)
    nested(fgnet)
    uncertain(fgnet)
    other_scalars()
    ready_made()
