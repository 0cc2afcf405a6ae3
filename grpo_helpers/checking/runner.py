"""From an exercise and an answer to a report."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Integral

from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.failure_text import input_rows
from grpo_helpers.checking.findings import Inquiry
from grpo_helpers.checking.isolation import TimeLimiter, standard_state, without_collection
from grpo_helpers.checking.model import Check, Exercise
from grpo_helpers.checking.observers import describe
from grpo_helpers.checking.output import captured
from grpo_helpers.checking.probing import Prober
from grpo_helpers.checking.report import CheckResult, FailedClause, Report
from grpo_helpers.checking.trials import CannotJudge, Endless, Trial, Unwritten, run_trials


def judge(
    exercise: Exercise,
    answer: object,
    *,
    part: str | None = None,
    hidden_seed: int | None = None,
    examples: bool = False,
    trusted: bool = False,
) -> Report:
    """Run all checks, one part's, or the worked examples, and diagnose a failure.

    A `trusted` answer may be built from the reference, as the known mistakes are.
    """
    if part is not None and part not in exercise.parts:
        raise ValueError(f"{exercise.name} has no part {part!r}: {', '.join(exercise.parts)}.")
    if hidden_seed is not None and not (isinstance(hidden_seed, Integral) and hidden_seed >= 0):
        raise ValueError(f"hidden_seed must be a whole number from 0 up, not {hidden_seed!r}.")
    asked = [c for c in exercise.checks if part in (None, c.part) and (c.stated or not examples)]
    hidden = hidden_seed is not None
    checks = [check for check in asked if _is_open(check, hidden)]
    if not callable(answer):
        problem = (
            f"The answer should be a function, and this is {describe(answer)}. Pass the function "
            f'itself, without calling it: `check("{exercise.name}", {exercise.name})`.'
        )
        return unjudged(exercise, problem, checks, hidden)
    began = time.process_time()
    with standard_state():
        try:
            trials = run_trials(exercise, answer, checks, hidden_seed, trusted)
        except Endless as error:
            return _stopped(exercise, error, checks, hidden)
        except CannotJudge as error:
            report = unjudged(exercise, str(error), checks, hidden)
            return replace(report, unwritten=isinstance(error, Unwritten))
        mistakes: list[str] = []
        findings: list[FailedClause] = []
        if not all(trial.passed for trial in trials):
            evidence = (
                None if examples else _evidence(exercise, answer, trials, hidden_seed, trusted)
            )
            mistakes, findings = _explained(exercise, answer, trials, evidence, hidden, began)
    return Report(
        exercise.name,
        [_result(check, trials, findings, hidden) for check in checks],
        mistakes,
        tuple(findings),
        hidden=hidden,
        sealed=tuple(check.name for check in asked if check not in checks),
    )


def _is_open(check: Check, hidden: bool) -> bool:
    return not check.sealed() or (hidden and "NBGRADER_EXECUTION" in os.environ)


def unjudged(
    exercise: Exercise, problem: str, checks: Sequence[Check] = (), hidden: bool = False
) -> Report:
    """The report on an answer that no check could be run on."""
    results = [CheckResult(check.name, False) for check in checks or exercise.checks]
    return Report(exercise.name, results, [], problem=problem, hidden=hidden)


def _stopped(exercise: Exercise, error: Endless, checks: Sequence[Check], hidden: bool) -> Report:
    """The checks that ended keep their verdicts, and the input that did not is shown as it is."""
    report, last = unjudged(exercise, str(error), checks, hidden), error.trials[-1]
    if hidden:
        return report
    passed = {t.check.name for t in error.trials} - {
        t.check.name for t in error.trials if not t.passed
    }
    return replace(
        report,
        results=[replace(result, passed=result.name in passed) for result in report.results],
        findings=(FailedClause(last.check.name, tuple(input_rows(last))),),
    )


def _evidence(
    exercise: Exercise, answer: Fn, trials: list[Trial], seed: int | None, trusted: bool
) -> list[Trial] | None:
    """A diagnosis rests on every check, also when one part was asked for."""
    done = {trial.check.name for trial in trials}
    others = [check for check in exercise.checks if check.name not in done and not check.sealed()]
    try:
        return trials + run_trials(exercise, answer, others, seed, trusted)
    except CannotJudge:
        return None


def _explained(
    exercise: Exercise,
    answer: Fn,
    trials: list[Trial],
    evidence: list[Trial] | None,
    hidden: bool,
    began: float,
) -> tuple[list[str], list[FailedClause]]:
    """The mistakes' ids and the findings. With no `evidence`, only the failures are shown."""

    def inquire(prober: Prober | None) -> tuple[list[str], list[FailedClause]]:
        inquiry = Inquiry(exercise, evidence or trials, prober, hidden)
        if evidence:
            inquiry.diagnose(began)
        return [mistake.id for mistake, _ in inquiry.theory], inquiry.findings(trials)

    with captured(), without_collection():
        # Grading is kept quick, and nothing more is learnt about hidden inputs.
        if evidence and not hidden and "NBGRADER_EXECUTION" not in os.environ:
            try:
                with closing(TimeLimiter()) as limiter:
                    return inquire(Prober(exercise, answer, limiter))
            except Exception:  # An experiment that goes wrong must not cost the verdict.
                logging.getLogger(__name__).info("An experiment failed", exc_info=True)
        return inquire(None)


def _result(
    check: Check, trials: Sequence[Trial], findings: Sequence[FailedClause], hidden: bool
) -> CheckResult:
    failures = [trial for trial in trials if trial.check is check and not trial.passed]
    if not failures:
        return CheckResult(check.name, True, listed=check.listed)
    failed = min(failures, key=lambda trial: trial.got.unanswered)
    crash = f"{failed.got.error} {failed.got.line}" if failed.got.error and not hidden else ""
    rows = next((finding.rows for finding in findings if finding.clause == check.name), ())
    return CheckResult(check.name, False, rows, crash, check.listed, failed.got.unanswered)
