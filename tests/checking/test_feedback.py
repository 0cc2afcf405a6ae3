"""Reports on mistakes that the catalogue does not hold, and on several mistakes at once."""

import logging
import re
import time

import numpy as np
import pytest
import torch

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking import findings, isolation, probing
from grpo_helpers.checking.files import load_answer
from grpo_helpers.checking.runner import judge
from grpo_helpers.checking.shrinking import shrink
from grpo_helpers.checking.trials import CannotJudge, cases_of
from grpo_helpers.checking.values import has_long_digits
from grpo_helpers.views.feedback import report_html
from tests.exercises import corpus
from tests.exercises.answers.group_advantages import right_einsum

pytestmark = pytest.mark.usefixtures("patient_probes")
RIGHT = {answer.exercise: answer for answer in reversed(corpus.right_answers("tuning"))}
WITH_LAYOUT = [name for name in exercises.names() if exercises.load(name).layout.axes]


def report_on(name, *changes):
    answer = RIGHT[name]
    for change in changes:
        answer = answer.with_slip(f"? :: {change}")
    return evaluate(name, answer.load())


def flat(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("group_advantages", "range(len(row)) => range(len(row) - 1)", "0 at the last column"),
        ("group_advantages", "rewards[i] => rewards[0]", "repeats the right one's first row"),
        ("grpo_advantages", "append(adv) => insert(0, adv)", "groups in reverse order"),
        (
            "rloo_advantages",
            "// group_size * group_size => // group_size",
            "each group is right alone",
        ),
        ("kl_exact", "total = 0.0 => total = 1.0", "too large by 1"),
        ("kl_k3", "np.exp(d) - d - 1 => 3 * (np.exp(d) - d - 1)", "3 times the right one"),
        ("sequence_ratio", "old_logp[i] => old_logp[i - 1]", "`old_logp` read one row too early"),
        ("grpo_objective", "advantages[i] => advantages[0]", "first row of `advantages`"),
        ("response_logprobs", "columns, dim=1 => columns, dim=0", "transposed"),
        ("decoupled_surrogate", "capped * advantages => capped", "changing `advantages`"),
        ("extract_answer", "piece[:end] => piece[1:end]", "missing at the start"),
        ("gae_advantages", "next_value = values[i, t] => next_value = rewards[i, t]", "`gamma=0`"),
    ],
)
@pytest.mark.slow
def test_an_unknown_slip_gets_a_relation_and_no_name(name, change, said):
    report = report_on(name, change)
    assert not report.mistakes and said in " ".join(report.observations), report


def test_a_relation_is_claimed_only_for_the_inputs_on_which_it_held():
    def mostly_tripled(rewards, eps=1e-8):
        return right_einsum(rewards, eps) * (5 if rewards.shape == (3, 8) else 3)

    (said,) = evaluate("group_advantages", mostly_tripled).observations
    assert said == "On all 3 inputs of this check, your result is 3 times the right one."


def test_state_that_outlives_a_call_is_observed():
    def remembering(rewards, eps=1e-8, calls=[]):  # noqa: B006
        calls.append(1)
        return right_einsum(rewards, eps) + len(calls)

    assert "gives another result" in flat(evaluate("group_advantages", remembering))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (
            ["loss = -( => loss = (", "ref - lp => lp - ref", "old_logp.detach() => old_logp"],
            {"not_negated", "kl_flipped", "old_attached"},
        ),
        (
            ["(lp - old) => (lp - ref)", "- d - 1 => - d", "min=1)).mean() => min=1)).sum()"],
            {"ratio_to_reference", "k3_without_one", "response_sum"},
        ),
    ],
)
def test_three_mistakes_are_named_on_one_screen(changes, named):
    report = report_on("grpo_loss", *changes)
    assert set(report.mistakes) == named and len(str(report).splitlines()) <= 30


@pytest.mark.parametrize(
    ("name", "changes", "named", "said"),
    [
        (
            "grpo_objective",
            ["- beta * => + beta *", "advantages[i] => advantages[0]"],
            "kl_rewarded",
            "first row of `advantages`",
        ),
        (
            "group_advantages",
            [
                "math.sqrt(total / len(row)) => total / len(row)",
                "range(len(row)) => range(1, len(row))",
            ],
            "variance",
            "0 at the first column",
        ),
        (
            "sequence_ratio",
            [".detach() => ", "old_logp[i] => old_logp[i - 1]"],
            "old_not_detached",
            "one row too early",
        ),
    ],
)
def test_a_known_mistake_is_named_beside_an_unknown_one(name, changes, named, said):
    report = report_on(name, *changes)
    assert report.mistakes == [named] and said in " ".join(report.observations), report


def test_a_failure_is_shown_small_and_marked():
    def leaks_into_the_third_row(rewards, eps=1e-8):
        result = right_einsum(rewards, eps)
        result[2:, -1] += result[0, 0]
        return result

    rows = dict(evaluate("group_advantages", leaks_into_the_third_row).findings[0].rows)
    assert np.shape(eval(rows["rewards"])) == (3, 2) and not re.search(r"\d{3}", rows["rewards"])
    got, carets = rows["got"].splitlines()
    assert got[carets.index("^") :].rstrip("]") == got.rstrip("]").rpartition(" ")[2]


@pytest.mark.parametrize("name", WITH_LAYOUT)
def test_shrinking_stays_within_the_statement_and_ends_small_and_round(name):
    exercise = exercises.load(name)
    layout, tried = exercise.layout, []
    cases = [cases_of(check, None)[-1] for check in exercise.checks if check.part == "values"]
    for case in filter(layout.allows, cases):
        smallest = shrink(layout, case, lambda candidate: not tried.append(candidate))
        most = 8 if name == "gap_cause" else 4  # Its statement asks for two rows of several tokens.
        assert all(array.size <= most for array in layout.arrays(smallest).values()), smallest
        assert not any(map(has_long_digits, smallest.values())), smallest
    assert tried
    for case in tried:
        assert layout.allows(case)
        assert all(np.allclose(case[key].sum(-1), 1) for key in layout.sum_to_one)


def test_a_crash_lists_no_clause_that_it_merely_hit():
    def no_keepdim(rewards, eps=1e-8):
        return (rewards - rewards.mean(1)) / (rewards.std(1) + eps)

    report = evaluate("group_advantages", no_keepdim)
    assert report.mistakes == ["dropped_axis"] and str(report).count("FAILED") == 1
    assert "unchanged" not in str(report) + report_html(report)


def test_a_cause_vouches_for_nothing_else():
    """It may stand beside other faults."""
    for exercise in map(exercises.load, exercises.names()):
        for mistake in exercise.mistakes:
            assert not re.search(r"\b(is|are) right,? but", exercise.explain(mistake.id)), (
                mistake.id
            )


def test_a_missing_return_is_suggested_only_if_nothing_is_ever_returned():
    assert "`return` missing" in str(evaluate("extract_answer", lambda completion: None))
    report = report_on("extract_answer", "continue => return None")
    assert "None" in str(report) and "`return` missing" not in str(report)


def only_beyond_the_checks(misbehave):
    """A wrong answer that misbehaves on any input that its checks do not hold."""
    exercise, calls = exercises.load("group_advantages"), []
    known = {repr(case["rewards"]) for check in exercise.checks for case in cases_of(check, None)}

    def answer(rewards, eps=1e-8):
        if repr(rewards) not in known:
            calls.append(rewards)
            misbehave()
        return np.tanh(right_einsum(rewards, eps))

    return answer, calls


def spin():
    while True:
        print("x" * 1000)


def test_an_answer_that_loops_while_it_is_probed_is_stopped_once(monkeypatch, capsys):
    monkeypatch.setattr(probing, "CPU_SECONDS", 0.05)
    answer, calls = only_beyond_the_checks(spin)
    report = evaluate("group_advantages", answer)
    assert len(calls) == 1 and report.findings[0].rows and not report.problem
    assert capsys.readouterr() == ("", "")


def test_an_answer_that_waits_is_probed_only_until_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(probing, "WALL_SECONDS", 0.05)
    answer, calls = only_beyond_the_checks(lambda: time.sleep(0.06))
    assert evaluate("group_advantages", answer).findings and len(calls) <= 1


def test_a_crash_on_a_probe_does_not_replace_the_failure():
    answer, calls = only_beyond_the_checks(lambda: 1 / 0)
    assert "ZeroDivisionError" not in str(evaluate("group_advantages", answer)) and calls


@pytest.mark.parametrize("hidden_seed", [None, 41])
def test_grading_calls_an_answer_on_its_checks_alone(monkeypatch, hidden_seed):
    if hidden_seed is None:
        monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    exercise, calls = exercises.load("group_advantages"), []

    def tripled(rewards, eps=1e-8):
        calls.append(rewards)
        return 3 * right_einsum(rewards, eps)

    report = judge(exercise, tripled, hidden_seed=hidden_seed)
    assert len(calls) == sum(len(cases_of(check, hidden_seed)) for check in exercise.checks)
    assert not report.passed and not report.observations


def test_a_fault_in_an_experiment_costs_no_verdict(monkeypatch, caplog):
    monkeypatch.setattr(findings, "shrink", None)
    with caplog.at_level(logging.INFO):
        report = report_on("kl_k3", "(ref_logp, logp) => (logp, ref_logp)")
    assert report.mistakes == ["flipped"] and "An experiment failed" in caplog.text


@pytest.mark.parametrize(
    "spoil",
    [
        lambda result: {f"<b>{key}": np.full((6, 6), 1 / 3) for key in range(50)},
        lambda result: "line\n" * 99,
        lambda result: np.ones((2,) * 5) / 7,
        lambda result: np.zeros((0, 3)),
        lambda result: [result, None],
        lambda result: torch.ones(70, 70),
    ],
)
def test_any_result_gets_a_report_that_fits_a_screen(spoil, caplog):
    def answer(rewards, eps=1e-8):
        print("debug\n" * 20)
        return spoil(right_einsum(rewards, eps))

    with caplog.at_level(logging.INFO):
        report = evaluate("group_advantages", answer)
    lines = str(report).splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 100 and not caplog.text
    assert "<b>0" not in report_html(report)


@pytest.mark.slow
def test_a_slow_library_is_waited_for_and_a_slow_file_is_not_called_a_loop(tmp_path, monkeypatch):
    slow = "import time\nfor _ in range(60):\n    time.sleep(0.02)\n"
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "slow_library.py").write_text(slow)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(isolation, "TIME_LIMIT", 0.6)
    assert load_answer("import slow_library\nanswer = 7", "answer", "mine.py") == 7
    with pytest.raises(CannotJudge, match=r"mine.py was still loading .*line 3") as error:
        load_answer(slow, "answer", "mine.py")
    assert "endless loop" not in str(error.value)


def test_a_mistake_in_a_step_shows_through_a_mistake_in_its_caller():
    exercise = exercises.load("pass_at_k")
    edits = {mistake.id: mistake.edits[0] for mistake in exercise.mistakes}
    both = (edits["plug_in"] + edits["divided_by_n"]).apply(exercise.reference)
    assert both(np.array([[1, 0, 0, 0]]), 2) == pytest.approx((1 - 0.75**2) / 4)


def test_a_case_is_not_shrunk_into_one_that_the_statement_leaves_open():
    """With no answer block, a reward need not read the ground truth at all."""
    exercise = exercises.load("math_accuracy_reward")
    report = judge(exercise, exercise.wrong("hides_bad_truth"), trusted=True)
    assert report.mistakes == ["hides_bad_truth"] and "</answer>" in str(report)


def test_shrinking_keeps_a_valid_token_in_every_row():
    exercise = exercises.load("grpo_loss")
    report = judge(exercise, exercise.wrong("token_mean"), trusted=True)
    assert dict(report.findings[0].rows)["mask"] == "[[1., 0.], [1., 1.]]"


def handed_in(slip):
    answers = (a for count in (1, 3) for a in corpus.wrong_answers("seventh_class", count))
    (answer,) = (a for a in answers if any(slip in made for made in a.slips))
    return evaluate(answer.exercise, answer.load())


def test_a_mistake_is_not_named_for_one_word_that_the_answer_also_gives_elsewhere():
    report = handed_in("if not first_step")
    assert not report.passed and not report.mistakes


def test_the_wrong_axis_is_not_also_called_a_division_by_the_width():
    assert "grpo_by_width" not in handed_in("w.sum(dim=0").mistakes


@pytest.mark.usefixtures("patient_repairs")
@pytest.mark.parametrize(
    ("slip", "said"),
    [('=> or "sequence_mask"', "compares only once"), ("mask = pos =", "shares an array")],
)
def test_slips_of_python_itself_are_found(slip, said):
    (place,) = handed_in(slip).places
    assert said in place and place.endswith("every check passes.")


def test_a_named_mistake_is_not_observed_again_beside_another():
    report = evaluate("completion_mask", lambda tokens, eos_id: (tokens == eos_id).cumsum(1) == 0)
    assert set(report.mistakes) == {"eos_dropped", "one_id_only"} and not report.observations


def test_a_text_keeps_the_blocks_that_its_mistake_is_about():
    def greedy(completion):
        found = re.findall(r"<answer>(.*)</answer>", completion, re.DOTALL)
        return found[-1].strip() if found else None

    shown = dict(evaluate("extract_answer", greedy).findings[0].rows)["completion"]
    assert shown.count("<answer>") == shown.count("</answer>") == 2


@pytest.mark.usefixtures("patient_repairs")
def test_a_change_does_not_make_a_mistake_in_results_that_were_explained():
    assert "nothing_dropped" not in handed_in("torch.softmax(result").mistakes


@pytest.mark.usefixtures("patient_repairs")
def test_a_shared_input_is_named_for_why_it_matters():
    assert handed_in("row = list(prompt)").mistakes == ["pads_in_place"]
