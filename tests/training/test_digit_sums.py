import pytest
import torch

from grpo_helpers.training.device import seeded
from grpo_helpers.training.tasks import digit_sums
from grpo_helpers.training.tasks.warm_start import examples

PROMPT = torch.tensor([[3, 1, 4, 1, 5]])


def tokens(text):
    return torch.tensor([[digit_sums.SYMBOLS.index(symbol) for symbol in text]])


def test_the_teacher_writes_the_two_styles():
    assert digit_sums.direct(PROMPT).equal(tokens("=4."))
    assert digit_sums.worked(PROMPT).equal(tokens("34894=4."))


@pytest.mark.parametrize("text", ["=4.", "=4....", "34894=4.", "00=4.", "3489400=4."])
def test_the_reward_reads_the_final_answer_and_never_the_working(text):
    assert digit_sums.is_right(PROMPT, tokens(text)).item()


@pytest.mark.parametrize(
    "text", [".", "4.", "=4", "=5.", "=44.", "=3=4.", "==4.", "=..", ".=4.", "34894=5.", "34894"]
)
def test_wrong_hedged_and_unfinished_answers_earn_nothing(text):
    assert not digit_sums.is_right(PROMPT, tokens(text)).item()


@pytest.mark.parametrize(
    "text, sound", [("34894=4.", True), ("34894=4...", True), ("35894=4.", False), ("=4.", False)]
)
def test_sound_means_every_step_shown_and_right(text, sound):
    assert digit_sums.is_sound(PROMPT, tokens(text)).item() == sound


@pytest.mark.parametrize("digits", [5, 12])
def test_held_out_prompts_are_never_trained_on_and_have_every_answer_equally_often(digits):
    with seeded(0):
        sides = [digit_sums.questions(20_000, digits, held_out) for held_out in (False, True)]
    trained, held_out = ({tuple(row) for row in side.tolist()} for side in sides)
    assert not trained & held_out
    for side in sides:
        assert side.shape == (20_000, digits)
        for values in (side.sum(1) % 10, side[:, 0], side[:, -1]):
            assert (values.bincount() / len(side)).tolist() == pytest.approx([0.1] * 10, abs=0.015)


@pytest.mark.parametrize("rows, working", [(6, 0.1), (6, 1.0), (0, 0.0)])
def test_the_warm_start_weights_the_choice_of_style_by_the_teachers_mix(rows, working):
    responses, weights = examples(PROMPT.expand(8, -1), rows, working)
    worked = digit_sums.shows_working(responses)
    assert worked.sum() == rows
    assert weights[worked, 0].sum() / weights[:, 0].sum() == pytest.approx(working)
    assert digit_sums.is_right(PROMPT, responses).all()
    assert weights[:, 1:].sum(1).tolist() == [7] * rows + [2] * (8 - rows)
