import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lld import IISLLDRegressor
from sklearn_lld.metrics import kl_divergence, mae_by_range

FIVE_FOLDS = KFold(5, shuffle=True, random_state=0)


def held_out_ages(faces, **params):
    return cross_val_predict(
        IISLLDRegressor(**params),
        faces.data,
        faces.target,
        groups=faces.groups,
        cv=LeaveOneGroupOut(),
    )


def test_iis_reproduces_the_paper(fgnet):
    ages = held_out_ages(fgnet, solver="iis", decision="mode", fit_intercept=False)
    assert np.abs(ages - fgnet.target).mean() == pytest.approx(5.77, abs=0.2)


def test_the_default_beats_the_paper(fgnet):
    assert np.abs(held_out_ages(fgnet) - fgnet.target).mean() <= 4.45


def test_balance_beats_the_paper_in_every_decade(fgnet):
    ages = held_out_ages(fgnet, balance=0.5)
    assert np.abs(ages - fgnet.target).mean() <= 4.45
    published = [2.83, 5.21, 6.60, 11.62, 12.57, 21.73, 24.00]
    assert np.all(mae_by_range(fgnet.target, ages).mae < published)


def test_balance_does_not_favour_labels_without_data(fgnet):
    ages = held_out_ages(fgnet, balance=0.5, labels=range(101))
    assert np.abs(ages - fgnet.target).mean() <= 4.45
    assert ages.max() < 75


def test_beats_ridge_on_abalone(load_npz):
    data = load_npz("abalone")

    def mae(model):
        model = make_pipeline(StandardScaler(), model)
        rings = cross_val_predict(model, data["X"], data["y"], cv=FIVE_FOLDS)
        return np.abs(rings - data["y"]).mean()

    assert mae(IISLLDRegressor()) < mae(RidgeCV())


@pytest.mark.parametrize("name", ["SJAFFE", "SBU_3DFE", "Yeast_alpha"])
def test_soft_targets_get_nearly_the_best_alpha(load_npz, name):
    data = load_npz(f"ldl_{name}")
    X, D = data["X"], data["D"]

    def kl(**params):
        model = IISLLDRegressor(**params)
        return kl_divergence(D, cross_val_predict(model, X, D, cv=FIVE_FOLDS))

    alphas = X.var(axis=0).sum() * np.logspace(-7, 0, 8)
    assert kl() < 1.05 * min(kl(alpha=alpha, smoothness=0) for alpha in alphas)
