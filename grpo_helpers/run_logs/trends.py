"""Levels, stretches and rises in a noisy metric."""

import math

import numpy as np
from numpy import ndarray

from grpo_helpers.run_logs.reading import Series

MIN_ROWS = 10
"""Fewer logged steps than this show a level, and no trend."""


def window(rows: int) -> int:
    return min(max(10, rows // 10), 100, math.ceil(rows / 2))


def long_enough(rows: int) -> int:
    """How many rows a condition must last to be more than chance."""
    return max(3, min(max(15, rows // 5), 200, math.ceil(rows / 2)))


def rolling(values: ndarray, size: int) -> ndarray:
    """The mean of every `size` consecutive values."""
    return np.convolve(values, np.full(size, 1 / size), "valid")


def start(series: Series) -> ndarray:
    return series.values[: min(max(3, len(series) // 30), 50)]


def end(series: Series) -> ndarray:
    return series.values[-min(max(3, len(series) // 10), 100) :]


def part(series: Series, rows: slice | ndarray) -> Series:
    return Series(series.steps[rows], series.values[rows])


def span(series: Series) -> tuple[int, int]:
    return int(series.steps[0]), int(series.steps[-1])


def runs(holds: ndarray) -> list[slice]:
    """The stretches in which `holds` is true throughout."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], holds, [0]]).astype(int)))
    return [slice(*pair) for pair in edges.reshape(-1, 2).tolist()]


def stretches(series: Series, level: float) -> list[Series]:
    """The long stretches whose rolling mean is at least `level`, the longest first."""
    if len(series) < 3:
        return []
    size = window(len(series))
    covered = np.convolve(rolling(series.values, size) >= level - 1e-9, np.ones(size)) > 0
    found = []
    for rows in runs(covered):
        high = np.flatnonzero(series.values[rows] >= level - 1e-9) + rows.start
        found.append(part(series, slice(high[0], high[-1] + 1)))
    return sorted((s for s in found if len(s) >= long_enough(len(series))), key=len, reverse=True)


def noise(series: Series) -> float:
    """The spread of a value about its trend, from the differences between neighbours."""
    return float(np.abs(np.diff(series.values)).mean() * math.sqrt(math.pi) / 2)


def is_above(series: Series, later: ndarray, earlier: ndarray, errors: float = 3) -> bool:
    """Whether one part's mean is above another's by that many standard errors.

    In a long log any difference is that, so it must also be half of a single step's noise.
    """
    margin = max(errors * math.sqrt(1 / len(later) + 1 / len(earlier)), 0.5)
    return bool(later.mean() - earlier.mean() > margin * noise(series) + 1e-9)


def rises(series: Series) -> bool:
    """Whether its last third is clearly above its first third, or its end above its start."""
    if len(series) < 6:
        return False
    first, _, last = np.array_split(series.values, 3)
    return is_above(series, last, first) or is_above(series, end(series), start(series))
