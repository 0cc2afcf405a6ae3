"""Each rule on made-up curves, for the cases that a short real run does not reach."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grpo_helpers import findings, triage
from grpo_helpers.auditing import report
from grpo_helpers.exercises import titles
from grpo_helpers.run_logs import entry
from tests.notebooks.running import ROOT

T = np.linspace(0, 1, 200)
LATE = T > 0.6


def rows(seed=0, **changes):
    """A healthy run in our columns. A change of None takes a column out."""
    noise = np.random.default_rng(seed).normal(size=(7, len(T)))
    columns = {
        "step": np.arange(1, len(T) + 1),
        "reward": 0.2 + 0.4 * T + 0.05 * noise[0],
        "length": 300 + 30 * noise[1],
        "truncated": np.abs(0.05 * noise[2]),
        "no_signal": np.random.default_rng(seed).binomial(2, 0.5, len(T)) / 2,
        "entropy": 0.8 - 0.4 * T + 0.03 * noise[3],
        "loss": 0.1 + 0.01 * noise[4],
        "kl": 0.02 * np.exp(0.3 * noise[5]),
        "grad_norm": np.exp(0.3 * noise[6]),
        "sampler_gap": 0.01,
    } | changes
    columns = {k: np.broadcast_to(v, T.shape).tolist() for k, v in columns.items() if v is not None}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def verdict(log):
    found = triage(log)
    return [alarm.id for alarm in found.alarms], [each.id for each in found.healthy]


@given(st.integers(0, 10**6), st.integers(1, 200))
def test_noise_raises_no_alarm(seed, steps):
    assert verdict(rows(seed, no_signal=0.3)[:steps])[0] == []
    assert verdict(rows(seed)) == ([], [])


NAMES = [*rows()[0], "reward_std", "clipfrac", "unscored", "reward/a", "rewards/a/std"]


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 9, 10, 21, 60]))
def test_any_numbers_get_a_report_whose_steps_are_in_the_log(seed, steps):
    rng = np.random.default_rng(seed)
    odd = [0, 1, -1, 0.5, 256, 1e-30, 1e30, np.nan, np.inf, None]
    pools = {name: rng.choice(odd, rng.integers(1, 4)) for name in NAMES if rng.random() < 0.7}
    log = [{k: rng.choice(pool) for k, pool in pools.items()} for _ in range(steps)]
    log = [{"reward": 0, **row, "step": 5 * n + 1} for n, row in enumerate(log)]
    log[0]["reward"] = rng.choice([1, np.nan])
    found = triage(log)
    assert all(1 <= f.steps[0] <= f.steps[1] <= 5 * steps for f in found.alarms + found.healthy)
    assert json.loads(found.to_json())["log"] in str(found)


FLAT = 0.4 + 0.05 * np.random.default_rng(1).normal(size=len(T))
SOLVED = np.minimum(0.2 + 2 * T, 1)


@pytest.mark.parametrize(
    ("changes", "alarms", "healthy"),
    [
        ({"sampler_gap": 0.3}, ["ratio_off"], []),
        ({"unscored": 0.6 * LATE}, ["unscored"], []),
        ({"reward/judge": np.nan}, ["dead_reward"], []),
        ({"reward/format": SOLVED}, [], []),
        ({"reward/length_penalty": 0}, [], ["penalty_unused"]),
        ({"no_signal": 1.0 * LATE}, ["no_signal"], []),
        ({"no_signal": 1.0 * LATE, "reward": SOLVED}, [], ["solved"]),
        ({"no_signal": 1.0 * (T < 0.3)}, [], ["signal_found"]),
        ({"no_signal": 1, "reward": 1}, ["no_signal"], []),
        ({"no_signal": None, "reward_std": 0.3 * ~LATE}, ["no_signal"], []),
        ({"truncated": 0.8 * (T < 0.3)}, [], ["truncation_passed"]),
        ({"truncated": 0.8 * ((T > 0.4) & (T < 0.7))}, ["truncation"], []),
        ({"truncated": 0.8, "reward": SOLVED}, [], ["ending_unpaid"]),
        ({"truncated": None, "length": 256}, ["truncation"], []),
        ({"truncated": None, "length": 8}, [], []),
        ({"entropy": np.exp(-8 * T), "reward": FLAT}, ["entropy_collapse"], []),
        ({"entropy": np.exp(-8 * T), "reward": SOLVED}, [], ["entropy_spent"]),
        ({"length": 300 + 600 * T, "reward": FLAT}, ["growing_length"], []),
        ({"length": 300 + 600 * T}, [], ["length_with_reward"]),
        ({"reward": FLAT * ~LATE}, ["reward_falls"], []),
        ({"grad_norm": 0}, ["no_gradient"], []),
        ({"loss": np.where(LATE, np.nan, 0.1)}, ["not_finite"], []),
        ({"grad_norm": np.where(T < 0.01, np.inf, 1)}, [], ["steps_skipped"]),
        ({"kl": np.where(T[90] == T, 500, 0.02)}, [], ["kl_spikes"]),
        ({"loss": 0}, [], ["zero_loss"]),
        ({"loss": 0, "grad_norm": 0, "no_signal": 1}, ["no_signal"], []),
        ({"clipfrac": 0.2}, [], []),
    ],
    ids=lambda value: "+".join(value),
)
def test_a_curve_is_an_alarm_or_a_healthy_reading_by_what_goes_with_it(changes, alarms, healthy):
    assert verdict(rows(**changes)) == (alarms, healthy)


def test_an_alarm_has_its_steps_and_the_setting_of_its_trainer():
    ours = rows(truncated=0.9 * LATE)
    names = {"length": "completions/mean_length", "truncated": "completions/clipped_ratio"}
    names |= {"no_signal": "frac_reward_zero_std", "kl": "other"}
    theirs = [{names.get(key, key): value for key, value in row.items()} for row in ours]
    for log, setting in ((ours, "--max-new-tokens"), (theirs, "max_completion_length")):
        [alarm] = triage(log).alarms
        assert (alarm.steps, alarm.evidence[:3]) == ((121, 200), "90%") and setting in alarm.fix


def test_trls_first_update_and_its_sampler_gap_are_read():
    gap = {"sampling/sampling_logp_difference/mean": 0.2, "sampler_gap": None}
    trl = {"length": None, "no_signal": None}
    assert verdict(rows(**trl, **gap, kl=0))[0] == ["ratio_off"]
    assert verdict(rows(**trl, kl=0.5))[0] == ["reference_off"]
    assert verdict(rows(**trl, kl=0.5)[1:])[0] == []


@pytest.mark.parametrize("catalogue", [entry.CATALOGUE, report.CATALOGUE], ids=["triage", "audit"])
def test_every_finding_points_at_a_section_that_exists(catalogue):
    lessons = {name[:2]: (ROOT / "solutions" / f"{name}.ipynb").read_text() for name in titles()}
    for id in findings.entries(catalogue):
        lesson, section = findings.describe(catalogue, id).lesson.split(", section ")
        assert f'"## {section}. ' in lessons[lesson], id
