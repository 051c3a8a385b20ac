"""Generated identity embeddings with known covariances."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz
from sklearn.utils import Bunch, check_random_state, check_scalar

from sklearn_lld._utils.validation import check_real


def make_identities(
    n_identities: int = 200,
    n_samples_per_identity: ArrayLike = 4,
    n_features: int = 16,
    *,
    n_informative: int | None = None,
    noise: float = 0.5,
    noise_correlation: float = 0.0,
    tail_dof: float | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Generate embeddings that scatter about one centre for each identity.

    Parameters
    ----------
    n_identities : int, default=200
        Number of identities.
    n_samples_per_identity : int or array-like of shape (n_identities,), default=4
        Number of rows of each identity.
    n_features : int, default=16
        Dimension of the embeddings.
    n_informative : int, default=None
        The centres are standard normal in the first `n_informative` features and
        zero in the rest. None means all features.
    noise : float, default=0.5
        Standard deviation of each feature about its identity's centre.
    noise_correlation : float, default=0.0
        The noise of features i and j has correlation
        ``noise_correlation ** abs(i - j)``. In (-1, 1).
    tail_dof : float, default=None
        Makes the noise multivariate Student's t with this many degrees of freedom
        (above 2) and the same covariance, so that a few rows are far noisier than
        the rest. None means Gaussian noise.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    identities : Bunch
        With these attributes:

        data : ndarray of shape (n_samples, n_features)
            The embeddings, identity by identity.
        target : ndarray of shape (n_samples,)
            The identity of each row, from 0 to ``n_identities - 1``.
        centers : ndarray of shape (n_identities, n_features)
            The true centre of each identity.
        between_covariance : ndarray of shape (n_features, n_features)
            The covariance that the centres are drawn with.
        within_covariance : ndarray of shape (n_features, n_features)
            The covariance that the noise is drawn with.

    Examples
    --------
    >>> from sklearn_lld.datasets import make_identities
    >>> people = make_identities(50, 3, 8, random_state=0)
    >>> people.data.shape, people.centers.shape
    ((150, 8), (50, 8))
    """
    check_scalar(n_identities, "n_identities", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    if n_informative is None:
        n_informative = n_features
    check_scalar(
        n_informative, "n_informative", Integral, min_val=0, max_val=n_features
    )
    noise = check_real(noise, "noise", low=0)
    rho = check_real(noise_correlation, "noise_correlation", -1, 1, closed="neither")
    counts = np.asarray(n_samples_per_identity)
    if (
        counts.dtype.kind not in "iu"
        or counts.shape not in [(), (n_identities,)]
        or counts.min() < 1
    ):
        raise ValueError(
            "n_samples_per_identity must be a positive integer, or one for each of "
            f"the {n_identities} identities."
        )
    rng = check_random_state(random_state)

    informative = (np.arange(n_features) < n_informative).astype(np.float64)
    centers = rng.standard_normal((n_identities, n_features)) * informative
    target = np.repeat(np.arange(n_identities), counts.astype(np.intp))
    correlation = toeplitz(rho ** np.arange(n_features))
    data = rng.standard_normal((len(target), n_features))
    if rho:
        data = data @ np.linalg.cholesky(correlation).T
    if tail_dof is not None:
        dof = check_real(tail_dof, "tail_dof", low=2, closed="neither")
        data *= np.sqrt((dof - 2) / rng.chisquare(dof, (len(target), 1)))
    data *= noise
    data += centers[target]
    return Bunch(
        data=data,
        target=target,
        centers=centers,
        between_covariance=np.diag(informative),
        within_covariance=noise**2 * correlation,
    )
