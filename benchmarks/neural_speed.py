"""Speed and memory of the projector, the student and the chain.

Run with SKLEARN_LLD_DATA set, and perhaps the names of some parts: memory, wide,
passes, mds. `--quick` only checks that the script works.
"""

import argparse
import inspect
import resource
import sys

import numpy as np
import torch
from measure import load_npz, report, seconds
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.manifold import MDS
from sklearn.metrics.pairwise import cosine_distances
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator, MDSProjector, UncertaintyStudent
from sklearn_lld.neural._student.network import student_network
from sklearn_lld.neural._training.layers import import_weights


def peak_megabytes():
    """The process's highest resident size; tracemalloc cannot see torch."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def projector_memory(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 128))
    before = peak_megabytes()
    points = MDSProjector(32, random_state=0).fit_transform(X)
    extra = peak_megabytes() - before - points.nbytes / 1e6
    report(f"projector, {n_rows:,} x 128, MB beyond input and output", extra)


def fit_mds(X):
    """One run of SMACOF from a random start, on the distances the projector keeps."""
    if "init" in inspect.signature(MDS).parameters:
        options = {"metric": "precomputed", "init": "random"}
    else:
        options = {"dissimilarity": "precomputed"}
    return MDS(32, n_init=1, random_state=0, **options).fit(cosine_distances(X))


def against_mds(X, identity):
    projector = MDSProjector(32, random_state=0)
    chain = make_pipeline(
        projector, UncertaintyStudent(random_state=0), GaussianCapacityEstimator()
    )
    mds = seconds(lambda: fit_mds(X), repeats=1)
    for name, model in [("projector", projector), ("chain", chain)]:
        ours = seconds(lambda model=model: model.fit(X, identity), repeats=3, budget=10)
        detail = f"{ours:.2f} s against {mds:.1f} s on {len(X):,} rows"
        report(f"{name}, times faster than MDS", mds / ours, detail=detail)


def wide_rows(shrink):
    """A fit on thousands of columns, against scikit-learn's PCA of the same rows."""
    rng = np.random.default_rng(0)
    n, d = 3000 // shrink, 8000 // shrink
    dense = rng.standard_normal((n, d)) / np.sqrt(1 + np.arange(d))
    words = sparse.random_array((3 * n, 6 * d), density=1e-3, format="csr", rng=rng)
    for kind, X in [("dense", dense), ("sparse", words)]:
        ours, pca = (
            seconds(lambda model=model, X=X: model.fit(X), repeats=2)
            for model in (MDSProjector(32, random_state=0), PCA(32, random_state=0))
        )
        name = f"projector, {kind} {X.shape[0]:,} x {X.shape[1]:,}, times PCA's time"
        report(name, ours / pca, detail=f"{ours:.2f} s against {pca:.2f} s")


def plain_loop(student, X):
    """Running moments of full forward passes with dropout on, in single precision."""
    network = student_network(None, **student.architecture_)
    import_weights(network, student.weights_)
    network[-1].train()
    inputs = torch.tensor((X - student.input_mean_) / student.input_scale_).float()
    total = squares = 0
    with torch.no_grad():
        for _ in range(student.n_mc_samples):
            mean, log_variance = network(inputs)
            total = total + mean
            squares = squares + mean.square() + log_variance.exp()
    return total, squares


def dropout_passes(X, identity):
    X = PCA(32).fit_transform(X)
    student = UncertaintyStudent(n_mc_samples=1000, random_state=0).fit(X, identity)
    X = X[:1000]
    ours = seconds(lambda: student.predict(X, return_std=True))
    loop = seconds(lambda: plain_loop(student, X))
    detail = f"{ours:.3f} s against {loop:.2f} s on {len(X):,} rows"
    report("1,000 passes, times faster than a loop", loop / ours, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use few rows")
    parser.add_argument("parts", nargs="*", default=["memory", "wide", "passes", "mds"])
    options = parser.parse_args()
    quick, parts = options.quick, options.parts

    if "memory" in parts:  # First, since the peak of the process never falls.
        projector_memory(5000 if quick else 1_000_000)
    if "wide" in parts:
        wide_rows(10 if quick else 1)
    lfw = load_npz("lfw_dlib")
    rows = np.flatnonzero(lfw["identity"] % 5 != 0)[: 300 if quick else None]
    if "passes" in parts:
        dropout_passes(lfw["X"][rows], lfw["identity"][rows])
    if "mds" in parts:
        against_mds(lfw["X"][rows], lfw["identity"][rows])
