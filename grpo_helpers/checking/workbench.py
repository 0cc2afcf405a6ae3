"""Running changed copies of an answer, under one budget for them all."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from grpo_helpers.checking import isolation
from grpo_helpers.checking.closeness import Milestones
from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.probing import OutOfProbes, Prober
from grpo_helpers.checking.programs import Program
from grpo_helpers.checking.slips import Mutation
from grpo_helpers.checking.trials import CallResult, Trial, attempt

CPU_SECONDS = 0.4
"""No new change is tried once the whole check has taken this long."""
WALL_SECONDS = 3.0
MOST_CALLS = 4000
OVERTIME = 0.1
"""The share of the budget that may be added to put a promising change to every trial."""
CALL_SECONDS = 0.05
"""Of CPU time, for one call of changed code."""
BATCH = 100
"""Changes that are compiled together."""
FEW_PASSES, MANY_PASSES = 300, 10**6
"""Of `while` loops: for the first run of a change, and for later ones."""

Build = Callable[[int, list[object]], Fn]
"""Makes the changed function, given the passes of its `while` loops and a list for its values."""


class Run(NamedTuple):
    """A change, and what the answer gives and works out with it on a probe."""

    change: Mutation
    build: Build
    got: CallResult
    seen: list[object]


class Workbench:
    def __init__(self, prober: Prober, began: float) -> None:
        """`began` is the check's start in CPU time."""
        self.exercise, self._limiter = prober.exercise, prober.limiter
        self._began, self.calls = (began, time.monotonic()), 0
        self._trials: dict[tuple[Build, Trial], Trial] = {}
        self._compiled: dict[tuple[object, ...], Callable[..., Fn]] = {}
        self._milestones: dict[int, Milestones] = {}

    def is_late(self, share: float = 1) -> bool:
        """Whether that share of the budget is spent."""
        return (
            self.calls >= share * MOST_CALLS
            or time.process_time() - self._began[0] > share * CPU_SECONDS
            or time.monotonic() - self._began[1] > share * WALL_SECONDS
        )

    def build(self, program: Program) -> Build:
        """The program with no further change."""
        return partial(self._compile(program, ()), -1)

    def builds(self, program: Program, changes: Sequence[Mutation]) -> list[Build]:
        """The program with each change."""
        if not changes:
            return []
        compiled = self._compile(program, changes)
        return [partial(compiled, at) for at in range(len(changes))]

    def runs(
        self, program: Program, changes: Sequence[Mutation], probe: Trial, skip: set[object]
    ) -> Iterator[Run]:
        """Each change whose key is not in `skip`. Raises `OutOfProbes` when it is late."""
        for at in range(0, len(changes), BATCH):
            batch = changes[at : at + BATCH]
            for change, build in zip(batch, self.builds(program, batch), strict=True):
                if change.key not in skip:
                    if self.is_late():
                        raise OutOfProbes
                    yield Run(change, build, *self.run(build, probe, FEW_PASSES))

    def trial(self, build: Build, trial: Trial) -> Trial:
        """The same case, put to the changed answer."""
        if (build, trial) not in self._trials:
            if self.is_late(1 + OVERTIME):
                raise OutOfProbes
            got, _ = self.run(build, trial, MANY_PASSES)
            passed = trial.expected.matches(got, trial.check)
            self._trials[build, trial] = replace(trial, got=got, passed=passed)
        return self._trials[build, trial]

    def milestones(self, probe: Trial) -> Milestones:
        if id(probe.case) not in self._milestones:
            run = partial(attempt, self.exercise, self.exercise.reference, probe.check, probe.case)
            self._milestones[id(probe.case)] = Milestones(run, probe.case.values())
        return self._milestones[id(probe.case)]

    def _compile(self, program: Program, batch: Sequence[Mutation]) -> Callable[..., Fn]:
        if (key := (program, *(change.key for change in batch))) not in self._compiled:
            self._compiled[key] = program.compiled(batch)
        return self._compiled[key]

    def run(self, build: Build, trial: Trial, passes: int) -> tuple[CallResult, list[object]]:
        """What comes of a trial's case, and the values that were worked out on the way."""
        self.calls += 1
        seen: list[object] = []
        try:
            with self._limiter.time_limit(cpu_seconds=CALL_SECONDS):
                fn = build(passes, seen)
                return attempt(self.exercise, fn, trial.check, trial.case, locate=False), seen
        except (Exception, isolation.TookTooLong, isolation.Refused):
            return CallResult(error="Unusable"), []
