"""The progress table of the course, and the list of what is open in one lesson."""

from collections.abc import Mapping
from pathlib import Path

from grpo_helpers import exercises
from grpo_helpers.checking.store import Store
from grpo_helpers.standing import State, read_standing
from grpo_helpers.views.feedback import BOX, paragraphs
from grpo_helpers.views.style import BLUE, GREEN

_CELL = '<td style="text-align:left;padding:2px 10px">{}</td>'


def course_progress(store: Store, folder: Path) -> tuple[str, str]:
    """As text and as HTML: the total, what comes next, and a row for each lesson.

    Only notebooks in `folder` are linked. On Colab, or in a class, some are not there.
    """
    standing, titles = read_standing(store), exercises.titles()

    def link(lesson: str, exercise: str = "") -> str:
        label, file = exercise or titles[lesson], f"{lesson}.ipynb"
        address = file + _anchor(exercise) if exercise else file
        return f'<a href="{address}">{label}</a>' if (folder / file).exists() else label

    every = {name: state for states in standing.lessons.values() for name, state in states.items()}
    text = f"{_count(every)} exercises passed."
    html = f"<b>{text}</b>"
    if standing.current:
        text += f" You left off in {titles[standing.current]}."
        html += f" You left off in {link(standing.current)}."
    if standing.upcoming:
        lesson, name = standing.upcoming
        text += f"\nNext: {name}, in {titles[lesson]}."
        html += f"<br><b>Next:</b> {link(lesson, name)}, in {titles[lesson]}."

    lines, rows = [text, ""], ""
    for lesson, states in standing.lessons.items():
        lines.append(f"{_count(states):>7}  {titles[lesson]}")
        if lesson == (standing.current or next(iter(titles))):
            lines += [f"{'':12}{name:25} {state.value}" for name, state in states.items()]
        dots = "".join("○" if state.is_open else "●" for state in states.values())
        begun = any(state is not State.NOT_STARTED for state in states.values())
        left = ", ".join(link(lesson, n) for n, state in states.items() if state.is_open and begun)
        cells = link(lesson), dots, _count(states).replace(" ", "&nbsp;"), left and f"Open: {left}"
        rows += f"<tr>{''.join(map(_CELL.format, cells))}</tr>"
    notices = [f"Your work is kept in {store.home}"] * bool(store.home) + store.notices
    html = f'<div style="{BOX.format(BLUE)}">{html}</div><table>{rows}</table>{paragraphs(notices)}'
    return "\n".join([*lines, "", *notices]), html


def lesson_progress(store: Store, lesson: str) -> tuple[str, str]:
    """As text and as HTML: each exercise that has not passed, with a link up to it."""
    states = read_standing(store).lessons[lesson]
    left = {name: state for name, state in states.items() if state is not State.PASSED}
    is_open = any(state.is_open for state in left.values())
    headline = f"{_count(states)} exercises passed." + " Still open:" * is_open
    lines = [f"  {name}: {state.value}" for name, state in left.items()]
    items = [f'<div><a href="{_anchor(n)}">{n}</a>: {s.value}</div>' for n, s in left.items()]
    body = f"<b>{headline}</b>{''.join(items)}{paragraphs(store.notices)}"
    html = f'<div style="{BOX.format(BLUE if is_open else GREEN)}">{body}</div>'
    return "\n".join([headline, *lines, *store.notices]), html


def _count(states: Mapping[str, State]) -> str:
    """An answer that fails now still counts, since the one that passed is saved."""
    passed = sum(state in (State.PASSED, State.BROKEN) for state in states.values())
    return f"{passed} of {len(states)}"


def _anchor(exercise: str) -> str:
    """JupyterLab's address for the cell that holds an exercise's statement."""
    return f"#cell-id={exercise}-statement"
