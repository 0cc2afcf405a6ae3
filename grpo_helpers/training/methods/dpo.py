"""DPO as a step of the trainer. The verifier stands in for the person who ranks responses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grpo_helpers.reference.dpo import dpo_loss
from grpo_helpers.reference.loss import zero_padding
from grpo_helpers.reference.step import grpo_step
from grpo_helpers.training.batch import Batch


def pairs(rewards: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
    """The rows of the better and of the worse response, for every unequal pair within a group."""
    groups = rewards.view(-1, group_size)
    group, better, worse = (groups[:, :, None] > groups[:, None, :]).nonzero(as_tuple=True)
    return group * group_size + better, group * group_size + worse


@dataclass(frozen=True)
class Dpo:
    """Takes the place of `grpo_step`.

    As published, DPO learns from a fixed set of pairs, here the base model's. Drawing that set a
    batch at a time is the same as one pass over it. `online` draws from the policy instead.
    """

    online: bool = False
    dpo_fn: Callable[..., Tensor] = dpo_loss

    def __call__(
        self,
        policy: nn.Module,
        ref_policy: nn.Module,
        optimizer: Optimizer,
        prompts: Tensor,
        sample_fn: Callable[..., Batch],
        reward_fn: Callable[..., Tensor],
        advantage_fn: object,
        score_fn: Callable[..., Tensor],
        loss_fn: object,
        group_size: int,
        updates: int,
    ) -> dict[str, float]:
        batch = sample_fn(policy if self.online else ref_policy, prompts, group_size)
        rewards = reward_fn(batch)
        chosen, rejected = pairs(rewards, group_size)
        margins: dict[str, float] = {}

        def loss(logp: Tensor, _old: Tensor, ref_logp: Tensor, *_: Tensor) -> Any:
            now, ref = (zero_padding(x, batch.mask).sum(1) for x in (logp, ref_logp))
            for name, rows in ("chosen", chosen), ("rejected", rejected):
                margins[name] = (now[rows] - ref[rows]).mean().item()
            totals = now[chosen], now[rejected], ref[chosen], ref[rejected]
            # With no pair, the empty sum is a loss of 0 that has a gradient of 0.
            value = self.dpo_fn(*totals) if len(chosen) else totals[0].sum()
            return value, dict.fromkeys(("kl_mean", "clipfrac"), torch.zeros(()))

        known = (lambda *_: batch), (lambda *_: rewards), (lambda *_: rewards)
        row = grpo_step(
            policy, ref_policy, optimizer, prompts, *known, score_fn, loss, group_size, updates
        )
        return {"reward": row["reward"], "loss": row["loss"], **margins}
