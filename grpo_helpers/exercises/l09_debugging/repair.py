from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from grpo_helpers.clinic.case import Case, Part
from grpo_helpers.clinic.healthy_parts import PARTS, PARTS_BY_LESSON
from grpo_helpers.exercises.kit import (
    Check,
    Exercise,
    Fn,
    Mistake,
    after,
    around,
    describe,
    instead,
    worked,
)
from grpo_helpers.exercises.l09_debugging import marking
from grpo_helpers.exercises.l09_debugging.caseload import LABELS, Deal, worked_case
from grpo_helpers.exercises.l09_debugging.contracts import breach
from grpo_helpers.exercises.l09_debugging.faults import ALL_FAULTS, HEALTHY
from grpo_helpers.exercises.l09_debugging.probes import diagnose

MENDED = "the broken part, mended; or {} if none is broken"


def repair(case: Case) -> dict[str, Fn]:
    """The broken part's name and a healthy one to put in its place."""
    if (name := diagnose(case)) == HEALTHY:
        return {}
    part = ALL_FAULTS[name].part
    return {part: partial(PARTS_BY_LESSON[case.card.lesson][part], case.card)}


def flaw(answer: object, parts: Collection[str] = PARTS) -> str:
    if answer is None:
        return marking.UNANSWERED
    if not isinstance(answer, Mapping):
        return "a function with no name beside it" if callable(answer) else describe(answer)
    if len(answer) > 1:
        return "more than one entry"
    for name, part in answer.items():
        if name in (*ALL_FAULTS, HEALTHY):
            return "a diagnosis where the part's name belongs"
        if name not in parts:
            return f"the key {name!r}, which is none of {', '.join(parts)}"
        if isinstance(part, Part):
            return "a part of a case, handed back"
        if not callable(part):
            return f"{describe(part)} where the function belongs"
    return ""


def works(answer: Mapping[str, Fn], deal: Deal, seed: int) -> str:
    """Whether the part does its job. That is no clue to whether it was the broken one."""
    rng = np.random.default_rng(seed)
    return "".join(breach(name, part, deal.card, rng) for name, part in answer.items())


def verdict(answer: Mapping[str, Fn], deal: Deal, seed: int) -> str:
    broken = [] if deal.fault == HEALTHY else [ALL_FAULTS[deal.fault].part]
    if list(answer) == broken:
        return works(answer, deal, seed)
    if not answer:
        return "{}, but this case has a broken part"
    return f"a new {next(iter(answer))} part, but the case's own has nothing wrong with it"


EXAMPLE = worked(
    ({"case": worked_case()}, MENDED), observe=marking.observer(MENDED, flaw, verdict), part=""
)
FORM = Check(
    "gives every case one part that does what the card says, or none",
    marking.cases(LABELS),
    marking.observer("{name: a function that works}, or {}", flaw, works),
    part="",
)
APART = marking.all_differ("replaces no part twice, and leaves at most one case alone", flaw, list)
CASES = marking.verdicts("repairs case {}", MENDED, flaw, list, verdict)


def _keyed_by_fault(fn: Fn, args: dict[str, Case]) -> dict[str, Fn]:
    return {diagnose(args["case"]): part for part in fn(**args).values()}


def _handed_back(fn: Fn, args: dict[str, Case]) -> dict[str, Fn]:
    return {name: getattr(args["case"].parts, name) for name in fn(**args)}


EXERCISE = Exercise(
    __file__,
    repair,
    [EXAMPLE, *CASES, FORM, APART],
    [
        Mistake("bare_function", FORM, after(lambda parts: next(iter(parts.values()), parts))),
        Mistake("several_parts", FORM, instead(lambda case: dict(PARTS))),
        Mistake("keyed_by_fault", FORM, around(_keyed_by_fault)),
        Mistake("handed_back", FORM, around(_handed_back)),
        Mistake("one_for_all", APART, instead(lambda case: {})),
    ],
    imports=marking.IMPORTS,
    search_budget=30,
    circumstances=marking.dealt,
)
