"""Saving a run so that it can go on, exactly as if it had not stopped."""

import hashlib
import os
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from grpo_helpers.training.llm.errors import LlmError
from grpo_helpers.training.llm.fingerprint import PYTHON
from grpo_helpers.training.llm.problems import Problems
from grpo_helpers.training.llm.settings import LlmSettings

FILE = "checkpoint.pt"
MAY_CHANGE = ("steps", "micro_batch_size", "precision", "schedule")
"""So that a run can be made longer, or go on with whatever card Colab lends next."""


class DifferentRun(LlmError):
    """A folder holds a run with other settings, data or functions. `changes` says which."""

    def __init__(self, folder: Path, changes: list[str]) -> None:
        self.changes = "; ".join(changes)
        super().__init__(
            f"{folder} holds a different run: {self.changes}. Use its settings to resume it, or "
            "choose another folder."
        )


def identity(settings: LlmSettings, problems: Problems, seed: int) -> dict[str, Any]:
    """What must be the same for a saved run to be this one."""
    fixed = {name: value for name, value in asdict(settings).items() if name not in MAY_CHANGE}
    digest = hashlib.sha256(repr(problems).encode()).hexdigest()[:8]
    return {**fixed, "seed": seed, "prompts and answers": digest}


def save(folder: Path, state: dict[str, Any], model: Any) -> None:
    """The state and the adapter. A session that dies meanwhile leaves the state before."""
    partial = folder / (FILE + ".partial")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(folder / FILE)
        model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    except (OSError, RuntimeError) as error:
        raise LlmError(
            f"Could not save the run in {folder} ({error}). Free some space or choose another "
            "folder. Any earlier checkpoint there is intact."
        ) from None


def saved_functions(state: dict[str, Any]) -> dict[str, str] | None:
    """The fingerprint of a state's functions, if it has one from this version of Python."""
    return state.get("functions", {}).get(PYTHON)


def restore(
    folder: Path, expected: dict[str, Any], functions: dict[str, str] | None = None
) -> dict[str, Any] | None:
    """The state saved in `folder`, if there is one. Another run's is refused and left alone.

    `functions` is the fingerprint that the saved one must agree with.
    """
    path = folder / FILE
    if not path.exists():
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        saved = dict(state["identity"])
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
        raise LlmError(
            f"{path} is damaged, or is no checkpoint of this trainer. Move it away to start "
            "afresh, or choose another folder."
        ) from None
    changes = [
        f"{name} was {saved.get(name)!r} and is now {value!r}"
        for name, value in expected.items()
        if saved.get(name) != value
    ]
    if functions is not None:
        before = saved_functions(state) or {}
        slots = (path.partition(".")[0] for path in before if before[path] != functions.get(path))
        changes += [f"{slot} has changed" for slot in dict.fromkeys(slots)]
    if changes:
        raise DifferentRun(folder, changes)
    return state
