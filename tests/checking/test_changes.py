"""Each kind of slip is described by its own sentence, on the line where it was made."""

import re

import pytest

from grpo_helpers import evaluate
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
        ("/ (group_size - 1) => / (len(rewards) - 1)", Slip.COUNTED),
    ],
)
def test_slips_in_one_answer(change, slip):
    assert_described(RLOO.with_slip(f"? :: {change}"), slip)


@pytest.mark.parametrize(
    ("name", "written", "slip"),
    [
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
    ],
)
def test_slips_in_the_written_sets(name, written, slip):
    assert_described(next(a for a in corpus.wrong_answers(name) if written in a.slips[0]), slip)
