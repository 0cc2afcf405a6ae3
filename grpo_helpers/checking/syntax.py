"""Making and reading nodes of Python's syntax tree."""

import ast
from collections.abc import Callable
from typing import Any

_NESTED = list, ast.AST


def make(kind: Any, *fields: Any, **named: Any) -> Any:
    """A node that can be compiled. It has no end, which tells it from the learner's."""
    return kind(*fields, **named, lineno=1, col_offset=0)


def twin(node: Any, **fields: Any) -> Any:
    copy = ast.AST.__new__(type(node))
    vars(copy).update(vars(node), **fields)
    return copy


def name(id: str) -> ast.Name:
    return make(ast.Name, id, ast.Load())


def literal(value: object) -> ast.Constant:
    return make(ast.Constant, value)


def call_of(function: ast.expr, *args: ast.expr, **options: object) -> ast.Call:
    keywords = [make(ast.keyword, key, literal(value)) for key, value in options.items()]
    return make(ast.Call, function, list(args), keywords)


def method_call(value: ast.expr, method: str, **options: object) -> ast.Call:
    return call_of(make(ast.Attribute, value, method, ast.Load()), **options)


def binary(left: ast.expr, operator: type, right: ast.expr) -> ast.BinOp:
    return make(ast.BinOp, left, operator(), right)


def number_in(node: ast.AST) -> Any:
    """The value of `3` or `-3`, and else None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return (value := number_in(node.operand)) and -value
    return (
        node.value if isinstance(node, ast.Constant) and type(node.value) in (int, float) else None
    )


def called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def rebuilt(tree: Any, visit: Callable[[Any, Any], Any]) -> Any:
    """`visit(node, copy)` gives each node's replacement. What does not change is not copied.

    A node that stands in several places is visited once.
    """
    done: dict[ast.AST, Any] = {}

    def of_list(values: list[Any]) -> list[Any]:
        items = [of_node(item) if isinstance(item, ast.AST) else item for item in values]
        if items == values:
            return values
        flat = [x for item in items for x in (item if isinstance(item, list) else [item])]
        return flat or [make(ast.Pass)]

    def of_node(node: ast.AST) -> Any:
        if node not in done:
            fields = {}
            for field in () if isinstance(node, ast.Name | ast.Constant) else node._fields:
                old = getattr(node, field, None)
                if isinstance(old, _NESTED):
                    new = of_list(old) if isinstance(old, list) else of_node(old)
                    if new is not old:
                        fields[field] = new
            done[node] = visit(node, twin(node, **fields) if fields else node)
        return done[node]

    return of_list(tree) if isinstance(tree, list) else of_node(tree)
