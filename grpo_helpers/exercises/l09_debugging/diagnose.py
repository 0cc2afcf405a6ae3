import difflib
import textwrap

from grpo_helpers.clinic.healthy_parts import PARTS
from grpo_helpers.exercises.kit import Check, Exercise, Mistake, after, describe, instead, worked
from grpo_helpers.exercises.l09_debugging import marking
from grpo_helpers.exercises.l09_debugging.caseload import LABELS, Deal, worked_case
from grpo_helpers.exercises.l09_debugging.faults import FAULTS, HEALTHY, NAMES, evidence_for
from grpo_helpers.exercises.l09_debugging.probes import diagnose

FITS = "the diagnosis that fits"


def flaw(answer: object) -> str:
    if answer is None:
        return marking.UNANSWERED
    if isinstance(answer, list | tuple | set):
        return "a collection of names"
    if not isinstance(answer, str):
        return describe(answer)
    if answer in PARTS:
        return "the name of a part"
    if answer in NAMES:
        return ""
    nearest = difflib.get_close_matches(answer.lower(), NAMES, n=1)
    advice = f". Did you mean {nearest[0]!r}?" if nearest else ""
    return f"{answer[:60]!r}, which is not on the list{advice}"


def verdict(answer: str, deal: Deal, _seed: int) -> str:
    """For a wrong guess, the probe that refutes it. The right answer is not mentioned."""
    if answer == deal.fault:
        return ""
    return textwrap.fill(f"{answer!r}, which does not fit this case. {evidence_for(answer)}", 76)


EXAMPLE = worked(
    ({"case": worked_case()}, FITS), observe=marking.observer(FITS, flaw, verdict), part=""
)
FORM = Check(
    "gives a name from the list for every case",
    marking.cases(LABELS),
    marking.observer("one name from the list", flaw),
    part="",
)
APART = marking.all_differ("gives no name twice", flaw, str)
CASES = marking.verdicts("diagnoses case {}", FITS, flaw, str, verdict)

EXERCISE = Exercise(
    __file__,
    diagnose,
    [EXAMPLE, *CASES, FORM, APART],
    [
        Mistake("part_named", FORM, after(lambda n: FAULTS[n].part if n in FAULTS else n)),
        Mistake("several_names", FORM, after(lambda name: [name, HEALTHY])),
        Mistake("whole_table", FORM, after(lambda name: dict.fromkeys(LABELS, name))),
        Mistake("one_for_all", APART, instead(lambda case: HEALTHY)),
    ],
    imports=marking.IMPORTS,
    search_budget=30,
    circumstances=marking.dealt,
)
