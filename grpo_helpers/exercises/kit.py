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
    through,
)
from grpo_helpers.checking.layout import Layout
from grpo_helpers.checking.model import Check, Exercise, Mistake, Rng, realistic, worked
from grpo_helpers.checking.observers import (
    Case,
    Remark,
    Unanswered,
    Unusable,
    changed_inputs,
    describe,
    gradient,
    gradient_reaches,
    kind,
    raises,
)

__all__ = [
    "Case",
    "Check",
    "Edit",
    "Exercise",
    "Fn",
    "Layout",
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
    "gradient_reaches",
    "instead",
    "kind",
    "raises",
    "realistic",
    "swap",
    "through",
    "worked",
]
