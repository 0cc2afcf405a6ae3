"""Keeping what an answer prints, displays, plots and logs off the page. A check calls it often."""

import builtins
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

OUTPUT_LIMIT = 600
"""Characters of one call's output that are kept."""


class Printed(io.TextIOBase):
    """Keeps the beginning of what is written to it."""

    text = ""

    def write(self, text: str) -> int:
        if len(self.text) <= OUTPUT_LIMIT:
            self.text += text[: OUTPUT_LIMIT + 1]
        return len(text)

    def excerpt(self) -> str:
        kept = "\n".join(self.text[:OUTPUT_LIMIT].splitlines()[:8])
        return kept + "\n[more left out]" * (len(self.text.rstrip()) > len(kept))


@contextmanager
def captured() -> Iterator[Printed]:
    """Catch output. Input is empty, and is a stand-in because `exit()` closes it."""
    printed, stdin, sys.stdin = Printed(), sys.stdin, io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield printed
    finally:
        sys.stdin = stdin


def running_shell() -> Any:
    """IPython's shell, or None. IPython is never imported here."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


@contextmanager
def only_printing() -> Iterator[None]:
    """Inside, displays and logs are printed, for `captured`. New figures are closed after."""
    with ExitStack() as stack:
        stack.callback(_close_figures_but, _figures())
        stack.callback(_release_new_handlers)
        replaced: list[tuple[object, str, object]] = [(builtins, "input", _no_input)]
        replaced += [(h, "stream", _Stderr()) for h in _handlers() if _is_console(h.stream)]
        if shell := running_shell():
            replaced.append((shell.display_formatter, "format", _print_in_place_of_display))
        for owner, name, stand_in in replaced:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, stand_in)
        yield


class _Stderr(io.TextIOBase):
    """Whatever `sys.stderr` is at the time."""

    def write(self, text: str) -> int:
        return sys.stderr.write(text)


def _no_input(prompt: object = "") -> str:
    raise EOFError("a check has nothing to type into `input()`")


def _print_in_place_of_display(value: object, **_: object) -> tuple[dict, dict]:
    print(repr(value))
    return {}, {}


def _is_console(stream: object) -> bool:
    return any(stream is own for own in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))


def _handlers() -> set[Any]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    found = (handler for logger in loggers for handler in getattr(logger, "handlers", ()))
    return {h for h in found if isinstance(h, logging.StreamHandler) and "stream" in vars(h)}


def _release_new_handlers() -> None:
    """One made during a call, as by `logging.debug`, would write to its capture for good."""
    for handler in _handlers():
        if isinstance(handler.stream, Printed):
            handler.stream = sys.stderr


def _figures() -> list[int]:
    return getattr(sys.modules.get("matplotlib.pyplot"), "get_fignums", list)()


def _close_figures_but(kept: list[int]) -> None:
    for number in set(_figures()) - set(kept):
        sys.modules["matplotlib.pyplot"].close(number)
