"""
How many people can I enrol, and at what threshold?
===================================================

A door must open for the people who are enrolled, and stay shut for strangers. From the
embeddings of 300 people, this finds the largest gallery that does both, and then builds
that gallery from new people to see whether the promise holds.
"""

# %%
# The sample
# ----------
# One row for each photo, and the person it shows. Put your own embeddings here.
from sklearn_lld.datasets import make_identities

shape = {"n_features": 32, "noise": 0.52}
sample = make_identities(300, 4, **shape, random_state=0)
X, person = sample.data, sample.target

# %%
# The size and its threshold
# --------------------------
# At most 5% of strangers may match someone (the FPIR), and 95% of the enrolled must be
# let in under their own name.
from sklearn_lld.capacity import identification_curve, max_gallery_size

size, lower, upper = max_gallery_size(X, person, 0.95, fpir=0.05, return_interval=True)
print(f"Enrol up to {size:,} people, and accept distances up to {size.threshold}.")
print(f"The 90% interval for that size runs from {lower:,} to {upper:,}.")
print("The real FPIR will be from {:.1%} to {:.1%}.".format(*size.fpir_interval))

# %%
# Does it hold?
# -------------
# Enrol that many new people, and search with their second photos and with strangers.
import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

crowd = make_identities(size + 5000, 2, **shape, random_state=1).data
gallery, probes = crowd[::2][:size], crowd[1::2]
nearest, distance = pairwise_distances_argmin_min(probes, gallery)
accepted = distance <= size.threshold
right = accepted[:size] & (nearest[:size] == np.arange(size))
print(
    f"Recognised: {right.mean():.1%}. Strangers let in: {accepted[size:].mean():.1%}."
)

# %%
# The whole picture
# -----------------
# A larger gallery gives a stranger more chances, so the threshold must tighten, and it
# turns more of the enrolled away. On the right is the simpler job of checking one
# claimed identity.
import matplotlib.pyplot as plt

from sklearn_lld.capacity import verification_curve
from sklearn_lld.plotting import IdentificationCurveDisplay, VerificationCurveDisplay

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for name, fpir in [("No strangers", None), ("5% of strangers let in", 0.05)]:
    curve = identification_curve(X, person, fpir=fpir, n_resamples=100)
    IdentificationCurveDisplay.from_predictions(curve, name=name, ax=left)
left.plot(size, 0.95, "ko")
left.annotate(
    f"{size:,} people at\nthreshold {size.threshold:.5g}",
    (size, 0.95),
    xytext=(-8, -8),
    textcoords="offset points",
    ha="right",
    va="top",
)
left.set(title="Who is this?", ylabel="Enrolled people recognised")
VerificationCurveDisplay.from_predictions(verification_curve(X, person), ax=right)
right.set_title("Is this who they claim to be?")
plt.show()
