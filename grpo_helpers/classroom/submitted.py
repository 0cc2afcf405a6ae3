"""Read a handed-in notebook, trusting nothing in it but the text of its cells."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from nbformat import NotebookNode, v4

from grpo_helpers.classroom import limits
from grpo_helpers.text.decoding import decode_leniently


class Unreadable(Exception):
    """A file cannot be taken as a notebook. The message continues the file's name."""


@dataclass(frozen=True)
class Cell:
    """What matters of a submitted cell."""

    kind: str  # code, markdown or raw
    source: str
    labels: tuple[str, ...] = ()  # its grade_id, its id, and the id that Colab keeps in metadata
    attachments: dict[str, Any] = field(default_factory=dict, compare=False)
    verdicts: dict[str, bool] = field(default_factory=dict, compare=False)  # in its saved outputs


def read_cells(content: bytes) -> list[Cell]:
    """The cells of a notebook file of any nbformat 4 dialect, valid or not."""
    text = decode_leniently(content)
    if not text.strip():
        raise Unreadable("is empty")
    try:
        raw = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cut = text.lstrip().startswith("{") and "<<<<<<<" not in text
        cause = "cut short or damaged" if cut else "not a notebook's JSON"
        raise Unreadable(f"is {cause} ({error})") from error
    return cells_of(raw)


def cells_of(notebook: Any) -> list[Cell]:
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise Unreadable("has no list of cells, as a notebook of nbformat 4 would")
    if len(cells) > limits.CELLS:
        raise Unreadable(f"has {len(cells)} cells, and the limit is {limits.CELLS}")
    found = [_cell(cell) for cell in cells]
    if sum(len(cell.source) for cell in found) > limits.SOURCE_CHARACTERS:
        raise Unreadable(f"has more than {limits.SOURCE_CHARACTERS // limits.MB} MB of cell text")
    return found


def as_notebook(cells: list[Cell]) -> NotebookNode:
    """A valid notebook from which `cells_of` gives the same cells."""
    makers = {"code": v4.new_code_cell, "markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}
    nodes = [makers[cell.kind](cell.source) for cell in cells]
    for node, cell in zip(nodes, cells, strict=True):
        node.metadata.update(labels=list(cell.labels), verdicts=cell.verdicts)
        if cell.attachments and cell.kind == "markdown":
            node.attachments = cell.attachments
    return v4.new_notebook(cells=nodes)


def _cell(raw: dict[str, Any]) -> Cell:
    source = raw.get("source") or ""
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    if not isinstance(source, str):
        raise Unreadable("has a cell whose source is not text")
    source = re.sub(r"\r\n?", "\n", source).encode(errors="replace").decode()
    metadata = _mapping(raw.get("metadata"))
    carried = metadata.get("labels")
    labels = [_mapping(metadata.get("nbgrader")).get("grade_id")]
    labels += carried if isinstance(carried, list) else []
    labels += [raw.get("id"), metadata.get("id")]
    kind = raw.get("cell_type")
    return Cell(
        kind if kind in ("code", "markdown") else "raw",
        source,
        tuple(label for label in labels if isinstance(label, str)),
        {name: png for name, a in _mapping(raw.get("attachments")).items() if (png := pictures(a))},
        {str(k): v is True for k, v in _mapping(metadata.get("verdicts")).items()} | _verdicts(raw),
    )


def _verdicts(raw: dict[str, Any]) -> dict[str, bool]:
    """Whether each exercise passed when the student checked it. Colab drops a report's metadata."""
    outputs = raw.get("outputs")
    texts = (
        [_mapping(_mapping(out).get("data")).get("text/plain") for out in outputs]
        if isinstance(outputs, list)
        else []
    )
    text = "\n".join("".join(map(str, t)) for t in texts if isinstance(t, str | list))
    found = re.findall(r"(?m)^(\w{1,60}): (\d+) of (\d+) checks? passed", text)
    return {name: passed == total for name, passed, total in found}


def pictures(bundle: Any) -> dict[str, str]:
    """The parts of a MIME bundle that are plain pictures, and so cannot carry a script."""
    return {
        kind: data
        for kind, data in _mapping(bundle).items()
        if kind in ("image/png", "image/jpeg")
        and isinstance(data, str)
        and re.fullmatch(r"[A-Za-z0-9+/=\s]+", data)
    }


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
