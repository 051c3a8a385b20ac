"""The scorer identification_accuracy in searches."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lld import GaussianCapacityEstimator
from sklearn_lld.capacity import identification_curve
from sklearn_lld.datasets import make_identities
from sklearn_lld.metrics import get_scorer

PEOPLE = make_identities(160, 3, 30, n_informative=8, noise=0.4, random_state=0)
NEW = make_identities(160, 3, 30, n_informative=8, noise=0.4, random_state=1)
X, y = PEOPLE.data, np.char.add("person ", PEOPLE.target.astype(str))


@pytest.mark.parametrize(
    ("model", "name", "routing"),
    [
        (PCA(), "n_components", False),
        (make_pipeline(PCA(), StandardScaler()), "pca__n_components", True),
        (make_pipeline(PCA(), GaussianCapacityEstimator()), "pca__n_components", False),
    ],
)
def test_a_search_finds_the_informative_dimensions(model, name, routing):
    scorer = get_scorer("identification_accuracy", gallery_size=200, fpir=0.1)
    grid = {name: [3, 8] if hasattr(model, "predict") else [3, 8, 30]}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(model, grid, scoring=scorer, cv=GroupKFold(2))
        search.fit(X, y, groups=y)
    assert search.best_params_ == {name: 8}
    saved = pickle.loads(pickle.dumps(search))
    assert saved.score(NEW.data, NEW.target) == scorer(search, NEW.data, NEW.target)


def test_the_score_is_the_curve_of_what_is_deployed():
    chain = make_pipeline(PCA(8), GaussianCapacityEstimator()).fit(NEW.data, NEW.target)
    scorer = get_scorer("identification_accuracy", rank=2)
    curve = identification_curve(X, y, 160, rank=2, metric=chain)
    assert scorer(chain, X, y) == pytest.approx(curve.accuracy[0])
    scorer = get_scorer("identification_accuracy", gallery_size=9, metric="cosine")
    curve = identification_curve(chain[0].transform(X), y, 9, metric="cosine")
    assert scorer(chain[:1], X, y) == pytest.approx(curve.accuracy[0])


def test_what_cannot_be_scored_is_explained():
    scorer = get_scorer("identification_accuracy")
    with pytest.raises(TypeError, match="needs a transformer"):
        scorer(DummyClassifier().fit(X, y), X, y)
    with pytest.raises(ValueError, match="sample_weight"):
        scorer(PCA().fit(X), X, y, sample_weight=np.arange(len(X)))


def test_roles_occasions_and_subgroups_are_routed_to_the_scorer():
    place = np.arange(len(y)) % 3
    params = {
        "enrolled": place < 2,
        "occasions": place > 0,
        "subgroups": PEOPLE.target % 2,
    }
    train, test = np.arange(240), np.arange(240, 480)
    scoring = {
        "all": get_scorer("identification_accuracy"),
        "worst": get_scorer("identification_accuracy", worst_subgroup=True),
    }
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            PCA(4), X, y, cv=[(train, test)], scoring=scoring, params=params
        )
    rows = PCA(4).fit(X[train]).transform(X[test])
    curve = identification_curve(
        rows, y[test], 80, **{k: v[test] for k, v in params.items()}
    )
    assert found["test_all"] == pytest.approx(curve.accuracy)
    worst = min(rates.accuracy for rates in curve.by_subgroup.values())
    assert found["test_worst"] == pytest.approx(worst)
    assert worst < curve.accuracy != identification_curve(rows, y[test], 80).accuracy
