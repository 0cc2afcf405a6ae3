"""PPO as a step of the trainer: GRPO's loss, with advantages from a learned critic."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grpo_helpers.reference.gae import gae_advantages
from grpo_helpers.reference.step import Loss, grpo_step, update
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.transformer import Transformer

CRITIC_LR = 1e-3


class Ppo:
    """Takes the place of `grpo_step` for one run. It keeps the critic, and trains it too."""

    def __init__(self, base: Transformer, gae_fn: Callable[..., Tensor] = gae_advantages) -> None:
        self.gae_fn = gae_fn
        self.critic = with_value_head(base)
        self.optimizer = torch.optim.Adam(self.critic.parameters(), lr=CRITIC_LR, fused=True)

    def values(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        """The reward [N, L] that the critic expects just before each token is written."""
        return self.critic(prompts, tokens)[..., 0]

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
        loss_fn: Loss,
        group_size: int,
        updates: int,
    ) -> dict[str, float]:
        batch = sample_fn(policy, prompts, group_size)
        rewards, valid = reward_fn(batch), batch.mask.bool()
        advantages, value_loss = self.update_critic(prompts, batch, rewards)

        def loss(logp: Tensor, old_logp: Tensor, ref_logp: Tensor, *_: Tensor) -> Any:
            """Each token has its own advantage, so the loss is given each as a row of its own."""
            *scores, mask = (x[valid][:, None] for x in (logp, old_logp, ref_logp, valid))
            return loss_fn(*scores, advantages, mask)

        known = (lambda *_: batch), (lambda *_: rewards), (lambda *_: advantages)
        row = grpo_step(
            policy, ref_policy, optimizer, prompts, *known, score_fn, loss, group_size, updates
        )
        return {**row, "value_loss": value_loss}

    def update_critic(
        self, prompts: Tensor, rollout: Batch, rewards: Tensor
    ) -> tuple[Tensor, float]:
        """The valid tokens' advantages, standardised over the batch. Then the critic learns."""
        values, valid = self.values(prompts, rollout.tokens), rollout.mask.bool()
        by_token = torch.zeros_like(values).scatter(
            1, valid.sum(1, keepdim=True) - 1, rewards[:, None]
        )
        advantages = self.gae_fn(by_token, values.detach(), valid)[valid]
        targets = advantages + values.detach()[valid]
        value_loss = (values[valid] - targets).square().mean()
        update(self.optimizer, value_loss)
        return (advantages - advantages.mean()) / (advantages.std() + 1e-4), value_loss.item()


def with_value_head(base: Transformer) -> Transformer:
    """A copy of the model that gives one number at each position, 0 to begin with."""
    critic, weight = copy.deepcopy(base), base.embed.weight
    head = nn.utils.skip_init(nn.Linear, weight.shape[1], 1, device=weight.device)
    for part in head.parameters():
        nn.init.zeros_(part)
    critic.head[-1] = head
    return critic.requires_grad_()
