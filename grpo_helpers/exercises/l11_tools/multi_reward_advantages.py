from collections.abc import Iterator
from math import nan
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
from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.several_rewards import (
    each_reward,
    known_count,
    multi_reward_advantages,
    reward_groups,
    standardised,
    weighted_total,
)

FIRST = {"normalize_first": True}


def case(rewards: Any, weights: Any, group_size: int, **options: Any) -> Case:
    given = {"rewards": tensor(rewards), "weights": tensor(weights)}
    return given | {"group_size": group_size, **options}


def drawn(rng: Rng, groups: int, size: int, count: int, gaps: bool = False, **options: Any) -> Case:
    rewards = rng.normal(1, 1, (groups * size, count)) * (1 + np.arange(count))
    if gaps:
        rewards[rng.integers(size), 0] = rewards[size : 2 * size, -1] = nan
    weights = rng.uniform(0.5, 2, count) * (-1) ** np.arange(count)
    return case(rewards, weights, size, **options)


def summed(rng: Rng) -> Iterator[Case]:
    yield case([[1, 0], [0, 1], [0, 0]], [2, 1], 3)
    yield case([[1, 0], [0, 0], [4, 1], [6, 1]], [1, 1], 2)
    yield drawn(rng, 2, 3, 3)
    yield drawn(rng, 3, 4, 2)
    yield drawn(rng, 4, 2, 1)


def normalised(rng: Rng) -> Iterator[Case]:
    yield case([[2, 0], [1, 20], [0, 10]], [2, 1], 3, **FIRST)
    yield case([[1, 1], [0, 0], [5, 0], [3, 0]], [1, 1], 2, **FIRST)
    yield drawn(rng, 2, 3, 3, **FIRST)
    yield drawn(rng, 3, 4, 2, **FIRST)
    yield drawn(rng, 4, 3, 1, **FIRST)


def gaps_in_a_sum(rng: Rng) -> Iterator[Case]:
    yield case([[2, nan], [0, 1], [0, 0]], [1, 1], 3)
    yield drawn(rng, 3, 4, 3, gaps=True)


def gaps_in_a_column(rng: Rng) -> Iterator[Case]:
    yield case([[0, nan], [1, 3], [2, 5], [1, 7]], [1, 1], 4, **FIRST)
    yield drawn(rng, 1, 5, 2, gaps=True, **FIRST)


def too_few(rng: Rng) -> Iterator[Case]:
    yield case([[0, nan], [1, nan], [2, nan]], [1, 1], 3, **FIRST)
    yield case([[0, 5], [1, nan], [2, nan]], [1, 1], 3, **FIRST)
    yield drawn(rng, 3, 4, 3, gaps=True, **FIRST)


def small_spread(rng: Rng) -> Iterator[Case]:
    for options in {}, FIRST:
        yield case([[1, 2], [1, 2]], [1, 1], 2, **options)
        yield case([[0], [1], [2]], [1], 3, eps=1.0, **options)
        yield case([[0], [1], [2]], [0.25], 3, eps=1.0, **options)
        yield drawn(rng, 2, 3, 2, eps=0.3, **options)


def kinds(rng: Rng) -> Iterator[Case]:
    yield from everywhere(drawn(rng, 2, 3, 2))
    yield from everywhere(drawn(rng, 2, 3, 2, **FIRST))


def both_orders(rng: Rng) -> list[Case]:
    return [drawn(rng, 2, 3, 2, gaps=True, **options) for options in ({}, FIRST)]


REWARDS = [[2, 0], [1, 20], [0, 10]]
EXAMPLE = worked(
    (case(REWARDS, [3, 1], 3), [-0.7876, 1.1251, -0.3375]),
    (case(REWARDS, [3, 1], 3, **FIRST), [0.7559, 0.3780, -1.1338]),
    (case([[2, nan], [0, 1], [0, 0]], [1, 1], 3, **FIRST), [0.9427, 0.1059, -1.0487]),
    atol=1e-4,
)
SUMMED = Check("by default adds the weighted rewards, then standardises each group", summed)
NORMALISED = Check("with normalize_first standardises, adds, and standardises again", normalised)
SUM_GAPS = Check("lets a reward that does not apply add nothing", gaps_in_a_sum)
GAPS = Check("leaves such a reward out of its mean and std", gaps_in_a_column, part="edges")
FEW = Check("gives 0 for a reward with under two values in a group", too_few, part="edges")
EPS = Check("adds eps to every std", small_spread, part="edges")
KIND = Check("returns a Tensor [N] with the dtype and device of rewards", kinds, kind, part="edges")
UNTOUCHED = Check("leaves its inputs unchanged", both_orders, changed_inputs, part="edges")


def _valid(case: Case) -> bool:
    rewards, size = case["rewards"], case["group_size"]
    whole = size >= 2 and len(rewards) % size == 0
    return whole and case.get("eps", 1) > 0 and not np.isnan(rewards).all(1).any()


LAYOUT = Layout({"rewards": "response reward", "weights": "reward"}, _valid)
REALISTIC = realistic(LAYOUT, both_orders)


def _poisoned(step: Fn, groups: Tensor, eps: float) -> Tensor:
    return step(groups, eps).masked_fill(groups.isnan().any(1, keepdim=True), 0)


def _zeros_in_the_mean(step: Fn, groups: Tensor, eps: float) -> Tensor:
    return step(groups.nan_to_num(0.0), eps) * (~groups.isnan() & (known_count(groups, 1) > 1))


def _plain_sum(step: Fn, groups: Tensor, weights: Tensor) -> Tensor:
    return (groups * weights).sum(-1)


def _keeps_nan(step: Fn, totals: Tensor, eps: float) -> Tensor:
    return step(totals, eps).masked_fill(
        totals.isnan().any(1).repeat_interleave(totals.shape[1]), nan
    )


def _lone_value_nan(fn: Fn, args: Case) -> Tensor:
    counts = known_count(reward_groups(args["rewards"], args["group_size"]), 1)
    return fn(**args) * (nan if args["normalize_first"] and (counts == 1).any() else 1)


def _lone_value_kept(step: Fn, groups: Tensor, eps: float) -> Tensor:
    return step(groups, eps) + groups.nan_to_num(0.0) * (known_count(groups, 1) == 1)


def _usual_eps(step: Fn, values: Tensor, _eps: float) -> Tensor:
    return step(values, 1e-4)


def _in_place(fn: Fn, args: Case) -> object:
    found = fn(**args)
    args["rewards"].nan_to_num_(0.0)
    return found


SOME_STEPS = ["over_groups"], ["over_batch"], ["each_reward"], ["over_groups", "over_batch"]

EXERCISE = Exercise(
    __file__,
    multi_reward_advantages,
    [EXAMPLE, SUMMED, NORMALISED, SUM_GAPS, GAPS, FEW, EPS, REALISTIC, KIND, UNTOUCHED],
    [
        Mistake("weights_ignored", SUMMED, before(weights=torch.ones_like)),
        Mistake(
            "weights_first",
            NORMALISED,
            swap(sum_of_standardised=lambda groups, w, eps: each_reward(groups * w, eps).sum(-1)),
        ),
        Mistake(
            "weights_dropped_when_normalising",
            NORMALISED,
            through(
                sum_of_standardised=lambda step, groups, w, eps: step(
                    groups, torch.ones_like(w), eps
                )
            ),
        ),
        Mistake("always_sums_first", NORMALISED, fixing(normalize_first=False)),
        Mistake(
            "normalises_by_default",
            SUMMED,
            defaults(normalize_first=True),
            fixing(normalize_first=True),
        ),
        Mistake(
            "sum_over_the_batch",
            SUMMED,
            swap(over_groups=lambda totals, eps: standardised(totals.flatten(), 0, eps)),
        ),
        Mistake(
            "last_step_by_group",
            NORMALISED,
            swap(over_batch=lambda totals, eps: standardised(totals, 1, eps).flatten()),
        ),
        Mistake(
            "last_step_missing", NORMALISED, swap(over_batch=lambda totals, eps: totals.flatten())
        ),
        Mistake(
            "rewards_over_the_batch",
            NORMALISED,
            swap(each_reward=lambda g, eps: standardised(g.flatten(0, 1), 0, eps).view_as(g)),
        ),
        Mistake(
            "across_rewards", NORMALISED, swap(each_reward=lambda g, eps: standardised(g, 2, eps))
        ),
        Mistake(
            "groups_strided",
            SUMMED,
            swap(reward_groups=lambda r, size: r.reshape(size, -1, r.shape[1])),
        ),
        Mistake(
            "population_std",
            SUMMED,
            through(degrees_of_freedom=lambda step, values, dim: step(values, dim) + 1),
        ),
        Mistake(
            "nan_in_the_sum",
            SUM_GAPS,
            through(weighted_total=_plain_sum, over_groups=_keeps_nan),
            through(weighted_total=_plain_sum),
        ),
        Mistake(
            "mean_of_those_that_apply",
            SUM_GAPS,
            swap(weighted_total=lambda g, w: weighted_total(g, w) / (~g.isnan()).sum(-1)),
        ),
        Mistake(
            "missing_as_zero",
            GAPS,
            before(rewards=lambda rewards: rewards.nan_to_num(0.0)),
            through(each_reward=_zeros_in_the_mean),
        ),
        Mistake("lone_value_nan", FEW, around(_lone_value_nan)),
        Mistake(
            "missing_counted",
            GAPS,
            swap(known_count=lambda values, dim: torch.tensor(values.shape[dim])),
        ),
        Mistake("one_gap_drops_the_reward", GAPS, through(each_reward=_poisoned)),
        Mistake(
            "eps_under_the_root", EPS, swap(scale=lambda variance, eps: (variance + eps).sqrt())
        ),
        Mistake("lone_value_kept", FEW, through(each_reward=_lone_value_kept)),
        Mistake(
            "eps_fixed",
            EPS,
            fixing(eps=1e-4),
            *(through(**dict.fromkeys(steps, _usual_eps)) for steps in SOME_STEPS),
        ),
        Mistake("no_eps", EPS, fixing(eps=0.0)),
        Mistake("not_flattened", SUMMED, around(lambda fn, a: fn(**a).view(-1, a["group_size"]))),
        Mistake("fills_in_place", UNTOUCHED, around(_in_place)),
    ],
    builds_on=[grpo_advantages],
    layout=LAYOUT,
)
