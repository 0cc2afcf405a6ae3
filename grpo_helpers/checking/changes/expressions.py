"""Changes of an expression: its names, constants, operators and brackets."""

import ast
import math
from collections.abc import Sequence

from grpo_helpers.checking.changes.calls import applied, axes_of, bounds_of, of_call, subject_of
from grpo_helpers.checking.changes.context import Context, Found, exchanges
from grpo_helpers.checking.changes.missing import of_value, selects
from grpo_helpers.checking.slips import Slip
from grpo_helpers.checking.syntax import (
    binary,
    called,
    literal,
    method_call,
    name,
    number_in,
    twin,
)

OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add, ast.Div),
    ast.Mult: (ast.Div, ast.Add),
    ast.Div: (ast.Mult, ast.FloorDiv, ast.Sub),
    ast.FloorDiv: (ast.Div, ast.Mod),
    ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.BitXor: (ast.BitOr,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}
_COMPARISONS = [
    (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
]
_CONFUSED = """
    sum mean max min prod median, minimum maximum, amin amax, argmin argmax, any all, std var,
    clamp_min clamp_max, cumsum cumprod, exp expm1 log, log log1p log2 log10,
    softmax log_softmax, sigmoid logsigmoid, floor ceil round, square sqrt abs,
    zeros ones empty, zeros_like ones_like empty_like, new_zeros new_ones, stack cat,
    repeat repeat_interleave, find rfind, index rindex, split rsplit, partition rpartition,
    strip lstrip rstrip, match search fullmatch, startswith endswith, append extend,
    int float bool long, comb perm, isnan isinf isfinite, len sum, nansum nanmean,
    pstdev stdev pvariance, split chunk, view reshape, tensor Tensor
"""
_FAMILIES = [family.split() for family in _CONFUSED.split(",")]
"""Functions that are taken for each other."""


def of_expression(node: ast.expr, parent: ast.AST, context: Context) -> Found:
    is_called = getattr(parent, "func", None) is node
    word = getattr(node, "attr", None) or getattr(node, "id", "")
    if is_called:
        field = "attr" if isinstance(node, ast.Attribute) else "id"
        others = (other for family in _FAMILIES if word in family for other in family)
        yield from ((Slip.FUNCTION, twin(node, **{field: o})) for o in others if o != word)
        if word.endswith("_"):
            yield Slip.IN_PLACE, twin(node, **{field: word[:-1]})
    if is_called or (isinstance(node, ast.Name) and word in context.functions):
        return
    if isinstance(parent, ast.Call) and node in axes_of(parent):
        return
    if node in bounds_of(parent):
        yield Slip.BOUND, literal(None)
    if number_in(node) is not None or isinstance(node, ast.Constant):
        yield from _of_constant(node, parent, context)
        return
    match node:
        case ast.Name():
            for other in context.known_at(node):
                slip = Slip.UNUSED if other in context.unused else Slip.VARIABLE
                yield from [(slip, name(other))] * (other != node.id)
        case ast.BinOp():
            yield from _of_operation(node, context)
        case ast.BoolOp():
            yield Slip.OPERATOR, twin(node, op=OPERATORS[type(node.op)][0]())
            yield from ((Slip.ORDER, twin(node, values=new)) for new in exchanges(node.values))
            yield from ((Slip.EXTRA, value) for value in node.values)
            first, *bare = node.values
            if isinstance(first, ast.Compare) and all(isinstance(v, ast.Constant) for v in bare):
                compared = [twin(first, comparators=[value]) for value in bare]
                if isinstance(node.op, ast.Or) and len(first.ops) == 1:
                    yield Slip.BARE_OR, twin(node, values=[first, *compared])
        case ast.UnaryOp():
            yield Slip.SIGN if isinstance(node.op, ast.USub) else Slip.INVERTED, node.operand
            if isinstance(inner := node.operand, ast.BinOp):
                yield Slip.BRACKETS, twin(inner, left=twin(node, operand=inner.left))
        case ast.Compare():
            for at, old in enumerate(map(type, node.ops)):
                for new in next(family for family in _COMPARISONS if old in family):
                    ops = [*node.ops[:at], new(), *node.ops[at + 1 :]]
                    yield from [(Slip.COMPARISON, twin(node, ops=ops))] * (new is not old)
            if _is_nan(node.comparators[0]) and type(node.ops[0]) in (ast.Eq, ast.NotEq):
                opposite = ast.NotEq if isinstance(node.ops[0], ast.Eq) else ast.Eq
                yield Slip.NAN_COMPARED, twin(node, ops=[opposite()], comparators=[node.left])
            for items in map(name, context.unused) if isinstance(node.ops[0], ast.Eq) else ():
                yield Slip.UNUSED, twin(node, ops=[ast.In()], comparators=[items])
            if isinstance(node.ops[0], ast.IsNot):
                yield Slip.EXTRA, node.left
        case ast.IfExp():
            yield Slip.ORDER, twin(node, body=node.orelse, orelse=node.body)
            yield from ((Slip.EXTRA, branch) for branch in (node.body, node.orelse))
        case ast.Tuple() | ast.List():
            yield from ((Slip.ORDER, twin(node, elts=elts)) for elts in exchanges(node.elts))
            yield from _of_items(node)
        case ast.Slice():
            yield from _of_slice(node)
            if not (node.lower or node.upper or node.step):
                yield from ((Slip.NO_INDEX, name(known)) for known in context.known_at(node))
        case ast.Subscript() | ast.Attribute(attr="T"):
            yield Slip.EXTRA, node.value
            if isinstance(node, ast.Attribute) and isinstance(shaped := node.value, ast.Call):
                yield Slip.TRANSPOSED, twin(shaped, args=shaped.args[::-1])
        case ast.Call():
            yield from of_call(node, context)
        case ast.ListComp() | ast.GeneratorExp():
            loop, *rest = node.generators
            if loop.ifs:
                yield Slip.FILTERED, twin(node, generators=[twin(loop, ifs=[]), *rest])
            for elts in exchanges(getattr(loop.target, "elts", ())):
                other = twin(loop, target=twin(loop.target, elts=elts))
                yield Slip.ORDER, twin(node, generators=[other, *rest])
    if isinstance(node, ast.Name | ast.BinOp | ast.Call | ast.Subscript | ast.UnaryOp):
        yield from of_value(node, parent, context)


def _is_nan(node: ast.expr) -> bool:
    return ast.unparse(node).lower().endswith((".nan", "float('nan')"))


def _of_constant(node: ast.expr, parent: ast.AST, context: Context) -> Found:
    value = getattr(node, "value", None) if number_in(node) is None else number_in(node)
    if isinstance(parent, ast.Subscript) and getattr(parent.value, "attr", "") == "shape":
        yield from ((Slip.AXIS, literal(axis)) for axis in (0, 1, -1) if axis != value)
        return
    if isinstance(parent, ast.Return) and isinstance(value, str) and value in context.constants:
        return  # It is one of the results, and what is wrong is when it is given.
    others: Sequence[object] = [c for c in context.constants if type(c) is type(value)]
    if isinstance(value, bool):
        yield (
            Slip.OPTION if isinstance(parent, ast.keyword) else Slip.CONSTANT,
            literal(not value),
        )
        return
    is_index = isinstance(parent, ast.Subscript | ast.Tuple | ast.Slice)
    is_factor = isinstance(parent, ast.BinOp) and not isinstance(parent.op, ast.Add | ast.Sub)
    if isinstance(value, int):
        steps = [value + by for by in (1, -1) if value and not (is_factor and value + by in (0, 1))]
        yield from ((Slip.CONSTANT if is_factor else Slip.OFF_BY_ONE, literal(n)) for n in steps)
        is_bound = isinstance(parent, ast.Call) and called(parent) in ("range", "arange")
        others = [] if value else [1, -1] if is_index else [1]
        yield from [(Slip.OFF_BY_ONE, literal(-1))] * (is_bound and not value)
    if isinstance(value, int | float):
        yield from [(Slip.SIGN, literal(-value))] * bool(value)
        if not value and isinstance(parent, ast.Assign | ast.Tuple):
            yield Slip.CONSTANT, literal(-math.inf)
        others = [*others, *(type(value)(n) for n in (0, 1) if not is_factor)]
        is_choice = isinstance(parent, ast.IfExp) or selects(parent)
        is_open = is_index or is_choice or value not in (0, 1)
        for variable in context.known_at(node) if is_open else context.unused:
            yield Slip.FIXED, name(variable)
        for argument in context.arguments if 0 < abs(value - 1) < 0.5 else ():  # a clip bound
            yield Slip.FIXED, binary(literal(1), ast.Add if value > 1 else ast.Sub, name(argument))
    yield from ((Slip.CONSTANT, literal(c)) for c in dict.fromkeys(others) if c != value)


def _of_operation(node: ast.BinOp, context: Context) -> Found:
    left, right, old = node.left, node.right, type(node.op)
    is_sum = old in (ast.Add, ast.Sub)
    for new in OPERATORS.get(old, ())[: 1 if is_sum and number_in(right) == 1 else None]:
        yield (
            Slip.SIGN if is_sum and new in (ast.Add, ast.Sub) else Slip.OPERATOR,
            twin(node, op=new()),
        )
    if old in (ast.Mult, ast.BitXor) and number_in(right) in (2, 0.5):
        yield Slip.OPERATOR, twin(node, op=ast.Pow())
    if old not in (ast.Mult, ast.Pow):
        yield Slip.ORDER, twin(node, left=right, right=left)
    if is_sum and number_in(right) == 1:
        yield Slip.OFF_BY_ONE, left
    else:
        yield Slip.FACTOR if number_in(right) and old is not ast.Pow else Slip.EXTRA, left
    if old is ast.Sub and number_in(left) == 1:
        yield Slip.INVERTED, right
    else:
        yield Slip.FACTOR if number_in(left) and old in (ast.Add, ast.Mult) else Slip.EXTRA, right
    if old is ast.Mult and isinstance(right, ast.Name | ast.Compare):
        yield (
            Slip.TIMES_ZERO,
            twin(method_call(node, "where"), args=[method_call(right, "bool"), literal(0)]),
        )
    # A product in an exponent could make a number so large that nothing can interrupt it.
    if isinstance(left, ast.BinOp) and not (isinstance(left.op, ast.Pow) and old is ast.Mult):
        yield Slip.BRACKETS, twin(left, right=twin(node, left=left.right))
        yield Slip.BRACKETS, twin(left, left=twin(node, left=left.left))
    if isinstance(right, ast.BinOp):
        yield Slip.BRACKETS, twin(right, left=twin(node, right=right.left))
    if isinstance(left, ast.UnaryOp):
        yield Slip.BRACKETS, twin(left, operand=twin(node, left=left.operand))
    for side, call in (("left", left), ("right", right)):
        if isinstance(call, ast.Call) and (inner := subject_of(call, context)):
            yield Slip.BRACKETS, applied(call, twin(node, **{side: inner}), context)


def _of_items(node: ast.Tuple | ast.List) -> Found:
    match node:
        case ast.List(elts=[ast.BinOp(op=ast.Mult()) as product]):
            yield Slip.BRACKETS, twin(product, left=twin(node, elts=[product.left]))
        case ast.Tuple(elts=[ast.Slice(lower=None, upper=None), *rest]):
            yield Slip.AXIS, twin(node, elts=[literal(...), *rest])


def _of_slice(node: ast.Slice) -> Found:
    yield Slip.ORDER, twin(node, lower=node.upper, upper=node.lower)
    for end, by_one in (("lower", 1), ("upper", -1)):
        bound = getattr(node, end)
        slip = Slip.EXTRA if bound and number_in(bound) != by_one else Slip.OFF_BY_ONE
        yield slip, twin(node, **{end: None if bound else literal(by_one)})
