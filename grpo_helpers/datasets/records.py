"""From a CSV, JSON, JSONL or Parquet file to its rows, as they stand."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from grpo_helpers.text.decoding import decode
from grpo_helpers.text.tables import BadTable, read_table

_COMMENT = r"(?:#|//).*"
# JSON reads these as a control character and some letters.
_LATEX = re.compile(
    r"\\(?:[bf][a-z]{2,}|(?:t(?:ext\w*|imes|heta|frac|riangle|ilde|anh?|au|o)|r(?:ight\w*|ho|angle"
    r"|floor|ceil)|n(?:eq|abla|otin|ot|eg))\b|n[eu] (?=[^\\$\"]*\$))"
)
_DOUBLE_IT = "In JSON, write each backslash of LaTeX twice."


class BadFile(ValueError):
    """The file cannot be read safely. The message names the line and the repair."""


class Records(NamedTuple):
    rows: Iterator[tuple[int, dict[str, Any]]]
    """Each with the number of its line."""
    delimiter: str = ""
    """Of a table, whose cells are all text."""
    unit: str = "Line"


def read_records(
    content: bytes, merit: Callable[[list[str]], int], encoding: str | None
) -> Records:
    """`merit` says how much a table's row looks like its header."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error):
            raise BadFile("This gzip file is damaged or cut short. Download it again.") from None
    if content.startswith(b"PAR1"):
        return Records(enumerate(_parquet(content), 1), unit="Row")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadFile("This is a workbook or an archive. From a spreadsheet, save it as CSV UTF-8.")
    return text_records(decode(content, encoding), merit)


def text_records(text: str, merit: Callable[[list[str]], int]) -> Records:
    text = re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "")
    text = re.sub(r"(?s)\A\s*?```\w*(\n.*)```\s*\Z", r"\1", text)  # as pasted from a chat
    if not text.strip():
        raise BadFile("The file is empty.")
    if text.startswith("version https://git-lfs"):
        raise BadFile("This is a Git LFS pointer, and not the data. Run `git lfs pull`.")
    if re.match(rf'(\s|{_COMMENT}\n)*(\{{|\[\s*[\[{{\]"])', text):
        return Records(_json(text))
    try:
        table = read_table(text, merit)
    except BadTable as error:
        raise BadFile(str(error)) from None
    return Records(_table(table.header, table.rows, table.delimiter), table.delimiter)


def _parquet(content: bytes) -> list[dict[str, Any]]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise BadFile("Reading Parquet needs pyarrow. Run: pip install pyarrow") from None
    try:
        return parquet.ParquetFile(io.BytesIO(content)).read(use_threads=False).to_pylist()
    except (ArrowException, OSError):
        raise BadFile("This Parquet file is damaged or cut short. Download it again.") from None


def _json(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects one after another, on one line each or on several, or in an array."""
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
    between = re.compile(rf"(?:[\s,\[\]\x1a]|{_COMMENT})*")
    line, position = 1, 0
    while (gap := between.match(text, position)) and (start := gap.end()) < len(text):
        line += text.count("\n", position, start)
        try:
            record, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            remedy = f" {_DOUBLE_IT}" * ("escape" in error.msg)
            raise BadFile(f"Line {error.lineno} is not valid JSON: {error.msg}.{remedy}") from None
        if not isinstance(record, dict):
            raise BadFile(f'Line {line} is not an object, such as {{"prompt": …, "answer": …}}.')
        # A record with a doubled backslash was written by a program, or by someone who knows.
        if "\\\\" not in text[start:position] and (lone := _LATEX.search(text, start, position)):
            line += text.count("\n", start, lone.start())
            raise BadFile(f"Line {line}: {lone[0].strip()} has a single backslash. {_DOUBLE_IT}")
        yield line, {name.strip(): value for name, value in record.items()}
        line += text.count("\n", start, position)


def _table(
    header: list[str], rows: list[tuple[int, list[str]]], delimiter: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    if not header and rows:  # the first row is then refused, for having no prompt
        header, rows = rows[0][1], rows[:1]
    names = [name.strip() for name in header]
    width = max((place + 1 for place, name in enumerate(names) if name), default=0)
    for line, row in rows:
        if any(cell.strip() for cell in row[width:]):
            raise BadFile(
                f"Line {line} has more cells than the header. Put a cell that holds "
                f"{delimiter!r} in double quotes."
            )
        record: dict[str, Any] = {}
        for name, cell in zip(names, row + [""] * len(names), strict=False):
            if name:  # a repeated name gets a space more, so that neither cell is lost
                record[name + " " * sum(key.strip() == name for key in record)] = cell.strip()
        yield line, record
