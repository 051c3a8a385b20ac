"""Accuracy at any size, and its interval from a Bayesian bootstrap of identities."""

from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar
from tqdm.auto import tqdm

from sklearn_lld._utils.validation import check_real, private_rng
from sklearn_lld.capacity._gallery.matchers import check_sample
from sklearn_lld.capacity._gallery.tail import ImpostorTail, survival
from sklearn_lld.capacity._gallery.trials import (
    draw_pairs,
    measured_accuracy,
    run_trials,
    sort_by_value,
)

# With fewer, a probe's nearest impostors are most of the gallery and no tail.
MIN_IDENTITIES = 20
# Enough that the draw of galleries adds little to the sampling error of identities.
N_TRIALS = 10_000
# Few enough to lie in the tail of a gallery of 200, and enough to show its slope.
N_NEAREST = 7


class Experiment:
    """A sample's trials, with its identities weighted evenly and then at random."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        metric: str,
        coverage: float,
        n_resamples: int,
        max_pairs: int,
        random_state: int | np.random.RandomState | None,
        verbose: bool,
    ) -> None:
        self.coverage = check_real(coverage, "coverage", 0, 1, closed="neither")
        check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
        check_scalar(max_pairs, "max_pairs", Integral, min_val=1)
        rows, counts = sort_by_value(*check_sample(X, y, metric))
        self.n_identities = len(counts)
        self.verbose = verbose
        # Separate streams, so that the number of resamples moves only the interval.
        self.rng, weight_rng = private_rng(random_state).spawn(2)

        pairs = draw_pairs(counts, max_pairs, self.rng)
        n_pairs = np.bincount(pairs.owner, minlength=len(counts))
        self.bootstrap = np.ones((1 + n_resamples, len(counts)))
        self.bootstrap[1:] = weight_rng.exponential(size=(n_resamples, len(counts)))
        totals = self.bootstrap @ (n_pairs > 0)
        self.weights = self.bootstrap / totals[:, None] / np.maximum(n_pairs, 1)
        # A share for one more identity, unlike any seen. Without it, a sample that has
        # no error would have an interval without width.
        self.unseen = weight_rng.beta(1, np.count_nonzero(n_pairs), n_resamples)

        n_galleries = -(-N_TRIALS // len(pairs.owner))
        n_nearest = min(N_NEAREST, 1 + self.n_identities // 5)
        self.rivals, self.trials = run_trials(
            rows, counts, pairs, self.weights, n_galleries, n_nearest, self.rng, verbose
        )

    def at(self, size: int) -> tuple[float, float, float]:
        """The accuracy in a gallery of `size`, and the ends of its interval."""
        accuracies = measured_accuracy(self.rivals, min(size, self.n_identities))
        if size > self.n_identities:
            accuracies *= survival(self.rate_histograms, size - self.n_identities)
        accuracy, seen = min(accuracies[0], 1), accuracies[1:] * (1 - self.unseen)
        lower = np.quantile(seen + self.unseen / size, (1 - self.coverage) / 2)
        upper = np.quantile(seen + self.unseen, (1 + self.coverage) / 2)
        return accuracy, min(lower, accuracy), np.clip(upper, accuracy, 1)

    @cached_property
    def rate_histograms(self) -> np.ndarray:
        if self.n_identities < MIN_IDENTITIES:
            raise ValueError(
                f"Going beyond the sample takes {MIN_IDENTITIES} "
                f"identities; y has {self.n_identities}. (The upper end of an interval "
                "can lie beyond the sample where the estimate does not.)"
            )
        owner, neighbor, mate, nearest = self.trials
        tail = ImpostorTail(mate, nearest, self.n_identities, self.rng)
        start = tail.fit(self.weights[0, owner])
        histograms = []
        for i in tqdm(
            range(len(self.bootstrap)), "Resampling", disable=not self.verbose
        ):
            weights = self.weights[i, owner]
            # A close impostor is an event of two identities, so both weigh it.
            parameters = tail.fit(weights * self.bootstrap[i, neighbor], start)
            histograms.append(tail.rate_histogram(parameters, weights))
        return np.array(histograms)
