"""What both trainers are given: one model, adapter, set of prompts and reward for each workload.

Each side samples for itself, at a learning rate too small to change the responses' lengths, so the
tokens agree only on average.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from grpo_helpers.datasets.problems import Problem, Problems, sums
from grpo_helpers.reference.rewards import combined_reward
from grpo_helpers.training.policies.tiny import save_tiny_model
from grpo_helpers.training.rewards import AnswerReward, Reward
from grpo_helpers.training.settings import LlmSettings

SHARED = {"lr": 1e-6, "precision": "float32"}


@dataclass(frozen=True)
class Workload:
    settings: LlmSettings
    problems: Problems
    reward: Reward
    steps: int
    """Timed steps in a turn."""
    rounds: int = 3
    warm_up: int = 1
    """Steps at the start of a turn that are not timed; at least one, which covers the set-up."""


def even_share(completion_ids: list[list[int]]) -> list[float]:
    return [sum(token % 2 == 0 for token in ids) / len(ids) for ids in completion_ids]


def small(folder: Path) -> Workload:
    """A random Llama of about 100,000 weights, where the cost of calling operations decides."""
    sizes = {"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "initializer_range": 0.02}
    model = save_tiny_model(folder / "model", words=[f"w{n};" for n in range(48)], **sizes, **heads)
    batch = {"prompts": 8, "max_new_tokens": 16, "micro_batch_size": 64}
    numbers = random.Random(0).sample(range(10**4, 10**5), 1000)
    problems = Problems([Problem(str(number)) for number in numbers], [], system="")
    settings = LlmSettings(model=model, lora_layers=0, **batch, **SHARED)
    return Workload(settings, problems, Reward(even_share), steps=30, rounds=5, warm_up=3)


def smollm2(folder: Path) -> Workload:
    """Lesson 08's run, which favours us: long, alike prompts, and 24 of 30 layers frozen."""
    return Workload(LlmSettings(**SHARED), sums(), AnswerReward(combined_reward), steps=2)


def smollm2_long(folder: Path) -> Workload:
    """Short prompts, long responses that soon differ, and an adapter on every layer."""
    subjects = [
        "rain",
        "bread",
        "trains",
        "owls",
        "maps",
        "salt",
        "winter",
        "clocks",
        "rivers",
        "glass",
    ]
    problems = Problems([Problem(f"Write a long essay on {s}.") for s in subjects], [], "Write.")
    batch = {"prompts": 2, "max_new_tokens": 128, "micro_batch_size": 4}
    settings = LlmSettings(lora_layers=0, **batch, **SHARED)
    return Workload(settings, problems, Reward(even_share), steps=1)


WORKLOADS = {"small": small, "smollm2": smollm2, "smollm2-long": smollm2_long}
