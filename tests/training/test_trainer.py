"""What the one trainer does for every policy."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.reference.advantages import grpo_advantages, rloo_advantages
from grpo_helpers.reference.step import grpo_step
from grpo_helpers.training.device import seeded
from grpo_helpers.training.evaluation import by_prompt, estimate, evaluate
from grpo_helpers.training.objectives import VARIANTS
from grpo_helpers.training.policies.base import Policy
from grpo_helpers.training.settings import Parts, Settings
from grpo_helpers.training.task import Task
from grpo_helpers.training.tasks.abc import Abc
from grpo_helpers.training.tasks.bandits import Bandit
from grpo_helpers.training.trainer import train

SHORT = {"steps": 3, "device": "cpu", "optimizer": "sgd", "lr": 0.5}
OWN_STEP = Parts(step_fn=lambda *parts, **sizes: grpo_step(*parts, **sizes))


def assert_same_run(one, other):
    assert_close(one.metrics, other.metrics, rtol=1e-3, atol=1e-5)
    assert_close(one.policy.state_dict(), other.policy.state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_micro_batches_through_groups_make_the_updates_of_the_graded_step(variant):
    pieces = train(Abc(), variant=variant, micro_batch_size=11, **SHORT)
    assert_same_run(pieces, train(Abc(), OWN_STEP, variant=variant, **SHORT))


@pytest.mark.parametrize("parts", [Parts(), OWN_STEP], ids=["the trainer's step", "a learner's"])
def test_a_missing_reward_gets_no_advantage_and_leaves_its_group(parts):
    rewards = torch.tensor(
        [1, torch.nan, 0, 0, *[torch.nan] * 3, 5, *[torch.nan] * 4, 2, 2, torch.nan, 2]
    )

    class Patchy(Abc):
        def reward(self, rollout):
            return rewards

    run = train(Patchy(), parts, prompts=4, group_size=4, **SHORT)
    first, _, third = grpo_advantages(torch.tensor([1.0, 0, 0]), 3).tolist()
    assert run.batch.advantages.tolist() == [first, 0, third, third] + [0] * 12
    row = run.metrics[0]
    assert (row["unscored"], row["no_signal"], row["reward"]) == (
        9 / 16,
        0.75,
        pytest.approx(12 / 7),
    )


@pytest.mark.parametrize("keyword", ["model", "policy"])
def test_a_step_may_use_the_statements_keywords_and_a_closure(keyword):
    def step(
        policy, ref_policy, optimizer, prompts, sample, reward, advantage, score, loss, **sizes
    ):
        rollout = sample(policy=policy, prompts=prompts, group_size=sizes["group_size"])
        advantages = advantage(rewards=reward(rollout=rollout), group_size=sizes["group_size"])
        with torch.no_grad():
            old, ref = (score(**{keyword: m}, rollout=rollout) for m in (policy, ref_policy))
        row = {}

        def closure():
            optimizer.zero_grad()
            value, stats = loss(score(policy, rollout), old, ref, advantages, rollout.mask)
            value.backward()
            row.update(kl=stats["kl_mean"].item(), clipfrac=stats["clipfrac"].item())
            return value

        for _ in range(sizes["updates"]):
            row["loss"] = optimizer.step(closure).item()
        return row

    assert_same_run(*(train(Abc(), p, max_grad_norm=0.05, **SHORT) for p in (Parts(step), None)))


def test_rloo_has_no_scaling_for_dr_grpo_to_turn_off():
    batch = train(Abc(), Parts(advantage_fn=rloo_advantages), variant="dr_grpo", **SHORT).batch
    assert_close(batch.advantages, rloo_advantages(batch.rewards, 8))


def test_the_kl_correction_reaches_the_loss():
    plain, corrected = (train(Abc(), kl_correction=on, beta=1.0, **SHORT) for on in (False, True))
    assert abs(plain.final("loss") - corrected.final("loss")) > 1e-4


def test_a_new_objective_is_a_function_and_a_line(monkeypatch):
    def reinforce(ratio, advantages, clip_low, clip_high):
        return ratio.log() * advantages

    monkeypatch.setitem(VARIANTS, "reinforce", {"surrogate": reinforce})
    # At a first update every ratio is 1, where the two have one gradient. Later they part.
    for updates, same in (1, True), (3, False):
        runs = (
            train(Abc(), variant=name, updates=updates, **SHORT) for name in ("grpo", "reinforce")
        )
        assert np.allclose(*(run["grad_norm"] for run in runs), rtol=1e-3) == same


def test_top_p_narrows_any_policy_and_the_sampler_reports_the_whole_distribution():
    run = train(Bandit(torch.ones(1, 3), torch.tensor([[0.6, 0.3, 0.1]]).log()), top_p=0.8, **SHORT)
    assert set(run.batch.tokens.flatten().tolist()) == {0, 1}
    assert run["sampler_gap"].max() < 1e-6


def test_a_setting_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="max_new_tokens"):
        train(Abc(), max_new_tokens=3)


def test_evaluation_of_a_table_brackets_its_exact_reward():
    task = Bandit(torch.tensor([[0.9, 0.1], [0.2, 0.4]]), torch.tensor([[1.0, 0], [0, 1]]))
    policy = task.make_policy(torch.device("cpu"))
    groups = evaluate(task, policy, tries=2, prompts=300)
    assert len(groups) == 300 and {row["prompt"] for row in groups[0]} in ({"0"}, {"1"})
    _, low, high = estimate(by_prompt(groups, "reward"))
    assert low < task.exact(policy)["accuracy"] < high < low + 0.12
    greedy = evaluate(task, policy, prompts=20, greedy=True)
    assert all(row["response"] == row["prompt"] for (row,) in greedy)


def test_an_interval_covers_the_truth_about_19_times_in_20():
    draws = np.random.default_rng(0).random((200, 40)) < 0.3
    covered = [low <= 0.3 <= high for _, low, high in map(estimate, draws.astype(float))]
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.fixture(scope="module")
def flat():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "grpo_from_scratch.py"))


def test_the_flat_example_makes_the_trainers_updates(flat):
    class Wrapped(Policy):
        def __init__(self):
            super().__init__(flat["EOS"], flat["MAX_LENGTH"])
            # Names that a subclass may well use, so `Policy` must leave them free.
            self.decoder, self.device, self.pad_id = flat["Policy"](), "cpu", 0

        def forward(self, prompts, tokens):
            prompts = prompts.repeat_interleave(len(tokens) // len(prompts), 0)
            return self.decoder(torch.cat([prompts, tokens], 1))[:, prompts.shape[1] - 1 : -1]

    class Reversal(Task):
        name = "reversal"
        settings = replace(Settings(), prompts=flat["PROMPTS"], lr=flat["LEARNING_RATE"])

        def make_policy(self, device):
            return Wrapped()

        def prompts(self, count, device):
            return flat["make_prompts"](count)

        def reward(self, rollout):
            return flat["reward"](rollout.prompts, rollout.tokens)

    with seeded(0):
        policy = flat["Policy"]()
        history = flat["train"](policy, steps=8)
    run = train(Reversal(), steps=8, device="cpu")
    assert run["clipfrac"].max() > 0
    assert history == pytest.approx(run["reward"])
    assert_close(policy.state_dict(), run.policy.decoder.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_flat_example_learns(flat, capsys):
    flat["main"]()
    rewards = [float(line[-4:]) for line in capsys.readouterr().out.splitlines() if "mean" in line]
    assert rewards[0] < 0.35 and rewards[-1] > 0.85
