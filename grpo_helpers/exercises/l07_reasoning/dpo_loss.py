from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Rng,
    after,
    around,
    before,
    changed_inputs,
    defaults,
    fixing,
    gradient,
    gradient_reaches,
    kind,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import converted, everywhere, tensor
from grpo_helpers.reference.dpo import dpo_loss

POLICY = ("chosen_logp", "rejected_logp")
REFERENCE = ("ref_chosen_logp", "ref_rejected_logp")


def case(*scores: Any, **options: float) -> Case:
    return {**dict(zip(POLICY + REFERENCE, map(tensor, scores), strict=True)), **options}


def one_pair(rng: Rng) -> Iterator[Case]:
    yield case([-1], [-4], [-2], [-3], beta=1.0)
    yield case([-3], [-1], [-2], [-4], beta=1.0)
    yield case([-7], [-1], [-1], [-1], beta=1.0)
    yield case(*-rng.uniform(0.2, 3, (4, 1)), beta=1.0)


def several_pairs(rng: Rng) -> Iterator[Case]:
    yield case([-1, -3], [-2, -1], [-2, -1], [-2, -1], beta=1.0)
    yield case(*-rng.uniform(0.2, 4, (4, 5)), beta=1.0)


def given_beta(rng: Rng) -> Iterator[Case]:
    yield case([-1], [-4], [-2], [-3], beta=0.5)
    yield case(*-rng.uniform(0.2, 4, (4, 3)), beta=rng.uniform(1.5, 2.5))


def no_beta(rng: Rng) -> Iterator[Case]:
    yield case([-1], [-11], [-5], [-5])
    yield case(*-rng.uniform(1, 20, (4, 3)))


def large_margins(rng: Rng) -> Iterator[Case]:
    yield converted(case([-1001], [-1], [-1], [-1], beta=1.0), torch.float32)
    yield converted(case([-1], [-1001], [-1], [-1], beta=1.0), torch.float32)
    yield converted(case([-97], [-1], [-1], [-1], beta=1.0), torch.float32)
    yield converted(case([-1, -201], [-1, -202], [-201, -1], [-202, -1], beta=1.0), torch.float32)
    far = -rng.uniform(800, 1200, 2)
    yield case([far[0], -2, -1], [-3, far[1], -2], [-4, -1, -3], [-2, -5, -1], beta=1.0)


def first_update(rng: Rng) -> Iterator[Case]:
    yield case([-1], [-3], [-1], [-3], beta=1.0)
    yield from several_pairs(rng)


def any_type(rng: Rng) -> Iterator[Case]:
    yield from everywhere(case([-1, -3], [-2, -1], [-2, -1], [-2, -1]))
    yield case([-1], [-2], [-2], [-2])


def value_and_gradient(fn: Fn, args: Case) -> object:
    loss = fn(**args)
    gradients = cast(dict[str, Tensor], gradient(*POLICY)(fn, args))
    return {"loss": loss, **gradients}


EXAMPLE = worked((case([-1, -2], [-3, -2], [-2, -2], [-2, -2], beta=0.5), 0.50320443))
ONE = Check("is -log sigmoid of the margin between the two log-ratios", one_pair)
SEVERAL = Check("averages over the pairs", several_pairs)
BETA = Check("multiplies the margin by beta", given_beta, positional=True)
DEFAULT = Check("takes beta to be 0.1 unless told", no_beta)
KIND = Check("returns a scalar Tensor with the dtype and device of its inputs", any_type, kind)
UNTOUCHED = Check("leaves its inputs unchanged", several_pairs, changed_inputs)
LEARNS = Check("has the gradient of the formula", first_update, gradient(*POLICY), "gradients")
FROZEN = Check(
    "sends no gradient to the reference", one_pair, gradient_reaches(*REFERENCE), "gradients"
)
LARGE = Check(
    "stays accurate, gradient too, for margins near ±1000",
    large_margins,
    value_and_gradient,
    "edges",
)


def _subtracting_in_place(fn: Fn, args: Case) -> Tensor:
    loss = fn(**args)
    args["chosen_logp"].detach().sub_(args["ref_chosen_logp"].detach())
    return loss


def _separately(chosen: Tensor, rejected: Tensor, *ref: Tensor) -> Tensor:
    return torch.stack([chosen - ref[0], ref[1] - rejected])


def _by_hand(margins: Tensor, beta: float) -> Tensor:
    x = beta * margins
    return (-x).clamp(min=0) + (-x.abs()).exp().log1p()


LAYOUT = Layout(
    dict.fromkeys(POLICY + REFERENCE, "pair"),
    lambda c: all(c[name].max() <= 0 for name in POLICY + REFERENCE) and c.get("beta", 1) > 0,
)
REALISTIC = realistic(LAYOUT, lambda rng: [case(*-rng.uniform(0.2, 4, (4, 4)), beta=1.0)])

EXERCISE = Exercise(
    __file__,
    dpo_loss,
    [EXAMPLE, ONE, SEVERAL, BETA, DEFAULT, KIND, UNTOUCHED, LEARNS, FROZEN, LARGE, REALISTIC],
    [
        Mistake("negated", ONE, after(lambda loss: -loss)),
        Mistake("preference_reversed", ONE, through(margin=lambda step, *scores: -step(*scores))),
        Mistake("minus_inside", ONE, swap(pair_losses=lambda m, beta: logsigmoid(-beta * m))),
        Mistake("no_reference", ONE, swap(log_ratio=lambda logp, ref: logp)),
        Mistake(
            "reference_added",
            ONE,
            swap(log_ratio=lambda logp, ref: logp + ref),
        ),
        Mistake(
            "missing_brackets",
            ONE,
            swap(margin=lambda c, r, ref_c, ref_r: c - ref_c - r - ref_r),
            swap(margin=lambda c, r, ref_c, ref_r: c - r - ref_c - ref_r),
        ),
        Mistake("logs_divided", ONE, swap(log_ratio=lambda logp, ref: logp / ref)),
        Mistake("ratio_not_log", ONE, swap(log_ratio=lambda logp, ref: (logp - ref).exp())),
        Mistake(
            "no_log",
            ONE,
            swap(pair_losses=lambda m, beta: -torch.sigmoid(beta * m)),
            swap(pair_losses=lambda m, beta: torch.sigmoid(-beta * m)),
        ),
        Mistake("no_sigmoid", ONE, swap(pair_losses=lambda m, beta: -beta * m)),
        Mistake(
            "two_sigmoids",
            ONE,
            swap(margin=_separately, over_pairs=lambda losses: losses.sum(0).mean()),
            swap(
                margin=_separately,
                pair_losses=lambda m, beta: softplus(-beta * m[0]) - softplus(beta * m[1]),
            ),
        ),
        Mistake("summed", SEVERAL, swap(over_pairs=lambda losses: losses.sum())),
        Mistake("mean_first", SEVERAL, through(margin=lambda step, *scores: step(*scores).mean())),
        Mistake("not_reduced", KIND, swap(over_pairs=lambda losses: losses)),
        Mistake("beta_ignored", BETA, fixing(beta=1.0), fixing(beta=0.1)),
        Mistake(
            "beta_outside", BETA, through(pair_losses=lambda step, m, beta: beta * step(m, 1.0))
        ),
        Mistake(
            "beta_on_one_side",
            BETA,
            swap(margin=_separately, pair_losses=lambda m, beta: softplus(-beta * m[0] - m[1])),
            swap(
                margin=lambda c, r, ref_c, ref_r: torch.stack([c - r, ref_r - ref_c]),
                pair_losses=lambda m, beta: softplus(-beta * m[0] - m[1]),
            ),
        ),
        Mistake(
            "log_ratios_added", ONE, swap(margin=lambda c, r, ref_c, ref_r: c - ref_c + r - ref_r)
        ),
        Mistake(
            "term_missing",
            ONE,
            swap(margin=lambda c, r, ref_c, ref_r: c - ref_c),
            swap(margin=lambda c, r, ref_c, ref_r: c - r - ref_c),
        ),
        Mistake(
            "difference_reversed",
            ONE,
            swap(margin=lambda c, r, ref_c, ref_r: (r - c) - (ref_c - ref_r)),
        ),
        Mistake("beta_divides", BETA, before(beta=lambda beta: 1 / beta)),
        Mistake("beta_default", DEFAULT, defaults(beta=0.04), defaults(beta=1.0), sole=True),
        Mistake("no_gradient", LEARNS, after(Tensor.detach)),
        Mistake("python_float", KIND, after(Tensor.item)),
        Mistake("one_side_detached", LEARNS, *(before(**{n: Tensor.detach}) for n in POLICY)),
        Mistake("kink_at_zero", LEARNS, swap(pair_losses=_by_hand), sole=True),
        Mistake("reference_learns", FROZEN, swap(constants=lambda *scores: scores), sole=True),
        Mistake(
            "log_of_sigmoid",
            LARGE,
            swap(pair_losses=lambda m, beta: -torch.sigmoid(beta * m).log()),
            swap(pair_losses=lambda m, beta: torch.exp(-beta * m).log1p()),
            swap(pair_losses=lambda m, beta: -(torch.sigmoid(beta * m) + 1e-8).log()),
            sole=True,
        ),
        Mistake("dtype_changed", KIND, after(Tensor.float), after(Tensor.double)),
        Mistake("in_place", UNTOUCHED, around(_subtracting_in_place)),
    ],
    layout=LAYOUT,
)
