"""What real batches hold and random numbers never do: zeros, ties, repeats and a single row."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from grpo_helpers.checking.layout import Layout, is_measure
from grpo_helpers.checking.observers import Case


def variations(layout: Layout, case: Case, rng: np.random.Generator) -> list[Case]:
    """Cases made from a random one, all within the statement."""
    return [varied for varied in _variations(layout, case, rng) if layout.allows(varied)]


def _variations(layout: Layout, case: Case, rng: np.random.Generator) -> Iterator[Case]:
    measures = {name: array for name, array in layout.arrays(case).items() if is_measure(array)}
    if measures:
        numbered = enumerate(measures.items())
        yield layout.replaced(case, {name: _with_zeros(a, at, rng) for at, (name, a) in numbered})
        yield layout.replaced(case, {name: np.trunc(a) + 0.0 for name, a in measures.items()})
    if tied := _tied(measures):
        yield layout.replaced(case, tied)
    repeated = case
    for axis, size in layout.sizes(case).items():
        yield layout.taken(case, axis, [int(rng.integers(size))])
        again = layout.taken(repeated, axis, [*range(size), 0, 0])
        repeated = again if layout.allows(again) else repeated
    yield repeated
    yield from narrowed(layout, case)[len(layout.sizes(case)) :][:1]


def _with_zeros(array: np.ndarray, row: int, rng: np.random.Generator) -> np.ndarray:
    """A third of the numbers become 0, and in the first column, seldom masked, that of `row`."""
    zero = rng.permutation(array.size).reshape(array.shape) % 3 == 2
    starts = zero.reshape(len(zero), -1)[:, 0]
    starts[:] = np.arange(len(starts)) == row % len(starts) if array.ndim > 1 else starts
    return np.where(zero, 0.0, array)


def _tied(measures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays of one shape agree at every second place, as scores do before the first update."""
    tied: dict[str, np.ndarray] = {}
    for (_, first), (name, second) in combinations(measures.items(), 2):
        if first.shape == second.shape and name not in tied:
            tied[name] = np.where(np.arange(first.size).reshape(first.shape) % 2, second, first)
    return tied


def narrowed(layout: Layout, case: Case) -> list[Case]:
    """Slices of a case: along one axis at a time, and then along all of them."""
    if not layout.allows(case):
        return []
    found, sizes = [], layout.sizes(case)
    for axes, starts in [*(([axis], 1) for axis in sizes), (list(sizes), 3 * (len(sizes) > 1))]:
        for start in range(starts):
            part = case
            for axis in axes:
                choices = ([(start + n) % sizes[axis] for n in range(count)] for count in (1, 2))
                slices = (layout.taken(part, axis, c) for c in choices if len(c) < sizes[axis])
                part = next(filter(layout.allows, slices), part)
            found += [part] * (part is not case)
    return found
