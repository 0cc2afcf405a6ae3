"""Changes of one place in a function's syntax tree: those that undo the slips that people make."""

import ast
from collections.abc import Iterator
from typing import Any

from grpo_helpers.checking.changes.calls import of_several_calls
from grpo_helpers.checking.changes.context import LOOPS, Context
from grpo_helpers.checking.changes.expressions import of_expression
from grpo_helpers.checking.changes.statements import of_block, of_statement
from grpo_helpers.checking.slips import Mutation
from grpo_helpers.checking.syntax import called, number_in


def changes(definition: ast.AST, context: Context) -> Iterator[Mutation]:
    """Every change of one place in a function's body, and of a slip that is made repeatedly."""
    guards = {
        part
        for node in ast.walk(definition)
        if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return)
        for part in ast.walk(node.test)
    }
    calls: dict[ast.Call, ast.AST] = {}
    for node, parent, in_loop in _places(definition, None, False):
        if isinstance(node, ast.expr):
            found = of_expression(node, parent, context)
            yield from (Mutation(slip, node, {node: new}, node in guards) for slip, new in found)
        if isinstance(node, ast.Call):
            calls[node] = parent
        if isinstance(node, ast.stmt):
            found = of_statement(node, in_loop)
            yield from (Mutation(slip, node, {node: new}) for slip, new in found)
            for block in (getattr(node, "body", []), getattr(node, "orelse", [])):
                yield from of_block(block, in_loop or isinstance(node, LOOPS))
    yield from of_several_calls(calls, context)


def _places(node: ast.AST, parent: Any, in_loop: bool) -> Iterator[tuple[ast.AST, Any, bool]]:
    """Each node that may change, its parent, and whether a loop of its function is around it."""
    skipped = ast.arguments, ast.Raise, ast.JoinedStr, ast.pattern, ast.Import, ast.ImportFrom
    if isinstance(node, skipped) or (isinstance(node, ast.Call) and called(node) == "print"):
        return
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not isinstance(node, ast.Starred):
        yield node, parent, in_loop
    in_loop = isinstance(node, LOOPS) or (in_loop and not isinstance(node, ast.FunctionDef))
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list", "msg", "ctx", "op", "ops"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and number_in(node) is None:
                    yield from _places(child, node, in_loop)
