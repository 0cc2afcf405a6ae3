"""Lesson 07's stand-in for pretraining: imitating a teacher who seldom shows the working."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from grpo_helpers.activity import doing
from grpo_helpers.reference.step import update
from grpo_helpers.reference.tokens import completion_mask, token_logprobs
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.tasks import digit_sums

BATCH = 64
WORKED_ROWS = 48
SKILL = 0.85
"""The warm start ends once a working with a right first sum is finished rightly this often."""


@doing("warm start")
def warm_start(policy: Policy, digits: int, working: float, lr: float, limit: int) -> None:
    """Teach `policy` to show its working in the share `working` of its responses.

    Worked examples fill most of each batch, since they have the most to teach. The first token,
    which chooses between the styles, is reweighted to the teacher's true mix: the loss has the
    same minimum and reaches it sooner. With `working` 0 there is no worked example at all.
    """
    device = next(policy.parameters()).device
    optimizer = torch.optim.Adam(policy.parameters(), lr=lr, betas=(0.9, 0.98), fused=True)
    rows, skill = WORKED_ROWS if working else 0, 0.0
    for _ in range(limit):
        prompts = digit_sums.questions(BATCH, digits).to(device)
        tokens, weights = examples(prompts, rows, working)
        logp = token_logprobs(policy(prompts, tokens), tokens)
        update(optimizer, -(weights * logp).sum() / BATCH)
        if rows:
            skill = 0.7 * skill + 0.3 * logp[:rows, 1:].sum(1).exp().mean().item()
        if skill >= SKILL:
            return


def examples(prompts: Tensor, rows: int, working: float) -> tuple[Tensor, Tensor]:
    """Responses, of which the first `rows` are worked, and each token's weight in the loss."""
    tokens = digit_sums.direct(prompts[rows:])
    if rows:
        padded = pad(tokens, (0, prompts.shape[1]), value=digit_sums.EOS)
        tokens = torch.cat([digit_sums.worked(prompts[:rows]), padded])
    weights = completion_mask(tokens, digit_sums.EOS).float()
    weights[:rows, 0] = working * len(prompts) / max(rows, 1)
    weights[rows:, 0] = (1 - working) * len(prompts) / (len(prompts) - rows)
    return tokens, weights
