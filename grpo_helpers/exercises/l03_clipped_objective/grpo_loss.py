from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Edit,
    Exercise,
    Fn,
    Mistake,
    after,
    around,
    swap,
    through,
)
from grpo_helpers.exercises.l03_clipped_objective import formula
from grpo_helpers.exercises.l03_clipped_objective import loss_checks as c
from grpo_helpers.exercises.l03_clipped_objective.clipped_surrogate import straight_through
from grpo_helpers.exercises.l03_clipped_objective.formula import UNMASKED, k3, valid
from grpo_helpers.reference.loss import (
    clipped_surrogate,
    grpo_loss,
    masked_logprobs,
    response_mean,
    token_mean,
    token_statistics,
)


def _loss(change: Fn) -> Edit:
    return after(lambda result: (change(result[0]), result[1]))


def _stats(change: Fn) -> Edit:
    return after(lambda result: (result[0], change(result[1])))


def _stat(key: str, value: Fn) -> Edit:
    """One statistic is `value(ratio, args)` instead."""

    def wrong(fn: Fn, args: Case) -> Any:
        (loss, stats), ratio = fn(**args), (args["logp"] - args["old_logp"]).detach().exp()
        return loss, stats | {key: value(ratio, args).detach()}

    return around(wrong)


def _per_token(key: str, values: Fn) -> Edit:
    return _stat(key, lambda ratio, a: token_mean(values(ratio, a).to(ratio.dtype), a["mask"]))


def _attached(*which: int) -> Edit:
    def constants(*inputs: Tensor) -> list[Tensor]:
        return [x if index in which else x.detach() for index, x in enumerate(inputs)]

    return swap(constants=constants)


def _without_empty_rows(terms: Tensor, mask: Tensor) -> Tensor:
    return response_mean(terms, mask) * len(mask) / mask.bool().any(1).sum().clamp(min=1)


def _active(ratio: Tensor, args: Case) -> Tensor:
    advantages, c = args["advantages"][:, None], args["clip_eps"]
    return ((ratio > 1 + c) & (advantages > 0)) | ((ratio < 1 - c) & (advantages < 0))


def _stats_attached(ratio: Tensor, kl: Tensor, mask: Tensor, clip_eps: float) -> dict[str, Tensor]:
    return token_statistics(ratio, kl, mask, clip_eps) | {"kl_mean": token_mean(kl, mask)}


def _scores_times_mask(*inputs: Tensor) -> list[Tensor]:
    return [scores * inputs[-1] for scores in inputs[:-1]]


def _nan_replaced(*inputs: Tensor) -> list[Tensor]:
    return [scores.nan_to_num() for scores in inputs[:-1]]


def _cleaned_and_multiplied(*inputs: Tensor) -> list[Tensor]:
    return [scores.nan_to_num(0, 0, 0) * inputs[-1] for scores in inputs[:-1]]


def _guarded_by_where(terms: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask.sum(1) > 0, (terms * mask).sum(1) / mask.sum(1), 0).mean()


def _cut_off_when_empty(fn: Fn, args: Case) -> Any:
    loss, stats = fn(**args)
    return loss if args["mask"].any() else loss.detach(), stats


def _stats_of_clipped(ratio: Tensor, kl: Tensor, mask: Tensor, eps: float) -> dict[str, Tensor]:
    return token_statistics(ratio.clamp(1 - eps, 1 + eps), kl, mask, eps)


def _cispo(weight: Fn) -> Edit:
    """`logp` is handed from one step to the next on the ratio's Tensor."""

    def ratio(logp: Tensor, old: Tensor, ref: Tensor) -> Tensor:
        found = (logp - old).exp()
        vars(found)["logp"] = logp
        return found

    return swap(
        probability_ratio=ratio,
        clipped_surrogate=lambda r, a, c: weight(r, c).detach() * a * vars(r)["logp"],
    )


VALUES = [
    Mistake("not_negated", c.CLAUSES.penalty, _loss(lambda loss: -loss)),
    Mistake(
        "ratio_always_one",
        c.CLAUSES.ratio,
        swap(probability_ratio=lambda logp, old, ref: (logp - logp.detach()).exp()),
    ),
    Mistake(
        "plain_policy_gradient",
        c.CLAUSES.ratio,
        swap(probability_ratio=lambda logp, old, ref: logp, clipped=lambda logp, eps: logp),
    ),
    Mistake(
        "multiplied_by_mask",
        c.PADDING,
        formula.multiplied_by_mask(),
        formula.multiplied_by_mask() + swap(masked_logprobs=_scores_times_mask),
        formula.multiplied_by_mask() + swap(masked_logprobs=_nan_replaced),
    ),
    Mistake(
        "empty_row_nan",
        c.EMPTY,
        swap(response_mean=lambda t, mask: (valid(t, mask).sum(1) / mask.bool().sum(1)).mean()),
        swap(response_mean=lambda t, mask: ((t * mask).sum(1) / mask.bool().sum(1)).mean())
        + swap(masked_logprobs=_cleaned_and_multiplied),
    ),
    Mistake(
        "cispo",
        c.CLAUSES.clip,
        _cispo(lambda ratio, c: ratio.clamp(1 - c, 1 + c)),
        _cispo(lambda ratio, c: ratio.clamp(max=1 + c)),
    ),
    Mistake(
        "surrogate_not_negated",
        c.CLAUSES.penalty,
        swap(penalised=lambda s, kl, beta: -s - beta * kl),
    ),
    Mistake(
        "stops_at_empty_row",
        c.EMPTY,
        through(response_mean=lambda step, t, m: step(t, m * m.bool().any(1, True).cumprod(0))),
    ),
    Mistake("empty_row_dropped", c.EMPTY, swap(response_mean=_without_empty_rows)),
]
GRADIENTS = [
    Mistake("empty_batch_cut_off", c.EMPTY_SLOPES, around(_cut_off_when_empty)),
    Mistake(
        "empty_row_gradient",
        c.EMPTY_SLOPES,
        swap(response_mean=_guarded_by_where, masked_logprobs=_cleaned_and_multiplied),
    ),
    Mistake("masked_too_late", c.PADDING_SLOPES, UNMASKED, sole=True),
    Mistake("nothing_detached", c.CONSTANTS, _attached(0, 1, 2)),
    Mistake("old_attached", c.CONSTANTS, _attached(0)),
    Mistake("ref_attached", c.CONSTANTS, _attached(1)),
    Mistake("advantages_attached", c.CONSTANTS, _attached(2)),
    Mistake("two_attached", c.CONSTANTS, *(_attached(*two) for two in combinations(range(3), 2))),
    Mistake("loss_detached", c.SLOPES, _loss(Tensor.detach)),
    Mistake(
        "ratio_detached",
        c.SLOPES,
        swap(probability_ratio=lambda p, old, _: (p - old).exp().detach()),
    ),
    Mistake("kl_detached", c.SLOPES, swap(kl_term=lambda logp, old, ref: k3(ref - logp).detach())),
    Mistake("gradient_through_clip", c.SLOPES, swap(clipped=straight_through)),
]
STATISTICS = [
    Mistake(
        "kl_mean_skipped",
        c.STATS,
        _per_token("kl_mean", lambda _, a: (a["beta"] != 0) * k3(a["ref_logp"] - a["logp"])),
    ),
    Mistake("stats_by_response", c.STATS, swap(token_mean=response_mean)),
    Mistake(
        "stats_with_padding",
        c.STATS,
        swap(token_mean=lambda values, mask: values.mean()),
        swap(token_mean=lambda values, mask: valid(values, mask).mean()),
        _stat("ratio_mean", lambda ratio, a: torch.where(a["mask"] != 0, ratio, 1).mean()),
        _stat("ratio_mean", lambda ratio, a: ratio.mean()),
        _stat("kl_mean", lambda _, a: valid(k3(a["ref_logp"] - a["logp"]), a["mask"]).mean()),
        _stat(
            "clipfrac",
            lambda r, a: valid((r - 1).abs(), a["mask"]).gt(a["clip_eps"]).double().mean(),
        ),
    ),
    Mistake("clipfrac_active_side", c.STATS, _per_token("clipfrac", _active)),
    Mistake(
        "clipfrac_one_side",
        c.STATS,
        swap(outside_range=lambda ratio, eps: ratio > 1 + eps),
        swap(outside_range=lambda ratio, eps: ratio < 1 - eps),
    ),
    Mistake("clipfrac_inside", c.STATS, swap(outside_range=lambda r, eps: (r - 1).abs() <= eps)),
    Mistake("clipfrac_fixed_range", c.STATS, swap(outside_range=lambda r, _: (r - 1).abs() > 0.2)),
    Mistake(
        "ratio_mean_clipped",
        c.STATS,
        swap(token_statistics=_stats_of_clipped),
        _per_token("ratio_mean", lambda r, a: r.clamp(1 - a["clip_eps"], 1 + a["clip_eps"])),
    ),
    Mistake(
        "kl_mean_weighted",
        c.STATS,
        _per_token("kl_mean", lambda _, a: a["beta"] * k3(a["ref_logp"] - a["logp"])),
    ),
    Mistake("kl_mean_k1", c.STATS, _per_token("kl_mean", lambda _, a: a["logp"] - a["ref_logp"])),
    Mistake(
        "stats_nan",
        c.PADDING_STATS,
        swap(token_mean=lambda values, mask: valid(values, mask).sum() / mask.bool().sum()),
        sole=True,
    ),
    Mistake("stats_attached", c.STATS_KIND, swap(token_statistics=_stats_attached)),
    Mistake("stats_as_floats", c.STATS_KIND, _stats(lambda s: {k: v.item() for k, v in s.items()})),
    Mistake(
        "stats_keys",
        c.STATS_KEYS,
        _stats(lambda s: s | {"loss": s["kl_mean"]}),
        _stats(lambda s: {k.replace("kl_mean", "kl"): v for k, v in s.items()}),
        _stats(lambda s: {k.replace("clipfrac", "clip_frac"): v for k, v in s.items()}),
        sole=True,
    ),
]
RESULTS = [
    Mistake("loss_alone", c.PACKING, after(lambda result: result[0])),
    Mistake("packed_wrongly", c.PACKING, after(list), after(lambda result: result[::-1])),
    Mistake("loss_as_float", c.KIND, _loss(Tensor.item)),
    Mistake(
        "loss_not_scalar",
        c.KIND,
        _loss(lambda loss: loss.reshape(1)),
        swap(response_mean=lambda terms, mask: valid(terms, mask).sum(1) / formula.lengths(mask)),
    ),
    Mistake("dtype_changed", c.KIND, _loss(Tensor.float), _loss(Tensor.double)),
    Mistake("in_place", c.UNTOUCHED, formula.overwrites("old_logp"), sole=True),
]

EXERCISE = Exercise(
    __file__,
    grpo_loss,
    c.CHECKS,
    [*formula.formula_mistakes(c.CLAUSES), *VALUES, *GRADIENTS, *STATISTICS, *RESULTS],
    imports="import torch\n\nfrom grpo_helpers import masked_logprobs, token_statistics",
    offered=[masked_logprobs, token_statistics],
    builds_on=[clipped_surrogate],
    layout=c.LAYOUT,
    search_budget=450,
)
