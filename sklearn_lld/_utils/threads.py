"""Keep NumPy's and SciPy's thread pools from fighting over the cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = Lock()
_limits: list = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small steps that alternate between the two libraries.

    Each has a BLAS of its own, whose idle threads spin and slow the other's tenfold.
    """
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
        _release_control()
    try:
        yield
    finally:
        # The limit is the process's, so whichever thread ends last restores the first.
        with _lock:
            _limits.pop().restore_original_limits()
            _release_control()


def _release_control() -> None:
    """Let other threads set limits again.

    threadpoolctl 3.8 ignores them from when one thread sets a limit until that thread
    leaves a `with` block of limits. This block changes no limit.
    """
    with _controller().limit(limits=None):
        pass
