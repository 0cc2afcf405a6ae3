"""The life of a course: second runs, later downloads, manual marks and interruptions."""

import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from grpo_helpers.classroom.course import Course
from tests.classroom.handins import (
    PLAIN,
    SAMPLE_STD,
    SMALL,
    Work,
    command,
    gradebook,
    grades,
    lay_out,
    outcome,
    plain_lesson,
    small_lesson,
    solved,
    write_solutions,
    zipped,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def grade(tmp_path):
    source = write_solutions(tmp_path / "solutions")

    def grade(*arguments, **kw):
        out = ("--out", tmp_path / "out", "--jobs", 1)
        return command("grade", *arguments, *out, "--source", source, **kw)

    return grade


def test_a_term_of_regrading_keeps_the_markers_work(grade, tmp_path):
    out, essay = tmp_path / "out", solved().type("why", "Less noise.")
    doubtful = solved().add("def check(): pass")
    work = {"same": essay, "worse": essay, "rewritten": essay, "broken": essay, "gone": essay}
    folder = lay_out(
        tmp_path / "in", {f"{s}/a.ipynb": w for s, w in {**work, "odd": doubtful}.items()}
    )
    grade(folder)
    assert grades(out)["same"]["detail"] == "1 written answer to mark"
    assert outcome(out)["odd"] == ("6", "review")

    with gradebook(out) as book:
        for student in work:
            book.find_grade("why", SMALL, SMALL, student).manual_score = 3
            book.find_comment("why", SMALL, SMALL, student).manual_comment = "Nearly there."
        book.find_submission_notebook(SMALL, SMALL, "odd").flagged = False
        book.db.commit()
    untouched = out / "autograded" / "same" / SMALL / f"{SMALL}.ipynb"
    graded_at = untouched.stat().st_mtime_ns
    changes = {
        "worse/a.ipynb": solved(SAMPLE_STD).type("why", "Less noise."),
        "rewritten/a.ipynb": solved().type("why", "Something else."),
        "broken/a.ipynb": bytes(essay)[:999],
    }
    shutil.rmtree(lay_out(folder, changes) / "gone")
    assert "Ran 1 of the notebooks; 5 were unchanged" in grade(folder)
    assert untouched.stat().st_mtime_ns == graded_at
    assert outcome(out) == {
        "same": ("9", "graded"),
        "worse": ("9", "review"),
        "rewritten": ("9", "review"),
        "broken": ("9", "review"),
        "gone": ("9", "graded"),
        "odd": ("6", "graded"),
    }
    assert "earlier version" in grades(out)["rewritten"]["detail"]
    for student in ("same", "worse"):
        page = out / "feedback" / student / SMALL / f"{SMALL}.html"
        assert "Nearly there." in page.read_text(encoding="utf-8")
    assert "scores 1 before marking, against 6" in grades(out)["worse"]["detail"]
    assert "cut short" in grades(out)["broken"]["detail"]
    assert len(list(out.glob("attempts/worse/*/*"))) == 2
    with gradebook(out) as book:
        book.find_grade("why", SMALL, SMALL, "rewritten").manual_score = 1
        book.db.commit()
    assert f"Changed: rewritten, {SMALL}, 9 to 7: marks were changed" in grade("--no-feedback")
    assert outcome(out)["rewritten"] == ("7", "graded")

    # A later download adds to the earlier one.
    later = {
        "gone/b.ipynb": essay,
        "same/c.ipynb": Work(plain_lesson(), PLAIN),
        "odd/blank.ipynb": Work(),
        "rewritten/what.ipynb": "",
    }
    assert "Ran 1" in grade(lay_out(tmp_path, {"week2.zip": zipped(later)}) / "week2.zip")
    assert outcome(out)["gone"] == outcome(out)["same"] == ("9", "graded")
    assert outcome(out, PLAIN)["same"] == ("0", "review")
    assert outcome(out, PLAIN)["worse"] == ("", "missing")
    assert outcome(out)["odd"] == ("6", "review")
    assert outcome(out)["rewritten"] == ("7", "review")
    assert outcome(out, PLAIN)["rewritten"] == ("", "error")

    wrong_folder = lay_out(tmp_path / "photos", {"holiday/a.jpg": "x"})
    grade(wrong_folder, code=1)
    grade("--no-feedback")
    assert "holiday" not in outcome(out)


def test_a_canvas_zip_against_a_released_course_with_kernels_that_are_not_forked(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("GRPO_COURSE_NO_FORK", "1")
    command("release", tmp_path / "course", "--source", write_solutions(tmp_path / "solutions"))
    files = {
        "in.zip": zipped(
            {"astudent_LATE_11_901_a.ipynb": solved(), "bstudent_12_text.html": "<p>"}
        ),
        "roster.csv": 'Student,ID,SIS Login ID\n"Student, A",11,s01\n"Student, C",13,s03',
    }
    lay_out(tmp_path, files)
    more = ("--course", tmp_path / "course", "--roster", tmp_path / "roster.csv", "--no-feedback")
    command("grade", tmp_path / "in.zip", "--out", tmp_path / "out", *more)
    rows = grades(tmp_path / "out")
    assert outcome(tmp_path / "out") == {
        "s01": ("6", "graded"),
        "s03": ("", "missing"),
        "bstudent": ("", "missing"),
    }
    assert rows["s01"]["detail"] == "late, says Canvas"
    assert "not on the roster" in rows["bstudent"]["detail"]
    assert Course(tmp_path / "out").source(SMALL) == Course(tmp_path / "course").source(SMALL)
    assert not (tmp_path / "course" / "submitted").exists()


def test_nobody_is_graded_on_a_machine_where_the_solution_fails(grade, tmp_path):
    lesson = small_lesson()
    lesson.cells[1].source = "import a_package_that_the_grader_lacks\n" + lesson.cells[1].source
    write_solutions(tmp_path / "solutions", **{SMALL: lesson})
    message = grade(lay_out(tmp_path / "in", {"s01/a.ipynb": solved()}), code=1)
    assert f"The solution of {SMALL} does not get full marks" in message
    assert "a_package_that_the_grader_lacks" in message
    assert not list((tmp_path / "out").glob("autograded/*"))
    assert not (tmp_path / "out" / "grades.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_everything_and_the_next_run_carries_on(grade, tmp_path, monkeypatch):
    monkeypatch.setenv("GRPO_COURSE_NO_CONFINEMENT", "1")  # so that the notebook can signal
    started, out = tmp_path / "started", tmp_path / "out"
    waits = f"import os, time\nif not os.path.exists(p := {str(started)!r}):\n"
    waits += "    open(p, 'w').close(); time.sleep(600)"
    folder = lay_out(tmp_path / "in", {"s01/a.ipynb": solved(), "s02/a.ipynb": solved().add(waits)})
    arguments = ["grade", folder, "--out", out, "--source", tmp_path / "solutions", "-j", "1"]
    run = subprocess.Popen(
        [sys.executable, "-m", "grpo_helpers", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while not started.exists() and run.poll() is None:
        time.sleep(0.05)
    assert "Another grpo-course command" in grade(folder, code=1)
    family = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(signal.SIGINT)
    message = run.communicate()[1]
    assert run.returncode == 130
    assert "carry on" in message and "Traceback" not in message
    alive = psutil.wait_procs(family, timeout=2)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert outcome(out) == {"s01": ("6", "graded"), "s02": ("", "error")}
    said = grade(folder)
    assert "Ran 1 of the notebooks; 1 were unchanged" in said and "NOT confined" in said
    assert outcome(out) == {"s01": ("6", "graded"), "s02": ("6", "graded")}
    assert len(list(out.glob("feedback/*/*/*.html"))) == 2


def test_bad_arguments_get_a_message(grade, tmp_path):
    folder = lay_out(tmp_path / "in", {"s01/essay.pdf": "%PDF"})
    assert "Name the SUBMISSIONS" in grade(code=1)
    assert "has no student's notebook" in grade(folder, code=1)
    assert "no lesson '7'" in grade(folder, "--lesson", 7, code=1)
    assert "not a course made by" in grade(folder, "--course", folder, code=1)
    assert "never changed" in command("grade", folder, "--out", folder / "out", code=1)
    assert "never changed" in grade(lay_out(tmp_path / "out" / "submitted", {"a/b": ""}), code=1)
    assert [path.name for path in folder.iterdir()] == ["s01"]
