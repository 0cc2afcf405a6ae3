"""A loss written as people write one, with a switch for each convention and for each bug."""

import torch

BUGS = {
    "sign": "sign_reversed",
    "negated_advantages": "sign_reversed",
    "inverted": "ratio_inverted",
    "ratio_to_reference": "ratio_against_reference",
    "maximum": "clip_wrong_side",
    "maximum_if_negative": "clip_wrong_side",
    "no_minimum": "clip_without_minimum",
    "undetached": "weight_not_detached",
    "detached_ratio": "no_policy_gradient",
    "no_mask": "mask_ignored",
    "unmasked_kl": "mask_ignored",
    "k1": "k1_in_loss",
    "flipped": "k3_flipped",
    "kl_sign": "kl_sign_reversed",
    "kl_to_old": "kl_against_old",
    "detached_kl": "kl_no_gradient",
}
KL_BUGS = ("unmasked_kl", "k1", "flipped", "kl_sign", "kl_to_old", "detached_kl")


def applies(bug, options):
    """Whether the bug changes this loss. One in the KL term is planted with a KL term."""
    surrogate, has_ratio = options.get("surrogate", "clip"), options.get("ratio") != "none"
    if bug in ("maximum", "maximum_if_negative", "no_minimum"):
        return surrogate == "clip"
    if bug == "undetached":
        return surrogate == "cispo"
    if bug == "detached_ratio":
        return surrogate != "cispo" and has_ratio
    return has_ratio or bug not in ("inverted", "ratio_to_reference")


def make_loss(
    aggregation="response_mean",
    constant=None,
    ratio="token",
    surrogate="clip",
    clip_low=0.2,
    clip_high=0.2,
    dual_clip=None,
    kl="k3",
    beta=0.04,
    bugs=(),
):
    def average(terms, mask):
        sums = (terms * mask).sum(1)
        if aggregation == "token_mean":
            return sums.sum() / mask.sum()
        return (sums / (constant or mask.sum(1))).mean()

    def policy_terms(logp, old_logp, adv, mask):
        if ratio == "none":
            return adv * logp
        log_ratio = old_logp - logp if "inverted" in bugs else logp - old_logp
        if ratio != "token":
            divisor = mask.sum(1, keepdim=True) if ratio == "sequence_mean" else 1
            log_ratio = (log_ratio * mask).sum(1, keepdim=True) / divisor
        rho = log_ratio.exp().detach() if "detached_ratio" in bugs else log_ratio.exp()
        if surrogate == "plain":
            return rho * adv
        if surrogate == "sapo":
            tau = torch.where(adv > 0, 1.0, 1.05)
            return 4 / tau * torch.sigmoid(tau * (rho - 1)) * adv
        clipped = rho.clamp(None if clip_low is None else 1 - clip_low, 1 + clip_high)
        if surrogate == "cispo":
            return (clipped if "undetached" in bugs else clipped.detach()) * adv * logp
        low, high = torch.minimum(rho * adv, clipped * adv), torch.maximum(rho * adv, clipped * adv)
        terms = high if "maximum" in bugs else clipped * adv if "no_minimum" in bugs else low
        if "maximum_if_negative" in bugs:
            terms = torch.where(adv >= 0, low, high)
        if dual_clip:
            terms = torch.where(adv < 0, torch.maximum(terms, dual_clip * adv), terms)
        return terms

    def penalty(logp, old_logp, ref_logp):
        d = (old_logp if "kl_to_old" in bugs else ref_logp) - logp
        d = -d if "flipped" in bugs else d.detach() if "detached_kl" in bugs else d
        if "k1" in bugs:
            return -d
        if kl == "k2":
            return d**2 / 2
        return (d.exp() - d - 1) * ((logp - old_logp).exp() if kl == "k3_ratio" else 1)

    def loss(logp, old_logp, ref_logp, advantages, mask):
        mask = torch.ones_like(mask) if "no_mask" in bugs else mask
        adv = advantages[:, None] * (-1 if "negated_advantages" in bugs else 1)
        sampler = ref_logp if "ratio_to_reference" in bugs else old_logp
        total = -average(policy_terms(logp, sampler, adv, mask), mask)
        if kl != "none":
            counted = torch.ones_like(mask) if "unmasked_kl" in bugs else mask
            weight = -beta if "kl_sign" in bugs else beta
            total = total + weight * average(penalty(logp, old_logp, ref_logp), counted)
        return -total if "sign" in bugs else total

    return loss


NO_KL = {"kl": "none", "beta": 0.0}
NO_CLIP = {"clip_low": None, "clip_high": None}
METHODS = {
    "GRPO": {},
    "Dr. GRPO": {"aggregation": "constant", "constant": 4096, **NO_KL},
    "DAPO": {"aggregation": "token_mean", "clip_high": 0.28, **NO_KL},
    "GSPO": {"ratio": "sequence_mean", "clip_low": 3e-4, "clip_high": 4e-4, **NO_KL},
    "CISPO": {"aggregation": "token_mean", "surrogate": "cispo", "clip_low": None, **NO_KL},
    "SAPO": {"surrogate": "sapo", **NO_CLIP, **NO_KL},
    "REINFORCE": {"aggregation": "constant", "constant": 1, "ratio": "none", "surrogate": "plain"}
    | NO_CLIP
    | NO_KL,
}


def ids(findings):
    return [finding.id for finding in findings]
