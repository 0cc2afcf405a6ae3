"""What an exercise declares: its checks and its known mistakes."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from grpo_helpers.checking.edits import Edit, Fn
from grpo_helpers.checking.layout import Layout
from grpo_helpers.checking.observers import Case, Observer, result
from grpo_helpers.checking.prose import Prose, read_prose
from grpo_helpers.checking.variations import variations

Rng = np.random.Generator
Cases = Callable[[Rng], Iterable[Case]]


@dataclass(frozen=True, eq=False)
class Check:
    """One clause of a statement: `observe` must see the same of the answer as of the reference.

    `cases` yields arguments by name, first some that can be worked by hand, then random ones.
    """

    name: str
    cases: Cases
    observe: Observer = result
    part: str = "values"
    """The hidden test cell that runs it. With "" it is among the visible checks alone."""
    rtol: float = 1e-5
    atol: float = 1e-7
    positional: bool = False
    """Pass optional arguments by position too. Required ones always are."""
    stated: tuple[object, ...] = ()
    """For worked examples, the results that the statement prints."""
    sealed: Callable[[], bool] = lambda: False
    """While true, only the autograder's hidden tests run it: its verdict would reward guessing."""
    listed: bool = False
    """A task of its own: a failing report opens with its verdict, passed or not."""
    shrinks: bool = True
    """False if a smaller case could be one on which the statement allows another result."""


def worked(*examples: tuple[Case, object], observe: Observer = result, **options: Any) -> Check:
    """The check of a statement's worked examples, each its arguments and its result."""
    name = "gives the worked example" + "s" * (len(examples) > 1)
    cases, stated = zip(*examples, strict=True)
    return Check(name, lambda _: cases, observe, stated=stated, **options)


def realistic(layout: Layout, drawn: Cases, observe: Observer = result, **options: Any) -> Check:
    """The check of each random case in `drawn` with zeros, with ties, with repeats and cut thin."""

    def cases(rng: Rng) -> list[Case]:
        return [varied for case in drawn(rng) for varied in variations(layout, case, rng)]

    name = "holds for zeros, ties, repeats and the smallest shapes"
    return Check(name, cases, observe, **{"part": "edges", **options})


class Mistake:
    """A wrong implementation: the reference after an edit. Several edits are spellings of it.

    `check` is the one that shows it most plainly. Its sentence is in the exercise's Markdown.
    A `sole` mistake is the only way to fail that check and no other, so that is enough to name
    it. This is for rounding and overflow, whose numbers depend on the spelling.
    """

    def __init__(self, id: str, check: Check, *edits: Edit, sole: bool = False) -> None:
        self.id, self.check, self.edits, self.sole = id, check, edits, sole


@dataclass(frozen=True, eq=False)
class Exercise:
    module: str
    """The declaring module's `__file__`. The prose lies beside it, ending in `.md`."""
    reference: Fn
    checks: Sequence[Check]
    mistakes: Sequence[Mistake]
    imports: str = "import torch"
    """What a starter file begins with."""
    offered: Sequence[Fn] = ()
    """The course's functions that the statement lets an answer call."""
    builds_on: Sequence[Fn] = ()
    """The solutions of the earlier exercises that the statement lets an answer build on.

    An answer may call them too. When it is graded, they replace the student's own if that helps.
    """
    layout: Layout = Layout()
    """Without one, a failing case is shown as it is."""
    search_budget: int = 800
    """How many calls of wrong implementations a diagnosis may make. Lower it if a call is slow."""
    circumstances: Callable[[], Hashable] = lambda: None
    """What the cases depend on besides the seed. Their right results are kept for each value."""
    search_repairs: bool = True
    """Whether changed copies of a wrong answer may be run. Not if a call has effects outside."""

    @property
    def name(self) -> str:
        return self.reference.__name__

    @property
    def parts(self) -> list[str]:
        return list(dict.fromkeys(check.part for check in self.checks if check.part))

    @cached_property
    def signature(self) -> inspect.Signature:
        """The reference's signature without annotations."""
        parameters = inspect.signature(self.reference).parameters.values()
        return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])

    @cached_property
    def prose(self) -> Prose:
        return read_prose(self.module)

    def explain(self, mistake_id: str) -> str:
        """What a mistake gets wrong and why that matters, in Markdown."""
        return self.prose.mistakes[mistake_id]

    def wrong(self, mistake_id: str) -> Fn:
        """The implementation that makes a mistake, in its first spelling."""
        mistake = {mistake.id: mistake for mistake in self.mistakes}[mistake_id]
        return mistake.edits[0].apply(self.reference)
