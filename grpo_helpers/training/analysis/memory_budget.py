"""A rough count of the GPU memory that each method needs. Lesson 07 lists the assumptions."""

from dataclasses import dataclass

METHODS = ("PPO", "GRPO", "DPO")
TRAINED_BYTES = 16
"""In float32 a weight, its gradient and Adam's two moments; mixed precision adds up the same."""
LORA_SHARE = 0.01
VOCABULARY = 150_000
GROUP_SIZE = 8


@dataclass(frozen=True)
class Setup:
    parameters: float
    bits: int = 16
    """Of a frozen weight. Activations have 32 bits if this is 32, and otherwise 16."""
    lora: bool = False
    tokens: int = 1024
    reward_model: bool = False


def gigabytes(method: str, setup: Setup) -> dict[str, float]:
    """What each part needs. PPO's critic and any reward model are as large as the policy."""
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Use one of: {', '.join(METHODS)}.")
    frozen = setup.parameters * setup.bits / 8
    trained = setup.parameters * TRAINED_BYTES
    if setup.lora:
        trained = frozen + LORA_SHARE * trained
    parts = {
        "policy": trained,
        "critic": trained * (method == "PPO"),
        "reference": frozen * (not setup.lora),  # with LoRA it is the policy, adapter off
        "reward model": frozen * (setup.reward_model and method != "DPO"),
        "activations and cache": working_bytes(method, setup),
    }
    return {name: size / 1e9 for name, size in parts.items()}


def working_bytes(method: str, setup: Setup) -> float:
    """The larger of sampling a group and an update on one response, or on one pair for DPO."""
    layers = (setup.parameters / (12 * 100**2)) ** (1 / 3)  # at 12·width² weights a layer
    width, size = 100 * layers, 4 if setup.bits == 32 else 2
    # Checkpointing keeps each layer's input, and one layer's insides. Logits and their gradient
    # are in float32.
    update = setup.tokens * ((layers + 17) * width * size + 2 * 4 * VOCABULARY)
    cache = GROUP_SIZE * setup.tokens * layers * 2 * (width / 4) * size
    return 2 * update if method == "DPO" else max(update, cache)
