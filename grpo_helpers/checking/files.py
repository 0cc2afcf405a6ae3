"""Loading an answer from a Python file."""

import linecache
import sys
from contextlib import closing
from itertools import count
from types import ModuleType

from grpo_helpers.checking import isolation, output
from grpo_helpers.checking.trials import CannotJudge
from grpo_helpers.text.source import read_source as read_source  # Release 0.1 had it here.

SLOW_FILE = (
    "All that stands outside a function runs when the file is loaded. Move what is slow or never "
    'ends under `if __name__ == "__main__":`.'
)
_numbers = count()


def load_answer(source: str, name: str, label: str) -> object:
    """Run `source` in a namespace of its own, and return what it calls `name`.

    Raises `CannotJudge` with a message about `label`, the file's name, if that fails.
    """
    module = ModuleType(f"grpo_answer_{next(_numbers)}")
    filename = f"{label} ({module.__name__})"
    # Lines are then found for tracebacks, and for saving an answer that uses this one.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    module.__file__ = label
    try:
        code = compile(source, filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line, text = getattr(error, "lineno", None), (getattr(error, "text", "") or "").strip()
        where = f" at line {line}" * bool(line) + f" (`{text[:120]}`)" * bool(text)
        reason = getattr(error, "msg", error)
        raise CannotJudge(f"{label} has a syntax error{where}: {reason}.") from None
    try:
        with (
            isolation.standard_state(),
            output.captured(),
            closing(isolation.TimeLimiter()) as limiter,
            limiter.time_limit(),
        ):
            exec(code, vars(module))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        where = isolation.learners_line(error)
        if isinstance(error, isolation.TookTooLong):
            raise CannotJudge(
                f"{label} was still loading after {isolation.TIME_LIMIT:g} seconds"
                + f" ({where})" * bool(where)
                + f". {SLOW_FILE}"
            ) from None
        raise CannotJudge(
            f"{label} could not be loaded: {isolation.summary(error)}" + f" ({where})" * bool(where)
        ) from None
    if name not in vars(module):
        raise CannotJudge(f"{label} defines no function called `{name}`.")
    return vars(module)[name]
