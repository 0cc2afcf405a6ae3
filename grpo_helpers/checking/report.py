"""The verdict on an answer, as data and as plain text."""

import textwrap
from dataclasses import dataclass

DETAILED = 2
"""How many failures are shown in full. One cause often fails many checks."""


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool
    rows: tuple[tuple[str, str], ...] = ()
    """For a failure: the inputs, the expected and the actual result, each with its label."""
    crash: str = ""
    """The exception and the learner's line, if the failure was one."""
    listed: bool = False
    unanswered: bool = False


@dataclass(frozen=True)
class Report:
    exercise: str
    results: list[Result]
    mistakes: list[str]
    """The ids of the one or two known mistakes that fit best."""
    causes: list[str]
    """What each of those gets wrong, in Markdown."""
    shown_first: tuple[str, ...] = ()
    """The names of the checks that show those mistakes most plainly."""
    problem: str = ""
    """Why no check could be run, if none could."""
    hidden: bool = False
    sealed: tuple[str, ...] = ()
    """The names of the checks that were left for the autograder."""
    unwritten: bool = False
    """Whether the answer is still the stub."""

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    @property
    def headline(self) -> str:
        passed, total = sum(result.passed for result in self.results), len(self.results)
        checks = "hidden " * self.hidden + ("check" if total == 1 else "checks")
        later = f"; {len(self.sealed)} more will run when your work is graded" * bool(self.sealed)
        return f"{self.exercise}: {passed} of {total} {checks} passed{later}"

    @property
    def verdicts(self) -> list[str]:
        """The lines that a failing report opens with: listed checks, and then the unanswered."""
        listed = [] if self.passed else [result for result in self.results if result.listed]
        lines = [f"{'✓' if r.passed else '✗'} {r.name}" for r in listed if not r.unanswered]
        return lines + [f"○ {r.name}: no answer yet" for r in self.results if r.unanswered]

    @property
    def _failed(self) -> list[Result]:
        return [] if self.problem else [r for r in self.results if not (r.passed or r.unanswered)]

    @property
    def failures(self) -> tuple[list[Result], list[Result]]:
        """The failures to show in full, and the rest. Repeats of a crash are in neither."""
        failed = self._failed
        first = [result for result in failed if result.name in self.shown_first]
        alike = {result.crash or result.name: result for result in reversed(failed)}.values()
        full = first or [result for result in failed if result in alike][:DETAILED]
        shown = {result.crash or result.name for result in full}
        return full, [result for result in failed if (result.crash or result.name) not in shown]

    @property
    def repeats(self) -> str:
        """A sentence on the checks that did not get past a crash that is shown already."""
        count = len(self._failed) - sum(map(len, self.failures))
        if not count:
            return ""
        return f"{count} more check{'s' * (count > 1)} stopped on the same error."

    def __str__(self) -> str:
        full, rest = self.failures
        blocks = [self.headline, "\n".join(map(_wrapped, self.verdicts)), _wrapped(self.problem)]
        blocks += map(_failure, full)
        blocks += [_wrapped(f"Likely cause: {cause}") for cause in self.causes]
        blocks.append(self.repeats)
        blocks.append("\n".join(f"ALSO FAILED  {result.name}" for result in rest))
        return "\n\n".join(filter(None, blocks))

    __repr__ = __str__


class CheckFailed(AssertionError):
    """Raised by `check`, so that a notebook stops and nbgrader gives the cell no points."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.headline)
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[Report]]:
        return CheckFailed, (self.report,)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the checker's frames."""
        return [f"CheckFailed: {self}"]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)


def _failure(result: Result) -> str:
    width = max((len(label) for label, _ in result.rows), default=0) + 4
    rows = [
        f"  {label}".ljust(width) + text.replace("\n", "\n" + " " * width)
        for label, text in result.rows
    ]
    return "\n".join([f"FAILED  {result.name}", *rows])
