"""A small decoder-only transformer that reads each group's prompt once.

At this size much of the time goes on calling operations, not on arithmetic. So activations stay
two-dimensional, a row for each token, and the layers are called as functions.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from grpo_helpers.training.policies.base import Policy, State


def linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return F.linear(x, layer.weight, layer.bias)


def normed(layer: nn.LayerNorm, x: Tensor) -> Tensor:
    return torch.layer_norm(x, layer.normalized_shape, layer.weight, layer.bias, layer.eps)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def project(self, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """x [N*T, width] -> queries [N, heads, T, size], keys then values [N, 2*heads, T, size]."""
        qkv = linear(self.qkv, normed(self.attention_norm, x))
        qkv = qkv.view(rows, -1, 3 * self.heads, x.shape[1] // self.heads).transpose(1, 2)
        query, seen = qkv.split_with_sizes([self.heads, 2 * self.heads], 1)
        return query, seen

    def mix(self, x: Tensor, query: Tensor, seen: Tensor, visible: Tensor | None = None) -> Tensor:
        """Attention over the keys and values in `seen`, then the MLP."""
        keys, values = seen.chunk(2, 1)
        mixed = F.scaled_dot_product_attention(query, keys, values, visible)
        x = linear(self.out, mixed.transpose(1, 2).reshape(x.shape)).add_(x)
        return linear(self.down, F.gelu(linear(self.up, normed(self.mlp_norm, x)))).add_(x)


class Transformer(Policy):
    def __init__(
        self,
        vocab: int,
        eos_id: int,
        prompt_length: int,
        max_length: int,
        width: int = 32,
        layers: int = 1,
        heads: int = 4,
    ) -> None:
        super().__init__(eos_id, max_length)
        self.embed = nn.Embedding(vocab, width)
        self.position = nn.Embedding(prompt_length + max_length, width)
        blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.blocks = cast(Sequence[Block], blocks)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocab))

    def forward(self, prompts: Tensor, tokens: Tensor) -> Tensor:
        group_size = len(tokens) // len(prompts)
        hidden, past = self.read(prompts)
        hidden = hidden[:, -1:].repeat_interleave(group_size, 0)
        if tokens.shape[1] > 1:
            past = [seen.repeat_interleave(group_size, 0) for seen in past]
            hidden = torch.cat([hidden, self.read(tokens[:, :-1], past)[0]], 1)
        return self.head(hidden)

    def read(self, tokens: Tensor, past: State | None = None) -> tuple[Tensor, State]:
        """The hidden states [N, T, width] of `tokens`, and each layer's keys and values so far."""
        (rows, length), offset = tokens.shape, past[0].shape[2] if past else 0
        visible = tokens.new_ones(length, offset + length, dtype=torch.bool).tril(offset)
        x = (self.embed(tokens) + self.position.weight[offset : offset + length]).flatten(0, 1)
        extended = []
        for layer, block in enumerate(self.blocks):
            query, seen = block.project(x, rows)
            extended.append(torch.cat([past[layer], seen], 2) if past else seen)
            x = block.mix(x, query, extended[-1], visible)
        return x.view(rows, length, -1), extended

    def start(self, prompts: Tensor, group_size: int) -> tuple[Tensor, State]:
        """The state is the tokens so far and, for each layer, a cache with room for the rest."""
        hidden, past = self.read(prompts)
        caches = [F.pad(seen, (0, 0, 0, self.max_length - 1)) for seen in past]
        shared = self.head(hidden[:, -1]), prompts, *caches
        logits, *state = (tensor.repeat_interleave(group_size, 0) for tensor in shared)
        return logits, state

    def advance(self, token: Tensor, state: State) -> tuple[Tensor, State]:
        tokens, *caches = state
        rows, at = tokens.shape
        x = F.embedding(token, self.embed.weight).add_(self.position.weight[at])
        for block, cache in zip(self.blocks, caches, strict=True):
            query, seen = block.project(x, rows)
            cache.narrow(2, at, 1).copy_(seen)
            x = block.mix(x, query, cache.narrow(2, 0, at + 1))
        return self.head(x), [torch.cat([tokens, token[:, None]], 1), *caches]
