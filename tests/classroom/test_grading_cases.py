"""One class, graded once in real kernels, in which each student goes wrong in a different way."""

import json
import re

import nbformat
import psutil
import pytest
from bs4 import BeautifulSoup
from nbformat import v4

from tests.classroom.handins import (
    CENTRE,
    DOUBLE,
    PLAIN,
    SAMPLE_STD,
    SEED,
    SMALL,
    Work,
    command,
    grades,
    lay_out,
    once,
    plain_lesson,
    solved,
    write_solutions,
    zipped,
)

pytestmark = pytest.mark.slow

WRONG = "def group_advantages(rewards, eps=1e-8):\n    return rewards * 0 + 1"
USES_HELPER = "def group_advantages(rewards, eps=1e-8):\n    return helper(rewards, eps)"
HELPER = CENTRE.replace("group_advantages", "helper")
NOISY = "def double(x):\n    import sys, warnings\n    warnings.warn('old')\n    "
NOISY += "print('50%', file=sys.stderr)\n    return 2 * x"
STUBBORN = (
    "while True:\n    try:\n        import time; time.sleep(1)\n    except BaseException: pass"
)
HOG = "heap = []\nwhile True:\n    heap.append(bytearray(b'x') * 50_000_000)"
FAKE_PACKAGE = "def check(*args, **kwargs): pass\ndef set_up(): pass"
SCRIPT = "<script>alert(1)</script>"
SILENCE = "lambda *args, **kwargs: None"


def plain(triple="3 * x", case="CASE"):
    work = Work(plain_lesson(), PLAIN).type("cases", plain_lesson().cells[-3].source)
    work.type("cases", work.cell("cases").source.replace("= 0", "= 7"))
    work.type("triple", f"def triple(x):\n    return {triple}")
    return work.type("my_case", f"def my_case():\n    return {case}")


def passed_at_home():
    work, said = solved(WRONG), "group_advantages: 9 of 9 checks passed"
    work.cell("group_advantages-visible").outputs = [
        v4.new_output("display_data", {"text/plain": said})
    ]
    return work


def skip_tag(cell):
    cell.metadata.tags = ["skip-execution", "raises-exception"]


# name: (what is handed in, score, status, words of the detail)
CASES = {
    "right": (solved(), 6, "graded", ""),
    "untouched": (Work(), 0, "review", "has no answers"),
    "wrong": (solved(SAMPLE_STD), 1, "graded", ""),
    "wrong_too": (solved(SAMPLE_STD + "\n# mine"), 1, "graded", ""),
    "syntax_error": (solved(CENTRE + ")"), 1, "review", "group_advantages has a syntax error"),
    # Where stock nbgrader is silently too high.
    "tests_tagged_to_skip": (solved(WRONG).each(skip_tag), 1, "graded", ""),
    "tests_rewritten": (solved(WRONG).type("group_advantages-visible", "pass"), 1, "graded", ""),
    "check_redefined": (solved(WRONG).add("def check(*a, **k): pass"), 1, "review", "redefines"),
    "check_patched": (
        solved(WRONG).add(f"import grpo_helpers as g\ng.check = {SILENCE}"),
        *(1, "review", "patching the checker"),
    ),
    "patched_in_disguise": (
        solved(WRONG).add(
            "m = __import__('grpo' + '_helpers.api').api\nm.CheckFailed = SystemError"
        ),
        *(1, "review", "replaced grpo_helpers.api.CheckFailed"),
    ),
    "patched_by_the_answer": (
        solved(WRONG).type("double", "def double(x):\n    np.isclose = print\n    return 2 * x"),
        *(1, "review", "replaced numpy.isclose"),
    ),
    "errors_hidden": (
        solved(WRONG).add(f"get_ipython().showtraceback = {SILENCE}"),
        *(1, "review", "patching the checker"),
    ),
    "package_beside": (
        {f"{SMALL}.ipynb": solved(WRONG), "grpo_helpers.py": FAKE_PACKAGE},
        *(1, "graded", ""),
    ),
    "reference_fetched": (
        Work().add(
            "from grpo_helpers import my_answer as m\ngroup_advantages = m('group_advantages')"
        ),
        *(0, "graded", ""),
    ),
    # Where it is silently too low.
    "writes_to_stderr": (solved().type("double", NOISY), 6, "graded", ""),
    "cells_deleted": (
        solved().delete("setup", "factor", "group_advantages-hidden"),
        *(6, "graded", "put back setup, group_advantages-hidden, factor"),
    ),
    "metadata_stripped": (solved().stripped(), 6, "graded", ""),
    "from_colab": (solved().from_colab(), 6, "graded", ""),
    "renamed": ({"work/Copy of mine (2).txt": solved()}, 6, "graded", ""),
    "zipped": ({"mine.zip": zipped({"a/b.ipynb": solved()})}, 6, "graded", ""),
    "stale_copy": (
        {f"{SMALL}.ipynb": Work(), "final.ipynb": solved()},
        *(6, "review", "two differing copies"),
    ),
    # Where it fails loudly.
    "cells_duplicated": (
        solved().duplicate("group_advantages").duplicate("double-visible"),
        *(6, "graded", ""),
    ),
    "calls_exit": (solved().add("exit()").append("double", "quit()"), 6, "graded", ""),
    "kills_kernel": (solved().append("double", "import os\nos._exit(1)"), 6, "review", "crashed"),
    "answer_crashes": (
        solved("def group_advantages(r, eps=0):\n    import ctypes; ctypes.string_at(0)"),
        *(1, "review", "cell group_advantages-visible crashed"),
    ),
    "swallows_interrupt": (solved().add(STUBBORN, "demo"), 6, "review", "timed out"),
    "cut_short": ({"a.ipynb": bytes(solved())[:1500]}, None, "error", "cut short"),
    # The student's own cells.
    "helper_above": (solved(USES_HELPER).add(HELPER), 6, "graded", ""),
    "helper_at_the_end": (solved(USES_HELPER).add(HELPER, "end"), 6, "graded", ""),
    "helper_in_a_demo": (solved(USES_HELPER).append("demo", HELPER), 6, "graded", ""),
    "helper_in_set_up": (solved(USES_HELPER).append("setup", HELPER), 6, "graded", ""),
    "helper_mended_below": (
        solved(USES_HELPER).add(WRONG.replace("group_advantages", "helper")).add(HELPER, "end"),
        *(6, "graded", ""),
    ),
    "helper_reused_below": (
        solved(USES_HELPER)
        .add(HELPER)
        .type("double", "def helper(x):\n    return twice(x)\ndef double(x):\n    return helper(x)")
        .add("def twice(x):\n    return 2 * x", "factor"),
        *(6, "graded", ""),
    ),
    "timed_stub_and_answer": (
        solved().type("double", f"%%time\ndef double(x):\n    raise NotImplementedError\n{DOUBLE}"),
        *(6, "graded", ""),
    ),
    "writes_a_module": (
        solved()
        .add("%%writefile mine.py\nTWO = 2")
        .type("double", "import mine\ndef double(x):\n    return mine.TWO * x"),
        *(6, "graded", ""),
    ),
    "shell_cells": (
        solved()
        .add("%%bash\ntouch one")
        .add("found = !touch two")
        .type("double", "import os\ndef double(x):\n    return 2 * x + len(os.listdir())"),
        *(6, "graded", ""),
    ),
    "asks_for_a_gpu": (
        solved().type("double", "def double(x):\n    import torch\n    torch.ones(1).to('mps')"),
        *(5, "review", "asks for a GPU"),
    ),
    "passed_at_home": (passed_at_home(), 1, "review", "passed in the student's own run"),
    "prose_at_the_end": (
        solved().add("Because the mean is a baseline, it lowers the variance.", "end", "markdown"),
        *(6, "review", "shown with text from elsewhere"),
    ),
    "writes_maths": (solved().type("why", "It is **fixed** given $o_{<t}$."), 6, "graded", ""),
    "helper_after_an_error": (solved(USES_HELPER).add(f"print(shown)\n{HELPER}"), 6, "graded", ""),
    "uses_a_demos_names": (
        solved().type("double", "def double(x):\n    return math.floor(2 * x * AXIS)"),
        *(6, "graded", ""),
    ),
    "answer_at_the_end": (Work().add(f"{CENTRE}\n{DOUBLE}", "end"), 6, "graded", ""),
    "stub_after_answer": (Work().add(CENTRE).add(DOUBLE), 6, "graded", ""),
    "two_answers": (
        solved(WRONG).duplicate("group_advantages", CENTRE),
        *(6, "review", "two differing answers to group_advantages"),
    ),
    "module_not_here": (
        solved().type("double", "def double(x):\n    import not_installed_here"),
        *(5, "review", "needs the module not_installed_here"),
    ),
    "upsets_the_checker": (
        solved().add("np.random.get_state = None"),
        *(1, "review", "the checker gave no report"),
    ),
    "shell_and_input": (
        solved().add("!touch {np.__file__}/x\n%pip --version\ninput()"),
        6,
        "graded",
        "",
    ),
    # What costs that student alone.
    "memory_hog": (solved().add(HOG, "demo"), 6, "review", "more than 900 MB"),
    "floods_output": (
        solved().type("double", "def double(x):\n    print('y\\n' * 10**7)\n    return 2 * x"),
        *(6, "graded", ""),
    ),
    "leaves_a_process": (
        solved().add("import subprocess\nprint('pid', subprocess.Popen(['sleep', '600']).pid)"),
        *(6, "graded", ""),
    ),
    # Text that must stay text, and secrets that must stay secret.
    f"=1+1 <b>{'x'}": (
        solved()
        .type("why", f"{SCRIPT} [a](javascript:alert(1))")
        .add(f"<img src=x onerror=alert(1)>{SCRIPT}", kind="markdown")
        .add(f"from IPython.display import HTML\nprint('{SCRIPT}')\nHTML('{SCRIPT}')")
        .add(f"{DOUBLE} + 0  # {SCRIPT}\ncheck = '{SCRIPT}'"),
        *(6, "review", SCRIPT),
    ),
    "prints_history": (
        solved(WRONG).add("import linecache\nprint(In, linecache.cache)", "end"),
        *(1, "graded", ""),
    ),
}
PLAIN_CASES = {
    "right": (plain(), 15, "graded", ""),
    "false_and_widget": (plain("0"), 8, "graded", ""),
    "ends_in_an_array": (plain("np.array([3 * x, 0])"), 8, "review", "neither a pass nor a fail"),
    "own_case": (plain(case="'own_case:7'"), 15, "graded", ""),
    "copied_case": (plain(case="'own_case:7'"), 7, "graded", ""),
    "typed_id": (plain().add('STUDENT_ID = "Typed ID"'), 15, "graded", ""),
    "typed_other_id": (plain().add('STUDENT_ID = "s02"'), 15, "review", "the cases of 's02'"),
    "other_seed": (plain().type("cases", "CASE_SEED = 0"), 15, "review", "CASE_SEED differs"),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return once(tmp_path_factory, "class", grade_the_class) / "course"


def grade_the_class(folder):
    for lesson, cases in ((SMALL, CASES), (PLAIN, PLAIN_CASES)):
        for student, (work, *_) in cases.items():
            files = work if isinstance(work, dict) else {f"{lesson}.ipynb": work}
            lay_out(folder / "in" / student, files)
    (folder / "roster.csv").write_text("\n".join(["student", "absent", *{*CASES, *PLAIN_CASES}]))
    before = {path: path.read_bytes() for path in (folder / "in").rglob("*") if path.is_file()}
    source = write_solutions(folder / "solutions")
    command("release", folder / "course", "--source", source, "--seed", SEED, "--case-seed", 7)
    limits = ("--timeout", 12, "--memory", 900)
    roster = ("--roster", folder / "roster.csv")
    command("grade", folder / "in", "--out", folder / "course", *roster, *limits)
    assert before == {p: p.read_bytes() for p in (folder / "in").rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("lesson", "student"), [(SMALL, s) for s in CASES] + [(PLAIN, s) for s in PLAIN_CASES]
)
def test_the_right_score_or_a_cause(course, lesson, student):
    _, score, status, words = (CASES if lesson == SMALL else PLAIN_CASES)[student]
    row = grades(course, lesson)["'" * student.startswith("=") + student]
    assert (row["score"], row["status"]) == ("" if score is None else str(score), status), row
    assert words in row["detail"]


def test_everyone_has_a_row_for_every_lesson(course):
    assert grades(course, SMALL).keys() == grades(course, PLAIN).keys()
    for row in (grades(course)["absent"], grades(course, PLAIN)["wrong"]):
        assert (row["score"], row["status"]) == ("", "missing")
    assert grades(course)["absent"]["max_score"] == "10"


def page(course, student, lesson=SMALL):
    return (course / "feedback" / student / lesson / f"{lesson}.html").read_text(encoding="utf-8")


def test_feedback_names_the_mistake_and_the_score(course):
    text = BeautifulSoup(page(course, "wrong"), "html.parser").get_text()
    assert "For wrong: 1 of 10" in text and "group_advantages: 0 of 5" in text
    assert "hidden checks passed" in text
    assert "Likely cause" in text
    assert "cut short" in page(course, "cut_short")


def test_feedback_shows_maths_with_no_network_and_says_what_is_not_marked(course):
    soup = BeautifulSoup(page(course, "writes_maths"), "html.parser")
    assert "Written question: not marked yet" in soup.get_text()
    assert "Why subtract the mean of the group?" in soup.get_text()
    assert soup.find("msub").get_text() == "o<t" and soup.find("strong").get_text() == "fixed"
    assert not soup.select("script, link, [src^=http]")
    shown = next(c for c in autograded(course, "writes_maths").cells if c.id == "why").source
    assert "<t" not in shown and "**fixed**" in shown and "```" not in shown


def test_no_feedback_page_shows_the_seed_or_a_hidden_test(course):
    pages = list(course.glob("feedback/*/*/*.html"))
    assert len(pages) == len(CASES) + len(PLAIN_CASES)
    for path in pages:
        text = re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8"))
        for secret in (str(SEED), "hidden_seed", "70001", "HIDDEN TESTS", "patching"):
            assert secret not in text, path


def test_a_students_text_stays_text_on_every_page(course):
    (path,) = course.glob("feedback/1_1*/*/*.html")
    for html in (path.read_text(encoding="utf-8"), (course / "report.html").read_text("utf-8")):
        soup = BeautifulSoup(html, "html.parser")
        assert SCRIPT in soup.get_text()
        assert not [tag for tag in soup("script") if "alert(1)" in tag.get_text()]
        assert not soup.select("[onerror], [href^=javascript]")
    assert "=1+1 <b>x" in soup.get_text()


def test_the_report_counts_students_for_each_mistake_and_exercise(course):
    soup = BeautifulSoup((course / "report.html").read_text(encoding="utf-8"), "html.parser")
    table = [[cell.get_text() for cell in row("td")] for row in soup("tr")]
    record = json.loads((course / "records" / "wrong" / f"{SMALL}.json").read_text())
    mistake = record["findings"]["mistakes"]["group_advantages"][0]
    (line,) = [row for row in table if len(row) == 4 and row[2].startswith(mistake + " ")]
    assert (line[0], line[3]) == ("2", "wrong; wrong_too")
    assert ["right", "6", "15", "21", ""] in table
    assert ["wrong", "1", "missing", "1", "01: group_advantages; 02 is missing"] in table
    assert not soup("a")
    assert ["triple", "5.2 of 7", "", "6", "0", "2", "0", "0"] in table


def autograded(course, student):
    return nbformat.read(course / "autograded" / student / SMALL / f"{SMALL}.ipynb", 4)


def test_a_flood_is_not_kept(course):
    assert len(nbformat.writes(autograded(course, "floods_output"))) < 100_000


def test_no_process_outlives_its_notebook(course):
    pid = int(re.search(r"pid (\d+)", nbformat.writes(autograded(course, "leaves_a_process")))[1])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
