from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_lld._utils.threads import one_blas_thread


def blas_threads():
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that then ends, so that no thread controls the limits."""
    before = max(blas_threads())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, before, "blas").result()


def test_overlapping_limits_are_lifted_by_whichever_ends_last():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


@pytest.mark.parametrize("exits", permutations(range(3)))
@pytest.mark.usefixtures("two_blas_threads")
def test_the_same_holds_across_threads_that_live_on(exits):
    threads = [ThreadPoolExecutor(1) for _ in exits]
    limits = [one_blas_thread() for _ in exits]
    for thread, limit in zip(threads, limits, strict=True):
        thread.submit(limit.__enter__).result()
    seen = []
    for k in exits:
        threads[k].submit(limits[k].__exit__, None, None, None).result()
        seen.append(blas_threads())
    for thread in threads:
        thread.shutdown()
    assert seen == [{1}, {1}, {2}]
