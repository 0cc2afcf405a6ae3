import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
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
    kind,
    swap,
    worked,
)
from grpo_helpers.exercises.l02_kl_estimators.shared import overwriting
from grpo_helpers.reference.kl import kl_exact

USUAL_EPS = (1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 1e-15, 1e-16, 2**-52, 1e-20, 1e-30)


def case(p: Any, q: Any) -> Case:
    return {"p": np.array(p, dtype=float), "q": np.array(q, dtype=float)}


def distribution(rng: Rng, size: int) -> np.ndarray:
    weights = rng.uniform(0.1, 1, size) ** 2
    return weights / weights.sum()


def positive(rng: Rng) -> Iterator[Case]:
    yield case([0.5, 0.5], [0.9, 0.1])
    yield case([0.7, 0.2, 0.1], [0.25, 0.25, 0.5])
    for size in (40, 5):
        yield case(distribution(rng, size), distribution(rng, size))


def identical(rng: Rng) -> Iterator[Case]:
    for p in ([0.25, 0.75], [1], distribution(rng, 4)):
        yield case(p, p)


def ties(rng: Rng) -> Iterator[Case]:
    yield case([0.25, 0.25, 0.5], [0.25, 0.5, 0.25])
    yield case([0.25] * 4, distribution(rng, 4))
    yield case(distribution(rng, 4), [0.25] * 4)


def zero_in_p(rng: Rng) -> Iterator[Case]:
    yield case([1, 0], [0.25, 0.75])
    yield case(np.insert(distribution(rng, 4), [0, 2], 0), distribution(rng, 6))


def zero_in_both(rng: Rng) -> Iterator[Case]:
    yield case([0.5, 0.5, 0], [0.9, 0.1, 0])
    yield case(*(np.insert(distribution(rng, 4), 1, 0) for _ in "pq"))


def zero_in_q(rng: Rng) -> Iterator[Case]:
    yield case([0.25, 0.75], [1, 0])
    yield case([0.75, *distribution(rng, 3) / 4], [0, *distribution(rng, 3)])


def tiny_q(rng: Rng) -> Iterator[Case]:
    yield case([0.5, 0.5], [1, 1e-50])
    yield case(distribution(rng, 3), [10 ** -rng.uniform(200, 300), *distribution(rng, 2)])


def tiny_p(rng: Rng) -> Iterator[Case]:
    yield case([1, 1e-50], [1, 0])
    yield case([0, 1e-200, *distribution(rng, 2)], [0.5, 0, *distribution(rng, 2) / 2])


def assorted(rng: Rng) -> Iterator[Case]:
    for cases in (positive, zero_in_p, zero_in_both, zero_in_q):
        yield next(cases(rng))


def tempting(rng: Rng) -> Iterator[Case]:
    """Zeros to overwrite, and sums that are a rounding step from 1, so that normalising shows."""
    yield case([0.7, 0.2, 0.1, 0, 0], [0.6, 0.1, 0.2, 0.1, 0])


def infinity_or_number(fn: Fn, case: Case) -> object:
    """In words, an infinity from swapped arguments is not mistaken for the NaN of 0 * log(0)."""
    value = fn(**case)
    return Remark("infinity") if isinstance(value, float) and value == np.inf else value


def size_of_result(fn: Fn, case: Case) -> object:
    """Large stand-ins for infinity all look alike, whichever eps or cap they came from."""
    value = fn(**case)
    if isinstance(value, float | int | np.ndarray) and np.ndim(value) == 0 and value > 2:
        return Remark("infinity" if value == np.inf else "a large but finite number")
    return value


EXAMPLE = worked(
    (case([0.5, 0.5], [0.9, 0.1]), 0.51082562),
    (case([1, 0], [0.5, 0.5]), 0.69314718),
    (case([0.5, 0.5], [1, 0]), "infinity"),
    observe=size_of_result,
)
SUM = Check("sums p * log(p / q), with the natural logarithm", positive)
SAME = Check("gives 0 when p and q are the same", identical, atol=1e-14)
ZERO_P = Check("adds nothing for a term with p = 0", zero_in_p, infinity_or_number, "edges")
ZERO_BOTH = Check("adds nothing for a term with p = 0 and q = 0", zero_in_both, part="edges")
ZERO_Q = Check("gives infinity if p > 0 where q = 0", zero_in_q, size_of_result, "edges")
TINY_Q = Check("takes a tiny q as it is", tiny_q, part="edges")
TINY_P = Check("takes a tiny p as it is", tiny_p, part="edges")
KIND = Check("returns a float", assorted, kind)
UNTOUCHED = Check("leaves p and q unchanged", tempting, changed_inputs)


def _answering(value: float, when: Callable[..., np.ndarray]) -> Edit:
    return around(lambda fn, args: value if when(**args).any() else fn(**args))


def _raising(error: type[Exception], when: Callable[..., np.ndarray]) -> Edit:
    def wrong(fn: Fn, args: Case) -> float:
        if when(**args).any():
            raise error
        return fn(**args)

    return around(wrong)


def _logarithm(of: Callable[[np.ndarray, np.ndarray, float], np.ndarray], eps: float) -> Edit:
    return swap(log_quotient=lambda p, q: np.log(of(p, q, eps)))


def _terms(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.where(p > 0, p * np.log(p / q), 0)


def _softmax(x: np.ndarray) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum()


def _ruled_out(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (p > 0) & (q == 0)


def _guarded_or_not(*edits: Edit) -> list[Edit]:
    """Each edit, and the same behind a correct early return of infinity."""
    return [*edits, *(edit + _answering(np.inf, _ruled_out) for edit in edits)]


def _plain_loop(p: Any, q: Any) -> float:
    return sum(a * math.log(a / b) for a, b in zip(p, q, strict=True))


FORMULA_MISTAKES = [
    Mistake(
        "reversed",
        SUM,
        *_guarded_or_not(around(lambda fn, a: fn(a["q"], a["p"]))),
        instead(lambda p, q: q @ np.log(q / p)),
    ),
    Mistake("ratio_upside_down", SUM, after(lambda kl: -kl)),
    Mistake(
        "weighted_by_q",
        SUM,
        *_guarded_or_not(around(lambda fn, a: -fn(a["q"], a["p"]))),
        instead(lambda p, q: (q * np.log(p / q))[p > 0].sum()),
    ),
    Mistake(
        "symmetrised",
        SUM,
        around(lambda fn, a: (fn(**a) + fn(a["q"], a["p"])) / 2),
        around(lambda fn, a: fn(**a) + fn(a["q"], a["p"])),
    ),
    Mistake("other_base", SUM, after(lambda kl: kl / np.log(2)), after(lambda kl: kl / np.log(10))),
    Mistake(
        "unweighted",
        SUM,
        swap(expectation=lambda p, logs: logs.sum()),
        swap(expectation=lambda p, logs: logs.mean()),
    ),
    Mistake(
        "mean_of_terms",
        SUM,
        swap(expectation=lambda p, logs: (p * logs).mean()),
        around(lambda fn, a: fn(**a) / len(a["p"])),
    ),
    Mistake(
        "last_term_only", SUM, *_guarded_or_not(swap(expectation=lambda p, logs: p[-1] * logs[-1]))
    ),
    Mistake("first_term_only", SUM, swap(expectation=lambda p, logs: p[0] * logs[0])),
    Mistake(
        "term_skipped",
        SUM,
        swap(expectation=lambda p, logs: p[:-1] @ logs[:-1]),
        swap(expectation=lambda p, logs: p[1:] @ logs[1:]),
        *(
            swap(expectation=lambda p, logs, at=at: p[at] @ logs[at])
            + _answering(np.inf, _ruled_out)
            for at in (slice(-1), slice(1, None))
        ),
        *(before(p=itemgetter(at), q=itemgetter(at)) for at in (slice(-1), slice(1, None))),
    ),
    Mistake("not_summed", SUM, instead(_terms)),
    Mistake(
        "negative_terms_lost",
        SUM,
        swap(expectation=lambda p, logs: p @ abs(logs)),
        swap(expectation=lambda p, logs: p @ np.maximum(logs, 0)),
    ),
    Mistake("cross_entropy", SUM, swap(log_quotient=lambda p, q: -np.log(q))),
    Mistake(
        "logs_added", SUM, *_guarded_or_not(swap(log_quotient=lambda p, q: np.log(p) + np.log(q)))
    ),
    Mistake("no_logarithm", SUM, swap(log_quotient=lambda p, q: p / q)),
    Mistake(
        "misplaced_bracket",
        SUM,
        swap(log_quotient=lambda p, q: np.log(p) / np.log(q)),
        swap(log_quotient=lambda p, q: np.log(p) / q),
        swap(log_quotient=lambda p, q: np.log(p) - np.log(q) / p),
    ),
    Mistake(
        "not_probabilities",
        SUM,
        *_guarded_or_not(
            before(p=np.exp, q=np.exp),
            before(p=_softmax, q=_softmax),
            swap(log_quotient=lambda p, q: p - q),
        ),
    ),
    Mistake("rounded", SUM, *(after(partial(round, ndigits=n)) for n in (2, 3, 4))),
]
ZERO_MISTAKES = [
    Mistake(
        "zero_times_log_zero",
        ZERO_P,
        swap(possible=lambda p, q: p >= 0),
        swap(possible=lambda p, q: p + q > 0),
        instead(_plain_loop),
        instead(lambda p, q: _plain_loop(p.tolist(), q.tolist())),
        _raising(ValueError, lambda p, q: p == 0),
    ),
    Mistake(
        "zero_in_both",
        ZERO_BOTH,
        _answering(np.inf, lambda p, q: q == 0),
        _answering(np.nan, lambda p, q: p + q == 0),
    ),
    Mistake("stops_at_zero", ZERO_P, swap(possible=lambda p, q: (p > 0).cumprod() > 0)),
    Mistake("skips_zero_q", ZERO_Q, swap(possible=lambda p, q: (p > 0) & (q > 0))),
    Mistake(
        "finite_for_infinite",
        ZERO_Q,
        after(lambda kl: min(kl, 1e9)),
        before(q=lambda q: np.where(q == 0, 1e-300, q)),
    ),
    Mistake(
        "no_infinity",
        ZERO_Q,
        *(_answering(value, _ruled_out) for value in (np.nan, -np.inf, 0.0)),
        *(_raising(error, _ruled_out) for error in (ValueError, ZeroDivisionError)),
        _raising(ValueError, lambda p, q: q == 0),
    ),
    Mistake(
        "eps_on_q",
        TINY_Q,
        *_guarded_or_not(
            *(_logarithm(lambda p, q, eps: p / np.maximum(q, eps), eps) for eps in USUAL_EPS)
        ),
        *(_logarithm(lambda p, q, eps: p / (q + eps), eps) for eps in USUAL_EPS[:7]),
    ),
    Mistake(
        "eps_in_log",
        SAME,
        *(_logarithm(lambda p, q, eps: p / q + eps, eps) for eps in (1e-8, 1e-9, 1e-10, 1e-12)),
        sole=True,
    ),
    Mistake("tiny_q_as_zero", TINY_Q, before(q=lambda q: np.where(q < 1e-40, 0, q))),
    Mistake("tiny_p_as_zero", TINY_P, swap(possible=lambda p, q: p > 1e-40)),
]

TIED = Check("holds where some probabilities are equal", ties, part="edges")
LAYOUT = Layout({"p": "outcome", "q": "outcome"}, sum_to_one=("p", "q"))

EXERCISE = Exercise(
    __file__,
    kl_exact,
    [EXAMPLE, SUM, SAME, ZERO_P, ZERO_BOTH, ZERO_Q, TINY_Q, TINY_P, TIED, KIND, UNTOUCHED],
    [
        *FORMULA_MISTAKES,
        *ZERO_MISTAKES,
        Mistake("not_a_float", KIND, after(np.array), after(lambda kl: np.array([kl]))),
        Mistake("in_place", UNTOUCHED, *overwriting("p", "q")),
    ],
    imports="import numpy as np",
    layout=LAYOUT,
)
