"""Whether a saved copy is the function that passed: the same code, over the same values."""

import dis
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any, TypeGuard

import numpy as np

from grpo_helpers.checking.isolation import is_library
from grpo_helpers.checking.values import is_tensor, plain, same


def is_learners(value: object) -> TypeGuard[FunctionType]:
    return isinstance(value, FunctionType) and not is_library(value.__code__.co_filename)


def wrapped_chain(value: Any) -> list[Any]:
    """`value`, what it wraps, and so on."""
    found = [value]
    while callable(value) and (value := getattr(value, "__wrapped__", None)) is not None:
        if any(value is layer for layer in found):
            break
        found.append(value)
    return found


def scope_of(fn: FunctionType) -> dict[str, Any]:
    cells = zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True)
    return {**fn.__globals__, **{name: cell.cell_contents for name, cell in cells}}


def same_code(a: CodeType, b: CodeType) -> bool:
    return list(_operations(a)) == list(_operations(b))


def _operations(code: CodeType) -> Iterator[object]:
    """The operators, constants and outer names in order. They outlast a move to another file."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _operations(step.argval)
        elif step.opname in ("BINARY_OP", "COMPARE_OP", "LOAD_ATTR", "LOAD_METHOD"):
            yield step.arg if step.opname == "BINARY_OP" else step.argval
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            yield step.argval
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(step.argval) in (
            int,
            float,
            str,
        ):
            yield repr(step.argval)


def difference(name: str, original: Any, copy: Any, seen: set[int] | None = None) -> str:
    """The name of something that `copy` has otherwise than `original`, or nothing."""
    seen = set() if seen is None else seen
    if original is copy or id(original) in seen:
        return ""
    if isinstance(original, partial) and isinstance(copy, partial):
        return difference(name, original.func, copy.func, seen)
    if isinstance(original, dict) and isinstance(copy, dict):
        return difference(name, [*original.items()], [*copy.items()], seen)
    if isinstance(original, list | tuple) and isinstance(copy, list | tuple):
        inside = map(partial(difference, name, seen=seen), original, copy)
        return name if len(original) != len(copy) else next(filter(None, inside), "")
    if not callable(original):
        data = is_tensor(original) or isinstance(
            original, np.ndarray | float | int | str | list | tuple | dict
        )
        return name if data and not same(plain(original), plain(copy)) else ""
    chains = wrapped_chain(original), wrapped_chain(copy)
    if [is_learners(layer) for layer in chains[0]] != [is_learners(layer) for layer in chains[1]]:
        return name
    seen.add(id(original))
    for a, b in zip(*chains, strict=True):
        if is_learners(a) and (found := _in_function(name, a, b, seen)):
            return found
    return ""


def _in_function(name: str, a: FunctionType, b: FunctionType, seen: set[int]) -> str:
    defaults = [[*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()] for fn in (a, b)]
    if not same_code(a.__code__, b.__code__) or len(defaults[0]) != len(defaults[1]):
        return name
    ours, theirs = scope_of(a), scope_of(b)
    used = [n for n in dict.fromkeys(_operations(a.__code__)) if n in ours and n in theirs]
    pairs = [(name, x, y) for x, y in zip(*defaults, strict=True)]
    pairs += [(str(n), ours[str(n)], theirs[str(n)]) for n in used]
    return next(filter(None, (difference(*pair, seen) for pair in pairs)), "")
