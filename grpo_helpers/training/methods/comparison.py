"""GRPO and its rivals on the reasoning task, from one base model and on one budget of samples."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from grpo_helpers.activity import doing
from grpo_helpers.reference.advantages import rloo_advantages
from grpo_helpers.reference.dpo import dpo_loss
from grpo_helpers.reference.gae import gae_advantages
from grpo_helpers.training.analysis.peak_memory import PeakMemory
from grpo_helpers.training.methods.dpo import Dpo
from grpo_helpers.training.methods.ppo import Ppo
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.run import Run
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.tasks.reasoning import Reasoning
from grpo_helpers.training.tasks.reasoning_exam import examine
from grpo_helpers.training.trainer import train

STEPS, EXAMINE_EVERY = 50, 10
LEARNING_RATES = {"GRPO": 1e-3, "RLOO": 2e-3, "PPO": 2e-3, "DPO": 5e-4, "online DPO": 2e-3}
"""Each method's best on the small preset, from `benchmarks/methods.py --tune`."""


@dataclass(frozen=True)
class Result:
    run: Run
    parts: Parts
    curve: dict[int, float]
    """Held-out accuracy by the number of responses sampled so far."""
    length: float
    seconds: float
    """Of training alone."""

    @property
    def accuracy(self) -> float:
        return self.curve[max(self.curve)]


@dataclass(frozen=True)
class Comparison:
    task: Reasoning
    parts: Parts = Parts()
    rloo_fn: Callable[..., Tensor] = rloo_advantages
    gae_fn: Callable[..., Tensor] = gae_advantages
    dpo_fn: Callable[..., Tensor] = dpo_loss
    clock: Callable[[], float] = time.perf_counter

    def parts_for(self, method: str, base: Transformer) -> Parts:
        """GRPO's parts, with the one that makes the method different replaced."""
        match method:
            case "GRPO":
                return self.parts
            case "RLOO":
                return replace(self.parts, advantage_fn=self.rloo_fn)
            case "PPO":
                return replace(self.parts, step_fn=Ppo(base, self.gae_fn))
            case "DPO" | "online DPO":
                return replace(self.parts, step_fn=Dpo(method != "DPO", self.dpo_fn))
        raise ValueError(f"Unknown method {method!r}. Use one of: {', '.join(LEARNING_RATES)}.")

    def run(self, method: str, base: Transformer, seed: int = 0, **settings: Any) -> Result:
        """Train a copy of `base` on its own device. Keywords override the task's `Settings`."""
        parts = self.parts_for(method, base)
        curve, examining = {0: self.accuracy(base)}, 0.0

        def on_step(run: Run) -> None:
            nonlocal examining
            if len(run.metrics) % EXAMINE_EVERY == 0 or len(run.metrics) == run.settings.steps:
                began = self.clock()
                curve[int(run.metrics[-1]["samples"])] = self.accuracy(run.policy)
                examining += self.clock() - began

        settings = {"steps": STEPS, "lr": LEARNING_RATES[method], **settings}
        began = self.clock()
        with doing(f"{method}, seed {seed}"):
            run = self.train(parts, base, seed=seed, on_step=on_step, **settings)
        seconds = self.clock() - began - examining
        length = examine(self.task, run.policy).summary()["length"]
        return Result(run, parts, curve, length, seconds)

    def megabytes(self, method: str, base: Transformer) -> float:
        """The peak of all tensors over a few steps. Counting is slow, so it has its own run."""
        with doing(f"the memory of {method}"), PeakMemory() as memory:
            self.train(self.parts_for(method, base), base, steps=3, lr=LEARNING_RATES[method])
        return memory.peak / 1e6

    def train(self, parts: Parts, base: Transformer, **options: Any) -> Run:
        return train(self.task, parts, policy=base, device=base.embed.weight.device, **options)

    def accuracy(self, policy: Policy) -> float:
        return float(examine(self.task, policy).right.mean())
