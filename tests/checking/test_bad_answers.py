"""Answers that misbehave get a clear report and disturb nothing."""

import random
import sys
import threading

import numpy as np
import pytest
import torch

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking import isolation
from grpo_helpers.checking.runner import judge
from grpo_helpers.views.feedback import report_html
from tests.exercises.answers import group_advantages, grpo_loss

NAME, RIGHT = "group_advantages", group_advantages.right_einsum


def unwritten(rewards, eps=1e-8):
    raise NotImplementedError()


def no_return(rewards, eps=1e-8):
    RIGHT(rewards, eps)


def divides_by_zero(rewards, eps=1e-8):
    return len(rewards) // 0


def exits(rewards, eps=1e-8):
    sys.exit(0)


def recurses(rewards, eps=1e-8):
    return recurses(rewards, eps)


class EqualToEverything:
    def __eq__(self, other):
        return True


@pytest.mark.parametrize(
    "answer, said",
    [
        (unwritten, "not written yet"),
        (no_return, "Is a `return` missing?"),
        (divides_by_zero, "return len(rewards) // 0"),
        (exits, "exit()"),
        (recurses, "RecursionError"),
        (lambda: 0, "signature is group_advantages(rewards, eps=1e-08)"),
        (lambda rewards: RIGHT(rewards), "signature is group_advantages(rewards, eps=1e-08)"),
        (np.zeros(3), "should be a function"),
        (lambda rewards, eps=0: EqualToEverything(), "EqualToEverything"),
        (lambda rewards, eps=0: [[1], [1, 2]], "expected"),
    ],
)
def test_report_says_what_is_wrong(answer, said):
    report = evaluate(NAME, answer)
    assert not report.passed
    assert len(report.results) == len(exercises.load(NAME).checks)
    assert said in " ".join(str(report).split())
    assert "trials.py" not in str(report)


def test_one_crash_is_shown_once():
    text = str(evaluate(NAME, divides_by_zero))
    assert text.count("FAILED") == 1 and "10 more checks stopped on the same error" in text


def test_a_flood_of_output_is_cut_short_and_fails_nothing(capsys):
    def chatty(rewards, eps=1e-8):
        print("x" * 10**6)
        print("y\n" * 1000, file=sys.stderr)
        return RIGHT(rewards, eps)

    assert evaluate(NAME, chatty).passed
    text = str(evaluate(NAME, lambda *args, **named: -chatty(*args, **named)))
    assert "more left out" in text and len(text) < 3000
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("in_thread", [False, True])
def test_an_endless_loop_is_stopped(monkeypatch, in_thread):
    def stubborn(rewards, eps=1e-8):
        while True:
            try:
                rewards = rewards + 1
            except Exception:
                continue

    exercises.load(NAME)
    monkeypatch.setattr(isolation, "TIME_LIMIT", 0.2)
    reports = []
    worker = threading.Thread(target=lambda: reports.append(evaluate(NAME, stubborn)))
    if in_thread:
        worker.start()
        worker.join()
    else:
        worker.run()
    assert "endless loop" in reports[0].problem and "in stubborn" in reports[0].problem


@pytest.mark.parametrize("seed", [None, 3])
def test_a_loop_on_some_inputs_shows_the_input_unless_it_is_hidden(monkeypatch, seed):
    def stuck_on_one(rewards, eps=1e-8):
        while rewards.shape[1] == 1:
            pass
        return RIGHT(rewards, eps)

    exercise = exercises.load(NAME)
    monkeypatch.setattr(isolation, "TIME_LIMIT", 0.5)
    report = judge(exercise, stuck_on_one, hidden_seed=seed)
    assert not report.passed and "calls that ended" in report.problem
    assert ("rewards  [[" in str(report)) == report.results[0].passed == (seed is None)


def test_torch_has_one_thread_and_no_anomaly_mode_in_a_check_and_the_callers_after():
    seen = set()

    def watching(*args, **named):
        seen.add((torch.get_num_threads(), torch.is_anomaly_enabled()))
        return grpo_loss.right_loop(*args, **named)

    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with torch.autograd.set_detect_anomaly(True):
            assert evaluate("grpo_loss", watching).passed
            assert (torch.get_num_threads(), torch.is_anomaly_enabled()) == (3, True)
    finally:
        torch.set_num_threads(threads)
    assert seen == {(1, False)}


def test_checks_leave_random_state_dtype_and_grad_mode_alone():
    def meddling(*args, **named):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return grpo_loss.right_loop(*args, **named)

    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert evaluate("grpo_loss", meddling).passed
            assert not torch.is_grad_enabled()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert state() == before


def test_a_hidden_failure_names_clause_and_mistake_but_no_input():
    def leaking(rewards, eps=1e-8):
        print(rewards)
        if rewards.shape[1] == 7:
            raise ValueError(f"secret {rewards}")
        return group_advantages.wrong_other_std(rewards, eps)

    report = judge(exercises.load(NAME), leaking, part="values", hidden_seed=987654)
    assert report.mistakes == ["other_std"]
    for text in (str(report), report_html(report)):
        assert "population standard deviation" in text
        assert not any(secret in text for secret in ("[", "987654", "expected"))


@pytest.mark.parametrize("options", [{"part": "nope"}, {"hidden_seed": -1}, {"hidden_seed": "4"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="part|hidden_seed"):
        judge(exercises.load(NAME), RIGHT, **options)


def test_the_learners_text_stays_text_in_html():
    def markup(rewards, eps=1e-8):
        print("<img src=x onerror=alert(1)>")
        raise ValueError("<script>alert(1)</script>")

    page = report_html(evaluate(NAME, markup), ["<b>`<i>`"])
    assert "&lt;script&gt;" in page and "&lt;img" in page
    assert not any(tag in page for tag in ("<script", "<img", "<i>"))


def test_grpo_loss_has_a_deep_catalogue():
    exercise = exercises.load("grpo_loss")
    assert len(exercise.checks) >= 13 and len(exercise.mistakes) >= 30
