"""The course installed outside the checkout, and the set-up cell's ways of finding it."""

import csv
import inspect
import json
import os
import subprocess
import sys
import tarfile
import zipfile

import nbformat
import pytest

from tests.notebooks import elsewhere
from tests.notebooks.elsewhere import OFFLINE, call
from tests.notebooks.running import NOTEBOOKS, SOURCES

pytestmark = pytest.mark.slow

TYPED = "what a learner " + "typed"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A clone in which a learner has been working."""
    root = elsewhere.fresh_checkout(tmp_path_factory.mktemp("checkout"))
    first = root / "notebooks" / SOURCES[0].name
    worked = first.read_text(encoding="utf-8").replace("YOUR CODE HERE", TYPED)
    assert TYPED in worked
    for path in (first, first.with_stem("01_my_copy"), first.with_stem("Untitled")):
        path.write_text(worked, encoding="utf-8")
    (root / "notebooks" / "my_answers").mkdir()
    (root / "notebooks" / "my_answers" / "group_advantages.py").write_text(f"# {TYPED}")
    return root


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    return elsewhere.build_wheel(checkout, tmp_path_factory.mktemp("dist"))


@pytest.fixture
def python(tmp_path_factory):
    return elsewhere.python_without_course(tmp_path_factory.mktemp("python"))


def set_up_cell(python, folder, address="", **env):
    """Run the shared part of the set-up cell. Its last line says where the package came from."""
    cell = next(c for c in nbformat.read(SOURCES[0], 4).cells if c.id == "setup").source
    code = cell.partition("\nset_up(")[0].replace('FROM = ""', f"FROM = {address!r}")
    code += "\nset_up(); print(sys.modules['grpo_helpers'].__file__)"
    env = os.environ | OFFLINE | env
    return subprocess.run([python, "-c", code], cwd=folder, env=env, capture_output=True, text=True)


def has_course(python):
    return (elsewhere.site_packages(python) / "grpo_helpers").exists()


def use_as_a_learner(python, folder):
    course = python.with_name("grpo-course")
    call(course, "init", "lessons", cwd=folder)
    copies = sorted((folder / "lessons").iterdir())
    assert [path.name for path in copies] == [path.name for path in NOTEBOOKS]
    assert TYPED not in copies[1].read_text(encoding="utf-8")

    starter = call(course, "starter", "group_advantages", cwd=folder)
    assert "raise NotImplementedError()" in starter
    answer = """
        def group_advantages(rewards, eps=1e-8):
            centred = rewards - rewards.mean(axis=1, keepdims=True)
            return centred / (rewards.std(axis=1, keepdims=True) + eps)
    """
    (folder / "answer.py").write_text(inspect.cleandoc(answer))
    assert "passed" in call(course, "check", "group_advantages", "answer.py", cwd=folder)

    model = call(python, "-c", "from grpo_helpers import model_answer; model_answer(1)", cwd=folder)
    assert model.startswith("Adding 1 does nothing")

    call(course, "train", "abc", "--steps", "3", "--out", "run", cwd=folder)
    assert len(list(csv.DictReader((folder / "run" / "metrics.csv").read_text().splitlines()))) == 3


def test_archives_hold_the_learner_notebooks_and_no_solved_notebook(wheel):
    with zipfile.ZipFile(wheel) as archive, tarfile.open(next(wheel.parent.glob("*.gz"))) as sdist:
        in_wheel = {name: archive.read(name) for name in archive.namelist()}
        in_sdist = {m.name: sdist.extractfile(m).read() for m in sdist if m.isfile()}
    for files in (in_wheel, in_sdist):
        notebooks = {name: text for name, text in files.items() if name.endswith(".ipynb")}
        assert sorted(name.rpartition("/")[2] for name in notebooks) == [p.name for p in NOTEBOOKS]
        assert not [name for name in files if "solutions/" in name or "my_answers" in name]
        assert not [name for name, text in files.items() if TYPED.encode() in text]
        for text in notebooks.values():
            assert b"BEGIN SOLUTION" not in text and b"hidden_seed=" not in text
            cells = json.loads(text)["cells"]
            answers = [c for c in cells if c["metadata"].get("nbgrader", {}).get("solution")]
            assert all(" HERE" in "".join(cell["source"]) for cell in answers)


def test_an_uploaded_wheel_is_installed_and_serves_a_learner(python, wheel, tmp_path):
    (tmp_path / wheel.name).write_bytes(wheel.read_bytes())
    (tmp_path / f"{wheel.stem} (1).whl").write_bytes(wheel.read_bytes())  # uploaded twice
    done = set_up_cell(python, tmp_path, address=str(tmp_path / "gone.whl"))
    assert done.stdout.startswith(str(python.parents[1])), done.stderr
    use_as_a_learner(python, tmp_path)

    no_sources = subprocess.run(
        [python.with_name("grpo-course"), "build"], cwd=tmp_path, capture_output=True, text=True
    )
    assert no_sources.returncode == 1 and "--source" in no_sources.stderr


def test_a_git_address_is_installed_and_serves_a_learner(python, checkout, tmp_path):
    done = set_up_cell(python, tmp_path, address=f"git+{checkout.as_uri()}")
    assert done.stdout.startswith(str(python.parents[1])), done.stderr
    use_as_a_learner(python, tmp_path)


def test_an_installed_course_comes_before_the_checkout_and_the_address(checkout):
    done = set_up_cell(sys.executable, checkout / "notebooks", address="/no/such/place")
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 1 and str(checkout) not in done.stdout


def test_the_checkout_is_used_without_installing(python, checkout):
    done = set_up_cell(python, checkout / "notebooks", address="/no/such/place")
    assert done.stdout.strip() == str(checkout / "grpo_helpers" / "__init__.py"), done.stderr
    assert not has_course(python)


@pytest.mark.parametrize("address", ["", "grpo-course"])
def test_with_nothing_to_install_from_it_says_what_to_do(python, tmp_path, address):
    done = set_up_cell(python, tmp_path, address)
    assert "ImportError: The course is not installed. Upload its wheel" in done.stderr


def test_a_failed_install_shows_pips_reason(python, tmp_path):
    done = set_up_cell(python, tmp_path, address=str(tmp_path / "gone"))
    assert "pip could not install the course" in done.stderr and "gone" in done.stderr


def test_nothing_is_installed_under_the_grader(python, wheel, tmp_path):
    done = set_up_cell(python, tmp_path, address=str(wheel), NBGRADER_EXECUTION="autograde")
    assert "No module named 'grpo_helpers'" in done.stderr
    assert not has_course(python)
