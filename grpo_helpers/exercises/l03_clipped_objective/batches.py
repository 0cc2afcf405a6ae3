"""Inputs for the objective and the loss, as NumPy arrays: one family for each clause."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from grpo_helpers.exercises.kit import Case, Layout, Rng
from grpo_helpers.exercises.l03_clipped_objective.clipping import off_the_bounds

SCORES = ("logp", "old_logp", "ref_logp")


def layout(empty_rows: bool) -> Layout:
    def allowed(case: Case) -> bool:
        valid, clip_eps = case["mask"] != 0, case.get("clip_eps", 0.2)
        logp, old, ref = (case[name][valid] for name in SCORES)
        return (
            (empty_rows or valid.any(1).all())
            and case.get("beta", 0) >= 0
            and all((scores <= 0).all() for scores in (logp, old, ref))
            and off_the_bounds(np.exp(logp - old), clip_eps, clip_eps)
        )

    axes = dict.fromkeys(SCORES, "row token") | {"advantages": "row", "mask": "row token"}
    return Layout(axes, allowed)


def batch(
    logp: Any, old: Any, ref: Any, advantages: Any, mask: Any = None, **options: float
) -> Case:
    arrays = [np.array(values, dtype=float) for values in (logp, old, ref, advantages)]
    mask = np.ones_like(arrays[0]) if mask is None else np.array(mask, dtype=float)
    return dict(zip((*SCORES, "advantages", "mask"), (*arrays, mask), strict=True)) | options


def ratios(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """On both sides of every clip range in use, and on none's bound: bounds are whole tenths."""
    levels = np.resize([0.45, 1.55, 0.75, 1.25, 0.85, 1.15, 0.65, 1.35, 0.95, 1.05], shape)
    return rng.permuted(levels.ravel()).reshape(shape) + rng.uniform(-0.04, 0.04, shape)


def random(rng: Rng, rows: int, length: int, ragged: bool = True, **options: float) -> Case:
    """Advantages of both signs that do not sum to zero; if `ragged`, rows of unequal length."""
    old = rng.uniform(-3, -1, (rows, length))
    advantages = rng.uniform(0.3, 2, rows) * np.resize([1, -1], rows)
    lengths = rng.permutation(np.linspace(2, length, rows).round()) if ragged else [length] * rows
    mask = np.arange(length) < np.array(lengths)[:, None]
    logp, ref = old + np.log(ratios(rng, old.shape)), old + rng.uniform(-0.9, 0.9, old.shape)
    return batch(logp, old, ref, advantages, mask, **options)


FIRST = batch(
    [[-1, -0.5, -2], [-0.3, -1.2, 0]],
    [[-1.1, -0.5, -1], [-0.6, -1, 0]],
    [[-1.2, -0.4, -1.5], [-0.4, -1.1, 0]],
    [1, -1],
    [[1, 1, 1], [1, 1, 0]],
)
CLIPPED = batch([[-1], [-2]], [[-1.5], [-1.5]], [[-1], [-2]], [1, -1])
EXAMPLES = [
    (FIRST, -0.13122323326245566),
    (FIRST | {"beta": 0.0}, -0.1299723302889813),
    (CLIPPED, 0.2),
]
"""Each with its objective."""


def unclipped(rng: Rng) -> Iterator[Case]:
    yield batch([[-1]], [[-1.1]], [[-2]], [2], beta=0.0)
    case = random(rng, 1, 4, ragged=False, beta=0.0)
    yield case | {"logp": case["old_logp"] + rng.uniform(0.01, 0.1, (1, 4))}


def clipping(rng: Rng) -> Iterator[Case]:
    for logp, advantage in ((-1, 2), (-2, -2), (-1, -2), (-2, 2)):
        yield batch([[logp]], [[-1.5]], [[-1.2]], [advantage], beta=0.0)
    yield random(rng, 4, 10, ragged=False, beta=0.0)


def penalty(rng: Rng) -> Iterator[Case]:
    yield batch([[-2]], [[-2.1]], [[-1]], [0], beta=0.5)
    yield random(rng, 1, 5, ragged=False, beta=0.5) | {"advantages": np.zeros(1)}
    yield random(rng, 2, 5, ragged=False, beta=0.5)


def rows(rng: Rng) -> Iterator[Case]:
    logp, old = [[-1, -1.1], [-1, -1]], [[-1, -1], [-1, -1]]
    yield batch(logp, old, logp, [3, -1], beta=0.0)
    for shape in ((5, 2), (2, 5), (4, 4)):
        yield random(rng, *shape, ragged=False, beta=0.0)


def averaging(rng: Rng) -> Iterator[Case]:
    scores = -np.ones((2, 3))
    yield batch(scores, scores, scores, [3, 1], [[1, 0, 0], [1, 1, 1]], beta=0.5)
    yield batch(
        [[-1, -1], [-1, -1]],
        [[-1, -1]] * 2,
        [[-2, -1], [-1, -1]],
        [0, 0],
        [[1, 0], [1, 1]],
        beta=0.5,
    )
    yield random(rng, 4, 4, beta=0.5)
    yield random(rng, 3, 7, beta=0.5)


def options(rng: Rng) -> Iterator[Case]:
    yield batch([[-1]], [[-1.5]], [[-1]], [1], clip_eps=0.4, beta=0.04)
    yield batch([[-2]], [[-2]], [[-1]], [0], clip_eps=0.2, beta=0.5)
    yield random(rng, 4, 8, clip_eps=0.0, beta=0.0)
    yield random(rng, 4, 8, clip_eps=0.3, beta=rng.uniform(0.2, 0.6))


def default_options(rng: Rng) -> Iterator[Case]:
    yield batch([[-1]], [[-1.5]], [[-2]], [1])
    yield random(rng, 4, 8)


def masks(rng: Rng) -> Iterator[Case]:
    logp, old = [[-1, -2, -0.9]], [[-1, -1, -1]]
    yield batch(logp, old, old, [1], [[1, 0, 1]], beta=0.0)
    scores = -np.ones((2, 2))
    yield batch(scores, scores, scores, [3, 1], [[1, 0], [0, 1]])
    for dtype in (bool, np.int64, np.float32):
        holes = rng.permuted(np.resize([1, 0, 1, 1, 0], (3, 6)), axis=1)
        holes[0, :2] = 0, 1
        yield random(rng, 3, 6) | {"mask": holes.astype(dtype)}


def extremes(rng: Rng) -> Iterator[Case]:
    yield batch([[-31]], [[-31]], [[-1]], [0], beta=1.0)
    yield batch([[-1]], [[-31]], [[-1]], [-1], beta=1.0)
    yield batch([[-1]], [[-1]], [[-201]], [0], beta=1.0)
    yield batch([[-rng.uniform(7, 9)]], [[-7]], [[-1]], [0], beta=1.0)


def rare_tokens(rng: Rng) -> Iterator[Case]:
    yield batch([[-900]], [[-900.1]], [[-901]], [1], beta=0.5)
    case = random(rng, 2, 4)
    yield case | {name: case[name] - 900 for name in SCORES}


def padded_with(rng: Rng, *fillings: tuple[float, float, float]) -> Iterator[Case]:
    """Padding that holds each of `fillings`: a value for logp, for old_logp and for ref_logp."""
    logp, old, ref = fillings[0]
    yield batch([[-1, logp]], [[-1.1, old]], [[-2, ref]], [-1], [[1, 0]])
    for filling in fillings:
        case = random(rng, 2, 4)
        pairs = zip(SCORES, filling, strict=True)
        yield case | {name: np.where(case["mask"], case[name], value) for name, value in pairs}


def huge_padding(rng: Rng) -> Iterator[Case]:
    return padded_with(rng, (0, -1000, 1000), (-1e9, 0, 0), (1e300, -1e300, 0))


def wild_padding(rng: Rng) -> Iterator[Case]:
    nan, inf = np.nan, np.inf
    return padded_with(rng, (-inf, -inf, -inf), (nan, nan, nan), (-1, -inf, inf), (0, -1e3, 1e3))


def empty_rows(rng: Rng) -> Iterator[Case]:
    scores = -np.ones((2, 2))
    yield batch(scores, scores, scores, [3, 1], [[1, 1], [0, 0]])
    yield batch(scores, scores, scores, [3, 1], [[0, 0], [1, 1]])
    yield batch(scores, scores, scores, [3, 1], [[0, 0], [0, 0]])
    case = random(rng, 4, 5)
    case["mask"][rng.integers(4)] = 0
    yield case
