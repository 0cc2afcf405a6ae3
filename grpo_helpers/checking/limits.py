"""Checks written into changed code, against what a time limit cannot interrupt.

One call can ask for a huge array or power. A list that holds itself hangs NumPy, and crashes torch.
"""

import ast
from collections import deque
from typing import Any

from grpo_helpers.checking.syntax import call_of, make, name, twin, words

LARGEST_SIZE = 10_000
"""Of an exponent, or a count for one of `_SIZED`."""
DEEPEST_NESTING = 8

_SIZED = words(
    "factorial comb perm range arange linspace zeros ones empty eye tile one_hot new_zeros "
    "new_ones new_empty repeat repeat_interleave pow"
)
_CONTAINERS = list, tuple, dict, deque
_TICK, _BOUNDED, _SHALLOW = "_tick_", "_bounded_", "_shallow_"


class Runaway(BaseException):
    """Not an `Exception`, so that the code under a limit does not catch it."""


def limits(passes: int) -> dict[str, Any]:
    """`while` loops end in an error after `passes` passes in all."""
    left = iter(range(passes))

    def tick() -> None:
        if next(left, None) is None:
            raise Runaway

    return {_TICK: tick, _BOUNDED: _bounded, _SHALLOW: _shallow}


def limited(node: Any, copy: Any) -> Any:
    """A visitor for `rebuilt`. The code that it gives needs the globals of `limits`."""

    def bounded(value: ast.expr) -> ast.expr:
        is_plain = isinstance(value, ast.Starred | ast.Constant)
        return value if is_plain else call_of(name(_BOUNDED), value)

    match node:
        case ast.While():
            return twin(copy, body=[make(ast.Expr, call_of(name(_TICK))), *copy.body])
        case ast.Call() if _names(node.func) & _SIZED:
            return twin(copy, args=list(map(bounded, copy.args)))
        case ast.BinOp(op=ast.Pow() | ast.LShift()):
            return twin(copy, right=bounded(copy.right))
        case ast.Expr(target) | ast.AugAssign(target) | ast.Assign([ast.Subscript() as target]):
            return [copy, make(ast.Expr, call_of(name(_SHALLOW), _container(target)))]
    return copy


def _names(function: Any) -> set[str]:
    if isinstance(function, ast.IfExp):
        return _names(function.body) | _names(function.orelse)
    return {getattr(function, "attr", None) or getattr(function, "id", "")}


def _container(target: Any) -> ast.expr:
    """The `rows` of `rows[i].append(x)`. A choice between changes may stand for any part."""
    match target:
        case ast.Name(id=id):
            return name(id)
        case ast.Subscript() | ast.Attribute():
            return _container(target.value)
        case ast.Call():
            return _container(target.func)
        case ast.IfExp():
            return twin(target, body=_container(target.body), orelse=_container(target.orelse))
    return make(ast.Constant, None)


def _bounded(value: Any) -> Any:
    if isinstance(value, int) and abs(value) > LARGEST_SIZE:
        raise OverflowError
    return value


def _shallow(value: Any, depth: int = DEEPEST_NESTING) -> None:
    if isinstance(value, _CONTAINERS):
        if not depth:
            raise Runaway
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, _CONTAINERS):
                _shallow(item, depth - 1)
