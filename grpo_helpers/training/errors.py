"""What can go wrong around a real model, each with what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from grpo_helpers import runtime

NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "cannot allocate mem")
"""How CUDA and MPS, and the CPU on Linux and on Windows, say it."""


class LlmError(RuntimeError):
    """A run cannot start or go on. The message says what to do."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the trainer's frames."""
        return [f"LlmError: {self}"]


def require(*packages: str) -> None:
    missing = [package for package in packages if find_spec(package) is None]
    if missing and runtime.kernel_shell():
        from grpo_helpers.installing import upgrade_step

        raise LlmError(f"This cell needs {', '.join(missing)}. {upgrade_step(missing)}")
    if missing:
        raise LlmError(
            f"This needs the course's llm extra (not installed: {', '.join(missing)}). In the "
            'course\'s folder, run: pip install ".[llm]"'
        )


def ran_out(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in NO_MEMORY)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory, on any device, into an error that gives `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if ran_out(error):
            raise LlmError(f"Memory ran out {advice}") from None
        raise
