"""The picture of a triaged run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from grpo_helpers.findings import Finding
from grpo_helpers.views.style import BLUE, COLOURS, DASHES, RED, figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curve = tuple[ndarray, ndarray]
"""Steps and values."""

_LABELS = {
    "reward": "mean reward",
    "rewards": "each reward's mean",
    "no_signal": "share with no signal",
    "reward_std": "std of the rewards",
    "length": "length (tokens)",
    "truncated": "share cut off",
    "entropy": "entropy (nats)",
    "kl": "KL (nats)",
    "clipfrac": "clip fraction",
    "sampler_gap": "sampler's gap (nats)",
    "unscored": "share unscored",
    "loss": "loss",
    "grad_norm": "gradient norm",
}
_LEAST = {
    **dict.fromkeys(("no_signal", "truncated", "unscored"), (0, 1)),
    **dict.fromkeys(("clipfrac", "sampler_gap"), (0, 0.05)),
    **dict.fromkeys(("length", "entropy", "grad_norm", "kl"), (0, 1e-3)),
    "loss": (-0.01, 0.01),
}
"""Each axis spans at least this, so that rounding errors are not blown up into a curve."""
_POINTS = 400


def triage_figure(
    curves: Mapping[str, Curve], rewards: Mapping[str, Curve], marks: Sequence[tuple[str, Finding]]
) -> Figure:
    """A mark is an alarm with the metrics that can show it, of which the first logged is used."""
    present = {*curves, *["rewards"] * bool(rewards)} - {"reward_std" * ("no_signal" in curves)}
    present -= {
        n for n in ("sampler_gap", "unscored") if n in curves and (curves[n][1] < 1e-4).all()
    }
    names = [name for name in _LABELS if name in present]
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    fig, axes = figure(rows, columns, size=(3.2 * max(columns, 2), 0.3 + 2.1 * rows))
    panels = dict(zip(names, axes, strict=False))
    every = np.concatenate([steps for steps, _ in curves.values()])
    margin = max(0.03 * np.ptp(every), 0.5)
    for name, ax in panels.items():
        if name == "rewards":
            _draw_rewards(ax, rewards)
        else:
            _draw(ax, *curves[name], color=BLUE)
        ax.update_datalim([(every[0], bound) for bound in _LEAST.get(name, ())])
        ax.autoscale_view()
        ax.set(
            xlabel="step", ylabel=_LABELS[name], xlim=(every.min() - margin, every.max() + margin)
        )
        ax.locator_params(axis="x", nbins=4, integer=True)
    for choices, alarm in marks:
        ax = panels[next(name for name in (*choices.split(), "reward") if name in panels)]
        first, last = alarm.steps or (0, 0)
        ax.axvspan(first - margin / 2, last + margin / 2, color=RED, alpha=0.13, lw=0)
        ax.set_title(alarm.id.replace("_", " "), color=RED, size=10, loc="left")
    for ax in axes[len(names) :]:
        ax.set_visible(False)
    return fig


def _draw_rewards(ax: Any, rewards: Mapping[str, Curve]) -> None:
    styles = zip(rewards.values(), COLOURS, DASHES, strict=False)
    lines = [_draw(ax, *curve, color=colour, linestyle=dash) for curve, colour, dash in styles]
    legend = ax.legend(lines, [""] * len(lines), fontsize=7, framealpha=0.7, labelspacing=0.2)
    for text, name in zip(legend.get_texts(), rewards, strict=False):
        text.set(text="".join(c if " " <= c <= "ÿ" else "?" for c in name[:24]), parse_math=False)


def _draw(ax: Any, steps: ndarray, values: ndarray, **style: Any) -> Any:
    """A long run is drawn as the means of bins, in a band from their least to their greatest."""
    values = np.where(np.abs(values) < 1e100, values, np.nan)
    if len(steps) > _POINTS:
        starts = np.linspace(0, len(steps), _POINTS, endpoint=False).astype(int)
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        known = np.add.reduceat(np.isfinite(values).astype(int), starts)
        values = np.add.reduceat(np.nan_to_num(values), starts) / np.where(known, known, np.nan)
        steps = steps[starts]
        ax.fill_between(steps, low, high, color=style["color"], alpha=0.2, lw=0)
    return ax.plot(steps, values, linewidth=1.2, marker="." * (len(steps) < 20), **style)[0]
