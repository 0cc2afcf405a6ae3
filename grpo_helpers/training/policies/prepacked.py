"""Faster frozen linear layers on a CPU, for a second copy of their weights.

A plain product rearranges its weights at every call, which is most of the work when it has only a
few rows. oneDNN can do that once. PyTorch offers this through private operators alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn

USUAL_ROWS = 32
SMALLEST = 2**16
"""In a layer of fewer weights, the call costs more than packing saves."""


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, layer: nn.Linear, packed: Tensor) -> Tensor:
        context.weight = layer.weight
        return _product(x, packed, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient, context.weight.T), None, None


def _linear(layer: nn.Linear, packed: Tensor, x: Tensor) -> Tensor:
    return _Product.apply(x, layer, packed) if x.requires_grad else _product(x, packed, layer.bias)


def pack(model: nn.Module) -> dict[nn.Linear, Tensor]:
    """Empty where the operators are missing, or the copies would take half the free memory."""
    layers = [
        layer
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and "lora_" not in name and "forward" not in vars(layer)
        if (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
        if layer.weight.numel() >= SMALLEST
    ]
    fits = 2 * sum(layer.weight.nbytes for layer in layers) < psutil.virtual_memory().available
    if not (fits and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return {}
    try:
        reorder = torch.ops.mkldnn._reorder_linear_weight
        return {layer: reorder(layer.weight.detach(), USUAL_ROWS) for layer in layers}
    except (AttributeError, RuntimeError):
        return {}


@contextmanager
def using(packed: dict[nn.Linear, Tensor]) -> Iterator[None]:
    try:
        for layer, weight in packed.items():
            vars(layer)["forward"] = partial(_linear, layer, weight)
        yield
    finally:
        for layer in packed:
            vars(layer).pop("forward", None)
