"""What this lesson's exercises share: responses from templates, and wrong ways to read tags."""

import re
from collections.abc import Iterator, Sequence
from string import Template
from unittest import mock

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Fn,
    Rng,
    around,
    raises,
    swap,
)
from grpo_helpers.reference.rewards import Block
from grpo_helpers.verifiers import VerifierError, maths

INSIDE = r"((?:(?!<TAG>).)*?)"
ANSWER_PIECES = (*["<answer>", "</answer>"] * 2, "<answer>7</answer>", "7", "8", " ", "</b>")
JUMBLE = "holds for tags in any order"
BLOCK = f"<TAG>{INSIDE}</TAG>"


def filled(rng: Rng, *templates: str | Case) -> Iterator[Case]:
    """Each template with 42 for `$n` and 41 for `$m`, and then each with random numbers."""
    n, step = int(rng.integers(100, 900)), int(rng.integers(1, 99))
    for numbers in ({"n": 42, "m": 41}, {"n": n, "m": n + step}):
        for template in templates:
            case = {"completion": template} if isinstance(template, str) else template
            yield {name: Template(text).safe_substitute(numbers) for name, text in case.items()}


def on_texts(name: str, *templates: str | Case, part: str = "values") -> Check:
    return Check(name, lambda rng: filled(rng, *templates), part=part)


def jumbled(rng: Rng, pieces: Sequence[str], count: int) -> list[str]:
    """Random rows of `pieces`, the shortest first, as an untrained policy writes them."""
    lengths = sorted(rng.integers(3, 9, count))
    return ["".join(rng.choice(pieces, length)) for length in lengths]


def asked(completion: str, answer: str = "$n") -> Case:
    return {"completion": completion, "answer": answer}


def reading(pattern: str, flags: int = re.DOTALL) -> Edit:
    """Find blocks by a regular expression, in which TAG stands for the tag's name."""

    def blocks(completion: str, tag: str) -> list[Block]:
        if f"</{tag}>" not in completion.lower() and pattern.endswith("</TAG>"):
            return []  # spares a search from every opening tag
        found = re.finditer(pattern.replace("TAG", tag), completion, flags)
        return [Block(match.start(), match.end(), match[1]) for match in found]

    return swap(tagged_blocks=blocks)


def swallowing(*errors: type[Exception]) -> Edit:
    def wrong(fn: Fn, args: Case) -> float:
        try:
            return fn(**args)
        except errors:
            return 0.0

    return around(wrong)


def with_broken_verifier(fn: Fn, case: Case) -> object:
    with mock.patch.object(maths, "bare_latex", side_effect=VerifierError("broken for this check")):
        return raises(VerifierError)(fn, case)


UNREADABLE_TRUTH = Check(
    "raises ValueError for a ground truth that cannot be read",
    lambda rng: filled(
        rng,
        asked("<answer>$n</answer>", ""),
        asked("<answer>$n</answer>", "$n*"),
        asked("<answer>$n*</answer>", "$n*"),
    ),
    raises(ValueError),
    part="edges",
    shrinks=False,
)
BROKEN_VERIFIER = Check(
    "lets the error of a broken verifier through",
    lambda rng: filled(rng, asked("<answer>$n+0</answer>")),
    with_broken_verifier,
    part="edges",
    shrinks=False,
)
