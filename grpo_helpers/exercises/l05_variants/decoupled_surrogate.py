from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Layout,
    Mistake,
    Rng,
    after,
    before,
    changed_inputs,
    defaults,
    fixing,
    gradient,
    instead,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l03_clipped_objective.clipping import off_the_bounds
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere, on_slices, tensor
from grpo_helpers.reference.variants import clipped_apart, decoupled_surrogate

RATIOS = [0.5, 0.75, 0.9, 1.25, 1.5]


def pairs(ratio: Any, advantages: Any, **options: object) -> Case:
    return {"ratio": tensor(ratio), "advantages": tensor(advantages), **options}


def signed(sign: int) -> Any:
    def cases(rng: Rng) -> Iterator[Case]:
        yield pairs(RATIOS, [2 * sign] * 5)
        yield pairs(rng.uniform(0.1, 2, 40), sign * rng.uniform(0.2, 2, 40))

    return cases


def mixed(rng: Rng) -> Iterator[Case]:
    yield pairs([0.5, 0.5, 1.1, 1.1, 1.5, 1.5, 1.5], [1, -1, 1, -1, 1, -1, 0])
    yield pairs(rng.uniform(0.1, 2, 40), rng.normal(size=40))
    yield pairs([0.001, 0.001, 1000, 1000], [1, -1, 1, -1])


def given_range(rng: Rng) -> Iterator[Case]:
    yield pairs([0.5, 1.4, 2], [-1, 1, 1], clip_low=0.1, clip_high=0.5)
    yield pairs([0.5, 0.7, 2], [-1, -1, 1], clip_low=0.4, clip_high=0.0)
    yield pairs([0.5, 2], [-1, 1], clip_low=0.0, clip_high=0.5)
    ranges = {"clip_low": rng.uniform(0.3, 0.4), "clip_high": rng.uniform(0.05, 0.15)}
    yield pairs(rng.uniform(0.1, 2, 40), rng.normal(size=40), **ranges)


def tables(rng: Rng) -> Iterator[Case]:
    yield pairs([[0.5, 1.5], [0.5, 1.5]], [[1], [-1]])
    yield pairs([[0.5, 1.5], [0.5, 1.5]], [1, -1])
    yield pairs(rng.uniform(0.1, 2, (3, 5)), rng.normal(size=(3, 5)))
    yield pairs(rng.uniform(0.1, 2, (4, 6)), rng.normal(size=(4, 1)))


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(pairs([[0.5, 1.1, 1.5], [0.5, 1.1, 1.5]], [[1], [-1]]))


EXAMPLES = worked(
    (pairs([1.25, 1.5, 0.5, 0.5, 1.5], [1, 1, 1, -1, -1]), [1.25, 1.28, 0.5, -0.8, -1.5])
)
GOOD = Check("stops a positive advantage at a ratio of 1.28, and nowhere below", signed(1))
BAD = Check("stops a negative advantage at a ratio of 0.8, and nowhere above", signed(-1))
MIXED = Check("treats each element by the sign of its own advantage", mixed)
GIVEN = Check("uses clip_low below 1 and clip_high above", given_range, positional=True)
TABLES = Check("broadcasts advantages against ratio", tables)
KIND = Check("returns a Tensor with the shape, dtype and device of ratio", any_type, kind)
SLICES = on_slices(pairs([[0.5, 1.5], [1, 2]], [[1, 1], [2, -1]]))
UNTOUCHED = Check("leaves its inputs unchanged", mixed, changed_inputs)
GRADIENT = Check(
    "has gradient A in the ratio, and 0 where the clip acts", mixed, gradient("ratio"), "gradients"
)


def _bounds(wrong: Any) -> Edit:
    """Clamp to `wrong(clip_low, clip_high)`."""
    return swap(clipped_apart=lambda ratio, low, high: ratio.clamp(*wrong(low, high)))


def _choice(wrong: Any) -> Edit:
    return swap(pessimistic=wrong)


def _straight_through(ratio: Tensor, low: float, high: float) -> Tensor:
    return ratio + (clipped_apart(ratio, low, high) - ratio).detach()


def _clipped_product(ratio: Tensor, advantages: Tensor, low: float, high: float) -> Tensor:
    product = ratio * advantages
    return torch.minimum(product, clipped_apart(product, low, high))


def _allowed(case: Case) -> bool:
    low, high = case.get("clip_low", 0.2), case.get("clip_high", 0.28)
    return case["ratio"].min() >= 0 and off_the_bounds(case["ratio"], low, high)


LAYOUT = Layout(dict.fromkeys(("ratio", "advantages"), "row element"), _allowed)
REALISTIC = realistic(
    LAYOUT, lambda rng: [pairs(rng.uniform(0.1, 2, 9), rng.normal(0, 2, 9))], part="values"
)

EXERCISE = Exercise(
    __file__,
    decoupled_surrogate,
    [EXAMPLES, GOOD, BAD, MIXED, GIVEN, TABLES, REALISTIC, SLICES, KIND, UNTOUCHED, GRADIENT],
    [
        Mistake("ranges_swapped", GIVEN, _bounds(lambda lo, hi: (1 - hi, 1 + lo))),
        Mistake("low_on_both_sides", GIVEN, _bounds(lambda lo, hi: (1 - lo, 1 + lo))),
        Mistake("high_on_both_sides", GIVEN, _bounds(lambda lo, hi: (1 - hi, 1 + hi))),
        Mistake(
            "ranges_as_bounds",
            MIXED,
            _bounds(lambda lo, hi: (lo, hi)),
            _bounds(lambda lo, hi: (lo, 1 + hi)),
            _bounds(lambda lo, hi: (1 - lo, hi)),
            swap(
                clipped_apart=lambda r, lo, hi: (r.clamp(max=hi), r.clamp(min=1 - lo)),
                pessimistic=lambda r, c, a: torch.where(a >= 0, *c) * a,
            ),
        ),
        Mistake(
            "lower_bound_sign",
            BAD,
            _bounds(lambda lo, hi: (1 + lo, 1 + hi)),
            swap(
                clipped_apart=lambda r, lo, hi: (r.clamp(max=1 + hi), r.clamp(min=1 + lo)),
                pessimistic=lambda r, c, a: torch.where(a >= 0, *c) * a,
            ),
        ),
        Mistake("upper_bound_sign", GOOD, _bounds(lambda lo, hi: (1 - lo, 1 - hi))),
        Mistake("no_lower_bound", BAD, _bounds(lambda lo, hi: (None, 1 + hi))),
        Mistake("no_upper_bound", GOOD, _bounds(lambda lo, hi: (1 - lo, None))),
        Mistake("bounds_swapped", MIXED, _bounds(lambda lo, hi: (1 + hi, 1 - lo))),
        Mistake("not_clipped", MIXED, _choice(lambda r, c, a: r * a)),
        Mistake("no_minimum", MIXED, _choice(lambda r, c, a: c * a)),
        Mistake("maximum", MIXED, _choice(lambda r, c, a: torch.maximum(r * a, c * a))),
        Mistake("minimum_of_ratios", BAD, _choice(lambda r, c, a: torch.minimum(r, c) * a)),
        Mistake("product_clipped", MIXED, instead(_clipped_product)),
        Mistake(
            "advantage_left_out",
            MIXED,
            _choice(lambda r, c, a: torch.minimum(r * a, c)),
            _choice(lambda r, c, a: torch.minimum(r, c * a)),
        ),
        Mistake("negated", MIXED, after(lambda terms: -terms)),
        Mistake("reduced", MIXED, after(lambda t: t.mean()), after(lambda t: t.sum())),
        Mistake(
            "ranges_ignored",
            GIVEN,
            fixing(clip_low=0.2, clip_high=0.28),
            fixing(clip_low=0.2),
            fixing(clip_high=0.28),
        ),
        Mistake(
            "other_defaults",
            GOOD,
            defaults(clip_high=0.2),
            defaults(clip_high=0.3),
            defaults(clip_low=0.28, clip_high=0.2),
        ),
        Mistake("extra_axis", MIXED, before(advantages=lambda a: a[:, None])),
        Mistake("detached", GRADIENT, after(lambda terms: terms.detach())),
        Mistake(
            "clipped_detached",
            GRADIENT,
            swap(clipped_apart=lambda *args: clipped_apart(*args).detach()),
        ),
        Mistake("gradient_through_clip", GRADIENT, swap(clipped_apart=_straight_through)),
        *shared.type_mistakes(KIND),
        shared.writes_into("ratio", UNTOUCHED),
    ],
    layout=LAYOUT,
)
