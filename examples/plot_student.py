"""
Which rows can be trusted?
==========================

Some photos of a person are sharp and some are blurred. The student learns, from
identities alone, how far each embedding is likely to lie from its person's centre.
"""

# %%
# Embeddings with uneven noise
# ----------------------------
# Here the noise grows with the first coordinate. The student is not told so.

import numpy as np

rng = np.random.default_rng(0)
identity = np.repeat(np.arange(1000), 4)
centers = rng.normal(size=(1000, 2))[identity]
noise = 0.03 + 0.3 / (1 + np.exp(-2 * centers[:, :1]))
X = centers + noise * rng.normal(size=centers.shape)
new = identity >= 800  # people kept out of the fit

# %%
# A centre and an uncertainty for each row
# ----------------------------------------

from sklearn_lld import UncertaintyStudent

student = UncertaintyStudent(max_iter=1000, random_state=0)
student.fit(X[~new], identity[~new])
mean, std = student.predict(X[new], return_std=True)

covered = np.abs(centers[new] - mean) < 1.645 * std
print(f"90% intervals hold {covered.mean():.0%} of the new people's centres")

# %%
# The regions grow with the noise
# -------------------------------

import matplotlib.pyplot as plt
from matplotlib.patches import Ellipse

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
shown = slice(0, 160, 4)  # one row each of 40 people
for center, size in zip(mean[shown], 2 * 2.146 * std[shown], strict=True):
    left.add_patch(Ellipse(center, *size, alpha=0.15))
left.scatter(*X[new][shown].T, s=12, label="row, with its 90% region")
left.scatter(*centers[new][shown].T, c="C1", marker="+", label="true centre")
left.set(xlabel="first coordinate", ylabel="second coordinate", title="New people")
left.legend(loc="upper left")
left.set_ylim(top=4.2)

right.scatter(noise[new], std[:, 1], s=6, alpha=0.4)
right.axline((0, 0), slope=1, color="gray", linestyle="--")
right.set(
    xlabel="true noise",
    ylabel="predicted standard deviation",
    title="Each row's uncertainty",
)
plt.show()
