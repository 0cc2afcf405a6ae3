from collections.abc import Iterator

import numpy as np

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Layout,
    Mistake,
    Rng,
    after,
    changed_inputs,
    instead,
    worked,
)


def above_the_mean(rewards: np.ndarray) -> np.ndarray:
    """rewards [G] -> how far each lies above their mean [G]"""
    return rewards - rewards.mean()


def groups(rng: Rng) -> Iterator[Case]:
    yield {"rewards": np.array([1.0, 2.0, 6.0])}
    yield {"rewards": rng.normal(size=7)}


EXAMPLE = worked(({"rewards": np.array([1.0, 0.0, 0.0, 1.0])}, [0.5, -0.5, -0.5, 0.5]))
VALUES = Check("subtracts the mean from each reward", groups)
UNTOUCHED = Check("leaves rewards unchanged", groups, changed_inputs)

LAYOUT = Layout({"rewards": "reward"})

EXERCISE = Exercise(
    __file__,
    above_the_mean,
    [EXAMPLE, VALUES, UNTOUCHED],
    [
        Mistake("sign_reversed", EXAMPLE, after(lambda result: -result)),
        Mistake("mean_added", EXAMPLE, instead(lambda rewards: rewards + rewards.mean())),
        Mistake("sum_subtracted", EXAMPLE, instead(lambda rewards: rewards - rewards.sum())),
        Mistake("size_only", EXAMPLE, after(np.abs)),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
