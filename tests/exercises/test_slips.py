"""The written slips get their labels, and a seeded share of the mutants shows no hole."""

import logging
import random
from itertools import product

import pytest

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking.isolation import standard_state
from grpo_helpers.checking.runner import judge
from grpo_helpers.checking.trials import run_trials
from tests.exercises import corpus
from tests.exercises.mutants import Mutant, mutants, outcome

RIGHT = [answer for name in corpus.SETS for answer in corpus.right_answers(name)]
SINGLES = corpus.wrong_answers("tuning")
MUTANTS_EACH = 30


@pytest.mark.parametrize("name", sorted({answer.exercise for answer in RIGHT}))
@pytest.mark.slow
def test_right_answers_pass_visible_and_hidden_checks(name):
    for answer, seed in product((a for a in RIGHT if a.exercise == name), [None, 41]):
        report = judge(exercises.load(name), answer.load(), hidden_seed=seed)
        assert report.passed, f"{answer.source}\n{report}"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*corpus.SETS} - {"subtle", "right", corpus.FRESH}))
def test_every_slip_fails_a_check(name):
    def passes(answer):
        exercise, fn = exercises.load(answer.exercise), answer.load()
        runs = (run_trials(exercise, fn, [check], None, False) for check in exercise.checks)
        with standard_state():
            return all(trial.passed for trials in runs for trial in trials)

    assert not [answer.slips for answer in corpus.wrong_answers(name) if passes(answer)]


@pytest.mark.slow
@pytest.mark.usefixtures("patient_probes")
@pytest.mark.parametrize("name", sorted({answer.exercise for answer in SINGLES}))
def test_each_slip_gets_its_label_and_no_other_on_one_screen(name, caplog):
    caplog.set_level(logging.INFO, "grpo_helpers.checking")
    for answer in (answer for answer in SINGLES if answer.exercise == name):
        report = evaluate(name, answer.load())
        assert not report.passed and len(str(report).splitlines()) <= 30, answer.slips
        assert set(report.mistakes) == set(answer.mistakes) - {corpus.UNKNOWN}, answer.slips
        assert report.findings[0].rows
    assert not caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in exercises.names() if n not in ("diagnose", "repair")])
def test_a_mutant_is_caught_or_equivalent(name):
    found = mutants(name)
    count = 6 if name == "code_execution_reward" else min(len(found), MUTANTS_EACH)
    outcomes = {m.change: outcome(m) for m in random.Random(0).sample(found, count)}
    assert not {change: shown for change, (verdict, shown) in outcomes.items() if verdict == "hole"}
    assert any(verdict == "caught" for verdict, _ in outcomes.values())


def test_a_hole_would_be_found():
    right = "def kl_k1(logp, ref_logp):\n    return logp - ref_logp"
    wrong = f"{right} + (logp.size == 11)"  # The checks hold no such size; their variations do.
    assert outcome(Mutant("kl_k1", "kl_k1", right, wrong, ""))[0] == "hole"
