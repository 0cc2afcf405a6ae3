"""How an exercise's arguments hang together, so that a case can be cut down or varied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grpo_helpers.checking.observers import Case
from grpo_helpers.checking.values import is_tensor, like, numbers


@dataclass(frozen=True)
class Layout:
    """The axes of the arguments, and the limits that the statement puts on their values."""

    axes: Mapping[str, str] = field(default_factory=dict)
    """Nouns for the axes of each array or list: "row token". With fewer axes, the last apply."""
    valid: Callable[[Case], Any] = lambda case: True
    """Whether the statement allows a case and settles its result. Tensors come as NumPy arrays."""
    group_size: str = ""
    """The argument that cuts the flat arrays into rows, if they are flat."""
    sum_to_one: Sequence[str] = ()
    """The arguments that hold probabilities along their last axis."""
    texts: Sequence[str] = ()
    """The strings from which tags and words may be dropped."""

    def arrays(self, case: Case) -> dict[str, np.ndarray]:
        """The declared arguments in NumPy, with flat groups as rows and lists as objects."""
        found = {}
        for name in self.axes:
            if isinstance(value := case[name], list):
                found[name] = np.fromiter(value, dtype=object, count=len(value))
            elif self.group_size:
                found[name] = numbers(value).reshape(-1, case[self.group_size])
            else:
                found[name] = numbers(value)
        return found

    def nouns(self, name: str, array: np.ndarray) -> list[str]:
        return self.axes[name].split()[-array.ndim :]

    def sizes(self, case: Case) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, array in self.arrays(case).items():
            for noun, size in zip(self.nouns(name, array), array.shape, strict=True):
                sizes[noun] = max(size, sizes.get(noun, 0))
        return sizes

    def replaced(self, case: Case, arrays: Mapping[str, np.ndarray]) -> Case:
        """The case with other values in some arrays, in the types that it had."""
        changed = dict(case)
        for name, array in arrays.items():
            if name in self.sum_to_one:
                totals = array.sum(-1, keepdims=True)
                array = array / np.where(np.isclose(totals, 1, 0, 1e-12) | (totals == 0), 1, totals)
            if self.group_size:
                changed[self.group_size], array = array.shape[1], array.ravel()
            changed[name] = like(case[name], array)
        return changed

    def taken(self, case: Case, axis: str, indices: Sequence[int]) -> Case:
        """The case with only some places along an axis. An array that broadcasts there is kept."""
        size, arrays = self.sizes(case)[axis], {}
        for name, array in self.arrays(case).items():
            nouns = self.nouns(name, array)
            if axis in nouns and array.shape[nouns.index(axis)] == size:
                arrays[name] = array.take(list(indices), nouns.index(axis))
        return self.replaced(case, arrays)

    def allows(self, case: Case) -> bool:
        seen = {name: numbers(v) if is_tensor(v) else v for name, v in case.items()}
        if self.group_size:
            size = case[self.group_size]
            if size < 2 or any(len(case[name]) % size for name in self.axes):
                return False
        if not all(len(seen[name]) for name in self.axes):
            return False
        for name in self.sum_to_one:
            if seen[name].min() < 0 or not np.allclose(seen[name].sum(-1), 1):
                return False
        return bool(self.valid(seen))

    def options(self, case: Case) -> list[tuple[str, Any]]:
        """The arguments that are single numbers, apart from the size of a group."""
        single = [(name, value) for name, value in case.items() if type(value) in (int, float)]
        return [(name, value) for name, value in single if name != self.group_size]

    def kinds(self, case: Case) -> set[str]:
        """The ways in which a case is simple: a short axis, or an argument that is all 0 or 1."""
        if not self.allows(case):
            return set()
        values = {**self.arrays(case), **dict(self.options(case))}
        even = {f"{name} = {n}" for name, x in values.items() for n in (0, 1) if np.all(x == n)}
        return even | {f"one {noun}" for noun, size in self.sizes(case).items() if size == 1}


def is_indicator(array: np.ndarray) -> bool:
    """Whether an array holds only 0 and 1, as a mask does."""
    return array.dtype != object and bool(((array == 0) | (array == 1)).all())


def is_measure(array: np.ndarray) -> bool:
    """Whether an array holds real numbers, and not ids, counts or a mask."""
    return array.dtype.kind == "f" and not is_indicator(array)
