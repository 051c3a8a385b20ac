"""Devices, threads and seeds: torch's process-wide state, borrowed and given back."""

import threading
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any

import torch
from sklearn.utils import check_scalar

_generator_lock = threading.RLock()
_thread_lock = threading.Lock()
_thread_settings: list[int] = []  # torch's own setting, once for each borrower


@contextmanager
def torch_state(n_threads: int, seed: int | None = None, device: Any = None) -> Any:
    """Fix the number of threads, which orders torch's sums, and perhaps its seed.

    A user's module cannot be handed a private generator. It gets the global ones of
    the CPU and of `device`, for which threads take turns.
    """
    check_scalar(n_threads, "n_threads", Integral, min_val=1)
    with ExitStack() as stack:
        with _thread_lock:
            # A thread that starts during another's fit inherits that fit's limit, and
            # must not restore it.
            _thread_settings.append([torch.get_num_threads(), *_thread_settings][-1])
            torch.set_num_threads(int(n_threads))
        stack.callback(_restore_threads)
        if seed is not None:
            gpus = [device] if device.type == "cuda" else []
            stack.enter_context(_generator_lock)
            stack.enter_context(torch.random.fork_rng(gpus))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                state = torch.Generator(gpu).manual_seed(seed).get_state()
                torch.cuda.set_rng_state(state, gpu)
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
