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
    after,
    around,
    before,
    changed_inputs,
    defaults,
    fixing,
    gradient,
    gradient_reaches,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere, on_slices, tensor
from grpo_helpers.reference.off_policy import cispo_surrogate


def tokens(ratio: Any, logp: Any, advantages: Any, **options: object) -> Case:
    return {
        "ratio": tensor(ratio),
        "logp": tensor(logp),
        "advantages": tensor(advantages),
        **options,
    }


def random(rng: Rng, shape: Any, low: float, high: float, **options: object) -> Case:
    ratio, logp = rng.uniform(low, high, shape), rng.uniform(-4, -0.1, shape)
    return tokens(ratio, logp, rng.normal(size=shape), **options)


def under_the_cap(rng: Rng) -> Iterator[Case]:
    yield tokens([0.1, 1, 2, 4], [-1, -2, -1, -2], [1, 1, -1, -2])
    yield tokens([1, 5], [-900, -1], [1, 1])
    yield random(rng, 20, 0.05, 4.9)


def over_the_cap(rng: Rng) -> Iterator[Case]:
    yield tokens([5.5, 8, 100], [-1, -2, -1], [1, -1, 2])
    yield random(rng, 20, 5.1, 12)


def mixed(rng: Rng) -> Iterator[Case]:
    yield tokens([0.5, 2, 8, 8], [-1, -2, -1, -2], [-1, 1, 1, -1])
    for shape in ((4, 4), (3, 5)):
        yield random(rng, shape, 0.05, 9)


def given_cap(rng: Rng) -> Iterator[Case]:
    yield tokens([1, 4], [-1, -2], [1, 1], cap=2.0)
    yield tokens([7, 20], [-1, -2], [1, -1], cap=10.0)
    yield tokens([0.25, 1], [-1, -2], [1, 1], cap=0.5)
    yield random(rng, 20, 0.05, 4, cap=rng.uniform(1.2, 2))


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(tokens([[0.5, 2, 8]], [[-1, -2, -1]], [[1, -1, 1]]))


EXAMPLES = worked((tokens([1, 2, 8, 0.5], [-1, -1, -1, -2], [1, 1, 1, -1]), [-1, -2, -5, 1]))
UNDER = Check("is ratio times advantage times logp, up to the cap", under_the_cap)
OVER = Check("lowers a ratio above 5 to 5, for either sign of the advantage", over_the_cap)
MIXED = Check("works element by element, in any shape", mixed)
GIVEN = Check("uses the cap that it is given", given_cap, positional=True)
KIND = Check("returns a Tensor with the shape, dtype and device of ratio", any_type, kind)
SLICES = on_slices(tokens([[0.5, 8], [1, 2]], [[-1, -2], [-2, -1]], [[1, 1], [2, -1]]))
UNTOUCHED = Check("leaves its inputs unchanged", mixed, changed_inputs)
GRADIENT = Check("gives every logp a gradient, capped or not", mixed, gradient("logp"), "gradients")
CONSTANT = Check("passes no gradient to ratio", mixed, gradient_reaches("ratio"), "gradients")


def _pessimistic(fn: Fn, args: Case) -> Tensor:
    ratio = args["ratio"].detach()
    uncapped = ratio * args["advantages"] * args["logp"]
    return torch.where(args["advantages"] < 0, uncapped, fn(**args))


LAYOUT = Layout(
    dict.fromkeys(("ratio", "logp", "advantages"), "row element"),
    lambda case: case["ratio"].min() >= 0 and case["logp"].max() <= 0 and case.get("cap", 5) >= 1,
)
REALISTIC = realistic(LAYOUT, lambda rng: [random(rng, 9, 0.05, 9)], part="values")

EXERCISE = Exercise(
    __file__,
    cispo_surrogate,
    [EXAMPLES, UNDER, OVER, MIXED, GIVEN, REALISTIC, SLICES, KIND, UNTOUCHED, GRADIENT, CONSTANT],
    [
        Mistake("not_capped", OVER, swap(capped=lambda ratio, cap: ratio)),
        Mistake("cap_as_range", OVER, before(cap=lambda cap: 1 + cap)),
        Mistake("cap_as_floor", UNDER, swap(capped=lambda ratio, cap: ratio.clamp(min=cap))),
        Mistake("bounded_below", UNDER, swap(capped=lambda ratio, cap: ratio.clamp(1 / cap, cap))),
        Mistake("masked", OVER, swap(capped=lambda ratio, cap: ratio * (ratio <= cap))),
        Mistake("pessimistic", OVER, around(_pessimistic)),
        Mistake("logp_left_out", UNDER, swap(weighted_score=lambda w, a, logp: w * a)),
        Mistake("probability", UNDER, before(logp=Tensor.exp)),
        Mistake("advantage_left_out", UNDER, before(advantages=torch.ones_like)),
        Mistake("cap_ignored", GIVEN, fixing(cap=5.0)),
        Mistake("other_defaults", OVER, defaults(cap=3.0), defaults(cap=4.0)),
        Mistake("negated", UNDER, after(Tensor.neg)),
        Mistake("reduced", UNDER, after(Tensor.mean), after(Tensor.sum)),
        Mistake("ratio_not_detached", CONSTANT, swap(constant=lambda values: values)),
        Mistake("detached", GRADIENT, after(Tensor.detach)),
        *shared.type_mistakes(KIND),
        shared.writes_into("ratio", UNTOUCHED),
    ],
    layout=LAYOUT,
)
