"""The task of lesson 07: R1-Zero in miniature. Only the final answer is paid."""

from dataclasses import dataclass

import torch
from torch import Tensor

from grpo_helpers.training.batch import Batch
from grpo_helpers.training.device import pick_device, seeded
from grpo_helpers.training.policies.transformer import Transformer
from grpo_helpers.training.settings import Settings
from grpo_helpers.training.task import Task
from grpo_helpers.training.tasks import digit_sums
from grpo_helpers.training.tasks.warm_start import warm_start


def rise_and_fall(done: float) -> float:
    """The learning rate climbs for the first tenth of a run, then falls to nothing."""
    return min(0.1 + 9 * done, (1 - done) / 0.9)


@dataclass(frozen=True)
class Preset:
    digits: int
    width: int
    layers: int
    warm_lr: float
    warm_limit: int
    settings: Settings


def _settings(steps: int, prompts: int, group_size: int, lr: float) -> Settings:
    return Settings(
        steps, prompts, group_size, updates=1, lr=lr, max_grad_norm=1.0, schedule=rise_and_fall
    )


PRESETS = {
    "small": Preset(5, 64, 2, 5e-3, 400, _settings(100, 16, 8, lr=1e-3)),
    "large": Preset(12, 128, 3, 2e-3, 2000, _settings(100, 32, 16, lr=5e-4)),
}


class Reasoning(Task):
    """`working` is how often the base model, which a run starts from, shows its working."""

    name = "reasoning"
    symbols = digit_sums.SYMBOLS

    def __init__(self, preset: str = "small", working: float = 0.1) -> None:
        if preset not in PRESETS:
            raise ValueError(f"preset must be {' or '.join(map(repr, PRESETS))}, not {preset!r}")
        if not 0 <= working <= 1:
            raise ValueError(f"working is a share, from 0 to 1, not {working!r}")
        self.preset, self.working = PRESETS[preset], working
        self.settings = self.preset.settings

    def base_model(self, seed: int = 0, device: str | torch.device = "auto") -> Transformer:
        """The warm-started policy that `train` would make from this seed."""
        device = pick_device(device)
        with seeded(seed, device):
            return self.make_policy(device)

    @torch.enable_grad()
    def make_policy(self, device: torch.device) -> Transformer:
        size = self.preset
        policy = Transformer(
            len(self.symbols), digit_sums.EOS, size.digits, size.digits + 5, size.width, size.layers
        ).to(device)
        warm_start(policy, size.digits, self.working, size.warm_lr, size.warm_limit)
        return policy

    def prompts(self, count: int, device: torch.device) -> Tensor:
        return digit_sums.questions(count, self.preset.digits).to(device)

    def held_out(self, count: int, device: torch.device) -> Tensor:
        return digit_sums.questions(count, self.preset.digits, held_out=True).to(device)

    def reward(self, rollout: Batch) -> Tensor:
        return digit_sums.is_right(rollout.prompts, rollout.tokens).float()

    def metrics(self, rollout: Batch, rewards: Tensor) -> dict[str, float]:
        return {"working": digit_sums.shows_working(rollout.tokens).float().mean().item()}
