"""False matches by look-alikes, such as relatives or repeated sentences.

They are too few to bend the tail model, but at a strict threshold they are most of the
false matches. A look-alike is anywhere between a mate and an ordinary close impostor:
its log distance lies between a random mate's and the edge of the sample's closest
pairs, and the chance that it is within a share of that way is the share cubed. How
many there are follows from the excess of those pairs over the tail model's.
"""

from collections.abc import Callable

import numpy as np

# The closest pairs of identities in the sample, which are searched for an excess,
N_CLOSEST = 20
# in this many bins of the log distance.
N_BINS = 12
# Each resample adds a Gamma variable with this mean, for look-alikes that the sample
# lacks by chance. A pair is seen from both its sides, so the variable's scale is 2.
UNSEEN = 0.2


def look_alike_counts(
    logs: np.ndarray,
    nearest: np.ndarray,
    weights: np.ndarray,
    mates: np.ndarray,
    modelled: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """The expected number of probes that have a look-alike within each distance.

    Parameters
    ----------
    logs : ndarray of shape (n_thresholds,)
        The log distances.
    nearest : ndarray of shape (n_trials,)
        Log distance to the nearest impostor.
    weights : ndarray of shape (n_weightings, n_trials)
        Each row sums to the number of identities that have probes.
    mates : ndarray of shape (n_mates,)
        Log distances between probes and their mates.
    modelled : callable
        From log distances to the weight of the trials that the tail model expects to
        have an impostor within each.
    rng : Generator
        Source of the unseen look-alikes.

    Returns
    -------
    counts : ndarray of shape (n_weightings, n_thresholds)
    """
    edge = np.quantile(nearest, min(N_CLOSEST / weights[0].sum(), 0.5))
    mates = mates[mates < edge]
    if not len(mates) or nearest.min() >= edge:
        return np.zeros((len(weights), len(logs)))
    mates = np.quantile(mates, (np.arange(256) + 0.5) / 256)

    def share_within(ends: np.ndarray) -> np.ndarray:
        way = np.clip((ends[:, None] - mates) / (edge - mates), 0, 1)
        return np.mean(way * way * way, axis=1)

    # The first bin is open below, so that a copied row counts as one pair and no more.
    start = max(nearest.min(), np.median(mates))
    ends = np.linspace(start, edge, N_BINS + 1)[1:]
    close = np.flatnonzero(nearest <= edge)
    bins = np.searchsorted(ends, nearest[close]).clip(max=N_BINS - 1)
    seen = weights[:, close] @ np.eye(N_BINS)[bins]
    ordinary, alike = (
        np.maximum(np.diff(within / within[-1], prepend=0), 1e-12)
        for within in (modelled(ends), share_within(ends))
    )
    # The likeliest mixture of the two; the likelihood is smooth enough for a grid.
    shares = np.linspace(0, 1, 101) ** 2
    mixtures = np.outer(1 - shares, ordinary) + np.outer(shares, alike)
    likelihoods = seen @ np.log(mixtures.T)
    counts = shares[likelihoods.argmax(axis=1)] * seen.sum(axis=1)
    # An excess that chance could give is shrunk away. Each pair was counted twice.
    evidence = (likelihoods.max(axis=1) - likelihoods[:, 0]) / 2
    counts *= evidence / (evidence + 1)
    counts[1:] += rng.gamma(UNSEEN / 2, 2, len(counts) - 1)
    return np.outer(counts, share_within(logs))
