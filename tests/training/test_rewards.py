"""Rewards with TRL's signature."""

import asyncio
import math
from functools import partial

import numpy as np
import pytest
import torch

from grpo_helpers.datasets.problems import Problem, Problems
from grpo_helpers.training.rewards import Reward, RewardError, weighted_sum

TEXT = [Problem("a", "1", {"Due date": "soon"}), Problem("b", None)]
CHATS = [Problem(prompt, answer, is_chat=True) for prompt, answer in TEXT]


def call(fn, problems=TEXT):
    return Reward(fn)(Problems(problems, [], system=""), problems, ["x", "yy"])


def test_the_form_of_prompts_and_completions_follows_the_data():
    seen = []
    for problems in TEXT, CHATS:
        call(lambda **given: seen.append(given) or [0, 0], problems)
    assert seen[0] == {
        "prompts": ["a", "b"],
        "completions": ["x", "yy"],
        "answer": ["1", None],
        "Due date": ["soon", None],
    }
    assert seen[1]["prompts"][0] == [{"role": "user", "content": "a"}]
    assert seen[1]["completions"][1] == [{"role": "assistant", "content": "yy"}]


async def awaited(completions):
    await asyncio.sleep(0)
    return [len(text.strip()) for text in completions]


@pytest.mark.parametrize("problems", [TEXT, CHATS], ids=["text", "chats"])
@pytest.mark.parametrize(
    "fn",
    [
        lambda completions, **_: [len(messages[0]["content"]) for messages in completions],
        lambda completions: (len(text.strip()) for text in completions),
        lambda *_, **__: np.array([1, 2]),
        lambda prompts, completions: torch.tensor([1.0, 2.0]),
        partial(lambda completions, bonus: [True, bonus], bonus=2),
        awaited,
    ],
)
def test_rewards_as_people_write_them(fn, problems):
    assert call(fn, problems) == [1, 2]


def test_a_parameter_finds_a_column_with_a_space_and_none_is_missing():
    first, second = call(lambda due_date: [date and len(date) for date in due_date])
    assert first == 4 and math.isnan(second)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda completions, label: [], "needs `label`.*it has: Due date, answer"),
        (lambda response, answer: 1.0, r"needs `response`.*fn\(prompts, completions"),
        (lambda completions: 1.0, "gave 1.0 for 2 responses"),
        (lambda completions: None, "gave None for 2 responses"),
        (lambda completions: [1], r"gave \[1\] for 2"),
        (lambda completions: ["1", "0"], "for 2 responses"),
        (lambda completions: [[1, 2], [3, 4]], "for 2 responses"),
        (lambda completions: [int(c[0]["content"]) for c in completions], "ValueError.*'x'"),
        (lambda completions: [text.lowr() for text in completions], "'str' object has no"),
    ],
)
def test_a_reward_that_cannot_work_is_explained(fn, message):
    with pytest.raises(RewardError, match=message):
        call(fn)


def test_a_sum_is_missing_only_where_every_part_is():
    parts = torch.tensor([[1, torch.nan, torch.nan], [2, 3, torch.nan]])
    first, second, third = weighted_sum(list(parts), [10, -1]).tolist()
    assert (first, second) == (8, -3) and math.isnan(third)
