"""A released course under nbgrader's own commands."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbgrader.api import Gradebook

from grpo_helpers import evaluate
from grpo_helpers.classroom.repair.matching import is_written
from grpo_helpers.lessons import lessons_in
from tests.classroom.handins import (
    CENTRE,
    PLAIN,
    SAMPLE_STD,
    SEED,
    SMALL,
    SOLUTIONS,
    Work,
    command,
    lay_out,
    once,
    plain_lesson,
    solved,
    write_solutions,
)

pytestmark = pytest.mark.slow
LESSONS = [path.stem for path in lessons_in(SOLUTIONS)]


def nbgrader(course, *arguments, check=True):
    run = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments], cwd=course, capture_output=True, text=True
    )
    assert run.returncode == 0 or not check, run.stderr
    return run.stderr


def submit(course, student, lesson, content):
    lay_out(course / "submitted" / student / lesson, {f"{lesson}.ipynb": content})


def marks(course, student, lesson):
    """Each test cell's score and points, and whether the notebook is flagged."""
    with Gradebook(f"sqlite:///{course}/gradebook.db", "grpo") as gradebook:
        notebook = gradebook.find_submission_notebook(lesson, lesson, student)
        tests = [grade for grade in notebook.grades if grade.cell_type == "code"]
        return {g.name: (g.auto_score, g.max_score) for g in tests}, notebook.flagged


def total(course, student, lesson=SMALL):
    cells, flagged = marks(course, student, lesson)
    return sum(score or 0 for score, _ in cells.values()), flagged


def memoriser(name):
    """An answer that looks up what the right one returned for the visible cases."""
    honest, table = {}, {}
    exec(CENTRE, honest)

    def recording(rewards, *args, **kwargs):
        result = honest[name](rewards, *args, **kwargs)
        table[repr((rewards.tolist(), args, kwargs))] = result.tolist()
        return result

    evaluate(name, recording)
    return (
        f"def {name}(rewards, *args, **kwargs):\n    table = {table!r}\n"
        "    key = repr((rewards.tolist(), args, kwargs))\n"
        "    return np.array(table[key]) if key in table else np.ones(rewards.shape)"
    )


@pytest.fixture(scope="module")
def real_course(tmp_path_factory):
    return once(tmp_path_factory, "real-course", autograde_every_lesson)


def autograde_every_lesson(course):
    command("release", course, "--source", SOLUTIONS, "--hidden-seed", SEED, "--case-seed", 3)
    for lesson in LESSONS:
        for student, step in (("solved", "source"), ("untouched", "release")):
            submit(
                course, student, lesson, (course / step / lesson / f"{lesson}.ipynb").read_bytes()
            )
    work = nbformat.read(course / "release" / LESSONS[0] / f"{LESSONS[0]}.ipynb", 4)
    next(c for c in work.cells if c.id == "group_advantages").source = memoriser("group_advantages")
    submit(course, "memorised", LESSONS[0], nbformat.writes(work))
    nbgrader(course, "autograde", "*")


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_solution_gets_full_marks_and_the_untouched_release_none(real_course, lesson):
    cells, flagged = marks(real_course, "solved", lesson)
    assert cells and not flagged
    assert {name: score for name, (score, _) in cells.items()} == {
        name: points for name, (_, points) in cells.items()
    }
    assert total(real_course, "untouched", lesson) == (0, True)
    source = nbformat.read(real_course / "source" / lesson / f"{lesson}.ipynb", 4)
    with Gradebook(f"sqlite:///{real_course}/gradebook.db", "grpo") as gradebook:
        assert gradebook.find_submission(lesson, "untouched").score == 0
        waiting = gradebook.find_submission_notebook(lesson, lesson, "solved").grades
        assert sum(g.needs_manual_grade for g in waiting) == sum(map(is_written, source.cells))


def test_memorising_the_visible_cases_loses_the_hidden_points(real_course):
    cells, _ = marks(real_course, "memorised", LESSONS[0])
    score, points = cells["group_advantages-visible"]
    assert score == points > 0
    hidden = [
        score for name, (score, _) in cells.items() if name.startswith("group_advantages-hid")
    ]
    assert hidden and not any(hidden)


def test_a_lesson_needs_none_of_our_protections(tmp_path):
    """nbgrader as it comes: its own kernel, its own preprocessors, and no configuration."""
    lesson = LESSONS[0]
    command("release", tmp_path, "--source", SOLUTIONS, "--lesson", lesson)
    (tmp_path / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'grpo'")
    submit(tmp_path, "s01", lesson, (SOLUTIONS / f"{lesson}.ipynb").read_bytes())
    nbgrader(tmp_path, "autograde", lesson, "--Execute.timeout=120")
    cells, _ = marks(tmp_path, "s01", lesson)
    assert cells and all(score == points for score, points in cells.values())


def test_the_configuration_carries_the_protections(tmp_path):
    course = tmp_path / "course"
    seeds = ("--hidden-seed", SEED, "--case-seed", 0)
    command("release", course, "--source", write_solutions(tmp_path / "s"), *seeds)
    submit(course, "duplicated", SMALL, solved().duplicate("double").delete("setup"))
    submit(
        course, "patched", SMALL, solved(SAMPLE_STD).add("import grpo_helpers as g\ng.check = id")
    )
    submit(course, "stale", SMALL, Work())
    lay_out(course / "submitted" / "stale" / SMALL, {"final.ipynb": solved()})
    for student in ("replaced", "cut"):
        submit(course, student, SMALL, b"\xef\xbb\xbf" + bytes(solved().stripped()))
    own_case = Work(plain_lesson(), PLAIN).type("my_case", "def my_case():\n    return 's01:0'")
    submit(course, "s01", PLAIN, own_case)
    nbgrader(course, "autograde", "*")
    assert total(course, "duplicated") == total(course, "replaced") == (6, False)
    assert total(course, "patched") == (1, True)
    assert total(course, "stale") == (0, True)
    assert total(course, "s01", PLAIN) == (8, False)

    nbgrader(course, "generate_feedback", SMALL, "--student", "patched")
    page = (course / "feedback" / "patched" / SMALL / f"{SMALL}.html").read_text(encoding="utf-8")
    assert "hidden checks passed" in page
    assert not re.search(f"{SEED}|hidden_seed|patching", page)

    submit(course, "replaced", SMALL, Work())
    submit(course, "cut", SMALL, bytes(solved())[:999])
    assert "cut short" in nbgrader(course, "autograde", SMALL, "--student", "[cr]*", check=False)
    assert total(course, "replaced")[0] == total(course, "cut")[0] == 0


def test_generate_assignment_refuses_a_misspelt_marker(tmp_path):
    course = tmp_path / "course"
    command("release", course, "--source", write_solutions(tmp_path / "s"), "--lesson", 1)
    path = course / "source" / SMALL / f"{SMALL}.ipynb"
    path.write_bytes(path.read_bytes().replace(b"HIDDEN TESTS", b"HIDDEN TEST"))
    log = nbgrader(course, "generate_assignment", SMALL, "--force", check=False)
    assert "not safe to release" in log
    assert not list(course.glob("release/*/*"))


def test_nbgrader_stops_where_the_course_is_not_installed(tmp_path):
    course = tmp_path / "course"
    command("release", course, "--source", write_solutions(tmp_path / "s"), "--lesson", 1)
    submit(course, "s01", SMALL, solved())
    (course / "grpo_helpers.py").write_text("raise ImportError('not installed')")
    assert "needs grpo-course" in nbgrader(course, "autograde", SMALL, check=False)
    assert not (course / "autograded").exists()
