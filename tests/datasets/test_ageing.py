import numpy as np
from numpy.testing import assert_array_equal
from scipy.stats import skew

from sklearn_lld.datasets import make_ageing


def test_seeded_grouped_and_skewed():
    faces = make_ageing(200, 5, 7, random_state=0)
    assert faces.data.shape == (1000, 7)
    assert_array_equal(np.bincount(faces.groups), np.full(200, 5))
    assert skew(faces.target) > 0.5
    assert_array_equal(faces.data, make_ageing(200, 5, 7, random_state=0).data)
    assert not np.array_equal(faces.data, make_ageing(200, 5, 7, random_state=1).data)


def test_without_noise_the_features_depend_on_age_alone():
    faces = make_ageing(noise=0, random_state=0)
    assert len(np.unique(faces.data.round(9), axis=0)) == len(np.unique(faces.target))
