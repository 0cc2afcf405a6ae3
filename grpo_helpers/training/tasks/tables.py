"""Tasks whose policy is a small table of logits, and cheap runs of them over many seeds."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from grpo_helpers.activity import counted
from grpo_helpers.training.batch import Batch
from grpo_helpers.training.run import Run
from grpo_helpers.training.samplers import sample
from grpo_helpers.training.settings import Parts
from grpo_helpers.training.task import Task
from grpo_helpers.training.trainer import train


class TableTask(Task):
    sample_fn: Callable[..., Batch] = staticmethod(sample)
    """A sampler that draws what `sample` draws, perhaps faster."""

    @abstractmethod
    def exact(self, policy: Any) -> dict[str, float]:
        """Metrics that are computed from the table, and so have no sampling noise."""


def over_seeds(
    task: TableTask, parts: Parts | None = None, seeds: int = 10, **settings: Any
) -> list[Run]:
    """One run of `train` for each seed, with the task's exact metrics after every step.

    They run on the CPU: a GPU would spend longer on starting each tiny operation than on doing it.
    """
    parts = parts or Parts()
    if parts.sample_fn is sample:
        parts = replace(parts, sample_fn=task.sample_fn)

    def measure(run: Run) -> None:
        run.metrics[-1].update(task.exact(run.policy))

    return [
        train(task, parts, seed=seed, device="cpu", on_step=measure, **settings)
        for seed in counted(range(seeds), "seed")
    ]
