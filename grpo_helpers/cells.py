"""What happens around each cell of a lesson: a status line, closing remarks, a short interrupt."""

import re
import threading
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from grpo_helpers import activity, interrupts, runtime
from grpo_helpers.views.feedback import show_remark
from grpo_helpers.views.status import StatusLine


class Whose(Enum):
    LEARNERS = "your {}"
    LEARNERS_EARLIER = "your earlier {}, which passed"
    COURSES = "the course's {}"


@dataclass
class RunningCell:
    status: StatusLine
    thread: int = field(default_factory=threading.get_ident)
    used: dict[str, Whose] = field(default_factory=dict)
    """The exercises whose functions it has called."""
    on_success: str = ""
    """A remark to show if the cell ends with no error."""


_running: RunningCell | None = None
unparsed: set[str] = set()
"""The functions whose latest cell had a syntax error, and so was not run at all."""


def watch(shell: Any) -> None:
    """Start with the cell that is running now. A second call changes nothing."""
    if not is_watched():
        shell.events.register("pre_run_cell", _begin)
        shell.events.register("post_run_cell", _end)
        shell.set_custom_exc((KeyboardInterrupt,), interrupts.show_briefly)
        interrupts.keep_interrupts()
        _begin()


def is_watched() -> bool:
    shell = runtime.kernel_shell()
    return shell is not None and _end in shell.events.callbacks["post_run_cell"]


def running() -> RunningCell | None:
    """The cell that the caller is part of. A widget's callback is part of none."""
    cell = _running
    return cell if cell and cell.thread == threading.get_ident() else None


def _begin(_info: object = None) -> None:
    global _running
    if _running:  # `%run` and `%%capture` run one cell inside another
        _running.status.close()
    activity.reset()
    interrupts.spare_imports()
    _running = RunningCell(StatusLine(activity.labels))


def _end(result: Any) -> None:
    global _running
    cell, _running = _running, None
    if cell is None:
        return
    cell.status.close()
    error = getattr(result, "error_in_exec", None)
    defined = re.findall(
        r"(?m)^ *def (\w+)", getattr(getattr(result, "info", None), "raw_cell", "")
    )
    if getattr(result, "error_before_exec", None):
        unparsed.update(defined)
        return
    unparsed.difference_update(defined)
    if cell.used:
        show_remark(_whose(cell.used))
    if isinstance(error, NameError) and error.name in unparsed:
        show_remark(syntax_error_in(error.name))
    elif isinstance(error, NameError) and error.name:
        menu = "Runtime > Run before" if runtime.on_colab() else "Run > Run All Above Selected Cell"
        show_remark(
            f"If a cell above defines `{error.name}`, it has not run to its end in this kernel. "
            f"To catch up, click this cell and choose {menu}."
        )
    if error is None and cell.on_success:
        show_remark(cell.on_success)


def syntax_error_in(name: str) -> str:
    return f"The cell for `{name}` had a syntax error when it last ran. Mend it and run it again."


def _whose(used: dict[str, Whose]) -> str:
    sentences: list[str] = []
    for whose in Whose:
        if names := ", ".join(f"`{name}`" for name in used if used[name] is whose):
            sentences.append(f"{'It' if sentences else 'This'} ran on {whose.value.format(names)}.")
    if Whose.COURSES in used.values():
        sentences.append("After a check has passed, run this cell again to use yours.")
    return " ".join(sentences)
