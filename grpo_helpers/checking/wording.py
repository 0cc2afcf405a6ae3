"""A failed trial in words and numbers that a person can check by hand."""

from typing import Any

import numpy as np

from grpo_helpers.checking.trials import Outcome, Trial
from grpo_helpers.checking.values import close, is_tensor

MOST_NUMBERS = 36
MOST_CHARACTERS = 400


def failure_rows(trial: Trial, hidden: bool) -> list[tuple[str, str]]:
    """Labelled lines. For a hidden test they hold nothing that depends on the inputs."""
    expected, got = trial.expected, trial.got
    if hidden:
        rows = [("raised", got.error if got.line else ""), ("at", got.line)]
        if trial.check.listed and got.in_words:  # The learner was dealt this input, and knows it.
            rows.append(("got", got.value))
        return [row for row in rows if row[1]]
    rows = [(name, written(value, 9, point=True)) for name, value in trial.case.items()]
    if got.error:
        rows += [("expected", _seen(expected, 5)), ("got", got.message), ("at", got.line)]
    elif got.value is None and expected.value is not None:
        rows += [("expected", _seen(expected, 5)), ("got", "None. Is a `return` missing?")]
    else:
        digits = next((n for n in range(4, 16) if _seen(expected, n) != _seen(got, n)), 4) + 1
        rows += [("expected", _seen(expected, digits)), ("got", _seen(got, digits))]
        rows.append(("note", _difference(trial, expected.value, got.value)))
    return [row for row in [*rows, ("printed", got.printed)] if row[1]]


def written(value: Any, digits: int, point: bool = False) -> str:
    """A value much as it would be typed, shortened if it is large. `point` writes 1.0 as `1.`"""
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
        if value.size > MOST_NUMBERS:
            return f"[{_array(value.ravel()[:6], digits, point)[1:-1]}, ...] of shape {value.shape}"
        return _array(value, digits, point)
    if isinstance(value, dict) and value:
        entries = ((f"{key}: ", written(item, digits)) for key, item in value.items())
        return "\n".join(key + text.replace("\n", "\n" + " " * len(key)) for key, text in entries)
    if isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value):
        return "(" + ",\n".join(written(item, digits) for item in value[:8]) + ")"
    text = getattr(value, "__name__", None) or repr(value)
    return text[:MOST_CHARACTERS] + "..." * (len(text) > MOST_CHARACTERS)


def _array(values: np.ndarray, digits: int, point: bool) -> str:
    if values.ndim == 0:
        if values.dtype.kind != "f":
            return str(values)
        text = f"{values + 0.0:.{digits}g}"
        return text + "." * (point and text.lstrip("-").isdigit())
    items = [_array(np.asarray(item), digits, point) for item in values]
    if values.ndim > 1 and sum(map(len, items)) > 56:
        return "[" + ",\n".join(items).replace("\n", "\n ") + "]"
    return "[" + ", ".join(items) + "]"


def _seen(outcome: Outcome, digits: int) -> str:
    return outcome.value if outcome.in_words else written(outcome.value, digits)


def _difference(trial: Trial, expected: Any, got: Any) -> str:
    """What is hard to spot by eye: another shape, or one wrong number among many."""
    if isinstance(expected, dict) and isinstance(got, dict):
        notes = (_difference(trial, expected[key], got[key]) for key in expected if key in got)
        return next(filter(None, notes), "")
    if not (isinstance(expected, np.ndarray) and isinstance(got, np.ndarray)):
        return ""
    if expected.shape != got.shape:
        return f"the shape should be {expected.shape}, and is {got.shape}"
    wrong = np.argwhere(~close(expected, got, trial.check.rtol, trial.check.atol))
    if expected.size <= 12 or not len(wrong):
        return ""
    index = tuple(wrong[0].tolist())
    return f"they first differ at {list(index)}: {expected[index]:.8g} against {got[index]:.8g}"
