"""`grpo-course train reasoning`."""

from typing import Any

import click

from grpo_helpers.cli.train import loop_options, run_task, train


@train.command()
@loop_options
@click.option(
    "--preset",
    type=click.Choice(["small", "large"]),
    default="small",
    show_default=True,
    help="large has longer sums, a bigger model and bigger batches, and is meant for a GPU.",
)
@click.option(
    "--working",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="How often the base model shows its working. 0 is the control.",
)
def reasoning(preset: str, working: float, **options: Any) -> None:
    """Learn to show working from outcome reward alone (lesson 07)."""
    from grpo_helpers.training.tasks.reasoning import Reasoning
    from grpo_helpers.training.tasks.reasoning_exam import examine

    try:
        task = Reasoning(preset, working)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    run = run_task(task, **options)
    before, after = (examine(task, policy).summary() for policy in (run.ref_policy, run.policy))
    labels = {"accuracy": "accuracy", "length": "response length", "working": "share with working"}
    for name, label in labels.items():
        click.echo(f"Held-out {label}: {before[name]:.2f} before, {after[name]:.2f} after")
