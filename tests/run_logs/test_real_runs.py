"""Triage of logs that real trainers wrote."""

import json

import pytest
from click.testing import CliRunner

from grpo_helpers import triage
from grpo_helpers.cli import main
from tests.run_logs.trl_runs import CASES, run

pytestmark = pytest.mark.slow

OLDER = {
    "completions/mean_length": "completion_length",
    "clip_ratio/region_mean": "clip_ratio",
    **{f"rewards/{n}/mean": f"rewards/{n}" for n in ("boxed", "unparsed", "judge", "low_digit")},
}
"""As TRL 0.16 has them. It has none of the other keys but those below."""
UNCHANGED = ("step", "loss", "grad_norm", "reward", "reward_std", "kl")


@pytest.mark.parametrize("name", CASES)
def test_a_planted_fault_raises_its_alarm_and_a_healthy_run_has_none(name, tmp_path):
    pytest.importorskip("trl")
    case, log = CASES[name], run(CASES[name], tmp_path)
    found = triage(log)
    alarms = [alarm.id for alarm in found.alarms]
    assert set(alarms) - set(case.may_follow) == {case.alarm} - {None}
    if name == "healthy_zero_loss":
        assert [each.id for each in found.healthy] == ["zero_loss", "zero_clip"]
    if name == "reward_dies":
        assert found.alarms[0].steps == (21, 40) and "`judge`" in found.alarms[0].evidence
    if case.alarm in (None, "dead_reward", "ratio_off", "growing_length"):
        keys = OLDER | {key: key for key in UNCHANGED}
        rows = json.loads(log.read_text())["log_history"]
        older = triage([{keys[k]: v for k, v in row.items() if k in keys} for row in rows])
        assert [alarm.id for alarm in older.alarms] == [case.alarm] * bool(case.alarm)


@pytest.mark.parametrize("variant", ["grpo", "dapo"])
def test_our_own_run_that_solves_its_task_raises_no_alarm(variant, tmp_path):
    result = CliRunner().invoke(
        main, ["train", "abc", "--variant", variant, "--out", str(tmp_path)]
    )
    assert result.exit_code == 0
    found = triage(tmp_path)
    assert found.log["reward"].values[-10:].mean() > 0.9 and not found.alarms
