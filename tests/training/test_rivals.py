import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.reference.gae import gae_advantages
from grpo_helpers.training.analysis.peak_memory import PeakMemory
from grpo_helpers.training.device import seeded
from grpo_helpers.training.methods.comparison import Comparison
from grpo_helpers.training.methods.dpo import Dpo, pairs
from grpo_helpers.training.methods.ppo import Ppo
from grpo_helpers.training.samplers import sample
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.tasks.abc import Abc
from grpo_helpers.training.tasks.reasoning import Reasoning
from grpo_helpers.training.trainer import train


@pytest.fixture
def policy():
    with seeded(0):
        return Abc().make_policy(torch.device("cpu"))


def test_pairs_are_every_better_and_worse_response_to_one_prompt():
    chosen, rejected = pairs(torch.tensor([1.0, 0, 0, 1, 1, 1, 0, 1, 0.5]), 3)
    found = list(zip(chosen.tolist(), rejected.tolist(), strict=True))
    assert found == [(0, 1), (0, 2), (7, 6), (7, 8), (8, 6)]


def test_dpo_leaves_the_policy_alone_when_there_is_no_pair(policy):
    class Unpaid(Abc):
        def reward(self, rollout):
            return torch.zeros(len(rollout.tokens))

    run = train(Unpaid(), Parts(step_fn=Dpo()), policy=policy, steps=2, device="cpu")
    assert_close(run.policy.state_dict(), policy.state_dict())


@pytest.mark.parametrize("online", [False, True])
def test_only_online_dpo_samples_from_the_policy(policy, online):
    asked = []

    def spy(model, *args):
        asked.append(model)
        return sample(model, *args)

    run = train(Abc(), Parts(Dpo(online), spy), policy=policy, steps=1, device="cpu")
    assert asked == [run.policy if online else run.ref_policy]


def test_ppo_pays_at_the_last_token_and_trains_a_critic_of_its_own(policy):
    seen = []

    def spy(rewards, values, mask):
        seen.append((rewards, values, mask))
        return gae_advantages(rewards, values, mask)

    ppo = Ppo(policy, spy)
    run = train(Abc(), Parts(step_fn=ppo), policy=policy, steps=2, device="cpu")
    (rewards, first_values, mask), (_, later_values, _) = seen
    last = mask.cumsum(1).eq(mask.sum(1, keepdim=True)) & mask
    assert not rewards[~last].any()
    assert rewards[last].mean() == pytest.approx(run["reward"][0])
    assert not first_values.any() and later_values.any()
    assert not ppo.critic.embed.weight.equal(policy.embed.weight)


def test_an_unknown_method_is_refused_with_the_known_ones(policy):
    with pytest.raises(ValueError, match="GRPO, RLOO, PPO, DPO"):
        Comparison(Reasoning()).run("A2C", policy)


def test_peak_memory_counts_each_storage_once_and_while_it_lives():
    earlier = torch.zeros(10_000)
    with PeakMemory() as memory:
        kept = torch.zeros(1000)
        view = kept.add_(1).view(10, 100)
        earlier.add_(1)
        for _ in range(3):
            torch.zeros(500)
        assert memory.held == view.nbytes
    assert memory.peak == 4 * 1500
