"""The run of `grpo-course train llm` in TRL's GRPOTrainer, on one device or many.

    accelerate launch examples/train_with_trl.py --data mine.csv --reward mine.py:accuracy

With no --reward it uses your own `combined_reward`, if you have saved one. docs/real-models.md has
the commands for several GPUs, several machines and two CPU processes.
"""

import gc
from typing import Any

import click
from accelerate import PartialState
from transformers import set_seed
from trl import GRPOConfig, GRPOTrainer

from grpo_helpers import my_answer
from grpo_helpers.cli.llm_options import read_job, task_options
from grpo_helpers.reference.trl_settings import METHODS
from grpo_helpers.training.errors import LlmError
from grpo_helpers.training.policies.pretrained import load_pretrained, lora_config
from grpo_helpers.training.rewards import AnswerReward
from grpo_helpers.training.trl.config import loss_keywords, run_keywords, trl_task


@click.command(help=__doc__)
@task_options
@click.option("--method", type=click.Choice(METHODS), help="Take the loss from your `trl_config`.")
@click.option("--steps", type=int)
@click.option("--seed", type=int, default=0)
@click.option("--cpu", is_flag=True, help="Use no GPU.")
@click.option("--out", default="runs/trl", show_default=True)
def main(method: str | None, seed: int, cpu: bool, out: str, **options: Any) -> None:
    if method and options["variant"] != "grpo":
        raise click.UsageError("Give --variant or --method, not both.")
    state = PartialState(cpu=cpu)  # this process's device, and how many processes there are
    problems, rewards, settings = read_job(options, state.device)
    rewards = rewards or [AnswerReward(my_answer("combined_reward"))]
    keywords = loss_keywords(settings)
    if method:
        keywords |= my_answer("trl_config")(method, settings.group_size)
    if settings.resample:
        state.print("TRL has no dynamic sampling, so groups with no signal stay in the batch.")
    try:
        keywords |= run_keywords(settings, state.device, state.num_processes)
    except ValueError as error:
        raise click.UsageError(f"{error} Change --prompts.") from None

    set_seed(seed)
    model, tokenizer = load_pretrained(settings, state.device)
    dataset, reward_funcs, weights = trl_task(model, tokenizer, problems, rewards, settings)
    trainer = GRPOTrainer(
        model,
        reward_funcs=reward_funcs,
        args=GRPOConfig(out, seed=seed, ddp_find_unused_parameters=False, **keywords, **weights),
        train_dataset=dataset,
        processing_class=tokenizer,
        peft_config=lora_config(settings, model.config),
    )
    trainer.train()
    trainer.save_model()
    trainer.save_state()

    total = sum(w.sum().item() for w in trainer.model.parameters() if w.requires_grad)
    print(
        f"process {state.process_index + 1} of {state.num_processes}: adapter sums to {total:.6f}"
    )
    # If the trainer outlives the process group, freeing it can deadlock with gloo's threads.
    del trainer
    gc.collect()
    state.destroy_process_group()


if __name__ == "__main__":
    try:
        main()
    except LlmError as error:
        raise SystemExit(f"Error: {error}") from None
