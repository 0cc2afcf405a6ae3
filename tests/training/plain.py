"""The loop's parts with no shortcuts, for the fast ones to be held against."""

import torch
from torch import nn

from grpo_helpers.reference.step import summary, update
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.samplers import draw


class PlainTransformer(Policy):
    """A `Transformer`'s weights, run on each whole sequence with attention written out."""

    def __init__(self, fast):
        super().__init__(fast.eos_id, fast.max_length)
        self.fast = fast

    def forward(self, prompts, tokens):
        model, start = self.fast, prompts.shape[1]
        text = torch.cat([prompts.repeat_interleave(len(tokens) // len(prompts), 0), tokens], 1)
        places = torch.arange(text.shape[1], device=text.device)
        x = model.embed(text) + model.position(places)
        for block in model.blocks:
            parts = block.qkv(block.attention_norm(x)).chunk(3, -1)
            q, k, v = (part.unflatten(-1, (block.heads, -1)).transpose(1, 2) for part in parts)
            scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(places > places[:, None], -1e9)
            x = x + block.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
            x = x + block.down(nn.functional.gelu(block.up(block.mlp_norm(x))))
        return model.head(x)[:, start - 1 : -1]


@torch.no_grad()
def plain_sample(policy, prompts, group_size, temperature, mask_fn):
    """Every row is run in full for every token, whether it has ended or not."""
    prompts = prompts.repeat_interleave(group_size, 0)
    uniforms = torch.rand(len(prompts), policy.max_length, device=prompts.device)
    tokens, entropy = torch.zeros_like(uniforms, dtype=torch.long), torch.zeros_like(uniforms)
    logp = torch.zeros_like(uniforms)
    for t in range(policy.max_length):
        probs = (policy(prompts, tokens)[:, t].float() / temperature).softmax(-1)
        tokens[:, t] = draw(probs, uniforms[:, t])
        logp[:, t] = torch.distributions.Categorical(probs).log_prob(tokens[:, t])
        entropy[:, t] = torch.distributions.Categorical(probs).entropy()
    mask = mask_fn(tokens, policy.eos_id)
    used = mask.any(0)
    tokens, entropy = tokens.masked_fill(~mask, policy.eos_id), entropy * mask
    more = {"ended": (tokens == policy.eos_id).any(1), "sampler_logp": (logp * mask)[:, used]}
    return Batch(prompts, tokens[:, used], mask[:, used], entropy[:, used], group_size, **more)


def plain_step(
    policy, ref_policy, optimizer, prompts, sample, reward, advantage, score, loss_fn, **sizes
):
    """The old log-probabilities get a forward pass of their own."""
    rollout = sample(policy, prompts, sizes["group_size"])
    rewards = reward(rollout)
    advantages = advantage(rewards, sizes["group_size"])
    with torch.no_grad():
        old_logp, ref_logp = score(policy, rollout), score(ref_policy, rollout)
    for _ in range(sizes["updates"]):
        loss, stats = loss_fn(score(policy, rollout), old_logp, ref_logp, advantages, rollout.mask)
        update(optimizer, loss)
    return summary(rewards, loss, stats)
