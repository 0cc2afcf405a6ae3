"""What differs between the notebooks for working alone and those for a class."""

import re
from collections.abc import Collection

from nbformat import NotebookNode, v4

from grpo_helpers.lessons import is_written
from grpo_helpers.startup import DEMO_MARK

NOTEBOOK_LINK = re.compile(r"\[([^\]]+)\]\((\d\d_\w+)\.ipynb\)")


def add_model_answer_cells(notebook: NotebookNode, lesson: str) -> None:
    """After each written answer, a cell that shows the model answer. The text is not in it."""
    places = [index for index, cell in enumerate(notebook.cells) if is_written(cell)]
    for number, index in reversed(list(enumerate(places, 1))):
        call = f"model_answer(lesson={int(lesson[:2])}, question={number})"
        source = f"{DEMO_MARK}\nfrom grpo_helpers import model_answer\n\n{call}"
        notebook.cells.insert(index + 1, v4.new_code_cell(source, id=f"model-answer-{number}"))


def mark_for_class(notebook: NotebookNode) -> None:
    """Make the set-up cell withhold solutions and model answers."""
    for cell in notebook.cells:
        if cell.id == "setup" and "in_class=" not in cell.source:
            cell.source = re.sub(r"(?m)^(set_up\(.+)\)$", r"\1, in_class=True)", cell.source)


def unlink_others(notebook: NotebookNode, lessons: Collection[str]) -> None:
    """Turn links to notebooks that are not among `lessons` into plain text."""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = NOTEBOOK_LINK.sub(lambda m: m[0 if m[2] in lessons else 1], cell.source)
