"""The line under a slow cell that says what it is doing, and for how long it has run."""

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

DELAY, INTERVAL = 2.0, 0.5  # seconds


class StatusLine:
    """Drawn from a thread, so that it also moves during an import or a download."""

    def __init__(self, labels: Callable[[], Sequence[str]]) -> None:
        self._labels, self._began = labels, time.monotonic()
        self._closed = threading.Event()
        self._output: Any = None
        # The kernel finds the cell that an output belongs to in a context variable.
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=[self._draw], daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop, and leave nothing on the page."""
        self._closed.set()
        self._thread.join()
        if self._output is not None:
            self._output.update({"text/plain": ""}, raw=True)

    def _draw(self) -> None:
        from IPython.display import display

        while not self._closed.wait(DELAY if self._output is None else INTERVAL):
            seconds = time.monotonic() - self._began
            text = " · ".join(["Running", *self._labels(), f"{seconds:.0f} s"])
            data = {"text/plain": text, "text/html": f"<progress></progress> {escape(text)}"}
            if self._output is None:
                self._output = display(data, raw=True, display_id=True)
            else:
                self._output.update(data, raw=True)
