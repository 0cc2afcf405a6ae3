"""Reports, hints and remarks: HTML or Markdown in a notebook, text elsewhere."""

import sys
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt

from grpo_helpers import runtime
from grpo_helpers.checking.report import MOST_LINES, FailedClause, Report
from grpo_helpers.views.style import BLUE, GREEN, RED

# Tints are translucent and text keeps the page's colour, so dark themes work too.
BOX = "border-left:4px solid {0};background:{0}14;padding:8px 12px;margin:6px 0;line-height:1.45"
_NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def show_report(
    report: Report, notices: Sequence[str] = (), help_html: str = "", first: Sequence[str] = ()
) -> None:
    """`first` are sentences to read before it. A class report counts mistakes from the metadata."""
    facts = {key: getattr(report, key) for key in ("exercise", "passed", "mistakes", "hidden")}
    text = "\n\n".join([*first, report.text(MOST_LINES - 2 * len([*first, *notices])), *notices])
    html = "".join(f'<div style="{BOX.format(BLUE)}">{code_spans(line)}</div>' for line in first)
    html += report_html(report, notices, help_html)
    show_rich(text, {"text/html": html}, {"grpo_report": facts})


def show_markdown(text: str) -> None:
    show_rich(text, {"text/markdown": text})


def show_folded(summary: str, markdown: str) -> None:
    """The course's own Markdown, with its maths, behind a line to click."""
    show_rich(markdown, {"text/markdown": _fold(summary, f"\n\n{markdown}\n\n")})


def show_remark(text: str) -> None:
    """A line about a cell, set apart from the cell's own output."""
    html = f'<div {_NO_MATHS} style="opacity:.8">{code_spans(text)}</div>'
    show_rich(text, {"text/html": html})


def show_hints(hints: Sequence[str], last_resort: str, opened: int) -> None:
    html = f"<div {_NO_MATHS}>{hints_html(hints, last_resort, opened)}</div>"
    show_rich("\n\n".join(hints[:opened]), {"text/html": html})


def hints_html(hints: Sequence[str], last_resort: str, opened: int = 0) -> str:
    """Each hint folded inside the one before, with `last_resort` under the last."""
    html = _block(last_resort)
    for number, text in reversed(list(enumerate(hints, 1))):
        summary = f"<b>Hint {number} of {len(hints)}</b>"
        html = _fold(summary, _block(text) + html, number <= opened)
    return html


def notes_html(notes: str) -> str:
    return _fold("<b>Notes:</b> a worked solution, and what it teaches", _block(notes))


def report_html(report: Report, notices: Sequence[str] = (), help_html: str = "") -> str:
    mark, colour = ("✓", GREEN) if report.passed else ("✗", RED)
    parts = [f"<b>{mark} {escape(report.headline)}</b>"]
    parts += [
        f"<div>{code_spans(line)}</div>" for line in (*report.verdicts, report.problem) if line
    ]
    parts += map(_finding, report.findings)
    parts.append(paragraphs([report.repeats]) if report.repeats else "")
    if passed := [f"<div>✓ {code_spans(r.name)}</div>" for r in report.results if r.passed]:
        parts.append(_fold(f"{len(passed)} passed", "".join(passed)))
    body = "".join(parts) + help_html + paragraphs(notices)
    return f'<div {_NO_MATHS} style="{BOX.format(colour)}">{body}</div>'


def _block(markdown: str) -> str:
    """JupyterLab gives a code block in an output no room around it."""
    return _MARKDOWN.render(markdown).replace("<pre>", '<pre style="margin:8px 0;padding:8px">')


def _finding(finding: FailedClause) -> str:
    rows = "".join(
        f'<div style="display:flex"><div style="flex:none;width:9em;opacity:.75">{escape(label)}'
        f'</div><div style="font-family:monospace;white-space:pre-wrap">{escape(text)}</div></div>'
        for label, text in finding.rows
    )
    notes = [f"<b>Likely cause:</b> {_MARKDOWN.renderInline(cause)}" for cause in finding.causes]
    notes += [f"<b>Likely cause:</b> {code_spans(place)}" for place in finding.places]
    if finding.observations:
        notes.append(f"<b>Observed:</b> {code_spans(' '.join(finding.observations))}")
    failed = _fold(f"<b>✗ Failed:</b> {code_spans(finding.clause)}", rows, is_open=True)
    boxes = "".join(f'<div style="{BOX.format(BLUE)}">{note}</div>' for note in notes)
    return failed * bool(finding.clause) + boxes


def _fold(summary: str, body: str, is_open: bool = False) -> str:
    return (
        f'<details{" open" * is_open} style="margin-top:6px"><summary style="cursor:pointer">'
        f'{summary}</summary><div style="margin:4px 0 0 18px">{body}</div></details>'
    )


def code_spans(text: str) -> str:
    """For text that may quote the learner: backticks mark code, and nothing else is markup."""
    pieces = escape(text).split("`")
    return "".join(f"<code>{p}</code>" if index % 2 else p for index, p in enumerate(pieces))


def paragraphs(notices: Sequence[str]) -> str:
    return "".join(f'<div style="margin-top:6px">{code_spans(text)}</div>' for text in notices)


def show_rich(text: str, rich: dict[str, str], metadata: dict[str, Any] | None = None) -> None:
    """Display `rich` in a notebook, and print `text` anywhere else."""
    if runtime.kernel_shell() is None:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding))
        return
    from IPython.display import display

    display({"text/plain": text, **rich}, raw=True, metadata=metadata)
