"""What the trainer needs from a policy. B prompts of P tokens; N = B*G responses of L tokens."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from grpo_helpers.training.batch import Batch

State = list[Tensor]
"""What a policy remembers between tokens. Every tensor has one row for each response."""


class Policy(nn.Module):
    """An autoregressive model that can end its own response.

    A subclass needs `forward` alone. `start` and `advance` then sample by running the whole
    sequence again for each token; override them to cache. They run in inference mode.
    """

    def __init__(self, eos_id: Any, max_length: int) -> None:
        """`eos_id` ends a response. It may be a list, if `padding_token` is overridden."""
        super().__init__()
        self.eos_id = eos_id
        self.max_length = max_length

    def padding_token(self) -> int:
        return self.eos_id

    def forward(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        """prompts [B, P], tokens [N, L] -> logits [N, L, V].

        `logits[:, t]` is the distribution of `tokens[:, t]`, and depends on earlier tokens only.
        """
        raise NotImplementedError

    def start(self, prompts: Tensor, group_size: int) -> tuple[Tensor, State]:
        """The logits [N, V] of each response's first token."""
        prompts = prompts.repeat_interleave(group_size, 0)
        return self._next(prompts, prompts.new_zeros(len(prompts), 0))

    def advance(self, token: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits [N, V] of the token after `token` [N]. It may write into `state`."""
        prompts, tokens = state
        return self._next(prompts, torch.cat([tokens, token[:, None]], 1))

    def _next(self, prompts: Tensor, tokens: Tensor) -> tuple[Tensor, State]:
        return self(prompts, nn.functional.pad(tokens, (0, 1)))[:, -1], [prompts, tokens]

    def start_decoding(self, prompts: Any, group_size: int) -> "Decoder":
        return Decoder(self, prompts, group_size)

    def score_batch(
        self, batch: Batch, temperature: float, logprob_fn: Callable[..., Tensor]
    ) -> Tensor:
        """The log-probability [N, L] of each token of the batch."""
        logits = self(batch.prompts[:: batch.group_size], batch.tokens)
        return logprob_fn(logits, batch.tokens, temperature)

    def as_reference(self) -> "Policy":
        """The policy that the KL penalty holds this one to."""
        return copy.deepcopy(self).requires_grad_(False)

    def trainable_weights(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}


def device_of(policy: nn.Module) -> torch.device:
    return next(policy.parameters()).device


class Decoder:
    """A policy part of the way through its responses. The sampler sees only this."""

    logits: Tensor
    """[R, V], of the next token."""
    rows: Tensor | slice = slice(None)
    """The row of `logits` for each response that is still going. Responses may share one."""
    drops_at_once = False
    """Whether a finished row costs more than finding and dropping it."""

    def __init__(self, policy: Policy, prompts: Tensor, group_size: int) -> None:
        self.policy = policy
        self.logits, self.state = policy.start(prompts, group_size)

    def keep(self, going: Tensor) -> None:
        """Go on with these responses alone."""
        self.state = [tensor.index_select(0, going) for tensor in self.state]

    def advance(self, token: Tensor) -> None:
        self.logits, self.state = self.policy.advance(token, self.state)

    def activations(self) -> list[Any]:
        """For `Batch.activations`."""
        return []
