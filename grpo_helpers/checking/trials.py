"""Putting a function to one case of one check, and recording what came of it."""

import zlib
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from grpo_helpers.checking import isolation, output, solution_calls
from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.model import Check, Exercise
from grpo_helpers.checking.observers import Case, Remark, Unanswered, Unusable, describe
from grpo_helpers.checking.values import fresh, has_long_digits, leaves, plain, same

NOT_FINITE = "not finite"


@dataclass(frozen=True)
class CallResult:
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
    returned: str | None = None
    """The result if it is a number, a string or None; "" for any other; None if it raised."""

    def matches(self, other: "CallResult", check: Check) -> bool:
        return self.error == other.error and same(self.value, other.value, check.rtol, check.atol)

    @cached_property
    def symptom(self) -> str:
        """A name for an outcome that many causes share; nothing for one that tells them apart."""
        if self.error:
            return self.error
        parts = list(leaves(self.value))
        if any(isinstance(part, str) for part in parts):
            return ""
        numbers = np.concatenate([np.empty(0), *(p.ravel() for p in parts if p is not None)])
        if not np.isfinite(numbers).all():
            return NOT_FINITE
        low, high = (numbers.min(), numbers.max()) if numbers.size else (0, 0)
        return next((f"all {n}" for n in (0, 1) if n - 1e-9 < low and high < n + 1e-9), "")

    @property
    def broken(self) -> bool:
        return bool(self.error) or self.symptom == NOT_FINITE

    @property
    def digest(self) -> tuple[object, ...]:
        return tuple(p.tobytes() if isinstance(p, np.ndarray) else p for p in leaves(self.value))

    @property
    def shapes(self) -> list[object]:
        return [getattr(part, "shape", type(part)) for part in leaves(self.value)]


@dataclass(frozen=True, eq=False)
class Trial:
    check: Check
    case: Case
    expected: CallResult
    got: CallResult
    passed: bool
    original: bool = True
    """Whether the case is one of the check's own."""

    @cached_property
    def size(self) -> int:
        """How many numbers and characters its inputs hold."""
        return sum(len(x) if isinstance(x, str) else np.size(x) for x in leaves(plain(self.case)))

    @cached_property
    def is_drawn(self) -> bool:
        """Whether its inputs are random numbers."""
        return any(map(has_long_digits, self.case.values()))

    @cached_property
    def is_fingerprint(self) -> bool:
        """Random inputs and a result of many digits, which two different functions do not share."""
        long = any(map(has_long_digits, leaves(self.got.value)))
        return long and not self.got.symptom and self.is_drawn

    @cached_property
    def echoes(self) -> bool:
        """Whether its result holds no number but 0 and those of its inputs."""
        given, got = (
            np.concatenate([[0], *(x for x in leaves(v) if isinstance(x, np.ndarray))], axis=None)
            for v in (plain(self.case), self.got.value)
        )
        return bool(np.isin(got, given).all())


class CannotJudge(Exception):
    """The answer as a whole cannot be judged. The message says why."""


class Unwritten(CannotJudge):
    """The answer is still the stub."""


class Endless(CannotJudge):
    """A call had to be stopped. `trials` are those so far, and the last is that call's."""

    def __init__(self, trials: list[Trial]) -> None:
        got, returned = trials[-1].got, len(trials) - 1
        where = f" It was stopped at {got.line}" if got.line else ""
        earlier = (
            f"After {returned} call{'s' * (returned > 1)} that ended, this" if returned else "This"
        )
        super().__init__(f"{earlier} answer was {got.message}{where}")
        self.trials = trials


def cases_of(check: Check, hidden_seed: int | None) -> list[Case]:
    seed = [0] if hidden_seed is None else [1, hidden_seed]
    return list(check.cases(np.random.default_rng([zlib.crc32(check.name.encode()), *seed])))


@lru_cache(maxsize=128)
def _by_position(exercise: Exercise, optional_too: bool) -> list[str]:
    """The arguments that are passed by position."""
    parameters = (p for p in exercise.signature.parameters.values() if p.kind != p.KEYWORD_ONLY)
    return [p.name for p in parameters if optional_too or p.default is p.empty]


def attempt(
    exercise: Exercise, fn: Fn, check: Check, case: Case, locate: bool = True
) -> CallResult:
    """What `check` observes of `fn` on a copy of `case`.

    An exception is an outcome too. With `locate` it comes with its message and line.
    """
    returned: list[object] = []

    def call(**args: Any) -> Any:
        leading = []
        for name in _by_position(exercise, check.positional):
            if name not in args:
                break
            leading.append(args.pop(name))
        returned.clear()
        returned.append(solution_calls.enter_answer(fn, *leading, **args))
        return returned[0]

    def gist() -> str | None:
        if not returned:
            return None
        return repr(returned[0]) if type(returned[0]) in (type(None), bool, float, str) else ""

    try:
        seen = check.observe(call, fresh(case))
        in_words, unanswered = isinstance(seen, Remark), isinstance(seen, Unanswered)
        return CallResult(plain(seen), in_words=in_words, unanswered=unanswered, returned=gist())
    except (KeyboardInterrupt, isolation.Refused):
        raise
    except BaseException as error:
        if returned and returned[0] is None and isinstance(error, Exception):
            return CallResult(returned=gist())
        if not locate:
            return CallResult(error=type(error).__name__)
        message, line = isolation.summary(error), isolation.learners_line(error)
        if isinstance(error, Unusable):
            message = str(error)
        elif returned and isinstance(error, Exception):
            message = f"{describe(returned[0])}, which the check could not use ({message})"
        elif isinstance(error, TypeError) and not line:
            message += f". The exercise's signature is {exercise.name}{exercise.signature}"
        function = getattr(isolation.learners_frame(error), "name", "")
        return CallResult(
            error=type(error).__name__,
            message=message,
            line=line,
            function=function,
            returned=gist(),
        )


def run_trials(
    exercise: Exercise, answer: Fn, checks: Sequence[Check], hidden_seed: int | None, trusted: bool
) -> list[Trial]:
    """Every case of `checks`. A `trusted` answer may be built from the reference."""
    trials, circumstances = [], exercise.circumstances()
    with closing(isolation.TimeLimiter()) as limiter:
        for check in checks:
            for case, expected in _solved(exercise, check, hidden_seed, circumstances):
                got = _contained(exercise, answer, check, case, trusted, limiter)
                trials.append(Trial(check, case, expected, got, expected.matches(got, check)))
                if got.error == "TookTooLong":
                    raise Endless(trials)
    return trials


@lru_cache(maxsize=128)
def _solved(
    exercise: Exercise, check: Check, seed: int | None, _circumstances: Hashable
) -> list[tuple[Case, CallResult]]:
    solved = [(c, attempt(exercise, exercise.reference, check, c)) for c in cases_of(check, seed)]
    for _, expected in solved:
        if expected.error:
            raise RuntimeError(
                f"The check '{check.name}' is broken, through no fault of the answer: "
                f"the course's own {exercise.name} ended in {expected.message}"
            )
    return solved


def _contained(
    exercise: Exercise,
    answer: Fn,
    check: Check,
    case: Case,
    trusted: bool,
    limiter: isolation.TimeLimiter,
) -> CallResult:
    try:
        with ExitStack() as stack:
            printed = stack.enter_context(output.captured())
            offered = [helper.__code__ for helper in (*exercise.offered, *exercise.builds_on)]
            borrowed = stack.enter_context(
                solution_calls.borrowed(exercise.reference.__code__, offered)
            )
            stack.enter_context(isolation.answering())
            stack.enter_context(limiter.time_limit())
            got = attempt(exercise, answer, check, case)
    except isolation.TookTooLong as error:
        got = CallResult(error="TookTooLong", message=isolation.summary(error))
    except isolation.Refused as error:
        raise CannotJudge(str(error)) from None
    if borrowed and not trusted:
        raise CannotJudge(
            f"This answer calls the course's own {borrowed[0]}. Write the function yourself."
        )
    if got.error == "NotImplementedError" and got.message == got.error:
        if got.function not in ("", exercise.name, getattr(answer, "__name__", "")):
            raise CannotJudge(
                f"This answer calls `{got.function}`, which is not written yet. Write that "
                "function and run its cell, and then check this one again."
            )
        raise Unwritten(
            "This answer is not written yet. Replace `raise NotImplementedError()` with your "
            "code, and run that code again before you check it."
        )
    return replace(got, printed=printed.excerpt()) if printed.text else got


Outcome, Hopeless = CallResult, CannotJudge  # Their names in release 0.1.
