"""Time and memory of the gallery tools.

Words on the command line choose among: growth, million, verification, audit, small.
"""

import sys
import time
from functools import partial

from measure import peak_bytes, report, seconds
from scipy.spatial.distance import pdist
from sklearn.metrics import det_curve

from sklearn_lld.capacity import (
    audit_identities,
    compare_embeddings,
    identification_curve,
    max_gallery_size,
    verification_curve,
)
from sklearn_lld.datasets import make_identities


def people(n_rows, rows_each=4):
    data = make_identities(
        n_rows // rows_each, rows_each, 128, noise=1.1, random_state=0
    )
    return data.data, data.target


def report_memory(name, call):
    start = time.perf_counter()
    megabytes = peak_bytes(call) / 1e6
    detail = f"({time.perf_counter() - start:.0f} s while traced)"
    report(f"{name}, peak MB beyond X", megabytes, detail=detail)


def growth():
    for fpir in (None, 0.01):
        small, large = (
            seconds(partial(identification_curve, *people(n), fpir=fpir))
            for n in (4000, 40_000)
        )
        report(
            f"identification_curve, fpir={fpir}, 40,000 rows over 4,000",
            large / small,
            detail=f"({large:.1f} s and {small:.1f} s)",
        )


def million():
    call = partial(identification_curve, *people(1_000_000, 10))
    report_memory("identification_curve, 1,000,000 x 128", call)


def verification():
    X, y = people(4000)
    ours = seconds(lambda: verification_curve(X, y))
    peer = seconds(lambda: det_curve(pdist(y[:, None]) == 0, -pdist(X)))
    detail = f"({peer:.1f} s without intervals, and {ours:.1f} s with)"
    report("4,000 rows, pdist and det_curve over ours", peer / ours, detail=detail)
    call = partial(verification_curve, *people(100_000))
    report_memory("verification_curve, 100,000 x 128", call)


def audit():
    for rows_each in (4, 2):
        call = partial(audit_identities, *people(100_000, rows_each))
        report_memory(f"audit_identities, 100,000 x 128, {rows_each} rows each", call)


def small():
    X, y = people(800)
    calls = {
        "identification_curve": lambda: identification_curve(X, y),
        "the same with fpir": lambda: identification_curve(X, y, fpir=0.01),
        "max_gallery_size with fpir": lambda: max_gallery_size(X, y, fpir=0.01),
        "compare_embeddings": lambda: compare_embeddings({1: X, 2: X[:, :64]}, y, 2000),
    }
    times = {name: seconds(call) for name, call in calls.items()}
    for name, time_taken in times.items():
        report(f"{name}, 200 identities, seconds", time_taken)
    ratio = times["the same with fpir"] / times["max_gallery_size with fpir"]
    report("a curve with fpir over a size without an interval", ratio)


if __name__ == "__main__":
    for part in (growth, million, verification, audit, small):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
