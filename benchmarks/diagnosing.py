"""The CPU time of `audit` and `triage`, and how often triage is right about real TRL runs.

    python -m benchmarks.diagnosing [SEEDS]

Each seed repeats the runs of tests/run_logs, in about a minute. The last line is JSON.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from grpo_helpers import audit, exercises, triage
from grpo_helpers.training.run import write_metrics
from grpo_helpers.views.style import png
from tests.run_logs.trl_runs import CASES, run

STEPS = 100_000


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return round(time.process_time() - began, 2)


def audits() -> dict[str, float]:
    """Every known mistake of the two exercises: right, wrong and unrecognised functions."""
    times = []
    for exercise in map(exercises.load, ("grpo_loss", "grpo_advantages")):
        for mistake in exercise.mistakes:
            with contextlib.suppress(ValueError):
                times.append(seconds(partial(audit, exercise.wrong(mistake.id))))
    times.sort()
    return {"audits": len(times), "median": times[len(times) // 2], "slowest": times[-1]}


def long_logs(state: Path) -> dict[str, float]:
    """A real run's rows, repeated. The time includes reading and drawing."""
    rows = json.loads(state.read_bytes())["log_history"][:-1]
    rows = [rows[index % len(rows)] | {"step": index + 1} for index in range(STEPS)]
    as_json, as_csv = state.with_name("long.json"), state.with_name("long.csv")
    as_json.write_text(json.dumps({"log_history": rows}, indent=2))
    write_metrics(rows, as_csv)
    return {
        f"{path.name}, {path.stat().st_size / 1e6:.0f} MB": seconds(
            lambda path=path: png(triage(path).figure())
        )
        for path in (as_json, as_csv)
    }


def main(seeds: int) -> None:
    results: dict[str, object] = {"audit": audits()}
    right = dict.fromkeys(CASES, 0)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(seeds):
            for name, case in CASES.items():
                with contextlib.redirect_stderr(io.StringIO()):
                    state = run(case, Path(folder) / f"{name}-{seed}", seed)
                alarms = [alarm.id for alarm in triage(state).alarms]
                right[name] += set(alarms) - set(case.may_follow) == {case.alarm} - {None}
                print(f"seed {seed} {name:20} {', '.join(alarms) or 'no alarm'}", flush=True)
        results["triage"] = long_logs(Path(folder) / "healthy-0" / "trainer_state.json")
    print(json.dumps(results | {"seeds": seeds, "right": right}))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
