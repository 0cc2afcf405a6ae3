"""The contest on SmolLM2-135M-Instruct: the same model, adapter, prompts and reward on both sides.

Both sample for themselves, at a learning rate too small to change the responses' lengths, so the
tokens agree only on average. TRL's logging, saving and gradient checkpointing are off.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from trl import GRPOConfig, GRPOTrainer
from turns import Clock, Contest

from grpo_helpers.datasets.problems import sums
from grpo_helpers.reference.rewards import combined_reward
from grpo_helpers.reference.trl_settings import trl_config
from grpo_helpers.training.fine_tuning import LlmTrainer
from grpo_helpers.training.policies.pretrained import load, load_pretrained, lora_config
from grpo_helpers.training.settings import LlmSettings
from grpo_helpers.training.trl.config import run_keywords, trl_dataset, trl_reward

SETTINGS = LlmSettings(lr=1e-6, precision="float32")
RESPONSES = SETTINGS.prompts * SETTINGS.group_size


def problems(steps: int):
    """Those that our loop meets in its first steps, in that order."""
    every = sums()
    return replace(every, train=every.batch(0, steps * SETTINGS.prompts, seed=0))


def run_ours(device: torch.device, steps: int, clock: Clock) -> None:
    def on_step(trainer: LlmTrainer) -> None:
        clock.tick()
        clock.tokens.append(round(trainer.metrics[-1]["length"] * RESPONSES))

    LlmTrainer(load(SETTINGS, device), sums(), replace(SETTINGS, steps=steps)).train(on_step)


def run_trl(folder: Path, device: torch.device, steps: int, clock: Clock) -> None:
    def reward(completion_ids: list[list[int]], **batch: list) -> list[float]:
        clock.tokens.append(sum(map(len, completion_ids)))
        return trl_reward(combined_reward)(**batch)

    model, tokenizer = load_pretrained(SETTINGS, device)
    config = GRPOConfig(
        output_dir=str(folder),
        shuffle_dataset=False,
        logging_strategy="no",
        disable_tqdm=True,
        **trl_config("grpo"),
        **run_keywords(replace(SETTINGS, steps=steps), device),
    )
    trainer = GRPOTrainer(
        model,
        reward_funcs=reward,
        args=config,
        train_dataset=trl_dataset(problems(steps)),
        processing_class=tokenizer,
        peft_config=lora_config(SETTINGS, model.config),
    )
    clock.time_trl(trainer)


def contest(folder: Path, device: torch.device) -> Contest:
    conditions = {"responses": RESPONSES, "beta": SETTINGS.beta, "precision": SETTINGS.precision}
    ours, trl = partial(run_ours, device), partial(run_trl, folder, device)
    return Contest(ours, trl, conditions, steps=2, rounds=3, warm_up=1)
