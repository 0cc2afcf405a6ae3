"""The process in which math-verify runs. `worker.py` starts it; nothing else should import it.

Each line of input is `[candidate, truth]` in JSON, and each line of output is a verdict.
"""

import faulthandler
import json
import logging
import os
import re
import sys
import warnings
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.antlr_parser import PSParser
from latex2sympy2_extended.latex2sympy2 import NormalizationConfig, latex2sympy
from math_verify import verify
from math_verify.grader import get_pct_val, is_equation, should_treat_as_complex
from sympy.parsing import sympy_parser

LARGEST_EXPONENT = 100_000

# One case of each form that docs/rewards.md promises and that reaches this process, as bare LaTeX.
SELF_TEST = [
    ("x^2+2x+1", "(x+1)^2", "equal"),
    ("x-1", "(x+1)^2", "different"),
    (r"75\%", r"\frac{3}{4}", "equal"),
    (r"50\%", "50", "equal"),
    (r"\sqrt{12}", r"2\sqrt{3}", "equal"),
    ("0.333333", "1/3", "equal"),
    ("0.3333", "1/3", "different"),
    ("2, 1", "1, 2", "equal"),
    ("(2,1)", "(1,2)", "different"),
    ("X = 42", "42", "equal"),
    (r"6 \times 7 = 42", "42", "equal"),
    ("41 = 42", "42", "different"),
    ("52_8", "52", "equal"),
    (r"\text{monday}", r"\text{tuesday}", "different"),
]

# The library's own handling of units reads 2t as 2.
_REPAIRS = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="none"
)


def literal(text: str, *_args: Any, **_options: Any) -> sympy.Atom:
    """Stands in for SymPy's `parse_expr`, which hands its argument to Python's `eval`.

    The LaTeX parser sends every numeral that way. With this in its place, no text reaches `eval`
    by that road, whatever the parser lets through.
    """
    if re.fullmatch(r"-?\d+", text):
        return sympy.Integer(int(text))
    if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text):
        return sympy.Float(text)
    if text.isidentifier():  # SymPy names some symbols of its own this way
        return sympy.Symbol(text)
    raise ValueError(f"neither a numeral nor a name: {text!r}")


@lru_cache(maxsize=1024)
def read(latex: str) -> Any:
    """The whole of `latex` as a SymPy object, or None.

    `math_verify.parse` is not used: it searches a text for some part that it can read.
    """
    try:
        return latex2sympy(
            latex,
            is_real=not should_treat_as_complex(latex),
            normalization_config=_REPAIRS,
        )
    except ImportError:
        raise
    except Exception:  # the parser's syntax errors are plain Exceptions
        return None


def is_huge(value: Any) -> bool:
    """Whether working `value` out would mean a power or a factorial that never finishes."""
    for part in sympy.postorder_traversal(value):  # innermost first, so evalf stays cheap
        if isinstance(part, sympy.Pow | sympy.factorial):
            size = part.args[-1]
            if size.is_number and abs(size.evalf()) > LARGEST_EXPONENT:
                return True
    return False


def is_false_equation(value: Any) -> bool:
    """math-verify keeps only the last side of `41 = 42`."""
    if not is_equation(value):
        return False
    return any(
        not link.free_symbols and not same(link.lhs, link.rhs) for link in value.atoms(sympy.Eq)
    )


def same(candidate: Any, truth: Any) -> bool:
    if isinstance(truth, sympy.Symbol) and isinstance(candidate, sympy.Expr):
        candidate = sympy.simplify(candidate)  # against a lone symbol, math-verify does not
    if not verify(truth, candidate, timeout_seconds=None, raise_on_error=True):
        return False
    if not all(getattr(side, "is_number", False) for side in (candidate, truth)):
        return True
    # math-verify rounds to a fixed decimal place, which makes all small numbers equal.
    ours, theirs = candidate.doit(), truth.doit()
    if ours == theirs or abs((ours - theirs).evalf()) <= 1e-5 * abs(theirs.evalf()):
        return True
    return sympy.simplify(ours - theirs) == 0


def verdict(candidate_latex: str | None, truth_latex: str) -> str:
    truth = read(truth_latex)
    if truth is None:
        return "unreadable truth"
    candidate = None if candidate_latex is None else read(candidate_latex)
    if candidate is None:
        return "different"
    try:
        if is_huge(candidate) or is_huge(truth):
            equal = candidate == truth
        elif is_false_equation(candidate):
            equal = False
        else:
            # "What percentage?" has the truth 12.5 as often as 0.125, and 12.5% answers both.
            bare = get_pct_val(candidate, candidate), get_pct_val(truth, truth)
            equal = same(candidate, truth) or (bare != (candidate, truth) and same(*bare))
    except ImportError:
        raise
    except Exception:  # such as a matrix against a number, or 0/0
        equal = False
    return "equal" if equal else "different"


def self_test() -> None:
    """A library that cannot read some form would look like a model that is wrong in it."""
    for candidate, truth, expected in SELF_TEST:
        if (found := verdict(candidate, truth)) != expected:
            sys.exit(
                f"math-verify failed its self-test: {candidate} against {truth} should be "
                f"'{expected}' and is '{found}'. To install the tested versions: pip install "
                "math-verify==0.9.0 antlr4-python3-runtime==4.13.2"
            )


def serve(longest_wait: float) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    sympy_parser.parse_expr = literal
    # The converter asks each atom for this token before it looks for a percentage, and the
    # grammar that the library generated for ANTLR 4.9.3, Colab's version, has no such method.
    if not hasattr(PSParser.AtomContext, "FUNC_GAMMA"):
        PSParser.AtomContext.FUNC_GAMMA = lambda self: None
    self_test()
    print(os.getpid(), file=replies, flush=True)
    for line in sys.stdin:
        # Ends this process if its parent is no longer there to do so. It needs no signal or GIL.
        faulthandler.dump_traceback_later(2 * longest_wait, exit=True)
        print(verdict(*json.loads(line)), file=replies, flush=True)
        faulthandler.cancel_dump_traceback_later()
