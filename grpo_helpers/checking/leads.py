"""Which changes of one version of an answer are worth following up, judged on one open failure.

A change is a lead if it gives the right result there, or just what some known mistakes give. So a
slip and a known mistake that hide each other are both found, by running each side once and
matching the results. Failing that, a change is a lead if it comes nearer to the right result.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from grpo_helpers.checking.closeness import closeness
from grpo_helpers.checking.diagnosis import MOST_MISTAKES
from grpo_helpers.checking.theories import Theory, agrees, compatible
from grpo_helpers.checking.trials import CallResult, Trial
from grpo_helpers.checking.values import leaves
from grpo_helpers.checking.versions import Version
from grpo_helpers.checking.workbench import MANY_PASSES, Run, Workbench

SAMPLE = 5
"""Open failures, and as many other trials, that screen a change before all are run."""
MOST_PAIRS, MOST_THEORIES = 150, 4
"""Pairs of known mistakes that are run on a probe, and theories that are tried for one result."""
MOST_NEARER = 5
SLACK = 1.3
"""Undoing an early slip may make results somewhat worse, while a later one is still there."""


class Lead(NamedTuple):
    run: Run
    theory: Theory
    """The known mistakes that may be left with the change."""
    loss: float
    """How far the sample then is from the theory, as a share of how far it is now."""
    gain: float
    """The share of the milestones that the change adds."""
    is_sound: bool
    drops_a_variable: bool


class Screening:
    def __init__(self, bench: Workbench, version: Version, probe: Trial) -> None:
        self.bench, self.version, self.probe = bench, version, probe
        self._targets, self._sample = _Targets(version, probe), _sample(version, probe)
        self._own_loss = sum(1 - self._closeness(t.got, t, version.theory) for t in self._sample)
        self._milestones = bench.milestones(probe)
        got, seen = bench.run(bench.build(version.program), probe, MANY_PASSES)
        self._reached = self._milestones.reached(seen)
        # An answer that keeps state does not behave like a fresh copy of itself.
        self.is_repeatable = (
            probe.got.matches(got, probe.check) or version.program.may_read_unset_memory
        )

    def exact(self, run: Run) -> list[Lead]:
        """For each theory that gives the run's result."""
        found = (self._lead(run, theory, 1) for theory in self._targets.giving(run))
        return [lead for lead in found if lead]

    def worth_following(self, exact: Sequence[Lead], runs: Sequence[Run]) -> list[Lead]:
        """The `exact` leads, and others among `runs` if those fall short. No two do the same."""
        leads = list(exact)
        if not leads and not self.bench.is_late(0.9):
            self._targets.add_pairs()
            leads = [lead for run in runs for lead in self.exact(run)]
        if len(self.version.repairs) + 1 < MOST_MISTAKES and all(lead.loss for lead in leads):
            taken = {lead.run.change.key for lead in leads}
            leads += self._nearer([run for run in runs if run.change.key not in taken])
        distinct: dict[object, Lead] = {}
        for lead in sorted(leads, key=lambda x: (x.loss, len(x.theory), x.drops_a_variable)):
            results = (self.bench.trial(lead.run.build, trial).got for trial in self._sample)
            distinct.setdefault((lead.gain, *map(_digest, results)), lead)
        return list(distinct.values())

    def _nearer(self, runs: Sequence[Run]) -> list[Lead]:
        theory = self.version.theory
        own = self._closeness(self.probe.got, self.probe, theory)
        gains = [self._closeness(r.got, self.probe, theory) - own + self._gain(r)[0] for r in runs]
        best = [at for at in np.argsort(np.negative(gains), kind="stable") if gains[at] > 0]
        found = (self._lead(runs[at], theory, SLACK) for at in best[:MOST_NEARER])
        return [lead for lead in found if lead]

    def _closeness(self, got: CallResult, trial: Trial, theory: Theory) -> float:
        return closeness(got, self.version.evidence.predict(theory, trial), trial.check)

    def _gain(self, run: Run) -> tuple[float, bool]:
        """The share of the milestones that is added, and whether none is lost."""
        reached, share = self._milestones.reached(run.seen), self._milestones.share
        return share(reached) - share(self._reached), bool((reached >= self._reached).all())

    def _lead(self, run: Run, theory: Theory, most_loss: float) -> Lead | None:
        version, loss = self.version, 0.0
        gain, keeps_all = self._gain(run)
        advances = gain > 0 and keeps_all and run.change.only_rearranges
        is_sound = version.is_sound and ((run.change.keeps_formula and gain >= 0) or advances)
        if not (is_sound or set(theory) <= set(version.theory)):
            return None
        for trial in list(self._sample):
            changed = self.bench.trial(run.build, trial)
            if not agrees(version.evidence.predict(theory, trial), changed):
                missing = 1 - self._closeness(changed.got, trial, theory)
                loss += (missing + (trial not in version.left)) / self._own_loss
                if loss >= most_loss:
                    self._sample.sort(key=lambda t: t is not trial)  # It will refute others too.
                    return None
        drops = version.program.changed(run.change).drops_a_variable(version.program, [run.change])
        return Lead(run, theory, loss, gain, is_sound, drops)


class _Targets:
    """What a repaired answer may give on a probe, with the theories that predict each result."""

    def __init__(self, version: Version, probe: Trial) -> None:
        self.evidence, self.named, self.probe = version.evidence, version.theory, probe
        self.room = MOST_MISTAKES - len(version.repairs) - 1
        self.own = _digest(probe.got)
        self.found: dict[object, list[Theory]] = {}
        for count in range(len(self.named) + 1):
            for theory in combinations(self.named, count):
                self._add(theory)
        suspects = self.evidence.suspects_for(()) if self.room > 0 and version.is_sound else []
        self.active = [s for s in suspects if s not in self.named and self._add((s,), ())]

    def add_pairs(self) -> None:
        grown = [(s, self.named) for s in self.active if 0 < len(self.named) < self.room]
        grown += [(a, (b,)) for a, b in combinations(self.active, 2) if self.room > 1]
        for suspect, parent in islice((p for p in grown if compatible(p[1], p[0])), MOST_PAIRS):
            self._add((*parent, suspect), parent)
        self.active = []

    def giving(self, run: Run) -> list[Theory]:
        digest = _digest(run.got)
        return [] if digest == self.own else self.found.get(digest, [])[:MOST_THEORIES]

    def _add(self, theory: Theory, parent: Theory | None = None) -> bool:
        """Whether the theory gives a sound result other than its parent's."""
        predicted = self.evidence.predict(theory, self.probe)
        digest = _digest(predicted)
        is_new = parent is None or not (
            predicted.broken or digest == _digest(self.evidence.predict(parent, self.probe))
        )
        if is_new and len(theory) <= self.room:
            self.found.setdefault(digest, []).append(theory)
        return is_new


def _sample(version: Version, probe: Trial) -> list[Trial]:
    """Trials that are explained already, and then open ones, each spread over the checks."""

    def spread(trials: Sequence[Trial]) -> list[Trial]:
        last = list({t.check.name: t for t in trials if t is not probe}.values())
        return last[:: -(-len(last) // SAMPLE) or 1]

    evidence = version.evidence
    alike = [trial for trial in evidence.trials if trial.check.observe is probe.check.observe]
    explained = [trial for trial in alike if evidence.explains(version.theory, trial)]
    return [*spread(explained), *spread(version.left), probe]


def _digest(outcome: CallResult) -> object:
    """Equal for results that agree but for rounding, with rare exceptions."""
    parts = leaves(outcome.value)
    return outcome.error, *(
        (p.shape, (p.round(5) + 0.0).tobytes()) if isinstance(p, np.ndarray) else p for p in parts
    )
