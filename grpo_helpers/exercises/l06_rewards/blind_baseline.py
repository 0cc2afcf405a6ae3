from collections.abc import Iterator
from itertools import accumulate
from statistics import mean

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Remark,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    instead,
    raises,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.reference.rewards import blind_baseline, mean_reward


class Reward:
    """A reward function that a report can show by its formula."""

    def __init__(self, formula: str, fn: Fn) -> None:
        self.formula, self.fn = formula, fn

    def __call__(self, completion: str, answer: str) -> float:
        return self.fn(completion, answer)

    def __repr__(self) -> str:
        return f"lambda completion, answer: {self.formula}"


CONTAINS = Reward("float(answer in completion)", lambda c, a: float(a in c))
COSTLY = Reward("(answer in completion) - len(completion) / 8", lambda c, a: (a in c) - len(c) / 8)
DOUBLED = Reward("2.0 * (answer in completion)", lambda c, a: 2.0 * (a in c))
SLIGHT = Reward("1 - len(completion) / 1000", lambda c, a: 1 - len(c) / 1000)
WHOLE_OR_HALF = Reward("0.5 if answer in completion else 0", lambda c, a: 0.5 if a in c else 0)
FINED = Reward("(answer in completion) - 2.0", lambda c, a: (a in c) - 2.0)


def case(reward_fn: Reward, responses: str, answers: str) -> Case:
    return {"reward_fn": reward_fn, "responses": responses.split(), "answers": list(answers)}


def drawn(rng: Rng, reward_fn: Reward) -> Case:
    """Seven different answers, and responses of which the middle one holds most."""
    answers = "".join(rng.permutation(list("abcdefghijklmnopqrstuvwxyz"))[:7])
    most = rng.integers(4, 7)
    return case(reward_fn, f"{answers[:2]} {answers[-most:]} {answers[3]}", answers)


def best(rng: Rng) -> Iterator[Case]:
    yield case(CONTAINS, "1 123 4", "1234")
    yield from (drawn(rng, CONTAINS) for _ in range(2))


def fractional(rng: Rng) -> Iterator[Case]:
    yield case(COSTLY, "1 12 12999", "12")
    yield case(DOUBLED, "1 12", "12")
    yield case(COSTLY, "", "12") | {"responses": [" 1 "]}
    yield case(SLIGHT, "12 1", "1")
    yield case(WHOLE_OR_HALF, "9 1", "12")
    yield drawn(rng, COSTLY)


def negative(rng: Rng) -> Iterator[Case]:
    yield case(FINED, "9 1", "12")
    yield case(COSTLY, "", "12") | {"responses": ["", "9"]}
    yield case(FINED, "", "12") | {"responses": [""]}
    yield drawn(rng, FINED)


def repeated(rng: Rng) -> Iterator[Case]:
    yield case(CONTAINS, "12 3", "12333")
    yield case(CONTAINS, "12 3", "12" + "3" * rng.integers(4, 12))


def tied(rng: Rng) -> Iterator[Case]:
    yield case(CONTAINS, "2 3 1", "1234")
    low, middle, high = sorted(rng.permutation(list("abcdefghijklmnopqrstuvwxyz"))[:3])
    yield case(CONTAINS, f"{middle} {high} {low}", low + middle + high)


def empty(_: Rng) -> list[Case]:
    return [case(CONTAINS, "", "12"), case(CONTAINS, "1 2", "")]


def layout(fn: Fn, case: Case) -> Remark:
    result = fn(**case)
    return Remark("a tuple" if isinstance(result, tuple) else f"a {type(result).__name__}")


BEST = Check("returns the response with the highest mean reward, and that mean", best)
FRACTIONAL = Check("averages rewards that are not 0 or 1", fractional)
REPEATED = Check("counts a repeated answer each time", repeated)
TUPLE = Check("returns a tuple", best, layout)
NEGATIVE = Check("works when every score is negative", negative, part="edges")
TIE = Check("gives a tie to the earliest response", tied, part="edges")
EMPTY = Check("raises ValueError for an empty list", empty, raises(ValueError), part="edges")
UNTOUCHED = Check("changes neither list", best, changed_inputs, part="edges")


def choosing(choose: Fn) -> Fn:
    """`choose` picks from the (response, score) pairs."""
    return lambda fn, responses, answers: choose(
        [(response, mean_reward(fn, response, answers)) for response in responses]
    )


def oracle(reward_fn: Fn, responses: list[str], answers: list[str]) -> tuple[str, float]:
    score = mean(max(reward_fn(response, answer) for response in responses) for answer in answers)
    return blind_baseline(reward_fn, responses, answers)[0], score


def sorting(fn: Fn, args: Case) -> object:
    result = fn(**args)
    args["responses"].sort(key=lambda response: response != result[0])
    return result


LAYOUT = Layout({"responses": "response", "answers": "answer"})
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, CONTAINS)], part="values")


def _running(pairs: list[tuple[str, float]]) -> Iterator[tuple[str, float]]:
    return zip((r for r, _ in pairs), accumulate(s for _, s in pairs), strict=True)


EXERCISE = Exercise(
    __file__,
    blind_baseline,
    [
        worked((case(CONTAINS, "3 5 35", "3558"), ("35", 0.75))),
        *(BEST, FRACTIONAL, REPEATED, TUPLE, NEGATIVE, TIE, REALISTIC, EMPTY, UNTOUCHED),
    ],
    [
        Mistake("sum", BEST, swap(mean_reward=lambda f, r, ys: sum(f(r, y) for y in ys))),
        Mistake(
            "one_answer_only",
            BEST,
            *(swap(mean_reward=lambda f, r, ys, at=at: f(r, ys[at]) / len(ys)) for at in (-1, 0)),
        ),
        Mistake(
            "total_carried",
            BEST,
            through(best=lambda step, pairs: step(list(_running(pairs)))),
        ),
        Mistake(
            "last_returned",
            BEST,
            swap(best=lambda pairs: pairs[-1]),
            through(best=lambda step, pairs: (pairs[-1][0], step(pairs)[1])),
            through(best=lambda step, pairs: (step(pairs)[0], pairs[-1][1])),
        ),
        Mistake("first_returned", BEST, swap(best=lambda pairs: pairs[0])),
        Mistake("best_question", BEST, swap(mean_reward=lambda f, r, ys: max(f(r, y) for y in ys))),
        Mistake("arguments_swapped", BEST, before(reward_fn=lambda f: lambda c, a: f(a, c))),
        Mistake("best_for_each_question", BEST, instead(oracle)),
        Mistake(
            "divides_by_responses",
            BEST,
            around(lambda f, a: (f(**a)[0], f(**a)[1] * len(a["answers"]) / len(a["responses"]))),
        ),
        Mistake(
            "zipped",
            BEST,
            instead(
                lambda f, rs, ys: max(zip(rs, map(f, rs, ys), strict=False), key=lambda p: p[1])
            ),
        ),
        Mistake("lowest", BEST, swap(best=lambda pairs: min(pairs, key=lambda p: p[1]))),
        Mistake("largest_string", BEST, swap(best=max)),
        Mistake(
            "index_returned",
            BEST,
            around(lambda fn, a: (a["responses"].index((pair := fn(**a))[0]), pair[1])),
        ),
        Mistake("pair_reversed", BEST, after(lambda pair: pair[::-1])),
        Mistake("half_the_pair", BEST, after(lambda pair: pair[0]), after(lambda pair: pair[1])),
        Mistake(
            "counts_successes",
            FRACTIONAL,
            before(reward_fn=lambda f: lambda c, a: f(c, a) > 0),
            before(reward_fn=lambda f: lambda c, a: f(c, a) == 1),
        ),
        Mistake("distinct_answers", REPEATED, before(answers=lambda ys: sorted(set(ys)))),
        Mistake("list", TUPLE, after(list)),
        Mistake(
            "starts_too_high",
            NEGATIVE,
            *[
                through(best=lambda step, pairs, start=start: step([start, *pairs]))
                for start in [(None, 0), ("", 0), (None, -1), ("", -1)]
            ],
        ),
        Mistake(
            "later_wins_tie",
            TIE,
            swap(best=lambda pairs: max(pairs[::-1], key=lambda p: p[1])),
            swap(best=lambda pairs: max(reversed(dict(pairs).items()), key=lambda p: p[1])),
            before(responses=lambda responses: sorted(responses, reverse=True)),
        ),
        Mistake(
            "empty_accepted",
            EMPTY,
            instead(choosing(lambda pairs: max(pairs, key=lambda p: p[1]))),
            instead(choosing(lambda pairs: max(pairs, key=lambda p: p[1], default=None))),
            around(lambda fn, args: fn(**args) if all(args.values()) else (None, 0.0)),
            sole=True,
        ),
        Mistake("sorts_in_place", UNTOUCHED, around(sorting)),
    ],
    imports="",
    layout=LAYOUT,
)
