"""Time every public estimator at three sizes, and print a table for each.

Beside each call stand a peer's time and the floor: the time of the bare matrix products
that the call needs. Each case runs in a process of its own, for a clean memory reading.
"""

import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import numpy as np
import psutil
from measure import decaying_ages, seconds
from scipy.stats import norm
from sklearn.datasets import make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import Isomap
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neural_network import MLPRegressor

import sklearn_lld as lld
from sklearn_lld.datasets import make_identities


def products(*shapes, dtype=np.float64):
    """Seconds for products given as (rows, inner, columns, how many)."""
    total = 0
    for rows, inner, columns, count in shapes:
        a, b = np.ones((rows, inner), dtype), np.ones((inner, columns), dtype)
        total += count * seconds(lambda a=a, b=b: a @ b, 5, budget=0.5)
    return total


def layers(n_rows, sizes, count=1, dtype=np.float64):
    return products(*[(n_rows, a, b, count) for a, b in pairwise(sizes)], dtype=dtype)


def transformer(n, _):
    y = decaying_ages(n, 1)[1]
    ours = lld.LabelDistributionTransformer()

    def density():
        p = norm.pdf(ours.labels_, y[:, None])
        return p / p.sum(axis=1, keepdims=True)

    yield "fit", lambda: ours.fit(y), None, None
    yield "transform", lambda: ours.transform(y), density, None


def predictions(ours, peer, X, y):
    def floor():
        return products((*X.shape, len(ours.labels_), 1))

    yield "predict", lambda: ours.predict(X), lambda: peer.predict(X), floor
    yield "score", lambda: ours.score(X, y), lambda: peer.score(X, y), floor


def passes(X, n_labels, count):
    """The covariance, then `count` products each way with one weight a label."""
    n, d = X.shape
    return products((d, n, d, 0.5), (n, d, n_labels, count), (d, n, n_labels, count))


def regressor(n, d):
    X, y = decaying_ages(n, d)
    ours, peer = lld.IISLLDRegressor(), LogisticRegression(max_iter=1000)

    def floor():
        return passes(X, len(ours.labels_), ours.n_iter_)

    yield "fit", lambda: ours.fit(X, y), lambda: peer.fit(X, y), floor
    yield from predictions(ours, peer, X, y)


def regressor_cv(n, d):
    X, y = decaying_ages(n, d)
    groups, sigmas = np.arange(n) // 10, [1, 2, 3, 4]
    ours = lld.IISLLDRegressorCV(sigmas, cv=GroupKFold(5))
    peer = GridSearchCV(lld.IISLLDRegressor(), {"sigma": sigmas}, cv=GroupKFold(5))

    def floor():
        # Five folds of four fifths of the rows, for each width, and the refit.
        return passes(X, len(ours.labels_), ours.n_iter_ * (4 * len(sigmas) + 1))

    yield (
        "fit",
        lambda: ours.fit(X, y, groups=groups),
        lambda: peer.fit(X, y, groups=groups),
        floor,
    )
    yield from predictions(ours, peer, X, y)


def table(n, d):
    """A label with curves, an interaction and uneven noise."""
    X, y = make_friedman1(n, d, random_state=0)
    return X, y + np.random.default_rng(0).normal(0, 1 + X[:, 4])


def stack(n, d):
    (X, y), ours = table(n, d), lld.StackingLLDRegressor(random_state=0)
    peers = [
        HistGradientBoostingRegressor(loss="quantile", quantile=level)
        for level in (0.05, 0.5, 0.95)
    ]
    yield "fit", lambda: ours.fit(X, y), lambda: [p.fit(X, y) for p in peers], None
    yield (
        "predict, with intervals",
        lambda: ours.predict(X, return_interval=True),
        lambda: [peer.predict(X) for peer in peers],
        None,
    )


def classifier(n, d):
    X, y = table(n, d)
    y = np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8]))
    ours, peer = (
        lld.OrdinalLLDClassifier(random_state=0),
        HistGradientBoostingClassifier(),
    )
    yield "fit", lambda: ours.fit(X, y), lambda: peer.fit(X, y), None
    yield (
        "predict_proba",
        lambda: ours.predict_proba(X),
        lambda: peer.predict_proba(X),
        None,
    )


def projector(n, d):
    X = make_identities(n // 4, 4, d, n_informative=d // 2, random_state=0).data
    ours, peer = lld.MDSProjector(16, random_state=0), Isomap(n_components=16)
    sizes = [d, *np.atleast_1d(ours.hidden_layer_sizes), 16]
    batch, small = min(ours.batch_size, n), n <= 5000  # The peer needs n x n memory.

    def floor():
        pairs = products((batch, d + 32, batch, ours.n_iter_), dtype=np.float32)
        return pairs + layers(batch, sizes, 3 * ours.n_iter_, np.float32)

    yield "fit", lambda: ours.fit(X), small and (lambda: peer.fit(X)), floor
    yield (
        "transform",
        lambda: ours.transform(X),
        small and (lambda: peer.transform(X)),
        lambda: layers(n, sizes),
    )
    m = min(n, 10_000)
    yield (
        "score",
        lambda: ours.score(X),
        None,
        lambda: products((m, d + 16, 500, m / 1000)),
    )


def student(n, d):
    people = make_identities(n // 4, 4, d, random_state=0)
    X, y, centres = people.data, people.target, people.centers[people.target]
    ours = lld.UncertaintyStudent(random_state=0)
    peer = MLPRegressor(
        hidden_layer_sizes=(128, 128), early_stopping=True, random_state=0
    )
    sizes = [d, 128, 128, 2 * d]

    def training():
        return layers(ours.batch_size, sizes, 3 * ours.n_iter_, np.float32)

    def forward():
        return layers(n, sizes)

    def with_passes():
        return forward() + products((n, 128, d, ours.n_mc_samples))

    yield "fit", lambda: ours.fit(X, y), lambda: peer.fit(X, centres), training
    yield "predict", lambda: ours.predict(X), lambda: peer.predict(X), forward
    yield "transform", lambda: ours.transform(X), None, with_passes
    yield "score", lambda: ours.score(X, y), None, with_passes


def capacity(n, d):
    people = make_identities(n // 10, 10, d, random_state=0)
    X, y, probes = people.data, people.target, people.data[:1000]
    ours = lld.GaussianCapacityEstimator()
    peer = LinearDiscriminantAnalysis()
    yield (
        "fit",
        lambda: ours.fit(X, y),
        lambda: peer.fit(X, y),
        lambda: products((d, n, d, 0.5)),
    )
    yield (
        "predict, 1,000 rows",
        lambda: ours.predict(probes),
        lambda: peer.predict(probes),
        lambda: products((1000, d, n // 10, 1), (n // 10 + 1000, d, d, 1)),
    )
    pairs = min(n, 4096)
    yield (
        "score",
        lambda: ours.score(X, y),
        None,
        lambda: products((n, d, d, 1), (pairs, d, pairs, 0.5)),
    )


CASES = {
    "LabelDistributionTransformer": (transformer, [(1000, 1), (30_000, 1), (10**6, 1)]),
    "IISLLDRegressor": (regressor, [(200, 10), (2000, 200), (50_000, 256)]),
    "IISLLDRegressorCV": (regressor_cv, [(200, 10), (2000, 200), (20_000, 128)]),
    "StackingLLDRegressor": (stack, [(200, 10), (5000, 20), (200_000, 20)]),
    "OrdinalLLDClassifier": (classifier, [(200, 10), (5000, 20), (200_000, 20)]),
    "MDSProjector": (projector, [(500, 32), (5000, 128), (200_000, 128)]),
    "UncertaintyStudent": (student, [(500, 8), (5000, 32), (50_000, 32)]),
    "GaussianCapacityEstimator": (capacity, [(1000, 16), (10_000, 64), (100_000, 128)]),
}


def resident_growth(run):
    """Bytes by which a call raises the process's size; this sees torch's memory too."""
    process, done = psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch():
        while not done.is_set():
            readings.append(process.memory_info().rss)
            time.sleep(0.001)

    watcher = threading.Thread(target=watch)
    watcher.start()
    run()
    done.set()
    watcher.join()
    return max(readings) - readings[0]


def duration(time):
    return f"{time:.3g} s" if time >= 1 else f"{time * 1e3:.3g} ms"


def ratio(value):
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def run_case(case, n, d):
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn\\.")
    for _, run, *_ in case(400, 32 if case is projector else 5):  # Loads the libraries.
        run()
    for call, run, peer, floor in case(n, d):
        megabytes, ours = resident_growth(run) / 1e6, seconds(run, 20, budget=1)
        cells = [f"{n:,} × {d}", call, duration(ours), f"{megabytes:.0f}"]
        cells.append(ratio(seconds(peer, 20, budget=1) / ours) if peer else "")
        cells.append(ratio(ours / floor()) if floor else "")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"\n### {name}\n")
        print("| Size | Call | Time | Peak MB | Peer's time ÷ ours | Ours ÷ floor |")
        print("|---|---|--:|--:|--:|--:|", flush=True)
        case, shapes = CASES[name]
        for shape in shapes:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(run_case, case, *shape).result()
