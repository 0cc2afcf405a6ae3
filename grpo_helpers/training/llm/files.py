"""Reading your own prompts and answers from the text of a CSV, JSONL or JSON file."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from grpo_helpers.text.tables import BadTable, Table, read_table
from grpo_helpers.training.llm.problems import Problem
from grpo_helpers.verifiers import UnreadableTruth, math_equal

PROMPT_NAMES = ("prompt", "question", "problem")
ANSWER_NAMES = ("answer", "solution")
Record = tuple[int, Any, Any]  # the line, the prompt, the answer

_COMMENT = r"(?:#|//).*"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"(?i)\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}( [\d:]+)?|\d\d?[-. ]+({_MONTH})")


class BadFile(ValueError):
    """The file cannot be read safely. The message names the line and the repair."""


@dataclass(frozen=True)
class Layout:
    """What to say when a file does not explain itself."""

    prompt_column: str | None = None
    answer_column: str | None = None
    decimal: str | None = None
    """The decimal mark of the answers: "point" or "comma"."""

    def columns(self, names: list[str]) -> tuple[int, int] | None:
        """Where the prompt and the answer are among `names`."""
        names = [name.strip().casefold() for name in names]
        places = []
        for given, usual in (self.prompt_column, PROMPT_NAMES), (self.answer_column, ANSWER_NAMES):
            wanted = [given.strip().casefold()] if given else usual
            places.append(next((names.index(name) for name in wanted if name in names), -1))
        if min(places) < 0:
            return None
        for place in places:
            if names.count(names[place]) > 1:
                raise BadFile(f"Two columns are named {names[place]!r}. Rename one of them.")
        return places[0], places[1]

    def wanted(self) -> str:
        return (
            f"{self.prompt_column or 'prompt'!r} and {self.answer_column or 'answer'!r}. "
            "For other names, use --prompt-column and --answer-column."
        )


def parse_problems(text: str, layout: Layout | None = None) -> list[Problem]:
    """Every problem in `text`, each prompt once. Every answer is one that the verifier can read."""
    layout, text = layout or Layout(), re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "")
    if "\0" in text:
        raise BadFile("This is not a text file. From a spreadsheet, save it as CSV UTF-8.")
    text = re.sub(r"(?s)\A\s*?```\w*(\n.*)```\s*\Z", r"\1", text)  # as pasted from a chat
    if re.match(rf'(\s|{_COMMENT}\n)*(\{{|\[\s*[\[{{\]"])', text):
        records, delimiter = _json_records(text, layout), ","
    else:
        table = _table(text, layout)
        records, delimiter = _table_records(table, layout), table.delimiter
    found: dict[str, tuple[int, str]] = {}
    for line, question, truth in records:
        try:
            prompt, answer = _prompt(question), _answer(truth, layout.decimal, delimiter)
        except (BadFile, UnreadableTruth) as error:
            raise BadFile(f"Line {line}: {error}") from None
        first, earlier = found.setdefault(prompt, (line, answer))
        if answer != earlier and not math_equal(answer, earlier):
            raise BadFile(
                f"Lines {first} and {line} have the same prompt, with the answers {earlier!r} and "
                f"{answer!r}. Keep the right one."
            )
    if not found:
        raise BadFile("The file holds no prompts.")
    return [Problem(prompt, answer) for prompt, (_, answer) in found.items()]


def _json_records(text: str, layout: Layout) -> Iterator[Record]:
    """Objects one after another, on one line each or on several, or in an array."""
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
    between = re.compile(rf"(?:[\s,\[\]\x1a]|{_COMMENT})*")
    line, position = 1, 0
    while (gap := between.match(text, position)) and (start := gap.end()) < len(text):
        line += text.count("\n", position, start)
        try:
            record, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadFile(f"Line {error.lineno} is not valid JSON: {error.msg}.") from None
        places = layout.columns(list(record)) if isinstance(record, Mapping) else None
        if places is None:
            raise BadFile(f"Line {line} is not an object with the keys {layout.wanted()}")
        values = list(record.values())
        yield line, values[places[0]], values[places[1]]
        line += text.count("\n", start, position)


def _table(text: str, layout: Layout) -> Table:
    if not text.strip():
        raise BadFile("The file is empty.")
    try:
        return read_table(text, lambda cells: layout.columns(cells) is not None)
    except BadTable as error:
        raise BadFile(str(error)) from None


def _table_records(table: Table, layout: Layout) -> Iterator[Record]:
    places = layout.columns(table.header)
    if places is None:
        raise BadFile(f"Found no header row with the columns {layout.wanted()}")
    width = max(place + 1 for place, name in enumerate(table.header) if name.strip())
    for line, row in table.rows:
        if any(cell.strip() for cell in row[width:]):
            raise BadFile(
                f"Line {line} has more cells than the header. Put a cell that holds "
                f"{table.delimiter!r} in double quotes."
            )
        row = row + [""] * width
        yield line, row[places[0]], row[places[1]]


def _prompt(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0].get("content")  # a chat of one turn, as in TRL's data sets
    if isinstance(value, list | Mapping):
        raise BadFile("the prompt must be text or one chat message. Use --system for the rest.")
    # A no-break space looks like a space, and is another token.
    prompt = ("" if value is None else str(value)).replace("\u00a0", " ").replace("\0", "").strip()
    if not prompt:
        raise BadFile("the prompt is empty.")
    return prompt


def _answer(value: Any, decimal: str | None, delimiter: str) -> str:
    if isinstance(value, bool | list | Mapping):
        raise BadFile(f"the answer {value!r} is neither a number nor text.")
    if isinstance(value, int | Decimal):
        return format(Decimal(value), "f")
    # GSM8K and its like put the working first, and the answer after ####.
    answer = ("" if value is None else str(value)).rpartition("####")[2].strip()
    answer = re.sub(r'^="(.*)"$|^\'', r"\1", answer)  # how spreadsheets keep a cell as text
    if not answer:
        raise BadFile("the answer is empty.")
    if _DATE.fullmatch(answer):
        raise BadFile(
            f"the answer {answer!r} looks like a date. A spreadsheet does that to fractions: "
            "format the column as text, or put arithmetic in brackets."
        )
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
    readings = {}
    for name, mark, group in ("point", ".", ","), ("comma", ",", "."):
        if re.fullmatch(rf"(\d*|[1-9]\d?\d?([{group}]\d{{3}})+)([{mark}]\d+)?", digits):
            plain = digits.replace(group, "").replace(mark, ".")
            readings[name] = format(Decimal(sign.replace("−", "-") + plain + exponent), "f")
    # Where commas separate the cells, the decimal mark is a point. Elsewhere it may be either.
    if decimal is None and delimiter == ",":
        decimal = "point"
    elif decimal is None and len({*readings.values()}) == 1:
        decimal = next(iter(readings))
    if decimal not in readings:
        raise BadFile(
            f"the answer {answer!r} depends on the decimal mark. Say which with --decimal point "
            "or --decimal comma; put a list of numbers in brackets."
        )
    return readings[decimal]
