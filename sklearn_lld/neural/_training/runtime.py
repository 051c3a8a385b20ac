"""Devices, threads and seeds: torch's process-wide state, borrowed and given back."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from numbers import Integral
from typing import Any

import torch
from sklearn.utils import check_scalar

_generator_lock = threading.RLock()
_thread_lock = threading.Lock()
_thread_settings: list[int] = []  # torch's own setting, once for each borrower


@contextmanager
def torch_state(n_threads: int, seed: int | None = None, device: Any = None) -> Any:
    """Set torch up for our work, whatever the caller's modes, and then put it back.

    The number of threads decides the order of sums. `seed` is for a user's module,
    which cannot be handed a private generator: it gets the global ones of the CPU and
    of `device`, for which threads take turns.
    """
    check_scalar(n_threads, "n_threads", Integral, min_val=1)
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        stack.enter_context(torch.autocast("cpu", enabled=False))
        with _thread_lock:
            # A thread that starts during another's fit inherits that fit's limit, and
            # must not restore it.
            _thread_settings.append([torch.get_num_threads(), *_thread_settings][-1])
            torch.set_num_threads(int(n_threads))
        stack.callback(_restore_threads)
        if seed is not None:
            stack.enter_context(_seeded(seed, device))
        yield


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    others = [] if device.type == "cpu" else [device]
    with _generator_lock, torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if others:
            backend = getattr(torch, device.type)
            # It seeds its current device. MPS has only one, and no way to choose.
            with getattr(backend, "device", nullcontext)(device):
                backend.manual_seed(seed)
        yield


def _restore_threads() -> None:
    with _thread_lock:
        torch.set_num_threads(_thread_settings.pop())


def find_device(name: Any, *, fall_back: bool = False) -> torch.device:
    """Return the named device; if it is absent, raise or `fall_back` to the CPU."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must name a torch device, got {name!r}.") from error
    count = getattr(getattr(torch, device.type, None), "device_count", lambda: 0)()
    if (device.index or 0) < count:
        return device
    if fall_back:
        return torch.device("cpu")
    raise ValueError(f"device={name!r} is not available; use device='cpu'.")


def inference_options(device_name: Any, double: bool = True) -> dict[str, Any]:
    """Device and dtype to predict with. Double precision hides a batch's rounding."""
    device = find_device(device_name, fall_back=True)
    double = double and device.type in ("cpu", "cuda")
    return {"device": device, "dtype": torch.float64 if double else torch.float32}
