"""Model-written and model-labelled answers, kept in `slips/*.txt` as right ones and slips in them.

    === EXERCISE
    a right answer
    --- MISTAKE :: old => new && old => new

MISTAKE is a known mistake's id, several joined by `+`, or `?` for one that is not in the catalogue.
`⏎` stands for a line break.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import reduce
from pathlib import Path

from grpo_helpers import exercises
from grpo_helpers.checking.files import load_answer

IMPORTS = "import math, re\nimport numpy as np\nimport torch\nimport torch.nn.functional as F\n"
UNKNOWN = "?"
SETS = tuple(sorted(path.stem for path in Path(__file__).with_name("slips").glob("*.txt")))
"""Only `tuning` and `unusual` label their slips. Those in `subtle` aim to get past checks."""
FRESH = "fresh"
"""The checker was adjusted to every other set."""
WHOLE = (FRESH, "handed_in", "beginners", "hurried", *(s for s in SETS if s.endswith("_class")))
"""The sets in which an answer makes all its slips at once."""


def header(name: str) -> str:
    """What is in scope for an answer in its lesson."""
    exercise = exercises.load(name)
    earlier = (f"from {fn.__module__} import {fn.__name__}\n" for fn in exercise.builds_on)
    return f"{IMPORTS}{exercise.imports}\n{''.join(earlier)}"


@dataclass(frozen=True)
class Answer:
    exercise: str
    source: str
    mistakes: tuple[str, ...] = ()
    slips: tuple[str, ...] = ()
    right: str = ""
    """The source before the slips."""

    @property
    def module(self) -> str:
        return header(self.exercise) + self.source

    @property
    def changed_lines(self) -> set[int]:
        """The numbers in `module` of the lines that slips changed, or took a neighbour from."""
        old, new = self.right.split("\n"), self.source.split("\n")
        first = self.module.count("\n") - len(new) + 2
        return {
            first + at
            for kind, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
            for at in range(start, end) or (start - 1, start)
        }

    def load(self):
        return load_answer(self.module, self.exercise, "answer.py")

    def without_slip(self, slip: str) -> "Answer | None":
        answer = Answer(self.exercise, self.right)
        for other in self.slips:
            answer = answer if other == slip else answer and answer.with_slip(f"? :: {other}")
        return answer

    def with_slip(self, line: str) -> "Answer | None":
        """None if the text that the slip changes is not there."""
        label, changes = line.split(" :: ")
        source = self.source
        for change in changes.split("&&"):
            old, new = (side.strip(" ").replace("⏎", "\n") for side in change.split("=>"))
            if old not in source:
                return None
            source = source.replace(old, new)
        mistakes, slips = (*self.mistakes, *label.split("+")), (*self.slips, changes)
        return Answer(self.exercise, source, mistakes, slips, self.right or self.source)


def _entries(name: str) -> Iterator[tuple[Answer, list[str]]]:
    text = (Path(__file__).with_name("slips") / f"{name}.txt").read_text(encoding="utf-8")
    for entry in re.split(r"(?m)^=== ", text)[1:]:
        head, *slips = (part.rstrip("\n") for part in re.split(r"(?m)^--- ", entry))
        yield Answer(*head.split("\n", 1)), slips


def _compiles(source: str) -> bool:
    try:
        compile(source, "answer.py", "exec")
    except SyntaxError:
        return False
    return True


def right_answers(name: str) -> list[Answer]:
    return [answer for answer, _ in _entries(name)]


def wrong_answers(name: str, slips: int = 1, each: int = 3) -> list[Answer]:
    """Those with so many slips. Outside `WHOLE`, several are a seeded choice on different lines."""
    found = []
    for right, lines in _entries(name):
        if name in WHOLE:
            found += [reduce(Answer.with_slip, lines, right)] * (len(lines) == slips)
            continue
        singles = [right.with_slip(line) for line in lines]
        assert all(singles), f"{right.exercise}: {lines[singles.index(None)]}"
        if slips == 1:
            found += singles
            continue
        rng, made = random.Random(f"{right.exercise} {slips}"), {}
        for _ in range(50 if len(lines) >= slips else 0):
            chosen, answer = sorted(rng.sample(range(len(lines)), slips)), right
            touched = [
                set(right.source.split("\n")) - set(singles[at].source.split("\n")) for at in chosen
            ]
            for at in chosen:
                answer = answer and answer.with_slip(lines[at])
            apart = sum(map(len, touched)) == len(set().union(*touched))
            if answer and apart and _compiles(answer.source):
                made[answer.source] = answer
        found += list(made.values())[:each]
    return found
