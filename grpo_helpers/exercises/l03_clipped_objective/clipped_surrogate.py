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
    gradient,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l03_clipped_objective.batches import ratios
from grpo_helpers.exercises.l03_clipped_objective.clipping import clipping_mistakes, off_the_bounds
from grpo_helpers.exercises.tensors import everywhere, on_slices, tensor
from grpo_helpers.reference.loss import clipped, clipped_surrogate


def case(ratio: Any, advantages: Any, **options: float) -> Case:
    return {"ratio": tensor(ratio), "advantages": tensor(advantages), **options}


def random(rng: Rng, shape: tuple[int, ...], **options: float) -> Case:
    return case(ratios(rng, shape), rng.normal(size=shape), **options)


def inside(rng: Rng) -> Iterator[Case]:
    yield case([1.1, 0.9], [2, -2], clip_eps=0.2)
    yield case(rng.uniform(0.85, 1.15, 6), rng.normal(size=6), clip_eps=0.2)


def outside(rng: Rng) -> Iterator[Case]:
    yield case([1.5, 0.5, 1.5, 0.5], [2, 2, -2, -2], clip_eps=0.2)
    yield case([30, 30, 0.01, 1.5], [1, -1, 1, 0], clip_eps=0.2)
    yield case([1e5], [-1], clip_eps=0.2)
    yield random(rng, (20,), clip_eps=0.2)


def given(rng: Rng) -> Iterator[Case]:
    yield case([1.5, 0.5], [1, -1], clip_eps=0.4)
    yield random(rng, (10,), clip_eps=0.0)
    yield random(rng, (20,), clip_eps=0.3)


def shapes(rng: Rng) -> Iterator[Case]:
    yield case([[1.5, 0.5], [1.1, 0.5]], [[1, 2], [3, -4]])
    for shape in ((1,), (2, 1, 3), (3, 5)):
        yield random(rng, shape)


def slopes(rng: Rng) -> Iterator[Case]:
    yield case([1.5, 0.5, 1, 1.5, 0.5], [2, 2, 2, -2, -2])
    yield random(rng, (20,))


EXAMPLE = worked((case([1.5, 0.5, 1.5, 0.5], [1, 1, -1, -1]), [1.2, 0.5, -1.5, -0.8]))
INSIDE = Check("is ratio times advantage inside the clip range", inside)
OUTSIDE = Check("takes the smaller of the plain and the clipped term", outside)
GIVEN = Check("uses clip_eps", given, positional=True)
DEFAULT = Check("takes clip_eps to be 0.2 unless told", lambda rng: [random(rng, (10,))])
SHAPES = Check("works element by element on any shape", shapes)
SLOPES = Check("lets the gradient through to ratio", slopes, gradient("ratio"), "gradients")
KIND = Check(
    "returns a Tensor with the shape, dtype and device of ratio",
    lambda rng: everywhere(case([1.5, 0.5], [1, -1])),
    kind,
)
SLICES = on_slices(case([[0.5, 1.5], [1, 2]], [[1, 1], [2, -1]]))
UNTOUCHED = Check("leaves its inputs unchanged", outside, changed_inputs)


def _clamps_in_place(fn: Fn, args: Case) -> Tensor:
    result = fn(**args)
    args["ratio"].data.copy_(clipped(args["ratio"], args["clip_eps"]))
    return result


def _smaller_of_all(ratio: Tensor, bounded: Tensor, advantages: Tensor) -> Tensor:
    return min(ratio * advantages, bounded * advantages)


def straight_through(ratio: Tensor, clip_eps: float) -> Tensor:
    return ratio + (clipped(ratio, clip_eps) - ratio).detach()


def _allowed(case: Case) -> bool:
    clip_eps = case.get("clip_eps", 0.2)
    return case["ratio"].min() >= 0 and off_the_bounds(case["ratio"], clip_eps, clip_eps)


LAYOUT = Layout(dict.fromkeys(("ratio", "advantages"), "block row element"), _allowed)
REALISTIC = realistic(LAYOUT, lambda rng: [random(rng, (9,))], part="values")

EXERCISE = Exercise(
    __file__,
    clipped_surrogate,
    [EXAMPLE, INSIDE, OUTSIDE, GIVEN, DEFAULT, SHAPES, REALISTIC, SLOPES, SLICES, KIND, UNTOUCHED],
    [
        *clipping_mistakes(OUTSIDE, GIVEN, DEFAULT),
        Mistake("negated", INSIDE, after(lambda terms: -terms)),
        Mistake("reduced", INSIDE, after(torch.mean), after(torch.sum)),
        Mistake("exponentiated", INSIDE, before(ratio=torch.exp)),
        Mistake("no_advantage", INSIDE, before(advantages=torch.ones_like)),
        Mistake("extra_axis", INSIDE, before(advantages=lambda a: a[..., None])),
        Mistake("python_min", INSIDE, swap(pessimistic=_smaller_of_all)),
        Mistake(
            "dual_clip",
            OUTSIDE,
            around(
                lambda fn, a: torch.where(
                    a["advantages"] < 0, fn(**a).maximum(3 * a["advantages"]), fn(**a)
                )
            ),
        ),
        Mistake("detached", SLOPES, after(torch.Tensor.detach)),
        Mistake("gradient_through_clip", SLOPES, swap(clipped=straight_through)),
        Mistake("dtype_changed", KIND, after(torch.Tensor.float), after(torch.Tensor.double)),
        Mistake("in_place", UNTOUCHED, around(_clamps_in_place), sole=True),
    ],
    layout=LAYOUT,
)
