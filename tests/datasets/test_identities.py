import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kurtosis

from sklearn_lld.datasets import make_identities


@pytest.mark.parametrize(("tail_dof", "excess_kurtosis"), [(None, 0), (10, 1)])
def test_rows_follow_the_stated_covariances(tail_dof, excess_kurtosis):
    people = make_identities(
        20_000,
        3,
        4,
        n_informative=2,
        noise=2,
        noise_correlation=-0.5,
        tail_dof=tail_dof,
        random_state=0,
    )
    noise = people.data - people.centers[people.target]
    assert_allclose(people.within_covariance[0], [4, -2, 1, -0.5])
    assert_array_equal(people.between_covariance, np.diag([1, 1, 0, 0]))
    assert_allclose(np.cov(noise.T), people.within_covariance, atol=0.1)
    assert_allclose(np.cov(people.centers.T), people.between_covariance, atol=0.03)
    assert_allclose(kurtosis(noise), excess_kurtosis, atol=0.25)


def test_each_identity_can_have_its_own_number_of_rows():
    people = make_identities(3, [1, 3, 2], 5, noise=0)
    assert_array_equal(people.target, [0, 1, 1, 1, 2, 2])
    assert_array_equal(people.data, people.centers[people.target])


def test_the_seed_decides_the_draw():
    first, again, other = (make_identities(random_state=s).data for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_identities", 0),
        ("n_samples_per_identity", 0),
        ("n_samples_per_identity", 2.5),
        ("n_samples_per_identity", [2, 2]),
        ("n_features", 0),
        ("n_informative", 17),
        ("noise", np.nan),
        ("noise_correlation", 1),
        ("tail_dof", 2),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        make_identities(**{name: value})
