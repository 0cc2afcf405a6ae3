import math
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
    Remark,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    defaults,
    describe,
    fixing,
    gradient_reaches,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import everywhere, tensor
from grpo_helpers.reference.gae import finished, gae_advantages
from grpo_helpers.reference.loss import zero_padding


def case(rewards: Any, values: Any, mask: Any = None, **options: float) -> Case:
    mask = np.ones_like(rewards, dtype=int) if mask is None else np.array(mask)
    return {
        "rewards": tensor(rewards),
        "values": tensor(values),
        "mask": torch.tensor(mask),
        **options,
    }


def drawn(rng: Rng, mask: Any, padding: float | None = None, **options: float) -> Case:
    numbers = rng.normal(size=(2, *np.shape(mask)))
    if padding is not None:
        numbers = np.where(mask, numbers, padding)
    return case(numbers[0], numbers[1], mask, **options)


def undiscounted(rng: Rng) -> Iterator[Case]:
    yield case([[0, 1]], [[0.2, 0.6]], gamma=1.0, lam=0.5)
    yield case([[0, 0]], [[0.2, 0.6]], gamma=1.0, lam=0.5)
    for shape in ((3, 5), (4, 4), (2, 1)):
        yield drawn(rng, np.ones(shape, int), gamma=1.0, lam=rng.uniform(0.3, 0.8))


def discounted(rng: Rng) -> Iterator[Case]:
    yield case([[0, 1]], [[0.2, 0.6]], gamma=0.5, lam=0.25)
    yield drawn(rng, np.ones((2, 6), int), gamma=rng.uniform(0.7, 0.9), lam=rng.uniform(0.3, 0.6))


def no_options(rng: Rng) -> Iterator[Case]:
    yield case([[0, 1]], [[0.5, 0]])
    yield drawn(rng, np.ones((2, 4), int))


def extreme_options(rng: Rng) -> Iterator[Case]:
    for gamma, lam in ((1.0, 0.0), (1.0, 1.0), (0.0, 0.5)):
        yield case([[0, 0, 1]], [[0.2, 0.6, 0.9]], gamma=gamma, lam=lam)
    yield case([[0, 0, 0, 1]], [[0.25, 0, 0.75, 0.5]], gamma=1.0, lam=0.5)  # A value of 0
    yield drawn(rng, np.ones((2, 4), int), gamma=0.9, lam=0.0)
    yield case(
        [[1] * 6], [[0] * 6], gamma=1.0, lam=1e-80
    )  # Its powers underflow, as in a long row.


def padded(rng: Rng) -> Iterator[Case]:
    yield case([[0, 1, 7]], [[0.2, 0.6, 9]], [[1, 1, 0]], gamma=1.0, lam=0.5)
    yield drawn(rng, np.tri(4, 5, -1, dtype=int), gamma=0.9, lam=0.6)
    yield drawn(rng, np.tri(3, 3, dtype=int), gamma=0.9, lam=0.6)


def holes(rng: Rng) -> Iterator[Case]:
    yield case([[0, 7, 1]], [[0.2, 9, 0.6]], [[1, 0, 1]], gamma=1.0, lam=0.5)
    for lam in (0.0, 1.0):
        yield case([[0, 7, 1]], [[0.2, 9, 0.6]], [[1, 0, 1]], gamma=0.5, lam=lam)
    yield drawn(rng, [[1, 0, 0, 1, 1, 0], [0, 1, 0, 1, 0, 1]], gamma=0.8, lam=0.6)


def not_finite(rng: Rng) -> Iterator[Case]:
    yield case([[1, math.nan]], [[0.25, math.inf]], [[1, 0]], gamma=1.0, lam=0.5)
    yield case([[0, math.nan, 1]], [[0.2, math.nan, 0.6]], [[1, 0, 1]], gamma=1.0, lam=0.5)
    for padding in (math.nan, -math.inf):
        yield drawn(rng, np.tri(3, 4, dtype=int), padding, gamma=0.9, lam=0.6)


def any_mask(rng: Rng) -> Iterator[Case]:
    for dtype in (bool, float):
        yield drawn(rng, np.tri(2, 3, dtype=dtype), 0.0, gamma=1.0, lam=0.5)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(case([[0, 0, 1], [0, 1, 0]], [[0.5] * 3] * 2, [[1, 1, 1], [1, 1, 0]]))


def under_the_mask(fn: Fn, args: Case) -> object:
    masked = args["mask"] == 0
    found = fn(**args)
    if not (torch.is_tensor(found) and found.shape == masked.shape):
        return describe(found)
    return Remark(f"{'some' if found[masked].any() else 'no'} masked position holds other than 0")


EXAMPLES = worked(
    (case([[0, 0, 1]], [[0.2, 0.6, 0.9]], lam=0.5), [[0.575, 0.35, 0.1]]),
    (
        case([[0, 9, 1, 9]], [[0.2, 9, 0.6, 9]], [[1, 0, 1, 0]], gamma=0.5, lam=0.5),
        [[0.2, 0, 0.4, 0]],
    ),
)
PLAIN = Check("adds each TD error to lam times the next advantage", undiscounted)
GAMMA = Check(
    "discounts the next value and the next advantage by gamma", discounted, positional=True
)
DEFAULTS = Check("takes gamma to be 1 and lam 0.95 unless told", no_options)
EXTREME = Check("works for gamma and lam of 0 and 1", extreme_options, part="edges")
PADDED = Check("ends a response at its last valid token", padded, part="edges")
ZEROS = Check("gives 0 at every masked position", padded, under_the_mask, "edges")
HOLES = Check("steps over a hole in the mask", holes, part="edges")
NOT_FINITE = Check("ignores inf and NaN under the mask", not_finite, part="edges")
MASKS = Check("takes a bool or a float mask too", any_mask, part="edges")
CONSTANT = Check(
    "carries no gradient",
    lambda rng: [*no_options(rng), case([[1]], [[0.5]], gamma=0.0)],
    gradient_reaches("rewards", "values"),
)
KIND = Check("returns a Tensor with the shape, dtype and device of values", any_type, kind)
UNTOUCHED = Check("leaves its inputs unchanged", padded, changed_inputs)


def _unmasked(fn: Fn, args: Case) -> Tensor:
    return fn(**args | {"mask": torch.ones_like(args["mask"])})


def _masked_afterwards(fn: Fn, args: Case) -> Tensor:
    return zero_padding(_unmasked(fn, args), args["mask"])


def _zeroed_first(fn: Fn, args: Case) -> Tensor:
    zeroed = {name: zero_padding(args[name], args["mask"]) for name in ("rewards", "values")}
    return _masked_afterwards(fn, args | zeroed)


def _by_length(fn: Fn, args: Case) -> Tensor:
    return fn(**args | {"mask": args["mask"].int().sort(1, descending=True).values})


def _standardised(advantages: Tensor, values: Tensor, valid: Tensor) -> Tensor:
    kept = advantages[valid]
    spread = kept.std() if len(kept) > 1 else 1.0
    return finished((advantages - kept.mean()) / (spread + 1e-8), values, valid)


def _zeroing_values(fn: Fn, args: Case) -> Tensor:
    args["values"].detach()[args["mask"] == 0] = 0
    return fn(**args)


def _bool_only(mask: Tensor) -> Tensor:
    return (~mask == 0) if mask.dtype == torch.bool else (mask & 1).bool()


LAYOUT = Layout(
    dict.fromkeys(("values", "rewards", "mask"), "row token"),
    lambda c: 0 <= c.get("gamma", 1) <= 1 and 0 <= c.get("lam", 1) <= 1,
)
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, np.ones((2, 4), int), gamma=0.9, lam=0.6)])


def _as_one_row(fn: Fn, args: Case) -> Tensor:
    """Each row is followed by the one that was worked out before it."""
    joined = {name: args[name].flip(0).reshape(1, -1) for name in ("rewards", "values", "mask")}
    return fn(**args | joined).reshape(args["mask"].shape).flip(0)


def _advantage_carried(fn: Fn, args: Case) -> Tensor:
    deltas = fn(**args | {"lam": 0.0})
    return _as_one_row(fn, args | {"rewards": deltas, "values": torch.zeros_like(deltas)})


def _two_steps(fn: Fn, args: Case) -> Tensor:
    deltas = fn(**args | {"lam": 0.0})
    following = args | {"rewards": deltas, "values": deltas, "lam": 0.0}
    return deltas + args["lam"] * fn(**following)


def _masked_values_used(fn: Fn, args: Case) -> Tensor:
    values = args["values"].detach()
    following = torch.nn.functional.pad(values[:, 1:], (0, 1))
    deltas = args["rewards"] + args["gamma"] * following - values
    return fn(**args | {"rewards": deltas, "values": torch.zeros_like(values)})


def _reset(here: Tensor, _from_later: Tensor, valid: Tensor) -> Tensor:
    return zero_padding(here, valid)


EXERCISE = Exercise(
    __file__,
    gae_advantages,
    [
        *(EXAMPLES, PLAIN, GAMMA, DEFAULTS, EXTREME, PADDED, ZEROS, HOLES, NOT_FINITE, MASKS),
        *(REALISTIC, CONSTANT, KIND, UNTOUCHED),
    ],
    [
        Mistake("forwards", PLAIN, swap(positions=range)),
        Mistake("first_token_missed", PLAIN, swap(positions=lambda n: range(n - 1, 0, -1))),
        Mistake("td_only", PLAIN, fixing(lam=0.0)),
        Mistake("lam_ignored", PLAIN, fixing(lam=1.0), fixing(lam=0.95)),
        Mistake("no_next_value", PLAIN, swap(td_error=lambda r, v, nv, g: r - v)),
        Mistake("no_baseline", PLAIN, swap(td_error=lambda r, v, nv, g: r + g * nv)),
        Mistake(
            "values_swapped",
            PLAIN,
            swap(td_error=lambda r, v, nv, g: r + g * v - nv),
            swap(td_error=lambda r, v, nv, g: r + v - g * nv),
        ),
        Mistake("state_carried", PLAIN, around(_as_one_row), around(_advantage_carried)),
        Mistake(
            "value_added",
            PLAIN,
            swap(td_error=lambda r, v, nv, g: r + g * nv + v),
            swap(td_error=lambda r, v, nv, g: r - g * nv - v),
        ),
        Mistake(
            "decay_on_delta",
            PLAIN,
            swap(accumulated=lambda d, a, g, lam: (d + a) * g * lam),
            swap(accumulated=lambda d, a, g, lam: g * lam * d + a),
        ),
        Mistake("added_twice", PLAIN, swap(accumulated=lambda d, a, g, lam: a + d + g * lam * a)),
        Mistake(
            "stops_at_padding",
            PADDED,
            before(mask=lambda mask: (mask != 0).flip(1).cumprod(1).flip(1)),
        ),
        Mistake("next_delta_only", PLAIN, around(_two_steps)),
        Mistake("negated", PLAIN, after(lambda a: -a)),
        Mistake(
            "moving_average",
            PLAIN,
            swap(accumulated=lambda d, a, g, lam: (1 - lam) * d + g * lam * a),
        ),
        Mistake(
            "bootstraps_at_end",
            PLAIN,
            swap(final_value=lambda values, valid: values[:, -1]),
            swap(final_value=lambda values, valid: values[:, 0]),
        ),
        Mistake("returns", PLAIN, swap(finished=lambda a, v, valid: finished(a + v, v, valid))),
        Mistake("standardised", PLAIN, swap(finished=_standardised)),
        Mistake("gamma_ignored", GAMMA, fixing(gamma=1.0)),
        Mistake(
            "gamma_not_on_value",
            GAMMA,
            through(td_error=lambda step, r, v, nv, g: step(r, v, nv, 1.0)),
        ),
        Mistake(
            "gamma_not_on_advantage",
            GAMMA,
            through(accumulated=lambda step, d, a, g, lam: step(d, a, 1.0, lam)),
        ),
        Mistake("gamma_on_difference", GAMMA, swap(td_error=lambda r, v, nv, g: r + g * (nv - v))),
        Mistake(
            "options_swapped",
            GAMMA,
            around(lambda fn, a: fn(**a | {"gamma": a["lam"], "lam": a["gamma"]})),
        ),
        Mistake("other_default", DEFAULTS, defaults(gamma=0.99), defaults(lam=1.0)),
        Mistake("mask_ignored", PADDED, around(_unmasked)),
        Mistake("masked_afterwards", PADDED, around(_masked_afterwards)),
        Mistake("padding_not_zero", ZEROS, swap(finished=lambda a, v, valid: a)),
        Mistake(
            "hole_ends_response",
            HOLES,
            swap(carried=_reset),
            swap(carried_value=_reset),
            swap(carried_advantage=_reset),
        ),
        Mistake(
            "masked_value_used",
            PADDED,
            around(_masked_values_used),
            swap(carried_value=lambda here, *_: here),
        ),
        Mistake("hole_is_a_token", HOLES, around(_zeroed_first)),
        Mistake("mask_as_length", HOLES, around(_by_length)),
        Mistake(
            "multiplied_by_mask",
            NOT_FINITE,
            swap(carried=lambda x, later, m: x * m + later * ~m, finished=lambda a, v, m: a * m),
            swap(finished=lambda a, v, m: a * m),
            sole=True,
        ),
        Mistake(
            "mask_dtype",
            MASKS,
            before(mask=lambda mask: 1 - (1 - mask)),
            swap(valid_tokens=_bool_only),
            sole=True,
        ),
        Mistake("not_detached", CONSTANT, swap(constants=lambda r, v: (r, v)), sole=True),
        Mistake("dtype_changed", KIND, after(lambda a: a.float()), after(lambda a: a.double())),
        Mistake("in_place", UNTOUCHED, around(_zeroing_values)),
    ],
    layout=LAYOUT,
    search_budget=250,
)
