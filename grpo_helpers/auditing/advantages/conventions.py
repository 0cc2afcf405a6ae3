"""A rebuilt estimator as the keys of `Audit.conventions`, in words, and in others' terms."""

from typing import Any

from grpo_helpers.auditing import report
from grpo_helpers.auditing.advantages.estimator import Estimator
from grpo_helpers.findings import Row, short

KEYS = ("baseline", "std", "std_over", "eps", "eps_position", "tied_groups")
METHODS: dict[str, dict[str, Any]] = {
    "GRPO": {"baseline": "group_mean", "std_over": "group"},
    "Dr. GRPO": {"baseline": "group_mean", "std_over": None},
    "RLOO": {"baseline": "leave_one_out", "std_over": None},
    "REINFORCE++ with a baseline": {"baseline": "group_mean", "std_over": "centred_batch"},
    "REINFORCE++": {"baseline": "batch_mean", "std_over": "batch"},
    "REINFORCE": {"baseline": "none", "std_over": None},
}
_OVER = {
    "group": "each group",
    "batch": "the whole batch's rewards",
    "centred_batch": "the whole batch, after centring",
    "others": "the rest of each group",
}
_TIES = {
    "zero": "advantages of 0",
    "nonzero": "advantages that are not 0",
    "nan": "NaN",
    "raises": "an exception",
}


def of(estimator: Estimator) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(KEYS)
    found["baseline"] = estimator.baseline.replace("lower_median", "group_median")
    found["std"] = estimator.std
    if estimator.std != "none":
        found["std_over"] = estimator.std_over
        found |= {"eps": estimator.eps, "eps_position": estimator.eps_position}
        if estimator.cutoff:
            found |= {"cutoff": estimator.cutoff, "under_cutoff": estimator.under_cutoff}
    return found | ({"groups": "interleaved"} if estimator.groups == "interleaved" else {})


def in_words(found: dict[str, Any]) -> list[Row]:
    rows = [("baseline", f"`{found['baseline']}`" if found["baseline"] else "not rebuilt")]
    if found["std"] == "none":
        rows.append(("std", "`none`: nothing is divided"))
    elif found["std"]:
        rows.append(("std", f"`{found['std']}`, of {_OVER[found['std_over']]}"))
        eps = f"{short(found['eps'])}, `{found['eps_position']}`" if found["eps"] else "`none`"
        if "cutoff" in found:
            eps += (
                f"; under a std of {short(found['cutoff'])} the result is {found['under_cutoff']}"
            )
        rows.append(("epsilon", eps))
    return [*rows, ("tied groups", _TIES[found["tied_groups"]])]


def nearest_method(found: dict[str, Any]) -> tuple[str, list[str]]:
    return report.nearest(found, METHODS, {"baseline": 2})


def trl_config(found: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The keywords, and what they leave out."""
    over = found["std_over"]
    scale = {None: "none", "others": "group", "centred_batch": "batch"}.get(over, over)
    is_trls_eps = (found["eps"], found["eps_position"]) == (1e-4, "added_to_std")
    gaps = {
        f"the baseline `{found['baseline']}`": found["baseline"] != "group_mean",
        "the population std": found["std"] == "population",
        f"a std of {_OVER.get(over)}": over in ("others", "centred_batch"),
        "epsilon, which there is 1e-4 added to the std": over and not is_trls_eps,
        "a cutoff": "cutoff" in found,
    }
    return {"scale_rewards": scale}, [gap for gap, applies in gaps.items() if applies]
