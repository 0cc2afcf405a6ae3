import pytest

from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.training.tasks.phrasing import Phrasing
from grpo_helpers.training.trainer import train
from grpo_helpers.views.rewards import gap_figure, noise_figure, noise_widget, verdict_table


def test_the_gap_is_drawn_from_the_runs_own_numbers():
    runs = [train(Phrasing(lambda *_: 0.5), seed=seed, steps=3, device="cpu") for seed in (0, 1)]
    reward, accuracy = gap_figure({"constant": runs}).axes[0].lines
    assert list(reward.get_ydata()) == [0.5] * 3
    assert accuracy.get_ydata() == pytest.approx((runs[0]["accuracy"] + runs[1]["accuracy"]) / 2)


@pytest.mark.parametrize(
    ("compare", "verdicts"),
    [
        (lambda got, truth: True, ["✓ paid", "false positive"]),
        (lambda got, truth: False, ["false negative", "✓ refused"]),
        (lambda got, truth: 1 / 0, ["raises"]),
    ],
)
def test_the_table_names_each_verdict_and_keeps_text_as_text(compare, verdicts):
    table = verdict_table({"<u>": compare}, [("<script>", "1")], [("2", "1")])
    assert all(verdict in table for verdict in verdicts)
    assert "<script>" not in table and "<u>" not in table


@pytest.mark.parametrize(("scale_std", "low", "high"), [(True, 0.5, 1), (False, 0, 0.02)])
def test_the_noise_bars_follow_the_switch(scale_std, low, high):
    bars = noise_figure(grpo_advantages, 0.01, scale_std).axes[3].patches
    assert low < sum(abs(bar.get_height()) for bar in bars) / 8 < high


@pytest.mark.slow
def test_the_widget_redraws_when_the_noise_moves():
    controls, problem, picture = noise_widget(grpo_advantages).children
    before = bytes(picture.value)
    controls.children[0].value = -6
    assert bytes(picture.value) != before
    assert problem.value == ""
