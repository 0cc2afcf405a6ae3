from collections.abc import Iterator
from math import inf, nan
from typing import Any

from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    changed_inputs,
    defaults,
    gradient,
    kind,
    raises,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.l05_variants import shared
from grpo_helpers.exercises.tensors import everywhere, tensor
from grpo_helpers.reference.variants import (
    AGGREGATIONS,
    aggregate_loss,
    by_response,
    by_token,
    divided,
    require_aggregation,
)


def batch(losses: Any, mask: Any, **options: object) -> Case:
    return {"losses": tensor(losses), "mask": tensor(mask), **options}


def small(**options: object) -> Case:
    return batch([[6, 9, 9, 9], [1, 2, 3, 9]], [[1, 0, 0, 0], [1, 1, 1, 0]], **options)


def random(rng: Rng, rows: int, width: int, **options: object) -> Case:
    losses = tensor(rng.normal(1, 2, (rows, width)))
    return {"losses": losses, "mask": shared.ragged(rng, rows, width), **options}


def in_each_way(case: Case) -> Iterator[Case]:
    for aggregation in AGGREGATIONS:
        yield case | {"aggregation": aggregation, "max_length": 10}


def cases_for(**options: Any) -> Any:
    def cases(rng: Rng) -> Iterator[Case]:
        yield small(**options)
        for shape in ((5, 5), (3, 7), (6, 4)):
            yield random(rng, *shape, **options)

    return cases


def constant(rng: Rng) -> Iterator[Case]:
    yield small(aggregation="dr_grpo", max_length=5)
    yield small(aggregation="dr_grpo", max_length=3)
    yield small(aggregation="dr_grpo", max_length=2)
    for shape in ((5, 5), (3, 7), (6, 4)):
        yield random(rng, *shape, aggregation="dr_grpo", max_length=int(rng.integers(8, 40)))


def ordinary(rng: Rng) -> Iterator[Case]:
    yield from in_each_way(small())
    yield from (small(aggregation=name, max_length=2) for name in ("grpo", "dapo"))
    yield from in_each_way(random(rng, 3, 5))


def with_zeros(rng: Rng) -> Iterator[Case]:
    yield from ordinary(rng)
    yield from in_each_way(batch([[0, 2], [0, 9]], [[1, 1], [1, 0]]))


def junk(rng: Rng) -> Iterator[Case]:
    yield from in_each_way(shared.littered(small(), losses=inf))
    yield from in_each_way(shared.littered(random(rng, 3, 5), losses=nan))


def holes(rng: Rng) -> Iterator[Case]:
    yield batch([[2, 9, 4], [9, 9, 1]], [[1, 0, 1], [0, 0, 1]], aggregation="grpo")
    for case in shared.mask_types(random(rng, 3, 6) | {"mask": shared.holed(rng, 3, 6)}):
        yield from in_each_way(case)


def empty_rows(rng: Rng) -> Iterator[Case]:
    yield from in_each_way(batch([[9, 9], [2, 4], [9, 9]], [[0, 0], [1, 1], [0, 0]]))
    yield from in_each_way(batch([[2, 4], [9, 9]], [[0, 0], [0, 0]]))
    yield from in_each_way(batch([[inf]], [[0]]))
    case = random(rng, 4, 6)
    case["mask"][rng.integers(4)] = 0
    yield from in_each_way(case)


def awkward(rng: Rng) -> Iterator[Case]:
    yield from junk(rng)
    yield from empty_rows(rng)


def any_type(rng: Rng) -> Iterator[Case]:
    for case in in_each_way(small()):
        yield from everywhere(case)


def unknown(rng: Rng) -> Iterator[Case]:
    yield small(aggregation="mean", max_length=5)
    yield from (small(aggregation=name, max_length=5) for name in ("dr-grpo", "bnpo", ""))
    yield batch([[9]], [[0]], aggregation="mean", max_length=5)


def no_limit(rng: Rng) -> Iterator[Case]:
    yield small(aggregation="dr_grpo")


EXAMPLES = worked(
    (small(aggregation="grpo"), 4.0),
    (small(aggregation="dapo"), 3.0),
    (small(aggregation="dr_grpo", max_length=5), 1.2),
)
GRPO = Check("'grpo' averages each response, then the responses", cases_for(aggregation="grpo"))
DAPO = Check("'dapo' averages over all valid tokens of the batch", cases_for(aggregation="dapo"))
DR_GRPO = Check("'dr_grpo' divides the sum by N * max_length", constant, positional=True)
DEFAULT = Check("takes aggregation to be 'grpo' unless told", cases_for())
ANY_LIMIT = Check("uses max_length for 'dr_grpo' alone", ordinary)
KIND = Check("returns a scalar Tensor with the dtype and device of losses", any_type, kind)
UNTOUCHED = Check("leaves its inputs unchanged", ordinary, changed_inputs)
HOLES = Check("takes bool, int and float masks, with holes", holes, part="edges")
JUNK = Check("ignores padding, even inf and NaN", junk, part="edges")
EMPTY = Check("lets a row of padding add 0 and still count in N", empty_rows, part="edges")
UNKNOWN = Check(
    "raises ValueError for an unknown aggregation", unknown, raises(ValueError), "edges"
)
NO_LIMIT = Check(
    "raises ValueError for 'dr_grpo' without max_length", no_limit, raises(ValueError), "edges"
)
GRADIENT = Check(
    "gives each token its weight as gradient", with_zeros, gradient("losses"), "gradients"
)
CLEAN = Check(
    "gives padding a gradient of 0, also when no token is valid",
    awkward,
    gradient("losses", connected=True),
    "gradients",
)


def _filled(mask: Tensor) -> Tensor:
    return mask.bool().any(1).sum()


def _down_the_columns(fn: Any, args: Case) -> Tensor:
    if args["aggregation"] == "grpo":
        args = args | {"losses": args["losses"].T, "mask": args["mask"].T}
    return fn(**args)


def _falling_back(fallback: str) -> Any:
    def wrong(fn: Any, args: Case) -> Tensor:
        known = args["aggregation"] in AGGREGATIONS
        return fn(**args if known else args | {"aggregation": fallback})

    return around(wrong)


def _width_as_limit(fn: Any, args: Case) -> Tensor:
    return fn(**args | {"max_length": args["max_length"] or args["mask"].shape[1]})


def _unchecked_limit(aggregation: str, max_length: Any) -> None:
    require_aggregation(aggregation, max_length * 1 if aggregation == "dr_grpo" else None)


def _asserting(aggregation: str, max_length: int | None) -> None:
    try:
        require_aggregation(aggregation, max_length)
    except ValueError:
        raise AssertionError from None


def _allowed(case: Case) -> bool:
    aggregation, limit = case.get("aggregation", "grpo"), case.get("max_length")
    return aggregation in AGGREGATIONS and (aggregation != "dr_grpo" or (limit or 0) >= 1)


LAYOUT = Layout({"losses": "row token", "mask": "row token"}, _allowed)
REALISTIC = realistic(LAYOUT, lambda rng: in_each_way(random(rng, 3, 4)))


def _zeros_as_padding(*aggregations: str) -> Edit:
    def wrong(fn: Fn, args: Case) -> Tensor:
        counted = (args["losses"] != 0) | (args["aggregation"] not in aggregations)
        return fn(**args | {"mask": args["mask"] * counted})

    return around(wrong)


def _cut_off_when_empty(fn: Fn, args: Case) -> Tensor:
    return fn(**args) if args["mask"].any() else fn(**args).detach()


BY_WIDTH = swap(by_response=lambda s, n, m: divided(s, n).sum() / m.shape[1])

EXERCISE = Exercise(
    __file__,
    aggregate_loss,
    [
        *(EXAMPLES, GRPO, DAPO, DR_GRPO, DEFAULT, ANY_LIMIT, KIND, UNTOUCHED),
        *(HOLES, JUNK, EMPTY, REALISTIC, UNKNOWN, NO_LIMIT, GRADIENT, CLEAN),
    ],
    [
        Mistake("grpo_by_token", GRPO, swap(by_response=by_token)),
        Mistake("grpo_padded_width", GRPO, swap(by_response=lambda s, n, m: s.sum() / m.numel())),
        Mistake("grpo_no_length", GRPO, swap(by_response=lambda s, n, m: s.mean())),
        Mistake(
            "grpo_no_mean", GRPO, through(by_response=lambda step, s, n, m: step(s, n, m) * len(s))
        ),
        Mistake(
            "grpo_wrong_axis",
            GRPO,
            around(_down_the_columns),
            around(_down_the_columns) + BY_WIDTH,
        ),
        Mistake(
            "grpo_broadcast", GRPO, swap(by_response=lambda s, n, m: divided(s, n[:, None]).mean())
        ),
        Mistake(
            "empty_rows_dropped",
            EMPTY,
            swap(by_response=lambda s, n, m: divided(divided(s, n).sum(), _filled(m))),
            swap(by_constant=lambda s, limit, m: divided(s.sum(), _filled(m) * limit)),
            swap(by_response=lambda s, n, m: divided(s, n)[n > 0].mean()),
        ),
        Mistake("dapo_by_response", DAPO, swap(by_token=by_response)),
        Mistake("dapo_padded_size", DAPO, swap(by_token=lambda s, n, m: s.sum() / m.numel())),
        Mistake("constant_no_divisor", DR_GRPO, swap(by_constant=lambda s, limit, m: s.sum())),
        Mistake("dapo_no_count", DAPO, swap(by_token=lambda s, n, m: s.sum())),
        Mistake("dapo_also_by_n", DAPO, swap(by_token=lambda s, n, m: by_token(s, n, m) / len(s))),
        Mistake(
            "dapo_clamped_by_row",
            EMPTY,
            swap(by_token=lambda s, n, m: s.sum() / n.clamp(min=1).sum()),
        ),
        Mistake(
            "constant_from_batch",
            DR_GRPO,
            swap(by_constant=lambda s, limit, m: s.sum() / m.numel()),
            swap(by_constant=lambda s, limit, m: divided(s.mean(), m.bool().sum(1).max())),
        ),
        Mistake("constant_no_n", DR_GRPO, swap(by_constant=lambda s, limit, m: s.sum() / limit)),
        Mistake("constant_no_limit", DR_GRPO, swap(by_constant=lambda s, limit, m: s.mean())),
        Mistake(
            "constant_brackets", DR_GRPO, swap(by_constant=lambda s, limit, m: s.mean() * limit)
        ),
        Mistake(
            "constant_wrong_axis",
            DR_GRPO,
            swap(by_constant=lambda s, limit, m: s.sum() / (m.shape[1] * limit)),
        ),
        Mistake(
            "zeros_as_padding",
            REALISTIC,
            *(_zeros_as_padding(*names) for names in (AGGREGATIONS, ["grpo"], ["dapo"])),
        ),
        Mistake(
            "sums_carried",
            GRPO,
            swap(by_response=lambda s, n, m: divided(s.cumsum(0), n).mean()),
            swap(by_response=lambda s, n, m: divided(s.cumsum(0), n.cumsum(0)).mean()),
        ),
        Mistake(
            "one_row_only",
            GRPO,
            *(
                swap(by_response=lambda s, n, m, at=at: divided(s, n)[at] / len(s))
                for at in (0, -1)
            ),
        ),
        Mistake(
            "total_overwritten",
            DAPO,
            swap(
                by_token=lambda s, n, m: divided(s[-1], n.sum()),
                by_constant=lambda s, limit, m: s[-1] / (len(s) * limit),
            ),
            swap(by_token=lambda s, n, m: divided(s[-1], n.sum())),
            swap(by_token=lambda s, n, m: divided(s.sum(), n[-1])),
        ),
        Mistake("grpo_by_width", GRPO, BY_WIDTH),
        Mistake("negated", GRPO, after(lambda loss: -loss)),
        Mistake("other_default", DEFAULT, defaults(aggregation="dapo")),
        Mistake("unknown_accepted", UNKNOWN, *map(_falling_back, AGGREGATIONS), sole=True),
        Mistake(
            "missing_limit_accepted",
            NO_LIMIT,
            around(_width_as_limit),
            swap(require_aggregation=_unchecked_limit),
        ),
        Mistake("assertion", UNKNOWN, swap(require_aggregation=_asserting)),
        Mistake("python_float", KIND, after(lambda loss: loss.item())),
        Mistake("not_a_scalar", KIND, after(lambda loss: loss.reshape(1))),
        Mistake("detached", GRADIENT, after(lambda loss: loss.detach())),
        Mistake("empty_batch_cut_off", CLEAN, around(_cut_off_when_empty)),
        *shared.mask_mistakes(GRPO, JUNK, HOLES, EMPTY, CLEAN),
        *shared.type_mistakes(KIND),
        shared.writes_into("losses", UNTOUCHED),
    ],
    layout=LAYOUT,
)
