"""The effects that lesson 06 claims, each on the mean over seeds."""

import random
from functools import partial

import numpy as np
import pytest
import torch

from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.rewards import math_accuracy_reward
from grpo_helpers.training.device import seeded
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.tasks.phrasing import Phrasing
from grpo_helpers.training.tasks.sums import Sums, questions
from grpo_helpers.training.trainer import train

SEEDS = range(5)


def careless_reward(completion, answer):
    return float(answer in completion)


def noisy_judge(completion, answer):
    return math_accuracy_reward(completion, answer) + random.Random(completion).gauss(0, 0.01)


def start(runs, metric):
    return np.mean([run[metric][:3] for run in runs])


def end(runs, metric):
    return np.mean([run.final(metric) for run in runs])


def test_every_sum_is_one_digit_and_equally_likely():
    with seeded(0):
        prompts = questions(10_000)
    assert prompts.min() == 0
    assert (prompts.sum(1).bincount() / 10_000).tolist() == pytest.approx([0.1] * 10, abs=0.015)


@pytest.mark.slow
def test_a_careless_reward_rises_while_accuracy_falls_and_the_repair_teaches_the_sums():
    runs, repaired = (
        [train(Sums(reward_fn), seed=seed, device="cpu") for seed in SEEDS]
        for reward_fn in (careless_reward, math_accuracy_reward)
    )
    assert 0.12 < start(runs, "accuracy") < 0.3
    assert end(runs, "reward") > max(0.7, 2 * start(runs, "reward"))
    assert end(runs, "accuracy") < 0.6 * start(runs, "accuracy")
    assert end(runs, "length") > 2 * start(runs, "length")

    assert 0.6 < end(repaired, "accuracy") < 0.85
    assert end(repaired, "length") < 2.1  # one digit and EOS
    assert -0.03 < end(runs, "reward") - end(repaired, "reward") < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reward_fn", "scale_std", "fewest", "most"),
    [(noisy_judge, True, 1, 3), (noisy_judge, False, 7, 8), (math_accuracy_reward, True, 7, 8)],
)
def test_only_noise_and_scaling_together_narrow_the_openings(reward_fn, scale_std, fewest, most):
    parts = Parts(advantage_fn=partial(grpo_advantages, scale_std=scale_std))
    runs = [train(Phrasing(reward_fn), parts, seed=seed, device="cpu") for seed in SEEDS]
    assert end(runs, "accuracy") > 0.9
    assert np.mean([run["openings"][29] for run in runs]) > 7  # not while answers still differ
    assert fewest <= end(runs, "openings") <= most


def test_scaling_makes_noise_as_large_as_signal_until_eps_takes_over():
    noise = torch.randn(8 * 500, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    signal = grpo_advantages(torch.tensor([1.0, 0.0] * 4), 8).abs().mean()

    def size(sigma, **options):
        return grpo_advantages(1 + sigma * noise, 8, **options).abs().mean()

    assert min(size(0.1), size(0.01), size(0.001)) > 0.7 * signal
    assert size(1e-6) < 0.01
    assert size(0.01, scale_std=False) < 0.01
