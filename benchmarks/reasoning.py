"""Lesson 07's run on several seeds: held-out accuracy and length, before and after.

    python benchmarks/reasoning.py [--seeds 10] [--preset large] [--working 0]

Each seed has its own warm start. The last line is JSON.
"""

import json
import time

import click

from grpo_helpers.training.tasks.reasoning import PRESETS, Reasoning
from grpo_helpers.training.tasks.reasoning_exam import examine
from grpo_helpers.training.trainer import train


@click.command(help=__doc__)
@click.option("--seeds", type=click.IntRange(min=1), default=10)
@click.option("--preset", type=click.Choice(list(PRESETS)), default="small")
@click.option("--working", type=click.FloatRange(0, 1), default=0.1)
@click.option("--device", default="cpu")
def main(seeds: int, preset: str, working: float, device: str) -> None:
    task, rows = Reasoning(preset, working), []
    for seed in range(seeds):
        began = time.process_time()
        run = train(task, seed=seed, device=device)
        before, after = (examine(task, policy).summary() for policy in (run.ref_policy, run.policy))
        row = {
            "accuracy_before": before["accuracy"],
            "accuracy_after": after["accuracy"],
            "length_before": before["length"],
            "length_after": after["length"],
            "cpu_seconds": round(time.process_time() - began, 1),
        }
        print(f"seed {seed}:", ", ".join(f"{key} {row[key]:g}" for key in row), flush=True)
        rows.append(row)
    ranges = {key: [pick(row[key] for row in rows) for pick in (min, max)] for key in rows[0]}
    print(json.dumps({"preset": preset, "working": working, "seeds": seeds, **ranges}))


if __name__ == "__main__":
    main()
