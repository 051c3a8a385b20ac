"""
Probabilities, means and survival
=================================

Ask a model for more than a median: the chance of exceeding a value, an expected cost,
and the share of patients who are alive at each time.
"""

# %%
# The chance of exceeding a value
# -------------------------------
# The costs are generated, so the true chances are known.
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import CensoredData, ecdf, lognorm

from sklearn_lld import IISLLDRegressor, LabelDistributions

rng = np.random.default_rng(0)
X = rng.standard_normal((3000, 3))
cost = rng.lognormal(6 + 0.7 * X[:, 0], 0.8)
model = IISLLDRegressor(decision="mean").fit(X, cost)

risks = {"Low risk": -1, "Average risk": 0, "High risk": 1}
new = np.outer(list(risks.values()), [1, 0, 0])
limits = np.linspace(0, 3000, 200)
chances = LabelDistributions.from_estimator(model, new).sf(limits)

_, ax = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
for name, chance in zip(risks, chances, strict=True):
    ax.plot(limits, chance, label=name)
truth = lognorm.sf(limits[:, None], 0.8, scale=np.exp(6 + 0.7 * new[:, 0]))
ax.plot(limits, truth, "k:", linewidth=1, label=["Truth", "_", "_"])
ax.set(xlabel="Cost", ylabel="Chance of a higher cost")
ax.legend()

# %%
# Expected costs
# --------------
# Medians fall short of the total when the costs are skewed. Means add up to it.
costs = LabelDistributions.from_estimator(model, X)
order = np.argsort(X[:, 0])
sums = {"Means": costs.mean(), "Medians": costs.median()}

_, ax = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
for name, values in sums.items():
    ax.plot(values[order].cumsum() / 1000, label=name)
ax.plot(cost[order].cumsum() / 1000, "k:", label="Actual costs")
ax.set(xlabel="Rows, from low to high risk", ylabel="Running total (thousands)")
ax.legend()

# %%
# Survival curves
# ---------------
# Patients are followed for up to two years. A censored time is a range with an open
# end, and the curves stop where the follow-up does.
lifetime = rng.exponential(1200 * np.exp(-X[:, 0]))
follow_up = rng.uniform(0, 2000, 3000).clip(max=730)
time, event = np.minimum(lifetime, follow_up), lifetime <= follow_up
model = IISLLDRegressor(target_type="range")
model.fit(X, np.c_[time, np.where(event, time, np.inf)])

days = np.arange(0, 900, 10)
curves = LabelDistributions.from_estimator(model, new).sf(days)
overall = LabelDistributions.from_estimator(model, X).sf(days).mean(axis=0)

_, ax = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
for name, curve in zip(risks, curves, strict=True):
    ax.plot(days, curve, label=name)
ax.plot(days, overall, color="0.6", label="Mean of all patients")
kaplan_meier = ecdf(CensoredData.right_censored(time, ~event)).sf
ax.plot(kaplan_meier.quantiles, kaplan_meier.probabilities, "k:", label="Kaplan-Meier")
ax.axvspan(730, 900, color="0.93")
ax.text(815, 0.5, "Not known", ha="center", color="0.4")
ax.set(xlabel="Days", ylabel="Share alive", xlim=(0, 900), ylim=(0, 1.02))
ax.legend(loc="lower left")
plt.show()
