"""A prompt as it is published: text, or a list of messages."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from grpo_helpers.datasets.problems import Chat
from grpo_helpers.datasets.records import BadFile

ROLES = {"human": "user", "gpt": "assistant", "developer": "system"}
ROLES |= {role: role for role in ("system", "user", "assistant")}
_MESSAGES = re.compile(r"""\[\s*\{\s*["']?(role|content|from|value)["']?\s*:""")


def structure(cell: str) -> Any:
    """The list or dict that was saved in a cell, by JSON, Python or NumPy. Else None."""
    for text in cell, re.sub(r"\}\s*\n\s*\{", "}, {", cell):
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return parse(text)
    return None


def read_prompt(value: Any) -> str | Chat:
    """A chat may still end with the assistant's turn."""
    if isinstance(value, str) and _MESSAGES.match(value.strip()):
        value = structure(value.strip())
        if value is None:
            raise BadFile("the prompt begins as a list of messages, but is not valid JSON.")
    if isinstance(value, dict):
        raise BadFile(
            f"the prompt is an object with the keys {', '.join(value)}. Name one, as in "
            "--prompt-column COLUMN.KEY."
        )
    return [*map(_message, value)] if isinstance(value, list) else _text(value)


def _message(turn: Any) -> dict[str, str]:
    role = turn.get("role", turn.get("from", "user")) if isinstance(turn, dict) else None
    if str(role).lower() not in ROLES:
        raise BadFile(
            f"{turn!r:.60} is not a message. Each needs a role (system, user or assistant) and "
            "a content."
        )
    content = turn.get("content", turn.get("value"))
    if isinstance(content, list):
        if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
            raise BadFile("a message holds something else than text. Leave out such rows.")
        content = "".join(part.get("text") or "" for part in content)
    return {"role": ROLES[str(role).lower()], "content": _text(content)}


def _text(value: Any) -> str:
    # A no-break space looks like a space, and is another token.
    return ("" if value is None else str(value)).replace("\u00a0", " ").replace("\0", "").strip()
