"""Two small lessons, and the means to hand them in as students do."""

import copy
import csv
import io
import os
import zipfile
from pathlib import Path

import nbformat
from click.testing import CliRunner
from filelock import FileLock
from nbformat import v4
from nbgrader.api import Gradebook

from grpo_helpers.classroom.build import learner_copy
from grpo_helpers.cli import main
from grpo_helpers.startup import DEMO_MARK

SOLUTIONS = Path(__file__).parents[2] / "solutions"
SMALL, PLAIN = "01_small", "02_plain"
SEED = 918273645
MODEL_ANSWER = "The group's mean is a baseline, so it changes the variance and not the direction."

CENTRE = """\
def group_advantages(rewards, eps=1e-8):
    centred = rewards - rewards.mean(axis=1, keepdims=True)
    return centred / (rewards.std(axis=1, keepdims=True) + eps)"""
SAMPLE_STD = CENTRE.replace(".std(", ".std(ddof=1, ")
DOUBLE = "def double(x):\n    return FACTOR * x"
"""In the small lesson, group_advantages is worth 2 + 3 points, double 1, and `why` 4."""


def _tagged(cell, name, points=None, solution=False):
    graded = points is not None
    cell.id = name
    cell.metadata.nbgrader = {
        "grade_id": name,
        "grade": graded,
        "solution": solution,
        "locked": not solution,
        "task": False,
        "schema_version": 3,
        **({"points": points} if graded else {}),
    }
    return cell


def _given(name, source, points=None):
    return _tagged(v4.new_code_cell(source), name, points)


def _answer(name, source):
    head, _, body = source.partition("\n")
    marked = f"{head}\n    ### BEGIN SOLUTION\n{body}\n    ### END SOLUTION"
    return _tagged(v4.new_code_cell(marked), name, solution=True)


def _lesson(title, *cells):
    setup = 'INSTALL_FROM = ""\nimport numpy as np\n\nfrom grpo_helpers import set_up\n\nset_up()'
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [v4.new_markdown_cell(title, id="title"), _given("setup", setup), *cells]
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def small_lesson():
    check = 'from grpo_helpers import check\n\ncheck("group_advantages", group_advantages{})'
    hidden = check.format(", hidden_seed=41")
    demo = f"{DEMO_MARK}\nimport math\nAXIS = 1\nshown = group_advantages(np.eye(2))\n1 / 0"
    return _lesson(
        "# 01 · A small lesson",
        _answer("group_advantages", CENTRE),
        _given("group_advantages-visible", check.format(""), 2),
        _given(
            "group_advantages-hidden",
            f"# Hidden.\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS",
            3,
        ),
        v4.new_code_cell(demo, id="demo"),
        _given("factor", "FACTOR = 2"),
        _answer("double", DOUBLE),
        _given("double-visible", "assert double(21) == 42", 1),
        v4.new_markdown_cell("Why subtract the mean of the group?", id="question"),
        _tagged(v4.new_markdown_cell(MODEL_ANSWER), "why", 4, solution=True),
        v4.new_markdown_cell("That is all.", id="end"),
    )


def plain_lesson():
    """Tests as an instructor might write them by hand, and cases that follow the student's id."""
    widget = "import ipywidgets\nwith ipywidgets.Output():\n    assert triple(2) == 6"
    cases = "import os\nCASE_SEED = 0\nCASE = f\"{os.environ['GRPO_COURSE_STUDENT']}:{CASE_SEED}\""
    hidden = "### BEGIN HIDDEN TESTS\nassert triple(70001) == 210003\n### END HIDDEN TESTS"
    return _lesson(
        "# 02 · A plain lesson",
        _answer("triple", "def triple(x):\n    return 3 * x"),
        _given("triple-value", "triple(1) == 3", 1),
        _given("triple-widget", widget, 2),
        _given("triple-hidden", hidden, 4),
        _given("cases", cases),
        _answer("my_case", "def my_case():\n    return CASE"),
        _given("my_case-visible", "assert my_case() == CASE", 8),
    )


def write_solutions(folder, **lessons):
    folder.mkdir(parents=True, exist_ok=True)
    for name, notebook in (lessons or {SMALL: small_lesson(), PLAIN: plain_lesson()}).items():
        nbformat.write(notebook, folder / f"{name}.ipynb")
    return folder


class Work:
    """A learner notebook that a student edits. Each edit returns it, for the next."""

    def __init__(self, source=None, name=SMALL):
        self.notebook = learner_copy(source or small_lesson(), name)

    def cell(self, name):
        return next(cell for cell in self.notebook.cells if cell.get("id") == name)

    def type(self, name, source):
        self.cell(name).source = source
        return self

    def append(self, name, source):
        return self.type(name, f"{self.cell(name).source}\n{source}")

    def add(self, source, after="setup", kind="code"):
        cell = v4.new_code_cell(source) if kind == "code" else v4.new_markdown_cell(source)
        return self._insert(cell, after)

    def duplicate(self, name, source=None):
        cell = copy.deepcopy(self.cell(name))
        cell.update(id=f"copy-{len(self.notebook.cells)}", source=source or cell.source)
        return self._insert(cell, name)

    def _insert(self, cell, after):
        self.notebook.cells.insert(self.notebook.cells.index(self.cell(after)) + 1, cell)
        return self

    def delete(self, *names):
        self.notebook.cells = [cell for cell in self.notebook.cells if cell.id not in names]
        return self

    def each(self, change):
        for cell in self.notebook.cells:
            change(cell)
        return self

    def stripped(self):
        """As some editors and converters save it: no metadata and no ids."""
        self.notebook.update(metadata={}, nbformat_minor=0)
        return self.each(lambda cell: (cell.update(metadata={}), cell.pop("id")))

    def from_colab(self):
        self.notebook.nbformat_minor = 0
        return self.each(lambda cell: cell.update(metadata={"id": cell.pop("id")}))

    def __bytes__(self):
        return nbformat.v4.writes(self.notebook).encode()


def solved(answer=CENTRE):
    return Work().type("group_advantages", answer).type("double", DOUBLE)


def _content(value):
    return value.encode() if isinstance(value, str) else bytes(value)


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_content(content))
    return folder


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, _content(content))
    return buffer.getvalue()


def once(tmp_path_factory, name, build):
    """A folder that `build` fills once, however many test workers ask for it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "built").exists():
            folder.mkdir()
            build(folder)
            (folder / "built").touch()
    return folder


def command(*arguments, code=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def grades(out, lesson=SMALL):
    with open(out / "grades.csv", encoding="utf-8", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file) if row["notebook"] == lesson}


def outcome(out, lesson=SMALL):
    return {student: (row["score"], row["status"]) for student, row in grades(out, lesson).items()}


def gradebook(out):
    return Gradebook(f"sqlite:///{out}/gradebook.db", "grpo")
