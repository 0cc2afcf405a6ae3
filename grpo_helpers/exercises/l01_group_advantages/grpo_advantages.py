from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Mistake,
    Rng,
    around,
    defaults,
    fixing,
    raises,
    swap,
    worked,
)
from grpo_helpers.exercises.l01_group_advantages import shared
from grpo_helpers.exercises.l01_group_advantages.scaling import scaling_mistakes
from grpo_helpers.exercises.l01_group_advantages.shared import flat
from grpo_helpers.exercises.tensors import converted
from grpo_helpers.reference.advantages import (
    grpo_advantages,
    mean_of_others,
    sample_std,
)


def unscaled(rng: Rng) -> Iterator[Case]:
    yield flat([1, 0, 5, 9], 2, scale_std=False)
    yield flat(rng.normal(1, 2, 12), 4, scale_std=False, eps=0.5)


def bad_groups(rng: Rng) -> Iterator[Case]:
    yield from (flat([1, 0, 0, 1], size, scale_std=False) for size in (1, 3))


def given_eps(rng: Rng) -> Iterator[Case]:
    yield flat([0, 2, 4], 3, scale_std=True, eps=0.5)
    yield flat([0, 1, 2], 3, scale_std=True, eps=3.0)
    yield flat([0, 0.01, 0.02], 3, scale_std=True, eps=0.0)
    yield flat(rng.normal(size=15), 5, scale_std=True, eps=rng.uniform(0.1, 0.4))


def tiny_spread(rng: Rng) -> Iterator[Case]:
    yield flat([0, 1e-4, 2e-4], 3)
    yield flat(rng.normal(0, 1e-3, 8), 4)


def large_rewards(rng: Rng) -> Iterator[Case]:
    yield converted(flat([1000, 1000.1, 1000.3], 3), torch.float32)
    yield converted(flat(1000 + 0.1 * rng.permutation(8), 4), torch.float32)


EXAMPLES = worked(
    (flat([1, 0, 0, 1], 4), [0.86587543, -0.86587543, -0.86587543, 0.86587543]),
    (flat([1, 0, 5, 9], 2, scale_std=False), [0.5, -0.5, -2, 2]),
)
ONE = Check("subtracts the mean and divides by the sample standard deviation", shared.one_group)
UNSCALED = Check("only centres when scale_std is False", unscaled)
GIVEN_EPS = Check("adds eps to the standard deviation", given_eps, positional=True)
DEFAULT_EPS = Check("takes eps to be 1e-4 unless told", tiny_spread, part="edges")
REFUSES = Check("raises ValueError without scale_std too", bad_groups, raises(ValueError), "edges")
LARGE = Check(
    "stays accurate for float32 rewards near 1000", large_rewards, part="edges", atol=5e-3
)


def _one_pass(floor: float | None, bessel_first: bool) -> Any:
    def std(groups: Tensor) -> Tensor:
        size = groups.shape[1]
        if bessel_first:
            variance = ((groups**2).sum(1) - groups.sum(1) ** 2 / size) / (size - 1)
        else:
            variance = ((groups**2).mean(1) - groups.mean(1) ** 2) * size / (size - 1)
        return (variance if floor is None else variance.clamp(min=floor)).sqrt()[:, None]

    return swap(sample_std=std)


def _raw_when_unscaled(fn: Any, args: Case) -> Tensor:
    advantages = fn(**args)
    return advantages if args["scale_std"] else args["rewards"].clone()


def _tiled(values: Tensor, groups: Tensor) -> Tensor:
    return values.flatten().repeat(groups.shape[1]).reshape(groups.shape)


TILED_MEAN = swap(centred=lambda g: g - _tiled(g.mean(1), g))
TILED_STD = swap(sample_std=lambda g: _tiled(sample_std(g), g))

EXERCISE = Exercise(
    __file__,
    grpo_advantages,
    [
        *(
            EXAMPLES,
            ONE,
            shared.GROUPS,
            UNSCALED,
            GIVEN_EPS,
            DEFAULT_EPS,
            shared.EQUAL,
            shared.REALISTIC,
            LARGE,
        ),
        *(shared.SMALL, shared.UNEVEN, REFUSES, shared.KIND, shared.UNTOUCHED),
    ],
    [
        *scaling_mistakes("sample_std", 1, 1e-4, ONE, shared.GROUPS, GIVEN_EPS, DEFAULT_EPS),
        *shared.FLAT_MISTAKES,
        Mistake("repeat", shared.GROUPS, TILED_MEAN + TILED_STD, TILED_MEAN, TILED_STD),
        Mistake("leave_one_out", ONE, swap(centred=lambda g: g - mean_of_others(g))),
        Mistake("always_scaled", UNSCALED, fixing(scale_std=True)),
        Mistake("scale_default", ONE, defaults(scale_std=False)),
        Mistake(
            "scale_inverted",
            UNSCALED,
            around(lambda fn, a: fn(**a | {"scale_std": not a["scale_std"]})),
        ),
        Mistake("raw_when_unscaled", UNSCALED, around(_raw_when_unscaled)),
        Mistake(
            "one_pass_variance",
            LARGE,
            *(_one_pass(floor, first) for floor in (0.0, None) for first in (False, True)),
            sole=True,
        ),
    ],
    layout=shared.LAYOUT,
)
