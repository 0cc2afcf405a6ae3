"""The exercises: a folder for each lesson, and in it a module and a Markdown file for each."""

import difflib
import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

from grpo_helpers.checking.model import Exercise
from grpo_helpers.lessons import START_PAGE


class UnknownExercise(ValueError):
    def _render_traceback_(self) -> list[str]:
        return [f"UnknownExercise: {self}"]


@cache
def _packages() -> dict[str, ModuleType]:
    folders = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return {name[1:]: import_module(f"{__name__}.{name}") for name in folders}


@cache
def lessons() -> dict[str, tuple[str, ...]]:
    """Each lesson's name, such as `01_group_advantages`, and its exercises' names in order.

    The start page's warm-up can be loaded and checked, but is not counted among them.
    """
    return {name: each.EXERCISES for name, each in _packages().items() if name != START_PAGE}


def titles() -> dict[str, str]:
    return {name: f"{name[:2]} {_packages()[name].TITLE}" for name in lessons()}


def names() -> list[str]:
    return [name for exercises in lessons().values() for name in exercises]


def find_lesson(lesson: int | str) -> str:
    """A lesson's name, from its number or its name."""
    for name in lessons():
        if str(lesson).zfill(2) in (name, name[:2]):
            return name
    raise ValueError(f"There is no lesson {lesson!r}. Give a number from 1 to {len(lessons())}.")


def lesson_of(name: str) -> str:
    for lesson, package in _packages().items():
        if name in package.EXERCISES:
            return lesson
    if not isinstance(name, str):
        raise UnknownExercise(
            'Give the exercise\'s name first, in quotes, as in check("name", function).'
        )
    nearest = difflib.get_close_matches(name.lower(), names(), n=1, cutoff=0.5)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"There are: {', '.join(names())}."
    raise UnknownExercise(f"There is no exercise called {name!r}. {advice}")


def load(name: str) -> Exercise:
    return import_module(f"{__name__}.l{lesson_of(name)}.{name}").EXERCISE
