"""
Rows in time order
==================

Predict next year's sales from a table of weeks. With folds that look forward, the
predictions follow the growth beyond every training label.
"""

# %%
# Generated sales, which grow by a third a year and peak in summer.

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
weeks = pd.DataFrame({"date": pd.date_range("2019-01-07", periods=365, freq="7D")})
years = np.arange(365) / 52.18
sales = 100 * 1.33**years * (1 - 0.2 * np.cos(2 * np.pi * years))
sales *= rng.lognormal(0, 0.06, 365)

# %%
# The last year is left to be predicted.

import matplotlib.pyplot as plt
from sklearn.model_selection import TimeSeriesSplit

from sklearn_lld import StackingLLDRegressor
from sklearn_lld.metrics import interval_coverage

model = StackingLLDRegressor(cv=TimeSeriesSplit(), random_state=0)
model.fit(weeks[:-52], sales[:-52])
medians, intervals = model.predict(weeks[-52:], return_interval=True)
print(f"90% intervals hold {interval_coverage(sales[-52:], intervals):.0%}")

fig, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
ax.plot(weeks.date, sales, ".", color="grey", markersize=3, label="Actual")
ax.plot(weeks.date[-52:], medians, label="Median and 90% interval")
ax.fill_between(weeks.date[-52:], *intervals.T, alpha=0.25)
ax.axhline(sales[:-52].max(), color="black", linestyle=":", label="Top training label")
ax.set(ylabel="Weekly sales")
ax.legend()
plt.show()
