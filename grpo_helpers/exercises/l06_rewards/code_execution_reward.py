"""Each case of each check costs the answer a process, so the checks here are few and small."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Fn,
    Mistake,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    kind,
    raises,
    swap,
    worked,
)
from grpo_helpers.exercises.l06_rewards.texts import swallowing
from grpo_helpers.reference.rewards import code_execution_reward
from grpo_helpers.verifiers import Outcome, code_blocks, run_case

_outcomes: dict[str, Outcome] = {}


def run_once(code: str, inputs: list[Any], expected: Any) -> Outcome:
    """The reference and the mistakes keep running the same programs, so they share outcomes."""
    key = repr((code, inputs, expected))
    if key not in _outcomes:
        _outcomes[key] = run_case(code, inputs, expected)
    return _outcomes[key]


def fenced(body: str, tag: str = "python", parameters: str = "n") -> str:
    return f"```{tag}\ndef solution({parameters}):\n    {body}\n```"


def case(completion: str, *pairs: tuple[list[Any], Any]) -> Case:
    test_cases = [{"inputs": inputs, "expected": expected} for inputs, expected in pairs]
    return {"completion": completion, "test_cases": test_cases}


def number(rng: Rng) -> int:
    return int(rng.integers(3, 100))


def share(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    yield case(fenced("return n"), ([n], n), ([1], [1]), ([0], 0))


def last_block(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    right, wrong = fenced("return n + 1"), fenced("return n")
    yield case(f"{wrong}\nNo:\n{right}", ([n], n + 1))
    yield case(f"{right}\nNo:\n{wrong}", ([n], n + 1))


def fences(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    yield from (case(fenced("return n", tag), ([n], n)) for tag in ("", "py"))


def as_json(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    yield case(fenced("return n, n"), ([n], [n, n]))


def crashes(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    yield case(fenced("if n == 0: raise SystemExit\n    return n"), ([0], 0), ([n], n))


def elsewhere(_: Rng) -> Iterator[Case]:
    """A program that passes only if it runs in the checker's own process."""
    yield case(fenced("import os; return os.getpid() == n"), ([os.getpid()], True))


def no_code(rng: Rng) -> Iterator[Case]:
    n = number(rng)
    yield case("def solution(n): return n", ([n], n))
    yield case(fenced("return n").removesuffix("```"), ([n], n))


def trivial(_: Rng) -> list[Case]:
    return [case(fenced("return n"), ([1], 1))]


SHARE = Check("returns the share of cases that pass", share)
LAST = Check("runs the last block alone", last_block)
FENCES = Check("accepts any language tag, or none", fences)
JSON = Check("compares results as JSON values", as_json)
CRASH = Check("scores each case by itself", crashes, part="edges")
CHILD = Check("runs the program in another process", elsewhere, part="edges")
NO_CODE = Check("pays 0 when there is no complete block", no_code, part="edges")
FLOAT = Check("returns a float", no_code, kind, part="edges")
NO_CASES = Check(
    "raises ValueError when there are no cases",
    lambda _: [case(fenced("return n")), case("No code.")],
    raises(ValueError),
    part="edges",
)
MALFORMED = Check(
    "lets the runner's error for a malformed case through",
    lambda _: [case(fenced("return n"), ([1], {1, 2}))],
    raises(ValueError),
    part="edges",
)
UNTOUCHED = Check("does not change the cases", trivial, changed_inputs, part="edges")


def scoring(score: Fn) -> Edit:
    """`score` turns the list of outcomes into the reward."""
    return swap(
        share_passed=lambda code, cases: score(
            [run_once(code, case["inputs"], case["expected"]) for case in cases]
        )
    )


def until_failure(outcomes: list[Outcome]) -> float:
    return [*map(bool, outcomes), False].index(False) / len(outcomes)


def share_of(outcomes: list[Outcome]) -> float:
    return sum(map(bool, outcomes)) / max(len(outcomes), 1)


def best_block(fn: Fn, args: Case) -> float:
    blocks = [f"```\n{code}\n```" for code in code_blocks(args["completion"])]
    return max(fn(text, args["test_cases"]) for text in blocks or [""])


def tagged(tag: str) -> Edit:
    return swap(code_blocks=lambda text: re.findall(f"```{tag}\n(.*?)```", text, re.DOTALL))


def in_process(convert: Fn, caught: type[BaseException]) -> Edit:
    """Only ever given the harmless programs above."""

    def passes(code: str, case: Case) -> bool:
        scope: dict[str, Any] = {}
        try:
            exec(code, scope)
            return convert(scope["solution"](*case["inputs"])) == case["expected"]
        except caught:
            return False

    return swap(passes=passes)


def emptying(fn: Fn, args: Case) -> float:
    reward = fn(**args)
    args["test_cases"].clear()
    return reward


EXERCISE = Exercise(
    __file__,
    swap(run_case=run_once).apply(code_execution_reward),
    [
        worked(
            (
                case(
                    "Try this:\n" + fenced("return a + b", parameters="a, b"),
                    ([2, 2], 4),
                    ([2, 3], 6),
                ),
                0.5,
            )
        ),
        *(SHARE, LAST, FENCES, JSON, CRASH, CHILD, NO_CODE, FLOAT, NO_CASES, MALFORMED, UNTOUCHED),
    ],
    [
        Mistake("count", SHARE, scoring(lambda outcomes: float(sum(map(bool, outcomes))))),
        Mistake("percentage", SHARE, after(lambda reward: 100 * reward)),
        Mistake("all_or_nothing", SHARE, scoring(lambda outcomes: float(all(outcomes)))),
        Mistake("any_case", SHARE, scoring(lambda outcomes: float(any(outcomes)))),
        Mistake("stops_at_failure", SHARE, scoring(until_failure)),
        Mistake(
            "inputs_wrapped",
            SHARE,
            swap(passes=lambda code, c: run_once(code, [c["inputs"]], c["expected"]).passed),
        ),
        Mistake("first_block", LAST, swap(code_blocks=lambda text: code_blocks(text)[:1])),
        Mistake("any_block", LAST, around(best_block)),
        Mistake("one_spelling", FENCES, tagged("python"), tagged("(?:python)?")),
        Mistake(
            "crash_costs_all",
            CRASH,
            scoring(lambda outs: share_of(outs) * all(o.status != "error" for o in outs)),
        ),
        Mistake(
            "crash_not_counted",
            CRASH,
            scoring(lambda outs: share_of([o for o in outs if o.status != "error"])),
        ),
        Mistake(
            "in_process",
            CHILD,
            *[
                in_process(convert, caught)
                for convert in (lambda value: value, lambda value: json.loads(json.dumps(value)))
                for caught in (Exception, BaseException)
            ],
        ),
        Mistake(
            "unfenced_code", NO_CODE, swap(code_blocks=lambda text: code_blocks(text) or [text])
        ),
        Mistake(
            "no_block_raises", NO_CODE, swap(last_code_block=lambda text: code_blocks(text)[-1])
        ),
        Mistake("not_a_float", FLOAT, after(lambda reward: reward or 0)),
        Mistake(
            "no_cases_accepted",
            NO_CASES,
            swap(require_cases=lambda cases: None),
            before(test_cases=lambda cases: cases or [{"inputs": [0], "expected": 1}]),
        ),
        Mistake(
            "cases_tested_late",
            NO_CASES,
            around(lambda fn, args: fn(**args) if code_blocks(args["completion"]) else 0.0),
        ),
        Mistake(
            "hides_errors",
            MALFORMED,
            around(
                lambda fn, a: (swallowing(ValueError).apply(fn) if a["test_cases"] else fn)(**a)
            ),
        ),
        Mistake("consumes_cases", UNTOUCHED, around(emptying)),
    ],
    imports="from grpo_helpers.verifiers import code_blocks, run_case",
    search_repairs=False,
    search_budget=200,
    circumstances=os.getpid,
)
