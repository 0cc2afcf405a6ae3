"""Changes of one place in a function's syntax tree: those that undo the slips that people make."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from grpo_helpers.checking.slips import Mutation, Slip
from grpo_helpers.checking.syntax import (
    binary,
    call_of,
    called,
    literal,
    make,
    method_call,
    name,
    number_in,
    twin,
    words,
)


@dataclass(frozen=True)
class Context:
    variables: Mapping[str, int]
    """Each with the first line on which it may have a value."""
    unused: Sequence[str]
    """The variables that are never read."""
    arguments: Sequence[str]
    functions: frozenset[str]
    """The global names of modules and functions."""
    constants: Sequence[object]
    """The numbers and short strings that a right answer may hold."""

    def known_at(self, node: ast.expr) -> list[str]:
        last = node.end_lineno or 0
        return [variable for variable, line in self.variables.items() if line <= last]


_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add, ast.Div),
    ast.Mult: (ast.Div, ast.Add),
    ast.Div: (ast.Mult, ast.FloorDiv, ast.Sub),
    ast.FloorDiv: (ast.Div, ast.Mod),
    ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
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
    pstdev stdev pvariance, split chunk, tensor Tensor
"""
_FAMILIES = [family.split() for family in _CONFUSED.split(",")]
"""Functions that are taken for each other."""
_REDUCTIONS = words(
    "sum mean std var max min amax amin prod any all logsumexp count_nonzero median"
)
_ALONG_AN_AXIS = _REDUCTIONS | words(
    "cumsum cumprod softmax log_softmax argmax argmin argsort sort flip stack cat concatenate "
    "unsqueeze squeeze gather scatter size"
)
_LOOPS = ast.For, ast.While


def _exchanges(items: Sequence[Any]) -> Iterator[list[Any]]:
    for a in range(len(items)):
        for b in range(a + 1, min(len(items), a + 3)):
            found = list(items)
            found[a], found[b] = items[b], items[a]
            yield found


def changes(definition: ast.AST, context: Context) -> Iterator[Mutation]:
    """Every change of one place in a function's body."""
    axes: dict[int, list[tuple[ast.AST, ast.AST]]] = {}
    steps: dict[str, dict[ast.AST, ast.AST]] = {}
    guards = {
        part
        for node in ast.walk(definition)
        if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return)
        for part in ast.walk(node.test)
    }
    for node, parent, in_loop in _places(definition, None, False):
        if isinstance(node, ast.expr):
            found = _of_expression(node, parent, context)
            yield from (Mutation(slip, node, {node: new}, node in guards) for slip, new in found)
        if isinstance(node, ast.Call):
            if called(node) in ("exp", "log") and (subject := _subject(node, context)):
                steps.setdefault(called(node), {})[node] = subject
            for axis in _axes(node):
                axes.setdefault(number_in(axis), []).append((node, axis))
        if isinstance(node, ast.stmt):
            found = _of_statement(node, in_loop)
            yield from (Mutation(slip, node, {node: new}) for slip, new in found)
            for block in (getattr(node, "body", []), getattr(node, "orelse", [])):
                yield from _of_block(block, in_loop or isinstance(node, _LOOPS))
    for calls in steps.values():
        for pair in pairwise(calls):
            yield Mutation(Slip.TWICE, pair[0], {call: calls[call] for call in pair})
    for old, uses in axes.items():
        for together in [[use] for use in uses] + [uses] * (len(uses) > 1):
            for new in sorted({0, 1, -1} - {old}):
                edits = {axis: literal(new) for _, axis in together}
                yield Mutation(Slip.AXIS, together[0][0], edits)


def _places(node: ast.AST, parent: Any, in_loop: bool) -> Iterator[tuple[ast.AST, Any, bool]]:
    """Each node that may change, its parent, and whether a loop of its function is around it."""
    skipped = ast.arguments, ast.Raise, ast.JoinedStr, ast.pattern, ast.Import, ast.ImportFrom
    if isinstance(node, skipped) or (isinstance(node, ast.Call) and called(node) == "print"):
        return
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not isinstance(node, ast.Starred):
        yield node, parent, in_loop
    in_loop = isinstance(node, _LOOPS) or (in_loop and not isinstance(node, ast.FunctionDef))
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list", "msg", "ctx", "op", "ops"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and number_in(node) is None:
                    yield from _places(child, node, in_loop)


def _axes(call: ast.Call) -> list[ast.expr]:
    given = [keyword.value for keyword in call.keywords if keyword.arg in ("axis", "dim", "dims")]
    given += call.args if called(call) in _ALONG_AN_AXIS and hasattr(call.func, "attr") else []
    return [value for value in given if type(number_in(value)) is int]


Found = Iterator[tuple[Slip, Any]]


def _of_expression(node: ast.expr, parent: ast.AST, context: Context) -> Found:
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
    if isinstance(parent, ast.Call) and node in _axes(parent):
        return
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
            yield Slip.OPERATOR, twin(node, op=_OPERATORS[type(node.op)][0]())
            yield from ((Slip.ORDER, twin(node, values=new)) for new in _exchanges(node.values))
            yield from ((Slip.EXTRA, value) for value in node.values)
        case ast.UnaryOp():
            yield Slip.SIGN if isinstance(node.op, ast.USub) else Slip.INVERTED, node.operand
            if isinstance(inner := node.operand, ast.BinOp):
                yield Slip.BRACKETS, twin(inner, left=twin(node, operand=inner.left))
        case ast.Compare():
            for at, old in enumerate(map(type, node.ops)):
                for new in next(family for family in _COMPARISONS if old in family):
                    ops = [*node.ops[:at], new(), *node.ops[at + 1 :]]
                    yield from [(Slip.COMPARISON, twin(node, ops=ops))] * (new is not old)
        case ast.IfExp():
            yield Slip.ORDER, twin(node, body=node.orelse, orelse=node.body)
        case ast.Tuple() | ast.List():
            yield from ((Slip.ORDER, twin(node, elts=elts)) for elts in _exchanges(node.elts))
        case ast.Slice():
            yield from _of_slice(node)
            if not (node.lower or node.upper or node.step):
                yield from ((Slip.NO_INDEX, name(known)) for known in context.known_at(node))
        case ast.Subscript() | ast.Attribute(attr="T"):
            yield Slip.EXTRA, node.value
        case ast.Call():
            yield from _of_call(node, context)
        case ast.ListComp() | ast.GeneratorExp():
            loop, *rest = node.generators
            for elts in _exchanges(getattr(loop.target, "elts", ())):
                other = twin(loop, target=twin(loop.target, elts=elts))
                yield Slip.ORDER, twin(node, generators=[other, *rest])
    if isinstance(node, ast.Name | ast.BinOp | ast.Call | ast.Subscript | ast.UnaryOp):
        yield from _of_value(node, parent, context)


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
        for variable in (
            context.known_at(node) if is_index or value not in (0, 1) else context.unused
        ):
            yield Slip.FIXED, name(variable)
    yield from ((Slip.CONSTANT, literal(c)) for c in dict.fromkeys(others) if c != value)


def _of_operation(node: ast.BinOp, context: Context) -> Found:
    left, right, old = node.left, node.right, type(node.op)
    is_sum = old in (ast.Add, ast.Sub)
    for new in _OPERATORS.get(old, ())[: 1 if is_sum and number_in(right) == 1 else None]:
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
            twin(method_call(left, "where"), args=[method_call(right, "bool"), literal(0)]),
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
        if isinstance(call, ast.Call) and (inner := _subject(call, context)):
            yield Slip.BRACKETS, _applied(call, twin(node, **{side: inner}), context)


def _of_slice(node: ast.Slice) -> Found:
    yield Slip.ORDER, twin(node, lower=node.upper, upper=node.lower)
    for end, by_one in (("lower", 1), ("upper", -1)):
        bound = getattr(node, end)
        slip = Slip.EXTRA if bound and number_in(bound) != by_one else Slip.OFF_BY_ONE
        yield slip, twin(node, **{end: None if bound else literal(by_one)})


def _is_method(call: ast.Call, context: Context) -> bool:
    root = call.func
    while isinstance(root, ast.Attribute):
        root = root.value
    return root is not call.func and getattr(root, "id", "") not in context.functions


def _subject(call: Any, context: Context) -> ast.expr | None:
    """The `x` of `x.sum(1)` and of `np.sum(x, 1)`."""
    found = call.func.value if _is_method(call, context) else next(iter(call.args), None)
    return None if isinstance(found, ast.Starred) else found


def _applied(call: ast.Call, subject: ast.expr, context: Context) -> ast.Call:
    if _is_method(call, context):
        return twin(call, func=twin(call.func, value=subject))
    return twin(call, args=[subject, *call.args[1:]])


def _of_call(node: ast.Call, context: Context) -> Found:
    word, keywords = called(node), node.keywords

    def given(**options: object) -> ast.Call:
        new = [make(ast.keyword, key, literal(value)) for key, value in options.items()]
        return twin(node, keywords=[*(k for k in keywords if k.arg not in options), *new])

    yield from ((Slip.ORDER, twin(node, args=args)) for args in _exchanges(node.args))
    for keyword in keywords:
        yield Slip.OPTION, twin(node, keywords=[k for k in keywords if k is not keyword])
    if any(keyword.arg in ("min", "max") for keyword in keywords):
        other: dict[Any, str] = {"min": "max", "max": "min"}
        yield (
            Slip.OPTION,
            twin(node, keywords=[twin(k, arg=other.get(k.arg, k.arg)) for k in keywords]),
        )
    if word in _REDUCTIONS and hasattr(node.func, "attr"):
        if _axes(node):
            yield Slip.DROPPED_AXIS, given(keepdims=True)
            yield (
                Slip.AXIS,
                twin(node, args=node.args[: not _is_method(node, context)], keywords=[]),
            )
        else:
            yield from ((Slip.NO_AXIS, given(axis=-1, keepdims=kept)) for kept in (False, True))
    if word == "squeeze" and not _axes(node):
        yield Slip.NO_AXIS, given(axis=-1)
    if word in ("std", "var"):
        yield from ((Slip.OPTION, given(correction=n)) for n in (0, 1))
    if word in ("sort", "argsort", "sorted"):
        yield Slip.BACKWARDS, given(**{"reverse" if word == "sorted" else "descending": True})
    if word == "insert" and len(node.args) == 2 and hasattr(node.func, "attr"):
        yield Slip.BACKWARDS, twin(node, func=twin(node.func, attr="append"), args=node.args[1:])
    if word == "range" and len(node.args) == 1:
        yield Slip.OFF_BY_ONE, twin(node, args=[literal(1), *node.args])
    if word in ("range", "arange") and len(node.args) == 2:
        yield Slip.SHIFTED, twin(node, args=[binary(node.args[1], ast.Sub, node.args[0])])
    if word in ("max", "min") and _axes(node):
        yield Slip.PAIR, make(ast.Attribute, node, "values", ast.Load())
    if word in ("clamp", "clip") and len(keywords) == 1 and keywords[0].arg in ("min", "max"):
        end = "max" if keywords[0].arg == "min" else "min"
        for bound in (*map(literal, (0, 1, -1)), *map(name, context.unused)):
            yield Slip.ONE_SIDED, twin(node, keywords=[*keywords, make(ast.keyword, end, bound)])
    if isinstance(node.func, ast.Name):
        for variable in context.unused:
            yield Slip.UNUSED, twin(node, args=[*node.args, name(variable)])
    if inner := _subject(node, context):
        yield Slip.BACKWARDS if word in ("reversed", "flip") else Slip.EXTRA, inner
        if isinstance(inner, ast.BinOp):
            for side, operand in (("left", inner.left), ("right", inner.right)):
                if number_in(operand) is None:
                    yield Slip.BRACKETS, twin(inner, **{side: _applied(node, operand, context)})
        if isinstance(inner, ast.UnaryOp):
            yield Slip.BRACKETS, twin(inner, operand=_applied(node, inner.operand, context))
        if isinstance(inner, ast.Call) and (innermost := _subject(inner, context)):
            yield Slip.BRACKETS, _applied(inner, _applied(node, innermost, context), context)


def _selects(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called(node).startswith(("where", "masked_"))


def _of_value(node: ast.expr, parent: ast.AST, context: Context) -> Found:
    """What may be missing around a value, by the use that is made of it."""
    is_divisor = (
        isinstance(parent, ast.BinOp) and type(parent.op) is ast.Div and parent.right is node
    )
    is_whole = isinstance(parent, ast.Assign | ast.AugAssign | ast.Return | ast.Dict)
    is_bound = isinstance(parent, ast.Call) and called(parent) in ("range", "arange")
    is_index = isinstance(parent, ast.Slice | ast.Tuple) or getattr(parent, "slice", None) is node
    is_operand = isinstance(parent, ast.BinOp | ast.Compare)
    if is_divisor or is_bound or is_index or is_whole:
        for operator in (ast.Add, ast.Sub):
            slip = Slip.MISSING if is_whole else Slip.COUNT if is_divisor else Slip.OFF_BY_ONE
            yield slip, binary(node, operator, literal(1))
    if isinstance(node, ast.Name) and getattr(parent, "slice", None) is node:
        offsets = (other for other in context.known_at(node) if other != node.id)
        yield from ((Slip.OFFSET, binary(name(other), ast.Add, node)) for other in offsets)
    if getattr(parent, "iter", None) is node:
        yield Slip.BACKWARDS, call_of(name("reversed"), call_of(name("list"), node))
        yield Slip.TOO_MANY, make(ast.Subscript, node, make(ast.Slice, literal(1)), ast.Load())
    if getattr(parent, "test", None) is node and not isinstance(node, ast.UnaryOp):
        yield Slip.INVERTED, make(ast.UnaryOp, ast.Not(), node)
    if isinstance(node, ast.Name) and (is_index or _selects(parent)):
        yield Slip.INVERTED, make(ast.UnaryOp, ast.Invert(), node)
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
        factors = (variable for variable in context.arguments if variable not in context.unused)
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
    if isinstance(parent, ast.Attribute) and "mask" in context.variables:
        yield Slip.MISSING, binary(node, ast.Mult, name("mask"))


def _of_statement(node: ast.stmt, in_loop: bool) -> Found:
    match node:
        case ast.Break() | ast.Continue():
            yield Slip.JUMP, [make(ast.Continue if isinstance(node, ast.Break) else ast.Break)]
        case ast.Return(value=ast.Call() as error) if called(error).endswith("Error"):
            yield Slip.NOT_RAISED, [make(ast.Raise, error, None)]
        case ast.Return() if in_loop:
            yield Slip.JUMP, [make(ast.Continue)]
        case ast.AugAssign():
            yield from (
                (Slip.OPERATOR, [twin(node, op=op())]) for op in _OPERATORS.get(type(node.op), ())
            )
            yield Slip.ACCUMULATES, [make(ast.Assign, [node.target], node.value)]
            anew = binary(twin(node.target, ctx=ast.Load()), type(node.op), node.value)
            yield Slip.IN_PLACE, [make(ast.Assign, [node.target], anew)]
        case ast.Assign(targets=[ast.Name() | ast.Subscript() as target]) if in_loop:
            for operator in (ast.Add, ast.Mult, ast.BitOr):
                value = binary(twin(target, ctx=ast.Load()), operator, node.value)
                yield Slip.OVERWRITES, [twin(node, value=value)]
        case ast.Assign(targets=[ast.Tuple() as target]):
            for elts in _exchanges(target.elts):
                yield Slip.ORDER, [twin(node, targets=[twin(target, elts=elts)])]
        case ast.For(target=ast.Tuple() as target):
            for elts in _exchanges(target.elts):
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


def _of_block(block: Sequence[Any], in_loop: bool) -> Iterator[Mutation]:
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
        if isinstance(node, _LOOPS):
            for start in (s for s in block[:at] if isinstance(s, ast.Assign)):
                yield Mutation(Slip.NOT_RESET, start, {node: [twin(node, body=[start, *body])]})
            for call in (s for s in block[:at] if isinstance(getattr(s, "value", None), ast.Call)):
                if isinstance(call, ast.Expr):
                    yield Mutation(Slip.ONCE, call, {node: [twin(node, body=[call, *body])]})
            if len(starts := [s for s in block[:at] if isinstance(s, ast.Assign)][-2:]) > 1:
                yield Mutation(
                    Slip.NOT_RESET, starts[0], {node: [twin(node, body=[*starts, *body])]}
                )
            for start in (s for s in body[:-1] if isinstance(s, ast.Assign)):
                without = twin(node, body=[s for s in body if s is not start])
                yield Mutation(Slip.RESET, start, {node: [start, without]})
    for first, second in pairwise(block):
        if not isinstance(second, ast.Return):
            yield Mutation(Slip.EARLY, first, {first: [second], second: [first]})
