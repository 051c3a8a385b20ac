"""Dirty rows are dropped or named, and sound data of many shapes pass."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from sklearn_lld._identities.audit import check_identities
from sklearn_lld._identities.copies import distinct_rows
from sklearn_lld._identities.means import identity_means
from sklearn_lld._identities.packed import refuse_packed_bits
from sklearn_lld._identities.roles import read_roles
from sklearn_lld.datasets import make_identities

PEOPLE = make_identities(300, 4, 16, noise=0.5, random_state=0)
X, Y = PEOPLE.data, PEOPLE.target


def check(X, y, variances=None):
    roles = read_roles(y)
    check_identities(X, roles, distinct_rows(X, roles.ids), variances)


def draw(d=16, rows=4, seed=0, **shape):
    people = make_identities(300, rows, d, random_state=seed, **shape)
    return people.data, people.target


def test_identity_means_match_pandas():
    order = np.random.default_rng(0).permutation(len(X))
    expected = pd.DataFrame(X).groupby(Y).mean()
    assert_allclose(identity_means(X[order], Y[order]), expected)


@given(st.integers(0, 99), st.sampled_from(["f8", "f4", "f2", "i1", "?"]))
def test_distinct_rows_match_pandas(seed, dtype):
    rng = np.random.default_rng(seed)
    rows, ids = draw(96, seed=seed)
    rows = rows > 0 if dtype == "?" else (rows * 20).astype(dtype)
    rows[4] = rows[0]  # Under another identity, so no copy.
    picks = rng.permutation(np.r_[0:1200, rng.integers(1200, size=seed * 20)])
    copies = pd.DataFrame(np.c_[rows, ids][picks]).duplicated()
    assert_array_equal(distinct_rows(rows[picks], ids[picks]), ~copies)


@pytest.mark.parametrize("rows", [2, 10])
@pytest.mark.parametrize(
    ("bits", "noise"), [(4, 0.5), (16, 0.02), (16, 0.2), (24, 0.3)]
)
def test_codes_that_repeat_by_chance_are_kept(bits, noise, rows):
    values, ids = draw(bits, rows, noise=noise)
    assert pd.DataFrame(np.c_[values > 0, ids]).duplicated().any()
    assert distinct_rows(values > 0, ids).all()


def test_copies_in_another_precision_are_dropped():
    keep = distinct_rows(np.r_[X, X.astype(np.float32)], np.r_[Y, Y])
    assert keep[: len(X)].all()
    assert keep[len(X) :].mean() < 0.01


@pytest.mark.parametrize(
    "copies",
    [X.astype(np.float16), X.round(3), X + 1e-3 * np.sin(1e6 * X)],
    ids=["half precision", "text", "recomputed"],
)
def test_copies_that_differ_slightly_are_dropped(copies):
    keep = distinct_rows(np.r_[X, copies[::2]], np.r_[Y, Y[::2]])
    assert keep[:1200].all()
    assert keep[1200:].mean() < 0.01


def test_copies_are_dropped_when_each_identity_starts_and_ends_with_one():
    keep = distinct_rows(np.r_[X, X[::4]], np.r_[Y, Y[::4]])
    assert_array_equal(keep, np.arange(1500) < 1200)


@pytest.mark.parametrize("rank", [2, 3])
def test_crowded_rows_are_no_copies_but_their_copies_are(rank):
    people = make_identities(10, 300, rank, random_state=0)
    rows, ids = people.data @ X[:rank], people.target
    assert distinct_rows(rows, ids).all()
    keep = distinct_rows(np.r_[rows, rows[::2]], np.r_[ids, ids[::2]])
    assert_array_equal(keep, np.arange(4500) < 3000)


def test_a_row_that_strangers_share_is_no_copy():
    assert distinct_rows(np.maximum(X[:, :2] @ abs(X[:2]) - 0.5, 0), Y).all()


def test_rows_without_noise_are_kept():
    assert distinct_rows(PEOPLE.centers[Y], Y).all()


@pytest.mark.parametrize("value", [1e300, 1e20, -9999, 99])
@pytest.mark.parametrize("cells", [(7, 3), ([7, 500], 3), 7, slice(7, None, 5)])
def test_wild_values_are_named(value, cells):
    dirty = X.copy()
    dirty[cells] = value
    with pytest.raises(ValueError, match=r"far beyond all others in rows? 7\b"):
        check(dirty, Y)


@pytest.mark.parametrize("step", [3, 50, 300])
@pytest.mark.parametrize("row", [0, -1, X.mean(axis=0), X[0] * 0.9])
def test_placeholder_rows_are_named(row, step):
    dirty = X.copy()
    dirty[5::step] = row
    with pytest.raises(ValueError, match=f"rows 5, {5 + step}, .*extractor"):
        check(dirty, Y)


@pytest.mark.parametrize("step", [2, 10, 50])
@pytest.mark.parametrize(("d", "bias"), [(16, 0), (64, 1), (512, 1.5)])
def test_zeros_are_named_among_rectified_rows(d, bias, step):
    dirty = np.maximum(draw(d)[0] - bias, 0)
    dirty[1::step] = 0
    with pytest.raises(ValueError, match=f"only zeros in rows 1, {1 + step}, "):
        check(dirty, Y)


@pytest.mark.parametrize("row", [0, 2 * X[0]])
def test_placeholders_whose_last_digits_vary_are_named(row):
    dirty = X.copy()
    dirty[5::50] = row + 1e-6 * X[5::50]
    with pytest.raises(ValueError, match=r"rows 5, 55, .*extractor"):
        check(dirty, Y)


def test_a_code_for_missing_values_is_named_in_whole_identities():
    dirty = X.copy()
    dirty[Y < 30, 3] = -999
    with pytest.raises(ValueError, match="far beyond all others in rows 0, 1, "):
        check(dirty, Y)


def test_rows_on_another_scale_are_named_unless_their_variances_say_so():
    scales = np.where(np.arange(len(X)) % 50 == 7, 20.0, 1.0)[:, None]
    with pytest.raises(ValueError, match="rows 7, 57, "):
        check(X * scales, Y)
    check(X * scales, Y, np.ones_like(X) * scales**2)


def test_one_row_of_zeros_is_named():
    with pytest.raises(ValueError, match="only zeros in row 1200,"):
        check(np.r_[X, np.zeros((1, 16))], np.r_[Y, 0])


@pytest.mark.parametrize("n_merged", [10, 100, 250])
@pytest.mark.parametrize(
    "shape", [{}, {"tail_dof": 3}, {"d": 40, "n_informative": 8}, {"noise": 1}]
)
def test_a_catch_all_is_named(n_merged, shape):
    rows, ids = draw(**shape)
    with pytest.raises(ValueError, match=f"{4 * n_merged} rows of identity 'Bob'"):
        check(rows, np.where(ids < n_merged, "Bob", ids.astype(str)))


def weak_embedding(seed):
    """Noise twice the signal, and some identities noisier than others."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(203), np.r_[300, 200, 100, [3] * 200])
    noise = 2 * np.exp(0.25 * np.r_[1, 0.5, -1, rng.normal(size=200)])[ids, None]
    return rng.normal(size=(203, 64))[ids] + noise * rng.normal(size=(1200, 64)), ids


LONG_TAIL = 2 + 400 // np.arange(1, 301)
SOUND = {
    "one large identity": lambda seed: draw(16, np.r_[1200, [4] * 299], seed),
    "many sizes": lambda seed: draw(8, LONG_TAIL, seed, tail_dof=3),
    "no signal": lambda seed: draw(2, LONG_TAIL, seed, n_informative=0),
    "heavy tails": lambda seed: draw(32, 4, seed, tail_dof=3),
    "short codes": lambda seed: (draw(8, 4, seed)[0] > 0, Y),
    "correlated codes": lambda seed: (
        draw(4, 4, seed, noise=0.3)[0] @ X[:8].reshape(4, 32) > 0,
        Y,
    ),
    "sparse": lambda seed: (np.maximum(draw(32, 4, seed)[0] - 2, 0), Y),
    "one rounded column": lambda seed: (draw(1, 4, seed)[0].round(seed % 3), Y),
    "a few flags": lambda seed: (draw(1, 4, seed)[0][:8] > 0, np.arange(8) // 2),
    "mostly zeros": lambda seed: (draw(4, 4, seed)[0] > 1.5, Y),
    "correlated and rectified": lambda seed: (
        np.maximum(draw(3, 4, seed)[0] @ abs(X[:3]) - 0.5, 0),
        Y,
    ),
    "counts": lambda seed: (
        np.random.default_rng(seed).poisson(np.exp(draw(16, 4, seed)[0] - 2)),
        Y,
    ),
    "large identities in a weak embedding": lambda seed: weak_embedding(seed),
    "log-normal": lambda seed: (np.exp(draw(16, 4, seed)[0]), Y),
    "units": lambda seed: (draw(16, 4, seed)[0] * np.geomspace(1e-9, 1e9, 16), Y),
    "two populations": lambda seed: (draw(16, 4, seed)[0] + 1e3 * (Y < 60)[:, None], Y),
}


@pytest.mark.parametrize("kind", SOUND)
def test_sound_data_pass(kind):
    for seed in range(10):
        assert check(*SOUND[kind](seed)) is None


@pytest.mark.parametrize("name", ["lfw_dlib", "verses"])
def test_real_data_pass(name, load_npz):
    data = load_npz(name)
    for rows in (slice(None), data["identity"] < 1000):
        assert check(data["X"][rows], data["identity"][rows]) is None
        assert refuse_packed_bits(data["X"][rows]) is None


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize(("bits", "threshold"), [(16, 0), (64, 0), (256, 1)])
def test_packed_bits_are_refused(bits, threshold, with_ids):
    order = np.random.default_rng(0).permutation(len(Y))
    if bits == 16 and not with_ids:  # Too short to find an identity's rows by.
        order.sort()
    packed = np.packbits(draw(bits)[0] > threshold, axis=1)[order]
    for codes in (packed, packed - 128.0):
        with pytest.raises(ValueError, match='metric="hamming"'):
            refuse_packed_bits(codes, Y[order] if with_ids else None)


@pytest.mark.parametrize(
    "levels",
    [
        X * 30 + 128,
        X * 100 + 128,
        X * 60,
        np.round(X * 2) * 16 + 128,
        (X > 0) * 255,
        rankdata(X, axis=0) / len(X) * 255,
    ],
)
def test_quantised_numbers_pass(levels):
    for ids in (Y, None):
        assert refuse_packed_bits(levels.clip(0, 255).astype(np.uint8), ids) is None


@pytest.mark.parametrize("word", ["u2", "i4", "u8", "i8"])
def test_bits_packed_into_longer_words_are_refused(word):
    packed = np.packbits(draw(64)[0] > 0, axis=1).view(word)
    for ids in (Y, None):
        with pytest.raises(ValueError, match=r"X\.view\(np\.uint8\)"):
            refuse_packed_bits(packed, ids)
