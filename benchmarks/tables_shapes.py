"""The stack on tables of other shapes: embeddings, spectra, wide, long and sharp.

Name the parts to run: "dense", "clock", "wide", "flights", "seeds", "speed". With no
name, all run.
"""

import sys
import time

import lightgbm
import numpy as np
from measure import peak_bytes, report, seconds
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from tables_peers import LEVELS, crps, load_table
from threadpoolctl import threadpool_limits

from sklearn_lld import IISLLDRegressor, StackingLLDRegressor
from sklearn_lld.datasets import fetch_fgnet

FLIGHTS = "nycflights13", "flights", "arr_delay"
NOT_KNOWN = "arr_time air_time dep_time time_hour tailnum"


def stack(seed=0, **params):
    return StackingLLDRegressor(random_state=seed, **params)


def score(model, X, X_test, y, y_test, **params):
    return crps(y_test, model.fit(X, y, **params).predict_quantiles(X_test, LEVELS))


def make_clock(seed, n_rows=300, n_columns=3000, signal=0.7):
    """Correlated columns, of which 30 follow age; X, X_test, y, y_test."""
    rng, n = np.random.default_rng(seed), n_rows + 300
    age = rng.uniform(20, 80, n)
    X = rng.standard_normal((n, 20)) @ rng.normal(0, 20**-0.5, (20, n_columns))
    X += rng.standard_normal(X.shape)
    X[:, :30] += np.outer((age - 50) / age.std(), rng.normal(0, signal, 30))
    return X[:n_rows], X[n_rows:], age[:n_rows], age[n_rows:]


def dense():
    faces = fetch_fgnet()
    X, y, scores = faces.data, faces.target, []
    for train, test in GroupKFold(5).split(X, y, faces.groups):
        split = X[train], X[test], y[train], y[test]
        ours = score(stack(), *split, groups=faces.groups[train])
        scores.append([ours, score(IISLLDRegressor(), *split)])
    report(
        "FG-NET by person, CRPS over IISLLDRegressor's", np.divide(*np.mean(scores, 0))
    )
    split = load_table("modeldata", "meats", "fat", "water protein")
    ratio = score(stack(), *split) / score(IISLLDRegressor(), *split)
    report("meats, CRPS over IISLLDRegressor's", ratio)


def clock():
    ratios = []
    for seed in range(3):
        X, X_test, y, y_test = split = make_clock(seed)
        start = time.perf_counter()
        ours, middle = score(stack(), *split), time.perf_counter()
        errors = y - cross_val_predict(ElasticNetCV(), X, y, cv=KFold(5))
        predicted = ElasticNetCV().fit(X, y).predict(X_test)
        theirs = crps(y_test, predicted[:, None] + np.quantile(errors, LEVELS))
        ratios.append(
            [ours / theirs, (time.perf_counter() - middle) / (middle - start)]
        )
    error, speed = np.mean(ratios, axis=0)
    report("Clock, CRPS over ElasticNetCV's", error, detail=f"{speed:.0f} times faster")


def wide():
    X, _, y, _ = make_clock(0, 500, 100_000)
    start = time.perf_counter()
    peak = peak_bytes(lambda: stack().fit(X, y))
    detail = f"{time.perf_counter() - start:.0f} s"
    report("500 x 100,000, peak memory over X", peak / X.nbytes, detail=detail)


def flights():
    report("flights, CRPS", score(stack(), *load_table(*FLIGHTS, NOT_KNOWN, 100_000)))


def seeds():
    split = load_table("ggplot2", "diamonds", "price", "")
    scores = [score(stack(seed), *split) for seed in range(6)]
    report("diamonds, worst seed over best", max(scores) / min(scores))


def speed():
    X, X_test, y, _ = load_table("ggplot2", "diamonds", "price", "", 60_000)
    types = dict.fromkeys(["cut", "color", "clarity"], "category")
    X, X_test = X.astype(types), X_test.astype(types)
    with threadpool_limits(2):
        peer = lightgbm.LGBMRegressor(n_estimators=300, n_jobs=2, verbose=-1)
        models = stack(n_jobs=2), peer
        fits = [seconds(lambda m=m: m.fit(X, y)) for m in models]
        calls = [seconds(lambda m=m: m.predict(X_test)) for m in models]
    for name, (ours, theirs) in {"fit": fits, "predict": calls}.items():
        report(
            f"diamonds, {name} over LightGBM's", ours / theirs, detail=f"{ours:.2f} s"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or [
            "dense",
            "clock",
            "wide",
            "flights",
            "seeds",
            "speed",
        ]:
            globals()[part]()
