"""Cutting a failing case down to few elements and round numbers, within the statement."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from grpo_helpers.checking.layout import Layout
from grpo_helpers.checking.observers import Case
from grpo_helpers.checking.probing import OutOfProbes
from grpo_helpers.checking.values import numbers, short_digits

MOST_STEPS = 120
"""Candidates that one case may try."""
FEW = 40
"""Up to this many numbers in an array are rounded one by one."""
_TAG = r"</?\w+>"


class _Search:
    def __init__(self, layout: Layout, case: Case, still_fails: Callable[[Case], bool]) -> None:
        self.layout, self.case, self.still_fails, self.steps = layout, case, still_fails, 0

    def accept(self, candidate: Case) -> bool:
        if not self.layout.allows(candidate):
            return False
        if _has_an_empty_row(candidate) and not _has_an_empty_row(self.case):
            return False  # That is a clause of its own, and would make the fault look like another.
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise OutOfProbes
        if fails := self.still_fails(candidate):
            self.case = candidate
        return fails

    def exhaust(self, candidates: Callable[[Layout, Case], Iterator[Case]]) -> bool:
        """Take the first candidate that fails and start again, until none does."""
        start = self.case
        while any(map(self.accept, candidates(self.layout, self.case))):
            pass
        return self.case is not start


def _has_an_empty_row(case: Case) -> bool:
    return any(not numbers(case[name]).any(-1).all() for name in case if name.endswith("mask"))


def tags_in(layout: Layout, case: Case) -> list[list[str]]:
    return [re.findall(_TAG, case[name]) for name in layout.texts]


def shrink(layout: Layout, case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Greedy, as in property-based testing. A case that tests an error is left as it is."""
    if not layout.allows(case):
        return case
    search = _Search(layout, case, still_fails)
    with suppress(OutOfProbes):
        search.exhaust(_smaller)
        _round_options(search)
        for name in layout.axes:
            _round_array(search, name)
        if search.case is not case:
            search.exhaust(_smaller)
    return search.case


def _subsets(size: int) -> Iterator[list[int]]:
    """The places to keep, fewest first: one, two, a half, and all but a stretch."""
    places, seen = list(range(size)), set()
    subsets = [[at] for at in places[:4] + places[-1:]] + [places[:2], places[-2:]]
    subsets += [places[: size // 2], places[size // 2 :]]
    for width in dict.fromkeys([max(size // 4, 1), max(size // 12, 1)]):
        subsets += [places[:at] + places[at + width :] for at in reversed(range(0, size, width))]
    for kept in subsets:
        if 0 < len(kept) < size and tuple(kept) not in seen:
            seen.add(tuple(kept))
            yield kept


def _smaller(layout: Layout, case: Case) -> Iterator[Case]:
    sizes = layout.sizes(case)
    counts = {name: value for name, value in layout.options(case) if isinstance(value, int)}
    for axis, size in sizes.items():
        for kept in _subsets(size):
            yield (part := layout.taken(case, axis, kept))
            if not layout.allows(part):
                yield from _fitted(layout, part, counts, len(kept))
    # A fault of broadcasting may show only while two axes are equally long.
    for size in set(sizes.values()):
        alike = [axis for axis in sizes if sizes[axis] == size]
        for count in range(1, min(size, 4)) if len(alike) > 1 else ():
            part = case
            for axis in alike:
                part = layout.taken(part, axis, range(count))
            yield part
    for name, array in layout.arrays(case).items():
        for at, item in enumerate(case[name] if array.dtype == object else ()):
            for kept in _subsets(len(item)) if isinstance(item, list) else ():
                shorter = [item[index] for index in kept]
                yield case | {name: [*case[name][:at], shorter, *case[name][at + 1 :]]}
    for name in layout.texts:
        pieces = re.findall(rf"{_TAG}|\w+|.", case[name], re.DOTALL)
        for at in range(len(pieces)):
            for width in (3, 1):
                yield case | {name: "".join(pieces[:at] + pieces[at + width :])}


def _fitted(layout: Layout, case: Case, counts: dict[str, int], size: int) -> Iterator[Case]:
    """After a cut: counts and ids brought back within the shorter axis."""
    for name, count in counts.items():
        yield from (case | {name: n} for n in (size - 1, size) if 0 < n < count)
    ids = {name: a % size for name, a in layout.arrays(case).items() if a.dtype.kind == "i"}
    if ids:
        yield layout.replaced(case, ids)


def _rounder(values: np.ndarray) -> Iterator[np.ndarray]:
    """Whole numbers, halves, and then more and more digits."""
    for rounded in (values.round(), (2 * values).round() / 2, values.round(1)):
        yield rounded + 0.0
    for digits in (1, 2, 3, 5):
        yield np.vectorize(lambda x, digits=digits: float(f"{x:.{digits}g}"))(values)


def _round_options(search: _Search) -> None:
    """An option is not rounded to 0, which would switch its term off."""
    for name, value in list(search.layout.options(search.case)):
        if not short_digits(np.array(value)):
            tries = dict.fromkeys(float(x) for x in _rounder(np.array(value)))
            any(search.accept(search.case | {name: x}) for x in tries if x and x != value)


def _round_array(search: _Search, name: str) -> None:
    """All of an array at once if that keeps the failure, and else number by number."""
    layout = search.layout

    def accept(array: np.ndarray, at: Any) -> bool:
        old = layout.arrays(search.case)[name]
        new = old.copy()
        new[at] = array
        if name in layout.sum_to_one:  # The largest takes up the slack, and so stays round.
            rest = np.take_along_axis(new, top := new.argmax(-1, keepdims=True), -1)
            np.put_along_axis(new, top, (rest + 1 - new.sum(-1, keepdims=True)).round(9), -1)
        same = np.array_equal(old, new, equal_nan=True)
        return not same and search.accept(layout.replaced(search.case, {name: new}))

    array = layout.arrays(search.case)[name]
    if array.dtype.kind != "f" or short_digits(array).all():
        return
    long = ~short_digits(array)
    if any(accept(values, long) for values in _rounder(array[long])) or array.size > FEW:
        return
    for at in map(tuple, np.argwhere(long)):
        any(accept(value, at) for value in _rounder(array[at]))
