"""Mistakes in centring and scaling. The edits work on NumPy arrays and on tensors alike."""

from typing import Any

import numpy as np

from grpo_helpers.exercises.kit import Check, Mistake, defaults, fixing, swap, through
from grpo_helpers.reference import advantages as steps

USUAL_EPS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-12)


def _squares(groups: Any) -> Any:
    return steps.centred(groups) ** 2


def scaling_mistakes(
    std: str, correction: int, eps: float, one: Check, many: Check, given: Check, default: Check
) -> list[Mistake]:
    """`std` names the step that takes the deviation, which divides by G - `correction`.

    The checks are those of one group, of many groups, of a given eps and of the default eps.
    """
    right = getattr(steps, std)

    def spread(wrong: Any) -> Any:
        return swap(**{std: wrong})

    def whole(groups: Any) -> Any:
        return right(groups.reshape(1, -1))

    def adjusted(change: Any) -> Any:
        """`change` gets the deviation and its divisor, G - `correction`."""
        return through(**{std: lambda step, g: change(step(g), g.shape[1] - correction)})

    def about(mean: Any) -> Any:
        """A wrong mean that the standard deviation is taken from too."""
        return swap(centred=lambda g: g - mean(g)) + spread(
            lambda g: (((g - mean(g)) ** 2).sum(1)[:, None] / (g.shape[1] - correction)) ** 0.5
        )

    batch_mean = swap(centred=lambda g: g - g.mean())
    return [
        Mistake(
            "other_std",
            one,
            adjusted(lambda s, n: s * np.sqrt(np.divide(n, n - 1 + 2 * correction))),
        ),
        Mistake("variance", one, adjusted(lambda s, n: s**2)),
        Mistake("sum_of_squares", one, adjusted(lambda s, n: s * n**0.5)),
        Mistake("absolute_deviation", one, spread(lambda g: (_squares(g) ** 0.5).mean(1)[:, None])),
        Mistake(
            "std_uncentred",
            one,
            spread(lambda g: ((g**2).sum(1)[:, None] / (g.shape[1] - correction)) ** 0.5),
        ),
        Mistake(
            "root_before_division",
            one,
            adjusted(lambda s, n: s / n**0.5),
        ),
        Mistake(
            "last_square_only",
            one,
            spread(lambda g: (_squares(g)[:, -1:] / (g.shape[1] - correction)) ** 0.5),
        ),
        Mistake("mean_added", one, swap(centred=lambda g: g + g.mean(1)[:, None])),
        Mistake(
            "sum_for_mean",
            one,
            swap(centred=lambda g: g - g.sum(1)[:, None]),
            about(lambda g: g.sum(1)[:, None]),
        ),
        Mistake("std_multiplied", one, swap(scaled=lambda a, std, eps: a * (std + eps))),
        Mistake(
            "squares_carried",
            many,
            spread(
                lambda g: (_squares(g).sum(1).cumsum(0)[:, None] / (g.shape[1] - correction)) ** 0.5
            ),
        ),
        Mistake("eps_subtracted", given, swap(scaled=lambda a, s, eps: a / (s - eps))),
        Mistake("eps_on_numerator", given, swap(scaled=lambda a, s, eps: (a + eps) / s)),
        Mistake("not_scaled", one, swap(scaled=lambda a, std, eps: a)),
        Mistake("not_centred", one, swap(centred=lambda g: g)),
        Mistake(
            "missing_brackets",
            one,
            swap(
                centred=lambda g: g, scaled=lambda g, std, eps: g - g.mean(1)[:, None] / (std + eps)
            ),
        ),
        Mistake(
            "batch_mean",
            many,
            batch_mean,
            about(lambda g: g.mean()),
        ),
        Mistake(
            "mean_across_groups",
            many,
            swap(centred=lambda g: g - g.mean(0)),
            about(lambda g: g.mean(0)),
        ),
        Mistake(
            "mean_by_group_count",
            many,
            about(lambda g: g.sum(1)[:, None] / len(g)),
            swap(centred=lambda g: g - g.sum(1)[:, None] / len(g)),
        ),
        Mistake("std_across_groups", many, through(**{std: lambda step, g: step(g.T).T})),
        Mistake(
            "batch_std",
            many,
            through(**{std: lambda step, g: step(g.reshape(1, -1))}),
            spread(lambda g: whole(steps.centred(g))),
        ),
        Mistake(
            "dropped_axis",
            many,
            swap(centred=lambda g: g - g.mean(1)) + spread(lambda g: right(g)[:, 0]),
            swap(centred=lambda g: g - g.mean(1)),
            spread(lambda g: right(g)[:, 0]),
            about(lambda g: g.mean(1)),
        ),
        Mistake(
            "eps_under_root",
            given,
            through(scaled=lambda step, a, s, eps: step(a, (s**2 + eps) ** 0.5, 0.0)),
        ),
        Mistake(
            "eps_as_floor",
            given,
            swap(scaled=lambda a, s, eps: a / s.clip(min=eps)),
            swap(scaled=lambda a, s, eps: a * (s > eps) / (s + (s == 0))),
            swap(scaled=lambda a, s, eps: a * (s > eps) / (s + eps)),
        ),
        Mistake(
            "eps_outside", given, through(scaled=lambda step, a, s, eps: step(a, s, 0.0) + eps)
        ),
        Mistake(
            "no_eps", default, fixing(eps=0.0), swap(scaled=lambda a, s, _: a / (s + (s == 0)))
        ),
        Mistake("eps_ignored", given, *(fixing(eps=value) for value in {eps, 1e-4, 1e-6, 1e-8})),
        Mistake("eps_default", default, *(defaults(eps=v) for v in (0.0, *USUAL_EPS) if v != eps)),
    ]
