"""Time and memory of the capacity estimator.

Arguments name the parts to run (fit, predict, score, wide); the default is all.
"""

import sys
from contextlib import suppress
from functools import partial

import numpy as np
from measure import peak_bytes, report, seconds

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.datasets import make_identities


def shuffled(n_identities, rows, d=128):
    people = make_identities(n_identities, rows, d, noise=1, random_state=0)
    order = np.random.default_rng(0).permutation(len(people.data))
    return people.data[order], people.target[order]


def fit():
    small = partial(GaussianCapacityEstimator().fit, *shuffled(100, 10, 16))
    report("fit on (1000, 16), milliseconds", 1000 * seconds(small, repeats=50))
    X, y = shuffled(100_000, 10)
    gram = seconds(lambda: X.T @ X)
    for dtype in ("float64", "float32"):
        call = partial(GaussianCapacityEstimator().fit, X.astype(dtype, copy=False), y)
        time, megabytes = seconds(call), peak_bytes(call) / 1e6
        report(
            f"fit on {X.shape} in {dtype}, in units of X.T @ X in float64",
            time / gram,
            detail=f"({time:.2f} s, peak {megabytes:.0f} MB)",
        )


def predict():
    X, y = shuffled(100_000, 2)
    model = GaussianCapacityEstimator().fit(X, y)
    for n_rows in (1, 1000):
        time = seconds(partial(model.predict, X[:n_rows]))
        report(
            f"predict {n_rows} among 100,000, in units of a product with the centres",
            time / seconds(partial(np.matmul, X[:n_rows], model.means_.T)),
            detail=f"({time:.3f} s)",
        )


def score():
    model = GaussianCapacityEstimator().fit(*shuffled(2000, 4))
    small, large = (
        seconds(partial(model.score, *shuffled(1001, np.r_[n_rows, [4] * 1000])))
        for n_rows in (20_000, 200_000)
    )
    report(
        "score as one identity grows from 20,000 to 200,000 rows, ratio of times",
        large / small,
        detail=f"({small:.2f} s and {large:.2f} s)",
    )


def wide():
    def answer_or_refuse(X):
        with suppress(ValueError):
            GaussianCapacityEstimator().fit(X, y)

    X, y = shuffled(100, 3, 8000)
    for name, rows in [("refusal", X), ("answer at rank 16", X[:, :16] @ X[:16])]:
        report(
            f"300 x 8,000, {name}, seconds", seconds(partial(answer_or_refuse, rows))
        )


if __name__ == "__main__":
    for part in (fit, predict, score, wide):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
