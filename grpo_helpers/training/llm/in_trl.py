"""The same run, said in TRL's words."""

from collections.abc import Callable
from typing import Any

import torch

from grpo_helpers.activity import doing
from grpo_helpers.training.llm.errors import require
from grpo_helpers.training.llm.model import pick_dtype, quiet
from grpo_helpers.training.llm.problems import Problems
from grpo_helpers.training.llm.settings import LlmSettings, linear_decay


def trl_dataset(problems: Problems) -> Any:
    """The training problems. TRL reads `prompt`, and passes other columns to the rewards."""
    require("trl", "datasets")
    from datasets import Dataset

    return Dataset.from_list(
        [{"prompt": problems.chat(problem), "answer": problem.answer} for problem in problems.train]
    )


def trl_reward(reward_fn: Callable[[str, str], float]) -> Callable[..., list[float]]:
    """A reward for one response, as one of TRL's `reward_funcs`, which take the whole batch."""

    def reward(completions: list[Any], answer: list[str], **_: Any) -> list[float]:
        pairs = zip(completions, answer, strict=True)
        return [reward_fn(messages[-1]["content"], truth) for messages, truth in pairs]

    reward.__name__ = reward_fn.__name__
    return reward


def run_keywords(settings: LlmSettings, device: torch.device, processes: int = 1) -> dict[str, Any]:
    """The keywords of `GRPOConfig` for everything but the loss, which `trl_config` gives."""
    require("trl")
    from transformers import TrainingArguments

    responses = settings.prompts * settings.group_size
    if responses % processes:
        raise ValueError(f"{responses} responses do not divide among {processes} processes.")
    if settings.schedule not in (None, linear_decay):
        raise ValueError("Only a constant or linearly falling learning rate carries over to TRL.")
    each = responses // processes
    size = max(n for n in range(1, settings.micro_batch_size + 1) if each % n == 0)
    dtype = pick_dtype(settings.precision, device)
    renamed = "activation_checkpointing" in TrainingArguments.__dataclass_fields__
    return {
        "max_steps": settings.steps * settings.updates,
        "num_iterations": settings.updates,
        "per_device_train_batch_size": size,
        "gradient_accumulation_steps": each // size,
        "max_completion_length": settings.max_new_tokens,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "learning_rate": settings.lr,
        "lr_scheduler_type": "linear" if settings.schedule else "constant",
        "max_grad_norm": settings.max_grad_norm,
        "use_cpu": device.type == "cpu",
        "bf16": dtype == torch.bfloat16,
        "fp16": dtype == torch.float16,
        "dataloader_pin_memory": device.type == "cuda",
        "activation_checkpointing" if renamed else "gradient_checkpointing": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
    }


def train_quietly(trainer: Any) -> list[dict[str, float]]:
    """Run a TRL trainer without its printing, and return what it logged at each update."""
    from transformers import PrinterCallback

    trainer.remove_callback(PrinterCallback)
    with quiet(), doing(lambda: f"TRL's update {trainer.state.global_step + 1}"):
        trainer.train()
    return [row for row in trainer.state.log_history if "loss" in row]
