"""The result of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from grpo_helpers import findings
from grpo_helpers.findings import Finding, Row, counted, short

CATALOGUE = Path(__file__).with_name("findings.md")


def finding(id: str, **facts: Any) -> Finding:
    return findings.describe(CATALOGUE, id, **facts)


def listed(values: ndarray) -> Any:
    """Nested lists, with the fewest digits that give the same float32."""
    return values.astype(np.float32).astype(str).astype(float).tolist()


@dataclass(repr=False)
class Audit:
    name: str
    kind: str
    """Either "loss" or "advantages"."""
    conventions: dict[str, Any]
    """None stands for what is absent, and for what was not recognised."""
    bugs: list[Finding] = field(default_factory=list)
    fragile: list[Finding] = field(default_factory=list)
    unrecognised: list[Finding] = field(default_factory=list)
    nearest: str | None = None
    """The nearest published method."""
    differences: list[str] = field(default_factory=list)
    trl_config: dict[str, Any] | None = None
    """Keywords of `GRPOConfig`. They give the same gradient if there are no bugs and no gaps."""
    trl_gaps: list[str] = field(default_factory=list)
    """What TRL has no setting for."""
    called_with: str = ""
    summary: list[Row] = field(default_factory=list)
    """The conventions in words."""
    notes: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        verdicts = [counted(len(self.bugs), "bug") + " found" * (not self.bugs)]
        verdicts += ["not recognised"] * bool(self.unrecognised)
        verdicts += [counted(len(self.fragile), "fragile spot")] * bool(self.fragile)
        if self.unrecognised and not self.bugs:
            verdicts = verdicts[1:]
        return f"{self.name}: {', '.join(verdicts)}"

    @property
    def rows(self) -> list[Row]:
        rows = list(self.summary)
        if self.nearest:
            but = f", but for {', '.join(self.differences)}" * bool(self.differences)
            rows.append(("nearest", self.nearest + but))
        if self.trl_config is not None:
            text = f"`GRPOConfig({keywords(self.trl_config)})`"
            text += " once the bugs are mended" * bool(self.bugs)
            if self.trl_gaps:
                text += f" comes closest. TRL has no setting for {'; '.join(self.trl_gaps)}"
            rows.append(("in TRL", text))
        return [*rows, ("called with", self.called_with)]

    def _labelled(self) -> list[tuple[str, Finding]]:
        kinds = {"Bug": self.bugs, "Unrecognised": self.unrecognised, "Fragile": self.fragile}
        return [(kind, each) for kind, found in kinds.items() for each in found]

    def __repr__(self) -> str:
        return findings.report_text(self.headline, self.rows, self._labelled(), self.notes)

    def _repr_html_(self) -> str:
        from grpo_helpers.views.findings import findings_html

        return findings_html(self.headline, self.rows, self._labelled(), self.notes)

    def to_json(self) -> str:
        return findings.as_json({k: v for k, v in vars(self).items() if k != "summary"})


def keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f'{key}="{value}"' if isinstance(value, str) else f"{key}={value}"
        for key, value in values.items()
    )


def nearest(
    conventions: Mapping[str, Any],
    methods: Mapping[str, Mapping[str, Any]],
    weights: Mapping[str, int],
) -> tuple[str, list[str]]:
    """The method that differs least, and how. A key that is not in `weights` weighs 1."""

    def unlike(method: str) -> list[str]:
        return [key for key, value in methods[method].items() if conventions[key] != value]

    best = min(methods, key=lambda method: sum(weights.get(key, 1) for key in unlike(method)))
    return best, [
        f"{key} ({short(conventions[key])}, not {short(methods[best][key])})".replace(
            "None", "none"
        )
        for key in unlike(best)
    ]
