"""A failed trial in words and numbers that a person can check by hand."""

import os
import textwrap
from typing import Any

import numpy as np

from grpo_helpers.checking.trials import CallResult, Trial
from grpo_helpers.checking.values import Path, first_difference, is_tensor, leaf, leaves

MOST_NUMBERS = 36
MOST_CHARACTERS = 400
WIDTH = 80
_OPEN, _CLOSE = "\ue000", "\ue001"
"""Around the place to mark, until the text is laid out."""


def failure_rows(trial: Trial, hidden: bool, always_none: bool = False) -> list[tuple[str, str]]:
    """Labelled lines. For a hidden test they hold nothing that depends on the inputs."""
    expected, got = trial.expected, trial.got
    if hidden:
        rows = [("raised", got.error if got.line else ""), ("at", got.line)]
        if trial.check.listed and got.in_words:  # The learner was dealt this input, and knows it.
            rows.append(("got", got.value))
        return [row for row in rows if row[1]]
    rows = _inputs(trial)
    if got.error:
        rows += [("expected", _seen(expected, 5)), ("got", got.message), ("at", got.line)]
    elif got.value is None and always_none:
        rows += [("expected", _seen(expected, 5)), ("got", "None. Is a `return` missing?")]
    else:
        digits = next((n for n in range(4, 16) if _seen(expected, n) != _seen(got, n)), 4) + 1
        rows += [("expected", _seen(expected, digits)), *_marked(trial, digits)]
    return _laid_out(rows, got)


def input_rows(trial: Trial) -> list[tuple[str, str]]:
    """For a call that gave no result."""
    return _laid_out(_inputs(trial), trial.got)


def _laid_out(rows: list[tuple[str, str]], got: CallResult) -> list[tuple[str, str]]:
    return [(label, _fitted(text)) for label, text in [*rows, ("printed", got.printed)] if text]


def _inputs(trial: Trial) -> list[tuple[str, str]]:
    """A row for each, or all in one if they are many and short."""
    rows = [(name, written(value, 9, point=True)) for name, value in trial.case.items()]
    if len(rows) < 4 or any(len(text) > 12 for _, text in rows):
        return rows
    pairs = " ".join(f"{name}={text},".replace(" ", "\0") for name, text in rows)
    return [("input", textwrap.fill(pairs[:-1], WIDTH, break_on_hyphens=False).replace("\0", " "))]


def _fitted(text: str) -> str:
    """Long lines wrapped, and a line of carets under the marked place."""
    lines = []
    for line in text.split("\n"):
        wrapped = (
            textwrap.wrap(line, WIDTH, break_on_hyphens=False) if len(line) > WIDTH else [line]
        )
        for part in wrapped:
            lines.append(part.replace(_OPEN, "").replace(_CLOSE, ""))
            if (start := part.find(_OPEN)) >= 0:
                lines.append(
                    " " * start + "^" * max(part.find(_CLOSE) - start - 1, 1) + " first difference"
                )
    return "\n".join(lines)


def written(value: Any, digits: int, point: bool = False, mark: Path | None = None) -> str:
    """A value much as it would be typed, shortened if it is large.

    `point` writes 1.0 as `1.`, and `mark` holds the keys and indices of a place to mark.
    """

    def within(key: object) -> Path | None:
        return mark[1:] if mark and mark[0] == key else None

    if mark == ():
        return _OPEN + written(value, digits, point) + _CLOSE
    if is_tensor(value):
        dtype = str(value.dtype).removeprefix("torch.")
        numbers = value.detach().cpu()
        short = value.is_floating_point() and dtype != "float64"
        text = written(
            (numbers.double() if short else numbers).numpy(),
            min(digits, 7) if short else digits,
            point,
        )
        return text + f"  ({dtype})" * short
    if isinstance(value, np.ndarray):
        if value.ndim == 0:
            text = f"{value + 0.0:.{digits}g}" if value.dtype.kind == "f" else str(value)
            return text + "." * (point and value.dtype.kind == "f" and text.lstrip("-").isdigit())
        if value.size > MOST_NUMBERS:
            return f"{written(value.ravel()[:6], digits, point)[:-1]}, ...] of shape {value.shape}"
        items = [written(np.asarray(x), digits, point, within(at)) for at, x in enumerate(value)]
        if value.ndim > 1 and sum(map(len, items)) > 56:
            return "[" + ",\n".join(items).replace("\n", "\n ") + "]"
        return "[" + ", ".join(items) + "]"
    if isinstance(value, dict) and value:
        entries = ((f"{k}: ", written(item, digits, mark=within(k))) for k, item in value.items())
        return "\n".join(key + text.replace("\n", "\n" + " " * len(key)) for key, text in entries)
    if isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value):
        items = [written(item, digits, mark=within(at)) for at, item in enumerate(value[:8])]
        return "(" + (",\n" if sum(map(len, items)) > 56 else ", ").join(items) + ")"
    text = getattr(value, "__name__", None) or repr(value)
    return text[:MOST_CHARACTERS] + "..." * (len(text) > MOST_CHARACTERS)


def _seen(outcome: CallResult, digits: int) -> str:
    return outcome.value if outcome.in_words else written(outcome.value, digits)


def _marked(trial: Trial, digits: int) -> list[tuple[str, str]]:
    """The answer's result with its first difference marked, or else described."""
    expected, got, text = trial.expected.value, trial.got.value, _seen(trial.got, digits)
    if isinstance(expected, str) and isinstance(got, str):
        start = len(os.path.commonprefix([_seen(trial.expected, digits), text]))
        if not trial.got.in_words or "\n" in text:
            text = f"{text[:start]}{_OPEN}{text[start : start + 1]}{_CLOSE}{text[start + 1 :]}"
        return [("got", text)]
    path, index = first_difference(expected, got, trial.check.rtol, trial.check.atol)
    right, wrong = leaf(expected, path), leaf(got, path)
    if isinstance(right, np.ndarray) and isinstance(wrong, np.ndarray):
        if right.shape != wrong.shape:
            return [
                ("got", text),
                ("note", f"the shape should be {right.shape}, and is {wrong.shape}"),
            ]
        if right.size > MOST_NUMBERS:
            values = f"{right[index]:.8g} against {wrong[index]:.8g}"
            return [("got", text), ("note", f"they first differ at {list(index)}: {values}")]
    if sum(np.size(part) for part in leaves(got)) > 1 and path + index:
        text = written(got, digits, mark=path + index)
    return [("got", text)]
