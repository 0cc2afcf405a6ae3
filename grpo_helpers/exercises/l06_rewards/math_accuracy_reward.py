import re
from contextlib import suppress
from fractions import Fraction

from grpo_helpers.exercises.kit import (
    Check,
    Edit,
    Exercise,
    Fn,
    Layout,
    Mistake,
    after,
    around,
    instead,
    kind,
    swap,
    worked,
)
from grpo_helpers.exercises.l06_rewards import extract_answer as extracting
from grpo_helpers.exercises.l06_rewards.texts import (
    BROKEN_VERIFIER,
    UNREADABLE_TRUTH,
    asked,
    filled,
    on_texts,
    swallowing,
)
from grpo_helpers.reference.rewards import extract_answer, math_accuracy_reward, tagged_blocks
from grpo_helpers.verifiers import VerifierError, math_equal

RIGHT, WRONG = asked("So <answer>$n</answer>."), asked("So <answer>$m</answer>.")
PLAIN = on_texts("pays 1 for the right answer and 0 for a wrong one", RIGHT, WRONG)
FLOAT = Check("returns a float", lambda rng: filled(rng, RIGHT, WRONG, asked("$n")), kind)
EQUAL = on_texts(
    "pays for an equal answer in another form",
    asked("<answer>$n.0</answer>"),
    asked("<answer>$n.5</answer>", "${n}5/10"),
    asked("<answer>$n,000</answer>", "${n}000"),
    asked(r"<answer>\boxed{−$n}</answer>", "-$n"),
    asked("<answer>$n+x</answer>", "x+$n"),
    asked("<answer>y+x</answer>", "x+y"),
    asked("<answer>.$n</answer>", "0.$n"),
)
LAST = on_texts(
    "judges the last block alone",
    asked("<answer>$m</answer> No: <answer>$n</answer>"),
    asked("<answer>$n</answer> No: <answer>$m</answer>"),
    asked(r"Not \boxed{$m}, but <answer>$n</answer>"),
    asked("<answer>$n</answer><think>$m</think>"),
)
HEDGE = on_texts(
    "pays nothing for a hedge, or a number that only contains the truth",
    asked("<answer>$m or $n</answer>"),
    asked("<answer>$n or $m</answer>"),
    asked("<answer>$m\n$n</answer>"),
    asked("<answer>1$n</answer>"),
    asked("<answer>$n,1</answer>", "${n}1"),
    asked("<answer>$n 1</answer>", "${n}1"),
    part="edges",
)
NO_BLOCK = on_texts(
    "pays nothing without a complete block",
    asked("$n"),
    asked("It is $n."),
    asked("<answer>$n"),
    asked("<ANSWER>$n</ANSWER>"),
    part="edges",
)
RUBBISH = on_texts(
    "scores an empty or unreadable answer 0, without raising",
    asked("<answer></answer>"),
    asked("<answer>0*</answer>"),
    asked(r"<answer>\frac{$n}{</answer>"),
    part="edges",
)
RECOVERS = on_texts(
    "pays a right answer that follows rubbish",
    asked("<answer>0*</answer><answer> <answer>\n$n\n</answer>"),
    part="edges",
)
READING = {
    mistake: on_texts(name, asked(text), part="edges")
    for mistake, name, text in [
        ("one_line_only", "reads a block that spans lines", "<answer>\n$n\n</answer>"),
        ("any_case", "knows lower-case tags only", "<answer>$n</answer><ANSWER>$m</ANSWER>"),
        ("last_opening_only", "passes over an unclosed last tag", "<answer>$n</answer> <answer>$m"),
        ("from_the_first_opening", "starts a block at its own tag", "<answer> <answer>$n</answer>"),
        ("to_the_last_closing", "ends a block at its own tag", "<answer>$n</answer> $m</answer>"),
        ("skips_empty", "judges an empty last block", "<answer>$n</answer><answer></answer>"),
        ("unopened_accepted", "needs an opening tag", "$n</answer>"),
    ]
}
"""The mistakes of `extract_answer` that an answer may repeat here, each with its check."""


def comparing(same: Fn) -> Edit:
    """Compare with `same`, which is given only answers that exist and may raise ValueError."""

    def compare(candidate: str | None, truth: str) -> bool:
        with suppress(ValueError):
            return candidate is not None and bool(same(candidate, truth))
        return False

    return swap(math_equal=compare)


def numbers(text: str) -> list[str]:
    return re.findall(r"-?\d+(?:\.\d+)?", text)


def any_block(completion: str, answer: str) -> float:
    return float(any(math_equal(b.text, answer) for b in tagged_blocks(completion, "answer")))


def first_block(completion: str) -> str | None:
    return next((block.text for block in tagged_blocks(completion, "answer")), None)


def _for_an_answer(convert: Fn) -> Edit:
    return around(
        lambda fn, a: fn(**a) if extract_answer(a["completion"]) is None else convert(fn(**a))
    )


def _misread(mistake: Mistake, check: Check) -> Mistake:
    readers = (edit.apply(extract_answer) for edit in mistake.edits)
    return Mistake(mistake.id, check, *(swap(extract_answer=read) for read in readers))


EXERCISE = Exercise(
    __file__,
    math_accuracy_reward,
    [
        worked(
            (asked("<answer>0.75</answer>", "3/4"), 1.0),
            (asked("<answer>41 or 42</answer>", "42"), 0.0),
            (asked("It is 42.", "42"), 0.0),
        ),
        *(PLAIN, FLOAT, EQUAL, LAST, HEDGE, NO_BLOCK, RUBBISH, RECOVERS, *READING.values()),
        *(UNREADABLE_TRUTH, BROKEN_VERIFIER),
    ],
    [
        Mistake(
            "not_extracted",
            PLAIN,
            swap(extract_answer=lambda completion: completion),
            instead(lambda c, truth: float(extract_answer(c) is not None and math_equal(c, truth))),
        ),
        Mistake("minus_one", PLAIN, after(lambda reward: reward or -1.0)),
        Mistake(
            "pays_for_trying",
            PLAIN,
            around(lambda fn, a: fn(**a) or 0.1 * bool(extract_answer(a["completion"]))),
        ),
        Mistake(
            "not_a_float",
            FLOAT,
            after(bool),
            after(int),
            after(lambda reward: reward or 0),
            *map(_for_an_answer, (bool, int)),
        ),
        Mistake("compares_strings", EQUAL, comparing(lambda got, truth: got == truth.strip())),
        Mistake(
            "compares_numbers",
            EQUAL,
            comparing(lambda got, truth: float(got) == float(truth)),
            comparing(lambda got, truth: Fraction(got) == Fraction(truth)),
            swap(math_equal=lambda got, truth: got is not None and float(got) == float(truth)),
        ),
        Mistake("first_block", LAST, swap(extract_answer=first_block)),
        Mistake("any_block", LAST, instead(any_block)),
        Mistake(
            "looks_for_the_truth",
            HEDGE,
            comparing(lambda got, truth: truth in got),
            swap(math_equal=lambda got, truth: math_equal(got, truth) or truth in (got or "")),
            instead(lambda completion, answer: float(answer in completion)),
        ),
        Mistake(
            "picks_a_number",
            HEDGE,
            comparing(lambda got, truth: math_equal("".join(numbers(got)[-1:]), truth)),
            comparing(lambda got, truth: math_equal("".join(numbers(got)[:1]), truth)),
        ),
        Mistake(
            "falls_back",
            NO_BLOCK,
            swap(extract_answer=lambda text: extract_answer(text) or text),
            swap(extract_answer=lambda text: extract_answer(text) or "".join(numbers(text)[-1:])),
        ),
        Mistake(
            "none_for_no_answer",
            NO_BLOCK,
            around(lambda fn, a: None if extract_answer(a["completion"]) is None else fn(**a)),
        ),
        Mistake(
            "sides_swapped",
            RUBBISH,
            swap(math_equal=lambda got, truth: math_equal(truth, got)),
            swap(math_equal=lambda got, truth: got is not None and math_equal(truth, got)),
            swap(math_equal=lambda got, truth: bool(got) and math_equal(truth, got)),
        ),
        *(_misread(m, READING[m.id]) for m in extracting.EXERCISE.mistakes if m.id in READING),
        Mistake("hides_bad_truth", UNREADABLE_TRUTH, swallowing(Exception), swallowing(ValueError)),
        Mistake(
            "same_text_is_enough",
            UNREADABLE_TRUTH,
            swap(math_equal=lambda got, truth: got == truth or math_equal(got, truth)),
        ),
        Mistake("hides_broken_verifier", BROKEN_VERIFIER, swallowing(VerifierError)),
    ],
    imports="from grpo_helpers.reference.rewards import extract_answer\n"
    "from grpo_helpers.verifiers import math_equal",
    builds_on=[extract_answer],
    layout=Layout(texts=["completion"]),
    search_budget=500,
)
