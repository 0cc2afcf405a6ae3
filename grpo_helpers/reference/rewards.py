"""Verifiable rewards (lesson 06). Each function scores one response, given as text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from grpo_helpers.verifiers import code_blocks, math_equal, run_case

Case = Mapping[str, Any]  # {"inputs": [...], "expected": ...}


class Block(NamedTuple):
    start: int  # of the opening tag
    end: int  # just past the closing tag
    text: str


def tagged_blocks(completion: str, tag: str) -> list[Block]:
    """Each opening tag that is closed before the next one opens. One pass, whatever the text."""
    opening, closing = f"<{tag}>", f"</{tag}>"
    before, *pieces = completion.split(opening)
    blocks, start = [], len(before)
    for piece in pieces:
        text, closed, _ = piece.partition(closing)
        if closed:
            blocks.append(Block(start, start + len(opening + text + closing), text))
        start += len(opening) + len(piece)
    return blocks


def extract_answer(completion: str) -> str | None:
    """The stripped text of the last complete `<answer>…</answer>`, or None."""
    blocks = tagged_blocks(completion, "answer")
    return blocks[-1].text.strip() if blocks else None


def math_accuracy_reward(completion: str, answer: str) -> float:
    """1.0 if the response's last answer equals the ground truth `answer`, else 0.0."""
    return float(math_equal(extract_answer(completion), answer))


def filled_blocks(completion: str, tag: str) -> list[Block]:
    return [block for block in tagged_blocks(completion, tag) if block.text.strip()]


def thinks_first(thoughts: list[Block], answers: list[Block]) -> bool:
    return thoughts[0].end <= answers[-1].start


def format_compliance_reward(completion: str) -> float:
    """0.2 for a thought and then an answer; 0.1 for one of them, or the wrong order; else 0."""
    thoughts, answers = filled_blocks(completion, "think"), filled_blocks(completion, "answer")
    if thoughts and answers and thinks_first(thoughts, answers):
        return 0.2
    return 0.1 if thoughts or answers else 0.0


def combined_reward(completion: str, answer: str) -> float:
    """Accuracy plus format: from 0 to 1.2."""
    return math_accuracy_reward(completion, answer) + format_compliance_reward(completion)


def blind_baseline(
    reward_fn: Callable[[str, str], float], responses: Sequence[str], answers: Sequence[str]
) -> tuple[str, float]:
    """The response that earns most when it is given to every question, and its mean reward."""
    if not responses or not answers:
        raise ValueError("blind_baseline needs at least one response and one answer.")
    return best([(response, mean_reward(reward_fn, response, answers)) for response in responses])


def best(scored: Sequence[tuple[str, float]]) -> tuple[str, float]:
    """Of equal scores, the first."""
    return max(scored, key=lambda pair: pair[1])


def mean_reward(
    reward_fn: Callable[[str, str], float], response: str, answers: Sequence[str]
) -> float:
    return float(sum(reward_fn(response, answer) for answer in answers) / len(answers))


def last_code_block(completion: str) -> str | None:
    blocks = code_blocks(completion)
    return blocks[-1] if blocks else None


def passes(code: str, case: Case) -> bool:
    return run_case(code, case["inputs"], case["expected"]).passed


def share_passed(code: str, test_cases: Sequence[Case]) -> float:
    return sum(passes(code, case) for case in test_cases) / len(test_cases)


def require_cases(test_cases: Sequence[Case]) -> None:
    if not test_cases:
        raise ValueError("code_execution_reward needs at least one test case.")


def code_execution_reward(completion: str, test_cases: Sequence[Case]) -> float:
    """The share of cases that `solution`, in the last fenced code block, passes."""
    require_cases(test_cases)
    code = last_code_block(completion)
    return 0.0 if code is None else share_passed(code, test_cases)
