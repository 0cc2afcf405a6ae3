"""How long a check takes, diagnosis included, for every known mistake of every exercise.

    python benchmarks/checks.py [EXERCISE ...]

Times are CPU seconds. Imports are not counted, since a lesson's set-up cell has paid for them.
The last line is JSON.
"""

import json
import statistics
import sys
import time

from grpo_helpers import exercises
from grpo_helpers.checking.model import Exercise
from grpo_helpers.checking.runner import judge


def seconds(exercise: Exercise, answer: object) -> float:
    began = time.process_time()
    str(judge(exercise, answer, trusted=True))
    return time.process_time() - began


def main(names: list[str]) -> None:
    slowest = {}
    print(f"{'exercise':26} checks mistakes    right   median  slowest   slowest / right")
    for name in names:
        exercise = exercises.load(name)
        seconds(exercise, exercise.reference)
        right = seconds(exercise, exercise.reference)
        wrong = [seconds(exercise, exercise.wrong(mistake.id)) for mistake in exercise.mistakes]
        slowest[name] = round(max(wrong), 3)
        times = "".join(f"{t:8.3f}s" for t in (right, statistics.median(wrong), max(wrong)))
        counts = f"{len(exercise.checks):6} {len(wrong):8}"
        print(f"{name:26} {counts}{times} {max(wrong) / right:8.1f}", flush=True)
    print(json.dumps({"slowest_seconds": max(slowest.values()), "by_exercise": slowest}))


if __name__ == "__main__":
    main(sys.argv[1:] or exercises.names())
