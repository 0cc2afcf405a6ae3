"""Putting a function to one case of one check, and recording what came of it."""

import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grpo_helpers.checking import borrowing, containment
from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.model import Check, Exercise
from grpo_helpers.checking.observers import Case, Remark, Unanswered, Unusable, describe
from grpo_helpers.checking.values import fresh, plain, same


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    """What the observer saw, as a plain value."""
    error: str = ""
    """The type of the exception that ended the call, if one did."""
    message: str = ""
    line: str = ""
    printed: str = ""
    in_words: bool = False
    unanswered: bool = False
    function: str = ""
    """The learner's function that `line` is in."""

    def matches(self, other: "Outcome", check: Check) -> bool:
        return self.error == other.error and same(self.value, other.value, check.rtol, check.atol)


@dataclass(frozen=True, eq=False)
class Trial:
    check: Check
    case: Case
    expected: Outcome
    got: Outcome
    passed: bool


class Hopeless(Exception):
    """The answer as a whole cannot be judged. The message says why."""


class Unwritten(Hopeless):
    """The answer is still the stub."""


def cases_of(check: Check, hidden_seed: int | None) -> list[Case]:
    seed = [0] if hidden_seed is None else [1, hidden_seed]
    return list(check.cases(np.random.default_rng([zlib.crc32(check.name.encode()), *seed])))


def attempt(exercise: Exercise, fn: Fn, check: Check, case: Case) -> Outcome:
    """What `check` observes of `fn` on a copy of `case`. An exception is an outcome too."""
    returned: list[object] = []

    def call(**args: Any) -> Any:
        leading = []
        for name, parameter in exercise.signature.parameters.items():
            optional = parameter.default is not parameter.empty
            if name not in args or parameter.kind is parameter.KEYWORD_ONLY:
                break
            if optional and not check.positional:
                break
            leading.append(args.pop(name))
        returned.clear()
        returned.append(borrowing.enter_answer(fn, *leading, **args))
        return returned[0]

    try:
        seen = check.observe(call, fresh(case))
        in_words, unanswered = isinstance(seen, Remark), isinstance(seen, Unanswered)
        return Outcome(plain(seen), in_words=in_words, unanswered=unanswered)
    except (KeyboardInterrupt, containment.Refused):
        raise
    except BaseException as error:
        message, line = containment.summary(error), containment.learners_line(error)
        if returned and returned[0] is None and isinstance(error, Exception):
            return Outcome()
        if isinstance(error, Unusable):
            message = str(error)
        elif returned and isinstance(error, Exception):
            message = f"{describe(returned[0])}, which the check could not use ({message})"
        elif isinstance(error, TypeError) and not line:
            message += f". The exercise's signature is {exercise.name}{exercise.signature}"
        function = getattr(containment.learners_frame(error), "name", "")
        return Outcome(error=type(error).__name__, message=message, line=line, function=function)


def run_trials(
    exercise: Exercise, answer: Fn, checks: Sequence[Check], hidden_seed: int | None, trusted: bool
) -> list[Trial]:
    """Every case of `checks`. A `trusted` answer may be built from the reference."""
    trials = []
    with closing(containment.Watchdog()) as watchdog:
        for check in checks:
            for case in cases_of(check, hidden_seed):
                expected = attempt(exercise, exercise.reference, check, case)
                if expected.error:
                    raise RuntimeError(
                        f"The check '{check.name}' is broken, through no fault of the answer: "
                        f"the course's own {exercise.name} ended in {expected.message}"
                    )
                got = _contained(exercise, answer, check, case, trusted, watchdog)
                trials.append(Trial(check, case, expected, got, expected.matches(got, check)))
    return trials


def _contained(
    exercise: Exercise,
    answer: Fn,
    check: Check,
    case: Case,
    trusted: bool,
    watchdog: containment.Watchdog,
) -> Outcome:
    try:
        with ExitStack() as stack:
            printed = stack.enter_context(containment.captured())
            offered = [helper.__code__ for helper in (*exercise.offered, *exercise.builds_on)]
            borrowed = stack.enter_context(borrowing.borrowed(exercise.reference.__code__, offered))
            stack.enter_context(containment.answering())
            stack.enter_context(watchdog.time_limit())
            got = attempt(exercise, answer, check, case)
    except containment.TookTooLong as error:
        got = Outcome(error="TookTooLong", message=containment.summary(error))
    except containment.Refused as error:
        raise Hopeless(str(error)) from None
    if borrowed and not trusted:
        raise Hopeless(
            f"This answer calls the course's own {borrowed[0]}. Write the function yourself."
        )
    if got.error == "NotImplementedError" and got.message == got.error:
        if got.function not in ("", exercise.name, getattr(answer, "__name__", "")):
            raise Hopeless(
                f"This answer calls `{got.function}`, which is not written yet. Write that "
                "function and run its cell, and then check this one again."
            )
        raise Unwritten(
            "This answer is not written yet. Replace `raise NotImplementedError()` with your "
            "code, and run that code again before you check it."
        )
    if got.error == "TookTooLong":
        where = f" It was stopped at {got.line}" if got.line else ""
        raise Hopeless(f"This answer was {got.message}{where}")
    return replace(got, printed=printed.excerpt())
