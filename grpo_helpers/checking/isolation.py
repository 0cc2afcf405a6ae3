"""Running a learner's code so that it cannot hang, flood or upset the notebook by accident."""

import _thread
import ctypes
import gc
import math
import os
import random
import sys
import sysconfig
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import numpy as np

from grpo_helpers.checking import output

TIME_LIMIT = 10.0
"""Seconds for one call. A right answer needs milliseconds."""
IMPORT_LIMIT = 120.0
"""Seconds more while a library is being imported, which is slow on a cold disk."""

_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<frozen")


class TookTooLong(BaseException):
    """Not an `Exception`, so that an answer's `except Exception` does not swallow it."""


class TimeLimiter:
    """Raises `TookTooLong` in the thread that made it. It needs no signals, so works anywhere."""

    def __init__(self) -> None:
        self.deadlines = math.inf, math.inf
        """On the wall clock and in CPU time."""
        self.importing = [0.0, 0.0]
        """The time, by each clock, that went on importing libraries and does not count."""
        self.done = threading.Event()
        _thread.start_new_thread(self._watch, (threading.get_ident(),))

    def close(self) -> None:
        self.done.set()

    @contextmanager
    def time_limit(self, cpu_seconds: float = math.inf) -> Iterator[None]:
        self.importing = [0.0, 0.0]
        self.deadlines = time.monotonic() + TIME_LIMIT, time.process_time() + cpu_seconds
        try:
            yield
        finally:
            self.deadlines = math.inf, math.inf

    def _watch(self, thread: int) -> None:
        # Again and again, since a loop may catch everything.
        before = time.monotonic(), time.process_time()
        while not self.done.wait(0.05):
            now = time.monotonic(), time.process_time()
            if self.importing[0] < IMPORT_LIMIT and is_importing(thread):
                self.importing = [
                    t + n - b for t, n, b in zip(self.importing, now, before, strict=True)
                ]
            before = now
            if any(
                n - t > end for n, t, end in zip(now, self.importing, self.deadlines, strict=True)
            ):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(TookTooLong)
                )


def is_importing(thread: int) -> bool:
    """Whether a thread is inside the import of a library, with none of the learner's code below."""
    frame = sys._current_frames().get(thread)
    while frame and is_library(filename := frame.f_code.co_filename):
        if filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


class Refused(BaseException):
    """An answer called something that no answer may. The message says what to do."""


_answering: ContextVar[bool] = ContextVar("answering", default=False)


@contextmanager
def answering() -> Iterator[None]:
    """Marks the code inside as an answer that is being checked."""
    token = _answering.set(True)
    try:
        yield
    finally:
        _answering.reset(token)


def refuse_in_an_answer(reason: str) -> None:
    if _answering.get():
        raise Refused(reason)


@contextmanager
def standard_state() -> Iterator[None]:
    """Torch's usual modes and no warnings inside; the caller's modes and random state after.

    Torch has one thread inside: the others would spin between small calls, and spend the CPU time
    that a diagnosis is allowed.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(output.only_printing())
        if torch := sys.modules.get("torch"):
            if (threads := torch.get_num_threads()) > 1:
                stack.callback(torch.set_num_threads, threads)
                torch.set_num_threads(1)
            stack.enter_context(torch.autograd.set_detect_anomaly(False))
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=gpus))
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        # `os._exit` would end the process before any verdict, and with any status it liked.
        stack.callback(setattr, os, "_exit", os._exit)
        os._exit = partial(_exit_here_only, os.getpid(), os._exit)  # type: ignore[assignment]
        if shell := output.running_shell():
            # In a notebook `exit()` raises nothing: it shuts the kernel down after the cell.
            for name in {"exit", "quit"} & shell.user_ns.keys():
                stack.callback(shell.user_ns.__setitem__, name, shell.user_ns[name])
                shell.user_ns[name] = sys.exit
        yield


@contextmanager
def without_collection() -> Iterator[None]:
    """With torch loaded, one full garbage collection takes a third of a diagnosis's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _exit_here_only(pid: int, real_exit: Callable[[int], None], status: int) -> None:
    (sys.exit if os.getpid() == pid else real_exit)(status)


def is_library(filename: str) -> bool:
    """Whether a file is Python's, an installed package's or ours, and so not the learner's."""
    return filename.startswith(_LIBRARIES) or any(
        folder in filename for folder in ("site-packages", "dist-packages")
    )


def learners_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The last frame of the learner's own code that ran before `error`."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not is_library(frame.f_code.co_filename):
            return traceback.FrameSummary(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def learners_line(error: BaseException) -> str:
    """The last line of the learner's own that ran before `error`, or nothing."""
    if (last := learners_frame(error)) is None:
        return ""
    return f"line {last.lineno}, in {last.name}" + (f":  {last.line}" if last.line else "")


def summary(error: BaseException) -> str:
    """An exception in one short line."""
    if isinstance(error, TookTooLong):
        return f"still running after {TIME_LIMIT:g} seconds. Is there an endless loop?"
    if isinstance(error, SystemExit):
        return "a call of exit(), which would end the program. Return a result instead."
    message = " ".join(str(error)[:300].split())
    return type(error).__name__ + (f": {message}" if message else "")


# Release 0.1 had these here.
OUTPUT_LIMIT, Printed, captured = output.OUTPUT_LIMIT, output.Printed, output.captured
