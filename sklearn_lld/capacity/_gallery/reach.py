"""Matchers whose far tail a sample cannot foretell."""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import chi

from sklearn_lld.capacity._gallery.matchers import TIE, Custom, Dot
from sklearn_lld.capacity._gallery.precomputed import Precomputed
from sklearn_lld.capacity._gallery.sample import GallerySample

# Probes, and templates, whose distances show the shape of a score.
N_COMPARED = 256


def find_obstacle(sample: GallerySample) -> str | None:
    """Why no gallery beyond the sample can be predicted, or None."""
    if isinstance(sample.matcher, Dot) and _has_long_rows(sample):
        return (
            'the lengths of the rows vary so much that, with metric="dot", a few long '
            "templates that the sample lacks would win most searches. Scale the rows "
            'to one length, or use metric="cosine"'
        )
    if type(sample.matcher) in (Custom, Precomputed) and _is_squashed(sample):
        return (
            "the scores are squashed, as into a probability, which hides how far apart "
            "the closest impostors are. Pass the raw scores, or undo the squashing "
            "with scipy.special.logit or np.log"
        )
    return None


def _has_long_rows(sample: GallerySample) -> bool:
    """Whether the longest rows stand out, and far more than Gaussian rows would."""
    positions = sample.templates.draw(sample.in_gallery, 8 * N_COMPARED).positions
    templates = sample.enrol(positions)
    usual, long = np.quantile(np.linalg.norm(templates, axis=1), [0.5, 0.99])
    gaussian = np.divide(*chi.ppf([0.99, 0.5], templates.shape[1]))
    # Up to 1.6 times the usual length, predictions on generated rows hold.
    return bool(long > usual * max(1.6, gaussian**2) > 0)


def _is_squashed(sample: GallerySample) -> bool:
    """Whether impostors pile up at the worst value, and thin out too slowly from there.

    The share of points within a distance is a power of it, which only grows as the
    distance shrinks. Tight clusters also make that power fall, but pile nothing up.
    """
    everyone = np.ones(len(sample.in_gallery), dtype=bool)
    probes, templates = (
        side.rows[side.draw(everyone, N_COMPARED).positions]
        for side in (sample.probes, sample.templates)
    )
    distances = sample.embeddings.compare(probes, templates)
    floor = min(sample.embeddings.floors(probes).min(), distances.min())
    impostors = distances[sample.ids[probes, None] != sample.ids[templates]]
    # Three standard deviations out, or as far as leaves ten pairs of identities.
    reach = -ndtri(np.clip(20 / sample.in_gallery.sum() ** 2, ndtr(-3), 0.05))
    levels = ndtr(reach * np.array([-1, -0.5, 0, 0.5]))
    gaps = np.quantile(impostors, levels) - floor
    if gaps[0] <= TIE:  # Short codes: even strangers match exactly.
        return False
    near, middle, far = np.diff(np.log(gaps))
    near_fall, middle_fall, _ = np.diff(np.log(levels))
    # Each margin is beyond what distances in one dimension, or clusters, give.
    return bool(near / near_fall > 1.2 * middle / middle_fall and middle >= 1.5 * far)
