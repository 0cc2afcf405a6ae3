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
    Fn,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    defaults,
    fixing,
    gradient,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import everywhere, on_slices, tensor
from grpo_helpers.reference.tokens import token_logprobs


def case(logits: Any, tokens: Any, **options: float) -> Case:
    return {"logits": tensor(logits), "tokens": torch.tensor(tokens), **options}


def random(rng: Rng, shape: tuple[int, ...], scale: float = 2, **options: float) -> Case:
    return case(rng.normal(0, scale, shape), rng.integers(shape[2], size=shape[:2]), **options)


def aligned(rng: Rng) -> Iterator[Case]:
    yield case([[[0, 1], [3, 0]]], [[1, 1]])
    for shape in ((2, 3, 5), (4, 4, 4)):
        yield random(rng, shape)


def tempered(rng: Rng) -> Iterator[Case]:
    yield case([[[0, 1]]], [[1]], temperature=0.5)
    yield random(rng, (2, 3, 4), temperature=2.0)
    yield random(rng, (2, 3, 4), temperature=rng.uniform(0.6, 0.9))


def extreme(rng: Rng) -> Iterator[Case]:
    yield case([[[1000, 0], [1000, 999]]], [[1, 1]])
    yield case([[[-1000, -1001]]], [[1]])
    yield case([[[0, 1]]], [[0]], temperature=0.001)
    yield random(rng, (2, 3, 4), scale=1000)
    for temperature in (0.5, 2.0):
        yield random(rng, (2, 3, 4), scale=3000, temperature=temperature)


def thin(rng: Rng) -> Iterator[Case]:
    for shape in ((1, 1, 3), (3, 1, 2), (1, 2, 3)):
        yield random(rng, shape)


ODDS = [[np.log([0.8, 0.2])]]
EXAMPLES = worked(
    (case(np.array(ODDS), [[0]]), [[-0.22314355]]),
    (case(np.array(ODDS), [[0]], temperature=0.5), [[-0.06062462]]),
)
ALIGNED = Check("gives the log-probability of tokens[n, t] under logits[n, t]", aligned)
TEMPERED = Check("divides the logits by the temperature", tempered, positional=True)
EXTREME = Check("stays finite and accurate for logits near 1000", extreme, part="edges")
THIN = Check("keeps the shape [N, L] when N or L is 1", thin, part="edges")
SLOPES = Check("lets the gradient through to logits", tempered, gradient("logits"), "gradients")
KIND = Check(
    "returns a Tensor with the dtype and device of logits",
    lambda rng: everywhere(random(rng, (2, 3, 4))),
    kind,
)
SLICES = on_slices(case([[[0, 1], [3, 0]], [[1, 0], [0, 2]]], [[1, 1], [0, 1]]))
UNTOUCHED = Check("leaves its inputs unchanged", tempered, changed_inputs)


def _distribution(wrong: Fn) -> Edit:
    return swap(log_distribution=wrong)


def _divides_in_place(fn: Fn, args: Case) -> Tensor:
    args["logits"] /= args["temperature"]
    return fn(**args | {"temperature": 1.0})


LAYOUT = Layout(
    {"logits": "row token logit", "tokens": "row token"},
    lambda c: max(c["tokens"].max(), 1) < c["logits"].shape[2] and c.get("temperature", 1) > 0,
)
REALISTIC = realistic(LAYOUT, lambda rng: [random(rng, (2, 3, 4))])

EXERCISE = Exercise(
    __file__,
    token_logprobs,
    [EXAMPLES, ALIGNED, TEMPERED, EXTREME, THIN, REALISTIC, SLOPES, SLICES, KIND, UNTOUCHED],
    [
        Mistake("raw_logits", ALIGNED, _distribution(lambda z, t: z / t)),
        Mistake("probabilities", ALIGNED, after(torch.exp)),
        Mistake("negated", ALIGNED, after(torch.neg)),
        Mistake(
            "wrong_axis",
            ALIGNED,
            _distribution(lambda z, t: (z / t).log_softmax(1)),
            _distribution(lambda z, t: (z / t).log_softmax(0)),
        ),
        Mistake(
            "normaliser_misused",
            ALIGNED,
            _distribution(lambda z, t: z / t + (z / t).logsumexp(-1, True)),
            _distribution(lambda z, t: z / t / (z / t).logsumexp(-1, True)),
            _distribution(lambda z, t: z / t - (z / t).exp().sum(-1, True)),
        ),
        Mistake(
            "not_normalised",
            ALIGNED,
            _distribution(lambda z, t: (z - z.amax(-1, True)) / t),
            _distribution(lambda z, t: (z - z.amax(-1, True)) / t - (z / t).logsumexp(-1, True)),
            _distribution(lambda z, t: z / t - ((z - z.amax(-1, True)) / t).logsumexp(-1, True)),
        ),
        Mistake(
            "softmax_twice",
            ALIGNED,
            _distribution(lambda z, t: (z / t).softmax(-1).log_softmax(-1)),
        ),
        Mistake(
            "shifted",
            ALIGNED,
            before(logits=lambda z: z[:, :-1], tokens=lambda tokens: tokens[:, 1:]),
            before(logits=lambda z: z.roll(1, 1)),
            before(tokens=lambda tokens: tokens.roll(-1, 1)),
        ),
        Mistake("likeliest_token", ALIGNED, swap(picked=lambda logp, _: logp.max(-1).values)),
        Mistake(
            "first_position",
            ALIGNED,
            swap(picked=lambda logp, tokens: logp[:, 0].gather(1, tokens)),
        ),
        Mistake("not_picked", ALIGNED, swap(picked=lambda logp, _: logp)),
        Mistake(
            "summed", ALIGNED, after(lambda logp: logp.sum(1)), after(lambda logp: logp.mean(1))
        ),
        Mistake("extra_axis", ALIGNED, after(lambda logp: logp[..., None])),
        Mistake("squeezed", THIN, after(torch.squeeze)),
        Mistake("temperature_ignored", TEMPERED, fixing(temperature=1.0)),
        Mistake("temperature_multiplied", TEMPERED, before(temperature=lambda t: 1 / t)),
        Mistake(
            "temperature_too_late",
            TEMPERED,
            through(log_distribution=lambda step, z, t: step(z, 1.0) / t),
            _distribution(lambda z, t: z / t - z.logsumexp(-1, True)),
            _distribution(lambda z, t: z - (z / t).logsumexp(-1, True)),
        ),
        Mistake("temperature_default", ALIGNED, *(defaults(temperature=t) for t in (0.7, 0.9))),
        Mistake(
            "log_of_softmax",
            EXTREME,
            _distribution(lambda z, t: (z / t).softmax(-1).log()),
            _distribution(lambda z, t: z / t - (z / t).exp().sum(-1, True).log()),
            _distribution(lambda z, t: ((z / t).softmax(-1) + 1e-8).log()),
            sole=True,
        ),
        Mistake("detached", SLOPES, after(Tensor.detach)),
        Mistake(
            "normaliser_detached",
            SLOPES,
            _distribution(lambda z, t: z / t - (z / t).logsumexp(-1, True).detach()),
        ),
        Mistake("dtype_changed", KIND, after(Tensor.float), after(Tensor.double)),
        Mistake("in_place", UNTOUCHED, around(_divides_in_place), sole=True),
    ],
    layout=LAYOUT,
)
