"""How well reports explain the model-written wrong answers in `tests/exercises/slips`.

    python benchmarks/feedback.py [--list] [--slips 1 2 3] [--only EXERCISE ...] [SET]

`fresh`, the default set, holds answers that the checker was not adjusted to. An answer is *named*
if it has as many likely causes as slips, *related* if it has fewer and an observation, and else
*shown*. A line that a report points at counts only if a slip changed it; otherwise the answer is
also *misplaced*. It is also *other* if it gets a known mistake that none of its slips is labelled
with or gets alone, and *masked* if it is not named and one of its slips changes no result.
`--list` prints each answer's causes, for reading. Times are CPU seconds. The last line is JSON.
"""

import argparse
import json
import re
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking.isolation import standard_state
from grpo_helpers.checking.report import Report
from grpo_helpers.checking.trials import Trial, run_trials

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.exercises import corpus


@cache
def named_alone(exercise: str, right: str, slip: str) -> list[str]:
    """The known mistakes that are named when an answer makes this slip and no other."""
    answer = corpus.Answer(exercise, right).with_slip(f"? :: {slip}")
    return evaluate(exercise, answer.load()).mistakes if answer else []


def is_masked(answer: corpus.Answer) -> bool:
    """Whether some slip changes no result of any check, so that no test could find it."""
    exercise = exercises.load(answer.exercise)

    def trials(version: corpus.Answer) -> list[Trial]:
        with standard_state():
            return run_trials(exercise, version.load(), exercise.checks, None, False)

    own = trials(answer)
    return any(
        all(a.got.matches(b.got, a.check) for a, b in zip(own, trials(other), strict=True))
        for other in filter(None, map(answer.without_slip, answer.slips))
    )


def grades(answer: corpus.Answer, report: Report) -> list[str]:
    if report.passed:
        return ["passed"]
    lines = [int(re.findall(r"\d+", place)[0]) for place in report.places]
    placed = sum(line in answer.changed_lines for line in lines)
    named = len(report.mistakes) + placed >= len(answer.slips)
    alone = (named_alone(answer.exercise, answer.right, slip) for slip in answer.slips)
    expected = set().union(*alone) if answer.slips[1:] else set(report.mistakes)
    return [
        "named" if named else "related" if report.observations else "shown",
        *["masked"] * (not named and is_masked(answer)),
        *["misplaced"] * (placed < len(lines)),
        *["other"] * bool(set(report.mistakes) - expected - set(answer.mistakes)),
    ]


def measure(answers: list[corpus.Answer], listing: bool) -> dict[str, float]:
    counts: Counter[str] = Counter()
    times, lines = [], []
    for answer in answers:
        fn, began = answer.load(), time.process_time()
        report = evaluate(answer.exercise, fn)
        times.append(time.process_time() - began)
        lines.append(str(report).count("\n") + 1)
        counts.update(found := grades(answer, report))
        counts["with_a_cause"] += bool(report.causes)
        if listing:
            causes = [*report.mistakes, *report.places]
            print(f"  {'+'.join(found)} {times[-1]:.2f} {answer.exercise} {answer.slips}: {causes}")
    return {
        "answers": len(answers),
        **counts,
        "median_seconds": round(sorted(times)[len(times) // 2], 3),
        "slowest_seconds": round(max(times), 3),
        "over_half_a_second": sum(t > 0.5 for t in times),
        "most_lines": max(lines),
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("set", nargs="?", default=corpus.FRESH, choices=corpus.SETS)
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--slips", nargs="+", type=int, default=[1, 2, 3], choices=[1, 2, 3])
    parser.add_argument("--only", nargs="+", metavar="EXERCISE")
    options = parser.parse_args()

    def chosen(answers: list[corpus.Answer]) -> list[corpus.Answer]:
        return [a for a in answers if not options.only or a.exercise in options.only]

    if not (right := chosen(corpus.right_answers(options.set))):
        parser.error(f"{options.set} has no answer to {', '.join(options.only)}")
    found: dict[str, object] = {
        "right": len(right),
        "right_passed": sum(evaluate(a.exercise, a.load()).passed for a in right),
    }
    for slips in options.slips:
        if answers := chosen(corpus.wrong_answers(options.set, slips)):
            found[f"slips_{slips}"] = measure(answers, options.list)
            print(slips, found[f"slips_{slips}"], flush=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
