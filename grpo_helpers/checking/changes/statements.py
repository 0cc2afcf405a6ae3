"""Changes of a statement, and of where it stands."""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from grpo_helpers.checking.changes.context import LOOPS, Found, exchanges
from grpo_helpers.checking.changes.expressions import OPERATORS
from grpo_helpers.checking.slips import Mutation, Slip
from grpo_helpers.checking.syntax import (
    binary,
    called,
    make,
    twin,
)


def of_statement(node: ast.stmt, in_loop: bool) -> Found:
    match node:
        case ast.Break():
            yield Slip.STOPS, [make(ast.Continue)]
        case ast.Continue():
            yield Slip.JUMP, [make(ast.Break)]
        case ast.Return(value=ast.Call() as error) if called(error).endswith("Error"):
            yield Slip.NOT_RAISED, [make(ast.Raise, error, None)]
        case ast.Return() if in_loop:
            yield Slip.JUMP, [make(ast.Continue)]
        case ast.AugAssign():
            yield from (
                (Slip.OPERATOR, [twin(node, op=op())]) for op in OPERATORS.get(type(node.op), ())
            )
            yield Slip.ACCUMULATES, [make(ast.Assign, [node.target], node.value)]
            anew = binary(twin(node.target, ctx=ast.Load()), type(node.op), node.value)
            yield Slip.IN_PLACE, [make(ast.Assign, [node.target], anew)]
        case ast.Assign(targets=[ast.Name() | ast.Subscript() as target]) if in_loop:
            for operator in (ast.Add, ast.Mult, ast.BitOr):
                value = binary(twin(target, ctx=ast.Load()), operator, node.value)
                yield Slip.OVERWRITES, [twin(node, value=value)]
        case ast.Assign(targets=[ast.Tuple() as target]):
            for elts in exchanges(target.elts):
                yield Slip.ORDER, [twin(node, targets=[twin(target, elts=elts)])]
        case ast.Assign(targets=[_, _, *_]):
            yield Slip.IN_PLACE, [twin(node, targets=[target]) for target in node.targets]
        case ast.For(target=ast.Tuple() as target):
            for elts in exchanges(target.elts):
                yield Slip.ORDER, [twin(node, target=twin(target, elts=elts))]
        case ast.If() if in_loop:
            yield Slip.NO_STOP, [twin(node, body=[*node.body, make(ast.Break)])]
        case ast.Expr():
            yield Slip.DISCARDED, [make(ast.Return, node.value)]
            root = node.value
            while isinstance(root, ast.Call | ast.Attribute | ast.BinOp):
                root = getattr(root, "func", None) or getattr(root, "left", None) or root.value  # type: ignore[union-attr]
            if isinstance(root, ast.Name):
                yield Slip.DISCARDED, [make(ast.Assign, [twin(root, ctx=ast.Store())], node.value)]
    if isinstance(node, ast.Assign | ast.AugAssign | ast.If | ast.Break | ast.Continue | ast.Expr):
        yield Slip.NEEDLESS, []


def _serves_an_inner_loop(start: ast.Assign, loop: Any, after: Sequence[ast.stmt]) -> bool:
    """Whether a loop within `loop` uses what `start` sets, and nothing after `loop` does."""

    def names(nodes: Sequence[ast.AST]) -> set[str]:
        return {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)}

    inner = [node for node in loop.body if isinstance(node, LOOPS)]
    return names(start.targets) <= names(inner) - names(after)


def of_block(block: Sequence[Any], in_loop: bool) -> Iterator[Mutation]:
    """Statements that stand in the wrong place."""

    def may_leave(statements: Sequence[ast.stmt]) -> bool:
        inside = (node for statement in statements for node in ast.walk(statement))
        return in_loop or not any(isinstance(node, ast.Break | ast.Continue) for node in inside)

    for at, node in enumerate(block):
        if not isinstance(node, ast.For | ast.While | ast.If | ast.With):
            continue
        body, rest = node.body, block[at + 1 :]
        for count in (1, 2, 3):
            if count < len(body) and may_leave(out := body[-count:]):
                yield Mutation(
                    Slip.TOO_DEEP, out[0], {node: [twin(node, body=body[:-count]), *out]}
                )
            if count <= len(rest):
                edits = {node: [twin(node, body=[*body, *rest[:count]])]}
                yield Mutation(Slip.TOO_SHALLOW, rest[0], edits | {s: [] for s in rest[:count]})
        if isinstance(node, LOOPS):
            for start in (s for s in block[:at] if isinstance(s, ast.Assign)):
                slip = Slip.CARRIED if _serves_an_inner_loop(start, node, rest) else Slip.NOT_RESET
                yield Mutation(slip, start, {node: [twin(node, body=[start, *body])]})
            for call in (s for s in block[:at] if isinstance(getattr(s, "value", None), ast.Call)):
                if isinstance(call, ast.Expr):
                    yield Mutation(Slip.ONCE, call, {node: [twin(node, body=[call, *body])]})
            if len(starts := [s for s in block[:at] if isinstance(s, ast.Assign)][-2:]) > 1:
                inner = all(_serves_an_inner_loop(start, node, rest) for start in starts)
                slip = Slip.CARRIED if inner else Slip.NOT_RESET
                yield Mutation(slip, starts[0], {node: [twin(node, body=[*starts, *body])]})
            for start in (s for s in body[:-1] if isinstance(s, ast.Assign)):
                without = twin(node, body=[s for s in body if s is not start])
                yield Mutation(Slip.RESET, start, {node: [start, without]})
    for first, second in pairwise(block):
        if not isinstance(second, ast.Return):
            yield Mutation(Slip.EARLY, first, {first: [second], second: [first]})
