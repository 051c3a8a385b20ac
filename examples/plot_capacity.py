"""
How many identities can an embedding tell apart?
================================================

Start from an array of embeddings and a name for each row. There are two answers: the
packing bound of Gong, Boddeti and Jain, and the largest gallery in which a search
still finds the right person. They differ by orders of magnitude, for good reasons.
"""

# %%
# The data
# --------
# Face embeddings of Labeled Faces in the Wild, if the folder that ``SKLEARN_LLD_DATA``
# names holds them. Otherwise generated ones, a few of whose rows are very noisy, as a
# few photos are.
import os
from pathlib import Path

import numpy as np

from sklearn_lld.datasets import make_identities

path = Path(os.environ.get("SKLEARN_LLD_DATA", "")) / "lfw_dlib.npz"
if path.is_file():
    source = "LFW faces, embedded by dlib"
    with np.load(path) as lfw:
        embeddings, numbers = lfw["X"], lfw["identity"]
else:
    source = "generated embeddings (SKLEARN_LLD_DATA holds no lfw_dlib.npz)"
    people = make_identities(
        1000, 4, 64, n_informative=32, noise=0.6, tail_dof=6, random_state=0
    )
    embeddings, numbers = people.data, people.target
names = np.array([f"person {number}" for number in numbers])

print(f"Data: {source}")
print(
    f"{len(names)} rows of {len(set(names))} people, {embeddings.shape[1]} dimensions"
)

# %%
# The bound
# ---------
# Project to 32 dimensions, model each row's noise, and count how many identities'
# ellipsoids fit in the population's. Some people stay out of the fit, to check it.
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline

from sklearn_lld import GaussianCapacityEstimator, MDSProjector, UncertaintyStudent

splitter = GroupShuffleSplit(test_size=0.2, random_state=0)
train, test = next(splitter.split(embeddings, groups=names))
chain = make_pipeline(
    MDSProjector(32, random_state=0),
    UncertaintyStudent(random_state=0),
    GaussianCapacityEstimator(far=1e-3),
).fit(embeddings[train], names[train])

print("On people kept out of the fit:")
print(f"  relative error of distances {chain[0].stress(embeddings[test]):.3f}")
print(
    f"  verification score {chain.score(embeddings[test], names[test]):.3f} (1 is best)"
)
for far in (1e-2, 1e-3, 1e-6):
    print(f"Bound at far={far:g}: 10^{chain[-1].log10_capacity(far):.1f} identities")

# %%
# The gallery size
# ----------------
# Enrol one row of each person, and search with another, in the same 32 dimensions. Up
# to the number of people in the data the accuracy is measured; beyond, extrapolated.
from sklearn_lld.capacity import max_gallery_size

projected = chain[0].transform(embeddings)
size, lower, upper = max_gallery_size(projected, names, 0.9, return_interval=True)
print(f"Largest gallery with 90% rank-1 accuracy: {size:,} ({lower:,} to {upper:,})")
print(
    "The bound packs equal Gaussian ellipsoids with no gaps, at the best places.\n"
    "Real people fall at random, some close together, and some rows are far noisier\n"
    "than the rest. Size a system, and choose an embedding, by the gallery."
)

# %%
# Why they differ
# ---------------
# - The bound divides one volume by another, as if identities could be placed at will.
#   Real ones fall at random, and collide long before the space is full.
# - It gives every identity the same Gaussian noise. Most real errors come from the few
#   rows that are much noisier.
# - Its ``far`` is the share of an identity's rows outside its own ellipsoid, not a
#   measured rate of impostors.
# - Every added dimension multiplies it, and it does not rank embeddings.
#
# The fitted model is also a matcher. Its log ratio for two rows is above 0 where they
# more likely show one person than two.
import matplotlib.pyplot as plt

from sklearn_lld.plotting import CapacityDisplay

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
CapacityDisplay.from_estimator(chain, ax=left)
left.set_title("The packing bound")

rows = chain[:-1].transform(embeddings[test])
pairs = np.triu_indices(len(rows), 1)
ratios = chain[-1].score_matrix(rows, rows)[pairs]
same = (names[test, None] == names[test])[pairs]
bins = np.histogram_bin_edges(ratios, 60)
for label, kind in [("Two people", ~same), ("One person", same)]:
    right.hist(ratios[kind], bins, density=True, alpha=0.6, label=label)
right.set(title="The matcher, on new people", xlabel="Log ratio", ylabel="Density")
right.legend()
plt.show()
