"""GRPO, RLOO, PPO and DPO on lesson 07's task, with the same number of sampled responses.

    python benchmarks/methods.py          accuracy, time and memory over several seeds
    python benchmarks/methods.py --tune   the search for each method's learning rate

The search uses other seeds than the table does. The last line is JSON.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from statistics import mean, median

import click
import torch

from grpo_helpers.training.methods.comparison import LEARNING_RATES, Comparison
from grpo_helpers.training.tasks.reasoning import Reasoning

RATES = (1e-4, 2e-4, 3e-4, 5e-4, 1e-3, 2e-3, 3e-3, 5e-3, 1e-2)
TUNING_SEEDS = (1000, 1001)


def climb(score: Callable[[float], float]) -> dict[float, float]:
    """Try the rates from 1e-3 outwards, until the best has been seen to beat both neighbours."""
    scores = {1e-3: score(1e-3)}
    while True:
        best = RATES.index(max(scores, key=scores.__getitem__))
        untried = [lr for lr in RATES[max(best - 1, 0) : best + 2] if lr not in scores]
        if not untried:
            return dict(sorted(scores.items()))
        scores |= {lr: score(lr) for lr in untried}


def search(comparison: Comparison) -> dict[str, float]:
    bases = {seed: comparison.task.base_model(seed, "cpu") for seed in TUNING_SEEDS}

    def score(method: str, lr: float) -> float:
        return mean(comparison.run(method, bases[seed], seed, lr=lr).accuracy for seed in bases)

    best = {}
    for method in LEARNING_RATES:
        scores = climb(partial(score, method))
        print(f"{method:<11}", *(f"{lr:g}: {scores[lr]:.3f} " for lr in scores), flush=True)
        best[method] = max(scores, key=scores.__getitem__)
    return best


def table(comparison: Comparison, seeds: int) -> dict[str, dict[str, object]]:
    bases = [comparison.task.base_model(seed, "cpu") for seed in range(seeds)]
    results = [
        {method: comparison.run(method, base, seed) for method in LEARNING_RATES}
        for seed, base in enumerate(bases)
    ]
    rows: dict[str, dict[str, object]] = {}
    for method, lr in LEARNING_RATES.items():
        accuracies = [result[method].accuracy for result in results]
        rows[method] = {
            "lr": lr,
            "accuracy": round(mean(accuracies), 3),
            "each_seed": accuracies,
            "length": round(mean(result[method].length for result in results), 1),
            "cpu_seconds": round(median(result[method].seconds for result in results), 2),
            "megabytes": round(comparison.megabytes(method, bases[0]), 1),
        }
        print(f"{method:<11}", rows[method], flush=True)
    return rows


@click.command(help=__doc__)
@click.option("--tune", is_flag=True)
@click.option("--seeds", type=click.IntRange(1, min(TUNING_SEEDS)), default=5)
def main(tune: bool, seeds: int) -> None:
    torch.set_num_threads(1)
    comparison = Comparison(Reasoning(), clock=time.process_time)
    print(json.dumps(search(comparison) if tune else table(comparison, seeds)))


if __name__ == "__main__":
    main()
