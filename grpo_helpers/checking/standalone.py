"""Writing a function from a notebook as a file, with all that it needs from other cells."""

import ast
import linecache
import re
import symtable
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from grpo_helpers.checking.function_equality import is_learners, same_code, scope_of, wrapped_chain
from grpo_helpers.checking.isolation import is_library
from grpo_helpers.checking.output import running_shell
from grpo_helpers.checking.values import is_tensor

_USUAL_HOMES = ("math", "numpy", "torch", "torch.nn.functional", "typing")


class NotStandalone(Exception):
    """Something that the answer uses cannot be written down. The message says what."""


def standalone_source(name: str, answer: object) -> str:
    """Source code that binds `name` to an equal of `answer`."""
    writer = _Writer()
    writer.bind(name, answer)
    return "\n\n\n".join(filter(None, ["\n".join(sorted(writer.imports)), *writer.blocks])) + "\n"


class _Writer:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.blocks: list[str] = []
        self.bound: set[tuple[str, int]] = set()

    def bind(self, name: str, value: Any) -> None:
        if (name, id(value)) in self.bound:
            return
        self.bound.add((name, id(value)))
        if isinstance(value, ModuleType):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif isinstance(value, partial):
            self.bind(inner := f"{name}_function", value.func)
            given = [self.expression(name, item) for item in value.args]
            given += [
                f"{key}={self.expression(name, item)}" for key, item in value.keywords.items()
            ]
            self.imports.add("import functools")
            self.add(f"{name} = functools.partial({', '.join([inner, *given])})")
        elif definition := _definition(value):
            self.define(name, *definition)
        elif statement := _import_of(name, value):
            self.imports.add(statement)
        else:
            self.add(f"{name} = {self.expression(name, value)}")

    def define(self, name: str, own_name: str, source: str, scope: Mapping[str, Any]) -> None:
        for needed in sorted(set(_globals_in(symtable.symtable(source, "answer", "exec")))):
            if needed in scope and needed != own_name:
                self.bind(needed, scope[needed])
                self.imports |= {f"import {name}" for name in _submodules(needed, scope, source)}
            elif needed == "display" != own_name:  # IPython makes it a built-in.
                self.imports.add("from IPython.display import display")
        self.add(source if own_name else f"{name} = {source}")
        if own_name not in ("", name):
            self.add(f"{name} = {own_name}")

    def add(self, block: str) -> None:
        if block not in self.blocks:
            self.blocks.append(block)

    def expression(self, name: str, value: Any) -> str:
        """`value` as source code. `name` is the global that it is part of."""
        if value is None or type(value) in (bool, int, str, bytes):
            return repr(value)
        if isinstance(value, float):
            return repr(float(value)) if np.isfinite(value) else f"float('{value}')"
        if type(value) is dict:
            pairs = (f"{key!r}: {self.expression(name, item)}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if type(value) in (list, tuple, set, frozenset):
            items = f"[{', '.join(self.expression(name, item) for item in value)}]"
            return items if type(value) is list else f"{type(value).__name__}({items})"
        if isinstance(value, np.ndarray | np.generic) and value.size <= 10_000:
            self.imports.add("import numpy")
            return f"numpy.array({self.expression(name, value.tolist())}, '{value.dtype}')[()]"
        if is_tensor(value) and value.numel() <= 10_000:
            self.imports.add("import torch")
            return f"torch.tensor({self.expression(name, value.tolist())}, dtype={value.dtype})"
        kind = f"{type(value).__module__}.{type(value).__name__}"
        if kind in ("torch.dtype", "torch.device"):
            self.imports.add("import torch")
            return str(value) if kind == "torch.dtype" else f"torch.device('{value}')"
        if kind == "re.Pattern":
            self.imports.add("import re")
            return f"re.compile({value.pattern!r}, {value.flags})"
        if callable(value) and (_definition(value) or _import_of(name, value)):
            self.bind(own := f"{name}_{len(self.bound)}", value)
            return own
        raise NotStandalone(f"it uses `{name}`, and a {type(value).__name__} has no source code")


def _definition(value: Any) -> tuple[str, str, Mapping[str, Any]] | None:
    """The name, source and scope of a function or class that the learner wrote."""
    if isinstance(value, type):
        module = sys.modules.get(value.__module__)
        if module is None or _is_installed(module):
            return None
        files = reversed([getattr(module, "__file__", ""), *linecache.cache])
        sources = (linecache.getlines(name) for name in files if not is_library(name))
        for lines in chain(sources, _magic_cells()):
            for node in _parsed(lines):
                if isinstance(node, ast.ClassDef) and node.name == value.__name__:
                    return node.name, _text(node, lines), vars(module)
        return None
    layers = [layer for layer in wrapped_chain(value) if is_learners(layer)]
    if not layers:
        return None
    node, lines = node_of(layers[-1])
    fn = layers[-1]
    if value is not fn and not getattr(node, "decorator_list", None):  # It was wrapped by hand.
        if value is not layers[0]:
            raise NotStandalone(
                f"`{fn.__name__}` was wrapped after its definition, and not by a line with `@`"
            )
        fn, (node, lines) = value, node_of(value)
    if isinstance(node, ast.Lambda):
        return "", ast.unparse(node), scope_of(fn)
    return node.name, _text(node, lines), scope_of(fn)


def node_of(fn: FunctionType) -> tuple[ast.FunctionDef | ast.Lambda, list[str]]:
    """The definition that compiles to `fn`'s code. It may be in a cell that began with a magic."""
    code = fn.__code__
    own = [] if is_library(code.co_filename) else linecache.getlines(code.co_filename)
    for lines in [own] if own else _magic_cells():
        for node in _parsed(lines):
            if not isinstance(node, ast.FunctionDef | ast.Lambda):
                continue
            first = node.lineno if isinstance(node, ast.Lambda) else _first_line(node)
            named = getattr(node, "name", "<lambda>") == code.co_name
            if named and (first == code.co_firstlineno or not own) and _compiles_to(node, code):
                return node, lines
    raise NotStandalone(f"Python no longer has the source code of `{fn.__name__}`")


def _compiles_to(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    try:
        module = compile(ast.unparse(node), "answer", "exec", dont_inherit=True)
    except SyntaxError:  # `nonlocal` needs the function around it.
        return False
    found = [c for c in module.co_consts if isinstance(c, CodeType) and c.co_name == code.co_name]
    return bool(found) and same_code(found[-1], code)


def _magic_cells() -> Iterator[list[str]]:
    """The code under each `%%time` and the like, newest first. IPython keeps no file for it."""
    shell = running_shell()
    for cell in reversed(shell.history_manager.input_hist_raw if shell else []):
        if shell and (magic := re.match(r"\s*(%%.*\n)+", cell)):
            yield shell.transform_cell(cell[magic.end() :]).splitlines(keepends=True)


def _parsed(lines: list[str]) -> Iterator[ast.AST]:
    with suppress(SyntaxError):
        yield from ast.walk(ast.parse("".join(lines)))


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(part.lineno for part in [node, *node.decorator_list])


def _text(node: ast.FunctionDef | ast.ClassDef, lines: list[str]) -> str:
    text = "".join(lines[_first_line(node) - 1 : node.end_lineno]).rstrip()
    text = textwrap.dedent(text) if node.col_offset else text
    return ast.unparse(node) if text[0].isspace() else text


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    used = (s for s in table.get_symbols() if s.is_referenced() or s.is_declared_global())
    yield from (symbol.get_name() for symbol in used if symbol.is_global())
    for child in table.get_children():
        yield from _globals_in(child)


def _submodules(name: str, scope: Mapping[str, Any], source: str) -> Iterator[str]:
    """Those that `source` reaches through the package `name`, which may not import them itself."""
    if scope[name] is sys.modules.get(name):
        for dotted in re.findall(rf"(?<![\w.]){name}(?:\.\w+)+", source):
            paths = accumulate(dotted.split("."), "{}.{}".format)
            yield from [path for path in paths if path in sys.modules][-1:]


def _is_installed(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if isinstance(file, str | PurePath):
        return module.__name__ != "__main__" and is_library(str(file))
    return module.__name__ in sys.builtin_module_names


def _import_of(name: str, value: Any) -> str | None:
    if not (callable(value) or type(value).__module__ == "typing"):
        return None
    for home in (getattr(value, "__module__", None), *_USUAL_HOMES):
        module = sys.modules.get(home or "")
        for attribute in (name, getattr(value, "__name__", name)):
            if module and _is_installed(module) and getattr(module, attribute, None) is value:
                return f"from {home} import {attribute}" + f" as {name}" * (name != attribute)
    return None
