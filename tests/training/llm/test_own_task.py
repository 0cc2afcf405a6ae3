"""Rewards of one's own, variants and evaluation on a Hugging Face model."""

import json
import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from grpo_helpers.datasets.problems import Problem, Problems
from grpo_helpers.reference.advantages import rloo_advantages
from grpo_helpers.reference.batches import response_logprobs
from grpo_helpers.reference.step import grpo_step
from grpo_helpers.training.fine_tuning import LlmTrainer
from grpo_helpers.training.objectives import VARIANTS
from grpo_helpers.training.policies.pretrained import load
from grpo_helpers.training.rewards import Reward, RewardError
from grpo_helpers.training.settings import LlmParts, Parts
from grpo_helpers.training.tasks.chat import Chat
from grpo_helpers.training.tasks.chat_evaluation import comparison, evaluate_model
from grpo_helpers.training.trainer import train
from tests.training.llm.models import PROBLEMS, SEVENS, flat, moved, plain_scores, tiny_settings

pytestmark = pytest.mark.slow


def trained(parts, problems=PROBLEMS, folder=None, **changes):
    settings = tiny_settings(**changes)
    trainer = LlmTrainer(load(settings, "cpu"), problems, settings, parts, folder=folder)
    trainer.train()
    return trainer


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "qwen3_5_text"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_raises_the_reward_of_every_kind_of_model(variant, architecture):
    sizes = {"steps": 8, "lr": 0.03, "group_size": 8, "micro_batch_size": 24}
    parts = LlmParts(
        reward_fn=lambda text, answer: 4 * text.count(answer)
    )  # outweighs DAPO's penalty
    run = trained(parts, architecture=architecture, **sizes, **VARIANTS[variant]).run
    assert run.final("reward", 2) > 1.5 * run["reward"][:2].mean()
    assert run["sampler_gap"].max() < 1e-4


def test_replaced_groups_are_scored_as_their_own_prompts_and_responses():
    settings = tiny_settings(group_size=2, prompts=4, **VARIANTS["dapo"])
    trainer = LlmTrainer(moved(settings), PROBLEMS, settings, SEVENS)
    row, batch = trainer.step(), trainer.run.batch
    assert row["samples"] > 8 == len(batch.tokens)
    chats = [PROBLEMS.chat(prompt.problem) for prompt in batch.prompts]
    assert_close(
        batch.old_logp[batch.mask], plain_scores(moved(settings), chats, batch.tokens)[batch.mask]
    )
    assert batch.rewards.tolist() == [t.count("7") / 8 for t in trainer.task.responses(batch)]


def test_train_and_a_learners_step_take_a_real_model_too():
    settings, own = tiny_settings(optimizer="sgd", lr=0.5), Parts(step_fn=partial(grpo_step))
    run = train(Chat(load(settings, "cpu"), PROBLEMS, settings, SEVENS), own, device="cpu")
    theirs = trained(SEVENS, optimizer="sgd", lr=0.5).weights
    assert_close(flat(run.policy.trainable_weights().values()), flat(theirs.values()))


def test_a_learners_scoring_function_gives_the_same_run():
    parts = replace(SEVENS, logprob_fn=partial(response_logprobs))
    assert_close(*(trained(each, temperature=0.8).metrics for each in (parts, SEVENS)))


@pytest.mark.parametrize(
    "fn", [rloo_advantages, lambda rewards, size, scale: rloo_advantages(rewards, size)]
)
def test_advantage_functions_of_two_and_of_three_arguments_fit(fn):
    batch = trained(replace(SEVENS, advantage_fn=fn)).run.batch
    assert_close(batch.advantages, rloo_advantages(batch.rewards, 4))


def test_an_answer_that_is_no_mathematics_is_left_to_its_own_reward():
    colours = Problems([Problem("1", "light blue")], [Problem("2", "dark red")] * 2)
    parts = LlmParts(reward_fn=lambda response, answer: len(answer) + len(response) / 100)
    trainer = trained(parts, colours)
    found = evaluate_model(trainer.llm, colours, trainer.settings, parts=parts)
    assert 8 < found.reward < 8.1 and math.isnan(found.success)
    assert "success" not in comparison(found, trainer.evaluate())


def sevens(completions, **_):
    return [text.count("7") for text in completions]


def only_long_prompts(prompts, **_):
    return [1.0 if len(prompt) > 1 else None for prompt in prompts]


def test_rewards_are_weighted_recorded_by_name_and_saved_with_each_sample(tmp_path):
    rewards = [Reward(sevens, 0.5), Reward(only_long_prompts, -2)]
    trainer = trained(LlmParts(rewards=rewards), folder=tmp_path, prompts=5)
    rows = [*map(json.loads, (tmp_path / "samples.jsonl").read_text().splitlines())]
    assert [row["step"] for row in rows] == [1] * 20 + [2] * 20
    for row in rows:
        assert row["reward"] == 0.5 * row["response"].count("7") - 2 * (row["prompt"] != "7")
        assert row["reward/only_long_prompts"] == (None if row["prompt"] == "7" else 1)
    assert_close(
        torch.tensor([row["advantage"] for row in rows[20:]]), trainer.run.batch.advantages
    )
    assert trainer.metrics[0]["reward/only_long_prompts"] == 1


def test_a_reward_that_raises_is_named_and_the_steps_before_it_are_kept(tmp_path):
    def fragile(completions, trainer_state, **_):
        return [len(text) / (3 - trainer_state.global_step) for text in completions]

    with pytest.raises(
        RewardError, match=r"fragile raised ZeroDivisionError.*test_own_task.py, line"
    ):
        trained(LlmParts(rewards=[Reward(fragile)]), folder=tmp_path, steps=9)
    assert len(torch.load(tmp_path / "checkpoint.pt")["metrics"]) == 3


@pytest.mark.parametrize(
    ("reward_fn", "changes", "cause"),
    [
        (lambda *_: None, {}, "None or NaN for every response"),
        (SEVENS.reward_fn, {"temperature": 1e-4}, "Raise --temperature"),
        (lambda *_: 0, {"max_new_tokens": 2}, "Raise --max-new-tokens"),
        (lambda *_: 0, {"max_new_tokens": 60}, "the reward gave 0 to every response"),
        (LlmParts.reward_fn, {"max_new_tokens": 60}, "no response has the <answer> tags"),
    ],
)
def test_a_first_batch_with_no_signal_is_reported_before_the_second(
    capsys, reward_fn, changes, cause
):
    settings, said = tiny_settings(**changes), []
    trainer = LlmTrainer(load(settings, "cpu"), PROBLEMS, settings, LlmParts(reward_fn=reward_fn))
    trainer.train(lambda _: said.append(capsys.readouterr().out))
    assert cause in said[0] and repr(PROBLEMS.batch(0, 1, 0)[0].prompt) in said[0]
    assert not said[1]


def test_each_measure_counts_what_it_says(monkeypatch):
    good, wrong = "<think>t</think><answer>1</answer>", "<think>t</think><answer>9</answer>"
    bare = "<answer>2</answer>"
    script = {2: [good, bare], 4: [good, wrong, bare, wrong]}
    monkeypatch.setattr(Chat, "responses", lambda _, batch: script[len(batch.tokens)])
    problems, settings = Problems([], [Problem("3", "1"), Problem("4", "2")]), tiny_settings()
    found = evaluate_model(load(settings, "cpu"), problems, settings, samples=2)
    assert (found.success, found.formatted, found.solved, found.greedy) == (0.25, 0.75, 0.5, 1)
    assert (found.reward, *found.interval) == pytest.approx((0.675, 0.65, 0.7))
