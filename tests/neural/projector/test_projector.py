import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sklearn_lld import MDSProjector
from sklearn_lld.neural._projector.stress import StressLoss

METRICS = ["cosine", "euclidean"]


def decaying(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d)) / np.sqrt(1 + np.arange(d))


def pca_stress(train, test, n_components, metric):
    """Of PCA on raw and on unit rows, the lower stress, at its best scale on `test`."""
    wanted, stresses = pdist(test, metric), []
    for prepare in (np.asarray, normalize):
        found = pdist(PCA(n_components).fit(prepare(train)).transform(prepare(test)))
        found *= wanted @ found / (found @ found)
        stresses.append(np.linalg.norm(wanted - found) / np.linalg.norm(wanted))
    return min(stresses)


@pytest.mark.parametrize("metric", METRICS)
def test_loss_and_gradient_match_a_direct_sum_over_pairs(metric):
    rows = normalize(decaying(9, 5))
    points = torch.tensor(decaying(9, 2, seed=1), requires_grad=True)
    direct = (torch.pdist(points) - torch.tensor(pdist(rows, metric))).square().mean()
    loss = StressLoss(metric)(points, torch.tensor(rows - rows.mean(axis=0)))
    torch.testing.assert_close(loss, direct)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, points) for v in (loss, direct))
    )


@pytest.mark.parametrize("metric", METRICS)
def test_stress_matches_its_definition(metric):
    X = decaying(900, 6) + 0.5
    projector = MDSProjector(3, metric, max_iter=30, random_state=0).fit(X[:200])
    wanted, found = pdist(X, metric), pdist(projector.transform(X))
    expected = np.sqrt(((wanted - found) ** 2).sum() / (wanted**2).sum())
    assert projector.stress(X) == pytest.approx(expected, rel=1e-7)
    assert projector.score(X) == -projector.stress(X)


@pytest.mark.parametrize("n_components", [2, 8, 16, 32])
def test_beats_pca_on_new_faces(load_npz, n_components):
    lfw = load_npz("lfw_dlib")
    train, test = (lfw["X"][(lfw["identity"] % 5 == 0) == new] for new in (False, True))
    stress = MDSProjector(n_components, random_state=0).fit(train).stress(test)
    assert stress < 0.95 * pca_stress(train, test, n_components, "cosine")


@pytest.mark.parametrize(
    ("n", "d", "metric"),
    [(1000, 32, "cosine"), (1000, 32, "euclidean"), (200, 256, "cosine")],
)
def test_beats_pca_on_new_generated_rows(n, d, metric):
    train, test = decaying(n, d), decaying(400, d, seed=1)
    stress = MDSProjector(8, metric, random_state=0).fit(train).stress(test)
    assert stress < 0.95 * pca_stress(train, test, 8, metric)


@pytest.mark.parametrize("n", [12, 300])
def test_keeps_pca_where_that_is_exact(n):
    X = decaying(n, 3) @ decaying(3, 10, seed=1)
    projector = MDSProjector(3, "euclidean", max_iter=50, random_state=0).fit(X)
    assert projector.stress(X) < 1e-5


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_do_not_matter(scale):
    X = decaying(100, 6)

    def project(data, metric):
        return MDSProjector(2, metric, max_iter=30, random_state=0).fit_transform(data)

    moved = project(scale * (X + 100), "euclidean") / scale
    assert_allclose(moved, project(X, "euclidean"), atol=1e-4)
    lengths = scale * np.linspace(1, 50, len(X))[:, None]
    assert_allclose(project(lengths * X, "cosine"), project(X, "cosine"), atol=1e-4)


def test_alpha_shrinks_the_weights():
    def size(alpha):
        projector = MDSProjector(alpha=alpha, max_iter=100, random_state=0)
        return np.linalg.norm(
            projector.fit(decaying(300, 8)).weights_["hidden.0.weight"]
        )

    assert size(10.0) < 0.5 * size(0.0)


def test_fewer_rows_than_components():
    X = decaying(3, 10)
    projector = MDSProjector(5, "euclidean", max_iter=10, random_state=0).fit(X)
    assert_allclose(pdist(projector.transform(X)), pdist(X), rtol=1e-5)


def test_memory_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).random((200_000, 32), dtype=np.float32)
    projector = MDSProjector(max_iter=10, hidden_layer_sizes=8, random_state=0)
    projector.fit(X[:100])  # Whatever torch imports on first use is not the fit's.
    tracemalloc.start()
    try:
        projector.fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 3


def test_named_output():
    frame = pd.DataFrame(decaying(20, 3), index=range(5, 25), columns=list("abc"))
    output = (
        MDSProjector(max_iter=5).set_output(transform="pandas").fit_transform(frame)
    )
    assert list(output.columns) == ["mdsprojector0", "mdsprojector1"]
    assert output.index.equals(frame.index)


def test_clear_errors():
    X = decaying(20, 3)
    projector = MDSProjector(max_iter=5).fit(X)
    with pytest.raises(ValueError, match="distance 0"):
        projector.stress(X[[0, 0]])
    with pytest.raises(ValueError, match="n_components=4"):
        MDSProjector(4).fit(X)
    with pytest.raises(ValueError, match="metric"):
        MDSProjector(metric="manhattan").fit(X)
    with pytest.raises(ValueError, match="too large"):
        MDSProjector(metric="euclidean").fit(X * 1e200)
    X[7] = 0
    for method in (projector.fit, projector.transform, projector.stress):
        with pytest.raises(ValueError, match="Row 7 of X is all zeros"):
            method(X)
