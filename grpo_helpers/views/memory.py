"""Lesson 07's widget: what PPO, GRPO and DPO need, against a 16 GB card."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from grpo_helpers.training.analysis.memory_budget import METHODS, Setup, gigabytes
from grpo_helpers.views.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, figure, live

if TYPE_CHECKING:
    from ipywidgets import VBox
    from matplotlib.figure import Figure

CARD = 16
BILLIONS = (0.135, 0.36, 0.5, 1.5, 3, 7, 14, 32, 70)
FILLS = ((BLUE, ""), (ORANGE, "//"), (GREEN, ".."), (PURPLE, "xx"), (GREY, ""))


def memory_figure(setup: Setup) -> Figure:
    fig, (ax,) = figure(size=(9.0, 2.9))
    budgets = [gigabytes(method, setup) for method in METHODS]
    totals = np.zeros(len(METHODS))
    for part, (colour, hatch) in zip(budgets[0], FILLS, strict=True):
        sizes = [budget[part] for budget in budgets]
        if any(sizes):
            ax.barh(METHODS, sizes, left=totals, color=colour, hatch=hatch, ec="white", label=part)
        totals += sizes
    for row, total in enumerate(totals):
        verdict = f"{total:,.1f} GB: {'fits' if total <= CARD else 'too big'}"
        box = {"color": "white", "pad": 1}
        ax.annotate(
            verdict, (total, row), (6, 0), textcoords="offset points", va="center", bbox=box
        )
    ax.axvline(CARD, color=INK, linestyle="--", label=f"a {CARD} GB card")
    ax.set(xlabel="estimated GPU memory (GB)", xlim=(0, 1.25 * max(CARD, *totals)))
    ax.invert_yaxis()
    ax.grid(False, axis="y")
    fig.legend(loc="outside upper center", ncols=6, frameon=False, columnspacing=1.2)
    return fig


def memory_explorer() -> VBox:
    import ipywidgets

    from grpo_helpers.views.widgets import choice

    size = choice("parameters", {f"{billions:g}B": billions for billions in BILLIONS}, 0.5)
    bits = choice("precision", {f"{bits}-bit": bits for bits in (4, 16, 32)}, 16)
    tokens = choice("tokens", {str(2**power): 2**power for power in range(7, 14)}, 1024)
    lora = ipywidgets.Checkbox(description="LoRA", indent=False)
    judged = ipywidgets.Checkbox(description="a reward model, not a verifier", indent=False)

    def draw() -> Figure:
        setup = Setup(size.value * 1e9, bits.value, lora.value, tokens.value, judged.value)
        return memory_figure(setup)

    return live(draw, [[size, bits, tokens], [lora, judged]])
