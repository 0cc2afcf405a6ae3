"""The gradient that a loss gives a `Rambler`: exactly, over every group, or from samples."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.func import functional_call

from grpo_helpers.reference.tokens import completion_mask, token_logprobs
from grpo_helpers.training.device import seeded
from grpo_helpers.training.samplers import sample
from grpo_helpers.training.tasks.rambling import EOS, FILLER, RIGHT, WRONG, Rambler

GroupLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""logp [G, L], rewards [G], mask [G, L] -> the loss of one group."""


class Enumeration:
    """Every response of a short `Rambler`. A gradient is [3], for its logits, and points uphill."""

    def __init__(self, policy: Rambler, group_size: int = 4) -> None:
        self.policy, self.group_size = policy, group_size
        rest = policy.max_length - 1
        self.tokens = torch.tensor(
            [
                [answer] + [FILLER] * fillers + [EOS] * (rest - fillers)
                for answer in (RIGHT, WRONG)
                for fillers in range(rest + 1)
            ]
        )
        self.mask = completion_mask(self.tokens, EOS)
        self.rewards = (self.tokens[:, 0] == RIGHT).double()
        logits = policy.logits.detach().double()
        self.logp = self.scores(logits)  # [responses, L]
        self.slopes = torch.autograd.functional.jacobian(self.scores, logits)  # [responses, L, 3]
        self.probabilities = (self.logp * self.mask).sum(1).exp()

    def scores(self, logits: Tensor) -> Tensor:
        prompts = torch.zeros_like(self.tokens[:, :1])
        table = functional_call(self.policy, {"logits": logits}, (prompts, self.tokens))
        return token_logprobs(table, self.tokens)

    def reward_gradient(self) -> Tensor:
        """The gradient of the expected reward, which every loss is meant to estimate."""
        scores = (self.slopes * self.mask[..., None]).sum(1)
        return (self.probabilities * self.rewards) @ scores

    def expected_gradient(self, loss_fn: GroupLoss) -> Tensor:
        """The mean over every possible group, each weighted by its probability."""
        groups = list(combinations_with_replacement(range(len(self.tokens)), self.group_size))
        orders = torch.tensor([_orderings(group) for group in groups])
        chances = orders * self.probabilities[torch.tensor(groups)].prod(1)
        return chances @ self.gradients(loss_fn, torch.tensor(groups))

    def sampled_gradients(self, loss_fn: GroupLoss, groups: int, seed: int = 0) -> Tensor:
        """The gradient [groups, 3] of each of so many groups from the training loop's sampler."""
        with seeded(seed):
            drawn = sample(self.policy, torch.zeros(groups, 1, dtype=torch.long), self.group_size)
        rows = drawn.tokens[:, 0] * self.policy.max_length + (drawn.tokens == FILLER).sum(1)
        # Most groups come up many times, and the loss need see each only once.
        distinct, which = rows.view(groups, -1).sort(1).values.unique(dim=0, return_inverse=True)
        return self.gradients(loss_fn, distinct)[which]

    @torch.enable_grad()
    def gradients(self, loss_fn: GroupLoss, groups: Tensor) -> Tensor:
        """groups [count, G] of row numbers -> [count, 3], by autograd and the chain rule."""
        logp = self.logp[groups].requires_grad_()
        losses = map(loss_fn, logp, self.rewards[groups], self.mask[groups])
        (weights,) = torch.autograd.grad(-torch.stack(list(losses)).sum(), logp)
        return torch.einsum("cgl,cglp->cp", weights, self.slopes[groups])


def _orderings(group: tuple[int, ...]) -> int:
    return math.factorial(len(group)) // math.prod(map(math.factorial, Counter(group).values()))
