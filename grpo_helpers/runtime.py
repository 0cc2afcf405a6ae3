"""Where the code is running: in a kernel, on Colab, in a class, under the grader."""

import os
import sys
from typing import Any

in_class = False
"""Whether the notebook is from a class's hand-out. Its set-up cell says so."""


def grading() -> bool:
    return "NBGRADER_EXECUTION" in os.environ


def on_colab() -> bool:
    return "google.colab" in sys.modules


def kernel_shell() -> Any:
    """IPython's shell if this is a notebook's kernel, and else None. IPython is not imported."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return shell if getattr(shell, "kernel", None) is not None else None
