"""From the text of a CSV or tab-separated file to its header and rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50

Row = tuple[int, list[str]]
"""The line on which a row begins, and its cells."""


class BadTable(ValueError):
    """The message names the line and the repair."""


@dataclass(frozen=True)
class Table:
    delimiter: str
    header: list[str]
    """Empty if no line looked like one."""
    rows: list[Row]
    """Those under the header, without the empty ones and repeats of the header."""
    above: list[Row]
    """Titles above the header."""


def read_table(text: str, merit: Callable[[list[str]], int]) -> Table:
    """The header is the first early line with the highest `merit`, if that is above 0."""
    text = re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "").rstrip("\x1a")
    if "\0" in text:
        raise BadTable("This is not a text file. From a spreadsheet, save it as CSV UTF-8.")
    lines = re.sub(r'\A"?sep=."?(?=\s)', "", text).split("\n")
    early = {d: [_cells(line, d) for line in lines[:_LINES_ABOVE_HEADER]] for d in DELIMITERS}
    best, place, delimiter = 0, -1, max(DELIMITERS, key=lambda d: _regularity(early[d]))
    for index in range(len(early[delimiter])):
        for candidate in (delimiter, *DELIMITERS):
            if (score := merit(early[candidate][index])) > best:
                best, place, delimiter = score, index, candidate
    header = early[delimiter][place] if best else []
    above = [(n, cells) for n, cells in enumerate(early[delimiter][: max(place, 0)], 1)]
    rows = [row for row in _rows(lines[place + 1 :], delimiter, place + 1) if row[1] != header]
    return Table(delimiter, header, _filled(rows), _filled(above))


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(cell.strip() for cell in row[1])]


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many lines split into the same number of cells, and that number."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _rows(lines: list[str], delimiter: str, skipped: int) -> Iterator[Row]:
    # Spaces after a line's last quote would count as a fault of quoting.
    stream = io.StringIO("\n".join(re.sub(r'" +$', '"', line) for line in lines))
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BadTable(f"Line {line} cannot be read ({error}). Check its double quotes.") from None


def as_text(value: str) -> str:
    """Keep a spreadsheet from taking text for a formula, even if it splits lines at `;` or tabs."""
    value = re.sub(r"[\x00-\x1f]", " ", value)
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", value)


def write_table(rows: list[list[str]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()
