from collections.abc import Iterator
from typing import Any

import numpy as np

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    changed_inputs,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l01_group_advantages.scaling import scaling_mistakes
from grpo_helpers.exercises.l01_group_advantages.shared import centred_in_place, in_place
from grpo_helpers.reference.advantages import group_advantages


def case(rewards: Any, **options: float) -> Case:
    return {"rewards": np.array(rewards, dtype=float), **options}


def one_group(rng: Rng) -> Iterator[Case]:
    yield case([[1, 0, 0, 1]])
    yield case([[0, 2, 7]])
    yield case(rng.normal(1, 2, (1, 7)))


def many_groups(rng: Rng) -> Iterator[Case]:
    yield case([[1, 0], [5, 9]])
    yield case([[1, 0, 0], [4, 8, 6]])
    for shape in ((6, 3), (3, 8), (4, 4)):
        yield case(rng.normal(0, 2, shape))


def given_eps(rng: Rng) -> Iterator[Case]:
    yield case([[0, 4]], eps=0.5)
    yield case([[0, 1]], eps=2.0)
    yield case([[1, 1], [0, 4]], eps=0.5)
    yield case(rng.normal(size=(3, 5)), eps=rng.uniform(0.1, 0.4))


def tiny_spread(rng: Rng) -> Iterator[Case]:
    yield case([[0, 2e-8]])
    yield case([[1000, 1000.005]])
    yield case(rng.normal(0, 1e-7, (2, 4)))


def equal_rewards(rng: Rng) -> Iterator[Case]:
    yield case([[1, 1], [1, 0]])
    yield case([[0, 0, 0]])
    yield case([[1, -1]])
    yield case([rng.normal(size=4), np.full(4, rng.integers(1, 9) / 4)])


def single_responses(rng: Rng) -> Iterator[Case]:
    yield case([[3], [5]])
    yield case(rng.normal(size=(1, 1)))


def integers(rng: Rng) -> Iterator[Case]:
    yield {"rewards": np.array([[0, 0, 1, 0]])}
    yield {"rewards": rng.permutation(15).reshape(3, 5)}


EXAMPLE = worked(
    (
        case([[1, 0, 0, 1], [0, 0, 1, 0]]),
        [
            [0.99999998, -0.99999998, -0.99999998, 0.99999998],
            [-0.57735026, -0.57735026, 1.73205077, -0.57735026],
        ],
    )
)
ONE = Check("subtracts the mean and divides by the population standard deviation", one_group)
MANY = Check("treats each row as a group of its own", many_groups)
GIVEN_EPS = Check("adds eps to the standard deviation", given_eps, positional=True)
DEFAULT_EPS = Check("takes eps to be 1e-8 unless told", tiny_spread, part="edges")
EQUAL = Check(
    "gives zeros for a group of equal rewards, and the usual for the rest",
    equal_rewards,
    part="edges",
)
SINGLE = Check("accepts groups of one response", single_responses, part="edges")
INTEGERS = Check("accepts an array of integers", integers, part="edges")
KIND = Check(
    "returns a NumPy array of floats in the shape of rewards",
    lambda rng: [case([[1, 0, 0], [4, 8, 6]]), case([[1, 0]])],
    kind,
)
UNTOUCHED = Check("leaves rewards unchanged", many_groups, changed_inputs)


def _rejects_single(fn: Any, args: Case) -> np.ndarray:
    if args["rewards"].shape[1] < 2:
        raise ValueError
    return fn(**args)


def _in_place_on_a_copy(fn: Any, args: Case) -> np.ndarray:
    copy = args["rewards"].copy()
    copy -= copy.mean(1, keepdims=True)
    return fn(**args)


def _reshaped(shape: tuple[int, ...]) -> Any:
    return around(
        lambda fn, a: fn(a["rewards"].reshape(shape), a["eps"]).reshape(a["rewards"].shape)
    )


LAYOUT = Layout({"rewards": "row column"}, lambda c: c.get("eps", 1) > 0)
REALISTIC = realistic(LAYOUT, lambda rng: [case(rng.normal(0, 2, (3, 5)))])

EXERCISE = Exercise(
    __file__,
    group_advantages,
    [
        EXAMPLE,
        ONE,
        MANY,
        GIVEN_EPS,
        DEFAULT_EPS,
        EQUAL,
        SINGLE,
        INTEGERS,
        REALISTIC,
        KIND,
        UNTOUCHED,
    ],
    [
        *scaling_mistakes("population_std", 0, 1e-8, ONE, MANY, GIVEN_EPS, DEFAULT_EPS),
        Mistake("across_groups", MANY, around(lambda fn, a: fn(a["rewards"].T, a["eps"]).T)),
        Mistake("one_big_group", MANY, _reshaped((1, -1))),
        Mistake("negated", ONE, after(lambda a: -a)),
        Mistake("median", ONE, swap(centred=lambda g: g - np.median(g, 1, keepdims=True))),
        Mistake("range", ONE, swap(population_std=lambda g: np.ptp(g, 1, keepdims=True))),
        Mistake(
            "leave_one_out",
            ONE,
            swap(centred=lambda g: g - (g.sum(1, keepdims=True) - g) / max(g.shape[1] - 1, 1)),
        ),
        Mistake("rejects_single", SINGLE, around(_rejects_single)),
        Mistake(
            "integer_result",
            INTEGERS,
            around(lambda fn, a: fn(**a).astype(a["rewards"].dtype)),
            around(_in_place_on_a_copy),
        ),
        Mistake("shape_lost", KIND, after(np.ravel), after(np.squeeze)),
        Mistake("not_an_array", KIND, after(lambda a: a.tolist())),
        Mistake("in_place", UNTOUCHED, around(in_place), around(centred_in_place)),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
