"""From a cell to an answer that the maths verifier can read."""

import re
from decimal import Decimal
from typing import Any

from grpo_helpers.datasets.records import BadFile
from grpo_helpers.verifiers import math_equal
from grpo_helpers.verifiers.notation import boxes

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}([ T][\d:]+)?|\d\d?[-. ]+{_MONTH}([-. ]+\d{{2,4}})?"
    rf"|{_MONTH}-\d{{2,4}}"
)
_PLACEHOLDER = re.compile(
    r"(?i)|n/a|n\.a\.|<?na>?|nan|null|none|tbd|todo|[-–—?]+|#[a-z/0]+[!?]?|#+"
)


def is_missing(value: Any) -> bool:
    """Empty, or what people, pandas and spreadsheets write where there is no value."""
    return bool(_PLACEHOLDER.fullmatch(str(value).strip()))


def as_text(value: Any) -> str:
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return format(Decimal(str(value)), "f")
    return re.sub(r'^="(.*)"$|^\'', r"\1", str(value).strip())  # how spreadsheets keep text


def maths_answer(value: Any, decimal: str | None, delimiter: str) -> str:
    """`delimiter` is that of the table, and empty for JSON and Parquet."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, bool | list | dict):
        raise BadFile(f"the answer {value!r:.60} is neither a number nor text.")
    if not isinstance(value, str):
        return as_text(value)
    # GSM8K puts the answer after ####, and MATH in the solution's last box.
    answer = as_text(value.rpartition("####")[2])
    if boxed := (boxes(answer) or [[]])[0]:
        answer = boxed[-1]
    elif _DATE.fullmatch(answer):
        raise BadFile(
            f"the answer {answer!r} looks like a date. A spreadsheet does that to fractions: "
            "format the column as text, or put arithmetic in brackets."
        )
    else:
        answer = _with_decimal_point(answer, decimal, delimiter)
    math_equal(None, answer)
    return answer


def _with_decimal_point(answer: str, decimal: str | None, delimiter: str) -> str:
    """A bare number, without its thousands marks. Anything else is left to the verifier."""
    joined = re.sub(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}(?!\d))", "", answer)
    number = re.fullmatch(r"([-+−]?)([\d.,]*\d)([eE][-+]?\d\d?)?", joined)
    if not number:
        return answer
    sign, digits, exponent = number.groups("")
    readings = {"point": answer}  # where the mark is a point, other commas part a list
    plain = {}
    for name, mark, group in ("point", ".", ","), ("comma", ",", "."):
        if re.fullmatch(rf"(\d*|[1-9]\d?\d?([{group}]\d{{3}})+)([{mark}]\d+)?", digits):
            bare = digits.replace(group, "").replace(mark, ".")
            plain[name] = format(Decimal(sign.replace("−", "-") + bare + exponent), "f")
    readings |= plain
    if decimal in readings:
        return readings[decimal]
    # JSON's mark is a point, and so is that of most tables with commas between their cells.
    if not plain or (
        decimal is None and (not delimiter or (delimiter == "," and "point" in plain))
    ):
        return readings["point"]
    if decimal:
        raise BadFile(f"the answer {answer!r} has a decimal point. Give --decimal point.")
    if delimiter != "," and len({*plain.values()}) == 1:
        return next(iter(plain.values()))
    raise BadFile(
        f"the answer {answer!r} depends on the decimal mark. Say which with --decimal point "
        "or --decimal comma. With a point, 2,1 is a list of two numbers."
    )
