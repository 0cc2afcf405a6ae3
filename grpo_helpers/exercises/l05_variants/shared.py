"""Masks, and the mistakes about masks and types that several of the lesson's exercises share."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import Case, Check, Mistake, Rng, after, around, before, swap
from grpo_helpers.exercises.tensors import tensor


def ragged(rng: Rng, rows: int, width: int) -> Tensor:
    """A mask whose rows all have a token, differ in length and stop short of the last column."""
    lengths = rng.integers(1, width, rows)
    lengths[:2] = 1 + rng.integers(2), width - 1
    return (torch.arange(width) < torch.tensor(rng.permutation(lengths))[:, None]).double()


def holed(rng: Rng, rows: int, width: int) -> Tensor:
    """A mask in which every row has a gap before a valid token."""
    mask = tensor(rng.integers(0, 2, (rows, width)))
    mask[:, 1], mask[:, -1] = 0, 1
    return mask


def mask_types(case: Case) -> Iterator[Case]:
    for dtype in (torch.bool, torch.int64, torch.float64):
        yield case | {"mask": case["mask"].to(dtype)}


def littered(case: Case, **junk: float) -> Case:
    """The case with some value under the padding of each named input."""
    padding = case["mask"] == 0
    return case | {name: case[name].masked_fill(padding, value) for name, value in junk.items()}


def _leading(mask: Tensor) -> Tensor:
    return (torch.arange(mask.shape[1]).to(mask.device) < mask.sum(1, keepdim=True)).to(mask.dtype)


def mask_mistakes(
    padding: Check, junk: Check, holes: Check, empty: Check, clean: Check
) -> list[Mistake]:
    """For a reference that sums with `valid_sums` and divides with `divided`."""
    unguarded = swap(divided=lambda total, count: total / count)
    guarded_late = swap(divided=lambda total, count: torch.where(count > 0, total / count, 0.0))
    # Through a product with the mask, unlike `where`, a division by zero reaches the gradient.
    by_product = swap(valid_sums=lambda v, mask: (v.nan_to_num(0, 0, 0) * mask).sum(1))
    return [
        Mistake("padding_summed", padding, swap(valid_sums=lambda values, _: values.sum(1))),
        Mistake("mask_multiplied", junk, swap(valid_sums=lambda v, mask: (v * mask).sum(1))),
        Mistake("mask_as_length", holes, before(mask=_leading)),
        Mistake("stops_at_hole", holes, before(mask=lambda mask: (mask != 0).cumprod(1))),
        Mistake("mask_inverted", padding, before(mask=lambda mask: mask == 0)),
        Mistake("empty_divides_by_zero", empty, unguarded + by_product, unguarded),
        Mistake("guarded_too_late", clean, guarded_late + by_product),
        Mistake(
            "padded_count",
            padding,
            *(swap(divided=lambda total, n, e=e: total / (n.to(total) + e)) for e in (1, 1e-4)),
        ),
    ]


def type_mistakes(kind: Check) -> list[Mistake]:
    return [Mistake("dtype_changed", kind, after(lambda x: x.float()), after(lambda x: x.double()))]


def writes_into(name: str, untouched: Check) -> Mistake:
    def wrong(fn: Any, args: Case) -> Any:
        result = fn(**args)
        args[name].detach().sub_(1)
        return result

    return Mistake("in_place", untouched, around(wrong))
