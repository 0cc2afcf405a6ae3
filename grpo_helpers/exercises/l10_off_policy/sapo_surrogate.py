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
    changed_inputs,
    defaults,
    fixing,
    gradient,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere, on_slices, tensor
from grpo_helpers.reference.off_policy import sapo_surrogate


def pairs(ratio: Any, advantages: Any, **options: object) -> Case:
    return {"ratio": tensor(ratio), "advantages": tensor(advantages), **options}


def signed(sign: int) -> Any:
    def cases(rng: Rng) -> Iterator[Case]:
        yield pairs([1, 0.5, 2], [sign, sign, 2 * sign])
        yield pairs(rng.uniform(0.1, 4, 20), sign * rng.uniform(0.2, 2, 20))

    return cases


def mixed(rng: Rng) -> Iterator[Case]:
    yield pairs([1, 1, 2, 2, 2], [1, -1, 1, -1, 0])
    for shape in ((4, 4), (3, 5), (2, 3, 1)):
        yield pairs(rng.uniform(0.1, 4, shape), rng.normal(size=shape))


def given(rng: Rng) -> Iterator[Case]:
    yield pairs([1, 1, 2, 2], [1, -1, 1, -1], tau_pos=2.0, tau_neg=4.0)
    yield pairs([0.5, 2], [0.001, -0.001], tau_pos=2.0, tau_neg=0.5)
    taus = {"tau_pos": rng.uniform(0.4, 0.8), "tau_neg": rng.uniform(2, 3)}
    yield pairs(rng.uniform(0.1, 4, 20), rng.normal(size=20), **taus)


def huge(rng: Rng) -> Iterator[Case]:
    yield pairs([1000, 1000], [1, -1])
    yield pairs([1000, 1000], [1, -1], tau_pos=0.01, tau_neg=0.02)


def up_to_huge(rng: Rng) -> Iterator[Case]:
    yield from mixed(rng)
    yield pairs([1000, 1000], [1, -1])


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(pairs([[0.5, 1, 2]], [[1, -1, 1]]))


EXAMPLES = worked(
    (pairs([1, 2, 1, 2], [1, 1, -1, -1]), [2.0, 2.92423431, -1.90476190, -2.82199961])
)
GOOD = Check("gates a positive advantage with a temperature of 1", signed(1))
BAD = Check("gates a negative advantage with a temperature of 1.05", signed(-1))
MIXED = Check("treats each element by the sign of its own advantage", mixed)
GIVEN = Check("uses the two temperatures that it is given", given, positional=True)
HUGE = Check("levels off for a ratio of 1000", huge)
KIND = Check("returns a Tensor with the shape, dtype and device of ratio", any_type, kind)
SLICES = on_slices(pairs([[0.5, 1.5], [1, 2]], [[1, 1], [2, -1]]))
UNTOUCHED = Check("leaves its inputs unchanged", mixed, changed_inputs)
GRADIENT = Check(
    "passes gradient to ratio, A at a ratio of 1", up_to_huge, gradient("ratio"), "gradients"
)


def _gate(wrong: Any) -> Edit:
    return swap(gate=lambda ratio, tau: torch.sigmoid(wrong(ratio, tau)))


def _temperatures(wrong: Any) -> Edit:
    """`wrong(ratio, advantages, tau_pos, tau_neg)` gives the arguments to choose with."""
    return through(temperatures=lambda step, *args: step(*wrong(*args)))


def _chosen_with_if(ratio: Tensor, advantages: Tensor, tau_pos: float, tau_neg: float) -> float:
    return tau_pos if advantages > 0 else tau_neg


def _own_sigmoid(ratio: Tensor, tau: Tensor) -> Tensor:
    grown = (tau * (ratio - 1)).exp()
    return grown / (1 + grown)


LAYOUT = Layout(
    dict.fromkeys(("ratio", "advantages"), "block row element"),
    lambda case: (
        case["ratio"].min() >= 0 and min(case.get("tau_pos", 1), case.get("tau_neg", 1)) > 0
    ),
)
REALISTIC = realistic(
    LAYOUT, lambda rng: [pairs(rng.uniform(0.1, 4, 9), rng.normal(0, 2, 9))], part="values"
)

EXERCISE = Exercise(
    __file__,
    sapo_surrogate,
    [EXAMPLES, GOOD, BAD, MIXED, GIVEN, HUGE, REALISTIC, SLICES, KIND, UNTOUCHED, GRADIENT],
    [
        Mistake("not_centred", GOOD, _gate(lambda r, tau: tau * r)),
        Mistake("brackets", BAD, _gate(lambda r, tau: tau * r - 1)),
        Mistake("log_ratio", GOOD, _gate(lambda r, tau: tau * r.log())),
        Mistake("gate_reversed", GOOD, _gate(lambda r, tau: tau * (1 - r))),
        Mistake(
            "temperature_misplaced",
            GIVEN,
            _gate(lambda r, tau: (r - 1) / tau),
            _gate(lambda r, tau: r - 1),
        ),
        Mistake(
            "wrong_scale",
            GIVEN,
            swap(unit_slope=lambda gates, tau: gates),
            swap(unit_slope=lambda gates, tau: gates * 4),
            swap(unit_slope=lambda gates, tau: gates / tau),
            swap(unit_slope=lambda gates, tau: gates * 4 * tau),
            swap(unit_slope=lambda gates, tau: gates * tau / 4),
        ),
        Mistake("temperatures_swapped", GIVEN, _temperatures(lambda r, a, p, n: (r, a, n, p))),
        Mistake(
            "one_temperature",
            GIVEN,
            _temperatures(lambda r, a, p, n: (r, a, p, p)),
            _temperatures(lambda r, a, p, n: (r, a, n, n)),
        ),
        Mistake("python_if", GOOD, swap(temperatures=_chosen_with_if)),
        Mistake("chosen_by_ratio", GIVEN, _temperatures(lambda r, a, p, n: (r, r - 1, p, n))),
        Mistake("times_ratio", GOOD, swap(gated=lambda gates, r, a: gates * r * a)),
        Mistake("advantage_left_out", BAD, swap(gated=lambda gates, r, a: gates)),
        Mistake("overflows", HUGE, swap(gate=_own_sigmoid), sole=True),
        Mistake(
            "temperatures_ignored",
            GIVEN,
            fixing(tau_pos=1.0, tau_neg=1.05),
            fixing(tau_pos=1.0),
            fixing(tau_neg=1.05),
        ),
        Mistake("other_defaults", BAD, defaults(tau_neg=1.0), defaults(tau_neg=1.5)),
        Mistake("negated", MIXED, after(Tensor.neg)),
        Mistake("reduced", MIXED, after(Tensor.mean), after(Tensor.sum)),
        Mistake("detached", GRADIENT, after(Tensor.detach)),
        *shared.type_mistakes(KIND),
        shared.writes_into("ratio", UNTOUCHED),
    ],
    layout=LAYOUT,
)
