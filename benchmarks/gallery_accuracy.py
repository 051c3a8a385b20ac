"""Predictions for large galleries against counts on whole populations.

Run with SKLEARN_LLD_DATA naming the folder that holds lfw_dlib.npz and verses.npz.
Words on the command line choose among: counts, faces, verses, generated, verification.
"""

import sys

import numpy as np
from measure import load_npz, report
from sklearn.preprocessing import normalize

from sklearn_lld.capacity import (
    identification_curve,
    max_gallery_size,
    verification_curve,
)
from sklearn_lld.datasets import make_identities


class Population:
    """Galleries of everyone, searched by brute force.

    With `first_enrolled`, each identity has two rows: a template and then a probe.
    """

    def __init__(self, X, y, first_enrolled=False):
        self.first_enrolled = first_enrolled
        self.X, self.y = X.astype(np.float32), np.unique(y, return_inverse=True)[1]
        counts = np.bincount(self.y)
        self.size, starts = len(counts), counts.cumsum() - counts
        rng = np.random.default_rng(0)
        searches = []
        for _ in range(1 + 60_000 // self.size if self.size < 10_000 else 1):
            order = np.lexsort([rng.random(len(y)), self.y])
            if first_enrolled:
                order = np.argsort(self.y, kind="stable")
            gallery, probes = self.X[order[starts]], self.X[order[starts + 1]]
            squares = np.vecdot(gallery, gallery)
            for rows in np.array_split(np.arange(self.size), self.size // 200):
                distances = -2 * probes[rows] @ gallery.T
                distances += squares
                mates = distances[np.arange(len(rows)), rows]
                distances[np.arange(len(rows)), rows] = np.inf
                own = np.vecdot(probes[rows], probes[rows])
                searches.append([mates + own, distances.min(axis=1) + own])
        self.mates, self.strangers = np.sqrt(np.hstack(searches).clip(0))

    def accuracy(self, fpir):
        threshold = np.quantile(self.strangers, fpir) if fpir else np.inf
        return np.mean((self.mates < self.strangers) & (self.mates < threshold))

    def draw(self, n_identities, seed):
        chosen = np.random.default_rng(seed).choice(self.size, n_identities, False)
        rows = np.isin(self.y, chosen)
        return self.X[rows], self.y[rows]

    def predict(self, name, n_identities, fpir, seeds, **options):
        if self.first_enrolled:
            options["enrolled"] = np.arange(2 * n_identities) % 2 == 0
        curves = [
            identification_curve(
                *self.draw(n_identities, seed), self.size, fpir=fpir, **options
            )
            for seed in seeds
        ]
        accuracy, lower, upper = (
            np.hstack([curve[key] for curve in curves])
            for key in ("accuracy", "lower", "upper")
        )
        truth = self.accuracy(fpir)
        detail = (
            f"(truth {truth:.3f}, bias {accuracy.mean() - truth:+.3f}, held in "
            f"{np.sum((lower <= truth) & (truth <= upper))} of {len(seeds)}, "
            f"width {np.mean(upper - lower):.3f}"
        )
        if fpir:
            real = [np.mean(self.strangers <= curve.thresholds) for curve in curves]
            factor = np.exp(np.abs(np.log(np.divide(real, fpir))).mean())
            low, high = np.vstack([curve.fpir_interval for curve in curves]).T
            strict, lenient = np.vstack([c.threshold_interval for c in curves]).T
            exact = np.quantile(self.strangers, fpir)
            detail += (
                f", real FPIR off by a factor of {factor:.2f} and held in "
                f"{np.sum((low <= real) & (real <= high))}, threshold held in "
                f"{np.sum((strict <= exact) & (exact <= lenient))}"
            )
        report(
            f"{name}, {n_identities} to {self.size}, fpir={fpir}, mean absolute error",
            np.abs(accuracy - truth).mean(),
            detail=f"{detail})",
        )


def load(stem):
    arrays = load_npz(stem)
    return arrays["X"], arrays["identity"]


def counts():
    X, y = load("lfw_dlib")
    population = Population(X, y)
    for fpir in (None, 0.3, 0.1, 0.01):
        curve = identification_curve(X, y, 1667, fpir=fpir)
        detail = f"(brute force {population.accuracy(fpir):.3f}, {curve.thresholds})"
        report(f"LFW at 1,667, fpir={fpir}", curve.accuracy[0], detail=detail)
    for fpir in (None, 0.01):
        size, *ends = max_gallery_size(X, y, fpir=fpir, return_interval=True)
        detail = f"(interval {ends}, threshold {size.threshold})"
        report(f"LFW, largest gallery at 95%, fpir={fpir}", size, detail=detail)
    rows = np.bincount(y)[y] >= 4
    for n in (1, 2, 3):
        curve = identification_curve(X[rows], y[rows], 607, n_templates=n)
        report(f"LFW's 607 with four rows, {n} templates", curve.accuracy[0])


def faces():
    population = Population(*load("lfw_dlib"))
    for fpir in (None, 0.1):
        population.predict("LFW", 200, fpir, range(20))
        population.predict(
            "LFW, further draws", 200, fpir, range(200, 260), n_resamples=59
        )
    population.predict("LFW", 200, 0.01, range(20))


def verses():
    population = Population(*load("verses"))
    population.predict("verses", 256, None, range(30))
    population.predict(
        "verses, further draws", 256, None, range(200, 260), n_resamples=59
    )
    population.predict("verses", 256, 0.1, range(20))
    for fpir in (None, 0.1):
        population.predict("verses", 1000, fpir, range(20))


def populations(k=20_000):
    """Yield names and rows of populations of `k` identities with 4 rows each."""
    rng = np.random.default_rng(2)
    y = np.arange(4 * k) // 4

    def draw(d, **shape):
        return make_identities(k, 4, d, random_state=2, **shape).data

    def around(centers, noise):
        return centers[y] + noise * rng.normal(size=(4 * k, centers.shape[1]))

    yield "Gaussian 4-d", draw(4, noise=0.06)
    yield "Gaussian 16-d", draw(16, noise=0.4)
    yield "Gaussian 64-d", draw(64, noise=0.8)
    yield "t(3) noise 32-d", draw(32, noise=0.6, tail_dof=3)
    yield "correlated t(5) noise 32-d", draw(32, tail_dof=5, noise_correlation=0.7)
    yield "32-bit codes", np.sign(draw(32, noise=0.3))
    centers = rng.normal(size=(k, 24))
    yield (
        "t(5) centres 24-d",
        around(centers * np.sqrt(3 / rng.chisquare(5, (k, 1))), 0.4),
    )
    yield (
        "six clusters 24-d",
        around(centers + rng.choice(rng.normal(0, 2, (6, 24)), k), 0.6),
    )
    quality = rng.lognormal(0, 0.3, (4 * k, 1))
    centers = rng.normal(size=(k, 64)) / np.sqrt(1 + np.arange(64))
    yield "unit rows of mixed quality 64-d", normalize(around(centers, 0.14 * quality))
    # Families of ten, whose members share from none to 90% of their variance.
    family = rng.integers(k // 10, size=k)
    shared = rng.uniform(0, 0.9, (k // 10, 1))[family]
    centers = np.sqrt(shared) * rng.normal(size=(k // 10, 48))[family]
    centers += np.sqrt(1 - shared) * rng.normal(size=(k, 48))
    yield "families of look-alikes 48-d", normalize(around(centers, 0.6 * quality))


def generated():
    for name, X in populations():
        population = Population(X, np.arange(len(X)) // 4)
        for fpir in (None, 0.1):
            population.predict(name, 200, fpir, range(20), n_resamples=59)


def verification():
    X, y = load("lfw_dlib")
    population, whole = Population(X, y), verification_curve(X, y)
    curves = [verification_curve(*population.draw(200, seed)) for seed in range(60)]
    figures = {
        "equal error rate": (whole.eer, [curve.eer_interval for curve in curves]),
        "FNMR at an FMR of 0.001": (
            whole.fnmr_at(1e-3),
            [curve.fnmr_at(1e-3, return_interval=True)[1:] for curve in curves],
        ),
    }
    for name, (truth, ends) in figures.items():
        lower, upper = np.transpose(ends)
        held = np.sum((lower <= truth) & (truth <= upper))
        detail = f"(from 200: held in {held} of 60, width {np.mean(upper - lower):.3f})"
        report(f"LFW, {name}", truth, detail=detail)


if __name__ == "__main__":
    for part in (counts, faces, verses, generated, verification):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
