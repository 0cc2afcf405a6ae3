"""The readings of a log. Each rule yields alarms, and readings that only look like one."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from grpo_helpers.findings import counted
from grpo_helpers.run_logs.reading import Log, Series
from grpo_helpers.run_logs.trends import (
    MIN_ROWS,
    end,
    is_above,
    long_enough,
    part,
    rises,
    rolling,
    runs,
    span,
    start,
    stretches,
    window,
)

TRUNCATED = 0.3
NO_SIGNAL = 0.85
UNSCORED = 0.3
ENTROPY_LEFT = 0.2
GROWTH = 1.5
SAMPLER_GAP = 0.05
"""Half precision alone gives about 0.01."""
FIRST_UPDATE = 0.01
"""Of the clip fraction or the KL, both of which should be 0 then."""

Reading = tuple[str, Series, str]
"""The id of a finding, the part of the run that it is about, and the evidence."""


def _is_solved(log: Log, during: Series) -> bool:
    """Whether the reward has by then gone nearly all the way to the next whole number."""
    reward = log["reward"]
    later = reward.values[(reward.steps >= during.steps[0]) & (reward.steps <= during.steps[-1])]
    if not len(later) or not rises(part(reward, reward.steps <= during.steps[-1])):
        return False
    top = max(math.ceil(reward.values.max() - 1e-6), 0)
    return bool(top - later[len(later) // 2 :].mean() <= 0.15 * (top - start(reward).mean()))


def _needs_no_ending(log: Log, during: Series) -> bool:
    """Our small tasks may pay in full for a response that is cut off. A chat model has to stop."""
    return log.trainer == "Course" and _is_solved(log, during)


def _has_passed(series: Series, stretch: Series) -> bool:
    """Whether a stretch is an opening phase that the run has left behind."""
    opens = stretch.steps[0] <= series.steps[min(window(len(series)), len(series) - 1)]
    return bool(opens and stretch.steps[-1] <= series.steps[len(series) // 2])


def _change(series: Series) -> str:
    return f"from {start(series).mean():.3g} to {end(series).mean():.3g}"


def truncation(log: Log) -> Iterator[Reading]:
    truncated, length = log["truncated"], log["length"]
    for stretch in sorted(stretches(truncated, TRUNCATED), key=lambda s: _has_passed(truncated, s)):
        seen = f"{stretch.values.mean():.0%} of the responses reach the length limit."
        if _has_passed(truncated, stretch):
            yield "truncation_passed", stretch, f"{seen} At the end {end(truncated).mean():.0%} do."
        elif _needs_no_ending(log, stretch):
            yield "ending_unpaid", stretch, f"{seen} The reward goes {_change(log['reward'])}."
        else:
            yield "truncation", stretch, seen
        return
    if len(truncated) or not len(length):
        return
    # Older logs have no such share. A mean that sits on a round number is the limit itself.
    limit = length.values.max()
    if limit >= 32 and (limit % 16 == 0 or limit % 50 == 0):
        for stretch in stretches(Series(length.steps, length.values / limit), 0.95)[:1]:
            if (stretch.values == 1).sum() >= 3:
                seen = f"The mean length is {stretch.values.mean():.0%} of {limit:g}, its highest"
                yield "truncation", stretch, f"{seen}, and keeps landing on that number exactly."


def tied_share(log: Log) -> Series:
    """The share of groups with no signal. A std of 0 says so where no share is logged."""
    share, std = log["no_signal"], log["reward_std"]
    if not len(share):
        return Series(std.steps, (std.values < 1e-6).astype(float))
    all_tied = np.isin(share.steps, std.steps[std.values < 1e-6])
    return Series(share.steps, np.maximum(share.values, all_tied))


def no_signal(log: Log) -> Iterator[Reading]:
    share, reward = tied_share(log), log["reward"]

    def reading(stretch: Series) -> Reading:
        during = reward.values[np.isin(reward.steps, stretch.steps)]
        seen = f"In {stretch.values.mean():.0%} of the groups every reward is the same"
        seen += f", and the mean reward is {during.mean():.3g}." if len(during) else "."
        if _is_solved(log, stretch):
            return "solved", stretch, seen
        is_over = _has_passed(share, stretch) and rises(reward)
        return "signal_found" if is_over else "no_signal", stretch, seen

    readings = [reading(stretch) for stretch in stretches(share, NO_SIGNAL)]
    yield from sorted(readings, key=lambda each: each[0] != "no_signal")[:1]


def dead_rewards(log: Log) -> Iterator[Reading]:
    for name, means in log.rewards.items():
        if not (stretch := _longest_constant(means, log.reward_stds.get(name))):
            continue
        value, earlier = stretch.values[0], means.values[means.steps < stretch.steps[0]]
        earlier = earlier[np.isfinite(earlier)]
        is_whole = len(stretch) == len(means)
        gives = "no score" if np.isnan(value) else f"{value:.4g}"
        seen = f"`{name}` gives {gives} " + (
            "for every response." if name in log.reward_stds else "at every step."
        )
        if value == 0 and re.search(r"penalt|punish|overlong", name.lower()):
            if is_whole:
                yield "penalty_unused", stretch, seen
        elif is_whole:
            yield "dead_reward", stretch, seen
        elif len(earlier) >= 3 and len(stretch) >= max(MIN_ROWS, long_enough(len(means))):
            has_dropped = value <= earlier.min() and (earlier > value).mean() > 0.8
            if np.isnan(value) or has_dropped:
                yield "dead_reward", stretch, f"{seen} Before, its mean was {earlier.mean():.3g}."
    for stretch in stretches(log["unscored"], UNSCORED)[:1]:
        yield "unscored", stretch, f"{stretch.values.mean():.0%} of the responses have no reward."


def _longest_constant(means: Series, stds: Series | None) -> Series | None:
    values = np.nan_to_num(means.values, nan=1e300)
    is_flat = np.ones(len(values), bool)
    if stds is not None:
        is_flat = ~np.isin(means.steps, stds.steps[stds.values > 1e-6])
    repeats = np.isclose(values[1:], values[:-1], 1e-6, 1e-9) & is_flat[1:] & is_flat[:-1]
    rows = max(runs(repeats), key=lambda each: each.stop - each.start, default=None)
    return part(means, slice(rows.start, rows.stop + 1)) if rows and len(means) >= 5 else None


def entropy(log: Log) -> Iterator[Reading]:
    series, reward = log["entropy"], log["reward"]
    if len(series) < MIN_ROWS or not len(reward):
        return
    # One update at too high a rate can end it, so the first step counts by itself.
    first = max(series.values[0], start(series).mean())
    if first < 0.01 or end(series).mean() >= ENTROPY_LEFT * first:
        return
    fallen = int(np.argmax(series.values < ENTROPY_LEFT * first))
    low = part(series, slice(fallen, None))
    seen = f"The entropy falls from {first:.3g} to {end(series).mean():.2g}, while the reward goes "
    seen += f"{_change(reward)}."
    gone = np.flatnonzero(series.values < 0.1 * first)
    high = np.flatnonzero(series.values[: fallen + 1] >= 0.7 * first)
    took = series.steps[gone[0]] - series.steps[high[-1]] if len(gone) and len(high) else math.inf
    if took <= 10:
        yield (
            "entropy_collapse",
            low,
            f"{seen} Most of the fall takes {counted(int(took), 'step')}.",
        )
    elif _is_solved(log, low) or rises(part(reward, reward.steps >= low.steps[len(low) // 2])):
        yield "entropy_spent", low, seen
    else:
        yield "entropy_collapse", low, seen


def length(log: Log) -> Iterator[Reading]:
    series, reward = log["length"], log["reward"]
    if len(series) < MIN_ROWS or len(reward) < MIN_ROWS:
        return
    size, first, last = min(window(len(series)), 5 + len(series) // 20), start(series), end(series)
    if not (last.mean() >= GROWTH * first.mean() and is_above(series, last, first)):
        return
    grown = int(np.argmax(rolling(series.values, size) > 1.2 * first.mean()))
    growing = part(series, slice(grown, None))
    seen = f"The mean length goes {_change(series)} tokens, and the reward {_change(reward)}."
    late = part(series, slice(len(series) // 2, None))
    goes_on = last.mean() > 1.2 * start(late).mean() and rises(late)
    truncated = log["truncated"]
    hits_limit = len(truncated) and end(truncated).mean() > start(truncated).mean() + 0.1
    if hits_limit and not _needs_no_ending(log, late):
        yield "growing_length", growing, f"{seen} {end(truncated).mean():.0%} now reach the limit."
    elif not rises(part(reward, reward.steps >= (late.steps[0] if goes_on else -math.inf))):
        yield "growing_length", growing, f"{seen} The length grows while the reward does not."
    elif (together := _moves_with(series, reward)) > (0.8 if goes_on else 0.95):
        yield "growing_length", growing, f"{seen} Their changes correlate at {together:.2f}."
    else:
        yield "length_with_reward", growing, seen


def _moves_with(one: Series, other: Series) -> float:
    """The correlation of two metrics' changes from step to step."""
    _, here, there = np.intersect1d(one.steps, other.steps, return_indices=True)
    changes = np.diff([one.values[here], other.values[there]])
    return float(np.corrcoef(changes)[0, 1]) if len(here) > 3 and changes.std(1).all() else 0.0


def first_ratio(log: Log) -> Iterator[Reading]:
    for stretch in stretches(log["sampler_gap"], SAMPLER_GAP)[:1]:
        seen = f"The sampler's and the trainer's log-probs differ by {stretch.values.mean():.2g}"
        yield "ratio_off", stretch, f"{seen} a token. Half precision explains about 0.01."
        return
    # Our own clip fraction and KL are those of a step's last update.
    if log.trainer != "TRL":
        return
    clipped, kl = (part(log[name], log[name].steps == 1) for name in ("clipfrac", "kl"))
    if len(clipped) and clipped.values[0] > FIRST_UPDATE:
        seen = f"{clipped.values[0]:.0%} of the tokens are clipped before any weight has moved."
        yield "ratio_off", clipped, seen
    elif len(kl) and kl.values[0] > FIRST_UPDATE:
        yield "reference_off", kl, f"The KL is {kl.values[0]:.2g} before any weight has moved."


def reward_falls(log: Log) -> Iterator[Reading]:
    reward = log["reward"]
    if len(reward) < 2 * MIN_ROWS:
        return
    size = window(len(reward))
    at = int(np.argmax(rolling(reward.values, size)))
    best, last = reward.values[at : at + size], reward.values[-size:]
    scale = max(abs(best.mean()), best.mean() - start(reward).mean())
    if best.mean() - last.mean() > 0.3 * scale and is_above(reward, best, last, errors=5):
        seen = f"The mean reward falls from {best.mean():.3g} to {last.mean():.3g}."
        yield "reward_falls", part(reward, slice(at + size - 1, None)), seen


def numbers(log: Log) -> Iterator[Reading]:
    for name in ("loss", "grad_norm"):
        if not (series := log.metrics.get(name)) or np.isfinite(series.values).all():
            continue
        bad = part(series, ~np.isfinite(series.values))
        seen = f"`{name}` is NaN or infinite at {len(bad)} of {len(series)} logged steps."
        is_lasting = not np.isfinite(series.values[-2:]).any() or len(bad) > 0.3 * len(series)
        yield "not_finite" if is_lasting or name != "grad_norm" else "steps_skipped", bad, seen
        return


def gradient(log: Log) -> Iterator[Reading]:
    norm, share = log["grad_norm"], tied_share(log)
    if not len(share):
        return
    has_signal = np.isin(norm.steps, share.steps[share.values < 1])
    informative = part(norm, has_signal)
    for stretch in stretches(Series(informative.steps, 1.0 * (informative.values == 0)), 0.9)[:1]:
        yield "no_gradient", stretch, "The gradient norm is 0, though some groups' rewards differ."


def harmless(log: Log) -> Iterator[Reading]:
    loss, norm, clipped, kl = (log[name] for name in ("loss", "grad_norm", "clipfrac", "kl"))
    tied = tied_share(log).values
    if not len(norm) or (norm.values > 0).mean() < 0.2 or (len(tied) and tied.mean() > 0.95):
        return
    learning = f"the gradient norm is typically {np.median(norm.values[norm.values > 0]):.2g}"
    if len(loss) and (zero := _leading(np.abs(loss.values) < 1e-4)) >= min(3, len(loss)):
        yield "zero_loss", part(loss, slice(zero)), f"The loss is under 0.0001, and {learning}."
    elif rises(loss) and rises(log["reward"]):
        yield "loss_wanders", loss, f"The loss goes {_change(loss)}, and the reward rises too."
    elif len(loss) and (negative := (loss.values < 0).mean()) > 0.2:
        yield "loss_wanders", loss, f"The loss is negative at {negative:.0%} of the steps."
    if len(clipped) and not clipped.values.any():
        yield "zero_clip", clipped, f"No token is ever clipped, and {learning}."
    if len(kl) >= MIN_ROWS and (usual := np.median(kl.values)) > 0:
        spikes = part(kl, kl.values > max(30 * usual, 1))
        is_over = len(spikes) and np.median(end(kl)) < 5 * usual and spikes.steps[-1] < kl.steps[-1]
        if is_over and len(spikes) < 0.05 * len(kl):
            seen = f"The KL is typically {usual:.2g}, and up to {spikes.values.max():.3g}"
            yield "kl_spikes", spikes, f"{seen} at {len(spikes)} of {len(kl)} logged steps."


def _leading(holds: ndarray) -> int:
    """How many rows from the first one on are true."""
    return len(holds) if holds.all() else int(np.argmin(holds))


# Causes come before their usual effects.
RULES: tuple[Callable[[Log], Iterator[Reading]], ...] = (
    *(numbers, first_ratio, dead_rewards, entropy, no_signal),
    *(gradient, truncation, length, reward_falls, harmless),
)


def readings(log: Log) -> Iterator[tuple[str, dict[str, Any]]]:
    with np.errstate(all="ignore"):
        for rule in RULES:
            for id, where, evidence in rule(log):
                yield id, {"steps": span(where), "evidence": evidence}
