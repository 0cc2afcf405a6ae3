"""Decide which of a student's cells is their answer to an exercise."""

import ast

from nbformat import NotebookNode

from grpo_helpers.classroom.findings import Findings
from grpo_helpers.classroom.repair.code import bound, statements
from grpo_helpers.classroom.repair.matching import OWN, is_own, is_test, name_of, squeezed


def place_answer(
    cells: list[NotebookNode], slot: NotebookNode, meant: NotebookNode | None, findings: Findings
) -> None:
    """Give the answer cell's labels to the student's cell that holds the answer.

    `slot` is the released stub, which stays if there is no answer. `meant` is what the student
    typed in its place.
    """
    name = name_of(slot)
    holders = [
        cell
        for cell in cells
        if is_own(cell) and cell.cell_type == "code" and _versions(cell.source, name)
    ]
    if len({version for cell in holders for version in _versions(cell.source, name)}) > 1:
        findings.concerns.append(
            f"two differing answers to {name}; graded the one in force at its tests"
        )
    at = {id(cell): i for i, cell in enumerate(cells)}
    tests = [c for c in cells if is_test(c) and name in _uses(c.source)]
    before = [cell for cell in holders if tests and at[id(cell)] < at[id(tests[0])]]
    chosen = (before or holders)[-1] if holders else meant
    if chosen is None or (not holders and not _attempted(chosen.source)):
        findings.unanswered.append(name)
    elif "nbgrader" in chosen.metadata:
        slot.source = f"# {name} is defined in the cell for {name_of(chosen)}."
    else:
        chosen.metadata.update(slot.metadata)
        chosen.metadata.tags, chosen.id = [OWN], slot.id
        del cells[at[id(slot)]]
        if not holders and statements(chosen.source) and name in bound(slot.source):
            findings.concerns.append(f"the cell for {name} does not define that name")


def _uses(source: str) -> set[str]:
    return {name for statement in statements(source) for name in statement.uses}


def _attempted(source: str) -> bool:
    """Whether a cell holds more than comments and imports."""
    code = [line for line in source.splitlines() if line.strip() and line.strip()[0] != "#"]
    parsed = statements(source)
    return any(not s.is_import for s in parsed) if parsed else bool(code)


def _versions(source: str, name: str) -> list[str]:
    """Each definition of `name` in a cell, without comments or docstring."""
    parsed = statements(source)
    if not parsed:
        return [squeezed(source)] if name in bound(source) else []
    return [
        f"{ast.unparse(s.node.args)}{s.body}" if isinstance(s.node, ast.FunctionDef) else s.text
        for s in parsed
        if s.answers(name)
    ]
