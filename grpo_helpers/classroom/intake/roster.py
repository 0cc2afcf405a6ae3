"""Read a class list as spreadsheets and LMSs save it, and account for every row."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from grpo_helpers.classroom.intake.headings import IDENTIFIERS, fold, kind_of
from grpo_helpers.lessons import LessonError
from grpo_helpers.text.decoding import decode
from grpo_helpers.text.tables import Row, Table, read_table

_NOT_STUDENTS = ("pointspossible", "studenttest", "teststudent", "total", "totals")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_PARTICIPANT = re.compile(r"\D+?(\d+)")


@dataclass
class Person:
    """One row of a class list."""

    id: str
    name: str = ""
    surname: str = ""
    """The part of `name` that is the family name, where the list says."""
    ids: dict[str, str] = field(default_factory=dict)
    """By kind: a key of `IDENTIFIERS`, or a heading that the instructor named."""
    groups: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Roster:
    people: list[Person]
    column: str
    """The kind of identifier that is the id."""
    account: list[str]
    """Sentences on what was read, and on each row that is not a student with their own id."""


def read_class_table(path: Path, encoding: str | None = None, also: str = "") -> Table:
    """A CSV file whose header has known headings, or the heading `also`."""
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a workbook. Save it as CSV")

    def merit(cells: list[str]) -> int:
        known = sum(bool(kind_of(cell)) or fold(cell) == (fold(also) or None) for cell in cells)
        # A row of data may hold a heading's word, as in the role "Student".
        is_data = any(
            _ADDRESS.fullmatch(c.strip()) or re.fullmatch(r"\w*\d{2,}\w*", c.strip()) for c in cells
        )
        return 0 if is_data and known < 2 else known

    text = decode(content, encoding)
    table = read_table(text, merit)
    headings = {(i, cell) for i, cell in enumerate(table.header) if kind_of(cell)}
    if len(headings) == 1 and len(table.header) > 1:
        others = [cells for _, cells in table.above + table.rows]
        if any(headings <= set(enumerate(cells)) for cells in others):
            return read_table(text, lambda _: 0)
    return table


def read_roster(
    path: Path,
    column: str | None = None,
    folders: Collection[str] = (),
    encoding: str | None = None,
    usual: str = "",
) -> Roster:
    """The id is `column`, else the `usual` kind, else what names the `folders`, else a guess."""
    try:
        return _roster(read_class_table(path, encoding, column or ""), column, folders, usual)
    except ValueError as error:
        raise LessonError(f"The roster {path} cannot be used: {str(error).rstrip('.')}.") from error


def clean(value: str) -> str:
    """A cell without what a spreadsheet adds to it."""
    value = " ".join(re.sub("[\ufeff\u200b]", "", value).split())
    value = re.sub(r'^="(.*)"$', r"\1", value).removeprefix("'")
    return unicodedata.normalize("NFC", re.sub(r"^(\d+)[.,]0+$", r"\1", value))


def _roster(table: Table, column: str | None, folders: Collection[str], usual: str) -> Roster:
    header, rows, skipped = _students_rows(table, column, folders)
    if not rows:
        raise ValueError("it lists no students")
    columns = [[cells[i] for _, cells in rows] for i in range(len(rows[0][1]))]
    kinds = _kinds(header, columns)
    index = _id_column(header, kinds, columns, column, folders, usual)
    if index is not None and kinds[index] not in IDENTIFIERS and kinds[index] != "name":
        kinds[index] = fold(header[index]) if header else f"column {index + 1}"
    by = (
        "their names" if index is None else repr(header[index]) if header else f"column {index + 1}"
    )

    people: dict[str, tuple[int, Person]] = {}
    for line, cells in rows:
        person = _person(kinds, cells, index)
        if not person.id:
            person.id = next(iter(person.ids.values()), person.name)
            said = f"has no id, so it is known as {person.id!r}" if person.id else "names nobody"
            skipped.append(f"Line {line} {said}.")
        if not person.id:
            continue
        first, earlier = people.setdefault(person.id, (line, person))
        if (earlier.name, earlier.ids) != (person.name, person.ids):
            raise ValueError(
                f"lines {first} and {line} give the id {person.id!r} to two students. Correct "
                "one, or choose another column with --id-column"
            )
        if first != line:
            earlier.groups = sorted({*earlier.groups, *person.groups})
            skipped.append(f"Line {line} repeats line {first}, {person.id!r}, and counts once.")
    summary = f"Read {len(people)} student{'s' * (len(people) > 1)} from the roster, by {by}."
    kind = "name" if index is None else kinds[index]
    return Roster([person for _, person in people.values()], kind, [summary, *skipped])


def _students_rows(
    table: Table, column: str | None, folders: Collection[str]
) -> tuple[list[str], list[Row], list[str]]:
    """The header, the rows that are students, and a sentence for each other row with text in it."""
    header = [clean(cell) for cell in table.header]
    rows = [(line, [*map(clean, cells)]) for line, cells in table.rows if fold("".join(cells))]
    skipped = [(line, cells) for line, cells in table.above if fold("".join(cells))]
    if not header:
        width = max((len(cells) for _, cells in rows), default=0)
        while len(rows) > 1 and width > 1 and sum(map(bool, rows[0][1])) == 1 < len(rows[-1][1]):
            skipped.append(rows.pop(0))
        if rows and not (column or "").isdigit() and _is_unknown_header(rows, folders):
            header = rows.pop(0)[1]
    width = max([len(header), *(len(cells) for _, cells in rows if not header)])
    students = []
    for line, cells in rows:
        first = next(filter(None, cells))
        is_other = fold(first) in _NOT_STUDENTS or fold("".join(cells[:2])) in _NOT_STUDENTS
        if is_other or first.startswith("# ") or cells == header:
            skipped.append((line, cells))
        else:
            students.append((line, (cells + [""] * width)[:width]))
    said = [
        f"Line {line} is not read as a student: {', '.join(filter(None, cells))[:50]!r}."
        for line, cells in skipped
    ]
    return header, students, said


def _is_unknown_header(rows: list[Row], folders: Collection[str]) -> bool:
    """Whether the first row lacks the digits or addresses that the others have."""

    def is_data(cells: list[str]) -> bool:
        return any(cell in folders or re.search(r"[@\d]", cell) for cell in cells)

    first, *others = (cells for _, cells in rows)
    return not is_data(first) and len(first) > 1 and bool(others) and all(map(is_data, others))


def _kinds(header: list[str], columns: list[list[str]]) -> list[str]:
    """What each column holds, by its heading or else by its content."""
    kinds = [kind_of(heading) for heading in header] or [""] * len(columns)
    for index, values in enumerate(columns):
        filled = [value for value in values if value]
        if filled and all(map(_ADDRESS.fullmatch, filled)) and not kinds[index]:
            kinds[index] = "email"
    # Moodle's worksheet: "Participant 11", in any language, and then the full name.
    is_wide = header and len(columns) >= 6
    if is_wide and _are_participants(columns[0]) and kinds[0] in ("", "id", "participant"):
        kinds[:2] = "participant", kinds[1] or ("name" if "Status" not in header[1] else "")
    elif "participant" in kinds and not _are_participants(columns[kinds.index("participant")]):
        kinds[kinds.index("participant")] = "id"
    if "first" in kinds and "last" not in kinds and "name" in kinds:
        kinds[kinds.index("name")] = "last"
    folded = [fold(heading) for heading in header]
    if "id" in kinds and (
        {"sisloginid", "sisuserid"} & {*folded} or folded[:2] == ["student", "id"]
    ):
        kinds[kinds.index("id")] = "canvas"
    # Moodle's participants, in a language that we do not know: two names, and then identifiers.
    unnamed = "email" in kinds[2:] and not ({"name", "first", "last"} & {*kinds} or any(kinds[:2]))
    if header and unnamed and not re.search(r"\d", "".join(columns[0] + columns[1])):
        kinds[:2] = "first", "last"
    if not header:
        for index, values in enumerate(columns):
            is_text = not re.search(r"[@\d]", "".join(values))
            if not kinds[index] and len(columns) > 1 and is_text and len(set(values)) > 1:
                kinds[index] = "name"
    return kinds


def _are_participants(values: list[str]) -> bool:
    words = {re.sub(r"\d+$", "", value) for value in values}
    return len(words) == 1 and all(map(_PARTICIPANT.fullmatch, values))


def _id_column(
    header: list[str],
    kinds: list[str],
    columns: list[list[str]],
    column: str | None,
    folders: Collection[str],
    usual: str,
) -> int | None:
    """None if there are only first and last names."""
    if column is not None:
        names = [fold(heading) for heading in header]
        if fold(column) in names:
            return names.index(fold(column))
        if column.isdigit() and 1 <= int(column) <= len(columns):
            return int(column) - 1
        raise ValueError(f"it has no column {column!r}")
    ranks, wanted = [*IDENTIFIERS, "name"], set(folders)

    def merit(index: int) -> tuple[bool, ...] | tuple[object, ...]:
        kind, filled = kinds[index], [value for value in columns[index] if value]
        own = kind or (fold(header[index]) if header else f"column {index + 1}")
        mostly = 2 * len(filled) >= len(columns[index])
        rank = -ranks.index(kind) if kind in ranks else -len(ranks)
        if not header:  # Of columns that tell students apart, the first with digits.
            rank = 2 * (len(set(filled)) == len(filled)) + bool(re.search(r"\d", "".join(filled)))
        return own == usual and mostly, len(wanted.intersection(filled)), mostly, rank

    index = max(range(len(columns)), key=merit)
    if kinds[index] in ranks or any(merit(index)[:2]) or not header:
        return index
    if "last" in kinds:
        return None
    raise ValueError(
        f"none of {', '.join(header)} is known as an id. Name one with --id-column or, if that "
        "line is a student, give the column's number"
    )


def _person(kinds: list[str], cells: list[str], index: int | None) -> Person:
    values: dict[str, str] = {}
    for kind, cell in zip(kinds, cells, strict=True):
        values[kind] = (
            f"{values.get(kind, '')} {cell}".strip() if kind == "name" else values.get(kind) or cell
        )
    whole = values.get("name", "")
    surname, _, given = whole.partition(", ") if ", " in whole else ("", "", whole)
    if values.get("last"):
        surname, given = values["last"], values.get("first", "")
    name = f"{given} {surname}".strip()
    ids = {kind: value for kind, value in values.items() if value and kind not in _NOT_IDS}
    if number := _PARTICIPANT.fullmatch(ids.get("participant", "")):
        ids["participant"] = number[1]
    groups = [group.strip() for group in values.get("group", "").split(",") if group.strip()]
    return Person(name if index is None else cells[index], name, surname, ids, groups)


_NOT_IDS = ("", "name", "first", "last", "group")
