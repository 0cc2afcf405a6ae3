"""Changes to a case, each with the words for it: what the experiments on an answer try."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from grpo_helpers.checking import advice
from grpo_helpers.checking.layout import Layout, is_indicator, is_measure
from grpo_helpers.checking.observers import Case

Change = Callable[[Any], Any]


class Rewrite(NamedTuple):
    words: str
    apply: Callable[[Case], Case]
    advice: str = ""


def slips(layout: Layout, case: Case) -> Iterator[Rewrite]:
    """Slips that amount to calling the right function on other inputs."""
    arrays, options = layout.arrays(case), dict(layout.options(case))
    floats = [name for name, array in arrays.items() if array.dtype.kind == "f"]
    for names in (floats, list(options)):
        for a, b in combinations(names, 2):
            yield Rewrite(f"`{a}` and `{b}` exchanged", partial(_moved, {a: b, b: a}), advice.ORDER)
        for a, b in permutations(names, 2):
            yield Rewrite(f"`{b}` in place of `{a}`", partial(_moved, {a: b}), advice.NAME)
    for name, value in options.items():
        for form, change in (_OF_A_COUNT if isinstance(value, int) else _OF_A_NUMBER).items():
            words = f"`{form.format(name)}` in place of `{name}`"
            yield Rewrite(words, partial(_set, name, change), f"Look at each use of `{name}`.")
    for name, array in arrays.items():
        forms = (_OF_A_MASK if is_indicator(array) else {}) | (_OF_VALUES if name in floats else {})
        for form, (change, look) in forms.items():
            yield Rewrite(form.format(name), partial(_edit, layout, name, change), look)
    for axis in layout.sizes(case):
        for form, (kept, look) in _PARTS.items():
            yield Rewrite(form.format(axis), partial(_keep, layout, axis, kept), look)
    for name, array in arrays.items():
        for at, axis in enumerate(layout.nouns(name, array), -array.ndim):
            for form, (move, look) in _MOVES.items():
                edit = partial(_edit, layout, name, partial(move, axis=at))
                yield Rewrite(form.format(name=name, axis=axis), edit, look)


def disturbances(layout: Layout, case: Case) -> Iterator[Rewrite]:
    """Changes that a right answer would notice: of one argument, or at one end of an axis."""
    for name, array in layout.arrays(case).items():
        if is_measure(array):
            yield Rewrite(f"`{name}`", partial(_edit, layout, name, _disturbed), advice.UNUSED)
    for name, _ in layout.options(case):
        yield Rewrite(f"`{name}`", partial(_set, name, _other_number), advice.UNUSED)
    for axis in layout.sizes(case):
        for form, (places, look) in _ENDS.items():
            yield Rewrite(form.format(axis), partial(_disturb, layout, axis, places), look)


def simplifications(layout: Layout, case: Case) -> Iterator[Rewrite]:
    """Values at which one argument has no effect, so that a fault in its use goes away."""
    for name, array in layout.arrays(case).items():
        if is_indicator(array) and name != next(iter(layout.axes)):
            ones = partial(_edit, layout, name, np.ones_like)
            yield Rewrite(f"once `{name}` is all ones", ones, f"Look at how `{name}` is used.")
    for name, value in layout.options(case):
        for neutral in (1.0, 0.0) if isinstance(value, float) else ():
            fixed = partial(_set, name, partial(_constant, neutral))
            yield Rewrite(f"at `{name}={neutral:g}`", fixed, f"Look at the terms with `{name}`.")


_OF_A_COUNT: dict[str, Change] = {"{} + 1": lambda n: n + 1, "{} - 1": lambda n: n - 1}
_OF_A_NUMBER: dict[str, Change] = {
    "-{}": lambda x: -x,
    "1 - {}": lambda x: 1 - x,
    "2 * {}": lambda x: 2 * x,
    "{} / 2": lambda x: x / 2,
    "{} ** 2": lambda x: x * x,
    "0": lambda x: 0.0,
    "1": lambda x: 1.0,
}
_OF_A_MASK: dict[str, tuple[Change, str]] = {
    "`{}` with 0 and 1 exchanged": (lambda x: x == 0, "Look for a condition that is inverted."),
    "a `{}` of all ones": (np.ones_like, advice.UNUSED),
    "`{}` without its last column": (lambda x: _zeroed(x, -1), advice.STOPS_SHORT),
    "`{}` without its first column": (lambda x: _zeroed(x, 0), advice.STARTS_LATE),
}
_OF_VALUES: dict[str, tuple[Change, str]] = {
    "`-{0}` in place of `{0}`": (np.negative, advice.SIGN),
    "`abs({0})` in place of `{0}`": (np.abs, advice.SIGN),
    "`exp({0})` in place of `{0}`": (np.exp, advice.BRACKET),
}
_PARTS = {
    "the first {} alone": (slice(1), advice.FIRST_ONLY),
    "the last {} alone": (slice(-1, None), advice.LAST_ONLY),
    "all but the first {}": (slice(1, None), advice.STARTS_LATE),
    "all but the last {}": (slice(-1), advice.STOPS_SHORT),
    "the {}s in reverse order": (slice(None, None, -1), advice.BACKWARDS),
}
_ENDS = {
    "all but the last {}": (slice(-1), advice.LAST_ONLY),
    "all but the first {}": (slice(1, None), advice.FIRST_ONLY),
    "the first {}": (slice(1), "It is skipped, or overwritten."),
    "the last {}": (slice(-1, None), advice.STOPS_SHORT),
}
_MOVES: dict[str, tuple[Callable[..., np.ndarray], str]] = {
    "the first {axis} of `{name}` in every {axis}'s place": (
        lambda x, axis: x.take([0] * x.shape[axis], axis),
        advice.FIXED_INDEX,
    ),
    "the last {axis} of `{name}` in every {axis}'s place": (
        lambda x, axis: x.take([-1] * x.shape[axis], axis),
        advice.FIXED_INDEX,
    ),
    "the {axis}s of `{name}` in reverse order": (np.flip, advice.BACKWARDS),
    "`{name}` read one {axis} too early": (partial(np.roll, shift=1), advice.OFF_BY_ONE),
    "`{name}` read one {axis} too late": (partial(np.roll, shift=-1), advice.OFF_BY_ONE),
}


def _moved(sources: dict[str, str], case: Case) -> Case:
    return case | {name: case[source] for name, source in sources.items()}


def _set(name: str, change: Change, case: Case) -> Case:
    return case | {name: change(case[name])}


def _edit(layout: Layout, name: str, change: Change, case: Case) -> Case:
    return layout.replaced(case, {name: change(layout.arrays(case)[name])})


def _keep(layout: Layout, axis: str, kept: slice, case: Case) -> Case:
    return layout.taken(case, axis, range(layout.sizes(case)[axis])[kept] or [0])


def _zeroed(array: np.ndarray, column: int) -> np.ndarray:
    array = array.copy()
    array[..., column] = 0
    return array


def _constant(value: float, _old: float) -> float:
    return value


def _other_number(value: float) -> float:
    return value + 1 if isinstance(value, int) else value / 2 or 0.5


def _disturbed(array: np.ndarray) -> np.ndarray:
    return array * np.resize([0.5, 0.9, 0.7, 0.6, 0.8, 0.3, 0.4], array.shape)


def _disturb(layout: Layout, axis: str, places: slice, case: Case) -> Case:
    """Other real numbers at some places along an axis; without any, what the place before holds."""
    arrays, changed = layout.arrays(case), {}
    for name in [name for name in arrays if is_measure(arrays[name])] or arrays:
        if axis in (nouns := layout.nouns(name, array := arrays[name])):
            at = nouns.index(axis)
            other = _disturbed(array) if is_measure(array) else np.roll(array, 1, at)
            changed[name] = array.copy()
            changed[name].swapaxes(0, at)[places] = other.swapaxes(0, at)[places]
    return layout.replaced(case, changed)
