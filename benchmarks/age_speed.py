"""Speed of the label distribution regressors, as ratios to peers in the same run."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import decaying_ages, peak_bytes, report, seconds
from scipy import sparse
from scipy.optimize import minimize
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from threadpoolctl import threadpool_limits

from sklearn_lld import IISLLDRegressor, IISLLDRegressorCV, LabelDistributionTransformer
from sklearn_lld.datasets import fetch_fgnet, make_ageing

os.environ["KERAS_BACKEND"] = "torch"
GRID = {"sigmas": [1, 2, 3, 4], "ls": [2, 3, 4, 5]}


def compare(name, peer_seconds, our_seconds):
    detail = f"{peer_seconds:.3g} s against {our_seconds:.3g} s"
    report(name, peer_seconds / our_seconds, detail=detail)


def fastest(run, **options):
    """A peer's time at whichever number of BLAS threads suits it."""
    with threadpool_limits(1):
        single = seconds(run, **options)
    return min(single, seconds(run, **options))


def pyldl():
    from pyldl.algorithms import SA_BFGS, SA_IIS

    faces = fetch_fgnet()
    X, y = faces.data, faces.target
    P = LabelDistributionTransformer().fit_transform(y)
    ours = IISLLDRegressor(solver="iis", fit_intercept=False)
    steps = 3
    compare(
        "IIS step, times faster than SA_IIS",
        seconds(lambda: SA_IIS().fit(X, P, max_iterations=steps), 1) / steps,
        seconds(lambda: ours.fit(X, y)) / 100,
    )
    compare(
        "Default fit, times faster than SA_BFGS",
        fastest(lambda: SA_BFGS().fit(X, P)),
        seconds(lambda: IISLLDRegressor().fit(X, y), 20),
    )


def against_scipy(name, X, y):
    """Time both solvers to within 1e-4 of the optimum of one objective."""
    tuned = IISLLDRegressor().fit(X, y)
    X = X / tuned.feature_scale_
    alpha, smoothness = tuned.alpha_, tuned.smoothness_
    P = LabelDistributionTransformer().fit_transform(y).T.copy()
    # Scaled so that the intercept takes the same penalty as the other weights.
    constant = np.sqrt(1e3 * X.var(axis=0).sum())
    Z = np.c_[X - X.mean(axis=0), np.full(len(X), constant)]
    bends = np.diff(np.eye(len(P)), 2, axis=0)
    roughness, modes = np.linalg.eigh(bends.T @ bends)
    penalty = alpha * (1 + smoothness * roughness.clip(0))[:, None]
    observed = modes.T @ P @ Z / len(Z)
    # Without this diagonal scaling the peer takes many times longer.
    units = (np.mean(Z**2, axis=0) / len(P) + penalty) ** -0.5

    def objective(flat):
        theta = flat.reshape(units.shape) * units
        p = modes @ theta @ Z.T
        peak = p.max(axis=0)
        np.exp(np.subtract(p, peak, out=p), out=p)
        total = p.sum(axis=0)
        p /= total * len(Z)
        gradient = penalty * theta
        loss = np.mean(peak + np.log(total)) + np.vdot(theta, gradient / 2 - observed)
        return loss, ((modes.T @ (p @ Z) - observed + gradient) * units).ravel()

    def fit(tol):
        return IISLLDRegressor(alpha=alpha, smoothness=smoothness, tol=tol).fit(X, y)

    def loss_of(model):
        intercept = (model.intercept_ + model.coef_ @ X.mean(axis=0)) / constant
        return objective((modes.T @ np.c_[model.coef_, intercept] / units).ravel())[0]

    goal = loss_of(fit(1e-10)) + 1e-4

    def stop(intermediate_result):
        if intermediate_result.fun <= goal:
            raise StopIteration

    def peer():
        options = {"maxiter": 10**5, "maxfun": 10**5, "ftol": 0, "gtol": 0}
        start = np.zeros(observed.size)
        result = minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            callback=stop,
            options=options,
        )
        assert result.fun <= goal

    # The peer is stopped as soon as it gets there, so ours gets no tighter a tolerance.
    tol = next(tol for tol in [1e-4, 3e-5, 1e-5] if loss_of(fit(tol)) <= goal)
    compare(
        f"{name}, fixed penalties, times faster than L-BFGS-B",
        fastest(peer),
        seconds(lambda: fit(tol), 20),
    )


def scipy():
    faces = fetch_fgnet()
    against_scipy("FG-NET", faces.data, faces.target)
    against_scipy("50,000 x 256", *decaying_ages(50_000, 256))


def search():
    from pyldl.algorithms import SA_BFGS

    faces = fetch_fgnet()
    X, y, groups, cv = faces.data, faces.target, faces.groups, LeaveOneGroupOut()
    widths = [{"sigma": s} for s in GRID["sigmas"]] + [{"l": l} for l in GRID["ls"]]

    def peer_sample():
        for fold, width in enumerate(widths):
            train = groups != 10 * fold
            P = LabelDistributionTransformer(**width).fit_transform(y[train])
            SA_BFGS().fit(X[train], P).predict(X[~train])

    peer = fastest(peer_sample, repeats=1) * cv.get_n_splits(groups=groups)
    ours, times = IISLLDRegressorCV(**GRID, cv=cv), {}
    for n_jobs in [1, 2]:
        # Starts the workers.
        IISLLDRegressorCV(n_jobs=n_jobs).fit(X, y, groups=groups)
        ours.set_params(n_jobs=n_jobs)
        times[n_jobs] = seconds(lambda: ours.fit(X, y, groups=groups), budget=5)
        name = f"Search, n_jobs={n_jobs}, times faster than a serial one over SA_BFGS"
        compare(name, peer, times[n_jobs])
    cold = GridSearchCV(
        IISLLDRegressor(),
        [{"sigma": GRID["sigmas"]}, {"l": GRID["ls"]}],
        scoring="neg_mean_absolute_error",
        cv=cv,
    )
    compare(
        "Search, n_jobs=1, times faster than GridSearchCV",
        seconds(lambda: cold.fit(X, y, groups=groups), 1),
        times[1],
    )
    sizes = np.bincount(groups)
    folds = [cold.cv_results_[f"split{k}_test_score"] for k in range(len(sizes))]
    gaps = (
        np.average(folds, axis=0, weights=sizes) - ours.cv_results_["mean_test_score"]
    )
    report("Search, largest MAE gap to cold fits", np.abs(gaps).max())


def hashed_text():
    """5,000 texts of 20 words in 2²⁰ columns, and ages that follow the words."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, (5000, 20)) % 50_000
    ages = np.round(35 + 3 * rng.standard_normal(50_000)[words].sum(axis=1)).clip(0, 69)
    texts = (" ".join(f"w{i}" for i in row) for row in words)
    return HashingVectorizer().transform(texts), ages


def large_search():
    """Searches over eight widths, against one default fit on the same rows."""
    for name, (X, y), n_groups in [
        ("20,000 x 256", decaying_ages(20_000, 256), 2000),
        ("5,000 hashed texts", hashed_text(), 100),
    ]:
        groups = np.arange(len(y)) * n_groups // len(y)
        one = partial(IISLLDRegressor().fit, X, y)
        one_time, one_peak = seconds(one), peak_bytes(one)
        for n_folds, cv in [(5, 5), (n_groups, LeaveOneGroupOut())]:
            fit = partial(IISLLDRegressorCV(**GRID, cv=cv).fit, X, y, groups=groups)
            title = f"Search on {name}, {n_folds} folds"
            compare(f"{title}, time over one fit's", seconds(fit, 1), one_time)
            peak = peak_bytes(fit)
            detail = f"{peak / 1e6:.0f} MB"
            report(f"{title}, memory over one fit's", peak / one_peak, detail=detail)


def large():
    with tempfile.TemporaryDirectory() as folder:
        X, y = decaying_ages(1_000_000, 256, np.float32)
        np.save(Path(folder, "X.npy"), X)
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        peak = peak_bytes(lambda: IISLLDRegressor().fit(X, y))
        report("1,000,000 x 256, memory over X's", peak / X.nbytes)
        compare(
            "1,000,000 x 256, time over that of a quarter of the rows",
            seconds(lambda: IISLLDRegressor().fit(X, y), 1),
            seconds(lambda: IISLLDRegressor().fit(X[:250_000], y[:250_000]), 1),
        )
    rng = np.random.default_rng(0)
    text = sparse.random_array((20_000, 100_000), density=5e-4, format="csr", rng=rng)
    score = text @ rng.standard_normal(100_000)
    for name, (X, y) in {
        "Sparse 20,000 x 100,000": (text, np.round(2 * score).clip(-15, 15)),
        "Dense 500 x 20,000": decaying_ages(500, 20_000),
    }.items():

        def fit(X=X, y=y):
            return IISLLDRegressor().fit(X, y)

        peak, took = peak_bytes(fit), seconds(fit, 1)
        report(
            f"{name}, memory over a d x d matrix's",
            peak / (8 * X.shape[1] ** 2),
            detail=f"{peak / 1e6:.0f} MB, {took:.3g} s",
        )


def growth():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((3000, 10)), 3 * rng.standard_normal(3000)
    compare(
        "Search on noiseless labels, time over that on noisy ones",
        seconds(lambda: IISLLDRegressorCV().fit(X, 10 * X[:, 0])),
        seconds(lambda: IISLLDRegressorCV().fit(X, 10 * X[:, 0] + noise)),
    )
    y = 40 + 10 * X[:, 0] + noise

    def with_labels(n):
        model = IISLLDRegressor(labels=np.linspace(y.min(), y.max(), n))
        return seconds(lambda: model.fit(X[:, :5], y))

    for n in [700, 2800]:
        compare(f"{n} labels, time over that of 70", with_labels(n), with_labels(70))

    X, ages = hashed_text()
    used = X[:, np.unique(X.indices)]
    hashed, compact = (partial(IISLLDRegressor().fit, Z, ages) for Z in (X, used))
    compare(
        "Hashed text, time over that of the columns in use",
        seconds(hashed),
        seconds(compact),
    )
    peak = peak_bytes(hashed)
    report("... and memory", peak / peak_bytes(compact), detail=f"{peak / 1e6:.0f} MB")


def small():
    faces = make_ageing(10, 10, 5, random_state=0)
    X = faces.data
    for name, y in [
        ("ages", faces.target),
        ("5 levels", faces.target.clip(0, 39) // 8),
    ]:
        ours, peer = IISLLDRegressor(), LogisticRegression()
        compare(
            f"100 x 5, {name}, fit time over LogisticRegression's",
            seconds(lambda model=ours, y=y: model.fit(X, y), 100),
            seconds(lambda model=peer, y=y: model.fit(X, y), 100),
        )
    compare(
        "One row, predict time over LogisticRegression's",
        seconds(lambda: ours.predict(X[:1]), 1000),
        seconds(lambda: peer.predict(X[:1]), 1000),
    )


def threads():
    for shape in [(100, 5), (1000, 200), (5000, 100), (50_000, 256)]:
        X, y = decaying_ages(*shape)

        def time_with(n_threads, X=X, y=y):
            with threadpool_limits(n_threads):
                return seconds(lambda: IISLLDRegressor().fit(X, y), 50)

        name = f"{shape[0]:,} x {shape[1]}, two BLAS threads, times faster than one"
        compare(name, time_with(1), time_with(2))


if __name__ == "__main__":
    for part in [small, threads, growth, scipy, large, pyldl, search, large_search]:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
