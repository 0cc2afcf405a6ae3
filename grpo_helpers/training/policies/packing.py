"""Running a Hugging Face model on each distinct prefix once, with no padding.

Sequences that begin alike form a tree. The model reads the tree's nodes as one long row, since
everything but attention treats each token alone. Attention is handed to a function of ours, which
lays the nodes out as sequences again, or reads a cache.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

PACKABLE = ("llama", "qwen2", "qwen3")
"""Architectures known to mix tokens only in attention, and to pass on only hidden states."""
IMPLEMENTATION = "sdpa_or_packed"

Attend = Callable[..., Tensor]
"""(layer's attention module, queries, keys, values, **options) -> the mixed values."""


def can_pack(config: Any) -> bool:
    return config.model_type in PACKABLE and not getattr(config, "sliding_window", None)


def sdpa(*arguments: Any, **options: Any) -> Tensor:
    """transformers' own attention: [n, heads, T, size] each -> [n, T, heads, size]."""
    from transformers import AttentionInterface

    return AttentionInterface()["sdpa"](*arguments, **options)[0]


def _attention(
    *arguments: Any, attend: Attend | None = None, **options: Any
) -> tuple[Tensor, None]:
    return attend(*arguments[:4], **options) if attend else sdpa(*arguments, **options), None


def accept_attend(model: Any) -> None:
    """Let `model` take the keyword `attend`. Without it, the model works as it did."""
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(IMPLEMENTATION, _attention)
    AttentionMaskInterface.register(IMPLEMENTATION, AttentionMaskInterface()["sdpa"])
    model.set_attn_implementation(IMPLEMENTATION)


def run(model: Any, inputs: Tensor, positions: Tensor, attend: Attend, keep: Any = 0) -> Tensor:
    """The logits at the places `keep`. `inputs` are token ids, or hidden states for `top_of`."""
    return model(
        **{"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs},
        attention_mask=positions.new_ones(1, 1, 1, 1),  # given a 4-D mask, the model builds none
        position_ids=positions,
        use_cache=False,
        logits_to_keep=keep,
        attend=attend,
    ).logits.float()


class Tree:
    """The distinct prefixes of n sequences of up to S tokens."""

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        width, first = max(map(len, sequences)), list[int]()
        children: dict[tuple[int, int], int] = {}
        self.paths: list[list[int]] = []
        """The node at each place of each sequence."""
        for row, sequence in enumerate(sequences):
            path = [-1]
            for place, token in enumerate(sequence):
                path.append(children.setdefault((path[-1], token), len(children)))
                if path[-1] == len(first):
                    first.append(row * width + place)
            self.paths.append(path[1:])
        self.tokens = torch.tensor([token for _, token in children], device=device)
        self.first = torch.tensor(first, device=device)  # a node's first place in [n * S]
        self.positions = self.first % width
        self.layout = torch.tensor([p + [0] * (width - len(p)) for p in self.paths], device=device)

    def attend(self, module: nn.Module, *qkv: Tensor, **options: Any) -> Tensor:
        """Padding is on the right, where causal attention hides it."""
        mixed = sdpa(module, *(spread(x, self.layout) for x in qkv), None, **options)
        return mixed.flatten(0, 1).index_select(0, self.first)[None]


def spread(nodes: Tensor, layout: Tensor) -> Tensor:
    """nodes [1, heads, count, size], and their places [n, S] -> [n, heads, S, size]."""
    rows = nodes[0].transpose(0, 1).index_select(0, layout.flatten())
    return rows.unflatten(0, layout.shape).transpose(1, 2)


def top_of(model: Any, frozen_layers: int) -> Any:
    """`model` without its first layers. The two share every weight."""
    layers = model.model.layers[frozen_layers:]
    return _with_child(model, "model", _with_child(model.model, "layers", layers))


def _with_child(module: nn.Module, name: str, child: nn.Module) -> nn.Module:
    twin = copy.copy(module)
    twin._modules = {**module._modules, name: child}
    return twin
