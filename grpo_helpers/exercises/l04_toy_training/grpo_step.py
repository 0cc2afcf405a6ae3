from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grpo_helpers.exercises.kit import (
    Case,
    Check,
    Edit,
    Exercise,
    Fn,
    Mistake,
    Remark,
    Rng,
    after,
    around,
    before,
    defaults,
    describe,
    fixing,
    swap,
    worked,
)
from grpo_helpers.exercises.l04_toy_training.bench import Bench
from grpo_helpers.exercises.tensors import tensor
from grpo_helpers.reference.advantages import grpo_advantages
from grpo_helpers.reference.loss import grpo_loss
from grpo_helpers.reference.step import grpo_step, summary


def case(logits: Any, ref_logits: Any, tokens: Any, rewards: Any, **options: int) -> Case:
    models = {"logits": tensor(logits), "ref_logits": tensor(ref_logits)}
    return {**models, "tokens": torch.tensor(tokens), "rewards": tensor(rewards), **options}


def random(rng: Rng, rows: int, **options: int) -> Case:
    tokens = rng.integers(4, size=(rows, 2))
    tokens[0], tokens[1, 1] = (0, 1), -1
    rewards = rng.uniform(0, 1, rows) + 2 * np.eye(rows)[0]
    return case(rng.normal(0, 0.3, 4), rng.normal(0, 0.3, 4), tokens, rewards, **options)


def rollouts(rng: Rng) -> Iterator[Case]:
    yield case([0, 0], [0, 1], [[0], [1]], [2, 0], group_size=2, updates=2)
    yield random(rng, 4, group_size=4, updates=1)
    yield random(rng, 6, group_size=3, updates=3)


def with_an_empty_response(rng: Rng) -> Iterator[Case]:
    yield from rollouts(rng)
    yield case([0, 0], [0, 0], [[0], [-1]], [2, 0], group_size=2, updates=1)


def with_a_hole(rng: Rng) -> Iterator[Case]:
    yield from rollouts(rng)
    yield case([0, 1], [0, 0], [[-1, 0], [1, 1]], [2, 0], group_size=2, updates=1)


def large_steps(rng: Rng) -> Iterator[Case]:
    """A steep gradient is not clipped, and updates go on when every ratio is."""
    by_hand, *drawn = rollouts(rng)
    yield by_hand
    yield case([0, 0], [0, 0], [[0], [1]], [48, 0], group_size=2, updates=1)
    yield case([0, 0], [0, 0], [[0], [1]], [2, 0], group_size=2, updates=3)
    yield from drawn


def by_default(rng: Rng) -> Iterator[Case]:
    yield case([0, 0], [0, 0], [[0]] + [[1]] * 7, [1] + [0] * 7)
    yield random(rng, 8)


def equal_rewards(rng: Rng) -> Iterator[Case]:
    """The advantages are 0, and the KL term still pulls."""
    yield case([0, 0], [0, 1], [[0], [1]], [0, 0], group_size=2, updates=2)


def watching(look: Fn) -> Fn:
    """An observer that runs the step on a bench and returns `look(bench, what it returned)`."""

    def observe(fn: Fn, case: Case) -> object:
        bench = Bench(case)
        return look(bench, bench.run(fn))

    return observe


def weights(bench: Bench, _: object) -> dict[str, Tensor]:
    return {"policy's logits afterwards": bench.policy.logits}


def called_twice(fn: Fn, case: Case) -> object:
    bench = Bench(case)
    bench.run(fn)
    bench.run(fn)
    return {"policy's logits after two calls": bench.policy.logits}


def both(bench: Bench, returned: Any) -> object:
    metrics = returned if isinstance(returned, Mapping) else {"returned": returned}
    return {**weights(bench, returned), **metrics}


def sampling(bench: Bench, _: object) -> object:
    return Remark("\n".join(bench.samples[:4]) or "no call of sample_fn")


def steps(bench: Bench, _: object) -> object:
    return Remark(f"{bench.optimizer.steps} call(s) of optimizer.step()")


def loss_inputs(bench: Bench, _: object) -> object:
    calls = [f"loss_fn({', '.join(bench.names(call))})" for call in bench.losses[:4]]
    return Remark("\n".join(calls) or "no call of loss_fn")


def constants(bench: Bench, _: object) -> object:
    attached = any(call.attached for call in bench.losses)
    return Remark("old_logp or ref_logp requires grad" if attached else "neither requires grad")


def kinds(_: Bench, returned: Any) -> object:
    if not isinstance(returned, Mapping):
        return describe(returned)
    return Remark("\n".join(f"{key}: {describe(returned[key])}" for key in sorted(returned)))


EXAMPLE = worked(
    (
        case([0, 0], [0, 0], [[0], [1]], [1, 0], group_size=2, updates=1),
        {
            "policy's logits afterwards": [0.25, -0.25],
            "reward": 0.5,
            "loss": 0,
            "kl": 0,
            "clipfrac": 0,
        },
    ),
    observe=watching(both),
)
SAMPLING = Check("samples one rollout from the policy", rollouts, watching(sampling))
STEPS = Check("makes `updates` updates", rollouts, watching(steps), positional=True)
INPUTS = Check("gives loss_fn its five inputs at each update", with_a_hole, watching(loss_inputs))
CONSTANTS = Check("takes the old and reference scores without grad", rollouts, watching(constants))
WEIGHTS = Check("moves the weights by each update's own gradient", large_steps, watching(weights))
EQUAL = Check("updates also when all rewards are equal", equal_rewards, watching(weights))
AGAIN = Check(
    "carries nothing but the policy's weights into the next call",
    lambda _: [case([0, 0], [0, 1], [[0], [1]], [2, 0], group_size=2, updates=1)],
    called_twice,
)
DEFAULTS = Check(
    "takes group_size to be 8 and updates 2 unless told",
    by_default,
    watching(weights),
)
METRICS = Check(
    "returns the mean reward and the last update's loss, kl and clipfrac",
    with_an_empty_response,
    watching(lambda _, returned: returned),
    "metrics",
)
KINDS = Check("returns a dict of four Python floats", rollouts, watching(kinds), "metrics")


def _update(*actions: str) -> Edit:
    def update(optimizer: Any, loss: Tensor) -> None:
        for action in actions:
            (loss.backward if action == "backward" else getattr(optimizer, action))()

    return swap(update=update)


def _loss_inputs(change: Fn) -> Edit:
    return before(loss_fn=lambda loss_fn: lambda *inputs: loss_fn(*change(*inputs)))


def _ascending(optimizer: Any, loss: Tensor) -> None:
    optimizer.zero_grad()
    (-loss).backward()
    optimizer.step()


def _resampling(fn: Fn, args: Case) -> Any:
    return [fn(**args | {"updates": 1}) for _ in range(args["updates"])][-1]


def _stepping_last(fn: Fn, args: Case) -> Any:
    optimizer = args["optimizer"]
    waiting = SimpleNamespace(zero_grad=optimizer.zero_grad, step=lambda: None)
    metrics = fn(**args | {"optimizer": waiting})
    optimizer.step()
    return metrics


def _not_clearing_at_first(fn: Fn, args: Case) -> Any:
    optimizer, calls = args["optimizer"], count()
    late = SimpleNamespace(
        zero_grad=lambda: next(calls) and optimizer.zero_grad(), step=optimizer.step
    )
    return fn(**args | {"optimizer": late})


def _reporting(choose: Fn, keys: Sequence[str] = ("loss", "kl", "clipfrac")) -> Edit:
    """Under `keys`, `choose` of the values of all updates is reported."""

    def wrong(fn: Fn, args: Case) -> Any:
        seen = []

        def loss_fn(*inputs: Tensor) -> Any:
            seen.append(args["loss_fn"](*inputs))
            return seen[-1]

        last = fn(**args | {"loss_fn": loss_fn})
        rows = [summary(tensor([0]), *result) for result in seen]
        return last | {key: float(choose([row[key] for row in rows])) for key in keys}

    return around(wrong)


def _from_reference(fn: Fn, args: Case) -> Any:
    sample, frozen = args["sample_fn"], args["ref_policy"]
    return fn(**args | {"sample_fn": lambda _, prompts, size: sample(frozen, prompts, size)})


def _unmasked(sample_fn: Fn) -> Fn:
    def sample(*args: Any) -> Any:
        rollout = sample_fn(*args)
        return replace(rollout, mask=torch.ones_like(rollout.mask))

    return sample


def _stale(fn: Fn, args: Case) -> Any:
    scores: dict[object, Tensor] = {}

    def score_once(policy: object, rollout: object) -> Tensor:
        return scores.setdefault(policy, args["score_fn"](policy, rollout))

    return fn(**args | {"score_fn": score_once})


def _one_update_behind(fn: Fn, args: Case) -> Any:
    scores: list[Tensor] = []

    def loss_fn(logp: Tensor, old_logp: Tensor, *rest: Tensor) -> Any:
        scores.append(logp.detach())
        return args["loss_fn"](logp, scores[-2] if scores[1:] else old_logp, *rest)

    return fn(**args | {"loss_fn": loss_fn})


def _reward(value: Fn) -> Edit:
    def wrong(rewards: Tensor, *last: Any) -> dict[str, float]:
        return summary(rewards, *last) | {"reward": value(rewards).item()}

    return swap(summary=wrong)


def _skipping_ties(loss_fn: Fn) -> Fn:
    def loss(*inputs: Tensor) -> Any:
        value, stats = loss_fn(*inputs)
        return value * inputs[3].any(), stats

    return loss


EXERCISE = Exercise(
    __file__,
    grpo_step,
    [EXAMPLE, SAMPLING, STEPS, INPUTS, CONSTANTS, WEIGHTS, EQUAL, AGAIN, DEFAULTS, METRICS, KINDS],
    [
        Mistake("samples_from_reference", SAMPLING, around(_from_reference)),
        Mistake("new_rollout_each_update", SAMPLING, around(_resampling)),
        Mistake("one_update", STEPS, fixing(updates=1), fixing(updates=2), around(_stepping_last)),
        Mistake(
            "updates_off_by_one",
            STEPS,
            before(updates=lambda n: n + 1),
            before(updates=lambda n: max(n - 1, 1)),
            before(updates=lambda n: n - 1),
        ),
        Mistake("no_step", STEPS, _update("zero_grad", "backward")),
        Mistake(
            "old_scores_refreshed",
            INPUTS,
            swap(old_scores=lambda _, logp, __: logp.detach()),
            around(_one_update_behind),
        ),
        Mistake("old_is_reference", INPUTS, swap(old_scores=lambda _, __, ref_logp: ref_logp)),
        Mistake(
            "reference_is_policy",
            INPUTS,
            around(lambda fn, a: fn(**a | {"ref_policy": a["policy"]})),
        ),
        Mistake(
            "scores_swapped", INPUTS, _loss_inputs(lambda p, old, ref, a, m: (p, ref, old, a, m))
        ),
        Mistake("rewards_as_advantages", INPUTS, fixing(advantage_fn=lambda rewards, _: rewards)),
        Mistake("advantage_fn_ignored", INPUTS, fixing(advantage_fn=grpo_advantages)),
        Mistake("loss_fn_ignored", INPUTS, fixing(loss_fn=grpo_loss)),
        Mistake("mask_ignored", INPUTS, before(sample_fn=_unmasked)),
        Mistake("scored_once", INPUTS, around(_stale)),
        Mistake(
            "constants_attached",
            CONSTANTS,
            swap(reference_scores=lambda score_fn, _, ref, rollout: score_fn(ref, rollout)),
            swap(old_scores=lambda old, logp, _: logp if old is None else old),
        ),
        Mistake("no_zero_grad", WEIGHTS, _update("backward", "step")),
        Mistake(
            "no_gradient_at_step",
            WEIGHTS,
            _update("backward", "zero_grad", "step"),
            _update("zero_grad", "step", "backward"),
        ),
        Mistake("gradient_left_over", AGAIN, around(_not_clearing_at_first)),
        Mistake("loss_negated", WEIGHTS, swap(update=_ascending)),
        Mistake(
            "reward_misreported",
            METRICS,
            _reward(Tensor.sum),
            _reward(lambda rewards: 0 * rewards.sum()),
        ),
        Mistake("equal_rewards_skipped", EQUAL, before(loss_fn=_skipping_ties)),
        Mistake("updates_default", DEFAULTS, defaults(updates=1), defaults(updates=4)),
        Mistake(
            "other_update_reported",
            METRICS,
            _reporting(np.mean),
            _reporting(lambda v: v[0]),
            _reporting(np.mean, ["loss"]),
            _reporting(np.sum, ["loss"]),
        ),
        Mistake(
            "tensors_returned",
            KINDS,
            after(lambda row: {key: tensor(value) for key, value in row.items()}),
            sole=True,
        ),
    ],
    search_budget=90,
)
