"""The function that users call, and its result."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grpo_helpers import findings
from grpo_helpers.findings import Finding, Row, counted
from grpo_helpers.run_logs import rules
from grpo_helpers.run_logs.reading import BadLog, Log, find_log, from_rows, read_log
from grpo_helpers.run_logs.trends import MIN_ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CATALOGUE = Path(__file__).with_name("findings.md")
_NEEDS = {
    "truncation": ("truncated",),
    "groups with no signal": ("no_signal", "reward_std"),
    "entropy": ("entropy",),
    "length": ("length",),
    "the gap between sampler and trainer": ("sampler_gap",),
}


@dataclass(repr=False)
class Triage:
    log: Log
    alarms: list[Finding] = field(default_factory=list)
    healthy: list[Finding] = field(default_factory=list)
    """Readings that may frighten, and need not."""

    @property
    def not_logged(self) -> list[str]:
        missing = [what for what, names in _NEEDS.items() if not self.log.metrics.keys() & names]
        return missing + ["each reward function"] * (not self.log.rewards)

    @property
    def notes(self) -> list[str]:
        is_short = len(self.log["reward"]) < MIN_ROWS
        short = f"Under {MIN_ROWS} logged steps show no trend. Run on, or log more often."
        return [*self.log.notes, *[short] * is_short]

    @property
    def headline(self) -> str:
        return f"{self.log.name}: {counted(len(self.alarms), 'alarm')}"

    @property
    def rows(self) -> list[Row]:
        steps, trainer = self.log.steps, self.log.trainer.replace("Course", "the course's trainer")
        rows = [("run", f"{trainer}, steps {steps[0]:.0f} to {steps[-1]:.0f}, {len(steps)} logged")]
        return rows + [("not logged", "; ".join(self.not_logged))] * bool(self.not_logged)

    def _labelled(self) -> list[tuple[str, Finding]]:
        return [("Alarm", f) for f in self.alarms] + [("Healthy", f) for f in self.healthy]

    def figure(self) -> "Figure":
        """The run's curves, with each alarm's steps shaded on the metric that shows it."""
        from grpo_helpers.views.triage import triage_figure

        entries = findings.entries(CATALOGUE)
        marks = [(entries[alarm.id]["Panel"], alarm) for alarm in self.alarms]
        curves = {name: (s.steps, s.values) for name, s in self.log.metrics.items()}
        parts = {name: (s.steps, s.values) for name, s in self.log.rewards.items()}
        return triage_figure(curves, parts, marks)

    def __repr__(self) -> str:
        return findings.report_text(self.headline, self.rows, self._labelled(), self.notes)

    def _repr_html_(self) -> str:
        from grpo_helpers.views.findings import findings_html
        from grpo_helpers.views.style import png

        picture = base64.b64encode(png(self.figure())).decode()
        return (
            f'<img src="data:image/png;base64,{picture}" style="max-width:100%" '
            'alt="The metrics of the run against the step, with the alarms shaded">'
        ) + findings_html(self.headline, self.rows, self._labelled(), self.notes)

    def to_json(self) -> str:
        names = ("alarms", "healthy", "not_logged", "notes")
        return findings.as_json({"log": self.log.name} | {n: getattr(self, n) for n in names})


def triage(log: str | os.PathLike[str] | Sequence[Any]) -> Triage:
    """What is wrong with a run, and what only looks wrong.

    `log` is TRL's trainer_state.json, our metrics.csv, a folder that holds one, or the rows
    themselves: `trainer.state.log_history` or `run.metrics`. Raises `BadLog`, a `ValueError`.
    """
    if isinstance(log, str | os.PathLike):
        found = Triage(read_log(find_log(Path(log))))
    elif isinstance(log, Sequence):
        found = Triage(from_rows(log, "This run"))
    else:
        raise BadLog("Give `triage` a path, `trainer.state.log_history` or `run.metrics`.")
    entries = findings.entries(CATALOGUE)
    for id, facts in rules.readings(found.log):
        finding = findings.describe(CATALOGUE, id, found.log.trainer, **facts)
        (found.alarms if "Panel" in entries[id] else found.healthy).append(finding)
    return found
