"""A saved run is resumed only with the functions that it was trained with."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch

from grpo_helpers.training.errors import LlmError
from grpo_helpers.training.fine_tuning import LlmTrainer
from grpo_helpers.training.fingerprint import fingerprint
from grpo_helpers.training.policies.pretrained import load
from grpo_helpers.training.settings import LlmParts
from tests.training.llm.models import PROBLEMS, SEVENS, tiny_settings

CELL = """
import re
WEIGHTS = {"right": 1.0}
PATTERN = re.compile("a+")
def helper(text):
    return text.strip() in {"7", "seven"}
class Judge:
    def __init__(self, bonus):
        self.bonus = bonus
    def __call__(self, text):
        return self.bonus * len(text)
judge = Judge(0.5)
def scaled(factor):
    return lambda x: factor * x
double = scaled(2)
def reward(text, answer, floor=0):
    return max(floor, WEIGHTS["right"] * helper(text) + double(judge(PATTERN.sub("", text))))
"""


def of_cell(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return fingerprint({"reward_fn": scope["reward"]})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max(floor", "min(floor"),
        ("floor=0", "floor=-1"),
        ("1.0}", "0.2}"),
        ('"a+"', '"b+"'),
        ("strip", "lower"),
        ('"seven"', '"six"'),
        ("Judge(0.5)", "Judge(0.6)"),
        ("bonus * len", "bonus + len"),
        ("scaled(2)", "scaled(3)"),
    ],
)
def test_a_change_to_the_code_or_to_what_it_uses_is_noticed(old, new):
    assert of_cell(CELL.replace(old, new)) != of_cell(CELL)


def test_comments_layout_and_other_cells_are_no_change():
    assert of_cell(f"unused = 3\n\n# A comment\n{CELL}".replace("(text):", "( text ):")) == of_cell(
        CELL
    )


def test_the_arguments_of_a_partial_count():
    first, second = (fingerprint({"f": partial(round, ndigits=n)}) for n in (1, 2))
    assert first != second


@pytest.mark.slow
def test_another_process_gets_the_same_fingerprint():
    imports = "from grpo_helpers.training.fingerprint import fingerprint"
    code = f"{CELL}\n{imports}\nprint(fingerprint(dict(reward_fn=reward)))"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert said.stdout.strip() == str(of_cell(CELL))


def train(folder, parts=SEVENS, steps=1, **options):
    settings = tiny_settings(steps=steps)
    trainer = LlmTrainer(load(settings, "cpu"), PROBLEMS, settings, parts, folder=folder, **options)
    trainer.train()
    return trainer


EIGHTS = replace(SEVENS, reward_fn=lambda text, answer: text.count("8") / 8)


@pytest.mark.slow
def test_a_run_says_whether_it_starts_resumes_or_is_finished_and_where(tmp_path, capsys):
    for steps, words in (1, "Starting a run"), (2, "Resuming after step 1 of 2"), (2, "Finished"):
        train(tmp_path, steps=steps)
        (line,) = capsys.readouterr().out.splitlines()
        assert line.startswith(words) and str(tmp_path) in line


@pytest.mark.slow
def test_another_reward_is_refused_or_gets_a_folder_of_its_own(tmp_path, capsys):
    folder = tmp_path / "run"
    train(folder)
    saved = (folder / "checkpoint.pt").read_bytes()
    with pytest.raises(LlmError, match="reward_fn has changed"):
        train(folder, EIGHTS)
    for words in ("Starting", "Finished"):
        assert train(folder, EIGHTS, new_if_changed=True).folder == tmp_path / "run-2"
        assert capsys.readouterr().out.splitlines()[-1].startswith(words)
    assert (folder / "checkpoint.pt").read_bytes() == saved
    assert train(folder, new_if_changed=True).folder == folder


@pytest.mark.slow
def test_a_reward_that_keeps_a_log_is_still_the_same_reward(tmp_path):
    log = []
    parts = LlmParts(reward_fn=lambda text, answer: log.append(text) or len(text) / 8)
    train(tmp_path, parts)
    assert len(train(tmp_path, parts, steps=2).metrics) == 2
    log.clear()
    assert train(tmp_path, parts, steps=2).saved.status.startswith("Finished")


@pytest.mark.slow
def test_a_checkpoint_with_no_fingerprint_resumes_and_says_so(tmp_path, capsys):
    first = train(tmp_path)
    state = torch.load(tmp_path / "checkpoint.pt")
    del state["functions"]
    torch.save(state, tmp_path / "checkpoint.pt")
    assert train(tmp_path, EIGHTS, steps=2).metrics[:1] == first.metrics
    assert "cannot tell whether your functions have changed" in capsys.readouterr().out
