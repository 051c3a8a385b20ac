"""
Ages from a table of features
=============================

From a DataFrame with feature, age and person columns to ages with calibrated
intervals, tested on people that the model has not seen.
"""

# %%
# The table holds FG-NET if that has been fetched, and generated data if not.
import pandas as pd

from sklearn_lld.datasets import fetch_fgnet, make_ageing

try:
    faces, source = fetch_fgnet(download_if_missing=False), "FG-NET"
except FileNotFoundError:
    faces, source = make_ageing(n_people=100, random_state=0), "generated data"
table = pd.DataFrame(faces.data).add_prefix("feature_")
table = table.assign(age=faces.target, person=[f"person {i}" for i in faces.groups])
print(f"Using {source}: {len(table)} photos of {table.person.nunique()} people.")
X, age, person = table.filter(like="feature_"), table.age, table.person

# %%
# With nothing tuned
# ------------------
# Photos of one person are alike, so each person must stay on one side of every split.
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from sklearn_lld import IISLLDRegressor

predicted = {}
for model in [RidgeCV(), IISLLDRegressor(), IISLLDRegressor(balance=0.5)]:
    ages = cross_val_predict(model, X, age, groups=person, cv=LeaveOneGroupOut())
    predicted[str(model)] = ages
    print(f"{model}: mean absolute error {mean_absolute_error(age, ages):.2f} years")

# %%
# Each prediction is a whole distribution. Old ages are rare, and so predicted worst.
import matplotlib.pyplot as plt

from sklearn_lld.model_selection import cross_val_predict_distribution
from sklearn_lld.plotting import DistributionDisplay, ErrorByRangeDisplay

labels, distributions = cross_val_predict_distribution(
    IISLLDRegressor(), X, age, groups=person, cv=10
)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
DistributionDisplay.from_predictions(age, distributions, labels, ax=left)
for name, ages in predicted.items():
    ErrorByRangeDisplay.from_predictions(age, ages, name=name, ax=right)

# %%
# A chosen width and calibrated intervals
# ---------------------------------------
from sklearn.model_selection import GroupShuffleSplit

from sklearn_lld import IISLLDRegressorCV

train, test = next(
    GroupShuffleSplit(test_size=0.3, random_state=0).split(X, age, person)
)
search = IISLLDRegressorCV().fit(
    X.iloc[train], age.iloc[train], groups=person.iloc[train]
)
lower, upper = search.predict_interval(X.iloc[test], coverage=0.9).T
print(f"Chosen: {search.best_params_}")
print(
    f"90% intervals hold {age.iloc[test].between(lower, upper).mean():.0%} of new "
    f"people's ages, and are {(upper - lower).mean():.1f} years wide on average."
)

# %%
# The effect of σ
# ---------------
# scikit-learn's own displays work as for any regressor.
from sklearn.model_selection import GroupKFold, ValidationCurveDisplay

ValidationCurveDisplay.from_estimator(
    IISLLDRegressor(),
    X,
    age,
    groups=person,
    cv=GroupKFold(5),
    param_name="sigma",
    param_range=[0, 1, 2, 3, 4, 5, 6],
    scoring="neg_mean_absolute_error",
    negate_score=True,
    score_name="Mean absolute error",
)
plt.show()
