"""From an answer as a model writes it to bare LaTeX. Text in, text out; nothing is evaluated."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate

MAX_LENGTH = 1000
MAX_DEPTH = 12  # of brackets; the parser slows down sharply with each level

_SYMBOLS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("€£¥₹`", " ")
    | {"×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": "/", "⁄": "/", "±": r"\pm "}
    | {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "∪": r"\cup ", "’": "'"}
    | {"√": r"\sqrt", "°": ""}
)

# Applied in order, before the words around an answer are looked at.
_DECORATION = [
    (r"(?:US)?\\?\$|\\boxed |(?<!\\)\\[()\[\]]", " "),  # maths delimiters, dollars
    (r"(?<!\S)\*\*(\S[^*]*)\*\*(?![\w(])", r" \1 "),  # Markdown bold
    (r"\\(?:text(?:bf|it|rm|normal)?|math(?:bf|it|rm)|mbox)\s*\{([^{}]*)\}", r" \1 "),
    (r"(?<=\d),\\! +(?=\d{3})", ","),  # LaTeX ignores the space in 11,\! 111
    (r"\\!|\\(?:left|right|displaystyle)(?![a-z])|\^\s*(?:\\circ|\{\\circ\})", ""),
    (r"(?<!\\)\\[,;: ]|\\q?quad|~", " "),
    (r"\{,\}", ","),
    (r"\s*(?:\\?%|\bper ?cent\b)", r"\\%"),
    (r"(?<![\\A-Za-z])(sqrt|pi|sin|cos|tan|log|ln|exp)(?![A-Za-z])", r"\\\1"),
    (r"(?<![\\A-Za-z])(?:infinity|inf)\b", r"\\infty"),
    (r"\s+", " "),
    (r"^ ?(?:≈|\\approx)", ""),
    (r" \^", "^"),
    (r"\b(inch(?:es)?|f[eo]{2}t|yards?|miles?|units?|\w*met(?:er|re)s?)\^\{?[23]\}?", r"\1"),
    (r"(?i)^ ?(?:the )?(?:final )?answer ?(?:is\b ?:?|:)|\. ?$", ""),
]

# Applied in order, to the mathematics that is left.
_SPELLING = [
    (r"\\(?:[dtcs]|nice)frac", r"\\frac"),
    (r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"\{([^{}]+)\\over(?![a-z])([^{}]+)\}", r"\\frac{\1}{\2}"),
    (r"^([^{}]+)\\over(?![a-z])([^{}]+)$", r"\\frac{\1}{\2}"),
    (r"(?<![\d.^_/])(\d+) (\d+)/(\d+)", r"(\1+\2/\3)"),  # mixed numbers
    (r"(?<![\d.^_/])(\d+) ?\\frac\{(\d+)\}\{(\d+)\}", r"(\1+\2/\3)"),
    (r"\*\*", "^"),
    (r"(?<=\}) (?:[ckm]m|kg|ft)(?:\^\{?[23]\}?)?$", ""),  # a unit after a fraction or a root
    (r"\^ ?(-\d+)", r"^{\1}"),
    (r"\\sqrt ?(\d+)", r"\\sqrt{\1}"),
    (r"\\sqrt ?\(((?:[^()]|\([^()]*\))*)\)", r"\\sqrt{\1}"),
    (r"(?<![\d.^_])([\d.]+) ?\(", r"\1\\cdot ("),  # the parser reads 6(7) as a mixed number, 13
    (r"\) ?(?=[(\d]|\\frac)", r")\\cdot "),
    (r"(?<=\d)e(?=[-+]?\d+$)", "E"),
    (r"^([-+]) ", r"\1"),
]

_THOUSANDS = re.compile(r"(?<![\d.,^_])[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)(?!,?\d)")
_TWO_NUMBERS = re.compile(r"(?<![\d.^_])[\d.]+ \.?\d")
_DECIMAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d{1,3})?"
_UNIT = re.compile(
    rf"^({_DECIMAL})(?: ?(?:[ckm]m|[km]g|m[lL]|ft|lbs?|mph|hrs?|st|nd|rd|th)| [mgshlLCF])"
    r"(?: ?/ ?[a-z]+)?(?:\^\{?[23]\}?)?$"
)
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?: ?([aApP])\.? ?[mM])?")
_SHORT_WORDS = re.compile(r"is|it|of|to|in|on|at|be|by|as|an|so|we|he|or|no|if|up")
_DOUBT = re.compile(
    r"(?i)\b(?:n?or|either|not?|never|maybe|perhaps|possibly|probably|between|except|\w+n't)\b"
)
# Dropping one of these from beside a number would change what was said.
_ARITHMETIC = re.compile(
    r"(?i)\b(?:than|least|most|up to|over|under|above|below|plus|minus|negative|times|twice|half"
    r"|squared|cubed|root|factorial|dozens?|hundreds?|thousands?|\w+illions?)\b"
)
# After a number, these make it a numerator. Quarters alone are as often coins.
_DENOMINATOR = re.compile(
    r"(?i)(?:halves|thirds|quarters of|(?:four|fif|six|eigh|nin|twelf|\w*(?:en|tie|red|and))ths)\b"
    r"|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth)(?: of\b|\W*$)"
)


def bare_latex(text: str) -> str | None:
    """The mathematics in `text` without its dressing, or None if it commits to no one answer.

    An answer that is only words comes back as `\\text{the words}`, in lower case.
    """
    text = text.strip()
    return _undress(text) if len(text) <= MAX_LENGTH else None


@lru_cache(maxsize=4096)
def _undress(text: str) -> str | None:
    if (unboxed := _unbox(text)) is None:
        return None
    text = _rewrite(_ascii_maths(unboxed), _DECORATION)
    if re.fullmatch(r"[A-Za-z' ]+", text) and any(map(_is_word, text.split())):
        plain_words = " " not in text or "\\text" in unboxed
        return rf"\text{{{text.lower()}}}" if plain_words else None
    text = _drop_words(text)
    if not re.search(r"[(\[]|\\\{", text):  # in brackets, (1,100) is a pair
        text = _THOUSANDS.sub(lambda number: re.sub("[, ]", "", number[0]), text)
    text = _UNIT.sub(r"\1", _rewrite(text, _SPELLING))
    depths = accumulate((mark in "([{") - (mark in ")]}") for mark in text)
    if not text or _TWO_NUMBERS.search(text) or max(depths) > MAX_DEPTH:
        return None
    return text


def plain_number(latex: str) -> Fraction | None:
    """The exact value of an integer, a decimal or a ratio of integers; None for anything else."""
    if re.fullmatch(_DECIMAL, latex):
        return Fraction(latex)
    ratio = re.sub(r"^(-?)\\frac\{(\d+)\}\{(\d+)\}$", r"\1\2/\3", latex)
    return Fraction(ratio) if re.fullmatch(r"-?\d+/0*[1-9]\d*", ratio) else None


def clock_time(latex: str) -> tuple[int, int, str] | None:
    """The hour, the minute, and `a`, `p` or nothing, if `latex` can be a time of day."""
    clock = _CLOCK.fullmatch(latex)
    return (int(clock[1]), int(clock[2]), (clock[3] or "").lower()) if clock else None


def _rewrite(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _ascii_maths(text: str) -> str:
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^{\g<0>}", text)
    text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", text)
    return unicodedata.normalize("NFKC", text).translate(_SYMBOLS)


def boxes(text: str) -> tuple[list[str], str] | None:
    """What is in each `\\boxed{}`, and the text outside them. None if a box is left open."""
    inside, outside = [], ""
    while box := re.search(r"\\(?:boxed|fbox)\s*\{", text):
        depth = 1
        for end in range(box.end(), len(text)):
            depth += {"{": 1, "}": -1}.get(text[end], 0)
            if depth == 0:
                break
        else:
            return None
        inside.append(text[box.end() : end].strip())
        outside += text[: box.start()] + " "
        text = text[end + 1 :]
    return inside, outside + text


def _unbox(text: str) -> str | None:
    """What is in the boxes, as a list if they differ. None for an open box, or doubt beside one."""
    if (found := boxes(text)) is None:
        return None
    inside, outside = found
    if not inside:
        return text
    if len(set(inside)) > 1:
        return ", ".join(inside)
    bare_rival = re.search(r"\d", outside) and not re.search("[A-Za-z=]", outside)
    return None if bare_rival or _DOUBT.search(outside) else inside[0]


def _is_word(token: str) -> bool:
    """Whether `token` is English, and not a product of variables such as xy."""
    token = token.rstrip(",:.").lower()
    return bool(
        re.fullmatch(r"(?=.*[aeiou]|.+y$)[a-z']{3,}", token) or _SHORT_WORDS.fullmatch(token)
    )


def _drop_words(text: str) -> str:
    """`She pays 18 dollars` is `18`. Gives "" if the words matter, or if they split the maths."""
    tokens = text.split()
    maths = [
        i for i, token in enumerate(tokens) if not re.fullmatch(r"[A-Za-z']+[,:.]?|[,:]", token)
    ]
    if not maths:
        return text
    start = max((i + 1 for i in range(maths[0]) if _is_word(tokens[i])), default=0)
    after = range(maths[-1] + 1, len(tokens))
    stop = min((i for i in after if _is_word(tokens[i])), default=len(tokens))
    dropped, kept = " ".join(tokens[:start] + tokens[stop:]), tokens[start:stop]
    if _DOUBT.search(dropped) or _ARITHMETIC.search(dropped):
        return ""
    if _DENOMINATOR.match(" ".join(tokens[stop:])):
        return ""
    if any(_is_word(token) and token not in ("and", "or") for token in kept):
        return ""
    return " ".join(kept).strip(",: ")
