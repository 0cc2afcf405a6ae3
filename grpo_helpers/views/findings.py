"""The report of `audit` or `triage` as HTML."""

from collections.abc import Iterable, Sequence
from html import escape

from grpo_helpers.findings import Finding, Row
from grpo_helpers.views.feedback import BOX, code_spans, paragraphs
from grpo_helpers.views.style import BLUE, GREEN, ORANGE, PURPLE, RED

_COLOURS = {"Bug": RED, "Alarm": RED, "Unrecognised": PURPLE, "Fragile": ORANGE, "Healthy": GREEN}
_FOLDED = ("Fragile", "Healthy")


def findings_html(
    headline: str,
    rows: Sequence[Row],
    findings: Iterable[tuple[str, Finding]],
    notes: Sequence[str] = (),
) -> str:
    """A box of facts, and under it a box for each finding with its kind."""
    facts = f"<b>{escape(headline)}</b>{_rows(rows, 8)}{paragraphs(notes)}"
    boxes = [f'<div style="{BOX.format(BLUE)}">{facts}</div>']
    for kind, finding in findings:
        boxes.append(
            f'<details{" open" * (kind not in _FOLDED)} style="{BOX.format(_COLOURS[kind])}">'
            f'<summary style="cursor:pointer"><b>{kind}:</b> {code_spans(finding.headline)}'
            f"</summary>{_rows(finding.rows, 4)}</details>"
        )
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(boxes)}</div>'


def _rows(rows: Sequence[Row], margin: int) -> str:
    return "".join(
        f'<div style="display:flex;margin-top:2px"><div style="flex:none;width:{margin}em;'
        f'opacity:.75">{escape(label)}</div><div style="overflow-wrap:anywhere">'
        f"{code_spans(text)}</div></div>"
        for label, text in rows
    )
