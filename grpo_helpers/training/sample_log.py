"""A run's samples: in a file, in a few lines to watch, and as the reason for having no signal."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from grpo_helpers.reference.batches import micro_batches
from grpo_helpers.training.evaluation import Row, rows_of
from grpo_helpers.training.run import Run

FILE = "samples.jsonl"


def latest(run: Run) -> list[list[Row]]:
    """The groups that the run's last step was trained on."""
    rows = [{"step": len(run.metrics), **row} for row in rows_of(run.task, run.batch)]
    return [rows[group] for group in micro_batches(len(rows), run.batch.group_size)]


def append(folder: Path, groups: Sequence[list[Row]]) -> None:
    # A reward or a file may bring half of a surrogate pair, which JSON can escape.
    with (folder / FILE).open("a", encoding="utf-8", errors="backslashreplace") as file:
        for group in groups:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in group)


def rewind(folder: Path, steps: int) -> None:
    """Drop what was written after `steps`, since a resumed run makes those steps again."""
    with suppress(FileNotFoundError), (folder / FILE).open("r+b") as file:
        end = 0
        with suppress(ValueError, LookupError, TypeError):  # a line that was cut short
            while (line := file.readline()).endswith(b"\n") and json.loads(line)["step"] <= steps:
                end += len(line)
        file.truncate(end)


def _shown(text: object, width: int = 100) -> str:
    """On one line, with what a terminal cannot show escaped. A long text keeps both ends."""
    text = text[-1]["content"] if isinstance(text, list) else text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    line = repr(text).encode(encoding, "backslashreplace").decode(encoding)
    return line if len(line) <= width else f"{line[: width // 2 - 4]} ... {line[1 - width // 2 :]}"


def examples(group: list[Row]) -> str:
    """A prompt with its best response and its worst."""
    ranked = sorted(group, key=lambda row: (row["reward"] is not None, row["reward"] or 0))
    answer = group[0].get("answer")
    lines = [f"  {_shown(group[0]['prompt'])}" + f"  answer {_shown(answer, 40)}" * bool(answer)]
    for row in ranked[-1], ranked[0]:
        reward = "none" if row["reward"] is None else f"{row['reward']:.3g}"
        lines.append(f"  {reward:>7}  {_shown(row['response'])}")
    return "\n".join(dict.fromkeys(lines))


def spread(group: list[Row]) -> float:
    rewards = [row["reward"] for row in group if row["reward"] is not None]
    return max(rewards) - min(rewards) if rewards else 0.0


def no_signal_report(groups: Sequence[list[Row]], needs_tags: bool) -> str:
    """For a batch in which every group's rewards are equal."""
    return "\n".join(
        [
            "No signal: in every group of the first batch the rewards are equal, so it teaches "
            "nothing. For example:",
            *map(examples, groups[:2]),
            f"Likely cause: {_likely_cause(groups, needs_tags)}",
        ]
    )


def _likely_cause(groups: Sequence[list[Row]], needs_tags: bool) -> str:
    rows = [row for group in groups for row in group]
    rewards = {row["reward"] for row in rows} - {None}
    if not rewards:
        return "the reward gave None or NaN for every response. Check what it looks for in them."
    if all(len({row["response"] for row in group}) == 1 for group in groups):
        return "a prompt's responses are all the same. Raise --temperature, or use harder prompts."
    if all(row.get("success") for row in rows):
        return "every response is right already. Use harder prompts."
    causes = []
    if sum(not row.get("ended", True) for row in rows) > len(rows) / 2:
        causes.append("most responses were cut off before they ended. Raise --max-new-tokens.")
    if needs_tags and not any("<answer>" in row["response"] for row in rows):
        causes.append(
            "no response has the <answer> tags that the built-in reward reads. Show them with "
            "--example, or give a --reward of your own."
        )
    if causes:
        return " Also, ".join(causes)
    if len(rewards) > 1:
        return "the reward differs between prompts, but not between the responses to one prompt."
    return (
        f"the reward gave {rewards.pop():.3g} to every response. If one above deserves otherwise, "
        "the reward misreads it. If not, the task is too hard or too easy: show an --example, pay "
        "for partial success, or change the model."
    )
