"""A learner's function as a syntax tree that can be changed and run apart from the original.

Changed code does what its author never wrote. So only code that does nothing but compute is taken:
anything that could reach a file, a process or one of the learner's objects rules the function out.
"""

import __future__

import ast
import builtins
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import Signature
from types import ModuleType
from typing import Any

import numpy as np

from grpo_helpers.checking.changes import changes
from grpo_helpers.checking.changes.context import Context
from grpo_helpers.checking.edits import Fn, constants_of
from grpo_helpers.checking.function_equality import is_learners, scope_of, wrapped_chain
from grpo_helpers.checking.limits import limited, limits
from grpo_helpers.checking.model import Exercise
from grpo_helpers.checking.slips import Mutation, Slip
from grpo_helpers.checking.standalone import NotStandalone, node_of
from grpo_helpers.checking.syntax import call_of, called, literal, make, name, rebuilt, twin, words
from grpo_helpers.checking.values import fresh, is_small, is_tensor

MOST_NODES = 1500
MOST_ITEMS = 1000
"""Of a global array or container, which is copied for each run."""
MOST_SEEN = 200
LONGEST_QUOTE = 72

_LIBRARIES = words(
    "collections copy decimal fractions functools heapq itertools math numpy operator re "
    "statistics string torch typing"
)
_BUILTINS = words(
    "abs all any bool dict divmod enumerate filter float frozenset hasattr int isinstance iter "
    "len list map max min next pow print range repr reversed round set slice sorted str sum "
    "tuple type zip"
)
_REACHES_OUT = re.compile(
    r"_.*|.*(save|load|dump|file|memmap|strided|from_?regex|fromtxt).*|set(_|err|context|print).*"
    r"|use_.*|os|sys|lib|ops|hub|jit|compile|utils|distributed|multiprocessing|serialization"
    r"|ctypes.*|f2py|testing|attrgetter|methodcaller|(f|gi)_.*"
)
_WHICH, _SEE = "_change_", "_see_"
_ORIGIN = "origin"
"""An attribute of the learner's nodes: the function's name, and the lines of its file or cell."""


class Unfit(Exception):
    """The function has no source, or does more than compute."""


@dataclass(frozen=True, eq=False)
class Program:
    definitions: tuple[Any, ...]
    """The answer's, after those of the learner's functions that it calls."""
    shared: Mapping[str, Any]
    """The modules and the library functions that it uses."""
    data: Mapping[str, Any]
    """Its other globals."""

    @property
    def may_read_unset_memory(self) -> bool:
        nodes = (node for definition in self.definitions for node in ast.walk(definition))
        return any(isinstance(node, ast.Call) and "empty" in called(node) for node in nodes)

    @property
    def kept_defaults(self) -> list[Mutation]:
        """Lists and dicts as defaults. Each build makes them anew, so these edit nothing."""
        defaults = (given for definition in self.definitions for given in definition.args.defaults)
        kept = (given for given in defaults if isinstance(given, ast.List | ast.Dict))
        return [Mutation(Slip.KEPT, given, {}, key=Slip.KEPT) for given in kept]

    def changes(self, exercise: Exercise) -> list[Mutation]:
        """The likeliest kinds first."""
        found = list(_defaults(self.definitions[-1], exercise.signature))
        for definition in reversed(self.definitions):
            found += changes(definition, self._context(definition, exercise))
        order = {slip: at for at, slip in enumerate(Slip)}
        found = [change for change in found if hasattr(change.place, _ORIGIN)]
        counts = Counter[object]()
        for at, change in enumerate(found):
            counts[kind := (change.slip, change.position)] += 1
            found[at] = change._replace(key=(kind, counts[kind]))
        return sorted(found, key=lambda c: (order[c.slip], c.wraps, -vars(c.place)["lineno"]))

    def _context(self, definition: ast.AST, exercise: Exercise) -> Context:
        names = [n for n in ast.walk(definition) if isinstance(n, ast.Name)]
        read = {n.id for n in names if isinstance(n.ctx, ast.Load)}
        variables = {n.arg: 0 for n in ast.walk(definition) if isinstance(n, ast.arg)}
        for node in sorted(names, key=lambda node: node.lineno):
            if isinstance(node.ctx, ast.Store) and node.id != "_":
                variables.setdefault(node.id, node.lineno)
        imported = (n.asname or n.name for n in ast.walk(definition) if isinstance(n, ast.alias))
        functions = {*self.shared, *vars(builtins), *imported} - {*variables}
        unused = [variable for variable in variables if variable not in read]
        arguments = [argument.arg for argument in self.definitions[-1].args.args]
        constants = constants_of(exercise.reference)
        return Context(
            variables, unused, arguments, frozenset(functions), constants, _masks(definition)
        )

    @cached_property
    def unread(self) -> int:
        """How many of its variables nothing else depends on. A right answer seldom has one."""
        nodes = [node for definition in self.definitions for node in ast.walk(definition)]
        own = {n for node in nodes if isinstance(node, ast.Assign) for n in _own_reads(node)}
        names = [(n.id, type(n.ctx)) for n in nodes if isinstance(n, ast.Name) and n not in own]
        bound = {id for id, use in names if use is ast.Store}
        bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        return len(bound - {id for id, use in names if use is ast.Load})

    def drops_a_variable(self, before: "Program", made: Sequence[Mutation]) -> bool:
        """Changes that leave a variable unread may only go around the line that is wrong."""
        return self.unread > before.unread - sum(change.slip is Slip.UNUSED for change in made)

    def cited(self, node: ast.AST) -> str:
        """A node's line number and text. A short one is shown within its line."""
        (function, lines), number = getattr(node, _ORIGIN), vars(node)["lineno"]
        text = ast.get_source_segment("".join(lines), node) or ""
        part = _quoted(text.partition("\n")[0] if isinstance(node, ast.stmt) else text)
        if len(part) < 14 and not isinstance(node, ast.stmt):
            part += f" in {_quoted(lines[number - 1], around=vars(node)['col_offset'])}"
        where = f" of `{function}`" * (function != self.definitions[-1].name)
        return f"Line {number}{where}: {part}"

    def changed(self, change: Mutation) -> "Program":
        def visit(node: Any, copy: Any) -> Any:
            return change.edits.get(node, copy)

        return replace(self, definitions=tuple(rebuilt(list(self.definitions), visit)))

    def redone(self, made: Sequence[Mutation], exercise: Exercise) -> "Program | None":
        """With changes that were made to another version. None if one has no counterpart here."""
        program = self
        for key in (change.key for change in made):
            if not (same := [change for change in program.changes(exercise) if change.key == key]):
                return None
            program = program.changed(same[0])
        return program

    def compiled(self, batch: Sequence[Mutation]) -> Callable[..., Fn]:
        """`build(index, passes, seen)` gives the function with one change of `batch`, or with none.

        Compiling takes longer than running, so all are compiled at once, each behind a test.
        `while` loops end in an error after `passes` passes in all. The list `seen` gains the
        first small results that the function works out on its way.
        """
        others: dict[ast.AST, list[tuple[int, Any]]] = {}
        for index, change in enumerate(batch):
            for node, new in change.edits.items():
                others.setdefault(node, []).append((index, new))

        def either(indices: frozenset[int], new: Any, old: Any) -> Any:
            chosen = make(ast.Compare, name(_WHICH), [ast.In()], [literal(indices)])
            if isinstance(old, ast.stmt):
                body = new if isinstance(new, list) else [new]
                return make(ast.If, chosen, body or [make(ast.Pass)], [old])
            return make(ast.IfExp, chosen, new, old)

        def visit(node: Any, copy: Any) -> Any:
            if node not in others:
                return copy
            changed = make(ast.Pass) if isinstance(node, ast.stmt) else literal(None)
            for index, new in others[node]:
                changed = either(frozenset([index]), new, changed)
            return either(frozenset(index for index, _ in others[node]), changed, copy)

        statements = rebuilt(list(self.definitions), visit)
        module = ast.Module(rebuilt(statements, _instrumented), [])
        flags = __future__.annotations.compiler_flag
        code = compile(module, "<changed answer>", "exec", flags, dont_inherit=True)

        def build(index: int, passes: int, seen: list[object] | None = None) -> Fn:
            def see(value: object) -> object:
                if seen is not None and len(seen) < MOST_SEEN and is_small(value):
                    seen.append(value)
                return value

            scope = {**self.shared, **fresh(dict(self.data)), **limits(passes)}
            exec(code, scope := scope | {_WHICH: index, _SEE: see})
            return scope[self.definitions[-1].name]

        return build


def _masks(definition: ast.AST) -> list[str]:
    """Its arguments that are masks, and the variables that are set to a test of each element."""

    def is_mask(value: ast.AST) -> bool:
        if isinstance(value, ast.UnaryOp):
            return isinstance(value.op, ast.Invert)
        is_test = isinstance(value, ast.Call) and called(value) in ("bool", "isfinite")
        return is_test or isinstance(value, ast.Compare)

    found = [n.arg for n in ast.walk(definition) if isinstance(n, ast.arg) and "mask" in n.arg]
    for node in ast.walk(definition):
        if isinstance(node, ast.Assign) and is_mask(node.value):
            found += [target.id for target in node.targets if isinstance(target, ast.Name)]
    return list(dict.fromkeys(found))


def _own_reads(assignment: ast.Assign) -> list[ast.Name]:
    """Where `x = x + 1` and `x[0] = 1` read `x`."""
    target = assignment.targets[0]
    while isinstance(target, ast.Subscript):
        target = target.value
    names = (node for node in ast.walk(assignment) if isinstance(node, ast.Name))
    return [n for n in names if n.id == getattr(target, "id", "") and type(n.ctx) is ast.Load]


def _instrumented(node: Any, copy: Any) -> Any:
    copy = limited(node, copy)
    return call_of(name(_SEE), copy) if isinstance(node, ast.BinOp | ast.Call) else copy


def _quoted(code: str, around: int = 0) -> str:
    if len(code.strip()) > LONGEST_QUOTE and around > LONGEST_QUOTE // 2:
        code = f"... {code[around - LONGEST_QUOTE // 3 :]}"
    code = " ".join(code.replace("`", "'").split())
    return f"`{code}`" if len(code) <= LONGEST_QUOTE else f"`{code[: LONGEST_QUOTE - 4]} ...`"


def _defaults(definition: ast.FunctionDef, signature: Signature) -> Iterator[Mutation]:
    arguments = definition.args
    for argument, given in zip(arguments.args[::-1], arguments.defaults[::-1], strict=False):
        right = getattr(signature.parameters.get(argument.arg), "default", Signature.empty)
        if type(right) in (bool, int, float, str) and right != getattr(given, "value", None):
            yield Mutation(Slip.DEFAULT, given, {given: make(ast.Constant, right)})


def read_program(exercise: Exercise, answer: Fn) -> Program:
    """Raises `Unfit`."""
    definitions: list[Any] = []
    shared: dict[str, Any] = {}
    data: dict[str, Any] = {}
    seen: dict[str, Any] = {}
    offered = *exercise.offered, *exercise.builds_on

    def bind(id: str, value: Any) -> None:
        if id in seen:
            if seen[id] is not value:
                raise Unfit
            return
        seen[id] = value
        if _is_data(value):
            data[id] = value
        elif _is_from_a_library(value) or any(value is f for f in offered):
            shared[id] = value
        else:
            define(id, value)

    def define(id: str, value: Any) -> None:
        fn = wrapped_chain(value)[-1]
        if not is_learners(fn):
            raise Unfit
        try:
            node, text = node_of(fn)
        except NotStandalone:
            raise Unfit from None
        if isinstance(node, ast.Lambda):
            node = make(ast.FunctionDef, id, node.args, [make(ast.Return, node.body)], [])
        if fn is not value and not node.decorator_list:
            raise Unfit
        node, scope = rebuilt(twin(node, name=id), _without_annotations), scope_of(fn)
        for needed in _globals(node):
            if needed in scope:
                bind(needed, scope[needed])
            elif hasattr(builtins, needed) and not (needed in _BUILTINS or "Error" in needed):
                raise Unfit
        definitions.append(rebuilt(node, partial(_with_origin, (id, text))))

    seen[own := getattr(answer, "__name__", "answer")] = answer
    define(own, answer)
    if sum(hasattr(node, _ORIGIN) for d in definitions for node in ast.walk(d)) > MOST_NODES:
        raise Unfit
    return Program(tuple(definitions), shared, data)


def _with_origin(origin: object, node: Any, copy: Any) -> Any:
    return twin(copy, **{_ORIGIN: origin}) if getattr(node, "end_lineno", None) else copy


def _without_annotations(node: Any, copy: Any) -> Any:
    """They are never run."""
    if isinstance(node, ast.arg | ast.FunctionDef):
        return twin(copy, annotation=None, returns=None)
    return copy


def _globals(definition: ast.FunctionDef) -> list[str]:
    """The names that it reads and never binds. Raises `Unfit` for what may have side effects."""
    read, bound = [], set()
    for node in ast.walk(definition):
        match node:
            case ast.Global() | ast.ClassDef():
                raise Unfit
            case ast.Attribute(attr=attr, ctx=ctx):
                is_set = not isinstance(ctx, ast.Load) and attr not in ("grad", "data")
                if is_set or (_REACHES_OUT.fullmatch(attr) and not _is_harmless(node)):
                    raise Unfit
            case ast.Import() | ast.ImportFrom():
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                if not all(_only_computes(start + alias.name) for alias in node.names):
                    raise Unfit
                bound |= {alias.asname or alias.name for alias in node.names}
            case ast.Name(id=id, ctx=ast.Load()):
                read.append(id)
            case ast.Name(id=id) | ast.arg(arg=id):
                bound.add(id)
    return [id for id in dict.fromkeys(read) if id not in bound]


def _is_harmless(node: ast.Attribute) -> bool:
    owner = getattr(node.value, "id", None) or getattr(node.value, "attr", "")
    return (owner, node.attr) in (("re", "compile"), ("nn", "utils"))


def _only_computes(path: str) -> bool:
    package, *rest = path.replace("torch.nn.utils", "torch").split(".")
    return package in _LIBRARIES and not any(map(_REACHES_OUT.fullmatch, rest))


def _is_from_a_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return _only_computes(value.__name__)
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    is_bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    return (
        callable(value)
        and not (is_bound or is_learners(wrapped_chain(value)[-1]))
        and _only_computes(f"{package}.{getattr(value, '__name__', '_')}")
    )


def _is_data(value: Any, depth: int = 3) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return len(items) <= MOST_ITEMS and depth > 0 and all(_is_data(x, depth - 1) for x in items)
    if is_tensor(value):
        return value.numel() <= MOST_ITEMS
    if isinstance(value, np.ndarray):
        return value.size <= MOST_ITEMS and value.dtype != object
    return value is None or isinstance(value, int | float | str | np.number | re.Pattern)
