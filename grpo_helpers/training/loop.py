"""The one training loop. It binds a run's parts together, watches them and keeps the record."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.activity import counted, interruptible
from grpo_helpers.reference.loss import token_mean, zero_padding
from grpo_helpers.training.device import pick_device, seeded
from grpo_helpers.training.guard import Guard
from grpo_helpers.training.policy import Policy
from grpo_helpers.training.resampling import resampled
from grpo_helpers.training.run import Run
from grpo_helpers.training.sampling import Rollout, score
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.task import Task
from grpo_helpers.training.variants import variant_settings


def train(
    task: Task,
    parts: Parts | None = None,
    *,
    variant: str = "grpo",
    seed: int = 0,
    device: str | torch.device = "auto",
    policy: Policy | None = None,
    on_step: Callable[[Run], None] | None = None,
    **settings: Any,
) -> Run:
    """Train a fresh policy, or a copy of `policy`.

    `variant` overrides the task's `Settings`, and further keywords override both.
    Raises `TrainingDiverged` at the first NaN or infinity.
    """
    chosen = replace(task.settings, **variant_settings(variant) | settings)
    device = pick_device(device)
    with seeded(seed, device), torch.enable_grad():
        policy = task.make_policy(device) if policy is None else copy.deepcopy(policy).to(device)
        run = Run(task, chosen, policy, copy.deepcopy(policy).requires_grad_(False))
        trainer = Trainer(run, parts or Parts(), device)
        with interruptible(run, on_step):
            for _ in counted(range(chosen.steps), "step"):
                run.metrics.append(trainer.step())
                if on_step:
                    on_step(run)
    return run


class Trainer:
    """Hands `step_fn` the other parts, with the run's settings filled in and a guard on each."""

    def __init__(self, run: Run, parts: Parts, device: torch.device) -> None:
        self.run, self.parts, self.device = run, parts, device
        self.settings = run.settings
        self.loss_options = run.settings.loss_options(run.policy.max_length)
        self.guard = Guard(run.metrics)
        self.samples = 0
        self.weights = [weight for weight in run.policy.parameters() if weight.requires_grad]
        kind = torch.optim.Adam if self.settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.weights, lr=self.settings.lr, fused=True)
        self.optimizer.register_step_pre_hook(self.before_update)

    def step(self) -> dict[str, float]:
        run, settings = self.run, self.settings
        if settings.schedule:
            done = len(run.metrics) / settings.steps
            self.optimizer.param_groups[0]["lr"] = settings.lr * settings.schedule(done)
        prompts = run.task.prompts(settings.prompts, self.device)
        reported = self.parts.step_fn(
            *(run.policy, run.ref_policy, self.optimizer, prompts),
            *(self.sample, self.reward, self.advantages, self.score, self.loss),
            group_size=settings.group_size,
            updates=settings.updates,
        )
        self.guard.verify()
        return self.record(reported)

    def record(self, reported: dict[str, float]) -> dict[str, float]:
        """A row of metrics. Filtering would bias them, so the step's first draw speaks for it."""
        rollout, rewards = self.first
        informative = self.parts.informative_fn(self.rewards, rollout.group_size)
        return {
            "step": len(self.run.metrics) + 1,
            "reward": rewards.mean().item(),
            "length": rollout.lengths.float().mean().item(),
            **{name: value for name, value in reported.items() if name != "reward"},
            "entropy": token_mean(rollout.entropy, rollout.mask).item(),
            "grad_norm": self.grad_norm.item(),
            "no_signal": 1 - informative.float().mean().item(),
            "samples": self.samples,
            **self.run.task.metrics(rollout, rewards),
        }

    def sample(self, policy: Policy, prompts: Tensor, group_size: int) -> Rollout:
        """Dynamic sampling must see the rewards, so they are made here and kept for `reward`."""

        def fresh(count: int) -> tuple[Rollout, Tensor]:
            return self.draw(policy, self.run.task.prompts(count, self.device), group_size)

        self.first = self.draw(policy, prompts, group_size)
        self.rollout, self.rewards = resampled(
            *self.first, fresh, self.parts.informative_fn, self.settings.resample, policy.eos_id
        )
        return self.rollout

    def draw(self, policy: Policy, prompts: Tensor, group_size: int) -> tuple[Rollout, Tensor]:
        rollout = self.parts.sample_fn(
            policy, prompts, group_size, self.settings.temperature, self.parts.mask_fn
        )
        self.samples += len(rollout.tokens)
        self.guard.watch("policy's probabilities", rollout.entropy)
        return rollout, self.guard.watch("rewards", self.run.task.reward(rollout))

    def reward(self, rollout: Rollout) -> Tensor:
        rewards = self.rewards if rollout is self.rollout else self.run.task.reward(rollout)
        if not self.settings.overlong:
            return rewards
        limit = self.run.policy.max_length
        buffer = max(1, round(self.settings.overlong * limit))
        penalty = self.parts.overlong_fn(rollout.lengths, limit, buffer)
        return self.guard.watch("rewards", rewards + penalty)

    def advantages(self, rewards: Tensor, group_size: int) -> Tensor:
        options = {} if self.settings.scale_std else {"scale_std": False}
        advantages = self.parts.advantage_fn(rewards, group_size, **options)
        return self.guard.watch("advantages", advantages)

    def score(self, policy: Policy, rollout: Rollout) -> Tensor:
        logp = score(policy, rollout, self.settings.temperature, self.parts.logprob_fn)
        self.guard.watch("log-probabilities", zero_padding(logp.detach(), rollout.mask))
        return logp

    def loss(self, *args: Tensor, **named: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss, stats = self.parts.loss_fn(*args, **named, **self.loss_options)
        self.guard.watch("KL estimate", stats["kl_mean"])
        return self.guard.watch("loss", loss), stats

    def before_update(self, *_: object) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients).to(self.device)
        self.grad_norm = self.guard.watch("gradient", norm)
        self.guard.verify()
        if self.settings.max_grad_norm < math.inf:
            torch.nn.utils.clip_grads_with_norm_(self.weights, self.settings.max_grad_norm, norm)
