"""
The FG-NET experiment of the paper
==================================

Geng, Yin and Zhou (TPAMI 2013) test on each person in turn, sweep the width of three
label distributions, and compare with general-purpose learners. This redoes that with
a :class:`~sklearn.pipeline.Pipeline`, :class:`~sklearn.model_selection.GridSearchCV`
and :class:`~sklearn.model_selection.LeaveOneGroupOut`.

It takes about ten minutes on FG-NET. Where that file is absent it runs on a small
generated set, with which the published figures cannot be compared.
"""

# %%
from sklearn_lld.datasets import fetch_fgnet, make_ageing

try:
    faces, source = fetch_fgnet(download_if_missing=False), "FG-NET"
except FileNotFoundError:
    faces = make_ageing(n_people=8, n_photos=20, n_features=10, random_state=0)
    faces.data -= faces.data.mean(axis=0)  # Like FG-NET's, which need no intercept.
    source = "generated data"
X, age, person = faces.data, faces.target, faces.groups
print(f"Using {source}: {len(X)} photos of {len(set(person))} people.")

# %%
# The σ and l sweeps
# ------------------
# The paper has no intercept and predicts the most likely age. Its error is pooled over
# photos, whereas a search averages over folds; scoring each fold by its *summed* error
# makes the two agree. Its tables quote the triangle's whole base, which is twice ``l``.
import numpy as np
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import Pipeline

from sklearn_lld import IISLLDRegressor


def share_of_pooled_error(y_true, y_pred):
    return np.abs(y_true - y_pred).sum() * len(set(person)) / len(age)


sigmas, ls = [0, 1, 2, 3, 4], [2, 3, 4, 5]
iis = IISLLDRegressor(solver="iis", decision="mode", fit_intercept=False)
search = GridSearchCV(
    Pipeline([("model", iis)]),
    [{"model__sigma": sigmas}, {"model__l": ls}],
    scoring=make_scorer(share_of_pooled_error, greater_is_better=False),
    cv=LeaveOneGroupOut(),
    n_jobs=-1,
).fit(X, age, groups=person)
gaussian, triangle = np.split(-search.cv_results_["mean_test_score"], [len(sigmas)])

# %%
import matplotlib.pyplot as plt

_, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(7, 3), layout="constrained")
left.plot(sigmas, gaussian, marker="o")
left.set(xlabel="σ (0 is a single label)", ylabel="Mean absolute error", xticks=sigmas)
right.plot(ls, triangle, marker="o")
_ = right.set(xlabel="l", xticks=ls)

# %%
# Against other learners
# ----------------------
# As in the paper, the baselines treat each age as a class, and the IIS rows show the
# best width on the test folds. scikit-learn's tree is CART, not C4.5.
import warnings

from sklearn import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural")
best_sigma = sigmas[1 + gaussian[1:].argmin()]
learners = {
    "IIS, Gaussian": (clone(iis).set_params(sigma=best_sigma), 5.77),
    "Default": (IISLLDRegressor(), None),
    "balance=0.5": (IISLLDRegressor(balance=0.5), None),
    "kNN": (KNeighborsClassifier(30), 8.24),
    "MLP": (MLPClassifier([100], random_state=0), 11.85),
    "Tree": (DecisionTreeClassifier(random_state=0), 9.34),
    "SVM": (SVC(gamma=0.5), 7.25),
}
print(f"{'':15}{'here':>6}{'published':>11}")
print(f"{'IIS, single':15}{gaussian[0]:6.2f}{6.27:11}")
print(f"{'IIS, triangle':15}{triangle.min():6.2f}{5.90:11.2f}")
predicted = {}
for name, (model, published) in learners.items():
    predicted[name] = cross_val_predict(
        model, X, age, groups=person, cv=LeaveOneGroupOut(), n_jobs=-1
    )
    print(f"{name:15}{np.abs(predicted[name] - age).mean():6.2f}{published or '':>11}")

# %%
# By decade
# ---------
from sklearn_lld.plotting import ErrorByRangeDisplay

_, ax = plt.subplots(layout="constrained")
by_decade = [2.83, 5.21, 6.60, 11.62, 12.57, 21.73, 24.00]
ax.plot(np.arange(5, 70, 10), by_decade, "k--", label="Published, FG-NET")
for name in ["IIS, Gaussian", "Default", "balance=0.5"]:
    ErrorByRangeDisplay.from_predictions(age, predicted[name], name=name, ax=ax)
plt.show()
