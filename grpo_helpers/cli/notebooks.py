"""Commands that produce learner notebooks: `build` and `init`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from grpo_helpers.lessons import LessonError, copy_notebooks

_TEACH_EXTRA = (
    *("nbgrader", "nbformat", "nbconvert", "nbclient", "jupyter_client", "bs4"),
    *("latex2mathml", "mdit_py_plugins"),
)

source_option = click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The lesson sources: solutions/, or the checkout that holds it. Default: this checkout.",
)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a problem with the lessons, the disk or a missing nbgrader into a message."""
    try:
        yield
    except (LessonError, OSError) as error:
        raise click.ClickException(str(error)) from error
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] not in _TEACH_EXTRA:
            raise
        raise click.ClickException(
            "This command needs nbgrader and its companions. In a clone, run `make install` or "
            '`pip install -e ".[teach]"`.'
        ) from error


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; fail if notebooks/ is out of date.")
@source_option
@plain_errors()
def build(check: bool, source: Path | None) -> None:
    """Generate the learner notebooks from solutions/.

    They go into the notebooks/ beside it. A notebook that somebody has typed in is never
    overwritten. --check passes over such a notebook, unless the variable CI is set.
    """
    from grpo_helpers.classroom.build import State, plan
    from grpo_helpers.classroom.sources import find_solutions

    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    targets = plan(find_solutions(source))
    failed = []
    for target in targets:
        line = f"{target.path.name} {target.state.value}"
        if target.state is State.CURRENT:
            pass
        elif check and not in_ci and target.state in (State.EDITED, State.RESAVED):
            line += ": skipped"
        elif check or target.state is State.EDITED:
            failed.append(target.state)
        else:
            target.write()
            line += ": written" if target.content else ": removed"
        click.echo(line)
    if State.EDITED in failed:
        raise click.ClickException(
            f"Edited notebooks in {targets[0].path.parent} were left alone. To get a fresh one, "
            "move yours to another folder and run `grpo-course build`. To change a lesson, edit "
            "it in solutions/."
        )
    if failed:
        raise click.ClickException("notebooks/ does not match solutions/. Run `grpo-course build`.")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@plain_errors()
def init(folder: Path) -> None:
    """Copy the learner notebooks into DIR. Files that are already there are kept."""
    for path, copied in copy_notebooks(folder).items():
        click.echo(f"copied {path}" if copied else f"kept   {path} (already there)")
    click.echo(f"To open them in JupyterLab: grpo-course lab {folder}")


COMMANDS: list[click.Command] = [build, init]
