"""Inputs for the exercises that use torch."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import Case, Check
from grpo_helpers.training.device import pick_device


def tensor(values: Any) -> Tensor:
    """Checks work in float64, so that rounding decides nothing."""
    return torch.tensor(values, dtype=torch.float64)


def converted(case: Case, dtype: torch.dtype, device: str | torch.device = "cpu") -> Case:
    """The case with its tensors on `device`, the floating ones as `dtype`."""

    def convert(value: Tensor) -> Tensor:
        return (value.to(dtype) if value.is_floating_point() else value).to(device)

    return {k: convert(v) if isinstance(v, Tensor) else v for k, v in case.items()}


def on_slices(case: Case) -> Check:
    """The check of a case whose Tensors are not contiguous, so that `view` cannot flatten them."""

    def sliced(value: Tensor) -> Tensor:
        return torch.cat([value, value], 1)[:, : value.shape[1]]

    cut = {k: sliced(v) if isinstance(v, Tensor) else v for k, v in case.items()}
    name = "takes Tensors that are slices of wider ones, as `x[:, :-1]` is"
    return Check(name, lambda _: [cut], part="", shrinks=False)


def everywhere(case: Case) -> Iterator[Case]:
    """The case in float32 and in float64, and on this machine's GPU if it has one."""
    yield converted(case, torch.float32)
    yield converted(case, torch.float64)
    if (device := pick_device()).type != "cpu":
        yield converted(case, torch.float32, device)
