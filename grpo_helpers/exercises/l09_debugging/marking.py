"""The checks that `diagnose` and `repair` share: the form of an answer, and a verdict a case."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from grpo_helpers.exercises.kit import Case, Check, Fn, Remark, Rng, Unanswered
from grpo_helpers.exercises.l09_debugging.caseload import LABELS, Deal, current, in_class

Flaw = Callable[[Any], str]
"""What is wrong with the form of an answer, in words; nothing if it is well formed."""
Verdict = Callable[[Any, Deal, int], str]
"""What is wrong with a well-formed answer to a case, given a seed; nothing if it is right."""

IMPORTS = "import torch\n\nfrom grpo_helpers.exercises.l09_debugging import caseload"
UNANSWERED = Unanswered("no answer yet")
REPEATED = "the same answer as for another case"


def dealt() -> tuple[Deal, ...]:
    return tuple(current().values())


def cases(labels: str | list[str]) -> Callable[[Rng], Iterator[Case]]:
    """The student's cases as they are when the check runs, each with a fresh run seed."""
    return lambda rng: ({"case": current()[at].case(int(rng.integers(10**6)))} for at in labels)


def observer(wanted: str, flaw: Flaw, verdict: Verdict = lambda *_: "") -> Fn:
    """Observes `wanted` or a description of the error, so no report holds the right answer."""

    def observe(fn: Fn, args: Case) -> Remark:
        case, answer = args["case"], fn(**args)
        seen = flaw(answer) or verdict(answer, current()[case.label], case.seed) or wanted
        return seen if isinstance(seen, Remark) else Remark(seen)

    return observe


def all_differ(name: str, flaw: Flaw, gist: Fn) -> Check:
    def observe(fn: Fn, _: Case) -> Remark:
        return Remark(REPEATED if _repeated(fn, flaw, gist) else "a different answer for each")

    return Check(name, lambda _: [{}], observe, part="")


def verdicts(name: str, wanted: str, flaw: Flaw, gist: Fn, verdict: Verdict) -> list[Check]:
    """A check and a hidden test cell for each case. An answer used twice counts for neither."""

    def observe(fn: Fn, args: Case) -> Remark:
        seen = observer(wanted, flaw, verdict)(fn, args)
        return Remark(REPEATED) if args["case"].label in _repeated(fn, flaw, gist) else seen

    return [
        Check(
            name.format(label),
            cases(label),
            observe,
            part=label.lower(),
            sealed=in_class,
            listed=True,
        )
        for label in LABELS
    ]


def _repeated(fn: Fn, flaw: Flaw, gist: Fn) -> list[str]:
    """The labels whose answers have the same `gist` as another's."""
    gists = {}
    for label in LABELS:
        with suppress(Exception):  # A case that is not solved yet costs the others nothing.
            if not flaw(answer := fn(case=current()[label].case())):
                gists[label] = gist(answer)
    return [label for label, own in gists.items() if list(gists.values()).count(own) > 1]
