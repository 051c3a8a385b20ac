"""Generated photos of people as they age."""

from numbers import Integral

import numpy as np
from sklearn.utils import Bunch, check_random_state, check_scalar

from sklearn_lld._utils.validation import check_real

MAX_AGE = 80


def make_ageing(
    n_people: int = 60,
    n_photos: int = 10,
    n_features: int = 40,
    *,
    noise: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Generate features of people photographed at several ages.

    As in real ageing databases, most photos are of the young, faces change fastest in
    childhood, each person has a look and a pace of ageing of their own, and the
    features have the falling variances of principal components.

    Parameters
    ----------
    n_people : int, default=60
        The number of people.
    n_photos : int, default=10
        The number of photos of each.
    n_features : int, default=40
        The number of features.
    noise : float, default=1.0
        The strength of everything that is not age.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    Bunch
        `data` of shape (n_people * n_photos, n_features); `target`, whole ages from 0
        to 80, and `groups`, the people, both of shape (n_people * n_photos,).

    Examples
    --------
    >>> from sklearn_lld.datasets import make_ageing
    >>> faces = make_ageing(n_people=5, n_photos=4, n_features=3, random_state=0)
    >>> faces.data.shape
    (20, 3)
    """
    check_scalar(n_people, "n_people", Integral, min_val=1)
    check_scalar(n_photos, "n_photos", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_real(noise, "noise", 0)
    rng = check_random_state(random_state)
    groups = np.repeat(np.arange(n_people), n_photos)

    oldest = np.minimum(10 + rng.gamma(2.5, 10, n_people), MAX_AGE)
    fraction = np.sort(rng.beta(1, 1.3, (n_people, n_photos)), axis=1).ravel()
    ages = np.round(fraction * oldest[groups]).astype(np.int64)

    looks = ages * np.exp(0.1 * noise * rng.standard_normal(n_people))[groups]
    growth, maturity, wear = np.exp(-looks / 6), np.sqrt(looks / 20), (looks / 50) ** 2
    changes = np.column_stack([growth, maturity, wear])
    signal = changes @ rng.standard_normal((3, n_features))
    person = rng.standard_normal((n_people, n_features))[groups]
    photo = rng.standard_normal(signal.shape)
    spread = np.arange(1, n_features + 1) ** -0.5
    data = (signal + noise * (0.6 * person + 0.8 * photo)) * spread
    return Bunch(data=data, target=ages, groups=groups)
