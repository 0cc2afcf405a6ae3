from collections.abc import Callable, Iterator, Mapping
from typing import Any

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Fn,
    Mistake,
    Remark,
    Rng,
    Unusable,
    after,
    around,
    defaults,
    describe,
    fixing,
    raises,
    swap,
    worked,
)
from grpo_helpers.reference.trl_settings import METHODS, trl_config

TRL_DEFAULTS = {
    "num_generations": 8,
    "epsilon": 0.2,
    "epsilon_high": None,
    "beta": 0.0,
    "use_bias_correction_kl": True,
    "loss_type": "dapo",
    "scale_rewards": "group",
}
"""Those of TRL 1.20. A test holds them against the installed `GRPOConfig`."""


def keywords(fn: Fn, case: Case) -> Mapping[str, Any]:
    found = fn(**case)
    if not isinstance(found, Mapping):
        raise Unusable(f"{describe(found)}, not a dict of keywords")
    return found


def acting(*names: str) -> Callable[[Fn, Case], object]:
    """What TRL would make of some keywords, so that every way of saying the same passes."""

    def observe(fn: Fn, case: Case) -> object:
        config = {**TRL_DEFAULTS, **keywords(fn, case)}
        if config["epsilon_high"] is None:
            config["epsilon_high"] = config["epsilon"]
        if isinstance(config["scale_rewards"], bool):
            config["scale_rewards"] = "group" if config["scale_rewards"] else "none"
        corrected = config["use_bias_correction_kl"] and config["beta"] and case["method"] == "grpo"
        config["use_bias_correction_kl"] = Remark(bool(corrected))
        return {name: config[name] for name in names}

    return observe


def strangers(fn: Fn, case: Case) -> object:
    unknown = sorted(map(str, keywords(fn, case).keys() - TRL_DEFAULTS.keys()))
    return Remark("has other keys" if unknown else "has only keys of the table")


def after_another_call(fn: Fn, case: Case) -> object:
    first = keywords(fn, case)
    before = dict(first)
    fn(method="dr_grpo", group_size=2)
    return Remark(f"a later call {'keeps' if first == before else 'changes'} the first one's dict")


def by_default(rng: Rng) -> Iterator[Case]:
    for method in METHODS:
        yield {"method": method}


def given(rng: Rng) -> Iterator[Case]:
    for method in METHODS:
        yield {"method": method, "group_size": 4, "clip_eps": 0.1, "clip_high": 0.3, "beta": 0.5}
    yield {"method": "dapo", "group_size": 4, "clip_eps": 0.3, "clip_high": 0.1, "beta": 0.5}
    yield {"method": "dapo", "group_size": 4, "clip_eps": 0.3, "clip_high": 0.0, "beta": 0.5}
    yield {"method": "grpo", "group_size": 4, "clip_eps": 0.3, "clip_high": 0.1, "beta": 0.5}
    yield {"method": "grpo", "group_size": 4, "clip_eps": 0.0, "clip_high": 0.3, "beta": 0.0}
    for method in METHODS:
        low, high, beta = rng.uniform([0.05, 0.3, 0.001], [0.15, 0.4, 0.03]).round(4).tolist()
        size = int(rng.integers(9, 65))
        yield {
            "method": method,
            "group_size": size,
            "clip_eps": low,
            "clip_high": high,
            "beta": beta,
        }


def unknown_methods(rng: Rng) -> Iterator[Case]:
    yield from ({"method": method} for method in ("ppo", "bnpo", "dr", "", "grpo_plus", "my_grpo"))


EXAMPLE = worked(
    ({"method": "dapo", "group_size": 16}, {"num_generations": 16, "epsilon": 0.2}),
    observe=acting("num_generations", "epsilon"),
)
GROUP = Check("samples group_size responses", given, acting("num_generations"), positional=True)
AVERAGE = Check("averages the loss as the method does", by_default, acting("loss_type"))
SCALE = Check("scales the advantages as the method does", by_default, acting("scale_rewards"))
CLIP = Check("clips as the method does", given, acting("epsilon", "epsilon_high"), positional=True)
BETA = Check("has a KL penalty for GRPO alone", given, acting("beta"), positional=True)
K3 = Check("makes that penalty plain k3", by_default, acting("use_bias_correction_kl"))
DEFAULTS = Check(
    "has the signature's defaults",
    by_default,
    acting("num_generations", "epsilon", "epsilon_high", "beta"),
)
KEYS = Check("uses only TRL's names", by_default, strangers)
OWN = Check("gives each call a dict of its own", lambda _: [{"method": "grpo"}], after_another_call)
UNKNOWN = Check("raises ValueError for another method", unknown_methods, raises(ValueError))


def _without(name: str) -> Edit:
    return after(lambda config: {key: value for key, value in config.items() if key != name})


_SHARED: dict[str, Any] = {}


def _in_one_dict(config: dict[str, Any]) -> dict[str, Any]:
    _SHARED.clear()
    _SHARED.update(config)
    return _SHARED


def _setting(name: str, value: Callable[[Case], object], *methods: str) -> Edit:
    def wrong(fn: Fn, args: Case) -> object:
        return fn(**args) | ({name: value(args)} if args["method"] in (methods or METHODS) else {})

    return around(wrong)


EXERCISE = Exercise(
    __file__,
    trl_config,
    [EXAMPLE, GROUP, AVERAGE, SCALE, CLIP, BETA, K3, DEFAULTS, KEYS, OWN, UNKNOWN],
    [
        Mistake(
            "default_loss_type",
            AVERAGE,
            _without("loss_type"),
            _setting("loss_type", lambda _: "dapo", "grpo"),
        ),
        Mistake("always_grpo_loss", AVERAGE, _setting("loss_type", lambda _: "grpo")),
        Mistake("bnpo_for_dapo", AVERAGE, _setting("loss_type", lambda _: "bnpo", "dapo")),
        Mistake("dr_grpo_scaled", SCALE, _without("scale_rewards")),
        Mistake("none_for_a_word", SCALE, _setting("scale_rewards", lambda _: None, "dr_grpo")),
        Mistake("dapo_unscaled", SCALE, _setting("scale_rewards", lambda _: "none", "dapo")),
        Mistake(
            "batch_scaling", SCALE, _setting("scale_rewards", lambda _: "batch", "grpo", "dapo")
        ),
        Mistake("no_clip_higher", CLIP, _without("epsilon_high")),
        Mistake("clip_higher_everywhere", CLIP, _setting("epsilon_high", lambda a: a["clip_high"])),
        Mistake(
            "bound_for_range", CLIP, _setting("epsilon_high", lambda a: 1 + a["clip_high"], "dapo")
        ),
        Mistake(
            "clip_fixed",
            CLIP,
            fixing(clip_eps=0.2),
            fixing(clip_high=0.28),
            fixing(clip_eps=0.2, clip_high=0.28),
        ),
        Mistake("default_beta", BETA, _without("beta")),
        Mistake(
            "beta_everywhere",
            BETA,
            _setting("beta", lambda a: a["beta"]),
            _setting("beta", lambda a: a["beta"], "dr_grpo"),
            _setting("beta", lambda a: a["beta"], "dapo"),
        ),
        Mistake("beta_fixed", BETA, fixing(beta=0.04)),
        Mistake("bias_correction", K3, _without("use_bias_correction_kl")),
        Mistake("group_size_ignored", GROUP, _without("num_generations")),
        Mistake("other_defaults", DEFAULTS, defaults(beta=0.0), defaults(clip_high=0.2)),
        Mistake("our_names", KEYS, after(lambda config: config | {"clip_eps": 0.2})),
        Mistake("one_dict", OWN, after(_in_one_dict)),
        Mistake("no_validation", UNKNOWN, swap(require_method=lambda _: None), sole=True),
    ],
    imports="",
)
