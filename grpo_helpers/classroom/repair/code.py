"""Read a cell's code without running it: which names each statement binds and uses."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from IPython.core.inputtransformer2 import TransformerManager

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TIMER = re.compile(r"\A\s*%%(time|capture)\b.*")
_LEADING_BLANKS = re.compile(r"\A(?:[ \t]*\n)+")


@dataclass(frozen=True)
class Statement:
    """One top-level statement."""

    node: ast.stmt
    text: str  # without comments or layout, so that equal code has equal text
    binds: frozenset[str]
    changes: frozenset[str]  # as in `name[0] = 1` or `name.append(1)`
    uses: frozenset[str]

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_stub(self) -> bool:
        """Whether this is a definition that only raises NotImplementedError."""
        body = self.body
        return bool(body) and all(text.startswith("raise NotImplementedError") for text in body)

    @property
    def body(self) -> list[str]:
        """The statements of a function, without its docstring."""
        if not isinstance(self.node, ast.FunctionDef):
            return []
        documented = ast.get_docstring(self.node) is not None
        return [ast.unparse(node) for node in self.node.body[documented:]]

    def answers(self, name: str) -> bool:
        """Whether it gives `name` a new meaning, rather than wrapping the old one."""
        wraps = name in self.uses and not isinstance(self.node, ast.FunctionDef)
        return name in self.binds and not wraps


@lru_cache(maxsize=512)
def statements(source: str) -> tuple[Statement, ...]:
    """The statements of a cell, with magics as IPython expands them. None if it does not parse."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            try:
                tree = ast.parse(source)
            except SyntaxError:
                tree = ast.parse(_as_python(source))
            return tuple(_statement(node) for node in tree.body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ()


def _as_python(source: str) -> str:
    """With magics expanded, and every statement still on its own line."""
    source = _TIMER.sub(lambda timer: "\n" * timer[0].count("\n"), source)
    blanks = _LEADING_BLANKS.match(source)
    return "\n" * (blanks[0].count("\n") if blanks else 0) + TransformerManager().transform_cell(
        source
    )


def bound(source: str) -> set[str]:
    """The names that a cell defines, or tries to."""
    parsed = statements(source)
    if not parsed:
        return set(re.findall(r"(?m)^\s*def (\w+)", source))
    return {name for statement in parsed for name in statement.binds}


def needs(names: Iterable[str], code: Iterable[Statement]) -> set[str]:
    """`names`, and every name that their definitions in `code` lead to."""
    code = list(code)
    modules = _modules(code)
    leads_to: dict[str, set[str]] = {}
    for statement in code:
        for name in statement.binds | (statement.changes - modules):
            leads_to.setdefault(name, set()).update(statement.uses)
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += leads_to.get(name, ())
    return found


def supplying(names: set[str], code: Iterable[Statement]) -> set[str]:
    """The text of those statements that define or change one of `names`."""
    code = list(code)
    changeable = names - _modules(code)
    return {s.text for s in code if s.binds & names or s.changes & changeable or "*" in s.binds}


def root_name(node: ast.AST) -> str | None:
    """`a` for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _modules(code: list[Statement]) -> set[str]:
    return {name for statement in code if statement.is_import for name in statement.binds}


def _statement(node: ast.stmt) -> Statement:
    changed = set()
    for part in _same_scope(node):
        stored = isinstance(part, ast.Attribute | ast.Subscript) and type(part.ctx) is ast.Store
        if stored or (isinstance(part, ast.Expr) and _is_method_call(part.value)):
            changed.add(root_name(part.value if isinstance(part, ast.Expr) else part))
    changes = frozenset(filter(None, changed))
    return Statement(node, ast.unparse(node), frozenset(_binds(node)), changes, _uses(node))


def _is_method_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def _same_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
        for child in ast.iter_child_nodes(node):
            yield from _same_scope(child)


def _binds(node: ast.AST) -> Iterator[str]:
    for part in _same_scope(node):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            yield part.id
        elif isinstance(part, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield part.name
        elif isinstance(part, ast.alias):
            yield part.asname or part.name.partition(".")[0]
        elif isinstance(part, ast.arg):
            yield part.arg


def _uses(node: ast.AST) -> frozenset[str]:
    """The global names that `node` reads, now or when it is called."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    children = list(ast.iter_child_nodes(node))
    used = frozenset().union(*map(_uses, children))
    if isinstance(node, ast.AugAssign):
        return used | set(_binds(node.target))
    if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
        return used
    local = {name for child in children for name in _binds(child)}
    local -= {name for n in ast.walk(node) if isinstance(n, ast.Global) for name in n.names}
    defaults = _uses(node.args) if isinstance(node, _FUNCTIONS) else frozenset()
    return (used - local) | defaults
