"""Lesson 05's tasks with responses of one token, in which length can play no part."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.run import Run
from grpo_helpers.training.settings import Parts, Settings
from grpo_helpers.training.tasks.tables import TableTask, over_seeds


class Choice(Policy):
    """A row of logits for each prompt, or one row that all prompts share."""

    def __init__(self, logits: Tensor) -> None:
        super().__init__(eos_id=logits.shape[1], max_length=1)
        self.logits = nn.Parameter(logits.clone())

    def forward(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        rows = nn.functional.embedding(prompts % len(self.logits), self.logits)
        return rows.repeat_interleave(len(tokens) // len(prompts), 0)


class Bandit(TableTask):
    """Answer k to prompt q earns 1 with probability `payoffs[q, k]`, and else 0."""

    def __init__(self, payoffs: Tensor, logits: Tensor) -> None:
        self.payoffs, self.logits = payoffs, logits
        self.symbols = [str(answer) for answer in range(payoffs.shape[1])]

    def make_policy(self, device: torch.device) -> Choice:
        return Choice(self.logits).to(device)

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.randint(len(self.payoffs), (count, 1), device=device)

    def reward(self, rollout: Batch) -> Tensor:
        payoffs = self.payoffs.to(rollout.tokens.device)
        return torch.bernoulli(payoffs[rollout.prompts[:, 0], rollout.tokens[:, 0]])

    def accuracies(self, policy: Choice) -> Tensor:
        """The chance of a reward on each prompt."""
        return (policy.logits.detach().cpu().softmax(1) * self.payoffs).sum(1)

    def exact(self, policy: Choice) -> dict[str, float]:
        return {"accuracy": self.accuracies(policy).mean().item()}


class TugOfWar(Bandit):
    """One choice of method for two prompts. The first method is the better one on average."""

    name = "tug_of_war"
    settings = Settings(steps=40, prompts=64, group_size=32, updates=1, lr=0.15, beta=0.0)

    def __init__(self) -> None:
        super().__init__(torch.tensor([[0.57, 0.43], [0.0, 0.10]]), torch.zeros(1, 2))

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.arange(count, device=device)[:, None] % 2

    def exact(self, policy: Choice) -> dict[str, float]:
        return {**super().exact(policy), "first": policy.logits.detach().softmax(1)[0, 0].item()}


class MixedBag(Bandit):
    """32 prompts, each with a right and a wrong answer, from nearly hopeless to nearly solved."""

    name = "mixed_bag"
    settings = Settings(steps=100, updates=1, lr=3.0, beta=0.0, optimizer="sgd")

    def __init__(self) -> None:
        logits = torch.stack([torch.linspace(-5, 5, 32), torch.zeros(32)], 1)
        super().__init__(torch.tensor([1.0, 0.0]).expand(32, 2), logits)


class ManyAnswers(Bandit):
    """Eight prompts with 32 answers each. Half pay with chance `good`, the rest with 1 - `good`.

    The policy starts with a favourite among the good ones, as a pretrained model would.
    The table holds `runs` copies of the eight, and every step asks every prompt once.
    """

    name = "many_answers"
    PROMPTS, ANSWERS, GOOD_ANSWERS = 8, 32, 16

    def __init__(self, good: float = 0.7, runs: int = 1) -> None:
        payoffs = torch.full((runs * self.PROMPTS, self.ANSWERS), 1 - good)
        payoffs[:, : self.GOOD_ANSWERS] = good
        logits = torch.zeros_like(payoffs)
        logits[:, 0] = 4.0
        super().__init__(payoffs, logits)
        self.runs = runs
        # The loss is a mean over all the copies, which the learning rate undoes.
        self.settings = Settings(
            steps=100, prompts=len(payoffs), updates=12, lr=1.5 * runs, beta=0.0, optimizer="sgd"
        )

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return torch.arange(count, device=device)[:, None] % len(self.payoffs)

    def exact(self, policy: Choice) -> dict[str, float]:
        entropies = torch.special.entr(policy.logits.detach().softmax(1)).sum(1)
        by_prompt = {"accuracy": self.accuracies(policy), "entropy": entropies}
        return {
            f"{name} {run}": value
            for name, values in by_prompt.items()
            for run, value in enumerate(values.view(self.runs, -1).mean(1).tolist())
        }


def side_by_side(task: ManyAnswers, parts: Parts | None = None, **settings: Any) -> list[Run]:
    """The task's copies, trained in one batch and returned as separate runs.

    They share no weight and no random number, so under SGD they are independent. Each has its own
    `accuracy` and `entropy`; the other metrics and the policy are those of the whole batch.
    """
    (whole,) = over_seeds(task, parts, seeds=1, **settings)

    def rows(run: int) -> list[dict[str, float]]:
        return [
            {**row, "accuracy": row[f"accuracy {run}"], "entropy": row[f"entropy {run}"]}
            for row in whole.metrics
        ]

    return [replace(whole, metrics=rows(run)) for run in range(task.runs)]
