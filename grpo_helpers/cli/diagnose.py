"""The commands for code and runs of one's own: `audit` and `triage`."""

from __future__ import annotations

import ast
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import _exit  # The real one: `os._exit` is replaced while a user's code runs.
from pathlib import Path
from typing import Any

import click

GIVE_UP_AFTER = 60
"""Seconds. An ordinary loop is stopped sooner; this is for a sleep or a stuck library."""


class BadInput(click.ClickException):
    exit_code = 2


def _arguments(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    arguments = {}
    for pair in pairs:
        name, equals, text = (piece.strip() for piece in pair.partition("="))
        if not (name.isidentifier() and equals and text):
            raise click.BadParameter(f"Write {pair!r} as NAME=ROLE or NAME=VALUE.")
        try:
            arguments[name] = ast.literal_eval(text.capitalize() if text.isalpha() else text)
        except (ValueError, SyntaxError, TypeError):
            arguments[name] = text
    return arguments


@click.command()
@click.argument("target", metavar="FILE:FUNCTION")
@click.option(
    "--arg",
    "arguments",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_arguments,
    help="An argument's role, as in lp0=old_logp, or its value, as in beta=0.1. May be repeated.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def audit(target: str, arguments: dict[str, Any], as_json: bool) -> None:
    """Measure a GRPO loss or advantage function: its conventions and its bugs.

    FILE is run, as on import. Exits 0 for no bug, 1 for a bug, 2 for bad usage, and 3 if the
    function is not recognised.
    """
    from grpo_helpers.auditing import entry
    from grpo_helpers.auditing.calling import CannotAudit
    from grpo_helpers.auditing.loading import load_function

    try:
        with _deadline(target):
            found = entry.audit(load_function(target), **arguments)
    except CannotAudit as error:
        raise BadInput(str(error)) from None
    _print(found.to_json() if as_json else str(found))
    sys.exit(1 if found.bugs else 3 if found.unrecognised else 0)


@contextmanager
def _deadline(target: str) -> Iterator[None]:
    def give_up() -> None:
        message = (
            f"Error: {target} is still running after {GIVE_UP_AFTER} seconds. Take out whatever "
            "waits or loops, or copy the function into a file of its own.\n"
        )
        os.write(2, message.encode(errors="replace"))
        _exit(2)

    timer, path = threading.Timer(GIVE_UP_AFTER, give_up), list(sys.path)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        sys.path[:] = path


@click.command()
@click.argument("log", type=click.Path(path_type=Path))
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to draw the run. [default: triage.png beside the log]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and draw only with --plot.")
def triage(log: Path, plot: Path | None, as_json: bool) -> None:
    """Say what is wrong with a run, from TRL's trainer_state.json or our metrics.csv.

    LOG may also be the run's folder. Exits 0 for no alarm, 1 for an alarm, and 2 if the log
    cannot be read.
    """
    from grpo_helpers.run_logs import entry
    from grpo_helpers.run_logs.reading import BadLog

    try:
        found = entry.triage(log)
    except BadLog as error:
        raise BadInput(str(error)) from None
    _print(found.to_json() if as_json else str(found))
    if plot or not as_json:
        plot = plot or Path(found.log.name).with_name("triage.png")
        try:
            found.figure().savefig(plot)
        except (OSError, ValueError) as error:
            click.echo(f"{plot} was not written ({error}). Name a .png file with --plot.", err=True)
        else:
            click.echo(f"\nDrew the run in {plot}", err=as_json)
    sys.exit(1 if found.alarms else 0)


def _print(text: str) -> None:
    """Names from a user's file may hold control characters, or letters that the terminal lacks."""
    text = "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


COMMANDS: list[click.Command] = [audit, triage]
