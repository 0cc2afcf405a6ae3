"""A lesson's graded cells, grouped as people think of them: by exercise and written question."""

from dataclasses import dataclass

from nbformat import NotebookNode
from nbgrader.utils import is_grade

from grpo_helpers.classroom.grading.marks import Marks
from grpo_helpers.classroom.repair.matching import is_answer, is_written, name_of


@dataclass(frozen=True)
class Item:
    name: str
    cells: list[NotebookNode]
    """Those that carry points."""

    @property
    def is_written(self) -> bool:
        return is_written(self.cells[0])

    @property
    def points(self) -> float:
        return sum(cell.metadata.nbgrader.points for cell in self.cells)

    def score(self, marks: Marks) -> float | None:
        """None until it is marked."""
        own = [marks.cells.get(name_of(cell)) for cell in self.cells]
        known = [mark for mark in own if mark and not mark.is_unmarked]
        return sum(mark.score for mark in known) if len(known) == len(own) else None


def items_of(notebook: NotebookNode) -> list[Item]:
    """A test cell counts for the exercise that it is named after, or else the one above it."""
    exercises = [name_of(cell) for cell in notebook.cells if is_answer(cell)]
    cells: dict[str, list[NotebookNode]] = {}
    above = None
    for cell in notebook.cells:
        name = name_of(cell)
        above = name if is_answer(cell) else above
        if is_grade(cell):
            named = name.partition("-")[0]
            item = name if is_written(cell) else named if named in exercises else above or name
            cells.setdefault(item, []).append(cell)
    return [Item(*pair) for pair in cells.items()]
