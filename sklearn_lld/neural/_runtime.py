"""Devices, threads and seeds: torch's process-wide state, borrowed and given back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_scalar

_generator_lock = threading.RLock()
_thread_lock = threading.Lock()
_thread_settings: list[int] = []  # torch's own setting, once for each borrower


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


@contextmanager
def borrowed_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for a user's module, then put them back.

    Such a module cannot be handed a private generator, so threads take turns.
    """
    on_gpu = device.type == "cuda"
    with _generator_lock, torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def limited_threads(n_threads: int) -> Iterator[None]:
    """Fix the number of threads, which decides the order of torch's sums."""
    check_scalar(n_threads, "n_threads", Integral, min_val=1)
    with _thread_lock:
        # A thread that starts during another's fit inherits that fit's limit, and
        # must not restore it.
        current = torch.get_num_threads()
        original = _thread_settings[0] if _thread_settings else current
        _thread_settings.append(original)
        torch.set_num_threads(int(n_threads))
    try:
        yield
    finally:
        with _thread_lock:
            torch.set_num_threads(_thread_settings.pop())


def find_device(name: Any, *, fall_back: bool = False) -> torch.device:
    """Return the named device; if it is absent, raise or `fall_back` to the CPU."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device must name a torch device, such as 'cpu' or 'cuda', got {name!r}."
        ) from error
    if device.type == "cpu":
        return device
    backend = getattr(torch, device.type, None)
    if (device.index or 0) < getattr(backend, "device_count", lambda: 0)():
        return device
    if fall_back:
        return torch.device("cpu")
    raise ValueError(f"device={name!r} is not available; use device='cpu'.")
