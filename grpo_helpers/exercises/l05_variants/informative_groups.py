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
    Layout,
    Mistake,
    Rng,
    after,
    around,
    changed_inputs,
    defaults,
    fixing,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l01_group_advantages.shared import FLAT_MISTAKES, SMALL, UNEVEN, flat
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere
from grpo_helpers.reference.variants import informative_groups, spread

# An answer gives one bit for each group, so it takes many groups to tell two mistakes apart.
MANY = 60


def right_or_wrong(rng: Rng) -> Iterator[Case]:
    yield flat([1, 0, 1, 1, 0, 0], 2)
    yield flat([1, 1, 1, 0, 1, 0, 0, 0, 0], 3)
    yield flat([0, 0, 0, 1], 4)
    for size in (3, 8):
        yield flat((rng.random((MANY, size)) < rng.beta(0.4, 0.4, (MANY, 1))).ravel() * 1.0, size)


def any_rewards(rng: Rng) -> Iterator[Case]:
    yield flat([0.5, 0.5, 2, 3, -1, 1, -1, -1], 2)
    groups = rng.integers(-8, 12, (MANY, 1)) / 4 + rng.integers(0, 2, (MANY, 3)) / 4
    yield flat(groups.ravel(), 3)


def _with_spreads(rng: Rng, spreads: np.ndarray, size: int, base: float = 0.5) -> np.ndarray:
    shares = np.hstack([np.tile([0, 1], (MANY, 1)), rng.random((MANY, size - 2))])
    return (base + spreads[:, None] * rng.permuted(shares, axis=1)).ravel()


def given_tol(rng: Rng) -> Iterator[Case]:
    yield flat([0.3, 0, 0.6, 0.3, 0.1, 0.5], 3, tol=0.5)
    yield flat([0, 0, 0.4], 3, tol=0.5)
    yield flat(1000 + np.array([0, 0.004, 0, 0.0005]), 2, tol=0.001)
    yield flat(_with_spreads(rng, rng.uniform(0.02, 0.9, MANY), 5), 5, tol=0.2)


def default_tol(rng: Rng) -> Iterator[Case]:
    yield flat([0.1 + 0.2, 0.3, 0, 5e-7, 0, 2e-6], 2)
    yield flat([1000, 1000.00001], 2)
    yield flat(_with_spreads(rng, 10 ** rng.uniform(-9, -3, MANY), 4, base=0), 4)


def on_the_edge(rng: Rng) -> Iterator[Case]:
    yield flat([1, 1, 1, 0], 2, tol=0.0)
    yield flat([0, 0.5, 0, 0.75], 2, tol=0.5)
    yield flat([0, 1e-7], 2, tol=0.0)
    yield flat(rng.integers(0, 4, 2 * MANY) / 4, 2, tol=0.25)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(flat([1, 0, 0, 1, 1, 1], 3))
    yield flat([1, 0, 0], 3)


EXAMPLES = worked(
    (flat([1, 0, 1, 1, 0, 0, 0.5, 0.5, 2, 3], 2), [True, False, False, False, True]),
    (flat([0.3, 0, 0.6, 0.3, 0.1, 0.5], 3, tol=0.5), [True, False]),
)
BINARY = Check("keeps mixed groups, and drops those all right or all wrong", right_or_wrong)
ANY = Check("works for rewards other than 0 and 1", any_rewards)
GIVEN = Check("compares the largest minus the smallest reward with tol", given_tol, positional=True)
KIND = Check("returns a bool Tensor of shape [B] on the device of rewards", any_type, kind)
UNTOUCHED = Check("leaves rewards unchanged", any_rewards, changed_inputs)
DEFAULT = Check("takes tol to be 1e-6 unless told", default_tol, part="edges")
EDGE = Check("drops a group whose spread is exactly tol", on_the_edge, part="edges")


def _keeping(rule: Any) -> Edit:
    """Keep the groups of [B, G] that `rule` picks, whatever `tol` is."""
    return swap(spread=rule, exceeds=lambda kept, _: kept)


def _spread(wrong: Any) -> Edit:
    return swap(spread=wrong)


def _repeated(fn: Any, args: Case) -> Tensor:
    return fn(**args).repeat_interleave(args["group_size"])


BORROWED = ("accepts_tiny_groups", "accepts_uneven_count", "no_validation", "assertion")


def _clear_of_tol(case: Case) -> bool:
    """No verdict hangs on rounding."""
    groups, tol = case["rewards"].reshape(-1, case["group_size"]), case.get("tol", 1e-6)
    exact = (groups % 0.25 == 0).all(1)
    return tol >= 0 and (exact | (abs(np.ptp(groups, 1) - tol) > 1e-12)).all()


LAYOUT = Layout({"rewards": "group reward"}, _clear_of_tol, "group_size")
REALISTIC = realistic(LAYOUT, lambda rng: [flat(rng.normal(0, 1, 18), 3)])

EXERCISE = Exercise(
    __file__,
    informative_groups,
    [EXAMPLES, BINARY, ANY, GIVEN, KIND, UNTOUCHED, DEFAULT, EDGE, REALISTIC, SMALL, UNEVEN],
    [
        Mistake("inverted", BINARY, after(lambda kept: ~kept)),
        Mistake("binary_only", ANY, _keeping(lambda g: (g.mean(1) > 0) & (g.mean(1) < 1))),
        Mistake(
            "keeps_all_right",
            BINARY,
            _keeping(lambda g: g.sum(1) > 0),
            _keeping(lambda g: (g != 0).any(1)),
        ),
        Mistake("keeps_all_wrong", BINARY, _keeping(lambda g: g.mean(1) < 1)),
        Mistake("all_must_differ", BINARY, _spread(lambda g: g.sort(1).values.diff(dim=1).amin(1))),
        Mistake("spread_reversed", BINARY, _spread(lambda g: -spread(g))),
        Mistake(
            "reward_skipped",
            BINARY,
            _spread(lambda g: spread(g[:, :-1])),
            _spread(lambda g: spread(g[:, 1:])),
        ),
        Mistake(
            "groups_overlap",
            BINARY,
            swap(grouped=lambda r, size: r.unfold(0, size, 1)[: len(r) // size]),
        ),
        Mistake(
            "extremes_shared",
            BINARY,
            _spread(lambda g: g.amax(1) - g.min()),
            _spread(lambda g: g.max() - g.amin(1)),
            _spread(lambda g: g.amax(1).cummax(0).values - g.amin(1).cummin(0).values),
        ),
        Mistake(
            "two_rewards_only",
            BINARY,
            *(_spread(lambda g, k=k: (g[:, 0] - g[:, k]).abs()) for k in (1, -1)),
        ),
        Mistake(
            "standard_deviation",
            GIVEN,
            *(_spread(lambda g, c=c: g.std(1, correction=c)) for c in (0, 1)),
        ),
        Mistake(
            "variance", GIVEN, *(_spread(lambda g, c=c: g.var(1, correction=c)) for c in (0, 1))
        ),
        Mistake(
            "distance_from_one_point",
            GIVEN,
            _spread(lambda g: (g - g[:, :1]).abs().amax(1)),
            _spread(lambda g: (g - g.mean(1, keepdim=True)).abs().amax(1)),
        ),
        Mistake("relative_tolerance", GIVEN, _spread(lambda g: spread(g) - 1e-5 * g.amin(1).abs())),
        Mistake("tol_ignored", GIVEN, fixing(tol=0.0), fixing(tol=1e-6)),
        Mistake("tol_default", DEFAULT, *(defaults(tol=tol) for tol in (0.0, 1e-8, 1e-5, 1e-4))),
        Mistake("not_strict", EDGE, swap(exceeds=torch.ge)),
        Mistake("interleaved_groups", BINARY, swap(grouped=lambda r, size: r.reshape(size, -1).T)),
        Mistake(
            "wrong_axis",
            BINARY,
            swap(grouped=lambda r, size: r.reshape(size, -1)),
            swap(grouped=lambda r, size: r.reshape(-1, size).T),
        ),
        Mistake("one_for_each_response", BINARY, around(_repeated)),
        Mistake("indices", BINARY, after(lambda kept: kept.nonzero()[:, 0])),
        Mistake("kept_axis", KIND, after(lambda kept: kept[:, None])),
        Mistake(
            "not_bool",
            KIND,
            after(Tensor.float),
            after(Tensor.long),
            after(Tensor.tolist),
            around(lambda fn, a: fn(**a).to(a["rewards"].dtype)),
        ),
        *(mistake for mistake in FLAT_MISTAKES if mistake.id in BORROWED),
        shared.writes_into("rewards", UNTOUCHED),
    ],
    layout=LAYOUT,
)
