"""The learner notebooks: where they are, and whether somebody has typed in one.

Only the standard library is used, because the wheel's build hook imports this module.
"""

import hashlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any

STAMP = "grpo_course"
"""The key in a notebook's metadata under which `grpo-course build` records what it wrote."""

START_PAGE = "00_start_here"
"""Built like a lesson, but never released to a class or graded."""

MODEL_ANSWERS = "model_answers.json"
"""Beside the notebooks in an ordinary wheel or sdist. A class's wheel does not have it."""

_PACKAGE = Path(__file__).resolve().parent


class LessonError(Exception):
    """A problem with the lessons' files. The message says what to do about it."""


def checkout() -> Path | None:
    """The repository that this package runs from, or None if it was installed from a wheel."""
    root = _PACKAGE.parent
    in_wheel = (_PACKAGE / "notebooks").is_dir()
    return root if not in_wheel and (root / "pyproject.toml").is_file() else None


def notebooks_in(folder: Path) -> list[Path]:
    """The notebooks in `folder` that are named like the course's, in order."""
    return sorted(p for p in folder.glob("*.ipynb") if re.fullmatch(r"\d\d_\w+", p.stem))


def lessons_in(folder: Path) -> list[Path]:
    """Those notebooks without the start page."""
    return [path for path in notebooks_in(folder) if path.stem != START_PAGE]


def learner_notebooks() -> list[Path]:
    """The learner notebooks in order, from the wheel or the checkout."""
    root = checkout()
    if root is None:
        return notebooks_in(_PACKAGE / "notebooks")
    # A learner may keep notebooks of their own beside the lessons.
    names = {path.name for path in notebooks_in(root / "solutions")}
    return [path for path in notebooks_in(root / "notebooks") if path.name in names or not names]


def is_written(cell: dict[str, Any]) -> bool:
    """Whether a cell is the answer to a written question."""
    tags = cell["metadata"].get("nbgrader", {})
    return cell["cell_type"] == "markdown" and bool(tags.get("solution"))


def model_answers() -> dict[str, list[str]]:
    """Each lesson's answers to its written questions, if this installation has them."""
    root = checkout()
    if sources := lessons_in(root / "solutions") if root else []:
        cells = {path.stem: json.loads(path.read_bytes())["cells"] for path in sources}
        return {n: ["".join(c["source"]) for c in cells[n] if is_written(c)] for n in cells}
    packed = (root or _PACKAGE) / "notebooks" / MODEL_ANSWERS
    return json.loads(packed.read_bytes()) if packed.exists() else {}


def cells_hash(notebook: dict[str, Any]) -> str:
    """A hash of what is typed in a notebook. Opening, running and saving it change nothing."""
    cells = [(cell["cell_type"], "".join(cell["source"]).rstrip()) for cell in notebook["cells"]]
    typed = json.dumps([cell for cell in cells if cell[1]])
    return hashlib.sha256(typed.encode()).hexdigest()[:16]


def untouched(content: bytes) -> dict[str, Any] | None:
    """The notebook in `content` if its cells are as built; None if edited or unreadable."""
    try:
        notebook = json.loads(content)
        return notebook if notebook["metadata"][STAMP]["cells"] == cells_hash(notebook) else None
    except (ValueError, KeyError, TypeError):
        return None


def clean_copy(path: Path) -> bytes:
    """A learner notebook with nobody's answers or outputs. An edited one is taken from git."""
    notebook = untouched(path.read_bytes()) or untouched(_committed(path))
    if notebook is None:
        raise LessonError(
            f"{path} has been edited, and git has no clean copy of it. Move it to another folder "
            "and run `grpo-course build` to make a fresh one."
        )
    notebook["metadata"].pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return (json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def copy_notebooks(folder: Path) -> dict[Path, bool]:
    """Put clean learner notebooks in `folder`. Maps each to False if one was there and is kept."""
    sources = learner_notebooks()
    if not sources:
        raise LessonError("This installation has no notebooks. Run `grpo-course build` first.")
    fresh = {s.name: clean_copy(s) for s in sources if not (folder / s.name).exists()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in fresh.items():
        with open(folder / name, "xb") as file:
            file.write(content)
    return {folder / source.name: source.name in fresh for source in sources}


def _committed(path: Path) -> bytes:
    git = ["git", "show", f"HEAD:./{path.name}"]
    try:
        return subprocess.run(git, cwd=path.parent, capture_output=True).stdout
    except OSError:
        return b""
