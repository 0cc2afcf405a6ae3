"""From `FILE:FUNCTION` to the function."""

import ast
import importlib
import importlib.util
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from grpo_helpers.auditing.calling import CannotAudit
from grpo_helpers.checking import isolation, output
from grpo_helpers.checking.files import load_answer
from grpo_helpers.checking.trials import CannotJudge
from grpo_helpers.text.source import read_source

_ADVICE = "Mend that, or copy the function and its imports into a file of their own."


def load_function(target: str) -> Any:
    """`target` is `FILE:NAME` or `FILE:Class.method`. This runs the file, as importing it would."""
    file, _, dotted = target.rpartition(":")
    name, *attributes = dotted.split(".")
    if not file or not all(part.isidentifier() for part in (name, *attributes)):
        raise CannotAudit("Name a file and a function in it, as in `my_loss.py:grpo_loss`.")
    path = Path(file).expanduser()
    if path.suffix == ".ipynb":
        raise CannotAudit(f"{path} is a notebook. In it, run `audit({name})` from `grpo_helpers`.")
    try:
        source = read_source(path)
    except OSError as error:
        raise CannotAudit(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    imports = _imports(source)
    _extend_path(path.resolve())
    _import_libraries(imports)
    if any(isinstance(node, ast.ImportFrom) and node.level for node in imports):
        # Relative imports work only in a module that is imported under its package's name.
        module = ".".join(path.resolve().relative_to(_root(path.resolve())).with_suffix("").parts)
        source = f"import importlib\nvars().update(vars(importlib.import_module({module!r})))"
    try:
        return reduce(getattr, attributes, load_answer(source, name, path.name))
    except CannotJudge as error:
        advice = "Check its name." if "defines no" in str(error) else _ADVICE
        raise CannotAudit(f"{str(error).rstrip('.')}. {advice}".replace("?.", "?")) from None
    except AttributeError as error:
        raise CannotAudit(f"{path.name} has no `{dotted}` ({error}). Check its name.") from None


def _imports(source: str) -> list[ast.Import | ast.ImportFrom]:
    with suppress(SyntaxError, ValueError):
        return [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
    return []


def _root(path: Path) -> Path:
    """The folder above the file's outermost package."""
    return next(f for f in path.parents[1:] or path.parents if not (f / "__init__.py").exists())


def _extend_path(path: Path) -> None:
    """Modules beside the file, in its package and in the working folder can be imported."""
    sys.path += [str(folder) for folder in (path.parent, Path.cwd(), _root(path))]


def _import_libraries(imports: list[ast.Import | ast.ImportFrom]) -> None:
    """Large libraries take longer to import than the file itself is allowed."""
    for node in imports:
        names = (
            [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
        )
        for name in names:
            with suppress(Exception), output.captured():
                spec = importlib.util.find_spec(name.partition(".")[0])
                if spec and isolation.is_library(spec.origin or ""):
                    module = importlib.import_module(name)
                    for alias in node.names:  # Some load their parts on first use.
                        getattr(module, alias.name, None)
