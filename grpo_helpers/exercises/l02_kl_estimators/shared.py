"""Checks and mistakes that the three estimators have in common."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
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
    realistic,
    swap,
)

USUAL_EPS = (1e-6, 1e-8, 1e-9, 1e-10, 1e-12)
OfD = Callable[[np.ndarray], np.ndarray]


def case(logp: Any, ref_logp: Any) -> Case:
    return {"logp": np.array(logp, dtype=float), "ref_logp": np.array(ref_logp, dtype=float)}


def drawn(rng: Rng, *shape: int, top: float = -0.05) -> Case:
    return case(*rng.uniform(top - 4, top, (2, *shape)))


def vectors(rng: Rng) -> Iterator[Case]:
    yield case([-1, -3], [-2, -1])
    yield drawn(rng, 9)


def shapes(rng: Rng) -> Iterator[Case]:
    yield case([[-1, -3], [-2, -1]], [[-2, -1], [-5, -1.5]])
    for shape in ((1,), (1, 3), (3, 1), (2, 3, 4), (3, 5)):
        yield drawn(rng, *shape)


def agreeing(rng: Rng) -> Iterator[Case]:
    yield case([-1, 0], [-1, 0])
    logp = rng.uniform(-9, 0, 5)
    yield case(logp, logp)


def nearby(rng: Rng) -> Iterator[Case]:
    yield case([-1, -1], [-1.0005, -0.9995])
    yield case([-1000], [-1000.005])
    logp = rng.uniform(-9, -1, 4)
    yield case(logp, logp + rng.uniform(4e-4, 9e-4, 4) * [1, -1, 1, -1])


def both_very_negative(rng: Rng) -> Iterator[Case]:
    yield case([-1000, -1003], [-1001, -1001])
    yield drawn(rng, 6, top=-10_000)


def far_apart(rng: Rng) -> Iterator[Case]:
    """No gap is above 600, so the ratio and its inverse fit in a float64."""
    yield case([-1, -31], [-31, -1])
    yield case([-1, -1000], [-600, -1001])
    yield case(rng.uniform([-600, -3], [-500, 0]), rng.uniform([-3, -600], [0, -500]))


def widening(rng: Rng) -> Iterator[Case]:
    yield case([-1, -1], [-500, -600])
    yield case([-500, -600], [-1, -1])


def growth(fn: Fn, case: Case) -> object:
    """Every clamp looks alike here, whatever its bounds."""
    first, second = sizes = np.abs(fn(**case))
    if not np.isfinite(sizes).all():
        return sizes
    larger = "larger" if second > first else "no larger"
    return Remark(f"the second value is {larger} in size than the first")


SHAPES = Check("works elementwise on any shape", shapes)
AGREE = Check("gives 0 where logp equals ref_logp", agreeing, atol=1e-13)
NEAR = Check("is accurate for a small gap, as early in training", nearby, part="", atol=1e-13)
NEGATIVE = Check("is sound for very negative log-probabilities", both_very_negative, part="edges")
FAR = Check("is sound for log-probabilities that are far apart", far_apart, part="edges")
GROWS = Check("clamps nothing, so that a wider gap gives a larger value", widening, growth, "edges")
KIND = Check("returns a NumPy array of floats in the shape of logp", shapes, kind)
UNTOUCHED = Check("leaves logp and ref_logp unchanged", vectors, changed_inputs)
LAYOUT = Layout(
    dict.fromkeys(("logp", "ref_logp"), "block row element"),
    lambda c: (
        max(c["logp"].max(), c["ref_logp"].max()) <= 0
        and abs(c["logp"] - c["ref_logp"]).max() <= 600
    ),
)
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, 6)])
CHECKS = [SHAPES, AGREE, NEGATIVE, FAR, GROWS, NEAR, REALISTIC, KIND, UNTOUCHED]


def formula(of_d: OfD) -> Edit:
    """Another function of d in place of the right one."""
    return instead(lambda logp, ref_logp: of_d(ref_logp - logp))


def overwriting(*names: str) -> list[Edit]:
    """Right results, and then some inputs written to: an edit for each choice of them."""

    def edit(chosen: tuple[str, ...]) -> Edit:
        def wrong(fn: Fn, args: Case) -> object:
            result = fn(**args)
            for name in chosen:
                args[name] += 1
            return result

        return around(wrong)

    return [edit(chosen) for n in range(len(names)) for chosen in combinations(names, n + 1)]


def _both(change: OfD) -> Edit:
    return before(logp=change, ref_logp=change)


def _divided(sign: int, eps: float = 0, in_log: float = 0) -> Edit:
    """d from a quotient of probabilities, with an eps on its denominator and on the quotient."""

    def log_ratio(logp: np.ndarray, ref_logp: np.ndarray) -> np.ndarray:
        below, above = np.exp([logp, ref_logp][::sign])
        return sign * np.log(above / (below + eps) + in_log)

    return swap(log_ratio=log_ratio)


def _in_python_floats(sign: int) -> Edit:
    """They raise where NumPy gives NaN."""

    def log_ratio(logp: float, ref_logp: float) -> float:
        below, above = map(math.exp, [logp, ref_logp][::sign])
        return sign * math.log(above / below)

    return swap(log_ratio=np.vectorize(log_ratio))


def _guarded(eps: float, signs: Sequence[int]) -> list[Edit]:
    on_both = _both(lambda x: np.log(np.exp(x) + eps))
    return [on_both, *(_divided(sign, eps, in_log) for sign in signs for in_log in (0, eps))]


def _ratio_plus(eps: float, sign: int) -> Edit:
    return swap(log_ratio=lambda logp, ref: sign * np.log(np.exp(sign * (ref - logp)) + eps))


def _weighted(reduce: Fn) -> Edit:
    return around(lambda fn, args: reduce(np.exp(args["logp"]) * fn(**args)))


def _vectors_only(error: type[Exception]) -> Edit:
    def wrong(fn: Fn, args: Case) -> np.ndarray:
        if args["logp"].ndim > 1:
            raise error
        return fn(**args)

    return around(wrong)


def shared_mistakes(
    values: Check,
    signs: Sequence[int] = (1, -1),
    leaving_logs: Sequence[Edit] = (),
    guarded: Sequence[Edit] = (),
) -> list[Mistake]:
    """`values` checks the estimator's formula.

    `signs` says which ratios an answer might form: 1 for π_ref / π, and -1 for its inverse.
    The last two arguments add spellings that only this estimator has.
    """
    return [
        Mistake(
            "reduced",
            values,
            *(after(reduce) for reduce in (np.mean, np.sum)),
            after(lambda k: k.mean(-1)),
            after(lambda k: k.sum(-1)),
            after(lambda k: k.mean(-1, keepdims=True)),
            after(lambda k: k.sum(-1, keepdims=True)),
        ),
        Mistake("weighted_again", values, _weighted(np.asarray), _weighted(np.sum)),
        Mistake(
            "other_base", values, _both(lambda x: x / np.log(2)), _both(lambda x: x / np.log(10))
        ),
        Mistake("probabilities_subtracted", values, _both(np.exp)),
        Mistake(
            "logs_divided",
            values,
            swap(log_ratio=lambda logp, ref_logp: np.log(ref_logp / logp)),
            swap(log_ratio=lambda logp, ref_logp: ref_logp / logp),
        ),
        Mistake("logs_added", values, before(logp=np.negative), before(ref_logp=np.negative)),
        Mistake(
            "renormalised",
            values,
            _both(lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True)),
        ),
        Mistake(
            "leaves_log_space",
            NEGATIVE,
            _both(lambda x: np.log(np.exp(x))),
            *map(_divided, signs),
            *map(_in_python_floats, signs),
            *(_divided(sign) + after(np.nan_to_num) for sign in signs),
            *leaving_logs,
        ),
        Mistake(
            "floor_on_probabilities",
            NEGATIVE,
            *(edit for eps in USUAL_EPS for edit in _guarded(eps, signs)),
            _both(lambda x: np.maximum(x, -100)),
            *guarded,
        ),
        Mistake("single_precision", NEGATIVE, _both(lambda x: x.astype(np.float32))),
        Mistake(
            "eps_in_log", FAR, *(_ratio_plus(eps, sign) for eps in USUAL_EPS for sign in signs)
        ),
        Mistake(
            "eps_added", AGREE, after(lambda k: k + 1e-8), after(lambda k: k + 1e-6), sole=True
        ),
        Mistake(
            "clamped",
            GROWS,
            swap(log_ratio=lambda logp, ref_logp: np.clip(ref_logp - logp, -450, 450)),
            swap(log_ratio=lambda logp, ref_logp: np.clip(ref_logp - logp, -20, 20)),
            swap(log_ratio=lambda logp, ref_logp: np.maximum(ref_logp - logp, -450)),
            swap(log_ratio=lambda logp, ref_logp: np.minimum(ref_logp - logp, 450)),
        ),
        Mistake("vectors_only", SHAPES, _vectors_only(TypeError), _vectors_only(ValueError)),
        Mistake("shape_lost", SHAPES, after(np.ravel), after(np.squeeze)),
        Mistake("not_an_array", KIND, after(lambda k: k.tolist())),
        Mistake("in_place", UNTOUCHED, *overwriting("logp", "ref_logp")),
    ]
