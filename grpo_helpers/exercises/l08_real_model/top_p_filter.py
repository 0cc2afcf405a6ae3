from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import converted, everywhere, on_slices, tensor
from grpo_helpers.reference.nucleus import by_rank, top_p_filter


def case(probs: Any, top_p: float) -> Case:
    return {"probs": tensor(probs), "top_p": top_p}


def drawn(rng: Rng, *shape: int) -> Any:
    return rng.dirichlet([2.0] * shape[-1], shape[:-1])


def ranked(rng: Rng) -> Iterator[Case]:
    yield case([[0.5, 0.3, 0.15, 0.05]], 0.7)
    yield case([[0.4, 0.3, 0.2, 0.1]], 0.85)
    yield case([[0.9, 0.09998, 0.00002]], 0.99995)
    yield case([sorted(drawn(rng, 12), reverse=True)], rng.uniform(0.6, 0.8))


def shuffled(rng: Rng) -> Iterator[Case]:
    yield case([[0.1, 0.6, 0.3]], 0.8)
    yield case(drawn(rng, 1, 11), rng.uniform(0.6, 0.8))


def batches(rng: Rng) -> Iterator[Case]:
    yield case([[0.5, 0.3, 0.2], [0.05, 0.15, 0.8]], 0.7)
    yield case(drawn(rng, 5, 5), 0.75)
    yield case(drawn(rng, 3, 9), rng.uniform(0.6, 0.8))


def other_shapes(rng: Rng) -> Iterator[Case]:
    yield case([0.5, 0.3, 0.2], 0.7)
    yield case(drawn(rng, 2, 3, 7), rng.uniform(0.6, 0.8))


def one_is_enough(rng: Rng) -> Iterator[Case]:
    yield case([[0.9, 0.06, 0.04]], 0.5)
    yield case(drawn(rng, 2, 6), 0.01)


def exactly_reached(rng: Rng) -> Iterator[Case]:
    yield case([[0.5, 0.25, 0.1875, 0.0625]], 0.75)
    yield case([rng.permutation([16, 8, 4, 3, 1]) / 32], 0.875)


def everything(rng: Rng) -> Iterator[Case]:
    yield converted(case([[0.75, 0.25, 1e-20]], 1.0), torch.float32)
    yield case([[*drawn(rng, 5), 1e-30]], 1.0)


def precisions(rng: Rng) -> Iterator[Case]:
    yield from everywhere(case([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], 0.6))


EXAMPLE = worked((case([[0.15, 0.5, 0.05, 0.3]], 0.75), [[0, 0.625, 0, 0.375]]))
NUCLEUS = Check("keeps the fewest tokens that reach top_p, and renormalises", ranked)
ORDER = Check("leaves every token in its own place", shuffled)
ROWS = Check("treats each row by itself", batches)
SHAPES = Check("takes any number of leading dimensions", other_shapes, part="edges")
FIRST = Check("always keeps the likeliest token", one_is_enough, part="edges")
EXACT = Check("stops when the sum equals top_p", exactly_reached, part="edges")
ALL = Check("keeps even the rarest token when top_p is 1", everything, part="edges", atol=0)
KIND = Check("returns a Tensor like probs", precisions, kind, part="edges")
SLICES = on_slices(case([[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.55, 0.45]]], 0.7))
UNTOUCHED = Check("leaves probs unchanged", batches, changed_inputs, part="edges")


def _short(ranked: Tensor, top_p: float) -> Tensor:
    return ranked.cumsum(-1) <= top_p


def _short_but_first(ranked: Tensor, top_p: float) -> Tensor:
    return _short(ranked, top_p) | (torch.arange(ranked.shape[-1]) == 0).to(ranked.device)


def _unsorted(probs: Tensor) -> tuple[Tensor, Tensor]:
    return probs, torch.arange(probs.shape[-1], device=probs.device).expand_as(probs)


def _in_place(fn: Fn, args: Case) -> Tensor:
    found = fn(**args)
    args["probs"].masked_fill_(found == 0, 0)
    return found


def _matrices_only(fn: Fn, args: Case) -> Tensor:
    args["probs"].size(1)
    return fn(**args | {"probs": args["probs"].transpose(1, -1)}).transpose(1, -1)


def _allowed(case: Case) -> Any:
    """No two probabilities of a row are equal, and no running sum is a rounding step from top_p."""
    ranked, top_p = -np.sort(-case["probs"]), case["top_p"]
    clear = (abs(ranked.cumsum(-1) - top_p) > 1e-6).all() or (ranked % 2**-6 == 0).all()
    return 0 < top_p <= 1 and (np.diff(ranked) < 0).all() and (clear or top_p == 1)


LAYOUT = Layout({"probs": "block row token"}, _allowed, sum_to_one=["probs"])
REALISTIC = realistic(
    LAYOUT,
    lambda rng: [
        case(drawn(rng, 3, 2), 0.7),
        case([[0.1, 0, 0.6, 0.3]], 0.8),
        case(drawn(rng, 2, 3), 1.0),
    ],
)


def _carried(ranked: Tensor, top_p: float) -> Tensor:
    """After the first row the sum is past `top_p`, so the likeliest token alone is kept."""
    keep = (ranked.cumsum(-1) - ranked < top_p).reshape(-1, ranked.shape[-1])
    keep[1:, 1:] = False
    return keep.reshape(ranked.shape)


def _by_running_total(kept: Tensor, _top_p: float) -> Tensor:
    totals = kept.sum(-1, keepdim=True)
    return kept / totals.flatten().cumsum(0).reshape(totals.shape)


EXERCISE = Exercise(
    __file__,
    top_p_filter,
    [EXAMPLE, NUCLEUS, ORDER, ROWS, SHAPES, FIRST, EXACT, ALL, REALISTIC, SLICES, KIND, UNTOUCHED],
    [
        Mistake(
            "stops_short",
            NUCLEUS,
            swap(in_nucleus=_short),
            swap(in_nucleus=_short_but_first),
            swap(in_nucleus=lambda r, p: r.cumsum(-1) < p),
        ),
        Mistake("one_past_equal", EXACT, through(in_nucleus=lambda step, r, p: step(r, p + 1e-12))),
        Mistake("keeps_the_tail", NUCLEUS, swap(in_nucleus=lambda r, p: r.cumsum(-1) - r >= p)),
        Mistake("each_token_alone", NUCLEUS, swap(in_nucleus=lambda r, p: r >= 1 - p)),
        Mistake("complement", NUCLEUS, before(top_p=lambda p: 1 - p)),
        Mistake("not_renormalised", NUCLEUS, swap(renormalised=lambda kept, _: kept)),
        Mistake("divided_by_top_p", NUCLEUS, swap(renormalised=lambda kept, p: kept / p)),
        Mistake(
            "softmax_of_probabilities",
            NUCLEUS,
            swap(renormalised=lambda kept, _: kept.softmax(-1)),
            swap(renormalised=lambda kept, _: kept.masked_fill(kept == 0, -torch.inf).softmax(-1)),
            before(probs=lambda probs: probs.softmax(-1)),
        ),
        Mistake("normalised_together", ROWS, swap(renormalised=lambda kept, _: kept / kept.sum())),
        Mistake(
            "total_carried",
            ROWS,
            swap(in_nucleus=_carried),
            swap(in_nucleus=_carried, renormalised=_by_running_total),
        ),
        Mistake("nothing_dropped", NUCLEUS, swap(in_nucleus=lambda r, p: r >= 0)),
        Mistake(
            "normalised_down_the_batch",
            ROWS,
            swap(renormalised=lambda kept, _: kept / kept.sum(0, keepdim=True)),
        ),
        Mistake("no_keepdim", ROWS, swap(renormalised=lambda kept, _: kept / kept.sum(-1))),
        Mistake("not_sorted", ORDER, swap(by_rank=_unsorted)),
        Mistake("ascending", NUCLEUS, swap(by_rank=lambda probs: probs.sort(-1))),
        Mistake("left_sorted", ORDER, before(probs=lambda p: p.sort(-1, descending=True).values)),
        Mistake("mask_left_sorted", ORDER, swap(in_token_order=lambda keep, _: keep)),
        Mistake(
            "gather_for_scatter",
            ORDER,
            swap(in_token_order=lambda keep, order: keep.gather(-1, order)),
            around(
                lambda fn, a: (
                    fn(**a)
                    .sort(-1, descending=True)
                    .values.gather(-1, a["probs"].argsort(-1, descending=True))
                )
            ),
            around(
                lambda fn, a: (
                    fn(**a).gather(-1, order := by_rank(a["probs"])[1]).gather(-1, order)
                    if a["top_p"] < 1
                    else fn(**a)
                )
            ),
        ),
        Mistake("dimension_one", SHAPES, around(_matrices_only)),
        Mistake("rounded_at_one", ALL, swap(keeps_everything=lambda _: False), sole=True),
        Mistake("dtype_changed", KIND, after(Tensor.float), after(Tensor.double)),
        Mistake("in_place", UNTOUCHED, around(_in_place)),
    ],
    layout=LAYOUT,
)
