"""The checks of `grpo_loss`. Each looks at the loss or at the statistics, never at both."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from grpo_helpers.checking.model import Cases
from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Fn,
    Remark,
    Rng,
    Unusable,
    changed_inputs,
    describe,
    gradient,
    gradient_reaches,
    realistic,
    worked,
)
from grpo_helpers.exercises.l03_clipped_objective import batches, formula
from grpo_helpers.exercises.tensors import everywhere

KEYS = ("clipfrac", "kl_mean", "ratio_mean")


def tensors(case: Case) -> Case:
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in case.items()}


def loss_of(result: Any) -> Any:
    """Lenient, so that a result packed wrongly fails one check and not all of them."""
    if isinstance(result, tuple | list) and result:
        return result[-1] if isinstance(result[0], Mapping) else result[0]
    return result


def stats_of(result: Any) -> Mapping[str, Any]:
    for item in result if isinstance(result, tuple | list) else ():
        if isinstance(item, Mapping):
            return item
    raise Unusable(f"{describe(result)}, with no dict of statistics")


def loss(fn: Fn, case: Case) -> object:
    return loss_of(fn(**case))


def stats(fn: Fn, case: Case) -> object:
    found = stats_of(fn(**case))
    return {key: found.get(key) for key in KEYS}


def packing(fn: Fn, case: Case) -> object:
    result = fn(**case)
    if not isinstance(result, tuple):
        return describe(result)
    names = ["dict" if isinstance(item, Mapping) else type(item).__name__ for item in result]
    return Remark(f"a tuple ({', '.join(names)})")


def keys(fn: Fn, case: Case) -> object:
    return Remark(", ".join(sorted(map(str, stats_of(fn(**case))))))


def stats_kind(fn: Fn, case: Case) -> object:
    def kind(value: Any) -> str:
        if not (torch.is_tensor(value) and value.is_floating_point() and value.shape == ()):
            return describe(value)
        if value.requires_grad:
            return "a Tensor that requires grad"
        return f"a detached floating scalar Tensor on {value.device.type}"

    found = stats_of(fn(**case | {"logp": case["logp"].requires_grad_().clone()}))
    return Remark("; ".join(sorted({kind(value) for value in found.values()})))


def check(name: str, cases: Cases, observe: Any = loss, part: str = "values", **more: Any) -> Check:
    return Check(name, lambda rng: map(tensors, cases(rng)), observe, part, **more)


def slopes(rng: Rng) -> Iterator[Case]:
    scores = [[-1], [-1]]
    yield batches.batch(scores, scores, scores, [1, -1])
    yield batches.batch([[-1]], [[-1]], [[-2]], [0], beta=1.0)
    yield batches.CLIPPED
    yield batches.batch([[0, -1]], [[0, -1.1]], [[-1, -1]], [2], beta=0.5)
    yield batches.random(rng, 4, 6, beta=0.5)


def statistics(rng: Rng) -> Iterator[Case]:
    logp, old = [[-1, -2], [-1.5, -1]], [[-1.5, -1.5], [-1.5, -3]]
    yield batches.batch(logp, old, [[-1, -1], [-1, -2]], [1, -1], [[1, 1], [1, 0]])
    yield batches.batch([[-2]], [[-2]], [[-1]], [1], beta=0.0)
    yield batches.batch([[0, -1, -1]], [[0, -1.5, 0]], [[-1, 0, -1]], [0], clip_eps=0.0)
    yield batches.random(rng, 4, 10)
    yield batches.random(rng, 4, 12, clip_eps=0.3, beta=0.5)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(tensors(batches.FIRST))
    yield from everywhere(tensors(batches.FIRST | {"mask": batches.FIRST["mask"] > 1}))


def awkward(rng: Rng) -> list[Case]:
    return [*batches.empty_rows(rng), *batches.wild_padding(rng)]


FOR_LOGP = gradient("logp", of=loss_of)
FOR_OTHERS = gradient_reaches("old_logp", "ref_logp", "advantages", of=loss_of)
BACKWARD = gradient("logp", of=loss_of, connected=True)

EXAMPLES = worked(*((tensors(case), -value) for case, value in batches.EXAMPLES), observe=loss)
CLAUSES = formula.clauses(check)
PADDING = check(
    "keeps padding, inf and NaN too, out of the loss", batches.wild_padding, loss, "edges"
)
EMPTY = check("counts a row of all padding as zero, and in N", batches.empty_rows, loss, "edges")
SLOPES = check("gives logp the gradient of the loss", slopes, FOR_LOGP, "gradients")
CONSTANTS = check("lets no gradient reach the other inputs", slopes, FOR_OTHERS, "gradients")
PADDING_SLOPES = check(
    "keeps padding out of the gradient", batches.wild_padding, FOR_LOGP, "gradients"
)
EMPTY_SLOPES = check(
    "gives rows of all padding a gradient of zero", batches.empty_rows, BACKWARD, "gradients"
)
STATS = check("averages the statistics over all valid tokens", statistics, stats, "stats")
PADDING_STATS = check(
    "gives the statistics with wild padding or no valid token", awkward, stats, "stats"
)
STATS_KEYS = check("names exactly the three statistics", batches.default_options, keys, "stats")
STATS_KIND = Check(
    "gives each statistic as a detached scalar Tensor", any_type, stats_kind, "stats"
)
PACKING = check("returns the tuple (loss, stats)", batches.default_options, packing)
KIND = Check(
    "returns the loss as a scalar Tensor with the dtype and device of logp",
    any_type,
    lambda fn, case: describe(loss(fn, case)),
)
UNTOUCHED = check("leaves its inputs unchanged", batches.averaging, changed_inputs)

LAYOUT = batches.layout(empty_rows=True)
REALISTIC = realistic(LAYOUT, lambda rng: [tensors(batches.random(rng, 3, 4, beta=0.5))], loss)

CHECKS = [
    *(
        EXAMPLES,
        PACKING,
        *CLAUSES.all(),
        PADDING,
        EMPTY,
        REALISTIC,
        SLOPES,
        CONSTANTS,
        PADDING_SLOPES,
        EMPTY_SLOPES,
    ),
    *(STATS, PADDING_STATS, STATS_KEYS, STATS_KIND, KIND, UNTOUCHED),
]
