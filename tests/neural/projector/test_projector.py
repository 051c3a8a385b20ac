import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import rel_entr, softmax
from scipy.stats import zscore
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from sklearn_lld import MDSProjector
from sklearn_lld.datasets import make_identities
from sklearn_lld.neural._projector.stress import ProjectorLoss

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
    loss = ProjectorLoss(metric, 0, 5)(points, torch.tensor(rows - rows.mean(axis=0)))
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


def test_neighbor_term_matches_a_transcription():
    def choices(X):
        logits = -3 * zscore(squareform(pdist(X, "sqeuclidean")), axis=1)
        return softmax(logits - np.diag(np.full(len(X), np.inf)), axis=1)

    rows, points = decaying(9, 5), decaying(9, 2, seed=1)
    plain, weighted = (
        ProjectorLoss("euclidean", weight, 5)(torch.tensor(points), torch.tensor(rows))
        for weight in (0, 2)
    )
    divergence = rel_entr(choices(rows), choices(points)).sum(axis=1).mean()
    assert float(weighted - plain) == pytest.approx(
        0.2 * np.log1p(10 * divergence), rel=1e-4
    )


def rank_one(points, ids):
    """Accuracy over random galleries of one row a person; each person counts once."""
    rng, distances, shares = np.random.default_rng(0), cdist(points, points), []
    for _ in range(30):
        order = rng.permutation(len(ids))
        gallery = order[np.unique(ids[order], return_index=True)[1]]
        weights = 1 / (np.bincount(ids)[ids] - 1)
        weights[gallery] = 0
        right = ids[gallery][distances[:, gallery].argmin(axis=1)] == ids
        shares.append(np.average(right, weights=weights))
    return np.mean(shares)


@pytest.mark.parametrize("n_components", [2, 8, 16, 32, 64])
def test_beats_pca_on_new_faces_and_identifies_as_well(load_npz, n_components):
    lfw = load_npz("lfw_dlib")
    new = lfw["identity"] % 5 == 0
    train, test, ids = lfw["X"][~new], lfw["X"][new], lfw["identity"][new]
    projector = MDSProjector(n_components, random_state=0).fit(train)
    assert projector.stress(test) < 0.95 * pca_stress(
        train, test, n_components, "cosine"
    )
    pca = PCA(n_components, svd_solver="covariance_eigh").fit(train)
    ours, theirs = (rank_one(m.transform(test), ids) for m in (projector, pca))
    assert ours > theirs - 0.01


@pytest.mark.parametrize(
    ("n", "d", "metric"),
    [
        (1000, 32, "cosine"),
        (1000, 32, "euclidean"),
        (200, 256, "cosine"),
        (600, 800, "cosine"),
        (200, 800, "cosine"),
    ],
)
def test_beats_pca_on_new_generated_rows(n, d, metric):
    train, test = decaying(n, d), decaying(400, d, seed=1)
    stress = MDSProjector(8, metric, random_state=0).fit(train).stress(test)
    assert stress < 0.95 * pca_stress(train, test, 8, metric)


def test_neighbours_that_cannot_be_kept_do_not_cost_the_stress():
    X = make_identities(100, 4, 16, random_state=0).data
    stress = MDSProjector(8, random_state=0).fit(X[:300]).stress(X[300:])
    assert stress < 0.95 * pca_stress(X[:300], X[300:], 8, "cosine")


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
    with pytest.raises(ValueError, match="neighbor_weight"):
        MDSProjector(neighbor_weight=-1).fit(X)
    with pytest.raises(ValueError, match="too large"):
        MDSProjector(metric="euclidean").fit(X * 1e200)
    X[7] = 0
    for method in (projector.fit, projector.transform, projector.stress):
        with pytest.raises(ValueError, match="Row 7 of X is all zeros"):
            method(X)
    assert np.isfinite(projector.fit_transform(sparse.csr_matrix(X))).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [20, 600])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_result(metric, d, container):
    X = decaying(200, d) * (decaying(200, d, seed=1) > 0)
    dense, thin = (
        MDSProjector(3, metric, max_iter=15, random_state=0).fit(rows[:150])
        for rows in (X, container(X).tocsr())
    )
    points = thin.transform(container(X))
    assert (thin.basis_ is None) == (d == 20)
    assert_allclose(points, dense.transform(X), atol=1e-4)
    assert_allclose(points, thin.transform(X), atol=1e-7)
    wanted = pdist(X, metric)
    expected = np.linalg.norm(wanted - pdist(points)) / np.linalg.norm(wanted)
    assert thin.stress(container(X)) == pytest.approx(expected)


def test_wide_sparse_rows_are_never_made_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 20_000), density=1e-3, format="csr", rng=rng)
    projector = MDSProjector(max_iter=2, random_state=0).fit(X[:20])
    tracemalloc.start()
    try:
        projector.fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * 20_000 * 8 / 5


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [16, 600])
def test_copies_stay_exact_copies(metric, d):
    X = decaying(333, d)
    projector = MDSProjector(5, metric, max_iter=10, random_state=0).fit(X)
    rows = np.random.default_rng(0).integers(333, size=1027)
    points = projector.transform(X[rows])
    assert len(np.unique(points, axis=0)) == len(np.unique(rows))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [1e20, -9999])
def test_a_wild_value_is_named(metric, value):
    X = make_identities(100, 4, 16, random_state=0).data
    X[37, 5] = value
    with pytest.raises(ValueError, match=r"X\[37, 5\]"):
        MDSProjector(metric=metric).fit(X)
    MDSProjector(metric=metric, max_iter=1, check_rows=False).fit(X)


def test_harmless_outliers_are_accepted():
    X = decaying(100, 8)
    projector = MDSProjector(max_iter=10, random_state=0)
    expected = projector.fit_transform(X)
    X[3] *= 1e9
    assert_allclose(projector.fit_transform(X), expected, atol=1e-4)
    X[3] = 0
    assert np.isfinite(projector.set_params(metric="euclidean").fit_transform(X)).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_column_that_drowns_the_others_is_named(container):
    X = np.column_stack([decaying(100, 4), 1.7e18 + 1e12 * np.arange(100)])
    with pytest.raises(ValueError, match="Column 4 of X"):
        MDSProjector(metric="euclidean").fit(container(X))


def test_packed_bits_are_refused():
    codes = make_identities(200, 4, 128, noise=0.3, random_state=0).data > 0
    with pytest.raises(ValueError, match="unpackbits"):
        MDSProjector().fit(np.packbits(codes, axis=1))
    with pytest.raises(ValueError, match="unpackbits"):
        MDSProjector().fit(np.packbits(np.random.default_rng(0).permutation(codes), 1))
