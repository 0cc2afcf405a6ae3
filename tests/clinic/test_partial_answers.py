"""Lesson 09 with only some of its cases answered."""

import re

import pytest

from grpo_helpers import evaluate
from grpo_helpers.exercises.l09_debugging import caseload
from grpo_helpers.views import clinic
from grpo_helpers.views.feedback import report_html


def only_d(name):
    return lambda case: {"worked": "score_without_temperature", "D": name}.get(case.label)


@pytest.mark.parametrize(("name", "mark"), [("eos_masked", "✓"), ("k1_penalty", "✗")])
def test_the_answered_case_comes_first_and_is_not_folded(name, mark):
    report = evaluate("diagnose", only_d(name))
    lines = [line for line in str(report).splitlines() if line]
    assert not report.passed and lines[1] == f"{mark} diagnoses case D"
    assert re.findall(r"case (\w)", " ".join(lines[2:6])) == list("ABCE")
    assert [result.name for result in report.failures[0]] == ["diagnoses case D"] * (mark == "✗")
    assert f"{mark} diagnoses case D" in report_html(report).partition("<details")[0]


def test_a_missing_answer_to_the_worked_case_is_named():
    answers = {label: deal.fault for label, deal in caseload.current().items() if label != "worked"}
    report = evaluate("diagnose", lambda case: answers.get(case.label))
    assert "○ gives the worked example: no answer yet" in str(report)


def test_in_a_class_a_malformed_answer_is_not_hidden_behind_a_missing_one():
    caseload.set_case_seed(7)
    report = str(evaluate("diagnose", only_d("eos_maskd")))
    assert "Did you mean 'eos_masked'" in report and "✓" not in report


def unwritten(case):
    raise NotImplementedError()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repair", "words", "curves"),
    [
        (unwritten, "no repair yet", ["as found"]),
        (lambda case: None, "no repair yet", ["as found"]),
        (lambda case: {}, "healthy", ["as found"]),
        (lambda case: {"ratio": lambda a, b: (a - b).exp()}, "", ["as found", "with your ratio"]),
    ],
)
def test_only_a_repair_is_drawn_as_one(repair, words, curves, monkeypatch, capsys):
    drawn = []
    monkeypatch.setattr(clinic, "compare", drawn.extend)
    clinic.show_repair(caseload.worked_case(), repair)
    assert drawn == curves and words in capsys.readouterr().out
