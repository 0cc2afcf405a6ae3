"""Calls of an answer beyond its checks, made only to explain a failure and under a small budget."""

import time
from dataclasses import replace

from grpo_helpers.checking import isolation, output
from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.model import Check, Exercise
from grpo_helpers.checking.observers import Case
from grpo_helpers.checking.trials import CallResult, Trial, attempt

CPU_SECONDS = 0.15
"""Of the answer's own time: for all probes together, and also the limit of any one."""
WALL_SECONDS = 1.0
"""The same for an answer that waits."""


class OutOfProbes(Exception):
    """The budget is spent, or the answer has looped. What was found so far stands."""


class Prober:
    def __init__(self, exercise: Exercise, answer: Fn, limiter: isolation.TimeLimiter) -> None:
        self.exercise, self.answer, self.limiter = exercise, answer, limiter
        self.cpu_left, self.wall_left = CPU_SECONDS, WALL_SECONDS

    @property
    def is_spent(self) -> bool:
        return self.cpu_left <= 0 or self.wall_left <= 0

    def ask(self, check: Check, case: Case) -> CallResult:
        if self.is_spent:
            raise OutOfProbes
        cpu, wall = time.process_time(), time.monotonic()
        try:
            with (
                output.captured() as printed,
                isolation.answering(),
                self.limiter.time_limit(cpu_seconds=CPU_SECONDS),
            ):
                got = attempt(self.exercise, self.answer, check, case)
        except (isolation.TookTooLong, isolation.Refused):
            got = CallResult(error="TookTooLong")
        self.cpu_left -= time.process_time() - cpu
        self.wall_left -= time.monotonic() - wall
        if got.error == "TookTooLong":
            self.cpu_left = 0
            raise OutOfProbes
        return replace(got, printed=printed.excerpt())

    def trial(self, check: Check, case: Case) -> Trial | None:
        """None if the case is outside the statement, or the reference cannot take it."""
        if not self.exercise.layout.allows(case):
            return None
        expected = attempt(self.exercise, self.exercise.reference, check, case)
        if expected.error:
            return None
        got = self.ask(check, case)
        return Trial(check, case, expected, got, expected.matches(got, check), original=False)
