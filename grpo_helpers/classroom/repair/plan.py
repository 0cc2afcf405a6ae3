"""Decide what of a rebuilt notebook runs, and in which order."""

from dataclasses import dataclass

from nbformat import NotebookNode

from grpo_helpers.classroom.repair.code import needs, statements, supplying
from grpo_helpers.classroom.repair.matching import is_answer, is_own, is_test, name_of
from grpo_helpers.classroom.repair.rebuild import ADDED
from grpo_helpers.startup import DEMO_MARK


@dataclass(frozen=True)
class Step:
    cell: NotebookNode
    whole: bool  # False for a demo cell, of which only `needed` runs
    needed: tuple[str, ...]  # its statements that an answer depends on
    later: tuple[str, ...] = ()  # what a test depends on, and a later cell defines or changes


def plan(notebook: NotebookNode) -> list[Step]:
    """The code cells from top to bottom.

    Students run cells in any order, so a test that fails may need something `later`.
    """
    cells = [c for c in notebook.cells if c.cell_type == "code" and c.source.strip()]
    exercises = {name_of(cell) for cell in cells if is_answer(cell)}
    code = {
        cell.id: [
            s
            for s in statements(cell.source)
            # A demo may fetch the reference under an exercise's name. That is not an answer.
            if is_own(cell) or is_answer(cell) or not s.binds & exercises
        ]
        for cell in cells
        if not is_test(cell)
    }
    running = [s for c in cells if _runs_whole(c) or is_own(c) for s in code.get(c.id, ())]
    # The lesson's demos supply only what nothing else does.
    supplied = {name for s in running for name in s.binds}
    everything = list(running)
    for cell in cells:
        if not _runs_whole(cell) and not is_own(cell):
            code[cell.id] = [s for s in code[cell.id] if not (s.binds | s.changes) & supplied]
            everything += code[cell.id]
    wanted = supplying(needs(exercises, everything), everything)

    steps: list[Step] = []
    for position, cell in enumerate(cells):
        if is_test(cell):
            tested = exercises & {name for s in statements(cell.source) for name in s.uses}
            above, below = (
                [s for c in part for s in code.get(c.id, ()) if s.text in wanted and not s.is_stub]
                for part in (cells[:position], cells[position:])
            )
            # Of two answers, the one in force at the tests is graded.
            in_force = tested & {name for s in above for name in s.binds}
            again = {s.text for s in above if s.is_import}
            changed = {n for s in below if s.text not in again for n in s.binds | s.changes}
            later = changed & needs(tested, everything) - in_force
            steps.append(Step(cell, True, (), tuple(sorted(later))))
        else:
            needed = tuple(s.text for s in code[cell.id] if s.text in wanted)
            steps.append(Step(cell, _runs_whole(cell), needed))
    return steps


def _runs_whole(cell: NotebookNode) -> bool:
    return is_test(cell) or cell.source.lstrip().partition("\n")[0].strip() not in (
        DEMO_MARK,
        ADDED,
    )
