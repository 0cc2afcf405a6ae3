"""Batches for a real model (lesson 08): padding prompts, scoring responses, splitting the work."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from grpo_helpers.reference.tokens import token_logprobs

Rows = Sequence[Sequence[int]]


def left_pad(prompts: Rows, pad_id: int) -> tuple[Tensor, Tensor, Tensor]:
    """B lists of token ids -> input_ids, attention_mask and position_ids, each int64 [B, P]."""
    input_ids = padded(prompts, pad_id)
    attention_mask = real_tokens(prompts, input_ids, pad_id)
    return input_ids, attention_mask, positions(attention_mask)


def response_logprobs(
    logits: Tensor, input_ids: Tensor, prompt_length: int, temperature: float = 1.0
) -> Tensor:
    """logits [N, P+L, V], as the model gave them for input_ids [N, P+L] -> scores [N, L]."""
    return token_logprobs(
        predicting_logits(logits, prompt_length),
        response_tokens(input_ids, prompt_length),
        temperature,
    )


def accumulate_gradients(
    loss_of: Callable[[slice], Tensor], counts: Tensor, micro_batch_size: int
) -> float:
    """Add the whole batch's gradient to `.grad`, a few rows at a time, and return its loss.

    `loss_of(rows)` is a mean over `counts[rows].sum()` things: responses, or tokens.
    """
    total = 0.0
    for rows in counted(micro_batches(len(counts), micro_batch_size), counts):
        total += backpropagated(loss_of(rows), share(counts, rows, micro_batch_size))
    return total


def padded(rows: Rows, filler: int) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[filler] * (width - len(row)) + list(row) for row in rows])


def real_tokens(prompts: Rows, input_ids: Tensor, pad_id: int) -> Tensor:
    """From the lengths, because a prompt may itself hold the pad id."""
    return padded([[1] * len(prompt) for prompt in prompts], 0)


def positions(attention_mask: Tensor) -> Tensor:
    return (attention_mask.cumsum(1) - 1).clamp(min=0)


def predicting_logits(logits: Tensor, prompt_length: int) -> Tensor:
    return logits[:, prompt_length - 1 : -1]


def response_tokens(input_ids: Tensor, prompt_length: int) -> Tensor:
    return input_ids[:, prompt_length:]


def micro_batches(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def share(counts: Tensor, rows: slice, size: int) -> float:
    return counts[rows].sum().item() / counts.sum().item()


def counted(pieces: list[slice], counts: Tensor) -> list[slice]:
    """The mean over a micro-batch that counts nothing would be 0/0."""
    return [rows for rows in pieces if counts[rows].sum() > 0]


def backpropagated(loss: Tensor, weight: float) -> float:
    (loss * weight).backward()
    return loss.item() * weight
