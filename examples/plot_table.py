"""
Prices from a raw table
=======================

Predict the whole distribution of a rent from a table with categories, free text and
missing values, and check that its intervals hold what they promise.
"""

# %%
# Generated adverts. Rents vary more in the centre, and a tenth give no floor area.

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
n = 3000
area = rng.uniform(20, 140, n)
district = rng.choice(["centre", "harbour", "suburb"], n)
words = rng.choice(["bright", "quiet", "damp", "balcony", "small", "old"], (n, 2))
rent = (
    14 * area**0.9 * pd.Series(district).map({"centre": 1.6, "harbour": 1.2}).fillna(1)
)
rent *= 1 + 0.15 * (words == "balcony").any(axis=1)
rent *= rng.lognormal(0, np.where(district == "centre", 0.2, 0.07))
flats = pd.DataFrame(
    {
        "area": np.where(rng.random(n) < 0.1, np.nan, area),
        "district": district,
        "advert": [f"Flat {i}: {a}, {b}" for i, (a, b) in enumerate(words)],
    }
)

# %%
# The table goes in as it is.

from sklearn.model_selection import train_test_split

from sklearn_lld import StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage

X_train, X_test, y_train, y_test = train_test_split(flats, rent, random_state=0)
model = StackingLLDRegressor(random_state=0).fit(X_train, y_train)
coverage = interval_coverage(y_test, model.predict_interval(X_test, coverage=0.9))
print(f"90% intervals hold {coverage:.0%} of the test rents")

# %%
# The intervals are as wide as each kind of flat needs.

import matplotlib.pyplot as plt

from sklearn_lld.plotting import CalibrationDisplay

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
areas = np.linspace(20, 140, 40)
for name in ("centre", "suburb"):
    rows = pd.DataFrame({"area": areas, "district": name, "advert": "quiet, old"})
    median, intervals = model.predict(rows, return_interval=True)
    (line,) = left.plot(areas, median, label=name)
    left.fill_between(areas, *intervals.T, color=line.get_color(), alpha=0.2)
    shown = (X_test.district == name) & ~X_test.advert.str.contains("balcony")
    left.scatter(X_test.area[shown], y_test[shown], s=6, color=line.get_color())
left.set(xlabel="Floor area", ylabel="Rent", title="Medians and 90% intervals")
left.legend()
CalibrationDisplay.from_estimator(model, X_test, y_test, ax=right)
right.set_title("Coverage on the test rows")
plt.show()

# %%
# Which columns matter, and how? scikit-learn's tools answer both. Partial dependence
# reads `predict`, so a small wrapper offers it the chance of a high rent as that.

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import PartialDependenceDisplay, permutation_importance

from sklearn_lld import LabelDistributions
from sklearn_lld.metrics import get_scorer


class ChanceOfHighRent(RegressorMixin, BaseEstimator):
    def fit(self, X=None, y=None):
        self.model_ = model
        return self

    def predict(self, X):
        return LabelDistributions.from_estimator(self.model_, X).sf([1000])[:, 0]


fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
loss = permutation_importance(
    model, X_test, y_test, scoring=get_scorer("neg_crps"), random_state=0
)
left.barh(X_test.columns, loss.importances_mean, xerr=loss.importances_std)
left.set(xlabel="Rise in CRPS when shuffled", title="Which columns matter")
PartialDependenceDisplay.from_estimator(
    ChanceOfHighRent().fit(), X_test.dropna(), ["area"], grid_resolution=20, ax=right
).axes_[0, 0].set(ylabel="Chance of a rent over 1,000", title="How area matters")
plt.show()

# %%
# An ordered category works the same way, and the answers are categories.

from sklearn_lld import OrdinalLLDClassifier

bands = pd.qcut(y_train, 4, labels=["cheap", "modest", "dear", "luxury"])
classifier = OrdinalLLDClassifier(random_state=0).fit(X_train, bands)
band, intervals = classifier.predict(X_test[:5], return_interval=True)
print(X_test[:5].assign(band=band, lowest=intervals[:, 0], highest=intervals[:, 1]))
