from collections.abc import Callable, Iterator, Mapping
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
    Unusable,
    after,
    around,
    changed_inputs,
    describe,
    fixing,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l02_kl_estimators.shared import overwriting
from grpo_helpers.reference.kl import estimator_summary


def case(values: Any, true_kl: float) -> Case:
    return {"values": np.array(values, dtype=float), "true_kl": true_kl}


def tables(rng: Rng) -> Iterator[Case]:
    yield case([[-3, 1], [1, 3], [9, 7]], 4.0)
    yield case([[-4, 1, 0], [-1, -1, 8], [1, 1, 1]], 0.25)
    for shape in ((4, 9), (40, 3)):
        yield case(rng.normal(0.3, 2, shape), rng.uniform(0.5, 2))


def exact_zeros(rng: Rng) -> Iterator[Case]:
    yield case([[0, 0], [-1, 1], [-3, 1], [1, 1]], 0.5)
    yield case([[-1e-10], [1]], 0.5)
    yield case(np.append(rng.integers(-4, 5, (6, 2)), [[0, 0]], axis=0), 0.5)


def thin(rng: Rng) -> Iterator[Case]:
    yield case([[-1], [4]], 1.0)
    yield case([[-1, 4]], 1.0)
    yield case([[0.1], [0.1], [0.1]], 1.0)  # Rounding takes E[x²] - E[x]² below 0.
    yield case(rng.normal(size=(7, 1)), 0.5)


def entry(key: str) -> Callable[[Fn, Case], object]:
    def observe(fn: Fn, case: Case) -> object:
        summary = fn(**case)
        if not isinstance(summary, Mapping) or key not in summary:
            raise Unusable(f"{describe(summary)}, with no key {key!r}")
        return summary[key]

    return observe


def layout(fn: Fn, case: Case) -> object:
    summary = fn(**case)
    if not isinstance(summary, dict):
        return describe(summary)
    return Remark(", ".join(sorted(f"{key!r}: {describe(v)}" for key, v in summary.items())))


EXAMPLE = worked(
    (
        case([[1, 3], [-3, 1], [0, 0], [5, 1]], 1.5),
        {"mean": 1.0, "bias": -0.5, "std": 1.58113883, "frac_negative": 0.25},
    )
)
MEAN = Check("mean is the mean of the row means", tables, entry("mean"))
BIAS = Check("bias is mean - true_kl", tables, entry("bias"))
STD = Check("std is the population standard deviation of the row means", tables, entry("std"))
SHARE = Check("frac_negative is the share of row means below 0", tables, entry("frac_negative"))
ZEROS = Check("does not count 0 as negative", exact_zeros, entry("frac_negative"), "edges")
THIN = Check("accepts one sample a trial, and one trial", thin, part="edges")
LAYOUT = Check("returns a dict of four floats", tables, layout)
UNTOUCHED = Check("leaves values unchanged", tables, changed_inputs)


def _setting(key: str, wrong: Callable[[np.ndarray, float], Any]) -> Edit:
    return around(lambda fn, args: fn(**args) | {key: float(wrong(*args.values()))})


def _clear_of_zero(case: Case) -> bool:
    """No estimate's sign hangs on rounding."""
    values = case["values"]
    return ((abs(values.mean(1)) > 1e-9) | (values % 0.25 == 0).all(1)).all()


INPUTS = Layout({"values": "row column"}, _clear_of_zero)
REALISTIC = realistic(
    INPUTS, lambda rng: [case(rng.normal(0.3, 2, (5, 4)), 0.5), case([[1, 3], [-3, 1]], 0.0)]
)

EXERCISE = Exercise(
    __file__,
    estimator_summary,
    [EXAMPLE, MEAN, BIAS, STD, SHARE, ZEROS, THIN, REALISTIC, LAYOUT, UNTOUCHED],
    [
        Mistake("rows_not_averaged", STD, swap(row_means=np.ravel)),
        Mistake("columns_averaged", STD, swap(row_means=lambda v: v.mean(0))),
        Mistake("rows_summed", MEAN, swap(row_means=lambda v: v.sum(1))),
        Mistake(
            "median", MEAN, swap(centre=np.median), swap(row_means=lambda v: np.median(v, axis=1))
        ),
        Mistake("bias_flipped", BIAS, swap(error=lambda mean, kl: kl - mean)),
        Mistake(
            "bias_unsigned",
            BIAS,
            swap(error=lambda mean, kl: abs(mean - kl)),
            swap(error=lambda mean, kl: (mean - kl) ** 2),
            _setting("bias", lambda v, kl: abs(v.mean(1) - kl).mean()),
        ),
        Mistake("bias_relative", BIAS, swap(error=lambda mean, kl: (mean - kl) / kl)),
        Mistake("true_kl_ignored", BIAS, fixing(true_kl=0.0)),
        Mistake("sample_std", STD, swap(spread=lambda e: e.std(ddof=1))),
        Mistake("std_uncentred", STD, swap(spread=lambda e: np.sqrt((e**2).mean()))),
        Mistake("squares_not_averaged", STD, swap(spread=lambda e: e.std() * np.sqrt(len(e)))),
        Mistake("divided_by_trials", MEAN, swap(row_means=lambda v: v.sum(1) / len(v))),
        Mistake("sum_carried", MEAN, swap(row_means=lambda v: v.mean(1).cumsum())),
        Mistake("count_not_added", SHARE, swap(share_negative=lambda e: (e < 0).any() / len(e))),
        Mistake("variance", STD, through(spread=lambda step, e: step(e) ** 2)),
        Mistake("standard_error", STD, through(spread=lambda step, e: step(e) / np.sqrt(len(e)))),
        Mistake(
            "std_of_samples",
            STD,
            _setting("std", lambda v, kl: v.std()),
            _setting("std", lambda v, kl: v.std(1).mean()),
            _setting("std", lambda v, kl: v.std() / np.sqrt(v.shape[1])),
        ),
        Mistake(
            "std_about_true_kl",
            STD,
            _setting("std", lambda v, kl: np.sqrt(((v.mean(1) - kl) ** 2).mean())),
        ),
        Mistake(
            "negative_samples",
            SHARE,
            _setting("frac_negative", lambda v, kl: (v < 0).mean()),
            _setting("frac_negative", lambda v, kl: (v < 0).any(1).mean()),
        ),
        Mistake(
            "not_a_share",
            SHARE,
            through(share_negative=lambda step, e: step(e) * len(e)),
            through(share_negative=lambda step, e: 100 * step(e)),
            _setting("frac_negative", lambda v, kl: (v.mean(1) < 0).sum() / v.size),
        ),
        Mistake(
            "other_comparison",
            SHARE,
            swap(share_negative=lambda e: (e > 0).mean()),
            _setting("frac_negative", lambda v, kl: (v.mean(1) < kl).mean()),
        ),
        Mistake("zero_counted", ZEROS, swap(share_negative=lambda e: (e <= 0).mean())),
        Mistake(
            "not_a_dict",
            LAYOUT,
            after(lambda s: tuple(s.values())),
            after(lambda s: list(s.values())),
        ),
        Mistake("in_place", UNTOUCHED, *overwriting("values")),
    ],
    imports="import numpy as np",
    layout=INPUTS,
)
