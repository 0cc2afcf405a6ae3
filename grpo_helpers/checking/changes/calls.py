"""Changes of a call: its arguments, its options, and what it is applied to."""

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from grpo_helpers.checking.changes.context import Context, Found, exchanges
from grpo_helpers.checking.slips import Mutation, Slip
from grpo_helpers.checking.syntax import (
    binary,
    called,
    literal,
    make,
    name,
    number_in,
    twin,
    words,
)

_REDUCTIONS = words(
    "sum mean std var max min amax amin prod any all logsumexp count_nonzero median"
)
_ALONG_AN_AXIS = _REDUCTIONS | words(
    "cumsum cumprod softmax log_softmax argmax argmin argsort sort flip stack cat concatenate "
    "unsqueeze squeeze gather scatter size"
)


def axes_of(call: ast.Call) -> list[ast.expr]:
    given = [keyword.value for keyword in call.keywords if keyword.arg in ("axis", "dim", "dims")]
    given += call.args if called(call) in _ALONG_AN_AXIS and hasattr(call.func, "attr") else []
    return [value for value in given if type(number_in(value)) is int]


def bounds_of(call: ast.AST) -> list[ast.expr]:
    """The limits of a clamp that has both."""
    if not (isinstance(call, ast.Call) and called(call) in ("clamp", "clip")):
        return []
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    return given[-2:] if len(given) > 1 else []


def _is_method(call: ast.Call, context: Context) -> bool:
    root = call.func
    while isinstance(root, ast.Attribute):
        root = root.value
    return root is not call.func and getattr(root, "id", "") not in context.functions


def subject_of(call: Any, context: Context) -> ast.expr | None:
    """The `x` of `x.sum(1)` and of `np.sum(x, 1)`."""
    found = call.func.value if _is_method(call, context) else next(iter(call.args), None)
    return None if isinstance(found, ast.Starred) else found


def applied(call: ast.Call, subject: ast.expr, context: Context) -> ast.Call:
    if _is_method(call, context):
        return twin(call, func=twin(call.func, value=subject))
    return twin(call, args=[subject, *call.args[1:]])


def of_call(node: ast.Call, context: Context) -> Found:
    word, keywords = called(node), node.keywords

    def given(**options: object) -> ast.Call:
        new = [make(ast.keyword, key, literal(value)) for key, value in options.items()]
        return twin(node, keywords=[*(k for k in keywords if k.arg not in options), *new])

    yield from ((Slip.ORDER, twin(node, args=args)) for args in exchanges(node.args))
    for keyword in keywords:
        yield Slip.OPTION, twin(node, keywords=[k for k in keywords if k is not keyword])
    if any(keyword.arg in ("min", "max") for keyword in keywords):
        other: dict[Any, str] = {"min": "max", "max": "min"}
        yield (
            Slip.OPTION,
            twin(node, keywords=[twin(k, arg=other.get(k.arg, k.arg)) for k in keywords]),
        )
    if word in _REDUCTIONS and hasattr(node.func, "attr"):
        if axes_of(node):
            yield Slip.DROPPED_AXIS, given(keepdims=True)
            yield (
                Slip.AXIS,
                twin(node, args=node.args[: not _is_method(node, context)], keywords=[]),
            )
        else:
            yield from ((Slip.NO_AXIS, given(axis=-1, keepdims=kept)) for kept in (False, True))
    if word == "isclose" and len(node.args) > 1:
        yield Slip.NEARLY, make(ast.Compare, node.args[0], [ast.Eq()], [node.args[1]])
    if word == "squeeze" and not axes_of(node):
        yield Slip.NO_AXIS, given(axis=-1)
    if word == "normalize" and not axes_of(node):
        yield Slip.NO_AXIS, given(dim=-1)
    if getattr(getattr(node.func, "value", None), "id", "") == "re":
        yield Slip.OPTION, given(flags=int(re.DOTALL))
    match word, node.args:
        case "isinstance", [value, ast.Name(id="list" | "tuple")]:
            both = make(ast.Tuple, [name("list"), name("tuple")], ast.Load())
            yield Slip.ONE_TYPE, twin(node, args=[value, both])
        case "max" | "min", [ast.Starred(value)]:
            yield Slip.UNPACKED, twin(node, args=[value])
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
    if word in ("max", "min") and isinstance(node.func, ast.Name) and not keywords:
        yield Slip.OPTION, twin(node, keywords=[make(ast.keyword, "key", name("len"))])
    if word == "len" and len(node.args) == 1:
        yield from ((Slip.COUNTED, name(other)) for other in context.known_at(node))
        shape = make(ast.Attribute, node.args[0], "shape", ast.Load())
        yield Slip.AXIS, make(ast.Subscript, shape, literal(-1), ast.Load())
    if len(node.args) > 1 and isinstance(last := node.args[-1], ast.BinOp):
        yield Slip.BRACKETS, twin(last, left=twin(node, args=[*node.args[:-1], last.left]))
    if word in ("clamp", "clip") and len(keywords) == 1 and keywords[0].arg in ("min", "max"):
        end = "max" if keywords[0].arg == "min" else "min"
        for bound in (*map(literal, (0, 1, -1)), *map(name, context.unused)):
            yield Slip.ONE_SIDED, twin(node, keywords=[*keywords, make(ast.keyword, end, bound)])
    if isinstance(node.func, ast.Name):
        for variable in context.unused:
            yield Slip.UNUSED, twin(node, args=[*node.args, name(variable)])
    if word in ("where", "minimum", "maximum", "min", "max") and not _is_method(node, context):
        yield from ((Slip.EXTRA, branch) for branch in node.args[1:])
    if inner := subject_of(node, context):
        yield Slip.BACKWARDS if word in ("reversed", "flip") else Slip.EXTRA, inner
        if isinstance(inner, ast.BinOp):
            for side, operand in (("left", inner.left), ("right", inner.right)):
                if number_in(operand) is None:
                    yield Slip.BRACKETS, twin(inner, **{side: applied(node, operand, context)})
        if isinstance(inner, ast.UnaryOp):
            yield Slip.BRACKETS, twin(inner, operand=applied(node, inner.operand, context))
        if isinstance(inner, ast.Call) and (innermost := subject_of(inner, context)):
            yield Slip.BRACKETS, applied(inner, applied(node, innermost, context), context)


def of_several_calls(calls: Mapping[ast.Call, ast.AST], context: Context) -> Iterator[Mutation]:
    """`calls` gives each call's parent. An axis is also changed in one call alone."""
    uses: dict[int, list[tuple[ast.AST, ast.AST]]] = {}
    for call in calls:
        for axis in axes_of(call):
            uses.setdefault(number_in(axis), []).append((call, axis))
    for old, alike in uses.items():
        for together in [[use] for use in alike] + [alike] * (len(alike) > 1):
            for new in sorted({0, 1, -1} - {old}):
                edits = {axis: literal(new) for _, axis in together}
                yield Mutation(Slip.AXIS, together[0][0], edits)
    extremes = [call for call in calls if called(call) in ("max", "min") and axes_of(call)]
    if pairs := [call for call in extremes if not _is_read_from(calls[call])]:
        values = (make(ast.Attribute, call, "values", ast.Load()) for call in pairs)
        yield Mutation(Slip.PAIR, pairs[0], dict(zip(pairs, values, strict=True)))
    for word in ("exp", "log", "abs"):
        subjects = {call: subject_of(call, context) for call in calls if called(call) == word}
        for two in pairwise(call for call in subjects if subjects[call]):
            yield Mutation(Slip.TWICE, two[0], {call: subjects[call] for call in two})


def _is_read_from(parent: ast.AST) -> bool:
    return isinstance(parent, ast.Subscript) or getattr(parent, "attr", "") in ("values", "indices")
