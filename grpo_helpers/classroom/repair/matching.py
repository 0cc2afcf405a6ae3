"""Say which released cell each submitted cell stands for."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution

from grpo_helpers.classroom.repair.code import bound
from grpo_helpers.classroom.submitted import Cell
from grpo_helpers.lessons import is_written as is_written

OWN = "student"
"""The tag of a cell that the student wrote."""
WRITTEN_STUB = "YOUR ANSWER HERE"


def name_of(cell: NotebookNode) -> str:
    return cell.metadata.get("nbgrader", {}).get("grade_id") or cell.id


def is_own(cell: NotebookNode) -> bool:
    return OWN in cell.metadata.get("tags", ())


def is_answer(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and is_solution(cell)


def is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and is_grade(cell) and not is_solution(cell)


def squeezed(text: str) -> str:
    return "".join(text.split())


def match(submitted: Sequence[Cell], released: Sequence[NotebookNode]) -> list[int | None]:
    """For each submitted cell, the index of its released cell, or None for the student's own.

    A cell is known by its grade_id or id, else by its text, else by the function it defines.
    """
    by_label = {label: i for i, c in enumerate(released) for label in (c.id, name_of(c))}
    by_text: dict[str, list[int]] = {}
    for i, original in enumerate(released):
        by_text.setdefault(squeezed(original.source), []).append(i)
    answers = {name_of(cell): i for i, cell in enumerate(released) if is_answer(cell)}

    found: list[int | None] = []
    last = -1
    for cell in submitted:
        place = next((by_label[label] for label in cell.labels if label in by_label), None)
        if place is None and (same := by_text.get(squeezed(cell.source))):
            # Several released cells read alike: take the next of them.
            place = next((i for i in same if i > last), same[-1])
        if place is None and cell.kind == "code":
            place = min((answers[n] for n in bound(cell.source) if n in answers), default=None)
        if place is None:
            place = _lookalike(cell, released, last)
        found.append(place)
        last = last if place is None else place
    return found


def _lookalike(cell: Cell, released: Sequence[NotebookNode], last: int) -> int | None:
    """A provided cell that has lost its labels and was edited a little, as set-up often is."""
    words = cell.source.split()
    for i in range(last + 1, min(last + 4, len(released))):
        if released[i].cell_type == cell.kind and not is_solution(released[i]):
            matcher = SequenceMatcher(None, words, released[i].source.split(), autojunk=False)
            if matcher.real_quick_ratio() > 0.8 and matcher.ratio() > 0.8:
                return i
    return None
