"""What a run optimises, and the published variants. Loads no torch, so that `--help` is quick.

A new variant is a line of `VARIANTS`. One that treats the ratio in a new way also brings a
`surrogate` function. A new axis is a field of `Objective` and a keyword of `variant_loss`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

VARIANTS: dict[str, dict[str, Any]] = {
    "grpo": {},
    "dr_grpo": {"aggregation": "dr_grpo", "scale_std": False, "beta": 0.0},
    "dapo": {
        "aggregation": "dapo",
        "clip_high": 0.28,
        "resample": 3,
        "overlong": 0.2,
        "beta": 0.0,
    },
    "gspo": {"sequence_level": True, "clip_eps": 3e-4, "clip_high": 4e-4, "beta": 0.0},
}
"""The fields of `Objective` that each paper changes."""


@dataclass(frozen=True)
class Objective:
    """From rewards to a loss. The defaults are GRPO's."""

    beta: float = 0.04
    clip_eps: float = 0.2
    scale_std: bool = True
    aggregation: str = "grpo"
    clip_high: float | None = None
    """The clip range above 1, where it differs from `clip_eps`."""
    sequence_level: bool = False
    """One ratio for each response instead of one for each token."""
    resample: int = 0
    """How many times a step may replace its groups that have no signal."""
    overlong: float = 0.0
    """The share of the length limit over which the overlong penalty falls to -1."""
    _: KW_ONLY
    kl_correction: bool = False
    """Multiply k3 by the token's ratio."""
    surrogate: Callable[..., Any] | None = None
    """(ratio, advantages, clip_low, clip_high) -> each token's term. None is PPO's clip."""

    def __post_init__(self) -> None:
        from grpo_helpers.reference.variants import require_aggregation

        require_aggregation(self.aggregation, max_length=1)
        self.require_whole(resample=0)
        for name in ("beta", "clip_eps", "clip_high"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value!r}")
        if not 0 <= self.overlong <= 1:
            raise ValueError(f"overlong must be a share from 0 to 1, not {self.overlong!r}")

    def require_whole(self, **least: int) -> None:
        for name, bound in least.items():
            value = getattr(self, name)
            if not isinstance(value, int) or value < bound:
                raise ValueError(f"{name} must be a whole number from {bound} up, not {value!r}")

    def loss_options(self, max_length: int) -> dict[str, Any]:
        """The keywords of `variant_loss`. Plain GRPO gets only the two that `grpo_loss` takes."""
        options: dict[str, Any] = {"clip_eps": self.clip_eps, "beta": self.beta}
        if self.aggregation != "grpo":
            options.update(aggregation=self.aggregation, max_length=max_length)
        if self.clip_high is not None:
            options.update(clip_high=self.clip_high)
        switches = {
            "sequence_level": self.sequence_level,
            "kl_correction": self.kl_correction,
            "surrogate_fn": self.surrogate,
        }
        return options | {name: value for name, value in switches.items() if value}

    def overlong_buffer(self, max_length: int) -> int:
        return max(1, round(self.overlong * max_length))


def variant_settings(variant: str) -> dict[str, Any]:
    if variant not in VARIANTS:
        raise ValueError(f"Unknown variant {variant!r}. Use one of: {', '.join(VARIANTS)}.")
    return dict(VARIANTS[variant])
