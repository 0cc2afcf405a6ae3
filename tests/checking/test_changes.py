"""Each kind of slip is described by its own sentence, on the line where it was made."""

import re
from dataclasses import replace

import pytest

from grpo_helpers import evaluate, exercises
from grpo_helpers.checking.runner import judge
from grpo_helpers.checking.slips import Slip
from tests.exercises import corpus

pytestmark = [pytest.mark.usefixtures("patient_repairs"), pytest.mark.slow]

RLOO = corpus.Answer(
    "rloo_advantages",
    """def rloo_advantages(rewards, group_size):
    if group_size < 2 or len(rewards) % group_size:
        raise ValueError("bad group_size")
    out = []
    for group in rewards.reshape(-1, group_size):
        total = 0
        for reward in group:
            total = total + reward
        out += [reward - (total - reward) / (group_size - 1) for reward in group]
    return torch.stack(out)""",
)


def assert_described(answer, slip):
    (place,) = evaluate(answer.exercise, answer.load()).places
    assert slip.value in place and int(re.search(r"\d+", place)[0]) in answer.changed_lines


@pytest.mark.parametrize(
    ("change", "slip"),
    [
        ("reshape(-1, group_size) => reshape(group_size, -1).T", Slip.TRANSPOSED),
        ("for reward in group] => for reward in group if reward]", Slip.FILTERED),
        ("total = total + reward => total = reward", Slip.OVERWRITES),
    ],
)
def test_slips_in_one_answer(change, slip):
    assert_described(RLOO.with_slip(f"? :: {change}"), slip)


@pytest.mark.parametrize(
    ("name", "written", "slip"),
    [
        ("engineers", "/ (G - 1) => / (len(rewards) - 1)", Slip.COUNTED),
        ("classroom", "[..., 0] => .squeeze()", Slip.NO_AXIS),
        ("engineers", "continue  # nothing => break", Slip.STOPS),
        ("practice", "=> flags = []⏎    for episode", Slip.CARRIED),
        ("homework", "=> ⏎    attention[row, :cursor]", Slip.TOO_SHALLOW),
        ("assorted", "at = end => at += end", Slip.ACCUMULATES),
        ("practice", 'col != float("nan")', Slip.NAN_COMPARED),
        ("everyday", "4 / (tau * soft)", Slip.BRACKETS),
        ("homework", "range(k) => range(1, k + 1)", Slip.SHIFTED),
        ("coursework", "out[start + j] => out[j]", Slip.OFFSET),
        ("assorted", "mask[i, => mask[:,", Slip.NO_INDEX),
        ("homework", "return kept.reshape(probs.shape) => return kept", Slip.NOT_SHAPED),
        ("fourth_class", "zip(active, turns)", Slip.SHRINKS),
        ("fourth_class", "loss_mask & previous", Slip.INVERTED),
        ("third_class", "cols[::-1] => cols", Slip.BACKWARDS),
        ("third_class", "(filled - mean) * applies", Slip.UNMASKED),
        ("handed_in", "mask.to(torch.bool) => mask", Slip.NOT_BOOL),
        ("boundaries", "max(*map(len, rows))", Slip.UNPACKED),
        ("boundaries", "(ratio > 1.2)", Slip.FIXED),
        ("boundaries", "F.normalize(kept, p=1)", Slip.NO_AXIS),
    ],
)
def test_slips_in_the_written_sets(name, written, slip):
    assert_described(next(a for a in corpus.wrong_answers(name) if written in a.slips[0]), slip)


def report_on(name, exercise, *written):
    answers = (a for a in corpus.wrong_answers(name, len(written)) if a.exercise == exercise)
    answer = next(a for a in answers if all(text in " ".join(a.slips) for text in written))
    return evaluate(exercise, answer.load())


@pytest.mark.parametrize(
    ("exercise", "written", "slip"),
    [
        ("pass_at_k", "if c > 0]", Slip.FILTERED),
        ("decoupled_surrogate", "clamp(1 - clip_high", Slip.BOUND),
    ],
)
def test_a_step_that_a_change_would_only_switch_off_is_named_itself(exercise, written, slip):
    assert slip.value in report_on("assorted", exercise, written).places[0]


def test_a_change_that_spoils_right_results_brings_no_mistake_with_it():
    report = report_on("assorted", "clipped_surrogate", "1 / (1 + clip_eps)", ".detach()")
    assert report.mistakes == ["clip_in_log_space"] and ".detach()" in report.places[0]


def test_a_mistake_at_the_edges_is_named_beside_a_faulty_formula():
    report = report_on("students", "effective_sample_size", "(w * 2)", "/ torch.exp(top)")
    assert report.mistakes == ["overflows"] and "`w * 2`" in report.places[0]


def test_the_types_in_a_tuple_are_named_beside_a_faulty_line():
    report = report_on("classroom", "episode_masks", "i % 2", "dtype=torch.bool")
    assert report.mistakes == ["not_bool"] and len(report.places) == 1


def test_a_mistake_is_named_once_whatever_its_spellings():
    assert report_on("students", "pass_at_k", "row[:k]", "0 <= k").mistakes == ["k_unchecked"]


def test_a_third_mistake_is_kept_when_only_another_spelling_fits_every_check():
    report = report_on("students", "grpo_loss", "(ratio, adv)", "ref - old", "(lengths > 0)")
    assert {*report.mistakes} == {"clip_eps_ignored", "kl_of_old", "empty_row_dropped"}


def test_two_mistakes_that_fit_only_together_and_on_copied_numbers_are_not_named():
    exercise = exercises.load("spread_advantages")
    others = [mistake for mistake in exercise.mistakes if mistake.id != "turn_at_the_end_missed"]
    answer = next(a for a in corpus.wrong_answers("handed_in") if "flags + [False]" in a.slips[0])
    assert judge(exercise, answer.load()).mistakes == ["turn_at_the_end_missed"]
    assert not judge(replace(exercise, mistakes=others), answer.load()).mistakes


def test_nothing_is_named_by_elimination_while_a_known_mistakes_check_has_another_fault():
    report = report_on("handed_in", "grpo_loss", "ratio.sum()", "clip_eps", "advantages")
    assert {*report.mistakes} == {"advantages_attached", "clipfrac_one_side"}


@pytest.mark.parametrize(
    ("exercise", "written", "false"),
    [
        ("top_p_filter", ["argsort(row)", "out = out /"], "nothing_dropped"),
        ("cispo_surrogate", ["ratio.clone()", "clamp(cap)", "torch.minimum"], "not_capped"),
    ],
)
def test_a_mistake_that_a_dropped_step_leaves_is_not_named(exercise, written, false):
    assert false not in report_on("learners", exercise, *written).mistakes


def test_a_comparison_that_would_only_skip_the_faulty_branch_is_not_blamed():
    (place,) = report_on("boundaries", "group_advantages", "np.ones_like(r)").places
    assert "ones_like" in place


def test_a_mistake_that_some_rows_are_free_of_is_not_named():
    report = report_on("hurried", "spread_advantages", "loss_mask[:, -1:]", "torch.log")
    assert "discount_ignored" not in report.mistakes


def test_a_change_that_spreads_a_mistake_to_more_rows_is_not_a_repair():
    assert not report_on("hurried", "top_p_filter", "remove[0]", "0.99").places


def test_validation_in_the_wrong_order_is_named_beside_another_mistake():
    report = report_on("third_class", "grpo_advantages", "n % g != 0 or g < 2", "(var + eps)")
    assert {*report.mistakes} == {"accepts_tiny_groups", "eps_under_root"}


def test_a_mistake_that_is_named_by_elimination_gets_a_small_input():
    report = report_on("boundaries", "pass_at_k", "k > correct.size")
    assert report.mistakes == ["k_unchecked"] and len(str(report).splitlines()) < 15


def test_a_crash_in_the_check_of_unchanged_inputs_is_not_taken_for_a_change():
    report = report_on("second_class", "completion_mask", "flags |= tokens", "(list, tuple)")
    assert report.mistakes == ["second_eos_ignored"] and Slip.ONE_TYPE.value in report.places[0]


def test_one_line_is_preferred_to_two_mistakes_that_only_add_up_to_it():
    report = report_on("fifth_class", "gap_cause", "row <= 1e-4")
    assert not report.mistakes and Slip.SIGN.value in report.places[0]


def test_a_change_that_only_makes_a_copy_is_described_as_one():
    assert Slip.IN_PLACE.value in report_on("fifth_class", "left_pad", "pos = att").places[0]
