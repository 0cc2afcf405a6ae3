"""The run of lesson 04, the effects that the lesson claims, and runs that go wrong."""

import csv
import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from grpo_helpers.cli import main
from grpo_helpers.reference.loss import grpo_loss
from grpo_helpers.training.device import DeviceError, pick_device
from grpo_helpers.training.guard import TrainingDiverged
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.tasks.abc import Abc
from grpo_helpers.training.trainer import train


def command(*args):
    return CliRunner().invoke(main, ["train", *map(str, args)], catch_exceptions=False)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_abc_is_learned(seed):
    run = train(Abc(), seed=seed, device="cpu")
    assert len(run.metrics) == 150
    assert run["reward"][:5].mean() < 0.5 and run.final("reward") >= 0.9
    assert run.final("length") > run["length"][0] and run.final("loss") > run["loss"][0]
    assert 0.3 < run.final("entropy") < run["entropy"][0]


@pytest.mark.slow
def test_the_three_knobs():
    def mean(metric, last=10, steps=40, **settings):
        runs = [train(Abc(), seed=s, steps=steps, device="cpu", **settings) for s in range(3)]
        return np.mean([run.final(metric, last) for run in runs])

    assert mean("reward", beta=1.0) < 0.5
    assert mean("no_signal", steps=8, prompts=32, group_size=2) > mean("no_signal", steps=8) + 0.2
    assert mean("clipfrac", steps=8, updates=1) == 0 < mean("clipfrac", steps=8, updates=8)
    assert mean("reward", 3, steps=8, updates=8) > mean("reward", 3, steps=8, updates=1) + 0.2


@pytest.mark.gpu
@pytest.mark.skipif(pick_device().type == "cpu", reason="needs CUDA or MPS")
def test_abc_is_learned_on_the_gpu():
    run = train(Abc())
    assert next(run.policy.parameters()).device.type != "cpu"
    assert run.final("reward") >= 0.9


def test_a_run_repeats_and_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    first, again, other = (train(Abc(), seed=s, steps=3, device="cpu").metrics for s in (1, 1, 2))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "cuda, mps, chosen", [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device().type == chosen
    with pytest.raises(DeviceError):
        pick_device("cuda:1")


def nan_loss(*args, **options):
    loss, stats = grpo_loss(*args, **options)
    return loss * torch.nan, stats


def nan_gradient(logp, *args, **options):
    loss, stats = grpo_loss(logp, *args, **options)
    return loss + (0 * logp).sqrt().sum(), stats


@pytest.mark.parametrize(
    "parts, quantity",
    [
        (Parts(advantage_fn=lambda rewards, size: rewards * torch.nan), "advantages"),
        (Parts(loss_fn=nan_loss), "loss"),
        (Parts(loss_fn=nan_gradient), "gradient"),
    ],
)
def test_nan_stops_the_run_and_is_located(parts, quantity):
    with pytest.raises(TrainingDiverged, match=f"step 1: NaN in the {quantity}"):
        train(Abc(), parts)


def test_the_command_keeps_the_steps_before_an_infinity(tmp_path, monkeypatch):
    factors, reward = iter([0, 0, torch.inf]), Abc.reward
    monkeypatch.setattr(Abc, "reward", lambda self, rollout: reward(self, rollout) + next(factors))
    result = command("abc", "--out", tmp_path)
    assert result.exit_code == 1 and "step 3: infinity in the rewards" in result.output
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 3


def test_the_command_writes_a_row_for_each_step_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        assert command("abc", "--steps", 3).exit_code == 0
        folder = tmp_path / "runs" / f"abc-{number}"
        rows = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
        assert [row["step"] for row in rows] == ["1", "2", "3"]
        assert {"reward", "length", "loss", "kl", "clipfrac", "entropy"} <= rows[0].keys()
        samples = [*map(json.loads, (folder / "samples.jsonl").read_text().splitlines())]
        first = [sample["reward"] for sample in samples if sample["step"] == 1]
        assert len(samples) == 3 * 64 and np.mean(first) == pytest.approx(
            float(rows[0]["reward"]), abs=1e-5
        )
        assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "args, said",
    [
        (["abc", "--device", "cuda"], "finds no cuda device"),
        (["abc", "--device", "tpu"], "Unknown device"),
        (["abc", "--steps", "0"], "--steps"),
        (["abc", "--out", __file__], "is a file"),
        (["abd"], "abd"),
    ],
)
def test_bad_usage_is_explained(monkeypatch, args, said):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = command(*args)
    assert result.exit_code == 2 and said in result.output
