"""Where a run happens, and from which random numbers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch


class DeviceError(ValueError):
    """The device that was asked for cannot be used."""


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The named device; for "auto" CUDA if present, then MPS, then the CPU."""
    present = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, colon, index = str(name).lower().partition(":")
    if kind not in present or (colon and not index.isdecimal()):
        raise DeviceError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if int(index or 0) >= present[kind]:
        raise DeviceError(
            f"PyTorch finds no {name} device on this machine. Use the device 'cpu' or 'auto'; "
            "on Colab, choose a GPU under Runtime > Change runtime type."
        )
    return torch.device(kind + colon + index)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the CPU and `device`, then put their states back. Other devices are not touched."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            backend = torch.get_device_module(device.type)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            # `manual_seed` reaches the current CUDA card alone.
            with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
                backend.manual_seed(seed)
        yield
