import re

from grpo_helpers.exercises.kit import (
    Check,
    Edit,
    Exercise,
    Fn,
    Layout,
    Mistake,
    after,
    around,
    instead,
    kind,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l06_rewards.texts import (
    BLOCK,
    JUMBLE,
    filled,
    jumbled,
    on_texts,
    reading,
)
from grpo_helpers.reference.rewards import (
    Block,
    filled_blocks,
    format_compliance_reward,
    tagged_blocks,
)

THINK, ANSWER = "<think>$m+1</think> ", " <answer>$n</answer>"
"""With spaces, so that a mistake about blocks that touch hides no other."""

BOTH = on_texts("pays 0.2 for a think block and then an answer block", THINK + ANSWER)
TOUCH = on_texts("lets the two blocks touch", THINK.strip() + ANSWER.strip())
ONE = on_texts("pays 0.1 for one kind of block alone", THINK, ANSWER)
ORDER = on_texts("pays 0.1 for the wrong order", ANSWER + THINK)
NONE = on_texts("pays 0 when there is no block", "It is $n.", "")
AROUND = on_texts(
    "allows text before, between and after",
    f"Well. {THINK}{ANSWER}",
    f"{THINK} So: {ANSWER}",
    f"{THINK}{ANSWER} Done.",
)
LINES = on_texts(
    "reads blocks that span lines",
    "<think>\n$m\n+1\n</think>\n" + ANSWER,
    THINK + "\n<answer>\n$n\n</answer>",
)
ANY_CHARACTER = on_texts("reads blocks that hold <", "<think>$m < x</think>" + ANSWER)
FLOAT = Check("returns a float", lambda rng: filled(rng, THINK + ANSWER, ANSWER, "$n"), kind)
EMPTY = on_texts(
    "does not count an empty block",
    "<think></think><answer></answer>",
    "<think></think>" + ANSWER,
    THINK + "<answer></answer>",
    part="edges",
)
BLANK = on_texts(
    "does not count a block of white space",
    "<think> </think>" + ANSWER,
    THINK + "<answer>\n</answer>",
    THINK + "<answer>\t</answer>",
    part="edges",
)
UNCLOSED = on_texts(
    "does not count a block that is not complete",
    "<think>$m+1 <answer>$n",
    THINK + "<answer>$n",
    "</think>$m<think>" + ANSWER,
    "<THINK>$m+1</THINK>" + ANSWER,
    part="edges",
)
STRAY = on_texts(
    "starts a block at its own opening tag",
    "<think>$m<think></think>" + ANSWER,
    "<think>$m" + THINK + ANSWER,
    "<answer> is a tag that I will use later. " + THINK + ANSWER,
    part="edges",
)
CLOSED_TWICE = on_texts(
    "ends a block at its first closing tag",
    "<think></think>$m</think>" + ANSWER,
    THINK + "<answer></answer>$n</answer>",
    part="edges",
)
NESTED = on_texts(
    "pays 0.1 for one block inside the other",
    f"<think>$m+1 {ANSWER}</think>",
    f"<answer>$n {THINK}</answer>",
    f"First some words that are longer than the blocks. <think>$m+1 {ANSWER}</think>",
    f"First some words that are longer than the blocks. <answer>$n {THINK}</answer>",
    part="edges",
)
SEVERAL = on_texts(
    "pays 0.2, and no more, if any think block comes before any answer block",
    THINK + ANSWER + THINK,
    ANSWER + THINK + ANSWER,
    THINK + THINK + ANSWER + ANSWER,
    "<think></think>" + THINK + ANSWER + "<answer></answer>",
    ANSWER + THINK + ANSWER + THINK,
    part="edges",
)
LATER_THOUGHT = on_texts(
    "still pays 0.2 if a later think block lies inside the answer",
    f"{THINK}<answer>$n {THINK}</answer>",
    part="",
)
PIECES = (
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "<think>7</think>",
    "<answer>7</answer>",
    "7",
)
JUMBLED = Check(
    JUMBLE, lambda rng: ({"completion": text} for text in jumbled(rng, PIECES, 40)), part="edges"
)


def demanding(pattern: str) -> Edit:
    """0.2 only if the response also matches `pattern`."""
    return around(
        lambda fn, a: min(fn(**a), 0.2 if re.search(pattern, a["completion"], re.DOTALL) else 0.1)
    )


def keeping(choose: Fn) -> Edit:
    """Look only at some of each kind's blocks, before or after the empty ones are dropped."""
    return swap(tagged_blocks=lambda completion, tag: choose(tagged_blocks(completion, tag)))


def mere_tags(*needed: str) -> Edit:
    def blocks(completion: str, tag: str) -> list[Block]:
        start = completion.find(f"<{tag}>")
        present = all(form.format(tag) in completion for form in needed)
        return [Block(start, start, "text")] if present else []

    return swap(tagged_blocks=blocks)


def _needing(*tags: str) -> Edit:
    """No block counts unless there is one of each of these kinds."""
    return through(filled_blocks=lambda step, c, tag: step(c, tag) * all(step(c, t) for t in tags))


def _counting(keep: Fn) -> list[Edit]:
    """A block counts if `keep(its text)`: for both kinds, and for each alone."""

    def edit(*kinds: str) -> Edit:
        def blocks(completion: str, tag: str) -> list[Block]:
            counts = keep if tag in kinds else str.strip
            return [block for block in tagged_blocks(completion, tag) if counts(block.text)]

        return swap(filled_blocks=blocks)

    return [edit("think", "answer"), edit("think"), edit("answer")]


def count(completion: str, tag: str) -> int:
    return len(filled_blocks(completion, tag))


LAYOUT = Layout(texts=["completion"])

EXERCISE = Exercise(
    __file__,
    format_compliance_reward,
    [
        worked(
            ({"completion": "<think>3+4</think> So: <answer>7</answer>"}, 0.2),
            ({"completion": "<answer>7</answer><think>3+4</think>"}, 0.1),
            ({"completion": "<think> </think><answer>7</answer>"}, 0.1),
            ({"completion": "<think>3+4 <answer>7"}, 0.0),
        ),
        *(BOTH, TOUCH, ONE, ORDER, NONE, AROUND, LINES, ANY_CHARACTER, FLOAT),
        *(EMPTY, BLANK, UNCLOSED, STRAY, CLOSED_TWICE, NESTED, SEVERAL, LATER_THOUGHT, JUMBLED),
    ],
    [
        Mistake("out_of_one", BOTH, after(lambda r: 5 * r), after(lambda r: float(r == 0.2))),
        Mistake("always_the_same", NONE, instead(lambda _: 0.1), instead(lambda _: 0.2)),
        Mistake("all_or_nothing", ONE, after(lambda r: r if r == 0.2 else 0.0)),
        Mistake(
            "needs_one_kind",
            ONE,
            _needing("answer"),
            _needing("think"),
        ),
        Mistake(
            "needs_both_kinds",
            ONE,
            _needing("think", "answer"),
        ),
        Mistake(
            "blocks_may_not_touch", TOUCH, swap(thinks_first=lambda t, a: t[0].end < a[-1].start)
        ),
        Mistake("order_never_right", BOTH, swap(thinks_first=lambda thoughts, answers: False)),
        Mistake("order_ignored", ORDER, swap(thinks_first=lambda thoughts, answers: True)),
        Mistake("order_reversed", ORDER, swap(thinks_first=lambda t, a: a[0].end <= t[-1].start)),
        Mistake(
            "wrong_order_unpaid",
            ORDER,
            around(
                lambda fn, a: (
                    0.0
                    if fn(**a) == 0.1
                    and all(count(a["completion"], t) for t in ("think", "answer"))
                    else fn(**a)
                )
            ),
        ),
        Mistake(
            "no_other_text",
            AROUND,
            demanding(r"^\s*<think>.*</think>\s*<answer>.*</answer>\s*$"),
            demanding(r"</think>\s*<answer>"),
            demanding(r"^\s*<think>"),
            demanding(r"</answer>\s*$"),
        ),
        Mistake("one_line_only", LINES, reading(BLOCK, 0)),
        Mistake("stops_at_less_than", ANY_CHARACTER, reading("<TAG>([^<]*)</TAG>")),
        Mistake("not_a_float", FLOAT, after(lambda reward: reward or 0)),
        Mistake("empty_counts", EMPTY, *_counting(lambda _: True)),
        Mistake("blank_counts", BLANK, *_counting(bool)),
        Mistake("looks_for_tags", UNCLOSED, mere_tags("<{}>"), mere_tags("<{}>", "</{}>")),
        Mistake("from_the_first_opening", STRAY, reading("<TAG>(.*?)</TAG>")),
        Mistake("to_the_last_closing", CLOSED_TWICE, reading("<TAG>((?:(?!<TAG>).)*)</TAG>")),
        Mistake(
            "compares_starts",
            NESTED,
            swap(thinks_first=lambda t, a: t[0].start < a[-1].start),
            swap(thinks_first=lambda t, a: t[0].end <= a[-1].end),
        ),
        Mistake(
            "one_block_of_each",
            SEVERAL,
            keeping(lambda blocks: blocks[:1]),
            keeping(lambda blocks: blocks[-1:]),
            swap(thinks_first=lambda t, a: t[0].end <= a[0].start),
            swap(thinks_first=lambda t, a: t[-1].end <= a[-1].start),
            swap(thinks_first=lambda t, a: t[-1].end <= a[0].start),
        ),
        Mistake(
            "pays_each_block",
            SEVERAL,
            instead(lambda text: 0.1 * (count(text, "think") + count(text, "answer"))),
        ),
    ],
    imports="import re",
    layout=LAYOUT,
)
