"""A tiny policy and a set of parts for `grpo_step` that record how the step uses them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grpo_helpers.checking.values import plain, same
from grpo_helpers.exercises.kit import Case, Fn
from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.loss import grpo_loss
from grpo_helpers.training.batch import Batch


class Table(nn.Module):
    """The same distribution at every position."""

    def __init__(self, logits: Tensor) -> None:
        super().__init__()
        self.logits = nn.Parameter(logits.clone())


class Descent(Optimizer):
    """Gradient descent at a learning rate of 1. Setting up torch's own takes seconds of imports."""

    def __init__(self, weights: Tensor) -> None:
        self.weights, self.steps = weights, 0
        self.defaults, self.state = {"lr": 1.0}, defaultdict(dict)
        self.param_groups = [{"params": [weights], **self.defaults}]

    def zero_grad(self, set_to_none: bool = True) -> None:
        if self.weights.grad is not None:
            self.weights.grad = None if set_to_none else torch.zeros_like(self.weights)

    def step(self, closure: Fn | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        self.steps += 1
        if self.weights.grad is not None:
            with torch.no_grad():
                self.weights -= self.param_groups[0]["lr"] * self.weights.grad
        return loss

    def state_dict(self) -> dict[str, Any]:
        return {"state": {}, "param_groups": [self.param_groups[0] | {"params": [0]}]}


@dataclass(frozen=True)
class LossCall:
    inputs: tuple[Tensor, ...]
    logits: Tensor
    """The policy's, at the time of the call."""
    attached: bool
    """Whether the old or the reference scores required grad."""


class Bench:
    """A case gives both models' logits and the rollout's tokens and rewards. Padding is -1."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.policy, self.ref_policy = Table(case["logits"]), Table(case["ref_logits"])
        self.optimizer = Descent(self.policy.logits)
        tokens, self.size = case["tokens"], case.get("group_size", 8)
        self.prompts = torch.zeros(len(tokens) // self.size, 1, dtype=torch.long)
        prompts = self.prompts.repeat_interleave(self.size, 0)
        self.rollout = Batch(prompts, tokens, tokens >= 0, torch.zeros(tokens.shape), self.size)
        self.samples: list[str] = []
        self.losses: list[LossCall] = []

    def run(self, step: Fn) -> Any:
        return step(
            policy=self.policy,
            ref_policy=self.ref_policy,
            optimizer=self.optimizer,
            prompts=self.prompts,
            sample_fn=self.sample,
            reward_fn=self.reward,
            advantage_fn=self.advantages,
            score_fn=self.score,
            loss_fn=self.loss,
            **{name: self.case[name] for name in ("group_size", "updates") if name in self.case},
        )

    def sample(self, policy: Table, prompts: Tensor, group_size: int) -> Batch:
        current = isinstance(policy, Table) and policy.logits.equal(self.policy.logits)
        source = "policy" if current else "something other than policy"
        source = "ref_policy" if policy is self.ref_policy else source
        self.samples.append(f"{group_size} responses to {len(prompts)} prompt(s) from {source}")
        return self.rollout

    def reward(self, rollout: Batch) -> Tensor:
        return self.case["rewards"][: len(rollout.tokens)].clone()

    def advantages(self, rewards: Tensor, group_size: int) -> Tensor:
        return grpo_advantages(rewards, group_size, scale_std=False)

    def score(self, model: Any = None, rollout: Any = None, *, policy: Any = None) -> Tensor:
        """The statement calls the first argument `model`, and the training loop `policy`."""
        return (policy or model).logits.log_softmax(0)[rollout.tokens]

    def loss(
        self, logp: Tensor, old_logp: Tensor, ref_logp: Tensor, advantages: Tensor, mask: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        inputs = logp, old_logp, ref_logp, advantages, mask
        attached = old_logp.requires_grad or ref_logp.requires_grad
        self.losses.append(LossCall(inputs, self.policy.logits.detach().clone(), attached))
        return grpo_loss(*inputs, beta=0.5)

    def names(self, call: LossCall) -> list[str]:
        """What each of the five arguments was, in words."""
        tokens, rewards = self.case["tokens"], self.case["rewards"]
        known = {
            "first scores": self.case["logits"].log_softmax(0)[tokens],
            "latest scores": call.logits.log_softmax(0)[tokens],
            "reference scores": self.case["ref_logits"].log_softmax(0)[tokens],
            "advantages": self.advantages(rewards, self.size),
            "rewards": rewards,
            "mask": self.rollout.mask,
        }
        seen = {name: plain(values) for name, values in known.items()}
        return [
            next((name for name in seen if same(seen[name], value, 1e-5, 1e-8)), "something else")
            for value in map(plain, call.inputs)
        ]
