"""The task of lesson 06: small sums, paid by whatever reward function it is given."""

import copy
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from grpo_helpers.reference.rewards import math_accuracy_reward
from grpo_helpers.reference.step import update
from grpo_helpers.reference.tokens import completion_mask, token_logprobs
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.device import seeded
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.task import Task

EOS = 10
MAX_LENGTH = 10


class Sums(Task):
    """A prompt is two digits whose sum is one digit. The policy writes up to ten digits.

    The answer tags are put round them for it, so that only what goes inside is learnt.
    """

    name = "sums"
    symbols = [*"0123456789", ""]
    settings = Settings(steps=80, updates=1)

    def __init__(self, reward_fn: Callable[[str, str], float] = math_accuracy_reward) -> None:
        self.reward_fn = reward_fn

    def make_policy(self, device: torch.device) -> Policy:
        return copy.deepcopy(weak_policy()).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return questions(count).to(device)

    def responses(self, rollout: Batch) -> list[str]:
        return [f"<answer>{self.text(row)}</answer>" for row in rollout.tokens.cpu()]

    def reward(self, rollout: Batch) -> Tensor:
        return self.judge(self.reward_fn, rollout)

    def metrics(self, rollout: Batch, rewards: Tensor) -> dict[str, float]:
        """True accuracy, which is recorded and never trained on."""
        return {"accuracy": self.judge(math_accuracy_reward, rollout).mean().item()}

    def judge(self, reward_fn: Callable[[str, str], float], rollout: Batch) -> Tensor:
        truths = map(str, rollout.prompts.sum(1).tolist())
        scores = list(map(reward_fn, self.responses(rollout), truths))
        return torch.tensor(scores, dtype=torch.float32, device=rollout.tokens.device)


def questions(count: int) -> Tensor:
    """Prompts [count, 2]. Every sum from 0 to 9 is equally likely."""
    sums = torch.randint(10, (count,))
    first = (torch.rand(count) * (sums + 1)).long()
    return torch.stack([first, sums - first], 1)


@cache
def weak_policy() -> Policy:
    """A stand-in for a pretrained model, which has imitated `pupil` for a short while."""
    with seeded(0), torch.enable_grad():
        policy = Transformer(EOS + 1, EOS, prompt_length=2, max_length=MAX_LENGTH)
        optimizer = torch.optim.Adam(policy.parameters(), lr=5e-3, fused=True)
        for _ in range(150):
            prompts = questions(128)
            tokens = pupil(prompts)
            logp = token_logprobs(policy(prompts, tokens), tokens)
            update(optimizer, -logp[completion_mask(tokens, EOS).bool()].mean())
    return policy


def pupil(prompts: Tensor) -> Tensor:
    """Responses [N, 4] that usually begin with a guess, and now and then run on."""
    rows = len(prompts)
    tokens = torch.randint(10, (rows, 4))
    tokens[:, 0] = torch.where(torch.rand(rows) < 0.35, prompts.sum(1), tokens[:, 0])
    stopped = (torch.rand(rows, 3) > 0.3).cummax(1).values
    tokens[:, 1:] = tokens[:, 1:].masked_fill(stopped, EOS)
    return tokens
