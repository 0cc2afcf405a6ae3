"""The learner's commands: `starter`, `check` and `progress`."""

from __future__ import annotations

import json
import os
import sys
import threading
from os import _exit  # The real one: `os._exit` is replaced while an answer runs.
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from grpo_helpers.checking.model import Exercise

GIVE_UP_AFTER = 30
"""Seconds. The checker stops an ordinary loop sooner; this is for a sleep or a stuck library."""


def _exercise(_context: click.Context, _parameter: click.Parameter, name: str) -> Exercise:
    from grpo_helpers import exercises

    try:
        return exercises.load(name)
    except exercises.UnknownExercise as error:
        raise click.UsageError(str(error)) from None


@click.command()
@click.argument("exercise", callback=_exercise)
def starter(exercise: Exercise) -> None:
    """Print a starter file with the statement of EXERCISE."""
    commented = "\n".join(f"# {line}".rstrip() for line in _statement(exercise.name).splitlines())
    text = (
        f"{commented}\n#\n# Check this file with: grpo-course check {exercise.name} FILE\n\n"
        f"{exercise.imports}\n\n\n"
        f"def {exercise.name}{exercise.signature}:\n    raise NotImplementedError()\n"
    )
    click.echo(text.encode(), nl=False)


def _statement(name: str) -> str:
    from grpo_helpers import exercises, lessons

    lesson = exercises.lesson_of(name)
    for path in lessons.learner_notebooks():
        if path.stem != lesson:
            continue
        try:
            cells = json.loads(path.read_bytes())["cells"]
        except (OSError, ValueError, KeyError):
            break
        for cell in cells:
            label = cell.get("metadata", {}).get("nbgrader", {}).get("grade_id", cell.get("id"))
            if label == f"{name}-statement":
                return "".join(cell["source"])
    raise click.ClickException(
        f"The statement is read from the notebook {lesson}, which is missing or damaged. "
        "`grpo-course build` makes a fresh one where there is none."
    )


@click.command()
@click.argument("exercise", callback=_exercise)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--examples", is_flag=True, help="Run the worked examples alone, and save nothing.")
def check(exercise: Exercise, file: Path, examples: bool) -> None:
    """Check the answer to EXERCISE in FILE. Exits 0 if it passes and 1 if it fails."""
    from grpo_helpers.checking.carrying import record
    from grpo_helpers.checking.files import load_answer, read_source
    from grpo_helpers.checking.runner import judge, unjudged
    from grpo_helpers.checking.trials import Hopeless
    from grpo_helpers.views.feedback import show_report

    if file.suffix == ".ipynb":
        raise click.UsageError(f"{file} is a notebook. Give a .py file, or run its check cell.")
    source, answer = read_source(file), None
    deadline = threading.Timer(GIVE_UP_AFTER, _give_up, [file])
    deadline.daemon = True
    deadline.start()
    # As when Python runs the file, modules beside it can be imported.
    folder, loaded = str(file.resolve().parent), set(sys.modules)
    sys.path.append(folder)
    try:
        answer = load_answer(source, exercise.name, file.name)
        report = judge(exercise, answer, examples=examples)
    except Hopeless as error:
        report = unjudged(exercise, str(error))
    finally:
        deadline.cancel()
        _forget_neighbours(folder, loaded)
    show_report(report, [] if examples else record(exercise, report, answer, source))
    sys.exit(0 if report.passed else 1)


def _forget_neighbours(folder: str, loaded: set[str]) -> None:
    """The saved copy has to work without them."""
    sys.path.remove(folder)
    for name in set(sys.modules) - loaded:
        if os.path.dirname(getattr(sys.modules[name], "__file__", None) or "") == folder:
            del sys.modules[name]


def _give_up(file: Path) -> None:
    message = f"{file} is still running after {GIVE_UP_AFTER} seconds. Is there an endless loop?\n"
    os.write(1, message.encode(errors="replace"))
    _exit(1)


@click.command()
def progress() -> None:
    """Show where you are, and what comes next."""
    from grpo_helpers import api

    api.progress()


COMMANDS: list[click.Command] = [starter, check, progress]
