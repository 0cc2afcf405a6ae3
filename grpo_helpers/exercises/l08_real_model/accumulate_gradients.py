from collections.abc import Iterator
from itertools import takewhile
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
    Remark,
    Rng,
    Unusable,
    after,
    around,
    describe,
    fixing,
    instead,
    realistic,
    swap,
    through,
    worked,
)
from grpo_helpers.exercises.tensors import tensor
from grpo_helpers.reference.batches import (
    accumulate_gradients,
    micro_batches,
    share,
)


class Trace:
    """One call of an answer. Row i's loss is w * sums[i], and the weight w is 1 unless given."""

    def __init__(self, fn: Fn, case: Case) -> None:
        self.weight = tensor(case.get("w", 1.0)).requires_grad_()
        self.sums, self.counts = case["sums"], case["counts"].clone()
        self.calls: list[list[int]] = []
        self.waiting = self.most_waiting = 0
        self.result = fn(
            loss_of=self.loss_of, counts=case["counts"], micro_batch_size=case["micro_batch_size"]
        )

    def loss_of(self, rows: slice) -> Tensor:
        self.calls.append(torch.arange(len(self.counts))[rows].reshape(-1).tolist())
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        weight = self.weight.clone()
        if weight.requires_grad:
            weight.register_hook(self.freed)
        return weight * self.sums[rows].sum() / self.counts[rows].sum()

    def freed(self, _gradient: Tensor) -> None:
        self.waiting -= 1

    @property
    def gradient(self) -> Tensor:
        return tensor(0.0) if self.weight.grad is None else self.weight.grad


def case(sums: Any, counts: Any, micro_batch_size: int) -> Case:
    return {
        "sums": tensor(sums),
        "counts": torch.tensor(counts),
        "micro_batch_size": micro_batch_size,
    }


def equal_pieces(rng: Rng) -> Iterator[Case]:
    yield case([1, 2, 3, 6], [1, 1, 1, 1], 2)
    yield case(rng.normal(2, 1, 12), [1] * 12, 4)


def short_last_piece(rng: Rng) -> Iterator[Case]:
    yield case([1, 2, 9], [1, 1, 1], 2)
    yield case([1, 2, 9], [1, 1, 1], 5)
    yield case(rng.normal(2, 1, 11), [1] * 11, 4)


def token_counts(rng: Rng) -> Iterator[Case]:
    yield case([4, 6], [1, 3], 1)
    yield case([4, 6, 2], [1, 3, 2], 2)
    yield case(rng.normal(9, 3, 12), rng.permutation(12) + 1, 3)


def nothing_counted(rng: Rng) -> Iterator[Case]:
    yield case([4, 0, 6], [1, 0, 3], 1)
    yield case([0, 0], [0, 0], 1)
    yield case([4, 0], [1, 0], 1)
    yield case([0, 4], [0, 1], 2)
    yield case([0, 4], [0, 1], 1)
    yield case([0, 0], [0, 0], 4)
    yield case([0, 0, *rng.normal(9, 3, 3), 0], [0, 0, *rng.integers(1, 9, 3), 0], 2)


def gradient(fn: Fn, case: Case) -> object:
    trace = Trace(fn, case)
    if not trace.calls:
        raise Unusable(f"{describe(trace.result)}, without a call of loss_of")
    return {"w.grad": trace.gradient}


def loss(fn: Fn, case: Case) -> object:
    return {"returned": Trace(fn, case).result}


def both(fn: Fn, case: Case) -> object:
    trace = Trace(fn, case)
    return {"w.grad": trace.gradient, "returned": trace.result}


def pieces(fn: Fn, case: Case) -> object:
    return Remark(f"asks for the rows {sorted(rows for rows in Trace(fn, case).calls if rows)}")


def graphs(fn: Fn, case: Case) -> object:
    most = Trace(fn, case).most_waiting
    return Remark(
        f"holds the graphs of {most} micro-batches at once"
        if most > 1
        else "holds one graph at a time"
    )


def changed(fn: Fn, case: Case) -> object:
    same = torch.equal(Trace(fn, case).counts, case["counts"])
    return Remark("changes no input" if same else "changes counts")


EXAMPLE = worked((case([4, 0], [1, 3], 1), {"w.grad": 1, "returned": 1}), observe=both)
EQUAL = Check("gives the whole batch's gradient from equal micro-batches", equal_pieces, gradient)
SHORT = Check("weighs a short last micro-batch by its size", short_last_piece, gradient)
TOKENS = Check("weighs each micro-batch by its counts", token_counts, gradient)
LOSS = Check("returns the whole batch's loss", token_counts, loss)
PIECES = Check("asks once for each micro_batch_size rows", short_last_piece, pieces)
GRAPHS = Check("calls backward on a micro-batch before it asks for the next", equal_pieces, graphs)
EMPTY = Check("skips a micro-batch that counts nothing", nothing_counted, both, part="edges")
KIND = Check(
    "returns a Python float",
    equal_pieces,
    lambda fn, case: describe(Trace(fn, case).result),
    part="edges",
)
ZERO = Check(
    "returns the float 0.0 if every count is 0",
    lambda rng: [case([0, 0], [0, 0], 1)],
    lambda fn, case: describe(Trace(fn, case).result),
    part="edges",
)
FLAT = Check(
    "backpropagates a loss of 0 too, as GRPO's is at the first update",
    lambda rng: [case([4, 6], [1, 3], 1) | {"w": 0.0}],
    gradient,
    part="edges",
)
UNTOUCHED = Check("leaves counts unchanged", token_counts, changed, part="edges")


def _weighted(loss_of: Fn, counts: Tensor, size: int) -> Iterator[Tensor]:
    for rows in micro_batches(len(counts), size):
        if counts[rows].sum() > 0:
            yield loss_of(rows) * counts[rows].sum() / counts.sum()


def _one_backward(loss_of: Fn, counts: Tensor, size: int) -> float:
    total = sum(_weighted(loss_of, counts, size), tensor(0.0).requires_grad_())
    total.backward()
    return total.item()


def _last_backward(loss_of: Fn, counts: Tensor, size: int) -> float:
    losses = list(_weighted(loss_of, counts, size))
    if losses:
        losses[-1].backward()
    return float(sum(loss.item() for loss in losses))


def _each(loss_of: Fn, counts: Tensor, size: int) -> list[float]:
    values = []
    for loss in _weighted(loss_of, counts, size):
        loss.backward()
        values.append(loss.item())
    return values


def _backward(gradient_weighted: bool, value_weighted: bool) -> Any:
    def wrong(loss: Tensor, weight: float) -> float:
        (loss * weight if gradient_weighted else loss).backward()
        return loss.item() * (weight if value_weighted else 1)

    return swap(backpropagated=wrong)


def _over_pieces(fn: Fn, args: Case) -> float:
    return fn(**args) / len(micro_batches(len(args["counts"]), args["micro_batch_size"]))


LAYOUT = Layout(
    {"sums": "row", "counts": "row"},
    lambda c: c["micro_batch_size"] >= 1 and not c["sums"][c["counts"] == 0].any(),
)
REALISTIC = realistic(
    LAYOUT,
    lambda rng: [case(rng.normal(0, 2, 5), rng.integers(1, 5, 5), 1)],
    both,
)


def _share_of_tensors(counts: Tensor, rows: slice, _size: int) -> float:
    """0/0 gives NaN here, and no exception."""
    return float(counts[rows].sum().double() / counts.sum())


def _until_empty(pieces: list[slice], counts: Tensor) -> list[slice]:
    return list(takewhile(lambda rows: counts[rows].sum() > 0, pieces))


def _unless_zero(step: Fn, loss: Tensor, weight: float) -> float:
    return step(loss, weight) if loss.item() else 0.0


EXERCISE = Exercise(
    __file__,
    accumulate_gradients,
    [
        EXAMPLE,
        EQUAL,
        SHORT,
        TOKENS,
        LOSS,
        PIECES,
        GRAPHS,
        EMPTY,
        REALISTIC,
        KIND,
        ZERO,
        FLAT,
        UNTOUCHED,
    ],
    [
        Mistake("zero_loss_skipped", FLAT, through(backpropagated=_unless_zero)),
        Mistake("unweighted", EQUAL, swap(share=lambda *_: 1.0), _backward(False, True)),
        Mistake(
            "mean_of_means",
            SHORT,
            swap(share=lambda counts, _, size: 1 / -(-len(counts) // size)),
            swap(share=lambda counts, _, size: 1 / len(micro_batches(len(counts), size))),
            swap(share=lambda counts, _, size: 1 / max(len(counts) // size, 1)),
        ),
        Mistake("nominal_size", SHORT, swap(share=lambda counts, _, size: size / len(counts))),
        Mistake(
            "by_rows", TOKENS, swap(share=lambda counts, rows, _: len(counts[rows]) / len(counts))
        ),
        Mistake("divided_twice", EQUAL, swap(share=lambda counts, *_: 1 / counts.sum().item())),
        Mistake(
            "not_divided", EQUAL, swap(share=lambda counts, rows, _: counts[rows].sum().item())
        ),
        Mistake("inverted_share", EQUAL, swap(share=lambda *given: 1 / share(*given))),
        Mistake(
            "last_piece_dropped",
            SHORT,
            swap(micro_batches=lambda count, size: micro_batches(count - count % size, size)),
            swap(micro_batches=lambda count, size: micro_batches(count - 1, size)),
        ),
        Mistake("stops_at_empty", EMPTY, swap(counted=_until_empty)),
        Mistake(
            "skips_for_one_empty_row",
            EMPTY,
            swap(counted=lambda pieces, counts: [rows for rows in pieces if counts[rows].all()]),
        ),
        Mistake(
            "first_piece_only",
            EQUAL,
            swap(micro_batches=lambda count, size: micro_batches(count, size)[:1]),
            through(counted=lambda step, pieces, counts: step(pieces, counts)[:1]),
        ),
        Mistake(
            "pieces_misplaced",
            PIECES,
            swap(micro_batches=lambda n, size: [slice(at, at + size) for at in range(n)]),
            swap(
                micro_batches=lambda n, size: [slice(at, at + size) for at in range(-(-n // size))]
            ),
            *(
                swap(
                    micro_batches=lambda n, size, by=by: [
                        slice(at, at + size + by) for at in range(0, n, size)
                    ]
                )
                for by in (-1, 1)
            ),
            swap(
                micro_batches=lambda n, size: [slice(at, at + size) for at in range(0, n, size + 1)]
            ),
        ),
        Mistake(
            "total_of_rows",
            TOKENS,
            swap(share=lambda counts, rows, _: counts[rows].sum().item() / len(counts)),
        ),
        Mistake("whole_batch", PIECES, fixing(micro_batch_size=10**6)),
        Mistake("one_backward", GRAPHS, instead(_one_backward)),
        Mistake("last_backward", EQUAL, instead(_last_backward)),
        Mistake(
            "no_backward", EQUAL, swap(backpropagated=lambda loss, weight: loss.item() * weight)
        ),
        Mistake(
            "loss_unweighted",
            LOSS,
            _backward(True, False),
            _backward(True, False) + around(_over_pieces),
        ),
        Mistake("loss_divided_again", LOSS, around(_over_pieces)),
        Mistake("last_loss", LOSS, instead(lambda *given: [0.0, *_each(*given)][-1])),
        Mistake(
            "empty_piece",
            EMPTY,
            swap(counted=lambda pieces, _: pieces),
            swap(counted=lambda pieces, _: pieces, share=_share_of_tensors),
        ),
        Mistake("returns_tensor", KIND, after(tensor), after(torch.tensor)),
    ],
    layout=LAYOUT,
    search_budget=200,
)
