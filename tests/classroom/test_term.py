"""Later downloads, choices and closing, through the commands and real kernels."""

import html

import pytest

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
    solved,
    write_solutions,
    zipped,
)

pytestmark = pytest.mark.slow

GOOD, POOR = solved(), solved(SAMPLE_STD)
ROSTER = 'Student,ID,SIS Login ID\n"Student, A",11,s01\n"Student, B",12,s02\n"Student, C",13,s03'


class Term:
    def __init__(self, folder):
        self.folder, self.course = folder, folder / "course"
        self.release()

    def release(self, *options, **kw):
        source = write_solutions(self.folder / "solutions")
        return command("release", self.course, "--source", source, *options, **kw)

    def grade(self, name, files=None, roster=None):
        lay_out(self.folder, {name: zipped(files)} if files else {})
        lay_out(self.folder, {"roster.csv": roster} if roster else {})
        more = ["--roster", self.folder / "roster.csv"] * bool(roster)
        return command("grade", self.folder / name, "--out", self.course, "-j", 1, *more)

    def __call__(self, name, *arguments, **kw):
        return command(name, self.course, *arguments, **kw)

    def detail(self, student):
        return grades(self.course)[student]["detail"]


@pytest.fixture
def term(tmp_path):
    return Term(tmp_path)


def test_three_weeks_on_canvas(term):
    term.grade("week1.zip", {"studenta_11_901_a.ipynb": POOR, "studentb_12_902_a.ipynb": POOR})
    said = term.grade("late.zip", {"studenta_LATE_11_950_a.ipynb": GOOD}, ROSTER)
    assert "Read 3 students from the roster, by 'SIS Login ID'" in said
    change = "1 to 6: attempt 2 now counts (late.zip: studenta_LATE_11_950_a.ipynb)"
    assert f"Changed: studenta, {SMALL}, {change}" in said
    assert change in term.detail("studenta") and "late, says Canvas" in term.detail("studenta")
    assert "attempt 2 now counts" in (term.course / "report.html").read_text("utf-8")
    assert "Changed" not in term.grade("week1.zip")
    expected = {"studenta": ("6", "graded"), "studentb": ("1", "graded"), "s03": ("", "missing")}
    assert outcome(term.course) == expected

    # A corrected first lesson comes inside the upload of the second.
    second = Work(plain_lesson(), PLAIN).type("triple", "def triple(x):\n    return 3 * x")
    term.grade("week2.zip", {"studentb_12_990_b.ipynb": second, "studentb_12_991_a.ipynb": GOOD})
    assert outcome(term.course)["studentb"] == ("1", "review")
    assert f"came with the first hand-in of {PLAIN}, and scores 6" in term.detail("studentb")
    assert "1. week1.zip: studentb_12_902_a.ipynb, 1 before marking" in term("attempts", "s02")
    assert "1 to 6: you chose attempt 2" in term("choose", "s02", "-l", 1, "--attempt", 2)
    assert "has 2 attempts" in term("choose", "s02", "-l", 1, "--attempt", 3, code=1)

    term("close", "-l", 1)
    term.grade("week3.zip", {"studentc_13_999_a.ipynb": GOOD})
    assert outcome(term.course) == expected | {"studentb": ("6", "graded")}
    assert "after the lesson was closed" in term.detail("s03")
    term("close", "-l", 1, "--reopen")
    assert outcome(term.course)["s03"] == ("6", "graded")

    for option in ("--hidden-seed", "--case-seed"):
        before = (term.course / "course.json").read_bytes()
        assert "seeds cannot change" in term.release(option, 5, code=1)
        assert (term.course / "course.json").read_bytes() == before

    table = term.course / "grades.csv"
    edited = table.read_bytes().replace(b",6,", b",10,")
    table.write_bytes(edited)
    assert "had been edited" in command("grade", "--out", term.course)
    assert (term.course / "grades.edited-1.csv").read_bytes() == edited


def test_a_script_or_a_blank_copy_is_reviewed_and_the_score_stands(term):
    term.grade("week1.zip", {"s01/a.ipynb": GOOD, "s02/a.ipynb": GOOD})
    term.grade("again.zip", {f"s01/{SMALL}.py": "x = 1", "s02/a.ipynb": Work()})
    assert outcome(term.course) == {"s01": ("6", "review"), "s02": ("6", "review")}
    assert "is a Python file" in term.detail("s01") and "has no answers" in term.detail("s02")
    shown = (term.course / "autograded" / "s02" / SMALL / f"{SMALL}.ipynb").read_text("utf-8")
    assert "Review: attempt 2" in html.unescape(shown)
    assert "Reviewed" in term("reviewed", "s02")
    assert "nothing to review" in term("reviewed", "s02", code=1)
    term.grade("again.zip")
    assert outcome(term.course) == {"s01": ("6", "review"), "s02": ("6", "graded")}


def test_anonymous_work_keeps_its_marks_when_names_show(term):
    term.grade("hidden.zip", {"anon_aB3xZ_901_a.ipynb": solved().type("why", "Noise.")}, ROSTER)
    with gradebook(term.course) as book:
        book.find_grade("why", SMALL, SMALL, "anon_aB3xZ").manual_score = 3
        book.db.commit()
    said = term.grade("named.zip", {"studentb_12_901_a.ipynb": solved().type("why", "Noise.")})
    assert "The work of 'anon_aB3xZ' is now that of 's02'" in said
    missing = dict.fromkeys(["s01", "s03"], ("", "missing"))
    assert outcome(term.course) == {"s02": ("9", "graded"), **missing}


def test_namesakes_and_a_group_on_moodle_are_asked_about(term):
    roster = "Name,ID number\nStudent A,s01\nStudent A,s02\nStudent C,s03\nStudent D,s04"
    term.grade("monday.zip", {"Student A_31_assignsubmission_file/a.ipynb": GOOD}, roster)
    later = {
        "Student A_32_assignsubmission_file/a.ipynb": POOR,
        "Team 1_7_assignsubmission_file/a.ipynb": GOOD,
    }
    assert "Whose is 'Student A_32'? its name fits 's01', 's02'" in term.grade("tuesday.zip", later)
    term("identify", "Student A_31", "s02")
    term("identify", "Student A_32", "s01")
    term("identify", "Team 1", "s03", "s04")
    term.grade("tuesday.zip")
    expected = dict.fromkeys(["s02", "s03", "s04"], ("6", "graded"))
    assert outcome(term.course) == {"s01": ("1", "graded"), **expected}
    assert "on the roster" in term("identify", "s01", "s02", code=1)
