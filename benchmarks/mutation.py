"""How many small changes to right answers the checks catch.

    python benchmarks/mutation.py [--survivors] [EXERCISE ...]

Lesson 09's two exercises have no solution to mutate: their answers are verdicts on dealt cases.
The last line is JSON. The exit status is 1 if the checks have a hole.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from grpo_helpers import exercises

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.exercises.mutants import mutants, outcome


def main(arguments: list[str]) -> int:
    names = [name for name in arguments if name != "--survivors"]
    total: Counter[str] = Counter()
    print(f"{'exercise':26} mutants  caught  equivalent  holes")
    for name in names or [n for n in exercises.names() if n not in ("diagnose", "repair")]:
        counts: Counter[str] = Counter()
        for mutant in mutants(name):
            verdict, shown_by = outcome(mutant)
            counts[verdict] += 1
            if verdict == "hole" or (verdict == "equivalent" and "--survivors" in arguments):
                print(f"  {verdict}: {mutant.change}  {' '.join(shown_by.split())[:300]}")
        row = (
            f"{counts.total():7} {counts['caught']:7} {counts['equivalent']:11} {counts['hole']:6}"
        )
        print(f"{name:26} {row}", flush=True)
        total += counts
    print(json.dumps({"mutants": total.total(), **total}))
    return int(total["hole"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
