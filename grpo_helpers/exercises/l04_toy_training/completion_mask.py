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
    Remark,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    describe,
    fixing,
    instead,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import everywhere
from grpo_helpers.reference.tokens import completion_mask, through_first


def case(tokens: Any, eos_id: Any) -> Case:
    return {"tokens": torch.tensor(tokens), "eos_id": eos_id}


def ended(rng: Rng, rows: int, length: int, eos: list[int], after: list[int]) -> Any:
    """Rows that each end on one of `eos`, at all sorts of places, followed by ids from `after`."""
    tokens = rng.integers(10, 20, (rows, length))
    for row, end in zip(tokens, rng.permutation(rows) % length, strict=True):
        row[end], row[end + 1 :] = rng.choice(eos), rng.choice(after, length - end - 1)
    return tokens


def one_eos(rng: Rng) -> Iterator[Case]:
    yield case([[5, 2, 0, 0]], 2)
    yield case([[2, 7, 7], [5, 6, 2]], 2)
    for shape in ((4, 4), (5, 7)):
        yield case(ended(rng, *shape, [3], [0, 11, 12]), 3)


def eos_padding(rng: Rng) -> Iterator[Case]:
    yield case([[5, 2, 2, 2]], 2)
    yield case([[5, 2, 7, 2, 7]], 2)
    yield case(ended(rng, 6, 6, [4], [4, 4, 11]), 4)
    yield case([[2] * 257], 2)  # A count of them overflows in uint8.


def unfinished(rng: Rng) -> Iterator[Case]:
    yield case([[5, 6, 7], [5, 2, 0]], 2)
    yield case([[5]], 2)
    yield case(rng.integers(10, 20, (2, 5)), 3)


def several(rng: Rng) -> Iterator[Case]:
    yield case([[5, 9, 0], [5, 2, 0]], [2, 9])
    yield case([[9, 5, 2, 5], [2, 5, 9, 5]], (2, 9))
    yield case([[5, 2, 0]], [2])
    yield case([[5, 2, 7]], [2, 2])
    yield case(ended(rng, 8, 6, [1, 4, 7], [1, 4, 7, 11]), [4, 7, 1])


def zeros(rng: Rng) -> Iterator[Case]:
    yield case([[0, 5, 2, 0]], 2)
    yield case([[5, 0, 0]], 0)
    yield case(ended(rng, 4, 5, [0], [0, 11]), 0)


def shape_and_device(fn: Fn, case: Case) -> object:
    mask = fn(**case)
    if not torch.is_tensor(mask):
        return describe(mask)
    return Remark(f"a Tensor of shape {tuple(mask.shape)} on {mask.device.type}")


EXAMPLES = worked(
    (case([[5, 2, 2], [5, 6, 7]], 2), [[1, 1, 0], [1, 1, 1]]),
    (case([[5, 9, 0]], [2, 9]), [[1, 1, 0]]),
)
FIRST = Check("marks each row up to and including its EOS", one_eos)
PADDING = Check("stops at the first EOS, also when the padding is EOS", eos_padding)
UNFINISHED = Check("marks the whole of a row with no EOS", unfinished, part="edges")
SEVERAL = Check("takes a list or a tuple of EOS ids", several, part="edges")
ZEROS = Check("treats 0 as an id like any other", zeros, part="edges")
KIND = Check(
    "returns a Tensor with the shape and device of tokens",
    lambda rng: everywhere(case([[5, 2, 0]], 2)),
    shape_and_device,
)
UNTOUCHED = Check("leaves its inputs unchanged", several, changed_inputs)


def _positions(eos: Tensor) -> Tensor:
    return torch.arange(eos.shape[1], device=eos.device)


def _one_of(index: int) -> Fn:
    return lambda ids: ids if isinstance(ids, int) else ids[index]


def _overwrites(fn: Fn, args: Case) -> Tensor:
    mask = fn(**args)
    args["tokens"][~mask] = 0
    return mask


LAYOUT = Layout({"tokens": "row token"})
REALISTIC = realistic(LAYOUT, lambda rng: [case(ended(rng, 4, 5, [3], [0, 3, 11]), 3)])

EXERCISE = Exercise(
    __file__,
    completion_mask,
    [EXAMPLES, FIRST, PADDING, UNFINISHED, SEVERAL, ZEROS, REALISTIC, KIND, UNTOUCHED],
    [
        Mistake("eos_dropped", FIRST, swap(through_first=lambda eos: eos.cumsum(1) == 0)),
        Mistake("masked_by_id", PADDING, swap(through_first=lambda eos: ~eos)),
        Mistake("through_second_eos", PADDING, swap(through_first=lambda eos: eos.cumsum(1) <= 1)),
        Mistake(
            "through_last_eos",
            PADDING,
            swap(through_first=lambda e: (e.flip(1).cumsum(1).flip(1) > 0) | ~e.any(1, True)),
        ),
        Mistake(
            "one_too_many",
            FIRST,
            swap(through_first=lambda e: _positions(e) <= through_first(e).sum(1, True)),
        ),
        Mistake(
            "rolled",
            FIRST,
            swap(through_first=lambda eos: (eos.cumsum(1) == 0).roll(1, 1)),
            swap(through_first=lambda eos: eos.roll(1, 1).cumsum(1) == 0),
        ),
        Mistake(
            "flag_carried",
            FIRST,
            swap(through_first=lambda eos: through_first(eos.reshape(1, -1)).reshape(eos.shape)),
        ),
        Mistake(
            "flag_overwritten",
            FIRST,
            swap(through_first=lambda eos: ~eos.roll(1, 1) | (_positions(eos) == 0)),
        ),
        Mistake(
            "eos_alone",
            FIRST,
            swap(through_first=lambda eos: eos),
            swap(through_first=lambda eos: eos.cumsum(1) > 0),
        ),
        Mistake("nothing_masked", FIRST, after(torch.ones_like)),
        Mistake(
            "keepdim_missing",
            FIRST,
            swap(through_first=lambda e: _positions(e).expand_as(e) < through_first(e).sum(1)),
        ),
        Mistake("inverted", FIRST, after(lambda mask: ~mask)),
        Mistake("wrong_axis", FIRST, swap(through_first=lambda eos: through_first(eos.T).T)),
        Mistake(
            "argmax_of_nothing",
            UNFINISHED,
            through(through_first=lambda step, e: step(e | ~e.any(1, True))),
        ),
        Mistake(
            "unfinished_dropped",
            UNFINISHED,
            swap(through_first=lambda eos: through_first(eos) & eos.any(1, True)),
        ),
        Mistake(
            "second_eos_ignored", SEVERAL, before(eos_id=_one_of(0)), before(eos_id=_one_of(-1))
        ),
        Mistake("one_id_only", SEVERAL, swap(is_eos=lambda tokens, e: (tokens == e).bool())),
        Mistake("lists_only", SEVERAL, before(eos_id=lambda e: -1 if type(e) is tuple else e)),
        Mistake(
            "zero_as_padding",
            ZEROS,
            around(lambda fn, a: fn(**a) & (a["tokens"] != 0)),
            instead(lambda tokens, _: tokens != 0),
        ),
        Mistake("fixed_eos", FIRST, fixing(eos_id=2)),
        Mistake("not_a_tensor", KIND, after(Tensor.tolist), after(lambda mask: mask.cpu().numpy())),
        Mistake("in_place", UNTOUCHED, around(_overwrites), sole=True),
    ],
    layout=LAYOUT,
)
