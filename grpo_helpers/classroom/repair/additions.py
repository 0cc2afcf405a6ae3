"""Find the words that a student has added to one of the lesson's own Markdown cells."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
_FEWEST_WORDS = 2
"""A shorter change is a slip of the keyboard, or a word that another edition has."""


def lines_of(text: str) -> list[str]:
    """Without links, which differ between a hand-out and the public notebook."""
    return [line for line in map(str.strip, _LINK.sub(r"\1", text).split("\n")) if line]


def added_text(typed: str, original: str, provided: Collection[str]) -> str:
    """`provided` holds every line of the lesson's prose, since a line may have moved."""
    known = {*provided, "Open in Colab", "!Open in Colab"}
    words = " ".join(lines_of(original)).split()
    added = []
    for line in (line for line in lines_of(typed) if line not in known):
        own = line.split()
        blocks = SequenceMatcher(None, words, own, autojunk=False).get_matching_blocks()
        # Only a long run of words is the lesson's. Short ones are shared by chance.
        copied = {
            i
            for _, start, size in blocks
            if size >= min(4, len(words))
            for i in range(start, start + size)
        }
        new = [word for index, word in enumerate(own) if index not in copied]
        if len(new) >= _FEWEST_WORDS or not copied:
            added.append(" ".join(new))
    return "\n".join(added)
