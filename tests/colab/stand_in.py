"""`make colab`: the lessons, outside the checkout, on Colab's versions of the packages.

Each lesson gets what it would on Colab: a machine without the course, and an uploaded wheel.
This is a stand-in. It has neither Colab's page nor Drive nor a GPU.
"""

import shutil
from importlib.metadata import distributions

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from packaging.utils import canonicalize_name

from tests.notebooks import elsewhere
from tests.notebooks.running import ROOT, SOURCES, each_lesson, printed, run

COLAB = ROOT / ".venv-colab" / "bin" / "python"
REPORT = """
import IPython, grpo_helpers, ipykernel, ipywidgets, numpy
print(*(module.__version__ for module in (ipywidgets, IPython, ipykernel, numpy)))
print(grpo_helpers.__file__)
"""


def packages(python):
    found = distributions(path=[str(elsewhere.site_packages(python))])
    return {canonicalize_name(package.name) for package in found}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    checkout = elsewhere.fresh_checkout(tmp_path_factory.mktemp("checkout"))
    return elsewhere.build_wheel(checkout, tmp_path_factory.mktemp("dist"))


@pytest.fixture
def python(tmp_path):
    return elsewhere.python_without_course(tmp_path / "machine", base=COLAB)


@pytest.fixture
def content(tmp_path, wheel):
    """The folder that the notebook runs in, with the uploaded wheel."""
    (tmp_path / "content").mkdir()
    shutil.copy(wheel, tmp_path / "content")
    return tmp_path / "content"


@each_lesson
def test_lesson_sets_itself_up_and_runs(path, python, content):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(new_code_cell(REPORT))

    problems = run(notebook, content, python)

    assert not problems, "\n\n".join(problems)
    versions, location = printed(notebook.cells[-1]).splitlines()
    assert versions == "7.7.1 7.34.0 6.17.1 2.1.3"
    assert location.startswith(str(python.parents[1]))
    added = packages(python)
    assert {"grpo-course", "math-verify"} <= added
    assert not added & packages(COLAB), "set-up replaced a package that Colab has"


def test_a_wrong_answer_gets_its_report_and_a_right_one_is_saved(python, content, home):
    lesson = {cell.id: cell for cell in nbformat.read(SOURCES[0], 4).cells}
    wrong = new_code_cell('check("group_advantages", lambda rewards, eps=1e-8: rewards.copy())')
    verbs = ['hint("group_advantages")', 'notes("group_advantages")', "progress()"]
    right = [lesson["group_advantages"], lesson["group_advantages-visible"]]
    cells = [lesson["setup"], wrong, *right, *map(new_code_cell, verbs)]

    (problem,) = run(new_notebook(cells=cells), content, python)

    assert problem.startswith(wrong.id) and "site-packages" not in problem
    assert "text/html" in wrong.outputs[0].data
    assert all(cell.outputs for cell in cells[-len(verbs) :])
    assert "def group_advantages" in (home / "my_answers" / "group_advantages.py").read_text()
