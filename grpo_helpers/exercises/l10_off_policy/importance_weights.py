from collections.abc import Callable, Iterator
from math import inf, log, nan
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
    around,
    before,
    changed_inputs,
    defaults,
    fixing,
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
from grpo_helpers.reference.loss import zero_padding
from grpo_helpers.reference.off_policy import MODES, importance_weights, masked, truncated

Cases = Callable[[Rng], Iterator[Case]]


def with_weights(weights: Any, mask: Any = None) -> Case:
    """Scores under which the tokens have these raw weights."""
    logs = tensor(weights).log()
    mask = torch.ones_like(logs) if mask is None else tensor(mask)
    return {"old_logp": logs - 3, "sampler_logp": torch.full_like(logs, -3), "mask": mask}


def random(rng: Rng, mask: Tensor) -> Case:
    """The first row passes a cap of 3, by token and as a whole, and the second does not."""
    logs = rng.normal(0, 0.5, mask.shape)
    logs[0], logs[1] = np.abs(logs[0]), -np.abs(logs[1])
    logs[0, 0] += 1.2
    sampler_logp = tensor(rng.uniform(-6, -4.5, mask.shape))
    return {"old_logp": sampler_logp + tensor(logs), "sampler_logp": sampler_logp, "mask": mask}


def full(rng: Rng, rows: int, width: int) -> Case:
    return random(rng, torch.ones(rows, width, dtype=torch.float64))


def in_mode(mode: str) -> Cases:
    def cases(rng: Rng) -> Iterator[Case]:
        for case in (with_weights([[2, 0.25], [4, 2]]), full(rng, 4, 4), full(rng, 6, 3)):
            yield case | {"mode": mode}

    return cases


def in_every_mode(cases: Cases) -> Cases:
    return lambda rng: (case | {"mode": mode} for case in cases(rng) for mode in MODES)


SMALL = with_weights([[2, 0.25, 2], [4, 2, 1]], [[1, 1, 0], [1, 1, 1]])


def plain(rng: Rng) -> Iterator[Case]:
    yield with_weights([[2, 0.25], [2, 1.25], [2, 1.75]])
    yield with_weights([[2.99], [3.01], [0.0001]])
    yield full(rng, 5, 3)


@in_every_mode
def given_cap(rng: Rng) -> Iterator[Case]:
    yield with_weights([[2, 0.25], [4, 2]]) | {"cap": 1.5}
    yield with_weights([[0.75], [0.0001]]) | {"cap": 0.5}
    yield full(rng, 5, 3) | {"cap": rng.uniform(12, 20)}
    yield full(rng, 5, 3) | {"cap": rng.uniform(1.1, 1.4)}


@in_every_mode
def at_the_cap(rng: Rng) -> Iterator[Case]:
    yield with_weights([[1, 1]]) | {"cap": 1.0}


@in_every_mode
def padded(rng: Rng) -> Iterator[Case]:
    yield SMALL
    yield random(rng, shared.ragged(rng, 5, 5))


@in_every_mode
def junk(rng: Rng) -> Iterator[Case]:
    yield shared.littered(SMALL, old_logp=-inf, sampler_logp=-inf)
    yield shared.littered(random(rng, shared.ragged(rng, 3, 5)), old_logp=nan, sampler_logp=inf)


@in_every_mode
def holes(rng: Rng) -> Iterator[Case]:
    yield with_weights([[2, 2, 0.25], [2, 2, 2]], [[1, 0, 1], [0, 0, 0]])
    yield from shared.mask_types(random(rng, shared.holed(rng, 3, 6)))


@in_every_mode
def unlikely(rng: Rng) -> Iterator[Case]:
    """A whole response's probability underflows in float32, as that of a long one does."""
    sampler_logp = tensor([[-40, -40, -40]])
    case = {"old_logp": sampler_logp + 0.25, "sampler_logp": sampler_logp}
    yield converted(case | {"mask": tensor([[1, 1, 1]])}, torch.float32)
    case = {"old_logp": tensor([[-120]]), "sampler_logp": tensor([[-121]])}
    yield converted(case | {"mask": tensor([[1]])}, torch.float32)


@in_every_mode
def overflowing(rng: Rng) -> Iterator[Case]:
    case = {"old_logp": tensor([[-1, -1, -1]]), "sampler_logp": tensor([[-41, -41, -41]])}
    yield converted(case | {"mask": tensor([[1, 1, 1]])}, torch.float32)
    case = {"old_logp": tensor([[-1]]), "sampler_logp": tensor([[-101]])}
    yield converted(case | {"mask": tensor([[1]])}, torch.float32)


def cancelling(rng: Rng) -> Iterator[Case]:
    """The response's weight is near 1, and those of its tokens are inf and 0 in float32."""
    for last in (-111, -110.5):
        case = {"old_logp": tensor([[-1, last]]), "sampler_logp": tensor([[-111, -1]])}
        for mode in MODES[2:]:
            yield converted(case | {"mask": tensor([[1, 1]]), "mode": mode}, torch.float32)


@in_every_mode
def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(SMALL | {"mask": SMALL["mask"].bool()})


EXAMPLES = worked(
    (SMALL | {"mode": "token_truncate"}, [[2, 0.25, 0], [3, 2, 1]]),
    (SMALL | {"mode": "token_mask"}, [[2, 0.25, 0], [0, 2, 1]]),
    (SMALL | {"mode": "sequence_truncate"}, [[0.5, 0.5, 0], [3, 3, 3]]),
    (SMALL | {"mode": "sequence_mask"}, [[0.5, 0.5, 0], [0, 0, 0]]),
)
TOKEN_TRUNCATE = Check("token_truncate lowers a token's weight to the cap", in_mode(MODES[0]))
TOKEN_MASK = Check("token_mask gives 0 to a token above the cap", in_mode(MODES[1]))
SEQUENCE_TRUNCATE = Check("sequence_truncate lowers the product to the cap", in_mode(MODES[2]))
SEQUENCE_MASK = Check("sequence_mask gives 0 to a response above the cap", in_mode(MODES[3]))
DEFAULTS = Check("defaults to sequence_mask with a cap of 3", plain)
GIVEN = Check("uses the cap that it is given", given_cap, positional=True)
PADDED = Check("leaves padding out of the product, and gives it 0", padded)
KIND = Check("returns a Tensor with the shape, dtype and device of old_logp", any_type, kind)
UNTOUCHED = Check("leaves its inputs unchanged", padded, changed_inputs)
CONSTANT = Check("carries no gradient", padded, gradient_reaches("old_logp", "sampler_logp"))
AT_CAP = Check("keeps a weight that equals the cap", at_the_cap, part="edges")
HOLES = Check("takes bool, int and float masks, with holes and empty rows", holes, part="edges")
JUNK = Check("ignores padding, even inf and NaN", junk, part="edges")
UNLIKELY = Check("weighs a response whose probability underflows", unlikely, part="edges")
OVERFLOW = Check("caps or masks a weight that overflows", overflowing, part="edges")
CANCEL = Check("lets a huge weight and a tiny one cancel", cancelling, part="edges")


def _totals(wrong: Callable[[Tensor, Tensor], Tensor]) -> Edit:
    return swap(response_totals=wrong)


def _counts(mask: Tensor) -> Tensor:
    return mask.bool().sum(1, keepdim=True).clamp(min=1)


def _log_of_summed_weights(logs: Tensor, mask: Tensor) -> Tensor:
    return zero_padding(logs.exp(), mask).sum(1, keepdim=True).log()


def _tokens_limited_first(fn: Any, args: Case) -> Tensor:
    if args["mode"].startswith("token"):
        return fn(**args)
    tokens = fn(**args | {"mode": args["mode"].replace("sequence", "token")})
    product = torch.where(args["mask"].bool(), tokens, 1.0).prod(1, keepdim=True)
    return zero_padding(product, args["mask"])


def _from_probabilities(old: Tensor, sampler: Tensor, mask: Tensor, mode: str, cap: Any) -> Tensor:
    scores = [zero_padding(each.detach(), mask) for each in (old, sampler)]
    if mode.startswith("sequence"):
        scores = [each.sum(1, keepdim=True) for each in scores]
    limit = truncated if mode.endswith("truncate") else masked
    return zero_padding(limit(scores[0].exp() / scores[1].exp(), cap), mask)


def _outside_replaced(caps: int) -> Callable[[Tensor, float], Tensor]:
    return lambda w, cap: w.masked_fill((w > cap) | (w < 1 / cap), caps * cap)


def _one_column(fn: Any, args: Case) -> Tensor:
    weights = fn(**args)
    return weights.amax(1, keepdim=True) if args["mode"].startswith("sequence") else weights


_LOGS_COMPARED = swap(
    masked=lambda w, cap: w.masked_fill(w.log() > cap, 0),
    truncated=lambda w, cap: w.masked_fill(w.log() > cap, cap),
)


def _allowed(case: Case) -> bool:
    valid, old, sampler = case["mask"] != 0, case["old_logp"], case["sampler_logp"]
    if not ((old[valid] <= 0).all() and (sampler[valid] <= 0).all()):
        return False
    logs = np.where(valid, old, 0) - np.where(valid, sampler, 0)
    cap = case.get("cap", 3.0)
    return cap >= 1 and bool((np.abs(np.append(logs, logs.sum(1)) - log(cap)) > 1e-6).all())


LAYOUT = Layout(dict.fromkeys(("old_logp", "sampler_logp", "mask"), "row token"), _allowed)
REALISTIC = realistic(
    LAYOUT, in_every_mode(lambda rng: iter([random(rng, shared.ragged(rng, 3, 4))]))
)

EXERCISE = Exercise(
    __file__,
    importance_weights,
    [
        *(EXAMPLES, TOKEN_TRUNCATE, TOKEN_MASK, SEQUENCE_TRUNCATE, SEQUENCE_MASK, DEFAULTS, GIVEN),
        *(PADDED, KIND, UNTOUCHED, CONSTANT, AT_CAP, HOLES, JUNK, UNLIKELY, OVERFLOW, CANCEL),
        REALISTIC,
    ],
    [
        Mistake("inverted", TOKEN_TRUNCATE, through(log_gaps=lambda step, a, b: step(b, a))),
        Mistake("no_exp", TOKEN_TRUNCATE, swap(exponential=lambda logs: logs)),
        Mistake(
            "geometric_mean",
            SEQUENCE_TRUNCATE,
            _totals(lambda logs, mask: logs.sum(1, keepdim=True) / _counts(mask)),
            _totals(lambda logs, mask: logs.mean(1, keepdim=True)),
        ),
        Mistake("weights_summed", SEQUENCE_TRUNCATE, _totals(_log_of_summed_weights)),
        Mistake("running_product", SEQUENCE_TRUNCATE, _totals(lambda logs, _: logs.cumsum(1))),
        Mistake("no_product", SEQUENCE_TRUNCATE, _totals(lambda logs, _: logs)),
        Mistake(
            "wrong_axis",
            SEQUENCE_TRUNCATE,
            _totals(lambda logs, _: logs.sum(0)),
            _totals(lambda logs, _: logs.sum()),
        ),
        Mistake("axis_dropped", SEQUENCE_TRUNCATE, _totals(lambda logs, _: logs.sum(1))),
        Mistake("tokens_limited_first", SEQUENCE_TRUNCATE, around(_tokens_limited_first)),
        Mistake("one_column", KIND, around(_one_column)),
        Mistake("mask_truncates", TOKEN_MASK, swap(masked=truncated)),
        Mistake("truncate_masks", TOKEN_TRUNCATE, swap(truncated=masked)),
        Mistake("indicator", TOKEN_MASK, swap(masked=lambda w, cap: (w <= cap).to(w.dtype))),
        Mistake("cap_as_floor", TOKEN_TRUNCATE, swap(truncated=lambda w, cap: w.clamp(min=cap))),
        Mistake(
            "bounded_below",
            GIVEN,
            swap(truncated=lambda w, cap: w.clamp(1 / cap, cap)),
            swap(masked=_outside_replaced(0)),
            swap(masked=_outside_replaced(0), truncated=_outside_replaced(1)),
        ),
        Mistake(
            "cap_on_logs", TOKEN_MASK, before(cap=lambda cap: float(np.exp(cap))), _LOGS_COMPARED
        ),
        Mistake("no_cap", TOKEN_TRUNCATE, fixing(cap=inf), swap(truncated=lambda w, cap: w)),
        Mistake("cap_ignored", GIVEN, fixing(cap=3.0)),
        Mistake("other_defaults", DEFAULTS, defaults(cap=2.0), defaults(mode="token_truncate")),
        Mistake("cap_excluded", AT_CAP, swap(masked=lambda w, cap: w.masked_fill(w >= cap, 0))),
        Mistake("infinity_times_zero", OVERFLOW, swap(masked=lambda w, cap: w * (w <= cap))),
        Mistake("probabilities_divided", UNLIKELY, instead(_from_probabilities)),
        Mistake(
            "weights_multiplied",
            CANCEL,
            _totals(lambda logs, _: logs.exp().prod(1, keepdim=True).log()),
        ),
        Mistake("padding_in_product", PADDED, swap(valid_gaps=lambda gaps, _: gaps)),
        Mistake("padding_weighted", PADDED, swap(on_valid_tokens=lambda w, m: w.expand(m.shape))),
        Mistake(
            "mask_multiplied",
            JUNK,
            swap(valid_gaps=lambda gaps, mask: gaps * mask),
            swap(valid_gaps=lambda gaps, mask: gaps * mask, on_valid_tokens=torch.mul),
        ),
        Mistake("not_detached", CONSTANT, swap(constant=lambda values: values), sole=True),
        *shared.type_mistakes(KIND),
        shared.writes_into("old_logp", UNTOUCHED),
    ],
    layout=LAYOUT,
)
