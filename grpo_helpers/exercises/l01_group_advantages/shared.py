"""Checks and edits that the exercises on advantages have in common."""

from collections.abc import Iterator
from typing import Any

import torch

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    changed_inputs,
    kind,
    raises,
    realistic,
    swap,
)
from grpo_helpers.exercises.tensors import everywhere, tensor
from grpo_helpers.reference.advantages import require_groups


def flat(rewards: Any, group_size: int, **options: object) -> Case:
    return {"rewards": tensor(rewards), "group_size": group_size, **options}


def one_group(rng: Rng) -> Iterator[Case]:
    yield flat([1, 0, 0, 1], 4)
    yield flat([3, 1], 2)
    for size in (3, 7):
        yield flat(rng.normal(1, 2, size), size)


def several_groups(rng: Rng) -> Iterator[Case]:
    yield flat([1, 0, 5, 9], 2)
    yield flat([1, 0, 0, 4, 8, 6], 3)
    for groups, size in ((5, 2), (4, 4), (3, 8)):
        yield flat(rng.normal(0, 2, groups * size), size)


def equal_rewards(rng: Rng) -> Iterator[Case]:
    yield flat([1, 1, 0, 0], 2)
    yield flat([0, 0, 0, 0], 4)
    yield flat([1, -1, 0, 0], 2)
    yield flat([*rng.normal(size=4), *[rng.integers(1, 9) / 4] * 4], 4)
    yield flat([1, 1, 0, 2e-5], 2)


def too_small(rng: Rng) -> Iterator[Case]:
    for size in (1, 0, -2):
        yield flat([1, 0, 0, 1], size)


def uneven(rng: Rng) -> Iterator[Case]:
    yield flat([1, 0, 0, 1, 1], 2)
    yield flat([1, 0], 4)
    yield flat(rng.normal(size=3 * rng.integers(2, 6) + 1), 3)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(flat([1, 0, 0, 1, 2, 0], 3))


LAYOUT = Layout({"rewards": "group reward"}, lambda c: c.get("eps", 1) > 0, "group_size")
REALISTIC = realistic(LAYOUT, lambda rng: [flat(rng.normal(0, 2, 15), 5)])
GROUPS = Check("treats each run of group_size rewards as a group", several_groups)
EQUAL = Check(
    "gives zeros for a group of equal rewards, and the usual for the rest",
    equal_rewards,
    part="edges",
)
SMALL = Check("raises ValueError if group_size < 2", too_small, raises(ValueError), "edges")
UNEVEN = Check(
    "raises ValueError if group_size does not divide the count", uneven, raises(ValueError), "edges"
)
KIND = Check("returns a Tensor with the shape, dtype and device of rewards", any_type, kind)
UNTOUCHED = Check("leaves rewards unchanged", several_groups, changed_inputs)


def in_place(fn: Any, args: Case) -> Any:
    args["rewards"][...] = fn(**args)
    return args["rewards"]


def centred_in_place(fn: Any, args: Case) -> Any:
    result, rewards = fn(**args), args["rewards"]
    rewards -= rewards.mean()
    return result


def _rejecting(small: type[Exception] | None, uneven: type[Exception] | None) -> Edit:
    def require(rewards: torch.Tensor, group_size: int) -> None:
        try:
            require_groups(rewards, group_size)
        except ValueError:
            if error := small if group_size < 2 else uneven:
                raise error from None

    return swap(require_groups=require)


def _only_positive(rewards: torch.Tensor, group_size: int) -> None:
    if group_size < 1 or len(rewards) % group_size:
        raise ValueError


def _only_divisible(rewards: torch.Tensor, group_size: int) -> None:
    if len(rewards) % group_size:
        raise ValueError


def _only_both(rewards: torch.Tensor, group_size: int) -> None:
    if group_size < 2 and len(rewards) % group_size:
        raise ValueError


def _at_least_three(rewards: torch.Tensor, group_size: int) -> None:
    require_groups(rewards, group_size if group_size > 2 else 0)


def _whole_batch(fn: Any, args: Case) -> Any:
    require_groups(args["rewards"], args["group_size"])
    return fn(**args | {"group_size": len(args["rewards"])})


def _whole_groups(fn: Any, args: Case) -> Any:
    size = args["group_size"]
    count = len(args["rewards"]) // size * size if size > 1 else len(args["rewards"])
    return fn(**args | {"rewards": args["rewards"][:count]})


def _still_grouped(fn: Any, args: Case) -> Any:
    return fn(**args).reshape(-1, args["group_size"])


FLAT_MISTAKES = [
    Mistake(
        "interleaved_groups",
        GROUPS,
        swap(grouped=lambda r, size: r.reshape(size, -1).T, flattened=lambda a: a.T.reshape(-1)),
    ),
    Mistake("reshape_order", GROUPS, swap(grouped=lambda r, size: r.reshape(size, -1))),
    Mistake(
        "across_groups",
        GROUPS,
        swap(grouped=lambda r, size: r.reshape(-1, size).T, flattened=lambda a: a.T.reshape(-1)),
    ),
    Mistake("one_big_group", GROUPS, around(_whole_batch)),
    Mistake("negated", GROUPS, after(lambda a: -a)),
    Mistake("not_flattened", KIND, around(_still_grouped)),
    Mistake("not_a_tensor", KIND, after(lambda a: a.cpu().numpy()), after(lambda a: a.tolist())),
    Mistake("dtype_changed", KIND, after(lambda a: a.float()), after(lambda a: a.double())),
    Mistake("in_place", UNTOUCHED, around(in_place), around(centred_in_place)),
    Mistake(
        "accepts_tiny_groups",
        SMALL,
        _rejecting(None, ValueError),
        swap(require_groups=_only_positive),
        swap(require_groups=_only_divisible),
        sole=True,
    ),
    Mistake("rejects_pairs", GROUPS, swap(require_groups=_at_least_three)),
    Mistake(
        "groups_overlap",
        GROUPS,
        swap(grouped=lambda r, size: r.unfold(0, size, 1)[: len(r) // size]),
    ),
    Mistake(
        "accepts_uneven_count",
        UNEVEN,
        _rejecting(ValueError, None),
        around(_whole_groups),
        sole=True,
    ),
    Mistake("no_validation", UNEVEN, _rejecting(None, None), swap(require_groups=_only_both)),
    Mistake("assertion", UNEVEN, _rejecting(AssertionError, AssertionError)),
]
