"""What the variants' settings do to the trainer."""

import pytest
import torch

from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.loss import grpo_loss
from grpo_helpers.reference.tokens import completion_mask
from grpo_helpers.reference.variants import informative_groups, variant_loss
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.guard import TrainingDiverged
from grpo_helpers.training.settings import Parts, Settings
from grpo_helpers.training.tasks.abc import Abc
from grpo_helpers.training.tasks.bandits import Bandit, MixedBag
from grpo_helpers.training.tasks.rambling import Rambling
from grpo_helpers.training.trainer import train

EOS = 9


def spying(fn, calls):
    def spy(*args, **named):
        calls.append((args, named))
        return fn(*args, **named)

    return spy


@pytest.mark.parametrize(
    ("variant", "for_loss", "for_advantages"),
    [
        ("grpo", {"beta": 0.04}, {}),
        ("dr_grpo", {"aggregation": "dr_grpo", "max_length": 6}, {"scale_std": False}),
        ("dapo", {"aggregation": "dapo", "max_length": 6, "clip_high": 0.28}, {}),
        ("gspo", {"sequence_level": True, "clip_eps": 3e-4, "clip_high": 4e-4}, {}),
    ],
)
def test_a_variant_reaches_the_loss_and_the_advantages(variant, for_loss, for_advantages):
    losses, advantages = [], []
    parts = Parts(
        loss_fn=spying(variant_loss, losses), advantage_fn=spying(grpo_advantages, advantages)
    )
    train(Abc(), parts, variant=variant, steps=1, device="cpu")
    assert losses[0][1] == {"clip_eps": 0.2, "beta": 0.0} | for_loss
    assert advantages[0][1] == for_advantages


def test_keywords_override_the_variant():
    settings = train(Rambling(), variant="dapo", steps=1, resample=0).settings
    assert (settings.resample, settings.clip_high, settings.lr) == (0, 0.28, Rambling.settings.lr)


def test_lesson_03s_loss_trains_grpo_and_is_never_passed_off_as_a_variant():
    parts = Parts(loss_fn=grpo_loss)
    own, default = (train(Abc(), p, steps=3, device="cpu").metrics for p in (parts, None))
    assert own[-1] == pytest.approx(default[-1], abs=1e-5)
    with pytest.raises(TypeError, match="aggregation"):
        train(Abc(), parts, variant="dapo", steps=1)


@pytest.mark.parametrize(
    "bad",
    [
        {"aggregation": "bnpo"},
        {"clip_high": -0.1},
        {"clip_high": float("nan")},
        {"resample": -1},
        {"resample": 1.5},
        {"overlong": 8},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Settings(**bad)


def test_an_unknown_variant_lists_the_known_ones():
    with pytest.raises(ValueError, match="grpo, dr_grpo, dapo, gspo"):
        train(Abc(), variant="ppo")


def rollout(prompts, tokens):
    prompts, tokens = torch.tensor(prompts).repeat_interleave(2)[:, None], torch.tensor(tokens)
    mask = completion_mask(tokens, EOS)
    return Batch(prompts, tokens, mask, mask * 0.5, 2)


def test_a_replacement_brings_its_prompt_and_reward_and_widens_the_padding():
    first = rollout([1, 2], [[3, EOS], [4, EOS], [5, 5], [EOS, EOS]])
    fresh = rollout([7], [[6, 6, EOS], [6, 6, 6]])
    first.rewards, fresh.rewards = torch.tensor([1.0, 1.0, 1.0, 0.0]), torch.tensor([0.0, 2.0])
    merged = first.with_rows(torch.tensor([True, True, False, False]), fresh, EOS)
    assert merged.prompts.flatten().tolist() == [7, 7, 2, 2]
    assert merged.tokens.tolist() == [[6, 6, EOS], [6, 6, 6], [5, 5, EOS], [EOS, EOS, EOS]]
    assert merged.lengths.tolist() == [3, 3, 2, 1]
    assert torch.equal(merged.entropy, merged.mask * 0.5)
    assert merged.rewards.tolist() == [0, 2, 1, 0]
    assert first.rewards.tolist() == [1, 1, 1, 0] and first.tokens[0].tolist() == [3, EOS]


def test_with_nothing_to_learn_the_replacements_end_and_are_all_counted():
    solved = Bandit(torch.ones(1, 2), torch.zeros(1, 2))
    run = train(solved, steps=2, resample=3)
    assert run["samples"].tolist() == [4 * 64, 8 * 64]
    assert run["no_signal"].tolist() == [1, 1]


def test_each_response_is_rewarded_once_and_the_record_is_of_the_unfiltered_draw():
    task, rewarded, trained = MixedBag(), [], []
    task.reward = spying(task.reward, rewarded)
    parts = Parts(advantage_fn=spying(grpo_advantages, trained))
    (row,) = train(task, parts, steps=1, resample=20).metrics
    (plain,) = train(MixedBag(), steps=1).metrics
    assert row["samples"] == sum(len(args[0].tokens) for args, _ in rewarded) > 64
    assert informative_groups(*trained[0][0]).tolist() == [True] * 8
    assert row["no_signal"] == 0 < plain["no_signal"]
    assert (row["reward"], row["entropy"]) == (plain["reward"], plain["entropy"])


def test_the_penalty_reaches_the_advantages_but_neither_the_filter_nor_the_record():
    task, rewarded, trained = Rambling(right=1 - 1e-7, go_on=0.95), [], []
    task.reward = spying(task.reward, rewarded)
    parts = Parts(advantage_fn=spying(grpo_advantages, trained))
    (row,) = train(task, parts, steps=1, overlong=0.25).metrics
    lengths = rewarded[0][0][0].lengths
    assert torch.equal(trained[0][0][0], 1 - (lengths - 24).clamp(min=0) / 8)
    assert (lengths > 24).any() and row["reward"] == row["no_signal"] == 1


def test_an_infinite_reward_stops_the_run_even_if_its_group_is_replaced():
    task = MixedBag()
    honest = task.reward
    task.reward = lambda drawn: honest(drawn) + (torch.inf if len(drawn.tokens) == 64 else 0)
    with pytest.raises(TrainingDiverged, match="step 1: infinity in the rewards"):
        train(task, steps=1, resample=2)
