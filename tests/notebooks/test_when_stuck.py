"""Hints, giving up, demos and interrupts, in a real kernel."""

import json

import pytest

from grpo_helpers.startup import DEMO_MARK
from tests.notebooks.kernel import kernel

pytestmark = pytest.mark.slow

SET_UP = "from grpo_helpers import *\nimport numpy as np\nset_up({})"
STUB = "def kl_k1(logp, ref_logp):\n    raise NotImplementedError()"
RIGHT = "def kl_k1(logp, ref_logp):\n    return logp - ref_logp"
WRONG = RIGHT.replace(" - ", " + ")
CHECK = "check('kl_k1', kl_k1)"


@pytest.fixture
def run(tmp_path):
    with kernel(tmp_path) as run:
        assert run(SET_UP.format("")).text.startswith("✓ Set-up worked")
        yield run


def test_a_demo_follows_the_checks_and_never_stands_in_for_the_answer(run, home):
    run(STUB)
    run("held = yours.kl_k1")
    assert run(CHECK).errors == ["CheckFailed"]
    assert run("held(3.0, 1.0)").text.startswith("2.0\nThis ran on the course's `kl_k1`.")
    assert "not written yet" in run(CHECK).text
    for borrowed in ("yours.kl_k1", "lambda a, b: held(a, b)"):
        assert "which is for demos" in run(f"check('kl_k1', {borrowed})").text
    assert not (home / "my_answers").exists()

    run(RIGHT)
    assert "course's" in run("held(3.0, 1.0)").text
    run(CHECK)
    both = run("held(3.0, 1.0), yours.kl_k2(1.0, 1.0)").text
    assert "This ran on your `kl_k1`. It ran on the course's `kl_k2`." in both

    run(WRONG)
    run(CHECK)
    assert run("held(3.0, 1.0)").text == "2.0\nThis ran on your earlier `kl_k1`, which passed."
    assert "kl_k1: passed before, but fails now" in run("progress(2)").text
    (home / "my_answers" / "kl_k1.py").write_text(WRONG)
    spoilt = run("held(3.0, 1.0)").text
    assert "cannot be used" in spoilt and "2.0\nThis ran on the course's" in spoilt


def test_help_is_folded_and_running_it_again_gives_no_more_away(run, home):
    run(WRONG)
    failing = run(CHECK).html
    assert failing.count("<b>Hint ") == 3 and "</details></details>" in failing.replace(
        "</div>", ""
    )
    assert "solution(&quot;kl_k1&quot;)" in failing and "def kl_k1" not in failing
    first, second = run("hint('kl_k1')"), run(f"{DEMO_MARK}\n# Take away a '#'.\n hint('kl_k1')")
    assert first.html == second.html and first.html.count("<details open") == 1

    assert "def kl_k1" in run("solution('kl_k1')").text
    assert not json.loads((home / "progress.json").read_text())["exercises"]["kl_k1"]["passed"]
    assert "kl_k1: attempted" in run("progress(lesson=2)").text
    assert "Adding 1 does nothing" in run("model_answer(1)").text

    run(RIGHT)
    passing = run(CHECK).html
    assert "def kl_k1" in passing and "<b>Hint " not in passing and "<details open" not in passing


def test_a_class_gets_hints_but_no_solution_and_no_model_answer(run):
    run(SET_UP.format("in_class=True"))
    run(WRONG)
    failing = run(CHECK).html
    assert "Hint 1" in failing and "solution(" not in failing
    assert "def kl_k1" not in run("solution('kl_k1')").text
    assert "no model answers" in run("model_answer(1)").text


def test_the_grader_gets_neither_hints_nor_notes(tmp_path, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    with kernel(tmp_path) as run:
        assert run(SET_UP.format("")).final == []
        reports = run(f"{WRONG}\n{CHECK}").html + run(f"{RIGHT}\n{CHECK}").html
    assert reports.count("checks passed") == 2 and "Hint" not in reports and "Notes" not in reports


def test_a_failed_set_up_does_not_say_that_it_worked_and_a_lost_name_says_what_to_run(run):
    assert "worked" not in run("set_up()\nimport no_such_module").text
    assert "If a cell above defines `policy`" in run("policy.train()").text


def test_a_check_after_a_syntax_error_says_which_version_it_saw(run):
    run(RIGHT.replace(":", ""))
    assert "The cell for `kl_k1` had a syntax error" in run(CHECK).text
    run(RIGHT)
    assert "syntax" not in run(CHECK).text
    run(WRONG.replace(":", ""))
    assert run(CHECK).text.startswith("The cell for `kl_k1` had a syntax error")


def test_a_check_on_a_new_kernel_points_to_the_set_up_cell(tmp_path):
    with kernel(tmp_path) as run:
        run("from grpo_helpers import check\nkl_k1 = lambda a, b: np.subtract(a, b)")
        assert run(CHECK).text.startswith("The set-up cell has not run")


def test_a_slow_cell_shows_progress_and_an_interrupt_leaves_a_line_and_the_curves(run):
    run("from grpo_helpers.training.trainer import train")
    run("from grpo_helpers.training.tasks.abc import Abc")
    run("from grpo_helpers.views.runs import LivePlot")
    for on_step in ("None", "LivePlot()"):
        stopped = run(f"train(Abc(), steps=9999, on_step={on_step})", "0 of 9999")
        assert stopped.errors == ["KeyboardInterrupt"] and len(stopped.pictures) == 1
        assert stopped.text.splitlines()[-1].startswith("Interrupted after step ")
        assert len(stopped.text.splitlines()) == 2 and "Running" not in stopped.text
    own = run("def wait():\n    while True: pass\nwait()", interrupt_at="Running · ")
    assert own.text == "Interrupted at line 2, in wait. The cell can be run again."
    assert not [text for text in own.shown if "step" in text]


def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_cell(run):
    finaliser = "print('in', flush=True); [time.sleep(0.1) for _ in range(600)]"
    run(f"import time\nclass Slow:\n    def __del__(self): {finaliser}")
    stopped = run("Slow()\nfor _ in range(600): time.sleep(0.1)", interrupt_at="in")
    assert stopped.errors == ["KeyboardInterrupt"] and "ignored" not in stopped.text


def test_an_interrupt_waits_for_an_import_to_end(run, tmp_path):
    (tmp_path / "heavy.py").write_text(
        "import time\nprint('importing', flush=True)\ntime.sleep(2)\nWHOLE = True"
    )
    stopped = run("import heavy\nprint('went on')", interrupt_at="importing")
    assert stopped.errors == ["KeyboardInterrupt"] and "went on" not in stopped.text
    assert run("import sys; sys.modules['heavy'].WHOLE, sys.gettrace()").text == "(True, None)"
