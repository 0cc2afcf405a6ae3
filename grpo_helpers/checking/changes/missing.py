"""Changes that add a step around a value."""

import ast

from grpo_helpers.checking.changes.context import Context, Found
from grpo_helpers.checking.slips import Slip
from grpo_helpers.checking.syntax import (
    binary,
    call_of,
    called,
    literal,
    make,
    method_call,
    name,
    twin,
    words,
)

_JOINING = words("stack cat concatenate tensor array")


def selects(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called(node).startswith(("where", "masked_"))


def _removes_items(loop: ast.For) -> bool:
    calls = (called(node) for node in ast.walk(loop) if isinstance(node, ast.Call))
    return bool({*calls} & {"remove", "pop"}) or ast.Delete in map(type, ast.walk(loop))


def of_value(node: ast.expr, parent: ast.AST, context: Context) -> Found:
    """What may be missing around a value, by the use that is made of it."""
    is_divisor = (
        isinstance(parent, ast.BinOp) and type(parent.op) is ast.Div and parent.right is node
    )
    is_whole = isinstance(parent, ast.Assign | ast.AugAssign | ast.Return | ast.Dict)
    is_bound = isinstance(parent, ast.Call) and called(parent) in ("range", "arange")
    is_index = isinstance(parent, ast.Slice | ast.Tuple) or getattr(parent, "slice", None) is node
    is_operand = isinstance(parent, ast.BinOp | ast.Compare)
    if is_divisor or is_bound or is_index:
        for operator in (ast.Add, ast.Sub):
            slip = Slip.COUNT if is_divisor else Slip.OFF_BY_ONE
            yield slip, binary(node, operator, literal(1))
    if isinstance(node, ast.Name) and getattr(parent, "slice", None) is node:
        offsets = (other for other in context.known_at(node) if other != node.id)
        yield from ((Slip.OFFSET, binary(name(other), ast.Add, node)) for other in offsets)
    if getattr(parent, "iter", None) is node:
        if isinstance(parent, ast.For) and _removes_items(parent):
            yield Slip.SHRINKS, call_of(name("list"), node)
        yield Slip.BACKWARDS, call_of(name("reversed"), call_of(name("list"), node))
        yield Slip.TOO_MANY, make(ast.Subscript, node, make(ast.Slice, literal(1)), ast.Load())
    if isinstance(node, ast.Name) and isinstance(parent, ast.Call) and called(parent) in _JOINING:
        backwards = make(ast.Slice, step=literal(-1))
        yield Slip.BACKWARDS, make(ast.Subscript, node, backwards, ast.Load())
    if getattr(parent, "test", None) is node and not isinstance(node, ast.UnaryOp):
        yield Slip.INVERTED, make(ast.UnaryOp, ast.Not(), node)
    if isinstance(node, ast.Name) and (is_index or selects(parent)):
        yield Slip.INVERTED, make(ast.Compare, node, [ast.Eq()], [literal(0)])
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.BitAnd | ast.BitOr):
        yield Slip.INVERTED, make(ast.UnaryOp, ast.Invert(), node)
    if (is_divisor or is_bound) and isinstance(node, ast.Name):
        counted = (other for other in context.known_at(node) if other != node.id)
        yield from ((Slip.COUNTED, call_of(name("len"), name(other))) for other in counted)
    if is_divisor:
        yield (
            Slip.UNGUARDED,
            binary(node, ast.Add, make(ast.Compare, node, [ast.Eq()], [literal(0)])),
        )
    if is_operand and isinstance(node, ast.Name):
        column = make(ast.Tuple, [literal(...), literal(None)], ast.Load())
        yield Slip.SHAPE, make(ast.Subscript, node, column, ast.Load())
    if isinstance(node, ast.Name) and (is_operand or is_whole or node.id in context.arguments):
        yield Slip.GRADIENT, method_call(node, "detach")
    if isinstance(parent, ast.Compare) and parent.left is node:
        yield Slip.MISSING, call_of(name("abs"), node)
    if is_whole:
        factors = (
            variable
            for variable in context.arguments
            if variable not in (*context.unused, *context.masks)
        )
        yield from ((Slip.MISSING, binary(node, ast.Mult, name(factor))) for factor in factors)
    if isinstance(parent, ast.Return):
        for model in map(name, context.arguments[:1]):
            yield Slip.NOT_SHAPED, twin(method_call(node, "reshape_as"), args=[model])
            yield Slip.DTYPE, twin(method_call(node, "type_as"), args=[model])
    if is_whole or is_divisor or (isinstance(parent, ast.Call) and not is_bound):
        if not isinstance(node, ast.UnaryOp):
            yield Slip.SIGN, make(ast.UnaryOp, ast.USub(), node)
        for variable in context.unused[:3]:
            for kind in (ast.Mult, ast.Div, ast.Add, ast.Sub):
                yield Slip.UNUSED, binary(node, kind, name(variable))
    if is_whole or is_divisor:
        yield from ((Slip.IN_PLACE, method_call(node, copy)) for copy in ("clone", "copy"))
        yield from (
            (Slip.MISSING, method_call(node, step)) for step in ("strip", "mean", "exp", "log")
        )
        yield from ((Slip.MISSING, call_of(name(step), node)) for step in ("abs", "float"))
        yield from ((Slip.MISSING, binary(node, ast.Pow, literal(n))) for n in (2, 0.5))
        yield Slip.MISSING, binary(node, ast.Div, literal(2))
        yield Slip.INVERTED, binary(literal(1), ast.Sub, node)
    if isinstance(node, ast.Name) and node.id in {*context.masks} & {*context.arguments}:
        yield Slip.NOT_BOOL, make(ast.Compare, node, [ast.NotEq()], [literal(0)])
    if is_whole or isinstance(parent, ast.Attribute):
        for mask in (mask for mask in context.known_at(node) if mask in context.masks):
            yield Slip.UNMASKED, binary(node, ast.Mult, name(mask))
