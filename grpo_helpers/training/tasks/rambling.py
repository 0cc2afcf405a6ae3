"""Lesson 05's task for length bias: answer first, then talk on for no reason."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from grpo_helpers.reference.tokens import completion_mask
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.samplers import draw
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.tasks.tables import TableTask

RIGHT, WRONG, FILLER, EOS = range(4)


class Rambler(Policy):
    """Three logits: to be right, to go on after a right answer, to go on after a wrong one.

    A `blind` policy cannot tell the two apart, and uses the first logit for going on after both.
    """

    def __init__(self, right: float, go_on: float, max_length: int, blind: bool = False) -> None:
        super().__init__(EOS, max_length)
        self.logits = nn.Parameter(torch.tensor([right, go_on, go_on]).logit())
        # A row for each situation: at the start, after RIGHT, after WRONG. A column for each token.
        never = -torch.inf
        self.fixed: Tensor
        self.slots: Tensor
        self.uses: Tensor
        self.register_buffer(
            "fixed", torch.tensor([[0, 0, never, never]] + [[never, never, 0, 0]] * 2)
        )
        self.register_buffer("slots", torch.eye(4)[[RIGHT, FILLER, FILLER]])
        self.register_buffer("uses", torch.tensor([0, 1, 1 if blind else 2]))

    def table(self) -> Tensor:
        """The logits [3, V] of the next token in each situation."""
        return self.fixed + self.slots * self.logits[self.uses, None]

    def forward(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        later = torch.arange(tokens.shape[1], device=tokens.device) > 0
        return nn.functional.embedding((tokens[:, :1] + 1) * later, self.table())


@torch.no_grad()
def sample_at_once(
    policy: Rambler,
    prompts: Tensor,
    group_size: int,
    temperature: float = 1.0,
    mask_fn: Callable[..., Tensor] = completion_mask,
) -> Batch:
    """The very responses that `sample` draws, without its loop: only the first token has a say."""
    uniforms = torch.rand(len(prompts) * group_size, policy.max_length, device=prompts.device)
    probs = torch.softmax(policy.table() / temperature, -1)
    answer = draw(probs[:1], uniforms[:, 0])[:, None]
    goes_on = (uniforms[:, 1:] < probs[answer + 1, FILLER]).cumprod(1)
    tokens = torch.cat([answer, EOS - goes_on], 1)
    mask = mask_fn(tokens, EOS)
    entropy = torch.special.entr(probs).sum(1)[answer + 1] * mask
    entropy[:, 0] = torch.special.entr(probs[0]).sum()
    attention = completion_mask(tokens, EOS)
    chances = torch.cat([probs[0, answer], probs[answer + 1, tokens[:, 1:]]], 1)
    return Batch(
        *(prompts.repeat_interleave(group_size, 0), tokens, mask, entropy, group_size),
        attention=attention,
        ended=tokens[:, -1] == EOS,
        sampler_logp=chances.masked_fill(~attention, 1).log(),
    )


class Rambling(TableTask):
    """The first token is right (`R`) or wrong (`W`), and earns 1 or 0. The rest earns nothing."""

    name = "rambling"
    symbols = "RW~."
    settings = Settings(steps=80, updates=1, lr=0.04, beta=0.0)
    sample_fn = staticmethod(sample_at_once)

    def __init__(
        self, right: float = 0.25, go_on: float = 0.8, max_length: int = 32, blind: bool = False
    ) -> None:
        self.start = right, go_on, max_length, blind

    def make_policy(self, device: torch.device) -> Rambler:
        return Rambler(*self.start).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.zeros(count, 1, dtype=torch.long, device=device)

    def reward(self, rollout: Batch) -> Tensor:
        return (rollout.tokens[:, 0] == RIGHT).float()

    def exact(self, policy: Rambler) -> dict[str, float]:
        right, *go_on = policy.logits.detach()[policy.uses].sigmoid().tolist()
        after_right, after_wrong = (
            1 + sum(chance**k for k in range(policy.max_length - 1)) for chance in go_on
        )
        return {
            "accuracy": right,
            "right_length": after_right,
            "wrong_length": after_wrong,
            "cut_off": go_on[1] ** (policy.max_length - 1),
        }
