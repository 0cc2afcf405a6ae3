from collections.abc import Iterator
from typing import Any

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Remark,
    Rng,
    Unusable,
    after,
    around,
    describe,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.reference.episodes import (
    Episode,
    Generate,
    Reply,
    has_calls,
    has_tokens,
    joined,
    run_episodes,
)

CALL, RESULT = 99, 77
MOST_ROUNDS = 100


class Trace:
    """One call of an answer, with the policy and the tool that the statement shows."""

    def __init__(self, fn: Fn, case: Case) -> None:
        self.batches: list[list[Any]] = []
        self.limits: list[Any] = []
        self.asked: list[Any] = []
        self.result = fn(generate=self.generate, reply=self.reply, **case)

    def generate(self, contexts: Any, limits: Any) -> list[list[int]]:
        if len(self.batches) == MOST_ROUNDS:
            raise Unusable(
                f"no end after {MOST_ROUNDS} calls of generate. Do ended episodes leave?"
            )
        try:
            contexts = [[int(token) for token in context] for context in contexts]
            pairs = list(zip(contexts, map(int, limits), strict=True))
        except (TypeError, ValueError):
            raise Unusable(
                "a call of generate that does not give one flat list of ids and one limit for "
                "each episode"
            ) from None
        self.batches.append(contexts)
        self.limits += [limit for _, limit in pairs]
        return [([CALL] * sum(context[-1:]) or [0])[:limit] for context, limit in pairs]

    def reply(self, turn: Any) -> list[int] | None:
        self.asked.append(list(turn))
        if len(self.asked) > 20 * MOST_ROUNDS:
            raise Unusable(f"no end after {20 * MOST_ROUNDS} calls of reply")
        return [RESULT, len(turn) - 1] if CALL in turn else None


def case(prompts: list[list[int]], max_calls: int = 5, max_tokens: int = 20) -> Case:
    return {"prompts": prompts, "max_calls": max_calls, "max_tokens": max_tokens}


def drawn(rng: Rng, *calls: int) -> list[list[int]]:
    return [[*rng.integers(10, 70, 1 + row % 2).tolist(), n] for row, n in enumerate(calls)]


def one_episode(rng: Rng) -> Iterator[Case]:
    yield case([[5, 0]])
    yield case([[5, 1]])
    yield case([[5, 2]])
    yield case(drawn(rng, 3))


def uneven(rng: Rng) -> Iterator[Case]:
    yield case([[5, 0], [6, 1]])
    yield case([[5, 2], [6, 0], [7, 1]])
    yield case([[5, 0], [6, 0], [7, 2]])
    yield case(drawn(rng, 1, 3, 0, 2, 3), 4, 30)


def alone_and_together(rng: Rng) -> Iterator[Case]:
    yield from one_episode(rng)
    yield case([[5, 0], [6, 1]])
    yield case([[5, 1], [6, 3], [7, 2]], max_tokens=9)


def few_calls(rng: Rng) -> Iterator[Case]:
    yield case([[5, 2]], max_calls=1)
    yield case([[5, 1]], max_calls=0)
    yield case([[5, 1], [6, 1]], max_calls=1)
    yield case([[5, 0], [6, 3]], max_calls=2)
    yield case(drawn(rng, 4, 2, 3), 2, 30)


def few_tokens(rng: Rng) -> Iterator[Case]:
    yield case([[5, 2]], max_tokens=2)
    yield case([[5, 3]], max_tokens=4)
    yield case([[5, 1]], max_tokens=2)
    yield case([[5, 3], [6, 1]], max_tokens=2)
    yield case([[5, 0], [6, 0], [7, 1]], max_tokens=2)
    yield case([[5, 0], [6, 4]], max_tokens=8)
    yield case(drawn(rng, 4, 2, 3, 1), 5, 5)


def at_a_limit(rng: Rng) -> Iterator[Case]:
    yield case([[5, 2]], max_calls=1)
    yield case([[5, 2]], max_tokens=2)
    yield case([[5, 1], [6, 1]])
    yield case(drawn(rng, 4, 1, 3), 2, 6)


def episodes(fn: Fn, case: Case) -> object:
    found = Trace(fn, case).result
    if not isinstance(found, list | tuple):
        raise Unusable(f"{describe(found)}, not a list of episodes")
    if len(found) > 1 and isinstance(found[0], list) and all(e is found[0] for e in found):
        return Remark("one and the same list for every episode")
    return Remark(_as_lists(found))


def _as_lists(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_as_lists, value)]
    return value.tolist() if hasattr(value, "tolist") else value


def contexts(fn: Fn, case: Case) -> object:
    return Remark(f"gives generate the contexts {sorted(joined(Trace(fn, case).batches))}")


def limits(fn: Fn, case: Case) -> object:
    return Remark(f"gives generate the limits {Trace(fn, case).limits}")


def batches(fn: Fn, case: Case) -> object:
    return Remark(f"calls generate with {[*map(len, Trace(fn, case).batches)]} contexts")


def empty_calls(fn: Fn, case: Case) -> object:
    never = "never " * all(Trace(fn, case).batches)
    return Remark(f"{never}calls generate with no context")


def tool_calls(fn: Fn, case: Case) -> object:
    made = sorted(turn for turn in Trace(fn, case).asked if CALL in turn)
    return Remark(f"runs the tool for {made or 'no turn'}")


def changed(fn: Fn, case: Case) -> object:
    before = str(case["prompts"])
    Trace(fn, case)
    return Remark("changes no input" if str(case["prompts"]) == before else "changes prompts")


EXAMPLE = worked(
    (
        case([[5, 0], [6, 1], [7, 3]], 1, 20),
        Remark([[[0]], [[99], [77, 0], [0]], [[99, 99, 99], [77, 2], [99, 99]]]),
    ),
    observe=episodes,
)
ONE = Check("returns an episode's turns and replies in order", one_episode, episodes)
CONTEXTS = Check("gives generate the prompt and every piece so far", alone_and_together, contexts)
LIMITS = Check("gives generate the number of tokens that are left", one_episode, limits)
OWN_LIMITS = Check("gives each context its own episode's limit", uneven, limits)
UNEVEN = Check("keeps episodes apart when they end at different times", uneven, episodes)
BATCHES = Check("samples all episodes that are going in one call", uneven, batches)
NONE_LEFT = Check("stops calling generate when no episode is going", one_episode, empty_calls)
CALLS = Check("ends an episode that has had max_calls replies", few_calls, episodes, part="edges")
TOKENS = Check("ends an episode that has used max_tokens", few_tokens, episodes, part="edges")
IDLE = Check(
    "runs the tool once for each reply that it keeps", at_a_limit, tool_calls, part="edges"
)
UNTOUCHED = Check("leaves the prompts unchanged", uneven, changed, part="edges")


def _allowed(case: Case) -> bool:
    """A prompt keeps its last token, which is the number of calls that the policy wants."""
    whole = all(len(prompt) > 1 and prompt[-1] < 5 for prompt in case["prompts"])
    return whole and case["max_calls"] >= 0 and case["max_tokens"] >= 1


LAYOUT = Layout({"prompts": "prompt"}, _allowed)
REALISTIC = realistic(
    LAYOUT,
    lambda rng: [case(drawn(rng, 2, 0, 3), 2, 5), case(drawn(rng, 0, 4, 1, 3), 3, 12)],
    episodes,
)


def _one_at_a_time(_step: Fn, generate: Generate, contexts: Any, limits: Any) -> list[list[int]]:
    return [generate([c], [limit])[0] for c, limit in zip(contexts, limits, strict=True)]


def _runs_the_tool_first(reply: Reply, episode: Episode, max_calls: int, max_tokens: int) -> Any:
    answer = reply(episode[-1])
    return answer if has_calls(episode, max_calls) and has_tokens(episode, max_tokens) else None


def _twice(step: Fn, *given: Any) -> Any:
    return step(*given) and step(*given)


def _cut(keep: Fn) -> Any:
    return after(lambda found: [keep(episode) for episode in found])


def _in_place(fn: Fn, args: Case) -> object:
    found = fn(**args)
    for prompt, episode in zip(args["prompts"], found, strict=True):
        prompt += joined(episode)
    return found


def _ends_on_a_reply(fn: Fn, args: Case) -> object:
    found = fn(**args)
    return [e[:-1] if len(e) > 1 and len(e) // 2 == args["max_calls"] else e for e in found]


def _empty_batch(fn: Fn, args: Case) -> object:
    found = fn(**args)
    args["generate"]([], [])
    return found


def _limits_by_place(fn: Fn, args: Case) -> object:
    """The first rows' limits go to whichever rows are still going."""
    prompts = args["prompts"]
    left = [args["max_tokens"]] * len(prompts)

    def generate(contexts: list[list[int]], limits: list[int]) -> Any:
        turns = args["generate"](contexts, left[: len(contexts)])
        for context, turn in zip(contexts, turns, strict=True):
            row = next(at for at, p in enumerate(prompts) if context[: len(p)] == p)
            left[row] -= len(turn)
        return turns

    return fn(**args | {"generate": generate})


def _shared_calls(fn: Fn, args: Case) -> object:
    made: list[list[int]] = []

    def reply(turn: list[int]) -> Any:
        answer = args["reply"](turn) if len(made) < args["max_calls"] else None
        made.extend([answer] if answer else [])
        return answer

    return fn(**args | {"reply": reply})


EXERCISE = Exercise(
    __file__,
    run_episodes,
    [
        EXAMPLE,
        ONE,
        CONTEXTS,
        LIMITS,
        UNEVEN,
        OWN_LIMITS,
        BATCHES,
        NONE_LEFT,
        CALLS,
        TOKENS,
        IDLE,
        REALISTIC,
        UNTOUCHED,
    ],
    [
        Mistake(
            "prompt_forgotten",
            CONTEXTS,
            swap(context=lambda prompt, episode: joined(episode) or prompt),
            swap(context=lambda prompt, episode: [prompt, *episode][-1]),
        ),
        Mistake(
            "turns_forgotten",
            CONTEXTS,
            swap(context=lambda prompt, episode: joined([prompt, *episode[1::2]])),
            swap(context=lambda prompt, episode: joined([prompt, *episode[-1:]])),
            swap(context=lambda prompt, episode: joined([prompt, *episode[-2:]])),
        ),
        Mistake(
            "reply_unseen",
            CONTEXTS,
            swap(context=lambda prompt, episode: joined([prompt, *episode[::2]])),
            swap(context=lambda prompt, episode: prompt),
        ),
        Mistake("limit_not_lowered", LIMITS, swap(limit=lambda episode, most: most)),
        Mistake("replies_counted", LIMITS, swap(tokens_used=lambda episode: len(joined(episode)))),
        Mistake(
            "last_turn_counted",
            LIMITS,
            swap(tokens_used=lambda episode: len(joined(episode[::2][-1:]))),
        ),
        Mistake("pieces_counted", LIMITS, swap(tokens_used=lambda episode: len(episode[::2]))),
        Mistake("limits_by_place", OWN_LIMITS, around(_limits_by_place)),
        Mistake("no_token_limit", TOKENS, swap(has_tokens=lambda *_: True)),
        Mistake("no_call_limit", CALLS, swap(has_calls=lambda *_: True)),
        Mistake("one_call_too_many", CALLS, through(has_calls=lambda step, e, n: step(e, n + 1))),
        Mistake("one_call_too_few", CALLS, through(has_calls=lambda step, e, n: step(e, n - 1))),
        Mistake(
            "pieces_as_calls", CALLS, swap(calls_made=len), swap(calls_made=lambda e: len(e) - 1)
        ),
        Mistake("ends_on_a_reply", CALLS, around(_ends_on_a_reply)),
        Mistake("calls_shared", CALLS, around(_shared_calls)),
        Mistake("tool_run_past_the_limit", IDLE, swap(reply_if_allowed=_runs_the_tool_first)),
        Mistake("tool_run_twice", IDLE, through(reply_if_allowed=_twice)),
        Mistake("rows_renumbered", UNEVEN, swap(paired=lambda _, turns: list(enumerate(turns)))),
        Mistake(
            "all_stop_together",
            UNEVEN,
            swap(still_going=lambda going, replied: replied if replied == going else []),
        ),
        Mistake("shared_list", UNEVEN, swap(empty_episodes=lambda count: [[]] * count)),
        Mistake("one_at_a_time", BATCHES, through(next_turns=_one_at_a_time)),
        Mistake("empty_batch", NONE_LEFT, around(_empty_batch)),
        Mistake("flattened", ONE, _cut(joined)),
        Mistake("replies_dropped", ONE, _cut(lambda episode: episode[::2])),
        Mistake("last_turn_dropped", ONE, _cut(lambda episode: episode[:-1])),
        Mistake(
            "prompt_included",
            ONE,
            around(lambda fn, a: [[p, *e] for p, e in zip(a["prompts"], fn(**a), strict=True)]),
        ),
        Mistake("prompts_extended", UNTOUCHED, around(_in_place)),
    ],
    imports="",
    layout=LAYOUT,
)
