"""Smooth interactions, by a ridge regression on random Fourier features."""

import numpy as np

from sklearn_lld.distribution._stacking.learners.ridge import fit_ridge

# A rough fit finds the directions that matter, and a finer one is then made along them.
N_WAVES = (96, 256)
# So many rows give the mean gradient to within a few percent.
GRADIENT_ROWS = 500


def fit_kernel(
    X: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    relevance: np.ndarray,
    rng: np.random.Generator,
) -> dict:
    """Fit waves that are shortest along the directions in which y changes most."""
    metric = np.diag(np.sqrt(relevance) / np.maximum(X.std(axis=0), 1e-6))
    some = X[:GRADIENT_ROWS]
    for n_waves in N_WAVES:
        # Rows then lie about one radian apart; the lengths vary around that.
        metric /= np.sqrt((some @ metric).var(axis=0).sum()) or np.inf
        waves = metric @ rng.standard_normal((len(metric), n_waves))
        waves = (waves * rng.lognormal(0, 0.5, n_waves)).astype(np.float32)
        phases = rng.uniform(0, 2 * np.pi, n_waves).astype(np.float32)
        features = np.cos(X @ waves + phases)
        coef, intercept = fit_ridge(features, y, counts, np.zeros(n_waves, np.intp))

        gradients = (np.sin(some @ waves + phases) * coef) @ waves.T
        outer = gradients.T @ gradients
        # The diagonal keeps the columns that a noisy gradient would merge.
        values, vectors = np.linalg.eigh(outer + np.diag(outer.diagonal()))
        metric = vectors * np.sqrt(values.clip(0)) @ vectors.T
    return {"waves": waves, "phases": phases, "coef": coef, "intercept": intercept}


def predict_kernel(model: dict, X: np.ndarray) -> np.ndarray:
    # Sums in single precision would depend on which rows are predicted together.
    angles = (X @ model["waves"].astype(float)).astype(np.float32) + model["phases"]
    return np.cos(angles) @ model["coef"] + model["intercept"]
