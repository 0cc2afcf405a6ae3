"""One side's turn at a workload, in a process of its own so that its peak memory is its own.

TRL's logging, saving and gradient checkpointing are off, since each would only slow it down.
"""

import resource
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from workloads import Workload

from grpo_helpers.training.fine_tuning import LlmTrainer
from grpo_helpers.training.policies.pretrained import load, load_pretrained, lora_config
from grpo_helpers.training.settings import LlmParts
from grpo_helpers.training.trl.config import loss_keywords, run_keywords, train_quietly, trl_task


@dataclass(frozen=True)
class Turn:
    seconds: float
    tokens: float
    """Both for one timed step."""
    megabytes: float
    """The peak of the process, or on CUDA of the card's tensors."""


def take_turn(
    side: str, work: Workload, folder: Path, device: torch.device, threads: int, cpu_time: bool
) -> Turn:
    torch.set_num_threads(threads)
    settings, ends = replace(work.settings, steps=work.warm_up + work.steps), []

    def tick(*_: Any, **__: Any) -> None:
        ends.append(time.process_time() if cpu_time else time.perf_counter())

    work = replace(work, settings=settings)
    tokens = ours(work, device, tick) if side == "ours" else in_trl(work, folder, device, tick)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    if device.type == "cuda":
        peak = torch.cuda.max_memory_allocated(device)
    seconds = ends[-1] - ends[work.warm_up - 1]
    return Turn(seconds / work.steps, sum(tokens[work.warm_up :]) / work.steps, peak / 1e6)


def ours(work: Workload, device: torch.device, tick: Any) -> list[float]:
    """Returns the tokens generated at each step."""
    settings, parts = work.settings, LlmParts(rewards=[work.reward])
    trainer = LlmTrainer(load(settings, device), work.problems, settings, parts)
    trainer.train(tick)
    return [row["length"] * settings.prompts * settings.group_size for row in trainer.metrics]


def in_trl(work: Workload, folder: Path, device: torch.device, tick: Any) -> list[float]:
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    settings, tokens = work.settings, []
    model, tokenizer = load_pretrained(settings, device)
    in_our_order = work.problems.batch(0, settings.steps * settings.prompts, seed=0)
    problems = replace(work.problems, train=in_our_order)
    dataset, (reward,), weights = trl_task(model, tokenizer, problems, [work.reward], settings)

    def counting(**batch: Any) -> Any:
        tokens.append(sum(map(len, batch["completion_ids"])))
        return reward(**batch)

    class Clock(TrainerCallback):
        on_step_end = staticmethod(tick)

    keywords = loss_keywords(settings) | run_keywords(settings, device) | weights
    keywords |= {"shuffle_dataset": False, "logging_strategy": "no", "disable_tqdm": True}
    trainer = GRPOTrainer(
        model,
        reward_funcs=counting,
        args=GRPOConfig(str(folder / "out"), **keywords),
        train_dataset=dataset,
        processing_class=tokenizer,
        peft_config=lora_config(settings, model.config),
        callbacks=[Clock()],
    )
    train_quietly(trainer)
    return tokens
