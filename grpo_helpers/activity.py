"""What slow code is doing now. In a notebook, the status line under the running cell shows it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

Item = TypeVar("Item")

_labels: list[Callable[[], str]] = []


@contextmanager
def doing(label: str | Callable[[], str]) -> Iterator[None]:
    """Name the work inside. A function is called each time that the line is drawn."""
    entry = (lambda: label) if isinstance(label, str) else label
    _labels.append(entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # `reset` came first
            _labels.remove(entry)


def counted(items: Collection[Item], noun: str, done: int = 0) -> Iterator[Item]:
    """The items, with a label such as "seed 2 of 5". `done` is how many came before them."""
    for number, item in enumerate(items, done + 1):
        with doing(f"{noun} {number} of {done + len(items)}"):
            yield item


def labels() -> list[str]:
    """From the outermost piece of work to the innermost."""
    return [label() for label in list(_labels)]


def reset() -> None:
    """Drop the labels of loops that an exception left unfinished."""
    _labels.clear()


@contextmanager
def interruptible(run: Any, on_step: object) -> Iterator[None]:
    """Give a `KeyboardInterrupt` the attributes `run` and `on_step`, for the curves so far."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt).update(run=run, on_step=on_step)
        raise
