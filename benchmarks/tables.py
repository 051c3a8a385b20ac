"""The stacking regressor against LightGBM, quantile-forest and NGBoost.

Name the parts to run: "listed" (tables.csv), "more" (twelve other tables), "growth"
(6,000 to 600,000 generated rows), or single tables. With no name, all three run. Times
are of a fit and 50 quantiles, on one thread; the peers' leave out encoding the columns.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from measure import peak_bytes, report, seconds
from scipy.stats import gmean
from tables_peers import (
    LEVELS,
    MORE_TABLES,
    PEERS,
    crps,
    encode,
    listed_tables,
    load_table,
)
from threadpoolctl import threadpool_limits

from sklearn_lld import StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage


def timed(run, *args):
    start = time.perf_counter()
    return run(*args), time.perf_counter() - start


def stack_quantiles(model, X, y, X_test):
    return model.fit(X, y).predict_quantiles(X_test, LEVELS)


def compare(table):
    """CRPS over the best peer's, coverage, our seconds, and each peer's."""
    X, X_test, y, y_test = load_table(*table)
    model = StackingLLDRegressor(random_state=0)
    ours, our_time = timed(stack_quantiles, model, X, y, X_test)
    coverage = interval_coverage(y_test, model.predict_interval(X_test))
    X, X_test = encode(X, X_test)
    runs = [timed(peer, X, y.astype(float), X_test) for peer in PEERS.values()]
    scores = {name: crps(y_test, run[0]) for name, run in zip(PEERS, runs, strict=True)}
    best, times = min(scores, key=scores.get), [run[1] for run in runs]
    ratio = crps(y_test, ours) / scores[best]
    speeds = ", ".join(f"{theirs / our_time:.1f}" for theirs in times)
    detail = f"coverage {coverage:.3f}; {our_time:.2f} s, times faster {speeds}"
    report(f"{table[1]}, CRPS over that of {best}", ratio, detail=detail)
    return ratio, coverage, our_time, *times


def compare_all(tables):
    ratios, coverages, ours, *theirs = np.transpose([compare(t) for t in tables])
    report("CRPS over the best peer's, geometric mean", gmean(ratios))
    report("The same, worst table", ratios.max())
    report("90% intervals, least coverage", coverages.min())
    for name, times in zip(PEERS, theirs, strict=True):
        detail = f"({times.sum() / ours.sum():.1f} in total time)"
        report(f"Times faster than {name}", gmean(times / ours), detail=detail)


def generated_table(n):
    """Ten numbers, one with gaps, and two categories."""
    rng = np.random.default_rng(0)
    x, shop, town = rng.random((10, n)), rng.integers(5, size=n), rng.zipf(1.5, n) % 50
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + x[3] * shop
    y += np.cos(town) + rng.normal(0, 1 + x[4])
    x[3, rng.random(n) < 0.1] = np.nan
    X = pd.DataFrame(x.T).add_prefix("x")
    return X.assign(shop=shop.astype(str), town=town.astype(str)), y


def growth():
    for n in (6000, 60_000, 600_000):
        (X, y), cut = generated_table(n), 3 * n // 4
        model = StackingLLDRegressor(random_state=0)
        run = partial(stack_quantiles, model, X[:cut], y[:cut], X[cut:])
        report(f"{n:,} rows, µs a row", 1e6 * seconds(run) / n)
        report(f"{n:,} rows, peak bytes a row", peak_bytes(run) / n)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["listed", "more", "growth"]
    with threadpool_limits(1):
        if "listed" in parts:
            compare_all(listed_tables())
        if "more" in parts:
            compare_all(MORE_TABLES)
        if named := [t for t in listed_tables() + MORE_TABLES if t[1] in parts]:
            compare_all(named)
        if "growth" in parts:
            growth()
