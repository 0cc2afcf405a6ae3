"""Lesson 06's task for a noisy judge: one choice that matters, and one that does not."""

import torch
from torch import Tensor, nn

from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.tasks.sums import Sums

OPENINGS = ("Easy.", "Let me see.", "Right.", "Adding up.", "Hmm.", "Well.", "Here goes.", "So.")


class TwoChoices(Policy):
    """A table of logits for each of two tokens. It never writes EOS."""

    def __init__(self, options: int) -> None:
        super().__init__(eos_id=options, max_length=2)
        self.logits = nn.Parameter(torch.zeros(2, options))

    def forward(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        rows, length = tokens.shape
        return self.logits[:length].expand(rows, -1, -1)


class Phrasing(Sums):
    """The prompt is always 2 + 2. The policy picks one of eight openings, then a digit below 8."""

    name = "phrasing"
    settings = Settings(steps=120, prompts=4, updates=1, lr=0.05)

    def make_policy(self, device: torch.device) -> Policy:
        return TwoChoices(len(OPENINGS)).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.full((count, 2), 2, device=device)

    def responses(self, rollout: Batch) -> list[str]:
        return [
            f"<think>{OPENINGS[opening]}</think><answer>{digit}</answer>"
            for opening, digit in rollout.tokens.tolist()
        ]

    def metrics(self, rollout: Batch, rewards: Tensor) -> dict[str, float]:
        """Also how many openings are in use: the exponential of that choice's entropy."""
        return {**super().metrics(rollout, rewards), "openings": rollout.entropy[0, 0].exp().item()}
