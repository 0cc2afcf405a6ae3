"""Know a lesson's notebook by its content."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from nbformat import NotebookNode

from grpo_helpers.classroom.repair.code import bound, statements
from grpo_helpers.classroom.repair.matching import WRITTEN_STUB, is_answer, is_written, name_of
from grpo_helpers.classroom.submitted import Cell

_TITLE = re.compile(r"# (\d\d) · ")


class Recogniser:
    """Counts the marks that only one lesson has: its title, cell ids and exercise names."""

    def __init__(self, lessons: Mapping[str, NotebookNode]) -> None:
        self.lessons = list(lessons)
        self._exercises = {
            lesson: {name_of(cell) for cell in notebook.cells if is_answer(cell)}
            for lesson, notebook in lessons.items()
        }
        self._written = {
            lesson: {name_of(cell) for cell in notebook.cells if is_written(cell)}
            for lesson, notebook in lessons.items()
        }
        marks = {
            lesson: {name_of(cell) for cell in notebook.cells if "nbgrader" in cell.metadata}
            | {_first_line(notebook.cells[0].source)}
            for lesson, notebook in lessons.items()
        }
        uses = Counter(mark for found in marks.values() for mark in found)
        self._marks = {
            lesson: {mark for mark in found if uses[mark] == 1 and mark not in ("setup", "")}
            for lesson, found in marks.items()
        }

    def lesson_of(self, cells: Sequence[Cell]) -> str | None:
        labels = {mark for c in cells for mark in (*c.labels[:1], _first_line(c.source))}
        titles = (_TITLE.match(cell.source) for cell in cells if cell.kind == "markdown")
        numbers = {title[1] for title in titles if title}
        if numbers and not any(lesson[:2] in numbers for lesson in self.lessons):
            return None  # a lesson that this course has not released
        # Functions decide last, since later lessons hold copies of earlier answers.
        functions = {name for c in cells for name in re.findall(r"def (\w+)\(", c.source)}
        return self._best(labels) or self._best(functions)

    def lesson_of_damaged(self, file_name: str, text: str) -> str | None:
        """The best guess for a file that cannot be parsed."""
        found = set(re.findall(r'"grade_id":\s*"([^"]+)"', text))
        found.update(re.findall(r'"(# \d\d [^"\\]*)', text) + re.findall(r"def (\w+)\(", text))
        return self._best(found) or next((n for n in self.lessons if n in file_name), None)

    def answered(self, lesson: str, cells: Sequence[Cell]) -> int:
        """How many of the lesson's exercises and written questions have more than their stub."""
        code = [cell.source for cell in cells if cell.kind == "code"]
        names = {
            name for text in code for s in statements(text) if not s.is_stub for name in s.binds
        }
        names |= {name for text in code if not statements(text) for name in bound(text)}
        names |= {
            c.labels[0] for c in cells if c.labels and c.source.strip() not in ("", WRITTEN_STUB)
        } & self._written[lesson]
        return len(names & (self._exercises[lesson] | self._written[lesson]))

    def _best(self, found: set[str]) -> str | None:
        scores = {lesson: len(marks & found) for lesson, marks in self._marks.items()}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else None


def _first_line(source: str) -> str:
    return source.strip().partition("\n")[0].strip()
