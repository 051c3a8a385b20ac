"""The FG-NET ageing database."""

import hashlib
import os
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

FILENAME = "FG-Net.mat"
URL = (
    "https://raw.githubusercontent.com/SpriteMisaka/PyLDL/"
    f"082937638e075b35d349a2e69e36219d52512dc8/datasets/{FILENAME}"
)
SHA256 = "9b016b9304a2f75a1fa9b41b455dca8c07d779d2580dbb1d4f25f33ff8bf5c33"
N_PARAMETERS = 200


def fetch_fgnet(
    *, data_home: str | os.PathLike | None = None, download_if_missing: bool = True
) -> Bunch:
    """Load appearance parameters and ages for 1,002 photos of 82 people.

    The photos are the FG-NET consortium's, and the features are as published in the
    PyLDL repository, which states no licence for them. The file is checked against its
    checksum; once it is there, no network is needed. Another file of the same name
    raises `OSError` and is left alone.

    Parameters
    ----------
    data_home : path-like, default=None
        The folder for the file. None is the folder that the environment variable
        `SKLEARN_LLD_DATA` names, or else scikit-learn's data folder.
    download_if_missing : bool, default=True
        If False, a missing file raises `FileNotFoundError`.

    Returns
    -------
    Bunch
        `data` of shape (1002, 200); `target`, the ages, and `groups`, the people from
        0 to 81, both of shape (1002,).

    Examples
    --------
    >>> from sklearn_lld.datasets import fetch_fgnet, make_ageing
    >>> try:
    ...     faces = fetch_fgnet(download_if_missing=False)
    ... except FileNotFoundError:
    ...     faces = make_ageing(random_state=0)
    >>> sorted(faces)
    ['data', 'groups', 'target']
    """
    home = data_home or os.environ.get("SKLEARN_LLD_DATA") or get_data_home()
    folder = Path(home).expanduser()
    path = folder / FILENAME
    if not os.path.lexists(path):
        if not download_if_missing:
            raise FileNotFoundError(f"{FILENAME} is not in {folder}.")
        folder.mkdir(parents=True, exist_ok=True)
        fetch_file(URL, folder, FILENAME, SHA256)
    elif hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise OSError(
            f"{path} does not have the checksum of the published file. Move it away, "
            "or choose another data_home."
        )
    contents = loadmat(path)
    ages = contents["age"].ravel().astype(np.int64)
    features = np.ascontiguousarray(contents["features"][:, :N_PARAMETERS])
    return Bunch(data=features, target=ages, groups=_people(ages))


def _people(ages: np.ndarray) -> np.ndarray:
    """The file has no ids, but lists each person's photos in order of age."""
    starts = np.r_[False, np.diff(ages) < 0]
    # The one exception: row 14 is the first person's, out of order.
    starts[14:16] = False, True
    return starts.cumsum()
