"""How wrong results relate to the right ones, read from trials that have been run.

Each relation is a hypothesis that is tested on every comparison, and is stated only if it holds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from grpo_helpers.checking import advice
from grpo_helpers.checking.layout import Layout, is_indicator, is_measure
from grpo_helpers.checking.observers import Case
from grpo_helpers.checking.values import close, scale_or_shift

Relation = tuple[str, str]
"""What follows "your result", and what to look for."""


@dataclass(frozen=True)
class ResultPair:
    """One part of the right result and of the answer's. Flat groups are folded into rows."""

    case: Case
    right: np.ndarray
    got: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return ~close(self.right, self.got, 1e-5, 1e-7)

    def axes(self, layout: Layout) -> list[str]:
        """A result's axes are taken to be the leading ones of the first declared argument."""
        nouns = list(layout.sizes(self.case))
        return (nouns + ["column"] * bool(nouns))[: self.right.ndim]


Hypothesis = Callable[[ResultPair], Any]
"""The answer's result, worked out from the right one."""


def alike(a: Any, b: np.ndarray) -> bool:
    return np.shape(a) == b.shape and bool(close(np.asarray(a, float), b, 1e-5, 1e-7).all())


def _shifted(x: np.ndarray, axis: int, by: int) -> np.ndarray:
    moved = np.roll(x, by, axis)
    moved.swapaxes(0, axis)[0 if by > 0 else -1] = 0
    return moved


def _repeated(x: np.ndarray, axis: int, at: int) -> np.ndarray:
    return x.take([at] * x.shape[axis], axis)


def _only(x: np.ndarray, axis: int, at: int) -> np.ndarray:
    kept = np.zeros_like(x)
    kept.swapaxes(0, axis)[at] = x.swapaxes(0, axis)[at]
    return kept


_FUNCTIONS: list[tuple[str, str, Callable[[np.ndarray], Any]]] = [
    ("has the opposite sign to the right one", advice.SIGN, np.negative),
    ("is 1 minus the right one", "", lambda x: 1 - x),
    ("is the absolute value of the right one", "", np.abs),
    ("is 1 over the right one", "", np.reciprocal),
    ("is the square of the right one", advice.BRACKET, np.square),
    ("is the square root of the right one", advice.BRACKET, np.sqrt),
    ("is `exp` of the right one", advice.BRACKET, np.exp),
    ("is the logarithm of the right one", advice.BRACKET, np.log),
    ("is the right one with 0 for its negative numbers", "", lambda x: x.clip(min=0)),
    ("is the right one with 0 for its positive numbers", "", lambda x: x.clip(max=0)),
    ("is the right one without its fractions", "Look for `int` or an integer array.", np.trunc),
    ("is the right one rounded down", "Look for `//`.", np.floor),
    ("is the right one transposed", advice.WRONG_AXIS, np.transpose),
    ("is the sum of the right one's numbers", "", np.sum),
    ("is the mean of the right one's numbers", "", np.mean),
    *(
        (f"is the right one rounded to {n} decimals", "", partial(np.round, decimals=n))
        for n in range(5)
    ),
]
_ALONG_AN_AXIS: list[tuple[str, str, Callable[[np.ndarray, int], Any]]] = [
    ("holds the right numbers with the {}s in reverse order", advice.BACKWARDS, np.flip),
    ("holds the right numbers one {} too late", advice.OFF_BY_ONE, lambda x, a: np.roll(x, 1, a)),
    ("holds the right numbers one {} too early", advice.OFF_BY_ONE, lambda x, a: np.roll(x, -1, a)),
    ("holds the right numbers one {} too late", advice.OFF_BY_ONE, partial(_shifted, by=1)),
    ("holds the right numbers one {} too early", advice.OFF_BY_ONE, partial(_shifted, by=-1)),
    ("is the right one without its last {}", advice.STOPS_SHORT, lambda x, a: np.delete(x, -1, a)),
    ("is the right one without its first {}", advice.STARTS_LATE, lambda x, a: np.delete(x, 0, a)),
    ("is only the first {} of the right one", advice.FIRST_ONLY, lambda x, a: x.take(0, a)),
    ("is only the first {} of the right one", advice.FIRST_ONLY, lambda x, a: x.take([0], a)),
    ("is only the last {} of the right one", advice.LAST_ONLY, lambda x, a: x.take(-1, a)),
    ("is only the last {} of the right one", advice.LAST_ONLY, lambda x, a: x.take([-1], a)),
    ("is right at the first {} and 0 at the others", advice.FIRST_ONLY, partial(_only, at=0)),
    ("is right at the last {} and 0 at the others", advice.LAST_ONLY, partial(_only, at=-1)),
    ("is right but for 0 at the first {}", advice.STARTS_LATE, lambda x, a: x - _only(x, a, 0)),
    ("is right but for 0 at the last {}", advice.STOPS_SHORT, lambda x, a: x - _only(x, a, -1)),
    ("repeats the right one's first {}", advice.FIXED_INDEX, partial(_repeated, at=0)),
    ("repeats the right one's last {}", advice.FIXED_INDEX, partial(_repeated, at=-1)),
    ("is a running total of the right one, from {0} to {0}", advice.CARRIED, np.cumsum),
    ("is the right one summed over the {}s", "", np.sum),
    ("is the right one averaged over the {}s", "", np.mean),
]
_OPERATIONS = {"times": np.multiply, "divided by": np.divide, "plus": np.add, "minus": np.subtract}


def exact(layout: Layout, comparisons: Sequence[ResultPair]) -> Iterator[Relation]:
    """Relations that give the answer's whole result."""

    def holds(hypothesis: Hypothesis) -> bool:
        try:
            return all(alike(hypothesis(c), c.got) for c in comparisons)
        except (ValueError, IndexError, KeyError, TypeError):
            return False

    numbers = np.concatenate([c.got.ravel() for c in comparisons])
    if not numbers.size:
        yield "is empty", ""
    elif np.ptp(numbers) < 1e-12:
        yield (
            f"is {numbers[0].round(12) + 0.0:.5g}"
            + " throughout" * (numbers.size > len(comparisons)),
            "",
        )
    for phrase, look, hypothesis in _hypotheses(layout, comparisons):
        if holds(hypothesis):
            yield phrase, look
    if fit := scale_or_shift([(c.right, c.got) for c in comparisons]):
        factor, shift = fit
        off = f"is too {'large' if shift > 0 else 'small'} by {abs(shift):.5g}"
        yield (off, advice.BRACKET) if shift else (f"is {factor:.5g} times the right one", "")
    shuffled = all(alike(np.sort(c.right, None), np.sort(c.got, None)) for c in comparisons)
    if shuffled and any(len(np.unique(c.right)) > 2 for c in comparisons):
        yield "holds the right numbers in another order", ""


def _hypotheses(
    layout: Layout, comparisons: Sequence[ResultPair]
) -> Iterator[tuple[str, str, Hypothesis]]:
    def argument(name: str, c: ResultPair) -> Any:
        return layout.arrays(c.case)[name].astype(float)

    def of_right(function: Callable[[np.ndarray], Any], c: ResultPair) -> Any:
        return function(c.right)

    def along(noun: str, move: Callable[[np.ndarray, int], Any], c: ResultPair) -> Any:
        return move(c.right, c.axes(layout).index(noun)) if noun in c.axes(layout) else c.right

    def operated(operate: np.ufunc, name: str, c: ResultPair) -> Any:
        return operate(c.right, _quantities(layout, c.case)[name])

    yield "holds the right numbers in another shape", "", lambda c: c.right.reshape(c.got.shape)
    for name in layout.axes:
        yield f"is `{name}`, as it came in", "", partial(argument, name)
    for phrase, look, function in _FUNCTIONS:
        yield phrase, look, partial(of_right, function)
    for noun in comparisons[-1].axes(layout):
        for phrase, look, move in _ALONG_AN_AXIS:
            yield phrase.format(noun), look, partial(along, noun, move)
    quantities = [_quantities(layout, c.case) for c in comparisons]
    for name in quantities[-1]:
        # One that never varied cannot be told from a constant.
        if len({each.get(name) for each in quantities}) > 1:
            look = advice.BRACKET if name.startswith("`") else advice.DIVISOR
            for word, operate in _OPERATIONS.items():
                yield f"is the right one {word} {name}", look, partial(operated, operate, name)


def _quantities(layout: Layout, case: Case) -> dict[str, float]:
    """What a slip may multiply by or add, each under the words for it."""
    found = {f"`{name}`": value for name, value in layout.options(case)}
    sizes = layout.sizes(case)
    for noun, n in sizes.items():
        found[f"the number of {noun}s"] = n
        found[f"n / (n + 1), for n {noun}s"] = n / (n + 1)
        found[f"(n - 1) / n, for n {noun}s"] = (n - 1) / n
        found[f"the root of the number of {noun}s"] = n**0.5
    for (a, m), (b, n) in combinations(sizes.items(), 2):
        found[f"the ratio of {a}s to {b}s"] = m / n
    return found


def located(layout: Layout, comparisons: Sequence[ResultPair]) -> Iterator[Relation]:
    """Where in the result the wrong numbers lie."""
    if any(c.right.shape != c.got.shape for c in comparisons):
        return
    failed = [c for c in comparisons if c.wrong.any() and c.right.ndim]
    for noun in failed[-1].axes(layout) if len(failed) > 1 else ():
        if all(noun in c.axes(layout) for c in failed):
            axes = [c.axes(layout).index(noun) for c in failed]
            turned = [
                ResultPair(c.case, c.right.swapaxes(0, at), c.got.swapaxes(0, at))
                for c, at in zip(failed, axes, strict=True)
            ]
            yield from _by_place(noun, turned)
    for name in layout.axes if len(failed) > 1 else ():
        arrays = [layout.arrays(c.case)[name] for c in failed]
        if [a.shape for a in arrays if a.dtype != object] == [c.right.shape for c in failed]:
            values = np.concatenate([array.ravel() for array in arrays])
            yield from _by_input(name, values, np.concatenate([c.wrong.ravel() for c in failed]))


def _by_place(noun: str, failed: Sequence[ResultPair]) -> Iterator[Relation]:
    """`noun` is the first axis of each comparison."""
    wrong: list[Any] = [c.wrong.reshape(len(c.right), -1).any(1) for c in failed]
    if sum(len(places) > 2 for places in wrong) < 2:
        return
    for end, at, others in (("first", 0, slice(1, None)), ("last", -1, slice(-1))):
        if not any(places[others].any() for places in wrong):
            yield f"is wrong only at the {end} {noun}", ""
        all_others = sum(len(places) > 2 and places[others].all() for places in wrong)
        if all_others > 1 and not any(places[at] for places in wrong):
            yield f"is right at the {end} {noun}, and goes wrong only at the others", ""
    rows = [row for c in failed if c.right.ndim > 1 for row in zip(c.right, c.got, strict=True)]
    if sum(len(np.unique(right[right != 0])) > 2 for right, _ in rows) > 2:
        if all(_is_multiple(right, got) for right, got in rows):
            yield f"is off within each {noun} by a factor of that {noun}'s own", advice.DIVISOR
        if all(np.ptp(got - right) < 1e-6 for right, got in rows):
            yield f"is off within each {noun} by a constant of that {noun}'s own", ""


def _is_multiple(right: np.ndarray, got: np.ndarray) -> bool:
    at = np.abs(right).argmax()
    return alike(right * (got.flat[at] / right.flat[at] if right.flat[at] else 1), got)


def _by_input(name: str, values: np.ndarray, wrong: np.ndarray) -> Iterator[Relation]:
    places = {"0": values == 0} if is_indicator(values) or is_measure(values) else {}
    places |= {"negative": values < 0, "positive": values > 0} if is_measure(values) else {}
    for words, there in places.items():
        elsewhere = ~there & (values != 0)
        if not (wrong & ~there).any() and elsewhere.sum() >= 8 and wrong.sum() >= 3:
            yield f"is wrong only where `{name}` is {words}", ""


def between_texts(pairs: Sequence[tuple[Any, Any]]) -> Iterator[str]:
    """For (right, got) results that are strings."""
    if len(pairs) < 2 or not all(isinstance(text, str) for pair in pairs for text in pair):
        return
    for where, strip in (("the start", str.removesuffix), ("the end", str.removeprefix)):
        if all(len(got) - len(right) == len(strip(got, right)) for right, got in pairs):
            extra = {strip(got, right) for right, got in pairs}
            what = repr(extra.pop()[:40]) if len(extra) == 1 else "other text"
            yield f"is the right text with {what} added at {where}"
        is_cut = all(len(right) - len(got) == len(strip(right, got)) for right, got in pairs)
        if is_cut and any(got for _, got in pairs):
            yield f"is the right text with something missing at {where}"
