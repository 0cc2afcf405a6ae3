"""Whether an answer is the same mathematics as the ground truth."""

import atexit
import os
import threading
from fractions import Fraction
from functools import lru_cache

from grpo_helpers.verifiers.errors import UnreadableTruth
from grpo_helpers.verifiers.notation import bare_latex, clock_time, plain_number
from grpo_helpers.verifiers.worker import Worker

_worker: Worker | None = None
_lock = threading.Lock()


def math_equal(candidate: str | None, truth: str | float) -> bool:
    """Whether `candidate`, a model's answer, equals `truth`: `3/4` is `0.75`, `1+x` is `x+1`.

    False for None, a hedge, and text that cannot be read or takes too long to compare.
    Raises `UnreadableTruth` for a truth that cannot be read, whatever the candidate is, and
    `VerifierError` if the comparison itself is broken.
    """
    if not isinstance(candidate, str | None):
        raise TypeError(f"The candidate must be a string or None, not {type(candidate).__name__}.")
    missing = truth is None or truth != truth  # an empty cell in a table loads as NaN
    theirs = None if missing else bare_latex(str(truth))
    if theirs is None or not _is_readable(theirs):
        raise UnreadableTruth(
            f"The ground truth {str(truth)[:80]!r} cannot be read as mathematics. "
            "Repair that example or leave it out."
        )
    ours = None if candidate is None else bare_latex(candidate)
    if ours is None or ours == theirs:
        return ours == theirs
    if (said := clock_time(ours)) and (meant := clock_time(theirs)):
        return said[:2] == meant[:2] and {said[2], meant[2]} != {"a", "p"}
    a, b = plain_number(ours), plain_number(theirs)
    if a is not None and b is not None and (a == b or _terminates(a) == _terminates(b)):
        return a == b  # only a recurring decimal may be rounded
    return _verdict(ours, theirs) == "equal"


def stop_worker() -> None:
    """End the comparison's child process now, not at exit. The next call starts another."""
    global _worker
    worker, _worker = _worker, None
    if worker:
        worker.stop()


def _terminates(number: Fraction) -> bool:
    return pow(10, number.denominator.bit_length(), number.denominator) == 0


def _is_readable(truth: str) -> bool:
    is_plain = plain_number(truth) is not None or clock_time(truth) is not None
    return is_plain or _verdict(None, truth) == "different"


@lru_cache(maxsize=4096)
def _verdict(candidate: str | None, truth: str) -> str | None:
    global _worker
    with _lock:
        if _worker is None or not _worker.is_running():
            stop_worker()
            _worker = Worker()
        verdict = None
        try:
            verdict = _worker.ask(candidate, truth)
        finally:
            if verdict is None:  # still busy, so its next reply would answer the wrong question
                stop_worker()
        return verdict


def _disown_worker() -> None:
    global _worker, _lock
    _worker, _lock = None, threading.Lock()


atexit.register(stop_worker)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_worker)
