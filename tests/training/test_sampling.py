import math

import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.training.device import seeded
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.samplers import draw, sample, score


class Fixed(Policy):
    """The same distribution at every position. The last token is EOS."""

    def __init__(self, probs, max_length):
        super().__init__(len(probs) - 1, max_length)
        self.logits = torch.nn.Parameter(torch.tensor(probs).log())

    def forward(self, prompts, tokens):
        return self.logits.expand(*tokens.shape, -1)


def test_draw_follows_the_probabilities_and_never_picks_an_impossible_token():
    uniforms = torch.cat([torch.arange(1023) / 1024, torch.tensor([1 - 2**-24])])
    probs = torch.tensor([0, 0.5, 0, 0.375, 0.125, 0]).expand(len(uniforms), -1)
    assert draw(probs, uniforms).bincount(minlength=6).tolist() == [0, 512, 0, 384, 128, 0]


def test_sampler_and_scorer_agree_about_temperature():
    policy, sharpened = Fixed([0.8, 0.2], 1), torch.tensor([16 / 17, 1 / 17])
    with seeded(0):
        rollout = sample(policy, torch.zeros(1, 1, dtype=torch.long), 4000, temperature=0.5)
    assert rollout.tokens.float().mean() == pytest.approx(1 / 17, abs=0.015)
    assert_close(score(policy, rollout, 0.5).exp(), sharpened[rollout.tokens])


def test_a_rollout_keeps_groups_together_and_pads_with_eos():
    with seeded(0):
        rollout = sample(Fixed([0.5, 0.5], 30), torch.tensor([[7], [8]]), 3)
    assert rollout.prompts[:, 0].tolist() == [7, 7, 7, 8, 8, 8]
    assert rollout.tokens.shape[1] == rollout.lengths.max() > rollout.lengths.min()
    assert (rollout.tokens[~rollout.mask] == 1).all()
    assert_close(rollout.entropy, rollout.mask * math.log(2))


@pytest.mark.parametrize("probs, length", [([1.0, 0.0], 4), ([0.0, 1.0], 1)])
def test_a_response_stops_at_eos_or_at_the_limit(probs, length):
    rollout = sample(Fixed(probs, 4), torch.zeros(1, 1, dtype=torch.long), 2)
    assert rollout.tokens.shape == (2, length)
    assert rollout.mask.all()
