import re
from itertools import takewhile

from grpo_helpers.exercises.kit import (
    Check,
    Exercise,
    Layout,
    Mistake,
    after,
    around,
    instead,
    through,
    worked,
)
from grpo_helpers.exercises.l06_rewards.texts import (
    ANSWER_PIECES,
    BLOCK,
    INSIDE,
    JUMBLE,
    jumbled,
    on_texts,
    reading,
)
from grpo_helpers.reference.rewards import extract_answer, tagged_blocks

STRIPS = on_texts(
    "returns the block's text, stripped",
    "So <answer> $n </answer>.",
    "<answer>\t$n\t</answer>",
    "<answer>$n</answer> <think>$m</think>",
)
AS_WRITTEN = on_texts(
    "changes nothing else in the text",
    "<answer>X  =  $n.</answer>",
    "<answer>near $n eggs</answer>",
)
ANY_CHARACTER = on_texts(
    "reads text that holds <",
    "<answer>x < $n</answer>",
    "<answer>x <answers $n</answer>",
    "<answer><b>$n</b></answer>",
)
LINES = on_texts(
    "reads a block that spans lines",
    "<answer>\n$n\n</answer>",
    "<answer>$m,\n$n</answer>",
    "<answer>$m,\r\n$n</answer>",
)
LAST = on_texts(
    "takes the last block",
    "<answer>$m</answer> No: <answer>$n</answer>",
    "<answer>1</answer><answer>$m</answer><answer>$n</answer> Done.",
)
NO_TAGS = on_texts("returns None when there are no tags", "It is $n.", "", part="edges")
UNCLOSED = on_texts(
    "returns None when no block is complete",
    "<answer>$n",
    "It is $n</answer>",
    "</answer>$n<answer>",
    "<answer>$n</answer >",
    part="edges",
)
CUT_OFF = on_texts(
    "passes over an unclosed last tag",
    "<answer>$m</answer> No: <answer>$n",
    "<answer>$m</answer> <answer> <answer>$n",
    part="edges",
)
STRAY_OPENING = on_texts(
    "has no other opening tag inside a block", "<answer> tags: <answer>$n</answer>", part="edges"
)
STRAY_CLOSING = on_texts(
    "ends a block at its first closing tag",
    "<answer>$n</answer> or $m</answer>",
    "</answer> <answer>$n</answer>",
    part="edges",
)
EMPTY = on_texts(
    'gives "" for an empty last block',
    "$n <answer></answer>",
    "<answer>$n</answer><answer></answer>",
    "<answer>$n</answer><answer> </answer>",
    part="edges",
)
LOWER_CASE = on_texts("knows lower-case tags only", "<ANSWER>$n</ANSWER>", part="edges")
JUMBLED = Check(
    JUMBLE,
    lambda rng: ({"completion": text} for text in jumbled(rng, ANSWER_PIECES, 40)),
    part="edges",
)


def between_last_tags(completion: str) -> str | None:
    start, end = completion.rfind("<answer>"), completion.rfind("</answer>")
    return completion[start + 8 : end].strip() if 0 <= start < end else None


def after_last_opening(completion: str) -> str | None:
    return extract_answer(completion[max(completion.rfind("<answer>"), 0) :])


def before_last_closing(completion: str) -> str | None:
    head, closed, _ = completion.rpartition("</answer>")
    _, opened, text = head.rpartition("<answer>")
    return text.strip() if opened and closed else None


class Unstrippable(str):
    def strip(self, _chars: str | None = None) -> str:
        return str(self)


def unstripped(completion: str) -> str | None:
    blocks = tagged_blocks(completion, "answer")
    return blocks[-1].text if blocks else None


LAYOUT = Layout(texts=["completion"])


def until_unclosed(completion: str) -> str | None:
    pieces = takewhile(lambda piece: "</answer>" in piece, completion.split("<answer>")[1:])
    return extract_answer("<answer>".join(["", *pieces]))


def _none_if_empty(completion: str) -> str | None:
    return text.strip() if (text := unstripped(completion)) else None


OFF_BY_ONE = (f"<TAG(>{INSIDE})</TAG>", f"<TAG>({INSIDE}<)/TAG>", f"(<TAG>{INSIDE})</TAG>")


EXERCISE = Exercise(
    __file__,
    extract_answer,
    [
        worked(
            ({"completion": "So <answer> 42 </answer>."}, "42"),
            ({"completion": "<answer>41</answer> No: <answer>42</answer>"}, "42"),
            ({"completion": "<answer>41</answer> No: <answer>4"}, "41"),
            ({"completion": "I will use <answer> tags. <answer>42</answer>"}, "42"),
            ({"completion": "<answer>42"}, None),
        ),
        *(STRIPS, AS_WRITTEN, ANY_CHARACTER, LINES, LAST, NO_TAGS, UNCLOSED, CUT_OFF),
        *(STRAY_OPENING, STRAY_CLOSING, EMPTY, LOWER_CASE, JUMBLED),
    ],
    [
        Mistake(
            "not_stripped",
            STRIPS,
            through(
                tagged_blocks=lambda step, c, t: [
                    b._replace(text=Unstrippable(b.text)) for b in step(c, t)
                ]
            ),
            instead(lambda completion: (text := unstripped(completion)) and text.lstrip()),
            instead(lambda completion: (text := unstripped(completion)) and text.rstrip()),
        ),
        Mistake(
            "strips_spaces_only",
            STRIPS,
            instead(lambda completion: (text := unstripped(completion)) and text.strip(" ")),
        ),
        Mistake("tags_kept", STRIPS, reading(f"({BLOCK})")),
        Mistake(
            "strips_characters",
            AS_WRITTEN,
            after(lambda text: text and text.strip("</answer>").strip()),
        ),
        Mistake(
            "tidies_the_text",
            AS_WRITTEN,
            after(lambda text: text and text.lower()),
            after(lambda text: text and text.rstrip(".")),
            after(lambda text: text and text.replace(" ", "")),
            after(lambda text: text and " ".join(text.split())),
        ),
        Mistake("stops_at_less_than", ANY_CHARACTER, reading("<TAG>([^<]*)</TAG>")),
        Mistake("one_line_only", LINES, reading(BLOCK, 0)),
        Mistake("first_block", LAST, through(tagged_blocks=lambda step, c, tag: step(c, tag)[:1])),
        Mistake("greedy", LAST, reading("<TAG>(.*)</TAG>")),
        Mistake(
            "several_refused",
            LAST,
            around(lambda fn, a: fn(**a) if a["completion"].count("</answer>") < 2 else None),
        ),
        Mistake("empty_for_none", NO_TAGS, after(lambda text: text or "")),
        Mistake(
            "falls_back_to_all",
            NO_TAGS,
            around(lambda fn, a: a["completion"].strip() if fn(**a) is None else fn(**a)),
        ),
        Mistake(
            "unclosed_accepted",
            UNCLOSED,
            reading(f"<TAG>{INSIDE}(?:</TAG>|$)"),
            instead(lambda c: c.split("<answer>")[-1].split("</answer>")[0].strip()),
        ),
        Mistake(
            "unopened_accepted",
            UNCLOSED,
            instead(lambda completion: extract_answer("<answer>" + completion)),
        ),
        Mistake(
            "last_opening_only", CUT_OFF, instead(after_last_opening), instead(between_last_tags)
        ),
        Mistake("stops_at_unclosed", STRAY_OPENING, instead(until_unclosed)),
        Mistake("slice_off_by_one", STRIPS, *(reading(pattern) for pattern in OFF_BY_ONE)),
        Mistake("from_the_first_opening", STRAY_OPENING, reading("<TAG>(.*?)</TAG>")),
        Mistake("to_the_last_closing", STRAY_CLOSING, instead(before_last_closing)),
        Mistake("none_for_empty", EMPTY, after(lambda text: text or None), instead(_none_if_empty)),
        Mistake(
            "skips_empty",
            EMPTY,
            reading(r"<TAG>((?:(?!</?TAG>).)+?)</TAG>"),
            through(tagged_blocks=lambda step, c, t: [b for b in step(c, t) if b.text.strip()]),
            through(tagged_blocks=lambda step, c, t: [b for b in step(c, t) if b.text]),
        ),
        Mistake("any_case", LOWER_CASE, reading(BLOCK, re.DOTALL | re.IGNORECASE)),
    ],
    imports="import re",
    layout=LAYOUT,
)
