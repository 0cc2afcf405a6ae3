"""The plainest account among repairs that give the same results."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.slips import Mutation, Slip
from grpo_helpers.checking.syntax import binary, literal
from grpo_helpers.checking.theories import agrees, without
from grpo_helpers.checking.trials import Trial
from grpo_helpers.checking.versions import Version
from grpo_helpers.checking.workbench import Workbench


def without_needless(bench: Workbench, start: Version, version: Version) -> Version:
    """An early change may have helped by chance, and been outdone by a later one."""
    for at in range(len(version.repairs) - 1):
        rest = version.repairs[:at] + version.repairs[at + 1 :]
        if program := start.program.redone(rest, bench.exercise):
            build = bench.build(program)
            if all(agrees(t.got, bench.trial(build, t)) for t in _largest_first(version)):
                fewer = replace(version, program=program, repairs=rest)
                return without_needless(bench, start, fewer)
    return version


def with_removals(bench: Workbench, start: Version, version: Version) -> Version:
    """A change may only switch a step off, as dividing by 1 does. Then the step is the fault.

    Or it may turn a step into a known mistake, which goes when the step does. Or all that it does
    may be to make a copy, as negating zeros does.
    """
    for repair in (repair for repair in version.repairs if not repair.removes):
        version = _removal_for(bench, start, version, repair) or version
    return version


def _removal_for(
    bench: Workbench, start: Version, version: Version, repair: Mutation
) -> Version | None:
    rest = tuple(other for other in version.repairs if other is not repair)
    if not (program := start.program.redone(rest, bench.exercise)):
        return None
    removals = [c for c in program.changes(bench.exercise) if _is_plainer(c, repair)]
    removals.sort(key=lambda change: len(list(ast.walk(change.place))))
    evidence, theory, trials = version.evidence, version.theory, _largest_first(version)
    fewer = [] if version.left else [without(theory, suspect) for suspect in theory]
    for change, build in zip(removals, bench.builds(program, removals), strict=True):
        repairs, changed = (*rest, change), program.changed(change)
        if all(agrees(t.got, bench.trial(build, t)) for t in trials):
            return Version(
                changed, repairs, evidence, theory, version.is_sound and not change.removes
            )
        for left in fewer:
            if all(agrees(evidence.predict(left, t), bench.trial(build, t)) for t in trials):
                tried = [bench.trial(build, trial) for trial in evidence.trials]
                anew = Evidence(bench.exercise, tried, evidence.runs)
                return Version(changed, repairs, anew, left, version.is_sound)
    return None


def settles_a_test(bench: Workbench, start: Version, version: Version) -> bool:
    """Whether a changed comparison is always true or always false, and so skips a faulty branch."""
    trials = _largest_first(version)
    for repair in (repair for repair in version.repairs if repair.slip is Slip.COMPARISON):
        rest = [other for other in version.repairs if other is not repair]
        if not (program := start.program.redone(rest, bench.exercise)):
            continue
        for change in (c for c in program.changes(bench.exercise) if c.key == repair.key):
            test = change.edits[change.place]
            fixed = binary(test, ast.BitOr, literal(True)), binary(test, ast.BitAnd, literal(False))
            settled = [
                change._replace(edits={change.place: f}, key=(change.key, at))
                for at, f in enumerate(fixed)
            ]
            for build in bench.builds(program, settled):
                if all(agrees(t.got, bench.trial(build, t)) for t in trials):
                    return True
    return False


def _is_plainer(change: Mutation, repair: Mutation) -> bool:
    """Whether it removes a step around the repair's place, or makes a copy there."""
    outer, inner = change.position, repair.position
    if change.slip is Slip.IN_PLACE:
        return outer == inner and repair.slip is not Slip.IN_PLACE
    return change.removes and outer[:2] <= inner[:2] and inner[2:] <= outer[2:]


def _largest_first(version: Version) -> Sequence[Trial]:
    return sorted(version.evidence.trials, key=lambda trial: -trial.size)
