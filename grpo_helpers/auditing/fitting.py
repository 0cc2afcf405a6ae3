"""Comparing measurements in float32 with formulas, and reading round numbers from them."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

RTOL = 3e-4
"""Loose enough for an epsilon in a denominator, and far below any difference of convention."""
POINTS = 16


def differs(actual: ndarray, expected: ndarray, noise: float = 0.0) -> ndarray:
    """Elementwise. NaN differs from everything."""
    allowed = RTOL * np.abs(expected) + 2e-5 * np.abs(expected).max() + noise
    return ~(np.abs(actual - expected) <= allowed)


def roundest(value: float, tolerance: float) -> float:
    """The number with the fewest digits within `tolerance` of `value`."""
    if not math.isfinite(value):
        return float(value)
    options = (0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 18)))
    return next(option for option in options if abs(option - value) <= tolerance)


def factor(actual: ndarray, shape: ndarray) -> float:
    """The usual ratio of `actual` to `shape`, where both are clear of zero; else 0."""
    clear = (np.abs(shape) > 1e-3 * np.abs(shape).max()) & (actual != 0) & np.isfinite(actual)
    return float(np.median(actual[clear] / shape[clear])) if clear.any() else 0.0


def edge(holds: Callable[[ndarray], ndarray], inside: float, outside: float) -> float:
    """Where `holds` ends on the way from `inside` to `outside`; infinite if it never does."""
    for attempt in range(6):
        points = np.linspace(inside, outside, POINTS + 1)
        failed = np.flatnonzero(~holds(points[1:]))
        if not len(failed):
            return outside if attempt else math.copysign(math.inf, outside - inside)
        inside, outside = points[failed[0]], points[failed[0] + 1]
    return float(inside + outside) / 2
