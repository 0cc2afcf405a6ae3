from torch import Tensor

from grpo_helpers.exercises.kit import Check, Edit, Exercise, Fn, Mistake, around, swap, worked
from grpo_helpers.exercises.l01_group_advantages import shared
from grpo_helpers.reference.advantages import grouped, mean_of_others, rloo_advantages

EXAMPLE = worked((shared.flat([1, 0, 0, 2, 4, 6], 3), [1, -0.5, -0.5, -3, 0, 3]))
ONE = Check("subtracts the mean of the other rewards in the group", shared.one_group)


def _baseline(wrong: Fn) -> Edit:
    """`wrong` gets the groups, their sums and their size."""
    return swap(mean_of_others=lambda g: wrong(g, g.sum(1, keepdim=True), g.shape[1]))


def _of_other_values(count: Fn) -> Edit:
    def baseline(groups: Tensor) -> Tensor:
        others = groups[:, :, None] != groups[:, None, :]
        return (groups[:, None, :] * others).sum(2) / count(others)

    return swap(mean_of_others=baseline)


def _divided(correction: int) -> Edit:
    def wrong(fn: Fn, args: dict) -> object:
        advantages, size = fn(**args), args["group_size"]
        std = grouped(args["rewards"], size).std(1, correction=correction)
        return advantages / (std.repeat_interleave(size) + (1e-4 if correction else 1e-8))

    return around(wrong)


EXERCISE = Exercise(
    __file__,
    rloo_advantages,
    [
        *(EXAMPLE, ONE, shared.GROUPS, shared.EQUAL, shared.REALISTIC),
        *(shared.SMALL, shared.UNEVEN, shared.KIND, shared.UNTOUCHED),
    ],
    [
        Mistake("own_reward_included", ONE, _baseline(lambda g, total, n: total / n)),
        Mistake("divides_by_g", ONE, _baseline(lambda g, total, n: (total - g) / n)),
        Mistake("own_reward_in_sum", ONE, _baseline(lambda g, total, n: total / (n - 1))),
        Mistake("sum_of_others", ONE, _baseline(lambda g, total, n: total - g)),
        Mistake(
            "factor_inverted", ONE, _baseline(lambda g, total, n: g - (g - total / n) * (n - 1) / n)
        ),
        Mistake("baseline_returned", ONE, _baseline(lambda g, total, n: g - mean_of_others(g))),
        Mistake(
            "missing_brackets",
            ONE,
            _baseline(lambda g, total, n: (total - g) / n - 1),
            _baseline(lambda g, total, n: total - g / (n - 1)),
            _baseline(lambda g, total, n: g - (2 * g - total) / (n - 1)),
            _baseline(lambda g, total, n: (total + g) / (n - 1)),
            _baseline(lambda g, total, n: (total - g) / n + 1),
        ),
        Mistake(
            "left_out_by_value",
            ONE,
            _of_other_values(lambda others: others.sum(2)),
            _of_other_values(lambda others: others.shape[2] - 1),
        ),
        Mistake("baseline_added", ONE, _baseline(lambda g, total, n: -mean_of_others(g))),
        Mistake(
            "others_of_batch",
            shared.GROUPS,
            _baseline(lambda g, total, n: (g.sum() - g) / (n - 1)),
            _baseline(lambda g, total, n: (total[:1] - g) / (n - 1)),
            _baseline(lambda g, total, n: (total.cumsum(0) - g) / (n - 1)),
        ),
        Mistake("scaled", ONE, _divided(1), _divided(0)),
        Mistake(
            "dropped_axis",
            shared.GROUPS,
            _baseline(lambda g, total, n: (total[:, 0] - g) / (n - 1)),
        ),
        *shared.FLAT_MISTAKES,
    ],
    layout=shared.LAYOUT,
)
