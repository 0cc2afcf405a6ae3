"""The language of lesson 07: add some digits, and give the last digit of their sum.

For the prompt 3 1 4 1 5, a direct response is `=4.` and a worked one is `34894=4.`: the running
sums, then the answer.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

SYMBOLS = "0123456789=."
EQUALS, EOS = 10, 11
HELD_OUT = 13
"""A prompt is held out if, read as one number, it divides by this."""


def questions(count: int, digits: int, held_out: bool = False) -> Tensor:
    """Prompts [count, digits] from one side of the split."""
    numbers = HELD_OUT * torch.randint(10**digits // HELD_OUT, (count, 1))
    if not held_out:
        numbers += torch.randint(1, HELD_OUT, (count, 1))
    return numbers // 10 ** torch.arange(digits - 1, -1, -1) % 10


def running_sums(prompts: Tensor) -> Tensor:
    return prompts.cumsum(1) % 10


def direct(prompts: Tensor) -> Tensor:
    """The right response with no working, [N, 3]."""
    answer = running_sums(prompts)[:, -1:]
    return pad(pad(answer, (1, 0), value=EQUALS), (0, 1), value=EOS)


def worked(prompts: Tensor) -> Tensor:
    """The right response with its working, [N, digits + 3]."""
    return torch.cat([running_sums(prompts), direct(prompts)], 1)


def final_answers(tokens: Tensor) -> Tensor:
    """The digit between a response's first `=` and its end, [N]; -1 if it does not end so."""
    tokens = pad(tokens, (0, 3), value=-1)
    working = ((tokens >= 0) & (tokens < EQUALS)).long().cumprod(1).sum(1, keepdim=True)
    sign, answer, end = tokens.gather(1, working + torch.arange(3, device=tokens.device)).T
    return torch.where((sign == EQUALS) & (answer < EQUALS) & (end == EOS), answer, -1)


def is_right(prompts: Tensor, tokens: Tensor) -> Tensor:
    """Whether the final answer is right. The working is not read."""
    return final_answers(tokens) == prompts.sum(1) % 10


def shows_working(tokens: Tensor) -> Tensor:
    return tokens[:, 0] < EQUALS


def is_sound(prompts: Tensor, tokens: Tensor) -> Tensor:
    """Whether the answer and every step of the working are there and right. Never a reward."""
    expected = worked(prompts)
    return (pad(tokens, (0, expected.shape[1] - tokens.shape[1]), value=-1) == expected).all(1)
