from collections.abc import Iterator
from math import inf, nan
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
    around,
    changed_inputs,
    gradient,
    gradient_reaches,
    instead,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import converted, everywhere, tensor
from grpo_helpers.reference.variants import divided, sequence_ratio, valid_counts, valid_sums


def scores(logp: Any, old_logp: Any, mask: Any) -> Case:
    return {"logp": tensor(logp), "old_logp": tensor(old_logp), "mask": tensor(mask)}


def random(rng: Rng, mask: Tensor) -> Case:
    old_logp = tensor(rng.uniform(-4, -1.5, mask.shape))
    logp = old_logp + tensor(rng.normal(0, 0.4, mask.shape))
    return {"logp": logp, "old_logp": old_logp, "mask": mask}


SMALL = scores([[-1, -2, -1], [-3, -1, -1]], [[-2, -2, -5], [-2, -5, -5]], [[1, 1, 0], [1, 0, 0]])


def full(rng: Rng) -> Iterator[Case]:
    yield scores([[-1, -2]], [[-2, -2]], [[1, 1]])
    yield scores([[-1, -21]], [[-31, -1]], [[1, 1]])
    yield scores([[-1]], [[-13]], [[1]])
    for shape in ((4, 4), (3, 6)):
        yield random(rng, torch.ones(shape, dtype=torch.float64))


def padded(rng: Rng) -> Iterator[Case]:
    yield SMALL
    for shape in ((5, 5), (3, 7)):
        yield random(rng, shared.ragged(rng, *shape))


def with_the_first_update(rng: Rng) -> Iterator[Case]:
    yield from padded(rng)
    yield SMALL | {"old_logp": SMALL["logp"].clone()}


def junk(rng: Rng) -> Iterator[Case]:
    yield shared.littered(SMALL, logp=-inf, old_logp=-inf)
    yield shared.littered(random(rng, shared.ragged(rng, 3, 5)), logp=nan, old_logp=inf)


def holes(rng: Rng) -> Iterator[Case]:
    yield scores([[-1, -1, -2]], [[-2, -5, -2]], [[1, 0, 1]])
    yield from shared.mask_types(random(rng, shared.holed(rng, 3, 6)))


def empty_rows(rng: Rng) -> Iterator[Case]:
    yield SMALL | {"mask": tensor([[1, 1, 0], [0, 0, 0]])}
    yield shared.littered(SMALL | {"mask": tensor([[0, 0, 0], [1, 0, 0]])}, logp=0, old_logp=0)
    yield scores([[-1]], [[-2]], [[0]])
    mask = shared.ragged(rng, 4, 5)
    mask[rng.integers(4)] = 0
    yield random(rng, mask)


def long_responses(rng: Rng) -> Iterator[Case]:
    case = random(rng, torch.ones(2, 2000, dtype=torch.float64))
    case["logp"] += tensor([[-0.5], [0.5]])
    yield converted(case, torch.float32)


def awkward(rng: Rng) -> Iterator[Case]:
    yield from junk(rng)
    yield from empty_rows(rng)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(SMALL)
    yield scores([[-1, -2]], [[-2, -2]], [[1, 1]])


EXAMPLES = worked((SMALL, [1.64872127, 0.36787944]))
FULL = Check("is the exponential of the mean log ratio", full)
PADDED = Check("averages over each response's own valid tokens", padded)
KIND = Check("returns a Tensor of shape [N] with the dtype and device of logp", any_type, kind)
UNTOUCHED = Check("leaves its inputs unchanged", padded, changed_inputs)
HOLES = Check("takes bool, int and float masks, with holes", holes, part="edges")
JUNK = Check("ignores padding, even inf and NaN", junk, part="edges")
EMPTY = Check("gives 1 for a row of padding", empty_rows, part="edges")
LONG = Check("stays accurate over 2,000 tokens in float32", long_responses, part="edges", rtol=1e-3)
GRADIENT = Check(
    "passes gradient to every valid token of logp",
    with_the_first_update,
    gradient("logp"),
    "gradients",
)
OLD = Check("passes no gradient to old_logp", padded, gradient_reaches("old_logp"), "gradients")
CLEAN = Check("gives padding a gradient of 0", awkward, gradient("logp"), "gradients")


def _mean(wrong: Any) -> Edit:
    """Replace the mean by a function of the rows' sums of log ratios, their counts and the mask."""
    return swap(geometric_mean=lambda x, mask: wrong(valid_sums(x, mask), valid_counts(mask), mask))


def _arithmetic(logs: Tensor, mask: Tensor) -> Tensor:
    return divided(valid_sums(logs.exp(), mask), valid_counts(mask))


def _ratio_of_sums(logp: Tensor, old_logp: Tensor, mask: Tensor) -> Tensor:
    return valid_sums(logp.exp(), mask) / valid_sums(old_logp.detach().exp(), mask)


def _root_of_probabilities(logp: Tensor, old_logp: Tensor, mask: Tensor) -> Tensor:
    ratio = valid_sums(logp, mask).exp() / valid_sums(old_logp.detach(), mask).exp()
    return ratio ** divided(torch.ones_like(ratio), valid_counts(mask))


def _masked_after_exp(logs: Tensor, mask: Tensor) -> Tensor:
    return divided(valid_sums(logs.exp().log(), mask), valid_counts(mask)).exp()


def _on_every_token(fn: Any, args: Case) -> Tensor:
    return fn(**args)[:, None].expand_as(args["logp"])


LAYOUT = Layout(
    dict.fromkeys(("logp", "old_logp", "mask"), "row token"),
    lambda c: all((c[name][c["mask"] != 0] <= 0).all() for name in ("logp", "old_logp")),
)
REALISTIC = realistic(LAYOUT, lambda rng: [random(rng, shared.ragged(rng, 3, 5))])

EXERCISE = Exercise(
    __file__,
    sequence_ratio,
    [
        EXAMPLES,
        FULL,
        PADDED,
        KIND,
        UNTOUCHED,
        HOLES,
        JUNK,
        EMPTY,
        LONG,
        REALISTIC,
        GRADIENT,
        OLD,
        CLEAN,
    ],
    [
        Mistake("product", FULL, _mean(lambda s, n, m: s.exp())),
        Mistake("arithmetic_mean", FULL, swap(geometric_mean=_arithmetic)),
        Mistake("divided_after_exp", FULL, _mean(lambda s, n, m: divided(s.exp(), n))),
        Mistake("no_exp", FULL, after(Tensor.log)),
        Mistake("ratio_of_sums", FULL, instead(_ratio_of_sums)),
        Mistake("inverted", FULL, through(log_ratios=lambda step, new, old: -step(new, old))),
        Mistake("logs_divided", FULL, swap(log_ratios=lambda new, old: new / old.detach())),
        Mistake("padded_width", PADDED, _mean(lambda s, n, m: (s / m.shape[1]).exp())),
        Mistake("divided_by_rows", PADDED, _mean(lambda s, n, m: (s / len(s)).exp())),
        Mistake(
            "sums_carried",
            PADDED,
            _mean(lambda s, n, m: divided(s.cumsum(0), n).exp()),
            _mean(lambda s, n, m: divided(s.cumsum(0), n.cumsum(0)).exp()),
        ),
        Mistake("padding_counted", PADDED, _mean(lambda s, n, m: divided(s, m.shape[1] - n).exp())),
        Mistake(
            "wrong_axis", FULL, around(lambda fn, a: fn(**{name: x.T for name, x in a.items()}))
        ),
        Mistake("batch_count", PADDED, _mean(lambda s, n, m: divided(s, n.sum()).exp())),
        Mistake(
            "one_for_the_batch",
            PADDED,
            _mean(lambda s, n, m: divided(s.sum(), n.sum()).exp()),
            after(Tensor.mean),
        ),
        Mistake("broadcast", PADDED, _mean(lambda s, n, m: divided(s, n[:, None]).exp())),
        Mistake("mask_ignored", PADDED, swap(geometric_mean=lambda x, _: x.mean(1).exp())),
        Mistake("empty_row_zero", EMPTY, _mean(lambda s, n, m: divided(s, n).exp() * (n > 0))),
        Mistake(
            "root_of_product",
            LONG,
            _mean(lambda s, n, m: s.exp() ** divided(torch.ones_like(s), n)),
            instead(_root_of_probabilities),
        ),
        Mistake("clipped", FULL, after(lambda s: s.clamp(0.8, 1.2))),
        Mistake("masked_too_late", CLEAN, swap(geometric_mean=_masked_after_exp)),
        Mistake("old_not_detached", OLD, swap(log_ratios=lambda new, old: new - old)),
        Mistake("detached", GRADIENT, after(Tensor.detach)),
        Mistake("kept_axis", KIND, after(lambda s: s[:, None]), around(_on_every_token)),
        *shared.mask_mistakes(PADDED, JUNK, HOLES, EMPTY, CLEAN),
        *shared.type_mistakes(KIND),
        shared.writes_into("logp", UNTOUCHED),
    ],
    layout=LAYOUT,
)
