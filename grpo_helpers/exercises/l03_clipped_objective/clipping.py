"""Mistakes in the clipped surrogate. The edits work on NumPy arrays and on tensors alike."""

from typing import Any

import numpy as np
import torch

from grpo_helpers.exercises.kit import Check, Mistake, defaults, fixing, swap, through


def lib(values: Any) -> Any:
    """The library that `values` belongs to."""
    return torch if isinstance(values, torch.Tensor) else np


def off_the_bounds(ratio: np.ndarray, low: float, high: float) -> bool:
    """On a bound of the clip range, rounding decides the gradient and the clip fraction."""
    gap = np.minimum(abs(ratio - (1 - low)), abs(ratio - (1 + high)))
    return bool((gap > 1e-6).all()) and 0 <= low <= 1 and high >= 0


def _clip_product(fn: Any) -> Any:
    """Hands the clip itself on to `pessimistic`, in place of the clipped ratio."""
    return through(clipped=lambda step, _, c: lambda values: step(values, c)) + swap(
        pessimistic=lambda ratio, clip, a: fn(ratio * a, clip(ratio * a))
    )


def clipping_mistakes(clip: Check, given: Check, default: Check) -> list[Mistake]:
    """The checks are those of the clip itself, of a given clip_eps and of its default."""
    return [
        Mistake("no_clip", clip, swap(clipped=lambda ratio, c: ratio)),
        Mistake("no_min", clip, swap(pessimistic=lambda ratio, clipped, a: clipped * a)),
        Mistake("max", clip, swap(pessimistic=lambda r, k, a: lib(r).maximum(r * a, k * a))),
        Mistake("min_of_ratios", clip, swap(pessimistic=lambda r, k, a: lib(r).minimum(r, k) * a)),
        Mistake(
            "upper_clip_only",
            clip,
            swap(clipped=lambda ratio, c: ratio.clip(max=1 + c)),
            swap(clipped=lambda ratio, c: ratio.clip(c, 1 + c)),
        ),
        Mistake("lower_clip_only", clip, swap(clipped=lambda ratio, c: ratio.clip(min=1 - c))),
        Mistake(
            "bounds_swapped",
            clip,
            swap(clipped=lambda ratio, c: 0 * ratio + 1 - c),
            swap(clipped=lambda ratio, c: 0 * ratio + 1 + c),
        ),
        Mistake(
            "advantage_left_out",
            clip,
            swap(pessimistic=lambda r, k, a: lib(r).minimum(r * a, k)),
            swap(pessimistic=lambda r, k, a: lib(r).minimum(r, k * a)),
        ),
        Mistake("clip_around_zero", clip, swap(clipped=lambda ratio, c: ratio.clip(-c, c))),
        Mistake(
            "clip_in_log_space",
            clip,
            swap(clipped=lambda ratio, c: ratio.clip(np.exp(-c), np.exp(c))),
            swap(clipped=lambda ratio, c: ratio.clip(1 / (1 + c), 1 + c)),
        ),
        Mistake(
            "clips_the_product",
            clip,
            _clip_product(lambda plain, clipped: lib(plain).minimum(plain, clipped)),
            _clip_product(lambda plain, clipped: clipped),
        ),
        Mistake(
            "clip_eps_ignored",
            given,
            fixing(clip_eps=0.2),
            through(clipped=lambda step, ratio, _: step(ratio, 0.2)),
            swap(clipped=lambda ratio, c: ratio.clip(1 - c, 1.2)),
        ),
        Mistake("clip_eps_default", default, *(defaults(clip_eps=c) for c in (0.1, 0.28, 0.3))),
    ]
