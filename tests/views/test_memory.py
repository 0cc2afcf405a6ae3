from grpo_helpers.training.analysis.memory_budget import Setup
from grpo_helpers.views.memory import memory_figure


def test_each_bar_says_in_words_whether_it_fits():
    (ax,) = memory_figure(Setup(0.5e9)).axes
    assert [text.get_text().split(": ")[1] for text in ax.texts] == ["too big", "fits", "fits"]
