"""Everything that an exercise's declaration uses from the checker, under one import."""

from grpo_helpers.checking.edits import (
    Edit,
    Fn,
    after,
    around,
    before,
    defaults,
    fixing,
    instead,
    swap,
)
from grpo_helpers.checking.model import Check, Exercise, Mistake, Rng, worked
from grpo_helpers.checking.observers import (
    Case,
    Remark,
    Unanswered,
    Unusable,
    changed_inputs,
    describe,
    gradient,
    kind,
    raises,
)

__all__ = [
    "Case",
    "Check",
    "Edit",
    "Exercise",
    "Fn",
    "Mistake",
    "Remark",
    "Rng",
    "Unanswered",
    "Unusable",
    "after",
    "around",
    "before",
    "changed_inputs",
    "defaults",
    "describe",
    "fixing",
    "gradient",
    "instead",
    "kind",
    "raises",
    "swap",
    "worked",
]
