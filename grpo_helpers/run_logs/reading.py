"""From TRL's `trainer_state.json` or our `metrics.csv` to one record with one set of names."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from grpo_helpers.text.decoding import decode_leniently
from grpo_helpers.text.tables import BadTable, read_table

# Our name for each metric, then TRL's from the newest to the oldest.
NAMES = {
    "reward": (),
    "reward_std": (),
    "length": ("completions/mean_length", "completion_length"),
    "truncated": ("completions/clipped_ratio",),
    "no_signal": ("frac_reward_zero_std",),
    "entropy": (),
    "kl": (),
    "clipfrac": ("clip_ratio/region_mean", "clip_ratio"),
    "sampler_gap": ("sampling/sampling_logp_difference/mean",),
    "loss": (),
    "grad_norm": (),
    "unscored": (),
}
_KNOWN = {"step", *NAMES, *(old for older in NAMES.values() for old in older)}
_REWARD_KEY = re.compile(r"rewards?/(.+?)(?:/(mean|std))?", re.IGNORECASE)
_FILES = ("trainer_state.json", "metrics.csv")
_WANTED = "Give TRL's trainer_state.json, or the metrics.csv of `grpo-course train`."


class BadLog(ValueError):
    """The message says what to do."""


@dataclass(frozen=True)
class Series:
    """A metric at the steps that logged it. NaN is a logged NaN or null."""

    steps: ndarray
    values: ndarray

    def __len__(self) -> int:
        return len(self.steps)

    def finite(self) -> "Series":
        kept = np.isfinite(self.values)
        return Series(self.steps[kept], self.values[kept])


@dataclass(frozen=True)
class Log:
    name: str
    trainer: str
    """Either "TRL" or "Course"."""
    steps: ndarray
    metrics: dict[str, Series]
    rewards: dict[str, Series]
    """The mean of each reward function."""
    reward_stds: dict[str, Series]
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> Series:
        """The finite values of a metric; empty if it was not logged."""
        return self.metrics.get(name, Series(np.empty(0), np.empty(0))).finite()


def find_log(path: Path) -> Path:
    """A file itself; for a folder, its log or that of its last checkpoint."""
    if not path.is_dir():
        return path
    checkpoints = sorted(path.glob("checkpoint-*"), key=lambda p: (len(p.name), p.name))
    for folder in (path, *reversed(checkpoints)):
        for name in _FILES:
            if (folder / name).is_file():
                return folder / name
    raise BadLog(
        f"{path} holds no {' or '.join(_FILES)}. TRL writes one with each checkpoint, and when "
        "you call `trainer.save_state()`."
    )


def read_log(path: Path) -> Log:
    try:
        text = decode_leniently(path.read_bytes())
    except OSError as error:
        raise BadLog(f"{path} cannot be read ({error.strerror}). {_WANTED}") from None
    if not text or text.isspace():
        raise BadLog(f"{path} is empty. Try again once the run has logged some steps.")
    if path.suffix == ".json" or (path.suffix != ".csv" and re.match(r"\s*[{\[]", text)):
        return from_rows(_history(text, path), str(path))
    rows, notes = _table(text, path)
    return from_rows(rows, str(path), notes)


def _history(text: str, path: Path) -> Any:
    try:
        state = json.loads(text)
    except RecursionError:
        state = None
    except json.JSONDecodeError as error:
        if error.pos == 0 or re.search(r"[\]}]", text[error.pos :]):
            raise BadLog(
                f"{path} is not one JSON document (line {error.lineno}: {error.msg}). {_WANTED}"
            ) from None
        raise BadLog(
            f"{path} is cut short at line {error.lineno}, as when a run is killed while saving. "
            "Copy it again, or give the trainer_state.json of an earlier checkpoint."
        ) from None
    history = state.get("log_history") if isinstance(state, dict) else state
    if not isinstance(history, list):
        raise BadLog(f"{path} is JSON with no `log_history`. {_WANTED}")
    return history


def _table(text: str, path: Path) -> tuple[list[dict[str, float]], list[str]]:
    def key(cell: str) -> str:
        cell = cell.strip()
        plain = re.sub(r"[\s-]+", "_", cell.lower())
        return plain if plain in _KNOWN else cell

    try:
        table = read_table(text, lambda cells: len(_KNOWN.intersection(map(key, cells))))
    except BadTable as error:
        raise BadLog(f"{path}: {error} {_WANTED}") from None
    header = [key(cell) for cell in table.header]
    if not {"step", "reward"} <= set(header):
        raise BadLog(f"{path} has no columns `step` and `reward`. {_WANTED}")
    used = {
        i: name for i, name in enumerate(header) if name in _KNOWN or _REWARD_KEY.fullmatch(name)
    }
    if len(set(used.values())) < len(used):
        twice = next(name for name in used.values() if header.count(name) > 1)
        raise BadLog(f"{path} has two columns called `{twice}`. Delete one.")
    width = max(i for i, name in enumerate(header) if name) + 1
    # 1,234 alone could be either kind of number. A spreadsheet's 0,5 settles it.
    has_commas = any(cell.startswith("0,") for _, cells in table.rows[:500] for cell in cells)
    rows, notes = [], []
    for line, cells in table.rows:
        is_last = line == table.rows[-1][0]
        if is_last and (len(cells) < width or not re.search(r"\d", cells[header.index("step")])):
            notes.append(
                f"Line {line} is cut short or is not a step, and was left out. If the run went on "
                "from there, copy the log again."
            )
            continue
        if any(cells[len(header) :]) or len(cells) <= header.index("step"):
            raise BadLog(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. Mend or "
                "delete that line."
            )
        row = {name: math.nan for name in used.values() if name not in _KNOWN}
        for index, name in used.items():
            if index < len(cells) and (cell := cells[index].strip()):
                try:
                    row[name] = float(cell.replace(",", ".") if has_commas else cell)
                except ValueError:
                    raise BadLog(
                        f"{path}, line {line}: `{name}` is {cell[:40]!r}, which is not a plain "
                        "number. Mend that cell, or give the file as the trainer wrote it."
                    ) from None
        # With several updates a rollout, some rows have no rewards at all.
        rows.append(row if "reward" in row else {k: v for k, v in row.items() if k in _KNOWN})
    return rows, notes


def from_rows(rows: Sequence[Any], name: str, notes: Sequence[str] = ()) -> Log:
    """`rows` are like `trainer.state.log_history`, or the `metrics` of one of our runs."""
    # Evaluations and the closing summary have keys of their own. A resumed run repeats steps.
    by_step = {}
    for row in rows:
        if isinstance(row, Mapping) and (row.get("reward"), row.get("loss")) != (None, None):
            step = row.get("step")
            if not isinstance(step, int | float) or not abs(step) < 1e15:
                raise BadLog(f"{name} has a row whose `step` is {step!r:.40}. {_WANTED}")
            by_step[step] = row
    steps = np.array(sorted(by_step), float)
    ordered = [by_step[step] for step in sorted(by_step)]
    keys = dict.fromkeys(key for shape in dict.fromkeys(map(tuple, ordered)) for key in shape)
    if not ordered:
        raise BadLog(
            f"{name} holds no training steps. If the run was short, lower `logging_steps`. "
            f"Otherwise: {_WANTED[0].lower()}{_WANTED[1:]}"
        )
    if "reward" not in keys:
        raise BadLog(f"{name} logs no `reward`, so it is not from a GRPO run. {_WANTED}")

    def series(*aliases: str) -> Series:
        found: dict[int, Any] = {}
        for key in reversed([alias for alias in aliases if alias in keys]):
            # A null is a reward that scored nothing, or any other metric that was not measured.
            absent = () if _REWARD_KEY.fullmatch(key) else None
            found |= {
                i: x for i, row in enumerate(ordered) if (x := row.get(key, absent)) is not absent
            }
        index = sorted(found)
        try:
            values = np.array([found[i] for i in index], float).reshape(len(index))
        except (TypeError, ValueError, OverflowError):
            raise BadLog(f"{name}: `{key}` is not always a number. {_WANTED}") from None
        return Series(steps[index], values)

    metrics = {ours: found for ours, older in NAMES.items() if (found := series(ours, *older))}
    parts: dict[bool, dict[str, list[str]]] = {False: {}, True: {}}
    for key in keys:
        if match := _REWARD_KEY.fullmatch(str(key)):
            parts[str(match[2]).lower() == "std"].setdefault(match[1], []).append(key)
    means, stds = ({n: series(*each) for n, each in parts[is_std].items()} for is_std in parts)
    is_ours = "length" in keys or "no_signal" in keys
    return Log(name, "Course" if is_ours else "TRL", steps, metrics, means, stds, list(notes))
