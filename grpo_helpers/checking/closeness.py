"""How near a wrong function is to a right one. This guides a search, and is never reported."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from grpo_helpers.checking.model import Check
from grpo_helpers.checking.trials import CallResult
from grpo_helpers.checking.values import close, is_small, is_tensor, leaves, short_digits

_OURS = tuple(str(Path(__file__).parents[1] / folder) for folder in ("reference", "exercises"))


def closeness(got: CallResult, right: CallResult, check: Check) -> float:
    """From 0 for a crash to 1 for the right result, by shape and by the share of right numbers."""
    if right.matches(got, check):
        return 1
    if got.error:
        return 0
    own, wanted = list(leaves(got.value)), list(leaves(right.value))
    if len(own) != len(wanted) or not own:
        return 0.1

    def of_part(a: Any, b: Any) -> float:
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
            return 1 if type(a) is type(b) and a == b else 0.2 * (type(a) is type(b))
        if a.shape != b.shape:
            return 0
        agree = np.count_nonzero(close(b, a, check.rtol, check.atol)) / max(a.size, 1)
        return 0.1 + 0.1 * bool(np.isfinite(a).all()) + 0.8 * agree

    return 0.1 + 0.7 * sum(map(of_part, own, wanted)) / len(own)


class Milestones:
    """The numbers that the course's own code works out on the way to one result.

    Two slips may spoil the same result. Undoing the earlier one still brings some of these about.
    """

    def __init__(self, run: Callable[[], object], inputs: Iterable[object]) -> None:
        given = np.abs(_numbers(inputs))
        found = np.unique(np.abs(_numbers(_values_in(run))).astype(np.float32))
        found = found[np.isfinite(found) & (found > 1e-6) & (found != 1)]
        self.numbers = found[~np.isin(found, given.astype(np.float32))].astype(np.float64)
        self.weights = np.where(short_digits(self.numbers.astype(np.float32)), 0.3, 1)

    def reached(self, values: Iterable[object]) -> np.ndarray:
        """Which of them occur among `values`, with either sign."""
        own = np.sort(np.abs(_numbers(values)))
        low = np.searchsorted(own, self.numbers * (1 - 2e-6))
        return np.searchsorted(own, self.numbers * (1 + 2e-6)) > low

    def share(self, reached: np.ndarray) -> float:
        return float(self.weights @ reached / max(self.weights.sum(), 1))


def _values_in(run: Callable[[], object]) -> list[object]:
    """What the course's functions return and hold during `run()`. Nothing under a profiler."""
    found: list[object] = []

    def note(frame: FrameType, event: str, returned: object) -> None:
        if event == "return" and frame.f_code.co_filename.startswith(_OURS):
            found.extend([returned, *frame.f_locals.values()])

    if sys.getprofile() is None:
        sys.setprofile(note)
        try:
            run()
        finally:
            sys.setprofile(None)
    return found


def _numbers(values: Iterable[Any]) -> np.ndarray:
    single, arrays = [], []
    for value in filter(is_small, values):
        if isinstance(value, float):
            single.append(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fi":
            arrays.append(np.asarray(value))
        elif is_tensor(value) and not value.is_complex():
            if value.ndim:
                arrays.append(value.detach().cpu().double().numpy())
            else:
                single.append(float(value.item()))
    return np.concatenate([single, *arrays], axis=None, dtype=np.float64)
