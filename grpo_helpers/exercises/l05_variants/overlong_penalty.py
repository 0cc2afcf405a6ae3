from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Remark,
    Rng,
    after,
    changed_inputs,
    describe,
    kind,
    raises,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere
from grpo_helpers.reference.variants import excess, overlong_penalty, ramp


def limits(lengths: Any, max_length: int, buffer: int, dtype: torch.dtype = torch.float64) -> Case:
    return {
        "lengths": torch.tensor(lengths, dtype=dtype),
        "max_length": max_length,
        "buffer": buffer,
    }


def random_limits(rng: Rng) -> tuple[int, int]:
    return int(rng.integers(60, 200)), int(rng.integers(10, 25))


def short(rng: Rng) -> Iterator[Case]:
    yield limits([0, 1, 5, 6], 10, 4)
    limit, buffer = random_limits(rng)
    yield limits(rng.integers(0, limit - buffer, 8), limit, buffer)


def in_the_buffer(rng: Rng) -> Iterator[Case]:
    yield limits([6, 7, 8, 9, 10], 10, 4)
    limit, buffer = random_limits(rng)
    yield limits(rng.integers(limit - buffer + 1, limit, 8), limit, buffer)


def beyond(rng: Rng) -> Iterator[Case]:
    yield limits([9, 10, 11, 30], 10, 4)
    limit, buffer = random_limits(rng)
    yield limits([limit - 3, *rng.integers(limit, 2 * limit, 7)], limit, buffer)


def whole_numbers(rng: Rng) -> Iterator[Case]:
    yield limits([5, 7, 9, 12], 10, 4, torch.int64)
    yield limits([5], 10, 4, torch.int64)
    limit, buffer = random_limits(rng)
    yield limits(rng.integers(limit - 2 * buffer, limit + 5, 20), limit, buffer, torch.int32)


def extreme_buffers(rng: Rng) -> Iterator[Case]:
    yield limits([0, 1, 4], 4, 4)
    yield limits([3, 4, 5], 4, 1)
    limit, _ = random_limits(rng)
    yield limits(rng.integers(0, limit, 6), limit, limit)


def bad_buffers(rng: Rng) -> Iterator[Case]:
    for buffer in (0, -1, 11):
        yield limits([5, 10], 10, buffer)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(limits([5, 8, 12], 10, 4))


def floating(fn: Fn, case: Case) -> object:
    penalty = fn(**case)
    if isinstance(penalty, Tensor) and penalty.is_floating_point():
        return Remark("a floating Tensor")
    return describe(penalty)


EXAMPLES = worked((limits([3, 6, 7, 9, 10, 12], 10, 4, torch.int64), [0, 0, -0.25, -0.75, -1, -1]))
SHORT = Check("gives 0 up to max_length - buffer", short)
RAMP = Check("falls in a straight line to -1 at max_length", in_the_buffer)
BEYOND = Check("stays at -1 beyond max_length", beyond)
KIND = Check("keeps the shape, dtype and device of floating lengths", any_type, kind)
UNTOUCHED = Check("leaves lengths unchanged", beyond, changed_inputs)
WHOLE = Check("gives fractions for integer lengths too", whole_numbers, part="edges", atol=1e-6)
FLOATING = Check("returns a floating Tensor for integer lengths", whole_numbers, floating, "edges")
EXTREME = Check("allows a buffer of 1, and one of max_length", extreme_buffers, part="edges")
BAD = Check(
    "raises ValueError unless 1 <= buffer <= max_length", bad_buffers, raises(ValueError), "edges"
)


def _ramp(wrong: Any) -> Edit:
    """Replace the ramp by a function of the share of the buffer that is used."""
    return swap(ramp=lambda over, _, buffer: wrong(over / buffer))


def _in_buffer(wrong: Fn) -> Edit:
    """Between the flat parts the penalty is `wrong(length, max_length, buffer)`."""

    def penalty(over: Tensor, limit: int, buffer: int) -> Tensor:
        inside = wrong(over + limit - buffer, limit, buffer)
        return torch.where((over > 0) & (over <= buffer), inside, ramp(over, limit, buffer))

    return swap(ramp=penalty)


def _allowing(allowed: Any, error: type[Exception] = ValueError) -> Edit:
    def require(max_length: int, buffer: int) -> None:
        if not allowed(max_length, buffer):
            raise error

    return swap(require_buffer=require)


def _flag(test: Tensor, like: Tensor) -> Tensor:
    return test.to(like.dtype)


LAYOUT = Layout(
    {"lengths": "length"},
    lambda c: (
        1 <= c["buffer"] <= c["max_length"] and (c["lengths"] == abs(c["lengths"].round())).all()
    ),
)
REALISTIC = realistic(LAYOUT, lambda rng: [limits(rng.permutation(np.arange(5, 13)), 10, 4)])

EXERCISE = Exercise(
    __file__,
    overlong_penalty,
    [EXAMPLES, SHORT, RAMP, BEYOND, KIND, UNTOUCHED, WHOLE, FLOATING, EXTREME, REALISTIC, BAD],
    [
        Mistake(
            "positive",
            RAMP,
            after(lambda penalty: -penalty),
            _in_buffer(lambda n, limit, b: (n - limit + b) / b),
        ),
        Mistake("no_floor", BEYOND, _ramp(lambda used: -used.clamp(min=0))),
        Mistake("bonus_for_short", SHORT, _ramp(lambda used: -used.clamp(max=1))),
        Mistake("not_clamped", BEYOND, _ramp(lambda used: -used)),
        Mistake(
            "free_beyond_limit",
            BEYOND,
            _ramp(lambda used: -used.clamp(0, 1) * (used <= 1)),
            _ramp(lambda used: -used.clamp(0, 1) * (used < 1)),
        ),
        Mistake(
            "cliff",
            RAMP,
            _ramp(lambda used: -_flag(used > 0, used)),
            _ramp(lambda used: -_flag(used >= 1, used)),
            _ramp(lambda used: -_flag(used > 1, used)),
        ),
        Mistake(
            "ramp_reversed",
            RAMP,
            _ramp(lambda used: torch.where((used > 0) & (used <= 1), used - 1, -used.clamp(0, 1))),
        ),
        Mistake(
            "wrong_divisor",
            RAMP,
            swap(ramp=lambda over, limit, _: ramp(over, limit, limit)),
            swap(ramp=lambda o, limit, b: torch.where(o > b, -1, ramp(o, limit, limit))),
            swap(ramp=lambda over, limit, buffer: ramp(over, limit, max(limit - buffer, 1))),
        ),
        Mistake(
            "in_tokens",
            RAMP,
            swap(ramp=lambda over, _, buffer: -1.0 * over.clamp(0, buffer)),
            swap(ramp=lambda over, _, buffer: -1.0 * over.clamp(min=0)),
        ),
        Mistake("buffer_after_limit", RAMP, swap(excess=lambda n, limit, _: n - limit)),
        Mistake(
            "missing_brackets",
            RAMP,
            swap(excess=lambda n, limit, buffer: n - limit - buffer),
            _in_buffer(lambda n, limit, b: (limit + b - n) / b),
            _in_buffer(lambda n, limit, b: limit - b - n / b),
            _in_buffer(lambda n, limit, b: (limit - b) / b - n),
        ),
        Mistake("excess_reversed", SHORT, through(excess=lambda step, *args: -step(*args))),
        Mistake("buffer_as_start", SHORT, swap(excess=lambda n, _, buffer: n - buffer)),
        Mistake(
            "off_by_one",
            RAMP,
            *(swap(excess=lambda *args, shift=shift: excess(*args) + shift) for shift in (-1, 1)),
        ),
        Mistake("integer_result", WHOLE, swap(ramp=lambda over, *a: ramp(over, *a).to(over.dtype))),
        Mistake("reduced", RAMP, after(Tensor.mean), after(Tensor.sum)),
        Mistake(
            "bad_buffer_accepted",
            BAD,
            _allowing(lambda limit, buffer: True),
            _allowing(lambda limit, buffer: buffer > 0),
            _allowing(lambda limit, buffer: buffer <= limit),
            _allowing(lambda limit, buffer: 0 <= buffer <= limit),
            sole=True,
        ),
        Mistake(
            "full_buffer_refused", EXTREME, _allowing(lambda limit, buffer: 0 < buffer < limit)
        ),
        Mistake("assertion", BAD, _allowing(lambda limit, b: 0 < b <= limit, AssertionError)),
        Mistake("not_a_tensor", KIND, after(Tensor.tolist), after(lambda p: p.cpu().numpy())),
        *shared.type_mistakes(KIND),
        shared.writes_into("lengths", UNTOUCHED),
    ],
    layout=LAYOUT,
)
