"""`grpo-course train llm`: GRPO on a pretrained model, with a built-in task or your own file."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grpo_helpers.cli.train import output_folder, recording, run_options, train

if TYPE_CHECKING:
    import torch

    from grpo_helpers.training.llm.loop import LlmTrainer
    from grpo_helpers.training.llm.problems import Problems
    from grpo_helpers.training.llm.settings import LlmParts

EXERCISES = {
    "pad_fn": "left_pad",
    "top_p_fn": "top_p_filter",
    "mask_fn": "completion_mask",
    "advantage_fn": "grpo_advantages",
    "logprob_fn": "response_logprobs",
    "loss_fn": "grpo_loss",
    "accumulate_fn": "accumulate_gradients",
    "reward_fn": "combined_reward",
}


@train.command()
@run_options
@click.option(
    "--preset",
    type=click.Choice(["laptop", "gpu"]),
    help="The defaults of the options below. [default: gpu on a CUDA card of 12 GB or more]",
)
@click.option("--model", help="A name on the Hugging Face hub, or a folder.")
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own prompts and answers, as CSV or JSONL.",
)
@click.option("--prompt-column", help="[default: prompt, question or problem]")
@click.option("--answer-column", help="[default: answer or solution]")
@click.option("--encoding", help="That of --data, such as cp1250 or gbk, if it cannot be told.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The answers' decimal mark.")
@click.option("--held-out", type=click.IntRange(min=0), help="[default: a fifth, at most 64]")
@click.option("--system", help="The system prompt.")
@click.option("--example", nargs=2, metavar="QUESTION RESPONSE", help="Shown before each prompt.")
@click.option("--prompts", type=int, help="Prompts in a step.")
@click.option("--group-size", type=int, help="Responses to each prompt.")
@click.option("--max-new-tokens", type=int, help="The longest response.")
@click.option("--temperature", type=float)
@click.option("--top-p", type=float)
@click.option("--updates", type=int, help="Updates from each rollout.")
@click.option("--lr", type=float)
@click.option("--beta", type=float, help="The KL weight.")
@click.option("--clip-eps", type=float)
@click.option("--lora-rank", type=int)
@click.option("--lora-layers", type=int, help="How many top layers to adapt; 0 for all.")
@click.option("--micro-batch-size", type=int, help="Lower it to save memory.")
@click.option("--precision", type=click.Choice(["auto", "float32", "bfloat16", "float16"]))
@click.option("--my-answers", is_flag=True, help="Train with the answers that you have saved.")
@click.option("--dry-run", is_flag=True, help="Print the problems as they were read, and stop.")
def llm(
    seed: int, device: torch.device, out: Path | None, my_answers: bool, dry_run: bool, **given: Any
) -> None:
    """Train a pretrained language model with LoRA (lesson 08).

    To resume a run, repeat its command with the same --out.
    """
    from grpo_helpers.training.llm import checkpoint, model
    from grpo_helpers.training.llm.errors import LlmError, require
    from grpo_helpers.training.llm.loop import LlmTrainer
    from grpo_helpers.training.llm.settings import PRESETS, preset_for
    from grpo_helpers.verifiers import VerifierError

    given = {name: value for name, value in given.items() if value is not None}
    preset = given.pop("preset", preset_for(device))
    try:
        problems = _problems(preset, given)
        settings = replace(PRESETS[preset], **given)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if dry_run:
        _list(problems)
        return
    try:
        require("transformers", "peft")
        folder = output_folder(out, "llm")
        checkpoint.restore(folder, checkpoint.identity(settings, problems, seed))  # refuse early
        click.echo(f"Loading {settings.model} on {device}. A first run downloads it.")
        loaded = model.load(settings, device, seed)
        _run(LlmTrainer(loaded, problems, settings, _parts(my_answers), seed, folder), folder)
    except (LlmError, VerifierError) as error:
        raise click.ClickException(str(error)) from None


def _problems(preset: str, given: dict[str, Any]) -> Problems:
    """The task that the options describe. Takes those options out of `given`."""
    from grpo_helpers.text.decoding import UnknownEncoding, decode
    from grpo_helpers.training.llm.files import BadFile, Layout, parse_problems
    from grpo_helpers.training.llm.problems import BUILT_IN, Problems, split

    def taken(*names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    layout, chat = taken("prompt_column", "answer_column", "decimal"), taken("system", "example")
    path, held_out = given.pop("data", None), given.pop("held_out", None)
    encoding = given.pop("encoding", None)
    if path is None:
        if layout or encoding or held_out is not None:
            raise ValueError(
                "The options for columns, --encoding, --decimal and --held-out need --data."
            )
        return replace(BUILT_IN[preset](), **chat)
    try:
        own = parse_problems(decode(path.read_bytes(), encoding), Layout(**layout))
    except (BadFile, UnknownEncoding, OSError) as error:
        raise click.ClickException(f"{path}: {error}") from None
    given.setdefault("max_new_tokens", 256)  # the presets' caps suit only their own tasks
    return Problems(*split(own, min(len(own) // 5, 64) if held_out is None else held_out), **chat)


def _list(problems: Problems) -> None:
    for use, rows in ("train", problems.train), ("held out", problems.held_out):
        for problem in rows:
            click.echo(json.dumps({**problem._asdict(), "use": use}))


def _parts(mine: bool) -> LlmParts:
    from grpo_helpers.training.llm.settings import LlmParts

    if not mine:
        return LlmParts()
    from grpo_helpers import exercises, my_answer

    # Where the course's solution stands in, the default does: a run may be resumed with either.
    answers = {slot: my_answer(exercise) for slot, exercise in EXERCISES.items()}
    solutions = [exercises.load(exercise).reference for exercise in EXERCISES.values()]
    return LlmParts(**{slot: fn for slot, fn in answers.items() if fn not in solutions})


def _run(trainer: LlmTrainer, folder: Path) -> None:
    from grpo_helpers.training.llm.evaluation import comparison, evaluate_model

    steps, done = trainer.settings.steps, len(trainer.metrics)
    if not done:
        click.echo(f"If this run stops, repeat the command with --out {folder} to resume it.")
    with recording(folder, max(steps, done)) as on_step:
        trainer.train(on_step)
    click.echo(f"Saved the adapter in {folder / 'adapter'}")
    for warning in trainer.warnings():
        click.echo(f"Warning: {warning}")
    if not trainer.problems.held_out:
        return
    task = trainer.llm, trainer.problems, trainer.settings
    with trainer.llm.model.disable_adapter():
        before = evaluate_model(*task, seed=trainer.seed)
    after = evaluate_model(*task, seed=trainer.seed)
    record = {
        "problems": trainer.problems.held_out,
        "before": asdict(before),
        "after": asdict(after),
    }
    (folder / "evaluation.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
    click.echo(comparison(before, after))
