"""Time and memory of the capacity estimator and the identification curve.

An optional argument sets the number of identities, of 10 rows each (default 100,000).
"""

import sys

import numpy as np
from measure import peak_bytes, report, seconds

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve
from sklearn_lld.datasets import make_identities


def main(n_identities=100_000):
    people = make_identities(n_identities, 10, 128, noise=1, random_state=0)
    order = np.random.default_rng(0).permutation(len(people.data))
    X, y = people.data[order], people.target[order]
    del people
    model = GaussianCapacityEstimator()

    gram = seconds(lambda: X.T @ X)
    report(f"X.T @ X in float64 on {X.shape}, seconds", gram)
    for dtype in ("float64", "float32"):
        rows = X.astype(dtype, copy=False)
        time = seconds(lambda rows=rows: model.fit(rows, y))
        report(
            f"fit on {dtype}, in units of that",
            time / gram,
            at_most=4,
            detail=f"({time:.2f} s)",
        )
    del rows

    few = y < 2000
    calls = {
        "fit": lambda: model.fit(X, y),
        "predict, 2,000 rows": lambda: model.predict(X[:2000]),
        "score, 2,000 identities": lambda: model.score(X[few], y[few]),
        "identification_curve, 200 identities": lambda: identification_curve(
            X[y < 200], y[y < 200]
        ),
    }
    for name, call in calls.items():
        megabytes = peak_bytes(call) / 1e6
        report(f"{name}, seconds", seconds(call), detail=f"(peak {megabytes:.0f} MB)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
