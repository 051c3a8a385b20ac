import hashlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from sklearn_lld.datasets import _fgnet, fetch_fgnet


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A stand-in for the published file, at a local address."""
    path = tmp_path / "source.mat"
    savemat(path, {"features": np.ones((20, 251)), "age": np.arange(20)})
    monkeypatch.setattr(_fgnet, "URL", f"file://localhost{path}")
    monkeypatch.setattr(_fgnet, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


def test_the_real_file(fgnet):
    assert fgnet.data.shape == (1002, 200)
    sizes = np.bincount(fgnet.groups)
    assert (len(sizes), sizes.min(), sizes.max(), *sizes[:2]) == (82, 6, 18, 15, 16)
    assert_array_equal(np.bincount(fgnet.target // 10), [371, 339, 144, 79, 46, 15, 8])


def test_downloads_once_into_the_named_folder(source, tmp_path, monkeypatch):
    monkeypatch.setenv("SKLEARN_LLD_DATA", str(tmp_path / "new" / "folder"))
    with pytest.raises(FileNotFoundError, match="FG-Net"):
        fetch_fgnet(download_if_missing=False)
    assert fetch_fgnet().data.shape == (20, 200)
    source.unlink()
    assert fetch_fgnet().data.shape == (20, 200)


def test_a_wrong_download_is_refused(source, tmp_path):
    source.write_bytes(b"something else")
    with pytest.raises(OSError, match="checksum"):
        fetch_fgnet(data_home=tmp_path / "data")
    assert not any((tmp_path / "data").iterdir())


@pytest.mark.parametrize("download", [False, True])
def test_a_users_own_file_is_left_alone(source, tmp_path, download):
    own = tmp_path / "FG-Net.mat"
    own.write_bytes(b"my own features")
    with pytest.raises(OSError, match="checksum of the published file"):
        fetch_fgnet(data_home=tmp_path, download_if_missing=download)
    assert own.read_bytes() == b"my own features"
