"""Generalised advantage estimation: how PPO turns a critic's values into advantages."""

import torch
from torch import Tensor

from grpo_helpers.reference.loss import zero_padding


def gae_advantages(
    rewards: Tensor, values: Tensor, mask: Tensor, gamma: float = 1.0, lam: float = 0.95
) -> Tensor:
    """rewards, values and mask [N, L] -> advantages [N, L]. Masked positions are stepped over."""
    rewards, values = constants(rewards, values)
    valid = valid_tokens(mask)
    advantages = torch.zeros_like(values)
    next_value, later = final_value(values, valid), values.new_zeros(len(values))
    for t in positions(values.shape[1]):
        delta = td_error(rewards[:, t], values[:, t], next_value, gamma)
        advantages[:, t] = accumulated(delta, later, gamma, lam)
        next_value = carried_value(values[:, t], next_value, valid[:, t])
        later = carried_advantage(advantages[:, t], later, valid[:, t])
    return finished(advantages, values, valid)


def constants(rewards: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    return rewards.detach(), values.detach()


def valid_tokens(mask: Tensor) -> Tensor:
    return mask.bool()


def final_value(values: Tensor, valid: Tensor) -> Tensor:
    """Once a response has ended there is nothing more to earn."""
    return values.new_zeros(len(values))


def positions(length: int) -> range:
    return range(length - 1, -1, -1)


def td_error(reward: Tensor, value: Tensor, next_value: Tensor, gamma: float) -> Tensor:
    return reward + gamma * next_value - value


def accumulated(delta: Tensor, later: Tensor, gamma: float, lam: float) -> Tensor:
    return delta + gamma * lam * later


def carried_value(here: Tensor, from_later: Tensor, valid: Tensor) -> Tensor:
    return carried(here, from_later, valid)


def carried_advantage(here: Tensor, from_later: Tensor, valid: Tensor) -> Tensor:
    return carried(here, from_later, valid)


def carried(here: Tensor, from_later: Tensor, valid: Tensor) -> Tensor:
    """What the token before sees: this position's number, unless it is masked."""
    return torch.where(valid, here, from_later)


def finished(advantages: Tensor, values: Tensor, valid: Tensor) -> Tensor:
    return zero_padding(advantages, valid)
