"""Reading your own prompts: which columns hold what, and which rows count."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from grpo_helpers.datasets import answers
from grpo_helpers.datasets.messages import read_prompt, structure
from grpo_helpers.datasets.problems import Problem
from grpo_helpers.datasets.records import BadFile, Records, read_records, text_records
from grpo_helpers.verifiers import UnreadableTruth, math_equal

PROMPT_NAMES = ("prompt", "question", "problem", "messages", "conversations")
ANSWER_NAMES = ("answer", "solution", "ground_truth", "reward_model.ground_truth")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?( \w+)?:?|(gesamt)?summe:?|gesamt:?|sum:?|合计|总计")
_PAIR = re.compile(r"-?(?![1-9]\d?\d?,\d{3}$)\d+,\d+")
_OWN_REWARD = "If the answers are not mathematics, give a --reward of your own."


@dataclass(frozen=True)
class Layout:
    """What to say when a file does not explain itself."""

    prompt_column: str | None = None
    answer_column: str | None = None
    decimal: str | None = None
    """The decimal mark of the answers: "point" or "comma"."""
    encoding: str | None = None
    maths: bool = True
    """Whether the maths verifier has to read the answers."""
    needs_answers: bool = True
    """Whether rows with no answer are left out, since no reward could score them."""

    @property
    def wanted(self) -> tuple[Iterable[str], Iterable[str]]:
        prompt, answer = self.prompt_column, self.answer_column
        return [prompt] if prompt else PROMPT_NAMES, [answer] if answer else ANSWER_NAMES

    def merit(self, cells: list[str]) -> int:
        names = {cell.strip().casefold() for cell in cells}
        prompt, answer = (
            any({name.casefold(), name.casefold().partition(".")[0]} & names for name in wanted)
            for wanted in self.wanted
        )
        return prompt * (1 + 2 * answer + (len(names - {""}) > 1))


@dataclass
class Reading:
    problems: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What was read from where, and every row that was left out."""


def read_problems(path: Path, layout: Layout | None = None) -> Reading:
    layout = layout or Layout()
    return _read(read_records(path.read_bytes(), layout.merit, layout.encoding), layout)


def parse_problems(text: str, layout: Layout | None = None) -> list[Problem]:
    layout = layout or Layout()
    return _read(text_records(text, layout.merit), layout).problems


def _read(records: Records, layout: Layout) -> Reading:
    unit, found, sources = records.unit, dict[str, tuple[int, Problem]](), dict[str, None]()
    remarks: dict[str, list[int]] = defaultdict(list)
    columns: dict[str, None] = {}
    for line, record in records.rows:
        columns |= dict.fromkeys(record)
        try:
            if records.delimiter and _is_total(record, layout):
                remarks["Left out as a total"].append(line)
                continue
            problem = _problem(record, layout, records.delimiter, sources)
        except BadFile as error:
            raise BadFile(f"{unit} {line}: {error}") from None
        except UnreadableTruth as error:
            raise BadFile(f"{unit} {line}: {error} {_OWN_REWARD}") from None
        if problem.answer is None and layout.needs_answers:
            remarks["Left out for having no answer, which the reward needs"].append(line)
            continue
        if problem.answer is None:
            remarks["No answer"].append(line)
        elif layout.maths and not layout.decimal and _PAIR.fullmatch(problem.answer):
            remarks["Answers such as 2,1 are read as lists (see --decimal)"].append(line)
        key = problem.key + ("" if layout.needs_answers else repr(problem.columns))
        first, earlier = found.setdefault(key, (line, problem))
        if problem.answer != earlier.answer and not math_equal(problem.answer, earlier.answer):
            raise BadFile(
                f"{unit}s {first} and {line} have the same prompt, with the answers "
                f"{earlier.answer!r} and {problem.answer!r}. Keep the right one."
            )
        if first != line:
            remarks["Left out as a repeat"].append(line)
    problems = [problem for _, problem in found.values()]
    if not columns:
        raise BadFile("The file holds no prompts.")
    if not any(problem.answer is not None for problem in problems):
        if layout.maths or layout.answer_column or not problems:
            raise BadFile(
                f"No row has an answer in {_named(layout.wanted[1])}. The file has: "
                f"{', '.join(columns)}. Name the column with --answer-column, or give a --reward "
                "that needs none."
            )
        del remarks["No answer"]
    notices = [f"Read {len(problems)} prompts, with {' and '.join(sources)}."]
    for remark, lines in remarks.items():
        more = f" and {len(lines) - 8} more" * (len(lines) > 8)
        listed = ", ".join(map(str, lines[:8])) + more
        notices.append(f"{remark}: {unit.lower()}{'s' * (len(lines) > 1)} {listed}.")
    return Reading(problems, notices)


def _is_total(record: dict[str, Any], layout: Layout) -> bool:
    """By the prompt's cell, or if that is empty or a count, by the row's first."""
    prompt, first = (
        _find(record, layout.wanted[0])[1] or "",
        next(filter(None, record.values()), ""),
    )
    return bool(_TOTAL.fullmatch(first if re.fullmatch(r"\d*", prompt) else prompt))


def _problem(
    record: dict[str, Any], layout: Layout, delimiter: str, sources: dict[str, None]
) -> Problem:
    """Adds the columns that it used to `sources`."""
    (prompt_from, asked), (answer_from, truth) = (_find(record, names) for names in layout.wanted)
    if not prompt_from:
        raise BadFile(
            f"there is no column {_named(layout.wanted[0])}, only: {', '.join(record):.200}. "
            "Name the right one with --prompt-column; a table needs a header row."
        )
    prompt = read_prompt(asked)
    is_chat = isinstance(prompt, list)
    if isinstance(prompt, list):
        if prompt and prompt[-1]["role"] == "assistant":  # the model must not be shown the answer
            last = prompt.pop()["content"]
            answer_from, truth = (answer_from, truth) if answer_from else ("the last turn", last)
        if not prompt or prompt[-1]["role"] != "user":
            raise BadFile("the messages must end with the user's turn, or with a reply to it.")
        prompt = prompt[0]["content"] if len(prompt) == 1 else prompt
    if not (prompt if isinstance(prompt, str) else prompt[-1]["content"]):
        raise BadFile("the prompt is empty. Fill it in, or delete the row.")
    sources[f"the prompt from `{prompt_from}`"] = None
    answer = None
    if answer_from:
        sources[f"the answer from `{answer_from}`"] = None
    if layout.maths and not answers.is_missing(truth):
        answer = answers.maths_answer(truth, layout.decimal, delimiter)
    elif not layout.maths and truth not in (None, ""):  # N/A may be one of the labels
        answer = answers.as_text(truth)
    columns = {name: _plain(value) for name, value in record.items() if name != "prompt"}
    columns["answer"] = _plain(truth)
    columns = {name: None if value == "" else value for name, value in columns.items()}
    worked = isinstance(truth, str) and "\\boxed" in truth
    solution = truth.rpartition("####")[2].strip() if worked else None
    return Problem(prompt, answer, columns=columns, is_chat=is_chat, solution=solution)


def _find(record: dict[str, Any], names: Iterable[str]) -> tuple[str, Any]:
    """The first of `names` that the record has, and its value. A dot leads into a nested column."""
    for name in names:
        keys = [key for key in record if key.strip().casefold() == name.strip().casefold()]
        if len(keys) > 1:
            raise BadFile(f"Two columns are named {name!r}. Rename one of them.")
        if keys:
            return name, record[keys[0]]
        outer, _, inner = name.partition(".")
        nested = _find(record, [outer])[1] if inner else None
        nested = structure(nested) if isinstance(nested, str) else nested
        if isinstance(nested, dict) and (found := _find(nested, [inner]))[0]:
            return name, found[1]
    return "", None


def _plain(value: Any) -> Any:
    """With floats, as a reward expects them."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    return float(value) if isinstance(value, Decimal) else value


def _named(names: Iterable[str]) -> str:
    return " or ".join(f"`{name}`" for name in list(names)[:2])
