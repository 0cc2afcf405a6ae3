"""What a lesson's set-up cell does once the package imports."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from grpo_helpers import runtime

DEMO_MARK = "# Demo: skipped while grading"
"""The first line of a cell that no graded cell depends on."""

READY = "✓ Set-up worked. Run this cell again whenever you reopen the notebook."

DRIVE = Path("/content/drive")


def set_up(*, drive: bool = False, gpu: bool = False, in_class: bool = False) -> None:
    """Prepare the kernel for a lesson. In a notebook, the cell ends by saying that it worked.

    On Colab, `drive` keeps saved answers in Google Drive, and `gpu` says that the lesson trains.
    `in_class`, which `grpo-course release` sets, withholds solutions and model answers.
    Under nbgrader nothing is installed or mounted, and demo cells are skipped.
    """
    runtime.in_class = in_class
    if runtime.grading():
        _transform_cells(_without_demo)
        return
    if shell := runtime.kernel_shell():
        from grpo_helpers import cells

        cells.watch(shell)
        _transform_cells(_unindent_help)
        if cell := cells.running():
            cell.on_success = READY
    install_extra(None)
    if not runtime.on_colab():
        return
    if drive:
        _save_to_drive()
    elif "GRPO_COURSE_HOME" not in os.environ:
        print(
            "Colab forgets your saved answers when this runtime ends. To carry them to the next "
            "lesson, tick SAVE_TO_DRIVE and run this cell again."
        )
    if gpu:
        _suggest_gpu()


def install_extra(extra: str | None) -> None:
    """Install what is absent of the course's requirements and of one extra, such as "llm".

    Nothing that is already installed changes, so the kernel needs no restart.
    """
    if not runtime.grading():
        from grpo_helpers.installing import install_missing

        install_missing(extra)


def _without_demo(lines: list[str]) -> list[str]:
    return ["pass\n"] if lines and lines[0].strip() == DEMO_MARK else lines


def _unindent_help(lines: list[str]) -> list[str]:
    """Notebooks of release 0.1 say to take the "#" from `# hint(...)`, which leaves a space."""
    indented_call = re.compile(r"^ (?=(hint|notes|views\.show_case|caseload\.reveal)\()")
    is_demo = bool(lines) and lines[0].strip() == DEMO_MARK
    return [indented_call.sub("", line) for line in lines] if is_demo else lines


def _transform_cells(transformer: Callable[[list[str]], list[str]]) -> None:
    from IPython.core.getipython import get_ipython

    shell = get_ipython()
    if shell is not None and transformer not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(transformer)


def _save_to_drive() -> None:
    from google.colab import drive

    try:
        drive.mount(str(DRIVE))
    except Exception as error:  # Colab raises its own types when access is declined.
        print(
            f"Google Drive was not connected ({error}). Your answers are saved on this runtime "
            "only. Run this cell again to retry."
        )
        return
    os.environ["GRPO_COURSE_HOME"] = str(DRIVE / "MyDrive" / "grpo-course")
    print("Your answers are saved in Google Drive, in the folder grpo-course.")


def _suggest_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        print(
            "This lesson trains a model and this runtime has no GPU. It works without one. To get "
            "one, choose Runtime > Change runtime type > T4 GPU, and run this cell again."
        )
