"""Telling whether the functions that a saved run was trained with have changed.

A fingerprint has a digest for a function's code, and one for each value that the code refers to.
The course's own functions and those of installed packages count by name alone.
"""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

PYTHON = sys.implementation.cache_tag
"""Bytecode differs between versions of Python, so only fingerprints of one can be compared."""

_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<frozen")
_PLAIN = (str, bytes, int, float, complex, type(None), re.Pattern, Path)


def fingerprint(functions: Mapping[str, object]) -> dict[str, str]:
    """Digests by path, such as `reward_fn` for its code and `reward_fn.WEIGHT` for a global."""
    return {
        path: hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
        for name, function in functions.items()
        for path, text in _describe(name, function, set())
    }


def _describe(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, str]]:
    if not isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):
        value = value.__wrapped__
    if _is_data(value):
        yield path, _data_text(value)
    elif id(value) not in seen:
        seen.add(id(value))
        text, members = _contents(value)
        yield path, text
        for name, member in members.items():
            yield from _describe(f"{path}.{name}", member, seen)


def _contents(value: Any) -> tuple[str, Mapping[Any, Any]]:
    """What `value` is, and the values that it depends on."""
    if isinstance(value, partial):
        return "partial", {"func": value.func, "args": value.args, **value.keywords}
    if isinstance(value, MethodType):
        return value.__name__, {"self": value.__self__}
    if isinstance(value, list | tuple | dict):
        return str(len(value)), value if isinstance(value, dict) else dict(enumerate(value))
    if isinstance(value, FunctionType):
        return _function_contents(value)
    if isinstance(value, type) and _is_users(sys.modules.get(value.__module__)):
        members = {k: v for k, v in vars(value).items() if k[:2] != "__" or k == "__call__"}
        return "class", {**members, "bases": value.__bases__}
    if _is_users(sys.modules.get(type(value).__module__)):
        return "object", {"class": type(value), **getattr(value, "__dict__", {})}
    return str(getattr(value, "__name__", type(value).__name__)), {}


def _function_contents(function: FunctionType) -> tuple[str, Mapping[str, Any]]:
    code, scope = function.__code__, function.__globals__
    members = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            members[name] = cell.cell_contents
    if _is_library(code.co_filename):
        return function.__name__, members
    names = sorted(_names(code))
    members |= {name: scope[name] for name in names if name in scope}
    for home, module in list(members.items()):
        if isinstance(module, ModuleType) and _is_users(module):
            members |= {f"{home}.{n}": vars(module)[n] for n in names if n in vars(module)}
    members["defaults"] = function.__defaults__, function.__kwdefaults__
    return _data_text(code), members


def _names(code: CodeType) -> set[str]:
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _is_data(value: Any, depth: int = 8) -> bool:
    """Whether `value` is only numbers and text, in containers that do not hold themselves."""
    if isinstance(value, list | tuple | set | frozenset | dict):
        items = value.items() if isinstance(value, dict) else value
        return depth > 0 and all(_is_data(item, depth - 1) for item in items)
    return isinstance(value, _PLAIN)


def _data_text(value: Any) -> str:
    """The same in every process, which the `repr` of a set or a code object is not."""
    if isinstance(value, CodeType):
        return _data_text((value.co_code, value.co_consts, value.co_names))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_data_text, value)))
    if isinstance(value, list | tuple | dict):
        return repr([*map(_data_text, value.items() if isinstance(value, dict) else value)])
    return repr((value.pattern, value.flags) if isinstance(value, re.Pattern) else value)


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return module is not None
    return not _is_library(getattr(module, "__file__", None) or "<frozen")


def _is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES) or bool(re.search("(site|dist)-packages", filename))
