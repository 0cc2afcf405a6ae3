"""What `audit` and `triage` report. The words for each kind of finding are kept in Markdown."""

import json
import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

WIDTH = 100
_SHORT_LIST = re.compile(r"(\w+ = )*\[[^a-zA-Z=;]{1,60}\]")
"""Kept on one line."""

Row = tuple[str, str]
"""A label and its text."""


@dataclass(frozen=True)
class Finding:
    id: str
    title: str
    why: str
    lesson: str
    fix: str = ""
    evidence: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    """From `audit`: arguments that show it, as nested lists."""
    actual: Any = None
    expected: Any = None
    steps: tuple[int, int] | None = None
    """From `triage`: the first and last step."""

    @property
    def headline(self) -> str:
        first, last = self.steps or (None, None)
        where = f"step {first}" if first == last else f"steps {first} to {last}"
        return f"{self.title}, {where}" if self.steps else self.title

    @property
    def rows(self) -> list[Row]:
        names: dict[str, list[str]] = {}
        for name, value in self.input.items():
            names.setdefault(short(value), []).append(name)
        given = "; ".join(" = ".join([*equal, value]) for value, equal in names.items())
        advice = f"{self.fix} Lesson {self.lesson}.".strip()
        rows = [("input", given), ("seen", self.evidence), ("why", self.why)]
        return [row for row in (*rows, ("fix" if self.fix else "read", advice)) if row[1]]

    def __str__(self) -> str:
        return f"{self.headline}\n{rows_text(self.rows)}"


def describe(catalogue: Path, id: str, fix: str = "Fix", **facts: Any) -> Finding:
    """The finding of the section `## id: title`. `fix` is the label of the advice to take."""
    entry = entries(catalogue)[id]
    advice = entry.get(fix, entry.get("Fix", ""))
    return Finding(id, entry["Title"], entry["Why"], entry["Lesson"], advice, **facts)


@cache
def entries(catalogue: Path) -> dict[str, dict[str, str]]:
    _, *pieces = re.split(r"(?m)^## (\w+): (.+)$", catalogue.read_text(encoding="utf-8"))
    found = {}
    for id, title, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        items = (" ".join(item.split()).split(": ", 1) for item in body.split("\n- ")[1:])
        found[id] = {"Title": title, **dict(items)}
    return found


def short(value: Any) -> str:
    """A number to four digits, or nested lists of them."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(short, value))}]"
    if isinstance(value, float):
        return f"{value + 0.0:.{4 if abs(value) < 1000 else 7}g}"
    return str(value)


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count > 1)}"


def rows_text(rows: Iterable[Row]) -> str:
    rows = list(rows)
    margin = max((len(label) for label, _ in rows), default=0) + 4
    return "\n".join(
        textwrap.fill(
            _SHORT_LIST.sub(lambda match: match[0].replace(" ", "\0"), text),
            WIDTH,
            initial_indent=f"  {label}".ljust(margin),
            subsequent_indent=" " * margin,
            break_on_hyphens=False,
            break_long_words=False,
        ).replace("\0", " ")
        for label, text in rows
    )


def report_text(
    headline: str, rows: list[Row], findings: Iterable[tuple[str, Finding]], notes: list[str]
) -> str:
    """The facts, and under them each finding with its kind."""
    facts = rows_text([*rows, *(("note", note) for note in notes)])
    found = "\n".join(f"{kind}: {finding}" for kind, finding in findings)
    return f"{headline}\n{facts}\n\n{found}".rstrip()


def as_json(report: dict[str, Any]) -> str:
    """Strict JSON: NaN and the infinities become the strings "nan", "inf" and "-inf"."""

    def plain(value: Any) -> Any:
        if isinstance(value, Finding):
            return plain(asdict(value))
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(report), indent=2, allow_nan=False)
