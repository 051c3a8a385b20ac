"""The stacking regressor against LightGBM, quantile-forest, NGBoost and CatBoost.

Name the parts to run; with no name, all do.

- "listed", "more": the tables in tables.csv, and twelve others, against all four peers
- "drawn": the same for 30 tables drawn at random
- "worst": 120 drawn tables, and three of sharp labels, against a quantile forest
- "boosters": the listed tables with CatBoost as the stack's regressor
- "growth": 6,000 to 600,000 generated rows

Our CRPS is a mean over seeds. Times are of a fit and 50 quantiles, on one thread; the
peers' leave out encoding the columns. DRAW in the environment seeds another draw.
"""

import os
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from measure import peak_bytes, report, seconds
from scipy.stats import gmean
from tables_peers import (
    LEVELS,
    MORE_TABLES,
    PEERS,
    crps,
    encode,
    forest_quantiles,
    listed_tables,
    load_table,
    random_tables,
)
from threadpoolctl import threadpool_limits

from sklearn_lld import StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage

DRAW, DRAWN_ROWS = int(os.environ.get("DRAW", "314")), 1500
# A column of names would otherwise give the peers a column for each row.
MAX_LEVELS = 100
SHARP_TABLES = [
    ("sampleSelection", "RandHIE", "meddol", ""),
    ("DAAG", "spam7", "crl.tot", ""),
    ("dslabs", "historic_co2", "co2", ""),
]


def timed(run, *args):
    start = time.perf_counter()
    return run(*args), time.perf_counter() - start


def stack_quantiles(model, X, y, X_test):
    return model.fit(X, y).predict_quantiles(X_test, LEVELS)


def over_seeds(X, X_test, y, y_test, estimators=None, n_seeds=3):
    """The stack's mean CRPS, coverage and seconds."""
    runs = []
    for seed in range(n_seeds):
        model = StackingLLDRegressor(estimators, random_state=seed)
        quantiles, took = timed(stack_quantiles, model, X, y, X_test)
        coverage = interval_coverage(y_test, model.predict_interval(X_test))
        runs.append([crps(y_test, quantiles), coverage, took])
    return np.mean(runs, axis=0)


def compare(table, n_rows):
    """CRPS over the best peer's, coverage, our seconds, and each peer's."""
    X, X_test, y, y_test = split = load_table(*table, n_rows)
    ours, coverage, our_time = over_seeds(*split)
    X, X_test = encode(X, X_test, max_levels=MAX_LEVELS)
    runs = [timed(peer, X, y.astype(float), X_test) for peer in PEERS.values()]
    scores = {name: crps(y_test, run[0]) for name, run in zip(PEERS, runs, strict=True)}
    best, times = min(scores, key=scores.get), [run[1] for run in runs]
    ratio = (ours + 1e-12) / (scores[best] + 1e-12)
    speeds = ", ".join(f"{theirs / our_time:.1f}" for theirs in times)
    detail = f"coverage {coverage:.3f}; {our_time:.2f} s, times faster {speeds}"
    report(f"{table[1]}, CRPS over that of {best}", ratio, detail=detail)
    return ratio, coverage, our_time, *times


def compare_all(tables, n_rows=6000):
    found = [compare(table, n_rows) for table in tables]
    ratios, coverages, ours, *theirs = np.transpose(found)
    detail = f"median {np.median(ratios):.3f}, worst {ratios.max():.3f}"
    report("CRPS over the best peer's, geometric mean", gmean(ratios), detail=detail)
    report(
        "90% intervals, mean coverage",
        coverages.mean(),
        detail=f"least {coverages.min():.3f}",
    )
    for name, times in zip(PEERS, theirs, strict=True):
        detail = f"({times.sum() / ours.sum():.1f} in total time)"
        report(f"Times faster than {name}", gmean(times / ours), detail=detail)


def against_forest(table):
    """Our CRPS over the better of a quantile forest's and the plain quantiles'."""
    X, X_test, y, y_test = split = load_table(*table, DRAWN_ROWS)
    X, X_test = encode(X, X_test, max_levels=MAX_LEVELS)
    peers = forest_quantiles(X, y, X_test), np.quantile(y, LEVELS)[None]
    best = min(crps(y_test, quantiles) for quantiles in peers)
    return (over_seeds(*split, n_seeds=1)[0] + 1e-12) / (best + 1e-12)


def worst():
    for table in SHARP_TABLES:
        report(f"{table[1]}, CRPS over a forest's", against_forest(table))
    ratios = {table[1:3]: against_forest(table) for table in random_tables(DRAW, 120)}
    behind = {name: round(float(r), 3) for name, r in ratios.items() if r > 1.05}
    report("Of 120 tables, over 1.05 times a forest's", len(behind), detail=str(behind))
    report("Their median ratio", np.median(list(ratios.values())))


def boosters():
    booster = CatBoostRegressor(
        300, 0.1, thread_count=1, verbose=0, allow_writing_files=False
    )
    ratios = []
    for table in listed_tables():
        X, X_test, *labels = split = load_table(*table)
        theirs = over_seeds(
            *encode(X, X_test), *labels, [("trees", booster)], n_seeds=1
        )
        ratios.append(theirs / over_seeds(*split, n_seeds=1))
    error, _, took = gmean(ratios)
    report(
        "With CatBoost, CRPS over the default's",
        error,
        detail=f"{took:.1f} times as long",
    )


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


PARTS = {
    "listed": lambda: compare_all(listed_tables()),
    "more": lambda: compare_all(MORE_TABLES),
    "drawn": lambda: compare_all(random_tables(DRAW, 30), DRAWN_ROWS),
    "worst": worst,
    "boosters": boosters,
    "growth": growth,
}

if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
