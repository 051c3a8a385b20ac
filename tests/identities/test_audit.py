"""The audit finds planted faults, and the tools act on them unless told not to."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import audit_identities, max_gallery_size, verification_curve
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(300, 4, 32, noise=0.4, random_state=0)
X, y = PEOPLE.data, PEOPLE.target
TOOLS = [
    max_gallery_size,
    lambda X, y, **options: verification_curve(X, y, n_resamples=1, **options),
    lambda X, y, **options: GaussianCapacityEstimator(**options).fit(X, y),
]


def mislabel(y, share, seed=0):
    rng, spoilt = np.random.default_rng(seed), y.copy()
    wrong = rng.choice(len(y), round(share * len(y)), replace=False)
    spoilt[wrong] = [rng.choice(np.setdiff1d(y, y[row])) for row in wrong]
    return spoilt, wrong


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_each_planted_fault_is_listed_with_its_reason(metric):
    rows, names = X.copy(), y.astype(object).astype(str).astype("U8")
    rows[3, 5], rows[[20, 41]], rows[61] = -9999, 0, rows[60]
    names[80], names[400:480], names[[600, 601]] = "250", "unknown", "twin"
    audit = audit_identities(rows, names, metric=metric)
    assert dict(zip(audit.suspect_rows.tolist(), audit.reasons, strict=True)) == {
        3: "wild value",
        20: "placeholder",
        41: "placeholder",
        61: "copy",
        80: "far from its identity",
    } | dict.fromkeys(range(400, 480), "catch-all identity")
    assert audit.duplicate_identities == [("150", "twin")]
    assert len(audit.messages) == 3


def test_sound_rows_give_an_empty_audit():
    audit = audit_identities(X, y)
    assert [len(part) for part in audit.values()] == [0, 0, 0, 0]


@pytest.mark.parametrize("enrolled", [None, np.arange(1200) % 4 == 0])
def test_wrong_labels_are_found_in_a_table_and_on_either_side(enrolled):
    names, wrong = y.copy(), [8, 101, 402, 800]
    names[wrong] = 200, 250, 201, 2  # The first and last are enrolled, and swap names.
    table = cdist(X, X) if enrolled is None else cdist(X[~enrolled], X[enrolled])
    found = audit_identities(table, names, enrolled=enrolled, metric="precomputed")
    assert set(wrong) <= set(found.suspect_rows)
    assert len(found.suspect_rows) <= 10
    found = audit_identities(X, names, enrolled=enrolled)
    assert found.suspect_rows.tolist() == wrong


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_warn_of_wrong_labels_and_raise_on_faults_unless_told_not_to(tool):
    with pytest.warns(UserWarning, match=r"wrong labels.*audit_identities"):
        tool(X, mislabel(y, 0.01)[0])
    zeros = np.where(np.arange(1200)[:, None] % 50, X, 0)
    with pytest.raises(ValueError, match=r"only zeros.*check_rows=False"):
        tool(zeros, y)
    tool(zeros, mislabel(y, 0.01)[0], check_rows=False)


@pytest.mark.parametrize("seed", range(3))
def test_wrong_labels_among_faces(load_npz, seed):
    faces = load_npz("lfw_dlib")
    chosen = np.random.default_rng(seed).choice(
        np.unique(faces["identity"]), 500, False
    )
    rows, names = (
        faces[key][np.isin(faces["identity"], chosen)] for key in ("X", "identity")
    )
    assert not audit_identities(rows, names).messages
    spoilt, wrong = mislabel(names, 0.01, seed)
    audit = audit_identities(rows, spoilt)
    flagged = np.isin(np.arange(len(rows)), audit.suspect_rows)
    assert flagged[wrong].mean() >= 0.85
    assert np.delete(flagged, wrong).mean() < 0.015
    assert "wrong labels" in audit.messages[0]


@pytest.mark.filterwarnings("ignore:X has values far beyond")
def test_heavy_tails_are_not_refused():
    for seed in range(20):
        people = make_identities(tail_dof=3, random_state=seed)
        assert max_gallery_size(people.data, people.target, 0.99) < 200
        assert GaussianCapacityEstimator().fit(people.data, people.target).rank_ == 16


def test_a_doubtful_value_is_a_warning_and_a_gross_one_an_error():
    rows = X.copy()
    rows[7, 0] = 30
    with pytest.warns(UserWarning, match="far beyond all others in row 7"):
        GaussianCapacityEstimator().fit(rows, y)
    rows[7, 0] = 300
    with pytest.raises(ValueError, match="far beyond all others in row 7"):
        GaussianCapacityEstimator().fit(rows, y)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_features": 1},
        {"n_features": 2, "noise": 0.05},
        {"n_features": 16, "noise_correlation": 0.99},
        {"n_features": 4, "noise": 2},
    ],
)
@pytest.mark.parametrize("n_rows", [4, 30])
def test_weak_or_flat_embeddings_are_not_blamed_on_the_labels(shape, n_rows):
    people = make_identities(60, n_rows, random_state=0, **shape)
    audit = audit_identities(people.data, people.target)
    assert not audit.messages
    assert len(audit.suspect_rows) < 0.03 * len(people.data)
