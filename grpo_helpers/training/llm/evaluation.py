"""Measuring a model on prompts that it never trained on."""

from dataclasses import dataclass, field, replace

import numpy as np

from grpo_helpers.activity import counted
from grpo_helpers.reference.batches import micro_batches
from grpo_helpers.reference.rewards import format_compliance_reward, math_accuracy_reward
from grpo_helpers.training.device import seeded
from grpo_helpers.training.llm.errors import memory_advice
from grpo_helpers.training.llm.model import Llm
from grpo_helpers.training.llm.problems import Problems
from grpo_helpers.training.llm.rollouts import sample
from grpo_helpers.training.llm.settings import LlmSettings

MEASURES = {
    "success": "sampled success (right and formatted)",
    "formatted": "samples well formatted",
    "solved": "prompts solved at least once",
    "greedy": "greedy accuracy",
}
RESPONSES_AT_ONCE = 64


@dataclass(frozen=True)
class Evaluation:
    success: float
    formatted: float
    solved: float
    """The share of prompts with at least one sample that is right and well formatted."""
    greedy: float
    """The share of greedy responses whose answer block is right, whatever else they hold."""
    samples: list[list[str]] = field(repr=False)
    """Each prompt's sampled responses."""
    greedy_responses: list[str] = field(repr=False)


def well_formatted(response: str) -> bool:
    return format_compliance_reward(response) == 0.2


def succeeds(response: str, answer: str) -> bool:
    return well_formatted(response) and math_accuracy_reward(response, answer) == 1


def evaluate_model(
    llm: Llm, problems: Problems, settings: LlmSettings, samples: int = 4, seed: int = 0
) -> Evaluation:
    """Judged by the reference verifiers, never by the reward that the model was trained on."""
    chats = [problems.chat(problem) for problem in problems.held_out]
    answers = [problem.answer for problem in problems.held_out]
    settings, drawn, greedy = replace(settings, group_size=samples), [], []
    advice = "while evaluating. Lower max_new_tokens, or choose a smaller model."
    with seeded(seed, llm.device), memory_advice(advice):
        batches = micro_batches(len(chats), max(RESPONSES_AT_ONCE // samples, 1))
        for rows in counted(batches, "held-out batch"):
            drawn += sample(llm, chats[rows], settings).texts
        for rows in counted(micro_batches(len(chats), RESPONSES_AT_ONCE), "greedy batch"):
            greedy += sample(llm, chats[rows], settings, greedy=True).texts
    groups = [drawn[rows] for rows in micro_batches(len(drawn), samples)]
    pairs = zip(groups, answers, strict=True)
    good = np.array([[succeeds(text, answer) for text in group] for group, answer in pairs])
    return Evaluation(
        success=float(good.mean()),
        formatted=float(np.mean([well_formatted(text) for text in drawn])),
        solved=float(good.any(1).mean()),
        greedy=float(np.mean([*map(math_accuracy_reward, greedy, answers)])),
        samples=groups,
        greedy_responses=greedy,
    )


def comparison(before: Evaluation, after: Evaluation) -> str:
    """A table of the measures before and after training."""
    lines = [f"{f'On {len(before.samples)} held-out prompts':<34}before   after"]
    for name, label in MEASURES.items():
        lines.append(f"{label:<34}{getattr(before, name):6.2f}{getattr(after, name):8.2f}")
    return "\n".join(lines)
