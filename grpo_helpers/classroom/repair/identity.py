"""Lesson 09 deals each student their own cases, by an id that they type into the notebook."""

import ast
from collections.abc import Iterable

from grpo_helpers.classroom.findings import Findings
from grpo_helpers.classroom.repair.code import statements
from grpo_helpers.classroom.submitted import Cell
from grpo_helpers.clinic.ids import canonical


def compare_ids(cells: Iterable[Cell], student: str, findings: Findings) -> None:
    """Say so if the student worked on other cases than those they are graded on."""
    typed = [
        str(statement.node.value.value)
        for cell in cells
        if cell.kind == "code"
        for statement in statements(cell.source)
        if "STUDENT_ID" in statement.binds
        and isinstance(statement.node, ast.Assign)
        and isinstance(statement.node.value, ast.Constant)
    ]
    claimed = next(filter(canonical, reversed(typed)), None)
    if claimed and canonical(claimed) != canonical(student):
        findings.concerns.append(
            f"worked on the cases of {claimed[:60]!r}, and was graded on those of {student!r}"
        )
    elif typed and not claimed:
        findings.if_points_lost.append(
            f"typed no id, so worked on other cases than those of {student!r}, which are graded"
        )
