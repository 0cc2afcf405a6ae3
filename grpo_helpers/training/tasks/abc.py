"""The task of lesson 04: whatever the prompt, begin the response with `abc`."""

import torch
from torch import Tensor

from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.task import Task


class Abc(Task):
    """A prompt is one letter. A response has up to six tokens, and `.` ends it."""

    name = "abc"
    symbols = "abcd."
    eos_id = 4
    settings = Settings(lr=1e-3, updates=3)

    def make_policy(self, device: torch.device) -> Policy:
        return Transformer(len(self.symbols), self.eos_id, prompt_length=1, max_length=6).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.randint(self.eos_id, (count, 1), device=device)

    def reward(self, rollout: Batch) -> Tensor:
        """A third of a point for each of the first three positions that is right."""
        start = rollout.tokens[:, :3]
        return (start == torch.arange(start.shape[1], device=start.device)).sum(1) / 3
