"""How well reports explain the model-written wrong answers in `tests/exercises/slips`.

    python benchmarks/feedback.py [--list] [fresh|tuning]

`fresh` holds answers that the checker was not adjusted to. An answer counts as *named* if each of
its slips has a likely cause, *related* if the rest has an observation, and *shown* if all that the
report has for some slip is a small input. A name that is not among an answer's labels is *other*:
it is false, or it fits a slip that was labelled unknown. `--list` prints those for reading.
Times are CPU seconds. The last line is JSON.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from grpo_helpers import evaluate

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.exercises import corpus


def measure(answers: list[corpus.Answer], listing: bool) -> dict[str, float]:
    counts: Counter[str] = Counter()
    times, lines = [], []
    for answer in answers:
        fn, began = answer.load(), time.process_time()
        report = evaluate(answer.exercise, fn)
        times.append(time.process_time() - began)
        lines.append(str(report).count("\n") + 1)
        named = len(report.mistakes) >= len(answer.slips)
        counts[
            "passed"
            if report.passed
            else "named"
            if named
            else "related"
            if report.observations
            else "shown"
        ] += 1
        if other := set(report.mistakes) - set(answer.mistakes):
            counts["other"] += 1
            print(*[f"  {answer.exercise} {answer.slips}: {sorted(other)}\n"] * listing, end="")
    times.sort()
    seconds = {
        "median_seconds": round(times[len(times) // 2], 3),
        "slowest_seconds": round(times[-1], 3),
    }
    slow = sum(t > 0.5 for t in times)
    return {
        "answers": len(answers),
        **counts,
        **seconds,
        "over_half_a_second": slow,
        "most_lines": max(lines),
    }


def main(arguments: list[str]) -> None:
    name = next((word for word in arguments if word != "--list"), "fresh")
    right = corpus.right_answers(name)
    found: dict[str, object] = {
        "right": len(right),
        "right_passed": sum(evaluate(a.exercise, a.load()).passed for a in right),
    }
    for slips in (1, 2, 3):
        found[f"slips_{slips}"] = measure(corpus.wrong_answers(name, slips), "--list" in arguments)
        print(slips, found[f"slips_{slips}"], flush=True)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1:])
