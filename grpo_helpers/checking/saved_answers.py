"""Carrying a passed answer forward: saving it as a file, and loading it for a later lesson."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from grpo_helpers.checking.edits import Fn
from grpo_helpers.checking.files import load_answer
from grpo_helpers.checking.function_equality import difference
from grpo_helpers.checking.model import Exercise
from grpo_helpers.checking.report import Report
from grpo_helpers.checking.runner import judge
from grpo_helpers.checking.standalone import NotStandalone, standalone_source
from grpo_helpers.checking.store import Store
from grpo_helpers.checking.trials import CannotJudge
from grpo_helpers.text.source import read_source

latest: dict[tuple[Path | None, str], Report] = {}
"""Each exercise's latest report in this process, by the folder of saved work and its name."""
_passed_unsaved: dict[tuple[Path | None, str], Fn] = {}
"""Answers that passed and could not be saved. They serve in this process, while they pass."""


def record(
    exercise: Exercise, report: Report, answer: object, source: str | None = None
) -> list[str]:
    """Count an attempt and save a passed answer. Returns what the learner should be told.

    `source` is the file that the answer came from, if it came from one.
    """
    store = Store()
    key = store.home, exercise.name
    latest[key] = report
    if store.home is None or report.unwritten:
        return []
    passed = report.passed and not report.sealed
    store.update(
        exercise.name,
        lambda old: replace(old, passed=old.passed or passed, attempts=old.attempts + 1),
    )
    if passed and callable(answer):
        _passed_unsaved[key] = answer
        try:
            written = source or standalone_source(exercise.name, answer)
            copy = load_answer(written, exercise.name, "the saved copy")
            if not source and (changed := difference(exercise.name, answer, copy)):
                raise NotStandalone(f"written to a file, `{changed}` would not be what it is here")
            _proven(exercise, copy, "the saved copy")
        except (NotStandalone, CannotJudge) as error:
            kept = " Your earlier saved answer is kept." * bool(store.saved_answer(exercise.name))
            store.notices.append(
                f"Your answer is right, but it was not saved for later lessons, because it cannot "
                f"stand alone: {str(error).rstrip('.')}. Build it from imports, plain functions "
                f"and simple constants, and check it again. Until then it changes with the "
                f"variables that it uses.{kept}"
            )
        else:
            if store.save_answer(exercise.name, written):
                del _passed_unsaved[key]
                store.notices.append(f"Saved for later lessons: {store.answer_path(exercise.name)}")
    return store.notices


def recall(exercise: Exercise) -> tuple[Fn, str]:
    """The saved answer if it still passes, else the reference; and a sentence that says which."""
    store = Store()
    if unsaved := _passed_unsaved.get((store.home, exercise.name)):
        if judge(exercise, unsaved).passed:
            return unsaved, "using your answer that passed here, which could not be saved."
        return exercise.reference, (
            "using the course's solution. Your answer that passed here could not be saved, and no "
            "longer passes: something that it uses has changed since."
        )
    path = store.saved_answer(exercise.name)
    if path is None:
        return exercise.reference, "using the course's solution, as you have no saved answer."
    try:
        saved = load_answer(read_source(path), exercise.name, path.name)
        return _proven(exercise, saved, path.name), "using your saved answer."
    except (CannotJudge, OSError) as error:
        return exercise.reference, (
            f"using the course's solution. Your saved answer is left as it is, in {path}, "
            f"but cannot be used: {error}"
        )


def stored(name: str) -> object:
    """What `recall` would choose from. While this stays equal, so does its choice."""
    store = Store()
    if (store.home, name) in _passed_unsaved:
        return object()  # It reads the notebook's variables, which any cell may change.
    path = store.saved_answer(name)
    with suppress(OSError):
        return path and path.read_bytes()
    return None


def _proven(exercise: Exercise, answer: object, label: str) -> Fn:
    report = judge(exercise, answer)
    if not (report.passed and callable(answer)):
        failed = next(result for result in report.results if not result.passed)
        crash = f", with {failed.crash.strip()}" if failed.crash else ""
        raise CannotJudge(report.problem or f"{label} fails the check '{failed.name}'{crash}.")
    return answer
