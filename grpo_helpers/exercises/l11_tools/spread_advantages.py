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
    around,
    before,
    changed_inputs,
    defaults,
    fixing,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import everywhere, tensor
from grpo_helpers.reference.episodes import spread_advantages, turn_starts


def case(advantages: Any, rows: list[str], **options: float) -> Case:
    mask = torch.tensor([[flag == "1" for flag in row] for row in rows])
    return {"advantages": tensor(advantages), "loss_mask": mask, **options}


def drawn(rng: Rng, rows: list[str]) -> Case:
    return case(rng.normal(size=len(rows)), rows, discount=float(rng.uniform(0.3, 0.9)))


def undiscounted(rng: Rng) -> Iterator[Case]:
    yield case([2], ["1101"])
    yield case([2, -1], ["10", "11"])
    yield case(rng.normal(size=3), ["11011", "11100", "10010"])


def two_turns(rng: Rng) -> Iterator[Case]:
    yield case([8], ["101"], discount=0.5)
    yield case([8], ["110011"], discount=0.25)
    yield drawn(rng, ["1110011"])
    yield drawn(rng, ["110110"])


def more_turns(rng: Rng) -> Iterator[Case]:
    yield case([8], ["10101"], discount=0.5)
    yield drawn(rng, ["11010011101"])


def uneven(rng: Rng) -> Iterator[Case]:
    yield case([8, -8], ["101", "110"], discount=0.5)
    yield case([8, 4, -8], ["100", "101", "111"], discount=0.5)
    yield drawn(rng, ["1101101", "1110000", "1001100", "1010110"])


def extremes(rng: Rng) -> Iterator[Case]:
    yield case([8], ["1011"], discount=0.0)
    yield case([8], ["01010"], discount=0.0)
    yield case([8, 4], ["000", "101"], discount=0.5)
    yield case([8], ["0101"], discount=0.5)
    yield case([8], ["010"], discount=0.5)
    yield drawn(rng, ["001101", "000000", "010010"])


EXAMPLE = worked(
    (
        case([2, -1], ["1100101", "1110000"], discount=0.5),
        [[0.5, 0.5, 0, 0, 1, 0, 2], [-1, -1, -1, 0, 0, 0, 0]],
    )
)
WHOLE = Check("by default gives every turn the whole advantage, and the rest 0", undiscounted)
DISCOUNT = Check("discounts the turn before the last once", two_turns)
MORE = Check("discounts once more for each turn further back", more_turns)
UNEVEN = Check("counts back from each episode's own last turn", uneven)
EXTREMES = Check("takes a discount of 0, and any pattern of the mask", extremes, part="edges")
KIND = Check(
    "returns a Tensor [N, L] with the dtype and device of advantages",
    lambda rng: [*everywhere(drawn(rng, ["101", "110"])), case([8], ["00"])],
    kind,
    part="edges",
)
UNTOUCHED = Check("leaves its inputs unchanged", uneven, changed_inputs, part="edges")

LAYOUT = Layout(
    {"loss_mask": "row token", "advantages": "row"},
    lambda c: 0 <= c.get("discount", 1) <= 1 and np.isfinite(c["advantages"]).all(),
)
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, ["110101", "111000", "100110"])])


def _later(flags: Tensor) -> Tensor:
    return flags.sum(1, keepdim=True) - flags.cumsum(1)


def _shared_out(by: Fn) -> Any:
    return through(on_turns=lambda step, x, mask: step(x / by(mask).sum(1)[:, None], mask))


def _without_a_turn_at_the_end(mask: Tensor) -> Tensor:
    return mask & ~mask.flip(1).cumprod(1).flip(1).bool()


def _in_place(fn: Fn, args: Case) -> object:
    found = fn(**args)
    args["advantages"].mul_(args["discount"])
    return found


EXERCISE = Exercise(
    __file__,
    spread_advantages,
    [EXAMPLE, WHOLE, DISCOUNT, MORE, UNEVEN, EXTREMES, REALISTIC, KIND, UNTOUCHED],
    [
        Mistake("not_masked", WHOLE, swap(on_turns=lambda values, mask: values)),
        Mistake("shared_among_turns", WHOLE, _shared_out(turn_starts)),
        Mistake("shared_among_tokens", WHOLE, _shared_out(lambda mask: mask)),
        Mistake("advantage_left_out", WHOLE, before(advantages=torch.ones_like)),
        Mistake(
            "other_default", WHOLE, *(defaults(discount=d) for d in (0.0, 0.5, 0.9, 0.95, 0.99))
        ),
        Mistake("discount_ignored", DISCOUNT, fixing(discount=1.0)),
        Mistake(
            "counted_from_the_start",
            DISCOUNT,
            swap(later_turns=lambda mask: (turn_starts(mask).cumsum(1) - 1).clamp(min=0)),
            swap(later_turns=lambda mask: turn_starts(mask).cumsum(1)),
        ),
        Mistake(
            "last_turn_discounted",
            DISCOUNT,
            through(discounts=lambda step, later, discount: step(later + 1, discount)),
        ),
        Mistake(
            "by_token",
            DISCOUNT,
            swap(turn_starts=lambda mask: mask),
            swap(later_turns=lambda mask: _later(mask.flip(1).cumsum(1).flip(1) > 0)),
        ),
        Mistake(
            "replies_counted",
            DISCOUNT,
            through(discounts=lambda step, later, discount: step(2 * later, discount)),
        ),
        Mistake(
            "discounted_once",
            MORE,
            through(discounts=lambda step, later, discount: step(later.clamp(max=1), discount)),
        ),
        Mistake("times_not_power", MORE, swap(discounts=lambda later, d: d * later)),
        Mistake(
            "batch_turn_count",
            UNEVEN,
            swap(turn_counts=Tensor.max),
            swap(turn_counts=Tensor.max, turn_starts=lambda mask: mask & ~mask.roll(1, 1)),
        ),
        Mistake("turn_at_the_end_missed", WHOLE, before(loss_mask=_without_a_turn_at_the_end)),
        Mistake(
            "padding_counted",
            UNEVEN,
            swap(later_turns=lambda mask: _later(turn_starts(~mask))),
        ),
        Mistake(
            "other_dtype",
            KIND,
            around(lambda fn, args: fn(**args).float()),
            around(lambda fn, args: fn(**args).double()),
        ),
        Mistake("discounts_in_place", UNTOUCHED, around(_in_place)),
    ],
    layout=LAYOUT,
)
