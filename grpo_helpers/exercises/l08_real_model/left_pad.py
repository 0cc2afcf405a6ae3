from collections.abc import Iterator
from typing import Any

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
    TupleOf,
    after,
    around,
    before,
    changed_inputs,
    fixing,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.reference.batches import Rows, left_pad, padded

PARTS = TupleOf("input_ids", "attention_mask", "position_ids")


def drawn(rng: Rng, lengths: list[int], low: int = 10) -> list[list[int]]:
    return [rng.integers(low, 50_000, length).tolist() for length in lengths]


def unequal(rng: Rng) -> Iterator[Case]:
    yield {"prompts": [[5, 6], [7, 8, 9]], "pad_id": 2}
    yield {"prompts": [[3, 4, 5], [6], [7, 8]], "pad_id": 0}
    yield {"prompts": [[5], [7, 8]], "pad_id": -1}
    yield {"prompts": drawn(rng, [2, 6, 1, 4]), "pad_id": int(rng.integers(2, 10))}


def holding_the_pad_id(rng: Rng) -> Iterator[Case]:
    yield {"prompts": [[5, 2, 6], [7, 2]], "pad_id": 2}
    yield {"prompts": [[2, 5], [7, 8, 9]], "pad_id": 2}
    yield {"prompts": [[2, 2], [7, 8, 9]], "pad_id": 2}
    yield {"prompts": [[*row, 3, *row] for row in drawn(rng, [1, 3, 2])], "pad_id": 3}


def nothing_to_pad(rng: Rng) -> Iterator[Case]:
    yield {"prompts": [[5, 6, 7]], "pad_id": 2}
    yield {"prompts": drawn(rng, [4, 4, 4]), "pad_id": 1}


EXAMPLE = worked(
    (
        {"prompts": [[5, 2, 6], [7]], "pad_id": 2},
        dict(
            zip(
                PARTS.names,
                ([[5, 2, 6], [2, 2, 7]], [[1, 1, 1], [0, 0, 1]], [[0, 1, 2], [0, 0, 0]]),
                strict=True,
            )
        ),
    ),
    observe=PARTS,
)
IDS = Check("pads on the left with pad_id, to the longest prompt", unequal, PARTS.only("input_ids"))
MASK = Check("marks real tokens with 1 and padding with 0", unequal, PARTS.only("attention_mask"))
POSITIONS = Check(
    "numbers real tokens from 0, and gives padding 0", unequal, PARTS.only("position_ids")
)
OWN_PAD = Check("keeps a pad_id that belongs to a prompt", holding_the_pad_id, PARTS, part="edges")
NO_PADDING = Check("works when nothing needs padding", nothing_to_pad, PARTS, part="edges")
KIND = Check("returns three int64 Tensors of shape [B, P]", unequal, PARTS.kinds, part="edges")
UNTOUCHED = Check("leaves the prompts unchanged", unequal, changed_inputs, part="edges")


def _right(rows: Rows, filler: int) -> Tensor:
    return padded([row[::-1] for row in rows], filler).flip(1)


def _one_column_more(step: Fn, rows: Rows, filler: int) -> Tensor:
    return torch.nn.functional.pad(step(rows, filler), (1, 0), value=filler)


def _width_of_the_greatest(fn: Fn, args: Case) -> object:
    if len(max(args["prompts"])) < max(map(len, args["prompts"])):
        raise ValueError("rows of unequal length")
    return fn(**args)


def _columns(mask: Tensor) -> Tensor:
    return torch.arange(mask.shape[1]).expand_as(mask)


def _in_place(fn: Fn, args: Case) -> object:
    found = fn(**args)
    for prompt, row in zip(args["prompts"], found[0].tolist(), strict=True):
        prompt[:] = row
    return found


def _as(*dtypes: torch.dtype) -> Any:
    return after(lambda found: tuple(x.to(d) for x, d in zip(found, dtypes, strict=True)))


def _mask_alone_from_pad_id(fn: Fn, args: Case) -> object:
    ids, _, positions = fn(**args)
    return ids, (ids != args["pad_id"]).long(), positions


LAYOUT = Layout({"prompts": "prompt"})
REALISTIC = realistic(
    LAYOUT,
    lambda rng: [{"prompts": [[0, 0], [5, 0, 5, 5], [0], *drawn(rng, [2])], "pad_id": 2}],
    PARTS,
)

EXERCISE = Exercise(
    __file__,
    left_pad,
    [EXAMPLE, IDS, MASK, POSITIONS, OWN_PAD, NO_PADDING, REALISTIC, KIND, UNTOUCHED],
    [
        Mistake(
            "right_padding",
            IDS,
            swap(padded=_right),
            swap(padded=_right, positions=lambda m: (m.cumsum(1) - 1) * m),
            around(lambda fn, a: (_right(a["prompts"], a["pad_id"]), *fn(**a)[1:])),
        ),
        Mistake("reversed", IDS, before(prompts=lambda rows: [row[::-1] for row in rows])),
        Mistake(
            "sorted",
            IDS,
            before(prompts=lambda rows: sorted(rows, key=len)),
            before(prompts=lambda rows: sorted(rows, key=len, reverse=True)),
        ),
        Mistake("too_wide", IDS, through(padded=_one_column_more)),
        Mistake("greatest_for_longest", IDS, around(_width_of_the_greatest)),
        Mistake("pads_with_zero", IDS, fixing(pad_id=0)),
        Mistake(
            "mask_from_pad_id",
            OWN_PAD,
            swap(real_tokens=lambda _, ids, pad: (ids != pad).long()),
            around(_mask_alone_from_pad_id),
        ),
        Mistake(
            "mask_from_first_other",
            OWN_PAD,
            swap(real_tokens=lambda _, ids, pad: ((ids != pad).cumsum(1) > 0).long()),
        ),
        Mistake("mask_inverted", MASK, after(lambda found: (found[0], 1 - found[1], found[2]))),
        Mistake(
            "mask_on_the_left",
            MASK,
            swap(real_tokens=lambda rows, *_: _right([[1] * len(row) for row in rows], 0)),
        ),
        Mistake(
            "positions_are_columns",
            POSITIONS,
            swap(positions=_columns),
            swap(positions=lambda m: _columns(m) * m),
        ),
        Mistake("positions_from_one", POSITIONS, swap(positions=lambda m: m.cumsum(1))),
        Mistake("negative_positions", POSITIONS, swap(positions=lambda m: m.cumsum(1) - 1)),
        Mistake(
            "padding_at_one",
            POSITIONS,
            swap(positions=lambda m: (m.cumsum(1) - 1).masked_fill(m == 0, 1)),
        ),
        Mistake(
            "positions_down_the_batch",
            POSITIONS,
            swap(positions=lambda m: (m.cumsum(0) - 1).clamp(min=0)),
        ),
        Mistake(
            "positions_padded_right", POSITIONS, swap(positions=lambda m: _columns(m) * m.flip(1))
        ),
        Mistake(
            "positions_padded_with_id",
            POSITIONS,
            around(lambda fn, a: (*(f := fn(**a))[:2], f[2].masked_fill(f[1] == 0, a["pad_id"]))),
        ),
        Mistake(
            "mask_padded_with_id",
            MASK,
            around(
                lambda fn, a: ((f := fn(**a))[0], f[1].masked_fill(f[1] == 0, a["pad_id"]), f[2])
            ),
        ),
        Mistake("order_of_results", MASK, after(lambda found: (found[0], found[2], found[1]))),
        Mistake(
            "not_int64",
            KIND,
            _as(torch.long, torch.bool, torch.long),
            _as(torch.long, torch.float32, torch.long),
            _as(torch.long, torch.float32, torch.float32),
            _as(torch.float32, torch.float32, torch.float32),
            _as(torch.long, torch.int32, torch.long),
        ),
        Mistake("lists", KIND, after(lambda found: tuple(x.tolist() for x in found))),
        Mistake("pads_in_place", UNTOUCHED, around(_in_place)),
    ],
    layout=LAYOUT,
)
