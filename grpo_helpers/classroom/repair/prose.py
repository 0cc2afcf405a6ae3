"""Put a student's text into a Markdown cell so that it stays text in Formgrader and feedback."""

import re
from collections.abc import Sequence

from nbformat import NotebookNode

from grpo_helpers.classroom.submitted import Cell

_PASTED_PICTURE = re.compile(r"!\[[\w .-]*\]\(attachment:([\w.-]+)\)")
# HTML, links, and the MathJax commands that make either.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|\]\s*[(:]|\\(href|style|class|cssId|require|unicode)")
_MATHS = re.compile(r"\$\$.+?\$\$|\$[^$\n`]+\$", re.DOTALL)
_TYPED = "grpo_typed"


def show(target: NotebookNode, cells: Sequence[Cell]) -> None:
    """Make `target` show the text and pasted pictures of `cells`."""
    parts, texts, attachments = [], [], {}
    for cell in cells:
        pasted = [m for m in _PASTED_PICTURE.finditer(cell.source) if m[1] in cell.attachments]
        text = _PASTED_PICTURE.sub("", cell.source).strip("\n")
        texts.append(text)
        parts += [as_text(text), *(picture[0] for picture in pasted)]
        attachments.update({picture[1]: cell.attachments[picture[1]] for picture in pasted})
    target.source = "\n\n---\n\n".join(filter(None, parts))
    target.metadata[_TYPED] = "\n\n---\n\n".join(filter(None, texts))
    if attachments:
        target.attachments = attachments


def as_text(markdown: str) -> str:
    """Plain Markdown and mathematics as they are; anything that could act, verbatim."""
    respelt = _MATHS.sub(lambda maths: _harmless(maths[0]), markdown)
    return verbatim(markdown) if _ACTIVE.search(respelt) else respelt


def _harmless(maths: str) -> str:
    """The same formula, with nothing that Markdown could take for a tag or a link."""
    return re.sub(r"\](?=\s*[(:])", "]{}", re.sub(r"<(?=[A-Za-z/!?])", r"\\lt ", maths))


def typed_text(cell: NotebookNode) -> str:
    """The text that `show` was given for a cell."""
    return cell.metadata.get(_TYPED, "")


def verbatim(text: str) -> str:
    """One line of HTML, which no Markdown before it or inside it can turn into markup."""
    escaped = "".join(c if c.isalnum() or c in " ,." else f"&#{ord(c)};" for c in text)
    return f'<pre style="white-space: pre-wrap">{escaped}</pre>'
