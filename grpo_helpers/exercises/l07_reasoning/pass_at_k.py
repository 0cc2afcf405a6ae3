import math
from collections.abc import Iterator
from typing import Any, SupportsInt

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
    describe,
    raises,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.reference.pass_rates import all_wrong, for_prompt, pass_at_k, require_k


def case(correct: Any, k: SupportsInt, dtype: type = int) -> Case:
    return {"correct": np.array(correct, dtype=dtype), "k": int(k)}


def marks(rng: Rng, n: int, *right: SupportsInt) -> list[np.ndarray]:
    """A row of n for each count of right responses, in a random order."""
    return [rng.permutation(n) < int(count) for count in right]


def one_prompt(rng: Rng) -> Iterator[Case]:
    yield case([[0, 0, 0, 1]], 2)
    yield case([[1, 0, 0, 1, 0]], 3)
    yield case(marks(rng, 11, rng.integers(2, 5)), rng.integers(2, 5))


def several_prompts(rng: Rng) -> Iterator[Case]:
    yield case([[0, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 0]], 2)
    yield case(marks(rng, 6, 0, 1, 1, 2, 3, rng.integers(4)), 3)
    yield case(marks(rng, 12, 1, *rng.integers(2, 8, 4)), 4)


def few_wrong(rng: Rng) -> Iterator[Case]:
    yield case([[1, 1, 0], [0, 1, 0]], 2)
    yield case([[1, 1, 1], [0, 0, 0], [0, 0, 0]], 2)
    yield case(marks(rng, 9, 8, 9, 1, rng.integers(1, 5)), 5)


def extreme_k(rng: Rng) -> Iterator[Case]:
    yield case([[0, 1, 0], [0, 0, 0]], 3)
    yield case([[0, 1, 0], [1, 1, 0]], 1)
    yield case([[1] + [0] * 48], 1)  # In floats, 1 / 49 * 49 is below 1.
    yield case(marks(rng, 7, 0, 0, *rng.integers(1, 8, 3)), 7)


def many_responses(rng: Rng) -> Iterator[Case]:
    yield case(marks(rng, 2000, 2), 1000)
    yield case(marks(rng, 2000, 1, 3, rng.integers(4, 9)), rng.integers(600, 900))


def any_dtype(rng: Rng) -> Iterator[Case]:
    for dtype in (bool, float):
        yield case([[0, 1, 0, 0], [1, 0, 0, 1]], 2, dtype)
        yield case(marks(rng, 8, *rng.integers(1, 5, 3)), 3, dtype)


def bad_k(rng: Rng) -> Iterator[Case]:
    for k in (4, 0, -1):
        yield case([[1, 0, 0]], k)
    yield case([[0, 0]], 3)
    yield case([[1, 0], [0, 0], [0, 1]], 3)


def scalar_kind(fn: Fn, args: Case) -> Remark:
    value = fn(**args)
    return describe(float(value) if isinstance(value, np.floating) else value)


EXAMPLE = worked((case([[1, 0, 0, 0], [1, 1, 0, 0]], 2), 2 / 3))
ONE = Check("is the share of k-subsets that hold a right response", one_prompt)
SEVERAL = Check("averages the prompts' own estimates", several_prompts)
FEW = Check("gives a prompt 1 if it has fewer than k wrong responses", few_wrong, part="edges")
EXTREME = Check("works for k = 1 and k = n", extreme_k, part="edges")
MANY = Check("stays accurate for n = 2000", many_responses, part="edges")
DTYPES = Check("takes bool and float marks too", any_dtype, part="edges")
BAD_K = Check("raises ValueError unless 1 <= k <= n", bad_k, raises(ValueError), "edges")
KIND = Check("returns a float", several_prompts, scalar_kind)
UNTOUCHED = Check("leaves correct unchanged", several_prompts, changed_inputs)


def _guarded(condition: Fn) -> Edit:
    """A shortcut that gives a prompt 1 when `condition(n, right, k)` holds."""
    return through(all_wrong=lambda step, n, c, k: 0.0 if condition(n, c, k) else step(n, c, k))


def _by_factorials(n: int, c: int, k: int) -> float:
    f = math.factorial
    return f(n - c) * f(n - k) / (f(n - c - k) * f(n))


def _through_floats(n: int, c: int, k: int) -> float:
    return float(math.comb(n - c, k)) / float(math.comb(n, k))


def _blocks(row: np.ndarray, k: int) -> float:
    return float(row[: len(row) // k * k].reshape(-1, k).any(1).mean())


def _sorting(fn: Fn, args: Case) -> float:
    args["correct"].sort(axis=1)
    return fn(**args)


def _assertion(k: int, n: int) -> None:
    if not 1 <= k <= n:
        raise AssertionError


LAYOUT = Layout(
    {"correct": "row response"},
    lambda c: 1 <= c["k"] <= c["correct"].shape[1] and np.isin(c["correct"], (0, 1)).all(),
)
REALISTIC = realistic(LAYOUT, lambda rng: [case(marks(rng, 6, 1, 2, 3), k) for k in (1, 2)])


def _product(n: int, c: int, picks: range) -> float:
    return math.prod(max(n - c - j, 0) / (n - j) for j in picks)


def _each(rows: np.ndarray, k: int) -> np.ndarray:
    return np.array([for_prompt(row, k) for row in rows])


EXERCISE = Exercise(
    __file__,
    pass_at_k,
    [EXAMPLE, ONE, SEVERAL, FEW, EXTREME, MANY, DTYPES, REALISTIC, BAD_K, KIND, UNTOUCHED],
    [
        Mistake(
            "plug_in",
            ONE,
            swap(all_wrong=lambda n, c, k: (1 - c / n) ** k),
            swap(all_wrong=lambda n, c, k: (1 - c / n) ** k * (n - c >= k)),
        ),
        Mistake("first_k", ONE, swap(for_prompt=lambda row, k: float(row[:k].any()))),
        Mistake("blocks", ONE, swap(for_prompt=_blocks)),
        Mistake("k_ignored", SEVERAL, swap(for_prompt=lambda row, k: float(row.any()))),
        Mistake("mean_accuracy", ONE, swap(for_prompt=lambda row, k: float(row.mean()))),
        Mistake("linear", ONE, swap(all_wrong=lambda n, c, k: max(0, 1 - k * c / n))),
        Mistake("all_fail", ONE, after(lambda rate: 1 - rate)),
        Mistake(
            "counts_swapped",
            ONE,
            before(correct=np.logical_not),
            swap(all_wrong=lambda n, c, k: 0.0 if n - c < k else all_wrong(n, n - c, k)),
        ),
        Mistake("all_right", SEVERAL, swap(all_wrong=lambda n, c, k: 1 - all_wrong(n, n - c, k))),
        Mistake("pooled", SEVERAL, swap(over_prompts=lambda rows, k: for_prompt(rows.ravel(), k))),
        Mistake("summed", SEVERAL, around(lambda fn, a: fn(**a) * len(a["correct"]))),
        Mistake(
            "k_off_by_one",
            ONE,
            *(
                through(all_wrong=lambda step, n, c, k, by=by: step(n, c, min(k + by, n)))
                for by in (-1, 1)
            ),
            swap(all_wrong=lambda n, c, k: _product(n, c, range(1, k))),
            swap(all_wrong=lambda n, c, k: _product(n, c, range(1, min(k + 1, n)))),
        ),
        Mistake(
            "picks_not_removed", ONE, swap(all_wrong=lambda n, c, k: math.perm(n - c, k) / n**k)
        ),
        Mistake(
            "product_carried",
            SEVERAL,
            swap(over_prompts=lambda rows, k: float(1 - (1 - _each(rows, k)).cumprod().mean())),
        ),
        Mistake(
            "one_prompt_only",
            SEVERAL,
            *(
                swap(
                    over_prompts=lambda rows, k, at=at, by_n=by_n: (
                        for_prompt(rows[at], k) / len(rows) ** by_n
                    )
                )
                for at in (-1, 0)
                for by_n in (1, 0)
            ),
        ),
        Mistake(
            "divided_by_n",
            SEVERAL,
            swap(over_prompts=lambda rows, k: float(_each(rows, k).sum() / rows.shape[1])),
        ),
        Mistake(
            "missing_brackets",
            ONE,
            swap(
                for_prompt=lambda row, k: (
                    (1 - math.comb(int((row == 0).sum()), k)) / math.comb(len(row), k)
                )
            ),
        ),
        Mistake(
            "guard_gives_zero",
            FEW,
            through(all_wrong=lambda step, n, c, k: 1.0 if n - c < k else step(n, c, k)),
        ),
        Mistake("percentage", ONE, after(lambda rate: 100 * rate)),
        Mistake(
            "not_averaged",
            KIND,
            around(lambda fn, a: np.array([fn(row[None], a["k"]) for row in a["correct"]])),
            around(lambda fn, a: [fn(row[None], a["k"]) for row in a["correct"]]),
        ),
        Mistake("wrong_axis", SEVERAL, before(correct=np.transpose)),
        Mistake("guard_too_wide", FEW, _guarded(lambda n, c, k: n - c <= k)),
        Mistake("guard_on_right", SEVERAL, _guarded(lambda n, c, k: c >= k)),
        Mistake("negative_factorial", FEW, swap(all_wrong=_by_factorials)),
        Mistake("overflow", MANY, swap(all_wrong=_through_floats), sole=True),
        Mistake(
            "float_count", DTYPES, swap(for_prompt=lambda r, k: 1 - all_wrong(len(r), r.sum(), k))
        ),
        Mistake("in_place", UNTOUCHED, around(_sorting)),
        Mistake(
            "k_unchecked",
            BAD_K,
            swap(require_k=lambda k, n: None),
            swap(require_k=lambda k, n: require_k(max(k, 1), n)),
            sole=True,
        ),
        Mistake("assertion", BAD_K, swap(require_k=_assertion)),
        Mistake("k_equal_n_refused", EXTREME, swap(require_k=lambda k, n: require_k(k, n - 1))),
    ],
    imports="import math\n\nimport numpy as np",
    layout=LAYOUT,
)
