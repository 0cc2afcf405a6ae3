from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Exercise,
    Fn,
    Layout,
    Mistake,
    Rng,
    TupleOf,
    after,
    around,
    before,
    changed_inputs,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.reference.episodes import Episode, episode_masks, joined

PARTS = TupleOf("attention_mask", "loss_mask")


def drawn(rng: Rng, *counts: int) -> Case:
    def piece() -> list[int]:
        return rng.integers(1, 99, rng.integers(1, 5)).tolist()

    return {"episodes": [[piece() for _ in range(count)] for count in counts]}


def one_call(rng: Rng) -> Iterator[Case]:
    yield {"episodes": [[[5, 2], [7, 8, 9], [6, 2]]]}
    yield drawn(rng, 3)


def several_calls(rng: Rng) -> Iterator[Case]:
    yield {"episodes": [[[5], [7], [6, 4], [8], [3]]]}
    yield drawn(rng, 7)


def uneven(rng: Rng) -> Iterator[Case]:
    yield {"episodes": [[[5, 2]], [[5, 2], [7], [6, 2]]]}
    yield {"episodes": [[[5], [7], [6]], [[4, 3, 8, 2]], [[2]]]}
    yield {"episodes": [[[5, 4, 2]], [[5], [7, 8, 9], [2]]]}
    yield {"episodes": [[[5, 2]], [[4]]]}
    yield drawn(rng, 3, 1, 5, 3)


def any_ids(rng: Rng) -> Iterator[Case]:
    yield {"episodes": [[[5, 0], [0, 7], [0]], [[0]]]}
    yield {"episodes": [[[5], [5], [5]]]}
    yield {"episodes": [[[5], [7], [6]], [[5], [7], [6]]]}
    yield {"episodes": [[[0, *piece] for piece in e] for e in drawn(rng, 3, 1)["episodes"]]}


EXAMPLE = worked(
    (
        {"episodes": [[[5, 2], [7, 2, 8], [6, 2]], [[4, 6, 2]]]},
        {
            "attention_mask": [[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0]],
            "loss_mask": [[1, 1, 0, 0, 0, 1, 1], [1, 1, 1, 0, 0, 0, 0]],
        },
    ),
    observe=PARTS,
)
LOSS = Check("puts the loss on the turns, and not on the reply", one_call, PARTS.only("loss_mask"))
ATTENTION = Check("lets attention see turns and replies", one_call, PARTS.only("attention_mask"))
CALLS = Check("follows an episode through several calls", several_calls, PARTS.only("loss_mask"))
PADDING = Check("pads shorter episodes on the right, with False", uneven, PARTS)
IDS = Check("goes by a piece's place, whatever its ids", any_ids, PARTS, part="edges")
KIND = Check("returns two bool Tensors of shape [N, L]", uneven, PARTS.kinds, part="edges")
UNTOUCHED = Check("leaves the episodes unchanged", uneven, changed_inputs, part="edges")

LAYOUT = Layout({"episodes": "episode"}, lambda c: all(len(e) % 2 for e in c["episodes"]))
REALISTIC = realistic(LAYOUT, lambda rng: [drawn(rng, 1, 3, 5)], PARTS)


def _each_piece(flags: Fn) -> Any:
    """`flags(is_turn, length)` is a piece's part of the loss mask."""
    return swap(
        sampled_tokens=lambda e: joined([flags(at % 2 == 0, len(p)) for at, p in enumerate(e)])
    )


def _carried(episodes: Sequence[Episode]) -> list[list[bool]]:
    starts = [sum(map(len, episodes[:row])) for row in range(len(episodes))]
    pairs = zip(episodes, starts, strict=True)
    return [[at % 2 == 0 for at, p in enumerate(e, start) for _ in p] for e, start in pairs]


def _on_the_left(step: Fn, rows: Sequence[list[bool]]) -> Tensor:
    return step([row[::-1] for row in rows]).flip(1)


def _zero_is_padding(fn: Fn, args: Case, both: bool) -> object:
    attention, loss = fn(**args)
    rows = [torch.tensor(joined(episode)) for episode in args["episodes"]]
    real = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True) != 0
    return attention & real, loss & real if both else loss


def _in_place(fn: Fn, args: Case) -> object:
    found = fn(**args)
    for episode in args["episodes"]:
        episode[0] += joined(episode[1:])
    return found


EXERCISE = Exercise(
    __file__,
    episode_masks,
    [EXAMPLE, LOSS, ATTENTION, CALLS, PADDING, IDS, REALISTIC, KIND, UNTOUCHED],
    [
        Mistake("trains_on_replies", LOSS, swap(is_turn=lambda *_: True)),
        Mistake("speakers_swapped", LOSS, through(is_turn=lambda step, *given: not step(*given))),
        Mistake("first_turn_only", LOSS, swap(is_turn=lambda place, _: place == 0)),
        Mistake("last_turn_only", LOSS, swap(is_turn=lambda place, e: place == len(e) - 1)),
        Mistake("ends_only", CALLS, swap(is_turn=lambda place, e: place in (0, len(e) - 1))),
        Mistake("one_reply_only", CALLS, swap(is_turn=lambda place, _: place != 1)),
        Mistake(
            "end_of_turn_left_out", LOSS, _each_piece(lambda own, n: [own] * (n - 1) + [False])
        ),
        Mistake(
            "one_place_a_piece", LOSS, before(episodes=lambda es: [[p[:1] for p in e] for e in es])
        ),
        Mistake(
            "position_not_advanced",
            LOSS,
            through(sampled_tokens=lambda step, episode: sorted(step(episode), reverse=True)),
        ),
        Mistake(
            "by_token_place",
            LOSS,
            swap(sampled_tokens=lambda e: [at % 2 == 0 for at in range(len(joined(e)))]),
        ),
        Mistake("replies_hidden", ATTENTION, after(lambda found: (found[1], found[1]))),
        Mistake("order_of_results", ATTENTION, after(lambda found: found[::-1])),
        Mistake("left_padding", PADDING, through(right_padded=_on_the_left)),
        Mistake("padding_seen", PADDING, after(lambda f: (torch.ones_like(f[0]), f[1]))),
        Mistake("padding_trained", PADDING, after(lambda f: (f[0], f[1] | ~f[0]))),
        Mistake("speaker_carried_over", PADDING, swap(sampled_rows=_carried)),
        Mistake(
            "zero_is_padding",
            IDS,
            around(lambda fn, args: _zero_is_padding(fn, args, False)),
            around(lambda fn, args: _zero_is_padding(fn, args, True)),
        ),
        Mistake(
            "place_by_value",
            IDS,
            swap(is_turn=lambda place, episode: episode.index(episode[place]) % 2 == 0),
            swap(is_turn=lambda place, episode: episode[place] in episode[::2]),
        ),
        Mistake(
            "not_bool",
            KIND,
            after(lambda found: tuple(mask.long() for mask in found)),
            after(lambda found: tuple(mask.float() for mask in found)),
            after(lambda found: tuple(mask.tolist() for mask in found)),
        ),
        Mistake("joins_in_place", UNTOUCHED, around(_in_place)),
    ],
    layout=LAYOUT,
)
