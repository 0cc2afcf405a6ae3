"""Mutation testing of the checks: small changes to right answers, each of which has to be caught.

A mutant that passes is run against its original on many further inputs. If the two ever differ
within the statement, the checks have a hole. If they never do, it counts as equivalent.
"""

import ast
import copy
import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from grpo_helpers import exercises
from grpo_helpers.checking import isolation, output
from grpo_helpers.checking.files import load_answer
from grpo_helpers.checking.trials import CannotJudge, attempt, cases_of
from grpo_helpers.checking.variations import narrowed, variations
from tests.exercises import corpus

ROOT = Path(__file__).parents[2]
OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
PAIRS = (
    "min max, minimum maximum, amin amax, sum mean, any all, "
    "find rfind, strip lstrip, zeros ones, zeros_like ones_like, exp expm1"
)
NAMES = {a: b for pair in PAIRS.split(", ") for a, b in (pair.split(), pair.split()[::-1])}
DROPPED_CALLS = {"detach", "clone", "copy", "abs", "clamp", "clip", "strip", "bool", "item"}


@dataclass(frozen=True)
class Mutant:
    exercise: str
    function: str
    original: str
    source: str
    change: str


def right_answers(name: str) -> Iterator[tuple[str, str]]:
    """(source, function) for the notes' solution, the lesson's, and those of the tests."""
    exercise = exercises.load(name)
    header = corpus.header(name)
    yield header + re.search(r"```python\n(.*?)```", exercise.prose.notes, re.DOTALL)[1], name
    notebook = json.loads((ROOT / "solutions" / f"{exercises.lesson_of(name)}.ipynb").read_bytes())
    yield from ((header + "".join(c["source"]), name) for c in notebook["cells"] if c["id"] == name)
    source = (ROOT / "tests" / "exercises" / "answers" / f"{name}.py").read_text(encoding="utf-8")
    yield from ((source, found) for found in re.findall(r"(?m)^def (right_\w+)", source))
    for file in ("tuning", "everyday"):
        yield from ((a.module, name) for a in corpus.right_answers(file) if a.exercise == name)


def _replacements(node: ast.AST, arguments: list[str]) -> Iterator[ast.AST]:
    def changed(**fields) -> ast.AST:
        twin = copy.copy(node)
        vars(twin).update(fields)
        return twin

    if isinstance(node, ast.BinOp | ast.AugAssign | ast.BoolOp):
        yield from (changed(op=op()) for op in OPERATORS.get(type(node.op), ()))
    match node:
        case ast.AugAssign():
            yield ast.Assign([node.target], node.value, lineno=0)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
            yield from (node.left, node.right)
        case ast.Compare():
            for at, old in enumerate(node.ops):
                for op in OPERATORS[type(old)]:
                    yield changed(ops=[*node.ops[:at], op(), *node.ops[at + 1 :]])
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int()):
            yield from (ast.Constant(node.value + by) for by in (1, -1))
        case ast.Constant(value=float()):
            yield ast.Constant(node.value * 2 or 1.0)
        case ast.Break() | ast.Continue():
            yield ast.Continue() if isinstance(node, ast.Break) else ast.Break()
        case ast.Attribute() if node.attr in NAMES:
            yield changed(attr=NAMES[node.attr])
        case ast.Name(ctx=ast.Load()) if node.id in NAMES:
            yield changed(id=NAMES[node.id])
        case ast.Name(ctx=ast.Load()) if node.id in arguments:
            yield from (changed(id=other) for other in arguments if other != node.id)
            if node.id in ("mask", "m"):  # Padding told by its value
                yield ast.parse(f"({node.id} * ({arguments[0]} != 0))", mode="eval").body
        case ast.Call():
            if isinstance(node.func, ast.Attribute) and node.func.attr in DROPPED_CALLS:
                yield node.func.value
            for keyword in node.keywords:
                yield changed(keywords=[other for other in node.keywords if other is not keyword])
    if isinstance(node, ast.Assign | ast.AugAssign | ast.If | ast.Raise | ast.Continue | ast.Break):
        yield ast.Pass()
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield ast.Pass()


def _used(tree: ast.Module, function: str) -> list[ast.FunctionDef]:
    """The function and those of its file that it calls."""
    defined = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    used = [defined[function]]
    for definition in used:
        names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        used += [defined[n] for n in sorted(names & defined.keys()) if defined[n] not in used]
    return used


def _places(definition: ast.FunctionDef) -> Iterator[tuple[ast.AST, object, object]]:
    """Each node but the annotations, with the list or the attributes that hold it, and its key."""
    for parent in ast.walk(definition):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, list):
                yield from ((x, value, at) for at, x in enumerate(value) if isinstance(x, ast.AST))
            elif isinstance(value, ast.AST) and field not in ("annotation", "returns"):
                yield value, vars(parent), field


def mutants(name: str) -> list[Mutant]:
    found, seen = [], set()
    for source, function in right_answers(name):
        tree = ast.parse(source)
        used = _used(tree, function)
        others = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n not in used]
        unused = [n for n in others if n.name.startswith(("right_", "wrong_"))]
        tree.body = [node for node in tree.body if node not in unused and not _is_wrong(node)]
        original = ast.unparse(tree)
        if (key := "".join(map(ast.unparse, used))) in seen:
            continue
        seen.add(key)
        for definition in used:
            arguments = [argument.arg for argument in definition.args.args]
            for node, holder, at in list(_places(definition)):
                for replacement in _replacements(node, arguments):
                    holder[at] = replacement
                    mutated = ast.unparse(tree)
                    lines = zip(original.split("\n"), mutated.split("\n"), strict=False)
                    old, new = next((pair for pair in lines if pair[0] != pair[1]), ("", "cut"))
                    change = f"{old.strip()}  ->  {new.strip()}"
                    found.append(Mutant(name, function, original, mutated, change))
                holder[at] = node
    return found


def _is_wrong(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and ast.unparse(node).startswith(("wrong_", "right_"))


@cache
def _visible(name: str) -> list:
    exercise = exercises.load(name)
    return _solved(exercise, [(k, case) for k in exercise.checks for case in cases_of(k, None)])


@cache
def _further(name: str) -> list:
    """Other seeds, and their cases varied and cut down, each under every check's observer."""
    exercise, found, rng = exercises.load(name), [], np.random.default_rng(0)
    for check in exercise.checks:
        for case in cases_of(check, 1) + cases_of(check, 2)[-2:] + cases_of(check, 3)[-2:]:
            found.append((check, case))
        if found and exercise.layout.axes and exercise.layout.allows(case):
            cases = variations(exercise.layout, case, rng) + narrowed(exercise.layout, case)
            found += [(check, varied) for varied in cases]
    return _solved(exercise, found)


def _solved(exercise, cases) -> list:
    solved = [(k, case, attempt(exercise, exercise.reference, k, case)) for k, case in cases]
    return [entry for entry in solved if not entry[2].error]


def _failures(name: str, fn, solved) -> Iterator[tuple]:
    exercise = exercises.load(name)
    with closing(isolation.TimeLimiter()) as limiter:
        for check, case, expected in solved:
            passed = False
            with suppress(isolation.TookTooLong), limiter.time_limit(cpu_seconds=0.5):
                passed = expected.matches(attempt(exercise, fn, check, case, locate=False), check)
            if not passed:
                yield check, case, expected


def outcome(mutant: Mutant) -> tuple[str, str]:
    """`caught`, `equivalent` or `hole`; and for a hole, the input that shows it."""
    name = mutant.exercise
    try:
        fn, original = (
            load_answer(s, mutant.function, "mutant") for s in (mutant.source, mutant.original)
        )
    except CannotJudge:
        return "caught", ""
    with isolation.standard_state(), output.captured():
        if next(_failures(name, fn, _visible(name)), None):
            return "caught", ""
        for failure in _failures(name, fn, _further(name)):
            if not list(_failures(name, original, [failure])):
                return "hole", f"{failure[0].name}: {failure[1]}"
    return "equivalent", ""
