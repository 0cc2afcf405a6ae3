"""Locating a slip by changing one place of the answer, and what that must never do."""

import gc
import re
import time
from contextlib import closing

import numpy as np
import pytest

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking import limits, repairs, workbench
from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.files import load_answer
from grpo_helpers.checking.isolation import TimeLimiter, standard_state
from grpo_helpers.checking.probing import Prober
from grpo_helpers.checking.programs import Unfit, read_program
from grpo_helpers.checking.runner import judge
from grpo_helpers.checking.slips import Slip
from grpo_helpers.checking.trials import run_trials
from grpo_helpers.checking.versions import Version
from grpo_helpers.views.feedback import report_html
from tests.exercises import corpus

pytestmark = pytest.mark.usefixtures("patient_repairs")
RIGHT = {answer.exercise: answer for answer in corpus.right_answers("unlabelled")}
EARLY_RETURN = "⏎    return out => ⏎        return out && empty_like => zeros_like"
HALVED = "def kl_k2(logp, ref_logp):\n    d = logp - ref_logp\n    {}\n    return d ** 2 / 2 + 3\n"


def with_slips(name, *changes):
    answer = RIGHT[name]
    for change in changes:
        answer = answer.with_slip(f"? :: {change}")
    return answer


def lines_named(report):
    return {int(re.match(r"Line (\d+)", place)[1]) for place in report.places}


def answer_with(statement, before=""):
    source = f"import numpy as np\n{before}\n{HALVED.format(statement)}"
    return load_answer(source, "kl_k2", "answer.py")


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("rloo_advantages", EARLY_RETURN, "`return out` is indented too far"),
        ("aggregate_loss", "~keep => keep", "is the opposite of what it should be"),
        ("group_advantages", "r.shape[1] => r.shape[0]", "uses the wrong axis"),
        ("overlong_penalty", "= max_length - buffer => = buffer - buffer", "the wrong variable"),
    ],
)
def test_a_slip_is_found_on_its_line(name, change, said):
    answer = with_slips(name, change)
    report = evaluate(name, answer.load())
    (place,) = report.places
    assert said in place and place.endswith("every check passes.")
    assert lines_named(report) <= answer.changed_lines and not report.mistakes


def test_a_slip_and_a_known_mistake_that_hide_each_other_are_both_named():
    answer = with_slips("rloo_advantages", EARLY_RETURN, "(group_size - 1) => group_size")
    report = evaluate("rloo_advantages", answer.load())
    assert len(report.causes) == 2 and "indented too far" in report.places[-1]
    assert lines_named(report) <= answer.changed_lines


@pytest.mark.slow
def test_slips_that_spoil_the_same_numbers_are_told_apart_by_the_steps_on_the_way():
    source = (
        "def sapo_surrogate(ratio, advantages, tau_pos=1.0, tau_neg=1.05):\n"
        "    tau = torch.where(advantages > 0, tau_pos + 0 * ratio, tau_neg + 0 * ratio)\n"
        "    gate = torch.sigmoid(tau / (ratio - 1))\n"
        "    scaled = 4 / (tau * gate)\n"
        "    return scaled + advantages\n"
    )
    report = evaluate("sapo_surrogate", corpus.Answer("sapo_surrogate", source).load())
    quoted = [place.split("`")[1] for place in report.places]
    assert quoted == ["tau / (ratio - 1)", "4 / (tau * gate)", "scaled + advantages"]
    assert report.places[-1].endswith("every check passes.") and not report.mistakes


def test_the_line_that_loses_a_variable_is_named_and_not_one_that_could_go_around_it():
    source = (
        "def kl_k1(logp, ref_logp):\n    new = logp * 1\n    ref = logp * 1\n    return new - ref"
    )
    assert lines_named(evaluate("kl_k1", load_answer(source, "kl_k1", "answer.py"))) == {3}


def test_a_change_that_a_later_one_makes_needless_is_left_out():
    exercise, answer = exercises.load("kl_k2"), answer_with("d = d * 1")
    program = read_program(exercise, answer)
    changes = {(c.slip, program.cited(c.place)[8:]): c for c in program.changes(exercise)}
    made = changes[Slip.ORDER, "`logp - ref_logp`"], changes[Slip.FACTOR, "`d ** 2 / 2 + 3`"]
    both = program.redone(made, exercise)

    def version(program, repairs, fn):
        trials = run_trials(exercise, fn, exercise.checks, None, False)
        return Version(program, repairs, Evidence(exercise, trials), ())

    with standard_state(), closing(TimeLimiter()) as limiter:
        bench = workbench.Workbench(Prober(exercise, answer, limiter), time.process_time())
        search = repairs._Search(bench, version(program, (), answer))
        search._consider(version(both, made, both.compiled([])(-1, 0)))
    assert search.best.repairs == made[1:]


def test_a_change_that_skips_the_faulty_lines_is_no_repair():
    gathered = "torch.zeros_like(probs).scatter(-1, order, ordered) => ordered.gather(-1, order)"
    answer = with_slips("top_p_filter", ", descending=True => ", gathered)
    report = evaluate("top_p_filter", answer.load())
    assert lines_named(report) <= answer.changed_lines and "nothing_dropped" not in report.mistakes


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("kl_k1", "def kl_k1(logp, ref_logp):\n    return -logp"),
        ("kl_k2", "def kl_k2(logp, ref_logp):\n    return (logp - ref_logp) ** 4 / 2"),
        ("kl_k3", "def kl_k3(logp, ref_logp):\n    d = ref_logp - logp\n    return 1 + 0 * d"),
    ],
)
@pytest.mark.slow
def test_a_known_mistake_that_a_change_makes_is_not_the_learners(name, source):
    assert not evaluate(name, load_answer(source, name, "answer.py")).mistakes


@pytest.mark.parametrize("calls", [30, 100, 300, 1000])
@pytest.mark.slow
def test_a_search_that_is_cut_short_names_no_innocent_line(calls, monkeypatch):
    monkeypatch.setattr(workbench, "MOST_CALLS", calls)
    answer = with_slips("grpo_loss", "(ratio * valid).sum() => ratio.sum()")
    assert lines_named(evaluate("grpo_loss", answer.load())) <= answer.changed_lines


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT)
def test_no_line_is_named_but_that_of_the_slip(name):
    for answer in (a for a in corpus.wrong_answers("unlabelled") if a.exercise == name):
        report = evaluate(name, answer.load())
        assert lines_named(report) <= answer.changed_lines, answer.slips
        assert len(str(report).splitlines()) <= 30


@pytest.mark.parametrize(
    ("statement", "before"),
    [
        ("open('log', 'a').write('x')", ""),
        ("np.save('d', d)", ""),
        ("d.tofile('d')", ""),
        ("import os", ""),
        ("shutil.which('x')", "import shutil"),
        ("log.seen = d", "class log: pass"),
        ("global seen", ""),
        ("eval('d')", ""),
    ],
)
def test_code_that_can_reach_outside_is_never_run_changed(statement, before):
    exercise = exercises.load("kl_k2")
    read_program(exercise, answer_with("pass", before))
    with pytest.raises(Unfit):
        read_program(exercise, answer_with(statement, before))


def test_changed_code_works_on_copies_of_the_learners_globals():
    answer = answer_with("d = d * scale[0]", "scale = np.ones(1)")
    assert evaluate("kl_k2", answer).places
    program = read_program(exercises.load("kl_k2"), answer)
    assert program.compiled([])(-1, 0).__globals__["scale"] is not answer.__globals__["scale"]


def test_large_values_of_changed_code_are_not_kept():
    seen = []
    program = read_program(exercises.load("kl_k2"), answer_with("np.ones(100_000) * 2"))
    program.compiled([])(-1, 0, seen)(np.ones(2), np.ones(2))
    assert seen and all(value.size == 2 for value in seen)


@pytest.mark.parametrize("enabled", [True, False])
def test_garbage_collection_is_left_as_it_was(enabled):
    gc.enable() if enabled else gc.disable()
    try:
        assert evaluate("kl_k2", answer_with("pass")).places and gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_change_that_makes_a_loop_endless_is_passed_over():
    answer = answer_with("k = 3\n    while k > 0:\n        k -= 1")
    assert "`d ** 2 / 2 + 3`" in evaluate("kl_k2", answer).places[0]


@pytest.mark.parametrize(
    "statement",
    [
        "rows = [[0]]; rows.append([rows, 1])",
        "rows = [[0]]; rows[0][0] = rows",
        "rows = []; rows += [rows, rows]",
        "rows = [[]]; row = rows[0]; row.append({1: rows})",
        "np.zeros(len(d) * 10**9)",
        "2 ** (len(d) * 10**9)",
        "while True: pass",
    ],
)
def test_changed_code_is_stopped_before_it_can_crash_or_hang_the_kernel(statement):
    program = read_program(exercises.load("kl_k2"), answer_with(statement))
    with pytest.raises((OverflowError, limits.Runaway)):
        program.compiled([])(-1, 100)(np.ones(1), np.ones(1))


def test_an_answer_that_keeps_state_outside_gets_no_line():
    calls = []

    def kl_k2(logp, ref_logp):
        calls.append(1)
        return np.square(logp - ref_logp) / 2 + len(calls) - 1

    assert not evaluate("kl_k2", kl_k2).places


def test_a_default_that_keeps_state_is_named_and_an_idle_one_is_not():
    def kl_k2(logp, ref_logp, calls=[]):  # noqa: B006
        calls.append(1)
        return np.square(logp - ref_logp) / 2 + len(calls) - 1

    def idle(logp, ref_logp, calls=[]):  # noqa: B006
        calls.append(1)
        return np.square(logp - ref_logp) / 2 + 3

    (kept,), (other,) = (evaluate("kl_k2", fn).places for fn in (kl_k2, idle))
    assert Slip.KEPT.value in kept and Slip.FACTOR.value in other


def test_an_idle_default_is_not_blamed_for_the_state_that_another_keeps():
    def kl_k2(
        logp,
        ref_logp,
        options={},  # noqa: B006
        calls=[],  # noqa: B006
    ):
        calls.append(1)
        return np.square(logp - ref_logp) / 2 + len(calls) - 1

    report = evaluate("kl_k2", kl_k2)
    assert not report.passed and "options" not in str(report)


def test_a_clause_that_fails_for_the_same_slip_is_not_shown():
    answer = next(a for a in corpus.wrong_answers("tuning") if "correct.shape[0]" in a.slips[0])
    report = evaluate("pass_at_k", answer.load())
    assert len(report.findings) == len(report.causes) == 1


def test_grading_changes_no_code():
    assert not judge(exercises.load("kl_k2"), answer_with("pass"), hidden_seed=1).places


def test_a_quoted_line_stays_text():
    source = "def kl_k1(logp, ref_logp):\n    return logp - ref_logp + len('<img src=x>`**')\n"
    report = evaluate("kl_k1", load_answer(source, "kl_k1", "answer.py"))
    assert "<img src" in report.places[0] and "<img" not in report_html(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "slips", "false"),
    [
        (
            "decoupled_surrogate",
            ["1 + clip_high => 1 + clip_low", "clip(ratio, floor, => clip(ratio, None,"],
            "ranges_swapped",
        ),
        (
            "clipped_surrogate",
            [
                "1.0 - clip_eps => -clip_eps && 1.0 + clip_eps => clip_eps",
                "ratio.clamp( => (ratio * advantages).clamp( && bounded * advantages => bounded",
            ],
            "advantage_left_out",
        ),
        (
            "grpo_loss",
            ["adv, clip_eps) => adv)", "(ratio - 1).abs() => ratio.abs() - 1"],
            "clipfrac_fixed_range",
        ),
    ],
)
def test_a_mistake_that_two_others_only_look_like_is_not_named(name, slips, false):
    answer = next(a for a in corpus.right_answers("homework") if a.exercise == name)
    for slip in slips:
        answer = answer.with_slip(f"? :: {slip}")
    report = evaluate(name, answer.load())
    assert len(report.causes) == 2 and false not in report.mistakes, report


def checked(name, source):
    return evaluate(name, corpus.Answer(name, source).load())


def test_an_effect_of_the_faulty_line_is_not_named_as_a_mistake():
    source = (
        "def cispo_surrogate(ratio, logp, advantages, cap=5.0):\n"
        "    return ratio.detach().clamp(max=cap) * advantages * ratio"
    )
    report = checked("cispo_surrogate", source)
    assert len(report.places) == 1 and not report.mistakes


def test_one_faulty_line_is_preferred_to_a_mistake_and_a_line():
    source = (
        "def kl_exact(p, q):\n"
        "    kept = [i for i in range(len(p)) if p[i] != 0]\n"
        "    entropy = sum(p[i] * np.log(p[i]) for i in kept)\n"
        "    cross = -sum(p[i] * np.log(q[i]) for i in kept)\n"
        "    return float(cross - entropy)"
    )
    report = checked("kl_exact", source)
    assert len(report.places) == 1 and not report.mistakes


def test_a_stand_in_for_an_undefined_name_brings_no_mistake():
    source = (
        "def completion_mask(tokens, eos_id):\n"
        "    for e in [eos_id] if isinstance(eos_id, int) else eos_id:\n"
        "        hit |= tokens == e\n"
        "    return hit.cumsum(1) - hit.long() == 0"
    )
    report = checked("completion_mask", source)
    assert "UnboundLocalError" in str(report) and not report.mistakes
