"""
Honest distributions and biological age
=======================================

Test predicted distributions on people that the model has not seen, and find who looks
older than they are.
"""

# %%
# Held-out distributions
# ----------------------
# Each column is one photo's distribution, from a model fitted without that person.
import matplotlib.pyplot as plt

from sklearn_lld import IISLLDRegressor
from sklearn_lld.datasets import make_ageing
from sklearn_lld.metrics import crps
from sklearn_lld.model_selection import cross_val_gap, cross_val_predict_distribution
from sklearn_lld.plotting import CalibrationDisplay, DistributionDisplay

faces = make_ageing(n_people=100, n_features=20, noise=1.5, random_state=0)
X, age, person = faces.data, faces.target, faces.groups
labels, distributions = cross_val_predict_distribution(
    IISLLDRegressor(), X, age, groups=person
)
_, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
DistributionDisplay.from_predictions(
    age, distributions, labels, label_name="Age", ax=ax
)

# %%
# Coverage and gaps
# -----------------
# Cubing the probabilities makes the model too sure, which both its coverage and its
# CRPS show. The raw gap between predicted and true age falls with age; the corrected
# one does not.
_, axes = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
for name, mass in {"As fitted": distributions, "Too sure": distributions**3}.items():
    name = f"{name}, CRPS {crps(age, mass, labels):.2f}"
    CalibrationDisplay.from_predictions(age, mass, labels, name=name, ax=axes[0])

result = cross_val_gap(IISLLDRegressor(), X, age, groups=person)
gaps = {"Raw gap": result.raw_gap, "Corrected gap": result.gap}
axes[2].sharey(axes[1])
for ax, (name, gap) in zip(axes[1:], gaps.items(), strict=True):
    ax.scatter(age, gap, s=5, alpha=0.4, linewidths=0)
    ax.axhline(0, color="0.6", linestyle=":")
    ax.set(xlabel="Age", ylabel=f"{name} (years)")
plt.show()
