"""What a change may draw on: the names and constants around its place."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grpo_helpers.checking.slips import Slip


@dataclass(frozen=True)
class Context:
    variables: Mapping[str, int]
    """Each with the first line on which it may have a value."""
    unused: Sequence[str]
    """The variables that are never read."""
    arguments: Sequence[str]
    functions: frozenset[str]
    """The global names of modules and functions."""
    constants: Sequence[object]
    """The numbers and short strings that a right answer may hold."""
    masks: Sequence[str]

    def known_at(self, node: ast.expr) -> list[str]:
        last = node.end_lineno or 0
        return [variable for variable, line in self.variables.items() if line <= last]


Found = Iterator[tuple[Slip, Any]]
"""What may stand in a node's place, and the slip that this would undo."""
LOOPS = ast.For, ast.While


def exchanges(items: Sequence[Any]) -> Iterator[list[Any]]:
    for a in range(len(items)):
        for b in range(a + 1, min(len(items), a + 3)):
            found = list(items)
            found[a], found[b] = items[b], items[a]
            yield found
