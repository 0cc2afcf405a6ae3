"""Finding where an answer goes wrong, by changing up to three places of it and running that.

The search is best first. How near a version is to the right answer only decides what is tried next.
`Version.is_credible` decides what may be reported.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from grpo_helpers.checking import isolation, output
from grpo_helpers.checking.diagnosis import MOST_MISTAKES, SearchStep, by_elimination, diagnose
from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.leads import Lead, Screening
from grpo_helpers.checking.plainest import settles_a_test, with_removals, without_needless
from grpo_helpers.checking.probing import OutOfProbes, Prober
from grpo_helpers.checking.programs import Unfit, read_program
from grpo_helpers.checking.slips import Mutation
from grpo_helpers.checking.theories import Theory, agrees
from grpo_helpers.checking.trials import Trial
from grpo_helpers.checking.versions import Version
from grpo_helpers.checking.workbench import Run, Workbench

MOST_PROBES = 4
DELAY = 0.08
"""What each round of changes puts a version off by, and what each of its repairs does."""


@dataclass(eq=False)
class _Task:
    """A version to try changes on. It is made when its turn comes."""

    make: Callable[[], Version]
    distance: float = 1
    """What is still wrong, as a share of what the answer itself has wrong. At first a guess."""
    discount: float = 1
    """Less than 1 if its repairs add milestones."""
    delay: float = 0
    crashing: set[object] = field(default_factory=set)
    """The keys of the changes that brought an exception about, here or in an earlier version."""
    rounds: Iterator[list[Lead]] | None = None

    def following(self, lead: Lead, make: Callable[[], Version]) -> "_Task":
        discount = 1 - math.copysign(abs(lead.gain) ** 0.5, lead.gain) / 2
        delay = DELAY * (1 if lead.run.change.is_lossless else 3) + lead.drops_a_variable
        distance = self.distance * lead.loss
        return _Task(make, distance, self.discount * discount, self.delay + delay, {*self.crashing})


def repaired(
    prober: Prober, evidence: Evidence, theory: Theory, began: float, briefly: bool = False
) -> Version | None:
    """The best repaired version that is found in time. `began` is the check's start in CPU time.

    With `briefly`, single changes are tried on one failure, and no more.
    """
    exercise = prober.exercise
    # Where a check is a task of its own, trying answers one by one would be guessing.
    guessable = any(check.listed or check.sealed() for check in exercise.checks)
    if guessable or not exercise.search_repairs or prober.is_spent or evidence.constant:
        return None
    try:
        start = Version(read_program(exercise, prober.answer), (), evidence, theory)
    except Unfit:
        return None
    search = _Search(Workbench(prober, began), start, briefly)
    with suppress(OutOfProbes), output.captured(), isolation.answering():
        search.run()
    return search.best if search.best.repairs else None


class _Search:
    def __init__(self, bench: Workbench, start: Version, briefly: bool = False) -> None:
        self.bench, self.start, self.best, self.briefly = bench, start, start, briefly

    def run(self) -> None:
        agenda, versions = [_Task(self._afresh)], dict[_Task, Version]()
        while agenda and self.best.left and not self.bench.is_late():
            task = min(agenda, key=lambda task: task.distance * task.discount + task.delay)
            if task.rounds is None:
                self._consider(versions.setdefault(task, task.make()))
                task.distance = versions[task].distance / self.start.distance
                task.rounds = self._rounds(versions[task], task.crashing)
            elif (leads := next(task.rounds, None)) is None:
                agenda.remove(task)
            else:
                grown = partial(self._grown, versions[task])
                agenda += [task.following(lead, partial(grown, lead)) for lead in leads]
                task.delay += DELAY

    def _afresh(self) -> Version:
        """The answer, or if a default keeps state between calls, the answer without that."""
        start, bench = self.start, self.bench
        kept = start.program.kept_defaults
        if len(kept) == 1:  # A new build resets them all, so it cannot tell two apart.
            build, trials = bench.build(start.program), start.evidence.trials
            if not all(agrees(t.got, bench.trial(build, t)) for t in trials):
                run = Run(kept[0], build, trials[0].got, [])
                return self._grown(start, Lead(run, start.theory, 0, 0, True, False))
        return start

    def _consider(self, version: Version) -> None:
        if version.rank < self.best.rank and version.is_credible(self.start):
            plain = without_needless(self.bench, self.start, version)
            plain = with_removals(self.bench, self.start, plain)
            if plain.repairs != version.repairs:  # A removal may take another repair with it.
                plain = without_needless(self.bench, self.start, plain)
            if plain.without_doubtful(self.start) is plain and not settles_a_test(
                self.bench, self.start, plain
            ):
                self.best = plain

    def _rounds(self, version: Version, crashing: set[object]) -> Iterator[list[Lead]]:
        """For each probe, the leads among the likely changes and then among the others."""
        if len(version.repairs) == (1 if self.briefly else MOST_MISTAKES):
            return
        done = {repair.position for repair in version.repairs}
        changes = version.program.changes(self.bench.exercise)
        changes = [c for c in changes if c.position not in done and c.key not in crashing]
        tiers = [[c for c in changes if c.is_likely == likely] for likely in (True, False)]
        for at, probe in enumerate(_probes(version)[: 1 if self.briefly else MOST_PROBES]):
            screening = Screening(self.bench, version, probe)
            if not screening.is_repeatable:
                return
            leads = (self._leads(screening, tier, crashing) for tier in tiers)
            if version is self.start and not at:  # One unlikely change may explain it all.
                yield [lead for some in leads for lead in some]
            else:
                yield from leads

    def _leads(
        self, screening: Screening, changes: list[Mutation], crashing: set[object]
    ) -> list[Lead]:
        version, probe = screening.version, screening.probe
        runs: list[Run] = []
        leads: list[Lead] = []
        for run in self.bench.runs(version.program, changes, probe, crashing):
            may_be_shorter = version is self.start and self.best.causes > 1
            if not (self.best.left or may_be_shorter or self.best.drops_a_variable(self.start)):
                break
            if run.got.error and not probe.got.error:
                crashing.add(run.change.key)
                continue
            runs.append(run)
            for lead in screening.exact(run):
                leads.append(lead)
                if not lead.loss and set(lead.theory) <= set(version.theory):
                    grown = self._grown(version, lead)
                    if not grown.left:
                        self._consider(grown)
        return screening.worth_following(leads, runs) if self.best.left else []

    def _grown(self, version: Version, lead: Lead) -> Version:
        exercise, trials = self.bench.exercise, version.evidence.trials
        changed = [self.bench.trial(lead.run.build, trial) for trial in trials]
        evidence = Evidence(exercise, changed, version.evidence.runs)
        repairs, theory = (*version.repairs, lead.run.change), evidence.supported(lead.theory)
        program = version.program.changed(lead.run.change)
        grown = Version(program, repairs, evidence, theory, lead.is_sound)
        has_room = len(repairs) + len(theory) < MOST_MISTAKES
        is_trusted = lead.is_sound or grown.mends_the_formula(self.start)
        if is_trusted and has_room and grown.left and not self.bench.is_late():
            theory = diagnose(evidence, exercise.search_budget // 16, SearchStep.SINGLE, theory)
        if set(theory) - set(version.theory):
            theory = evidence.beyond_doubt(theory)
        theory += by_elimination(evidence, theory)
        return replace(grown, theory=theory).without_doubtful(self.start)


def _probes(version: Version) -> list[Trial]:
    """Open failures to try every change on.

    On random numbers, milestones tell most. A small case is quick, and seldom shows two faults.
    """
    left = sorted(version.left, key=lambda t: (t.expected.in_words, t.expected.symptom, t.size))
    drawn = [t for t in left if t.is_drawn and t.original and t.check.part == "values"]
    smallest: dict[str, Trial] = {}
    for trial in left:
        smallest.setdefault(trial.check.name, trial)
    return list(dict.fromkeys([*drawn[:1], *smallest.values()]))
