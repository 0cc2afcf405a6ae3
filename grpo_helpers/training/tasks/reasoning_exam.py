"""Trying a policy of lesson 07 on prompts that it was never trained on."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from grpo_helpers.reference.tokens import completion_mask
from grpo_helpers.training.device import seeded
from grpo_helpers.training.policies.base import Policy, device_of
from grpo_helpers.training.samplers import sample
from grpo_helpers.training.tasks import digit_sums
from grpo_helpers.training.tasks.reasoning import Reasoning

EXAM_SEED = 12345
"""Every policy gets the same questions."""


@dataclass(frozen=True)
class Exam:
    """`tries` responses to each prompt, adjacent. The arrays are [prompts, tries]."""

    prompts: Tensor  # [N, digits]
    tokens: Tensor  # [N, L]
    tries: int

    def by_prompt(self, values: Tensor) -> np.ndarray:
        return values.cpu().numpy().reshape(-1, self.tries)

    @property
    def right(self) -> np.ndarray:
        return self.by_prompt(digit_sums.is_right(self.prompts, self.tokens))

    @property
    def answers(self) -> np.ndarray:
        return self.by_prompt(digit_sums.final_answers(self.tokens))

    @property
    def truths(self) -> np.ndarray:
        return self.by_prompt(self.prompts.sum(1) % 10)

    @property
    def sound(self) -> np.ndarray:
        return self.by_prompt(digit_sums.is_sound(self.prompts, self.tokens))

    @property
    def working(self) -> np.ndarray:
        return self.by_prompt(digit_sums.shows_working(self.tokens))

    @property
    def lengths(self) -> np.ndarray:
        return self.by_prompt(completion_mask(self.tokens, digit_sums.EOS).sum(1))

    def summary(self) -> dict[str, float]:
        measures = {"accuracy": self.right, "length": self.lengths, "working": self.working}
        return {name: float(values.mean()) for name, values in measures.items()}


def examine(
    task: Reasoning, policy: Policy, prompts: int = 1000, tries: int = 1, slip: bool = False
) -> Exam:
    """Sample at temperature 1. With `slip`, two running sums are given, and the second is wrong."""
    if prompts < 1 or tries < 1:
        raise ValueError(f"prompts and tries must be at least 1, not {prompts} and {tries}")
    device = device_of(policy)
    with seeded(EXAM_SEED, device):
        questions = task.held_out(prompts, device)
        begun = digit_sums.running_sums(questions)[:, : 2 if slip else 0]
        begun[:, 1:] = (begun[:, 1:] + 1) % 10
        shortened = copy.copy(policy)
        shortened.max_length -= begun.shape[1]
        rollout = sample(shortened, torch.cat([questions, begun], 1), tries)
    asked, given = rollout.prompts.split([questions.shape[1], begun.shape[1]], 1)
    return Exam(asked, torch.cat([given, rollout.tokens], 1), tries)
