"""GRPO on a real model: rollout, rewards, advantages, and updates made in micro-batches."""

import time
from collections.abc import Callable
from functools import partial
from heapq import nlargest
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.activity import counted, interruptible
from grpo_helpers.reference.batches import micro_batches
from grpo_helpers.reference.loss import token_mean
from grpo_helpers.training.device import seeded
from grpo_helpers.training.guard import Guard
from grpo_helpers.training.llm import checkpoint
from grpo_helpers.training.llm.errors import memory_advice
from grpo_helpers.training.llm.evaluation import succeeds
from grpo_helpers.training.llm.fingerprint import PYTHON, fingerprint
from grpo_helpers.training.llm.model import Llm
from grpo_helpers.training.llm.problems import Problems
from grpo_helpers.training.llm.rollouts import REFERENCE, LlmRollout, require_room, sample, score
from grpo_helpers.training.llm.settings import LlmParts, LlmSettings

SAVE_EVERY = 30.0  # seconds
WHILE_SAMPLING = "while sampling. Lower prompts or max_new_tokens, or choose a smaller model."
WHILE_UPDATING = (
    "during an update. Halve micro_batch_size, which leaves the gradient as it is; if that is "
    "already 1, lower max_new_tokens or lora_layers."
)
WARNINGS = {
    "truncated": (0.5, "most responses were cut off before they ended. Raise max_new_tokens."),
    "no_signal": (
        0.9,
        "nearly every group's rewards were all equal, which teaches nothing. If they were low, "
        "show an example in the prompt or use a stronger model; if high, use harder prompts.",
    ),
}


class LlmTrainer:
    """Trains the adapter of `llm` in place. With a `folder` it saves there, and resumes.

    A folder that holds a different run is refused. With `new_if_changed` it is passed over, for
    the first of `folder-2`, `folder-3` and so on that is empty or holds this run.
    """

    def __init__(
        self,
        llm: Llm,
        problems: Problems,
        settings: LlmSettings,
        parts: LlmParts = REFERENCE,
        seed: int = 0,
        folder: str | Path | None = None,
        new_if_changed: bool = False,
    ) -> None:
        self.llm, self.problems, self.settings, self.parts = llm, problems, settings, parts
        self.seed, self.folder = seed, Path(folder) if folder else None
        # Better now than hours into the run, when a long prompt's turn comes.
        longest = nlargest(16, [*problems.train, *problems.held_out], lambda p: len(p.prompt))
        width = max(map(len, llm.encode([*map(problems.chat, longest)])))
        require_room(llm, width, settings.max_new_tokens)
        self.identity = checkpoint.identity(settings, problems, seed)
        self.functions = fingerprint(vars(parts))
        self.new_if_changed, self.notices = new_if_changed, list[str]()
        self.metrics: list[dict[str, float]] = []
        self.guard = Guard(self.metrics)
        self.weights = llm.adapter_weights()
        kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.weights.values(), lr=settings.lr)
        # Small gradients vanish in float16 unless the loss is scaled up first.
        half = llm.model.dtype == torch.float16
        self.scaler = torch.amp.GradScaler(llm.device.type, init_scale=1024, enabled=half)
        self.resume()

    def train(self, on_step: Callable[["LlmTrainer"], None] | None = None) -> None:
        """Make the steps that remain. `on_step` is called after each, and once on resuming.

        Raises `TrainingDiverged` at the first NaN or infinity.
        """
        saved, done = time.monotonic(), len(self.metrics)
        if self.folder:
            print(*self.notices, self.status(), sep="\n", flush=True)
        if done and on_step:
            on_step(self)
        with interruptible(self, on_step):
            for _ in counted(range(done, self.settings.steps), "step", done):
                self.metrics.append(self.step())
                if len(self.metrics) == 1 or time.monotonic() - saved >= SAVE_EVERY:
                    self.save()
                    saved = time.monotonic()
                if on_step:
                    on_step(self)
        self.save()

    def status(self) -> str:
        """Whether `train` would start, resume or find nothing left to do, and in which folder."""
        done, steps = len(self.metrics), self.settings.steps
        if done >= steps:
            return f"Finished already: {self.folder} holds all {done} steps, so none is made now."
        if done:
            return f"Resuming after step {done} of {steps}, in {self.folder}"
        return f"Starting a run of {steps} steps, in {self.folder}"

    def step(self) -> dict[str, float]:
        settings, done = self.settings, len(self.metrics)
        if settings.schedule:
            factor = settings.schedule(done / settings.steps)
            self.optimizer.param_groups[0]["lr"] = settings.lr * factor
        batch = self.problems.batch(done, settings.prompts, self.seed)
        # Each step has a seed of its own, so a resumed run draws what an unbroken one would.
        with seeded(hash((self.seed, done)), self.llm.device), memory_advice(WHILE_SAMPLING):
            rollout = sample(self.llm, [*map(self.problems.chat, batch)], settings, self.parts)
        self.guard.watch("policy's probabilities", rollout.entropy)
        answers = [problem.answer for problem in batch for _ in range(settings.group_size)]
        paid = [*map(self.parts.reward_fn, rollout.texts, answers)]
        rewards = torch.tensor(paid, dtype=torch.float32, device=self.llm.device)
        self.guard.watch("rewards", rewards)
        advantages = self.parts.advantage_fn(rewards, settings.group_size, settings.scale_std)
        self.guard.watch("advantages", advantages)
        with memory_advice(WHILE_UPDATING):
            learnt = self.learn(rollout, advantages)
        groups = rewards.view(-1, settings.group_size)
        return {
            "step": done + 1,
            "reward": rewards.mean().item(),
            "length": rollout.mask.sum(1).float().mean().item(),
            **learnt,
            "entropy": token_mean(rollout.entropy, rollout.mask).item(),
            "success": sum(map(succeeds, rollout.texts, answers)) / len(answers),
            "truncated": 1 - rollout.ended.float().mean().item(),
            "no_signal": (groups == groups[:, :1]).all(1).float().mean().item(),
        }

    @torch.enable_grad()
    def learn(self, rollout: LlmRollout, advantages: Tensor) -> dict[str, float]:
        """The updates of one rollout. Returns the statistics of the last."""
        settings, mask = self.settings, rollout.mask
        scores = partial(score, self.llm, rollout, settings.temperature, self.parts)
        with torch.no_grad(), self.llm.model.disable_adapter():
            pieces = micro_batches(len(mask), settings.micro_batch_size)
            ref_logp = torch.cat([scores(rows) for rows in pieces])
        old_logp, lengths = torch.zeros_like(ref_logp), mask.sum(1).cpu()
        counts = lengths if settings.aggregation == "dapo" else torch.ones_like(lengths)

        def loss_of(rows: slice, first: bool, totals: Tensor) -> Tensor:
            logp = scores(rows)
            if first:  # the policy is still the one that sampled, which saves a pass
                old_logp[rows] = logp.detach()
            loss, stats = self.parts.loss_fn(
                *(logp, old_logp[rows], ref_logp[rows], advantages[rows], mask[rows]),
                **settings.loss_options(settings.max_new_tokens),
            )
            totals += torch.stack([stats["kl_mean"], stats["clipfrac"]]) * mask[rows].sum()
            self.guard.watch("KL estimate", stats["kl_mean"])
            return self.scaler.scale(self.guard.watch("loss", loss))

        for update in range(settings.updates):
            self.optimizer.zero_grad()
            totals = ref_logp.new_zeros(2)
            scaled = self.parts.accumulate_fn(
                partial(loss_of, first=update == 0, totals=totals),
                counts,
                settings.micro_batch_size,
            )
            loss, grad_norm = scaled / self.scaler.get_scale(), self.apply_gradient()
        kl, clipfrac = (totals / mask.sum()).tolist()
        return {"loss": loss, "kl": kl, "clipfrac": clipfrac, "grad_norm": grad_norm}

    def apply_gradient(self) -> float:
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), self.settings.max_grad_norm)
        # An overflow in float16 is routine: the scaler skips that update and lowers its scale.
        if self.scaler.get_scale() <= 1:
            self.guard.watch("gradient", norm)
        self.guard.verify()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return norm.item()

    def warnings(self) -> list[str]:
        """Signs in the latest steps that the run is not learning what was meant."""
        latest = self.metrics[-10:]
        return [
            warning
            for metric, (limit, warning) in WARNINGS.items()
            if sum(row[metric] for row in latest) > limit * len(latest)
        ]

    def save(self) -> None:
        if self.folder is None:
            return
        # What changes while the run goes on, such as a cache or a counter, is not part of it.
        self.functions = dict(self.functions.items() & fingerprint(vars(self.parts)).items())
        state = {
            "identity": self.identity,
            "functions": {PYTHON: self.functions},
            "metrics": self.metrics,
            "adapter": {name: weight.detach() for name, weight in self.weights.items()},
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }
        checkpoint.save(self.folder, state, self.llm.model)

    def saved_state(self, folder: Path) -> dict[str, Any] | None:
        """The checkpoint of this run, if there is one. Sets `folder` to where the run belongs."""
        self.folder, numbers = folder, count(2)
        while True:
            try:
                return checkpoint.restore(self.folder, self.identity, self.functions)
            except checkpoint.DifferentRun as other:
                if not self.new_if_changed:
                    raise
                self.notices = [
                    f"{self.folder} holds a different run ({other.changes}). It is kept."
                ]
                self.folder = Path(f"{folder}-{next(numbers)}")

    def resume(self) -> None:
        state = self.saved_state(self.folder) if self.folder else None
        if state is None:
            return
        if (functions := checkpoint.saved_functions(state)) is not None:
            self.functions = functions
        else:
            self.notices.append(
                "This checkpoint is from an earlier release or another Python, so it cannot tell "
                "whether your functions have changed. If they have, choose another folder."
            )
        self.metrics += state["metrics"]
        self.llm.model.load_state_dict(state["adapter"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
