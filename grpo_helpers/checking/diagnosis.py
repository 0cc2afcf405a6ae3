"""Naming the known mistakes that an answer behaves like.

A best-first search looks for the theory, of up to three mistakes, that explains the most failures.
`Evidence.supported` decides which of a theory's mistakes may be named.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.observers import stands_alone, wants_an_error
from grpo_helpers.checking.theories import Suspect, Theory, can_be_made, compatible
from grpo_helpers.checking.trials import Trial
from grpo_helpers.checking.values import scale_or_shift, share_numbers

MOST_MISTAKES = 3
FIRST_CHECKS = 3

Candidate = tuple[Theory, Sequence[Trial]]
"""Mistakes to add to a theory, and the open trials to try them on."""


class SearchStep(IntEnum):
    """Ways to add to a theory, from the cheapest to the dearest."""

    ONE_CHECK = -1
    """One or two mistakes of the same check, for the first few checks that are open."""
    GLANCE = 0
    """One mistake, on the first open case of its check and on a probe."""
    SINGLE = 1
    PAIR = 2
    TRIPLE = 3


class _Task(NamedTuple):
    step: SearchStep
    parent: Theory
    doubtful: bool
    """Whether one of the parent's mistakes may fit by chance. That puts the task off by a step."""
    candidates: Iterator[Candidate]


def diagnose(evidence: Evidence, budget: int, upto: SearchStep, best: Theory = ()) -> Theory:
    """The mistakes to name. `best` is the theory to beat.

    The search ends after about `budget` predictions that name nothing new, or twice that in all.
    """
    best = best or _best_single(evidence)
    if best and not evidence.unexplained(best):
        return best
    start = found_at = evidence.calls
    seen = {frozenset[Suspect](), frozenset(best)}
    agenda: list[_Task] = []

    def plan(step: SearchStep, parent: Theory, doubtful: bool) -> None:
        if len(parent) + max(step, 1) <= MOST_MISTAKES:
            agenda.append(_Task(step, parent, doubtful, _candidates(evidence, parent, step, best)))
            agenda.sort(key=lambda t: (max(t.step + t.doubtful, 0), -len(t.parent), t.step))

    for parent in dict.fromkeys([best, ()]):
        plan(SearchStep.ONE_CHECK, parent, False)
    while agenda and evidence.calls < min(found_at + budget, start + 2 * budget):
        task = agenda[0]
        added, trials = next(task.candidates, ((), ()))
        theory = task.parent + added
        if not added:
            del agenda[0]
            if task.step < upto:
                plan(SearchStep(task.step + 1), task.parent, task.doubtful)
        elif frozenset(theory) not in seen and _gains(evidence, theory, added, trials):
            seen.add(frozenset(theory))
            if _is_better(evidence, named := evidence.supported(theory), best):
                best, found_at = _respelt(evidence, named), evidence.calls
                if not (evidence.unexplained(best) or evidence.mispredicted(best)):
                    break
            tried = [*trials, *evidence.grounds(theory, added[0])]
            firm = any(t.is_fingerprint and evidence.explains(theory, t) for t in tried)
            doubtful = named != theory and (task.doubtful or not firm)
            plan(SearchStep.GLANCE if doubtful else SearchStep.ONE_CHECK, theory, doubtful)
    return _simplest(evidence, best)


def _respelt(evidence: Evidence, theory: Theory) -> Theory:
    """The search takes the first spelling that fits a mistake's own check. Another may fit more."""
    for at, (mistake, _) in enumerate(theory):
        for suspect in (s for s in evidence.suspects if s[0] is mistake and s not in theory):
            other, left = (*theory[:at], suspect, *theory[at + 1 :]), evidence.unexplained(theory)
            gains = left and can_be_made(other) and evidence.explains(other, left[-1])
            if gains and _is_better(evidence, other, theory) and evidence.supported(other) == other:
                theory = other
    return theory


def _simplest(evidence: Evidence, theory: Theory) -> Theory:
    """One mistake in place of two, if it explains what both stand on."""
    for pair in combinations(theory, 2):
        rest = tuple(suspect for suspect in theory if suspect not in pair)
        checks = [mistake.check for mistake, _ in pair]
        grounds = [trial for suspect in pair for trial in evidence.grounds(theory, suspect)]
        for suspect in evidence.suspects_for(rest):
            fewer = (*rest, suspect)
            fits = suspect[0].check in checks and all(evidence.explains(fewer, t) for t in grounds)
            if fits and evidence.supported(fewer) == fewer:
                return _simplest(evidence, fewer)
    return theory


def _best_single(evidence: Evidence) -> Theory:
    """Most answers make one mistake, which explains every failure of its own check."""
    best: Theory = ()
    for suspect in evidence.suspects_for(()):
        own = (t for t in evidence.unexplained(()) if t.check.name == suspect[0].check.name)
        alone = (suspect,)
        if all(evidence.explains(alone, t) for t in own):
            best = alone if _is_better(evidence, evidence.supported(alone), best) else best
            if best and not (evidence.unexplained(best) or evidence.mispredicted(best)):
                break
    return best


def _gains(evidence: Evidence, theory: Theory, added: Theory, trials: Sequence[Trial]) -> bool:
    explains = any(evidence.explains(theory, trial) for trial in trials)
    return explains and not any(evidence.refuted(theory, suspect) for suspect in added)


def _is_better(evidence: Evidence, theory: Theory, best: Theory) -> bool:
    """More mistakes are no better than fewer that explain what each of them stands on."""

    def covers(fewer: Theory, more: Theory) -> bool:
        grounds = (trial for suspect in more for trial in evidence.grounds(more, suspect))
        return len(fewer) < len(more) and all(evidence.explains(fewer, t) for t in grounds)

    def rank(candidate: Theory) -> tuple[int, ...]:
        return (
            len(evidence.unexplained(candidate)),
            len(candidate),
            evidence.mispredicted(candidate),
        )

    if not theory or covers(best, theory):
        return False
    return covers(theory, best) or rank(theory) < rank(best)


def _candidates(
    evidence: Evidence, parent: Theory, step: SearchStep, best: Theory
) -> Iterator[Candidate]:
    suspects, left = evidence.suspects_for(parent), evidence.unexplained(parent)
    if step == SearchStep.ONE_CHECK:
        yield from _of_one_check(evidence, parent, suspects, best)
        return
    if step == SearchStep.GLANCE and parent:  # Other spellings can wait.
        suspects = [s for s in suspects if not _is_other_spelling(s)]
    for suspect in suspects if step <= SearchStep.SINGLE else ():
        own = [trial for trial in left if trial.check.name == suspect[0].check.name]
        yield (suspect,), own if step else own[:1]
    left = [trial for trial in left if not evidence.explains(best, trial)]
    for probe in _probes(left)[: 2 if step else 1]:
        alike = [s for s in suspects if not stands_alone(s[0].check.observe)]
        if (
            step > SearchStep.SINGLE
        ):  # Few mistakes show on a small case, so there are few to combine.
            telling = [t for t in left if t.check is probe.check and t.is_fingerprint]
            probe = min(telling or [probe], key=lambda trial: trial.size)
            alike.sort(key=lambda s: (s[0].check is not probe.check, _is_other_spelling(s)))
        for added in _combinations(_active(evidence, parent, alike, probe), max(step, 1)):
            yield added, [probe]


def _of_one_check(
    evidence: Evidence, parent: Theory, suspects: Sequence[Suspect], best: Theory
) -> Iterator[Candidate]:
    left = [t for t in evidence.unexplained(parent) if not evidence.explains(best, t)]
    for check in list(dict.fromkeys(mistake.check for mistake, _ in suspects))[:FIRST_CHECKS]:
        if not (telling := [t for t in left if t.check is check and t.is_fingerprint]):
            continue
        probe = min(telling, key=lambda trial: trial.size)
        own = [suspect for suspect in suspects if suspect[0].check is check]
        active = sorted(_active(evidence, parent, own, probe), key=_is_other_spelling)
        for count in range(1, min(2, MOST_MISTAKES - len(parent)) + 1):
            for added in _combinations(active, count):
                yield added, [probe]
                if evidence.explains(parent + added, probe):
                    return


def _is_other_spelling(suspect: Suspect) -> bool:
    return suspect[1] is not suspect[0].edits[0]


def _combinations(suspects: Iterable[Suspect], count: int) -> Iterator[Theory]:
    """Those that can be made together. All among the first few come before any with the next."""
    earlier: list[Suspect] = []
    for suspect in suspects:
        for others in combinations(earlier, count - 1):
            if can_be_made(added := (*others, suspect)):
                yield added
        earlier.append(suspect)


def _probes(left: Sequence[Trial]) -> list[Trial]:
    """Each check's last open case. That is a random one, on which little agrees by chance."""
    numeric = [t for t in left if not (t.got.symptom or t.got.in_words)]
    numeric = [trial for trial in numeric if not trial.check.stated] or numeric
    last = {t.check.name: t for t in numeric} | {t.check.name: t for t in numeric if t.original}
    return list(last.values())


def _active(
    evidence: Evidence, parent: Theory, suspects: Sequence[Suspect], probe: Trial
) -> Iterator[Suspect]:
    """The suspects that change the result on `probe`, in one spelling for each such change."""
    before, seen = evidence.predict(parent, probe), set()
    for suspect in suspects:
        if compatible(parent, suspect):
            after = evidence.predict((*parent, suspect), probe)
            change = suspect[0].id, after.digest
            if not (after.broken or change in seen or before.matches(after, probe.check)):
                seen.add(change)
                yield suspect


def by_elimination(evidence: Evidence, theory: Theory) -> Theory:
    """The `sole` mistakes that the theory leaves no doubt about."""
    found = _of_lone_checks(evidence, theory)
    found += _of_the_last_check(evidence, theory + found)
    return found[: MOST_MISTAKES - len(theory)]


def _of_lone_checks(evidence: Evidence, theory: Theory) -> Theory:
    """Of checks that no wrong number can fail. A crash can, so there must be none elsewhere."""
    left = evidence.open(theory)
    if any(t.got.error and not wants_an_error(t.check.observe) for t in left):
        return ()
    checks = {trial.check.name for trial in left if stands_alone(trial.check.observe)}
    checks -= {mistake.check.name for mistake, _ in theory}
    sole = (s for s in reversed(evidence.suspects) if s[0].sole and s[0].check.name in checks)
    return tuple({suspect[0].check.name: suspect for suspect in sole}.values())


def _of_the_last_check(evidence: Evidence, theory: Theory) -> Theory:
    """Of the one mistake's check that is left open."""
    left = evidence.unexplained(theory)
    if any(t.got.error or t.check.stated for t in left):
        return ()
    checks = {trial.check.name for trial in left if not evidence.may_follow(theory, trial)}
    named = {mistake.check.name for mistake, _ in theory if not mistake.sole}
    if any(trial.check.name in named and trial.is_fingerprint for trial in left):
        return ()  # An unknown fault shares a check with a known one, and may fail others too.
    checks -= {mistake.check.name for mistake, _ in theory}
    checks &= {mistake.check.name for mistake in evidence.exercise.mistakes}
    return tuple(s for s in evidence.suspects if s[0].sole and checks == {s[0].check.name})[:1]


def in_disguise(evidence: Evidence, theory: Theory) -> list[Suspect]:
    """The further mistakes whose numbers a random case shows: moved about, scaled or shifted."""
    left = [trial for trial in evidence.unexplained(theory) if trial.original]
    probes = [trial for trial in _probes(left) if trial.is_fingerprint][:2]
    if len(theory) == MOST_MISTAKES or not probes:
        return []

    def shows(grown: Theory) -> bool:
        first = evidence.predict(grown, probes[0]).value, probes[0].got.value
        if getattr(first[1], "size", 0) > 2:
            return bool(share_numbers(*first) or scale_or_shift([first]))
        return bool(
            scale_or_shift([(evidence.predict(grown, t).value, t.got.value) for t in probes])
        )

    if shows(theory):
        return []
    active = _active(evidence, theory, evidence.suspects_for(theory), probes[0])
    return [suspect for suspect in active if shows((*theory, suspect))]
