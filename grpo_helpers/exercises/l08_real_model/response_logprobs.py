import math
from collections.abc import Iterator
from typing import Any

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
    after,
    around,
    before,
    changed_inputs,
    fixing,
    gradient,
    instead,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import converted, everywhere, tensor
from grpo_helpers.reference.batches import response_logprobs

BY_HAND = [[[0, 0], [0, 1], [0, 2], [0, 3]]]


def case(logits: Any, input_ids: Any, prompt_length: int, **options: float) -> Case:
    given = {"logits": tensor(logits), "input_ids": torch.tensor(input_ids)}
    return {**given, "prompt_length": prompt_length, **options}


def drawn(rng: Rng, rows: int, prompt: int, response: int, vocab: int, **options: float) -> Case:
    shape = rows, prompt + response
    return case(rng.normal(0, 2, (*shape, vocab)), rng.integers(0, vocab, shape), prompt, **options)


def shifted(rng: Rng) -> Iterator[Case]:
    yield case(BY_HAND, [[0, 0, 1, 0]], 2)
    yield drawn(rng, 4, 4, 4, 4)
    yield drawn(rng, 2, 5, 2, 3)
    yield drawn(rng, 2, 3, 5, 7)


def tempered(rng: Rng) -> Iterator[Case]:
    yield case(BY_HAND, [[0, 0, 1, 0]], 2, temperature=0.5)
    yield drawn(rng, 3, 4, 2, 6, temperature=rng.uniform(1.3, 2))


def shortest(rng: Rng) -> Iterator[Case]:
    yield case([[[0, 1], [0, 2]]], [[0, 1]], 1)
    yield drawn(rng, 2, 5, 1, 4)
    yield drawn(rng, 3, 1, 4, 5)


def extreme(rng: Rng) -> Iterator[Case]:
    yield converted(case([[[0, 0], [0, 200], [0, 0]]], [[0, 0, 0]], 2), torch.float32)
    yield case([[[0, 1], [0, 0]]], [[0, 0]], 1, temperature=0.001)
    yield case([[[0, 900], [0, 1], [0, 0]]], [[0, 1, 1]], 1)
    yield case([[[0, 0], [0, rng.uniform(800, 900)], [0, 0]]], [[0, 0, 0]], 2)
    yield case([[[0, 0], [0, 2000], [0, 0]]], [[0, 0, 0]], 2, temperature=2.0)


def precisions(rng: Rng) -> Iterator[Case]:
    yield from everywhere(drawn(rng, 2, 2, 3, 4))


HALF, TWO_THIRDS = [0, 0], [0, math.log(2)]
EXAMPLE = worked(
    (
        case([[HALF, TWO_THIRDS, [0, math.log(9)], HALF]], [[0, 0, 1, 0]], 2),
        [[-0.40546511, -2.30258509]],
    )
)
SHIFT = Check("scores each response token by the logits one place before it", shifted)
TEMPERATURE = Check("divides the logits by the temperature", tempered, positional=True)
SHORT = Check("takes a prompt or a response of one token", shortest, part="edges")
STABLE = Check("stays accurate for a very unlikely token", extreme, part="edges")
GRADIENT = Check("lets the gradient reach the logits", tempered, gradient("logits"), part="edges")
KIND = Check("returns a Tensor [N, L] of the logits' dtype", precisions, kind, part="edges")
UNTOUCHED = Check("leaves its inputs unchanged", tempered, changed_inputs, part="edges")


def _from(offset: int) -> Any:
    """Both slices start `offset` places late, and stay aligned."""
    return around(lambda fn, a: fn(**a | {"prompt_length": a["prompt_length"] + offset}))


def _length(logits: Tensor, prompt_length: int) -> int:
    return logits.shape[1] - prompt_length


def _over_time(columns: slice) -> Any:
    """The softmax runs along the columns, before the prompt's are cut off."""

    def wrong(logits: Tensor, ids: Tensor, start: int, temperature: float) -> Tensor:
        scores = (logits[:, columns] / temperature).log_softmax(1)
        return scores[:, start - 1 : ids.shape[1] - 1].gather(2, ids[:, start:, None])[..., 0]

    return instead(wrong)


def _in_place(fn: Fn, args: Case) -> Tensor:
    args["logits"] /= args["temperature"]
    return fn(**args | {"temperature": 1.0})


def _allowed(case: Case) -> bool:
    _, columns, vocab = case["logits"].shape
    in_range = max(case["input_ids"].max(), 1) < vocab and 1 <= case["prompt_length"] < columns
    return in_range and case.get("temperature", 1) > 0


LAYOUT = Layout({"logits": "row column logit", "input_ids": "row column"}, _allowed)
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, 2, 2, 3, 4, temperature=0.5)])

EXERCISE = Exercise(
    __file__,
    response_logprobs,
    [EXAMPLE, SHIFT, TEMPERATURE, SHORT, STABLE, REALISTIC, GRADIENT, KIND, UNTOUCHED],
    [
        Mistake("no_shift", SHIFT, swap(predicting_logits=lambda x, p: x[:, p:])),
        Mistake("shifted_twice", SHIFT, swap(predicting_logits=lambda x, p: x[:, p - 2 : -2])),
        Mistake("both_shifted", SHIFT, swap(response_tokens=lambda ids, p: ids[:, p - 1 : -1])),
        Mistake(
            "shifted_backwards",
            SHIFT,
            swap(
                predicting_logits=lambda x, p: x[:, p:],
                response_tokens=lambda ids, p: ids[:, p - 1 : -1],
            ),
        ),
        Mistake(
            "logits_not_cut", SHIFT, swap(predicting_logits=lambda x, p: x[:, : _length(x, p)])
        ),
        Mistake("first_token_lost", SHIFT, _from(1)),
        Mistake("last_token_lost", SHIFT, after(lambda scores: scores[:, :-1])),
        Mistake("prompt_included", SHIFT, fixing(prompt_length=1), _from(-1)),
        Mistake(
            "length_from_the_end",
            SHIFT,
            around(
                lambda fn, a: fn(**a | {"prompt_length": _length(a["logits"], a["prompt_length"])})
            ),
        ),
        Mistake("raw_logits", SHIFT, swap(log_distribution=lambda x, t: x / t)),
        Mistake("probabilities", SHIFT, after(torch.exp)),
        Mistake("negated", SHIFT, after(torch.neg)),
        Mistake(
            "softmax_over_time",
            SHIFT,
            swap(log_distribution=lambda x, t: (x / t).log_softmax(1)),
            swap(log_distribution=lambda x, t: (x / t).log_softmax(0)),
            _over_time(slice(-1)),
            _over_time(slice(None)),
        ),
        Mistake("reduced", SHIFT, after(lambda x: x.sum(1)), after(lambda x: x.mean(1))),
        Mistake("extra_dimension", SHIFT, after(lambda x: x[..., None])),
        Mistake("squeezed", SHORT, after(torch.squeeze)),
        Mistake("temperature_ignored", TEMPERATURE, fixing(temperature=1.0)),
        Mistake(
            "temperature_multiplied",
            TEMPERATURE,
            before(temperature=lambda t: 1 / t),
        ),
        Mistake(
            "temperature_afterwards",
            TEMPERATURE,
            through(log_distribution=lambda step, x, t: step(x, 1.0) / t),
        ),
        Mistake(
            "log_of_softmax",
            STABLE,
            swap(log_distribution=lambda x, t: (x / t).softmax(-1).log()),
            sole=True,
        ),
        Mistake("detached", GRADIENT, after(Tensor.detach)),
        Mistake("dtype_changed", KIND, after(Tensor.float), after(Tensor.double)),
        Mistake("in_place", UNTOUCHED, around(_in_place)),
    ],
    layout=LAYOUT,
)
