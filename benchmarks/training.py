"""A step of the course's trainer against one of TRL's GRPOTrainer, with one model on both sides.

    python benchmarks/training.py [--model small|smollm2|smollm2-long]

The sides take turns. The last line is JSON, whose `speedup` is the median over the rounds of TRL's
time a step divided by ours.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import click
import torch
from turns import Turn, take_turn
from workloads import WORKLOADS

from grpo_helpers.training.device import DeviceError, pick_device
from grpo_helpers.training.errors import LlmError, require

COUNT = click.IntRange(min=1)


@click.command(help=__doc__)
@click.option("--model", type=click.Choice(list(WORKLOADS)), default="small")
@click.option("--rounds", type=COUNT, help="Turns for each side.")
@click.option("--steps", type=COUNT, help="Timed steps in a turn.")
@click.option("--threads", type=COUNT, help="For both sides. [default: PyTorch's choice]")
@click.option("--device", default="cpu", show_default=True)
@click.option("--cpu-time", is_flag=True, help="For a busy machine; use it with --threads 1.")
def main(model: str, threads: int | None, device: str, cpu_time: bool, **sizes: int | None) -> None:
    try:
        where, threads = pick_device(device), threads or torch.get_num_threads()
        require("transformers", "peft", "trl")
    except (DeviceError, LlmError) as error:
        raise click.ClickException(str(error)) from None
    turns: dict[str, list[Turn]] = {"ours": [], "trl": []}
    with TemporaryDirectory() as folder:
        work = replace(WORKLOADS[model](Path(folder)), **{k: v for k, v in sizes.items() if v})
        for number in range(1, work.rounds + 1):
            for side in ("trl", "ours") if number % 2 else ("ours", "trl"):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    given = side, work, Path(folder), where, threads, cpu_time
                    turns[side].append(process.submit(take_turn, *given).result())
            ours, trl = (each[-1].seconds for each in turns.values())
            print(f"round {number}: ours {ours:.4f} s a step, TRL {trl:.4f} s", flush=True)
    ratios = [trl.seconds / ours.seconds for ours, trl in zip(*turns.values(), strict=True)]

    def by_side(summary, figure: str) -> dict[str, float]:
        return {side: round(summary(getattr(t, figure) for t in turns[side]), 3) for side in turns}

    result = {
        **{"model": model, "device": str(where), "threads": threads, "trl": version("trl")},
        "clock": "cpu" if cpu_time else "wall",
        "tokens_a_step": by_side(mean, "tokens"),
        "seconds_a_step": by_side(median, "seconds"),
        "peak_megabytes": by_side(max, "megabytes"),
        "speedup_range": [round(min(ratios), 2), round(max(ratios), 2)],
        "speedup": round(median(ratios), 2),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
