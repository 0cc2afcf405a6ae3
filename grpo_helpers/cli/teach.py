"""Commands for instructors: `release` and `grade`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grpo_helpers.classroom.limits import Limits
from grpo_helpers.cli.notebooks import plain_errors, source_option

if TYPE_CHECKING:
    from grpo_helpers.classroom.grading.results import Row

_FOLDER = click.Path(file_okay=False, path_type=Path)
_SEED = click.IntRange(0, 2**32 - 1)
_POSITIVE = click.IntRange(min=1)
encoding_option = click.option(
    "--encoding", help="That of the CSV file, such as cp1250 or gbk, if it cannot be told."
)


def lesson_option(default: str, required: bool = False) -> Any:
    return click.option(
        "--lesson",
        "--lessons",
        "-l",
        "lessons",
        multiple=True,
        required=required,
        metavar="N",
        callback=lambda _, __, values: [
            n.strip() for v in values for n in v.split(",") if n.strip()
        ],
        help="A lesson's number or name; repeat it, or write 1,2,3."
        + f" Default: {default}." * (not required),
    )


@click.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@lesson_option("all")
@click.option(
    "--hidden-seed",
    "--seed",
    type=_SEED,
    help="The secret seed of the hidden tests. Default: a random one, kept in DIR/course.json.",
)
@click.option(
    "--case-seed",
    type=_SEED,
    help="The public seed of lesson 09's cases. With 0, students can check their diagnoses before "
    "handing in. Default: a random one from 1 up.",
)
@click.option(
    "--install-from",
    metavar="ADDRESS",
    help="Where Colab installs the course from: git+https://... or a wheel's address.",
)
@click.option("--force", is_flag=True, help="Overwrite lessons that you edited in DIR/source.")
@source_option
@plain_errors()
def release(folder: Path, lessons: list[str], source: Path | None, **settings: Any) -> None:
    """Make an nbgrader course in DIR, and a hand-out for students.

    Run it again to add lessons. Grades and seeds are kept.
    """
    from grpo_helpers.classroom.migration import open_course
    from grpo_helpers.classroom.release import release
    from grpo_helpers.classroom.sources import find_solutions

    course = open_course(folder, click.echo)
    released = release(course, find_solutions(source), lessons, **settings)
    click.echo(f"Released {', '.join(released)}.")
    click.echo(f"Give students {folder / 'handout.zip'}, and keep the rest of {folder} private.")
    click.echo(f"To grade: grpo-course grade SUBMISSIONS --out {folder}")


@click.command()
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=_FOLDER,
    help="Where the results go: your released course, or a new folder.",
)
@click.option(
    "--course",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A released course to grade against, if that is not DIR itself.",
)
@lesson_option("those that anyone handed in")
@click.option(
    "--roster",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV of the class, so that absent students show as missing. It is remembered.",
)
@click.option("--id-column", metavar="HEADING", help="The roster's column of ids, or its number.")
@encoding_option
@click.option("--jobs", "-j", type=_POSITIVE, help="Notebooks at a time. Default: one a core.")
@click.option(
    "--timeout",
    type=_POSITIVE,
    metavar="SECONDS",
    help=f"For one cell; a notebook gets ten times as long. Default: {Limits.cell_seconds}.",
)
@click.option(
    "--memory", type=_POSITIVE, metavar="MB", help=f"For a notebook. Default: {Limits.memory_mb}."
)
@click.option("--force", is_flag=True, help="Run unchanged notebooks too.")
@click.option(
    "--feedback/--no-feedback", default=True, help="Write the feedback pages, or not yet."
)
@source_option
@plain_errors()
def grade(submissions: Path | None, out: Path, **options: Any) -> None:
    """Grade a folder of student folders, or a zip from Canvas or Moodle.

    Writes grades.csv, feedback/, report.html and nbgrader's gradebook in DIR. Without
    SUBMISSIONS, it brings those up to date with the marks that you gave in Formgrader.

    On Linux, students' code is confined to a folder of its own: see docs/grading.md.
    """
    if (options["id_column"] or options["encoding"]) and not options["roster"]:
        raise click.UsageError("--id-column and --encoding need --roster.")
    run_grading(submissions, out, **options)
    click.echo(f"Grades: {out / 'grades.csv'}\nClass report: {out / 'report.html'}")


def run_grading(submissions: Path | None, out: Path, **options: Any) -> list[Row]:
    from grpo_helpers.classroom.grading.results import STATUSES
    from grpo_helpers.classroom.grading.run import Options, grade

    try:
        table = grade(submissions, out, Options(**options), _echo_as_text)
    except KeyboardInterrupt:
        click.echo("\nStopped. Run the same command again to carry on from here.", err=True)
        raise SystemExit(130) from None
    counts = Counter(row.status for row in table)
    click.echo(", ".join(f"{counts[status]} {status}" for status in STATUSES))
    return table


def _echo_as_text(line: str) -> None:
    """A student's file name may hold control characters."""
    click.echo("".join(c if c.isprintable() else " " for c in line))


COMMANDS: list[click.Command] = [release, grade]
