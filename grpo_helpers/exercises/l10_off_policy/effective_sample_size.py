from collections.abc import Iterator
from math import inf
from typing import Any

import torch
from torch import Tensor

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
    instead,
    kind,
    realistic,
    swap,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import converted, everywhere, tensor
from grpo_helpers.reference.off_policy import effective_sample_size


def logs(values: Any) -> Case:
    return {"log_weights": tensor(values)}


def weights(*values: float) -> Case:
    return {"log_weights": tensor(values).log()}


def equal(rng: Rng) -> Iterator[Case]:
    yield logs([0, 0, 0])
    yield logs([0.5])
    yield logs([rng.uniform(-3, -1)] * int(rng.integers(5, 40)))


def uneven(rng: Rng) -> Iterator[Case]:
    yield weights(1, 3)
    yield logs(rng.normal(0, 1, 7))
    yield logs(rng.normal(0, 3, 32))


def extreme(rng: Rng) -> Iterator[Case]:
    yield logs([1000, 1000])
    yield logs([-1000, -1000, -1000])
    yield logs([-1000, 0, 1000])
    yield logs([-1000, 1000, 0])
    yield logs([-1000, -inf])
    for centre in (-200, 200):
        yield converted(logs(rng.normal(centre, 1, 6)), torch.float32)


def some_masked(rng: Rng) -> Iterator[Case]:
    yield weights(1, 0, 3)
    yield logs([-inf, *rng.normal(0, 1, 5), -inf])


def all_masked(rng: Rng) -> Iterator[Case]:
    yield weights(0, 0)
    yield weights(0)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(weights(1, 3))
    yield from everywhere(weights(0, 0))


EXAMPLES = worked((weights(2, 2, 2, 2), 4.0), (weights(1, 1, 4), 2.0), (weights(1, 0, 3), 1.6))
EQUAL = Check("gives N for N equal weights, whatever their size", equal)
UNEVEN = Check("is the squared sum of the weights over the sum of their squares", uneven)
KIND = Check("returns a scalar Tensor with the dtype and device of log_weights", any_type, kind)
UNTOUCHED = Check("leaves its input unchanged", uneven, changed_inputs)
EXTREME = Check("takes log weights as far out as ±1000", extreme, part="edges", rtol=1e-3)
SOME = Check("counts a log weight of -inf as a weight of 0", some_masked, part="edges")
ALL = Check("gives 0 when every weight is 0", all_masked, part="edges")


def _guarded(total: Any) -> Any:
    return lambda logs: total(logs.exp()) if logs.isfinite().any() else logs.new_zeros(())


def _perplexity(log_weights: Tensor) -> Tensor:
    return torch.special.entr(log_weights.softmax(0)).sum().exp().nan_to_num(0)


LAYOUT = Layout({"log_weights": "response"})
REALISTIC = realistic(LAYOUT, lambda rng: [logs(rng.normal(0, 2, 9))])

EXERCISE = Exercise(
    __file__,
    effective_sample_size,
    [EXAMPLES, EQUAL, UNEVEN, KIND, UNTOUCHED, EXTREME, SOME, ALL, REALISTIC],
    [
        Mistake("share", UNEVEN, around(lambda fn, a: fn(**a) / len(a["log_weights"]))),
        Mistake("mean_of_squares", UNEVEN, swap(sum_of_squares=lambda w: (w**2).mean())),
        Mistake("inverted", UNEVEN, after(lambda size: torch.where(size > 0, 1 / size, size))),
        Mistake("logs_as_weights", UNEVEN, swap(relative_weights=lambda logs: logs)),
        Mistake(
            "sum_not_squared",
            UNEVEN,
            swap(squared_sum=Tensor.sum),
            instead(_guarded(lambda w: w.sum() / (w**2).sum())),
        ),
        Mistake("same_above_and_below", UNEVEN, swap(sum_of_squares=lambda w: w.sum() ** 2)),
        Mistake(
            "weights_not_squared",
            UNEVEN,
            swap(sum_of_squares=Tensor.sum),
            swap(sum_of_squares=lambda w: (2 * w).sum()),
        ),
        Mistake("entropy", UNEVEN, instead(_perplexity)),
        Mistake("no_exp", UNEVEN, after(lambda size: torch.where(size > 0, size.log(), size))),
        Mistake("overflows", EXTREME, swap(relative_weights=Tensor.exp), sole=True),
        Mistake(
            "shifted_by_mean",
            SOME,
            swap(relative_weights=lambda logs: (logs - logs.mean()).exp()),
            swap(relative_weights=lambda logs: (logs - logs.min()).exp()),
        ),
        Mistake("all_masked_nan", ALL, swap(all_masked=lambda logs: False)),
        Mistake("any_masked", SOME, swap(all_masked=lambda logs: bool(logs.isneginf().any()))),
        Mistake("python_float", KIND, after(float), around(lambda f, a: f(**a) or 0.0)),
        *shared.type_mistakes(KIND),
        shared.writes_into("log_weights", UNTOUCHED),
    ],
    layout=LAYOUT,
)
