"""Lesson 07's pictures and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from grpo_helpers.views.style import BLUE, COLOURS, DASHES, GREY, INK, RED, figure, show

if TYPE_CHECKING:
    from grpo_helpers.training.methods.comparison import Result
    from grpo_helpers.training.run import Run
    from grpo_helpers.training.tasks.reasoning_exam import Exam


def print_responses(exam: Exam, count: int = 8) -> None:
    """The first responses of an exam, with their rewards."""
    from grpo_helpers.training.tasks.digit_sums import EOS, SYMBOLS

    width = 2 * exam.prompts.shape[1] + 1
    print(f"{'prompt':{width}} truth   {'response':{width + 8}} reward")
    columns = exam.prompts.tolist(), exam.truths.flat, exam.tokens.tolist(), exam.right.flat
    for prompt, truth, tokens, right in list(zip(*columns, strict=True))[:count]:
        tokens = tokens[: tokens.index(EOS) + 1] if EOS in tokens else tokens
        question, response = "+".join(map(str, prompt)), " ".join(SYMBOLS[t] for t in tokens)
        print(f"{question:{width}} {truth:5}   {response:{width + 8}} {right:6d}")


def plot_growth(runs: Mapping[str, Run]) -> None:
    """A panel for each run, with accuracy and response length over the same steps."""
    fig, axes = figure(1, len(runs), size=(9.0 if len(runs) > 1 else 7.0, 3.5))
    top = np.ceil(max(run["length"].max() for run in runs.values())) + 1
    for ax, (name, run) in zip(axes, runs.items(), strict=True):
        lines = ax.plot(run["step"], run["reward"], color=BLUE, label="accuracy (left axis)")
        ax.set(title=name, xlabel="step", ylim=(0, 1.03))
        ax.set_ylabel("accuracy on the batch", color=BLUE)
        right = ax.twinx()
        lines += right.plot(run["step"], run["length"], "--", c=RED, label="length (right axis)")
        right.set(ylim=(0, top))
        right.set_ylabel("response length (tokens)", color=RED)
        right.spines["top"].set_visible(False)
    fig.legend(handles=lines, loc="outside upper center", ncols=2, frameon=False)
    show(fig, f"Accuracy and response length against the step: {', '.join(runs)}")


def plot_pass_at_k(ks: Sequence[int], panels: Mapping[str, Mapping[str, Sequence[float]]]) -> None:
    """A panel for each meaning of success, with a curve for each policy."""
    fig, axes = figure(1, len(panels), size=(9.0, 3.5), sharey=True)
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        for (name, rates), colour, dash, mark in zip(
            curves.items(), COLOURS, DASHES, "os^D", strict=False
        ):
            ax.plot(ks, rates, color=colour, linestyle=dash, marker=mark, label=name)
        ax.set_xscale("log", base=2)
        ax.set_xticks(ks, map(str, ks))
        ax.set(title=title, xlabel="k, the number of tries", ylim=(-0.03, 1.03))
    axes[0].set_ylabel("pass@k on held-out prompts")
    legend = axes[0].get_legend_handles_labels()
    fig.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    show(fig, f"pass@k against k, counting: {', '.join(panels)}")


def draw_credit(
    tokens: Sequence[str], values: Sequence[float], advantages: Mapping[str, Sequence[float]]
) -> None:
    """A critic's values along one response, and each method's advantage for every token."""
    fig, (first, *others) = figure(1, 1 + len(advantages), size=(9.0, 2.7))
    places = range(len(tokens))
    first.plot(places, values, "o-", color=INK)
    first.set(title="the critic", ylabel="value before the token", ylim=(0, 1.05))
    limits = 1.1 * np.min([*advantages.values()], initial=0), 1.1 * np.max([*advantages.values()])
    for ax, (name, heights) in zip(others, advantages.items(), strict=True):
        ax.bar(places, heights, color=[BLUE if height > 0 else RED for height in heights])
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(title=name, ylim=limits)
    others[0].set_ylabel("advantage")
    for ax in (first, *others):
        ax.set_xticks(places, tokens)
        ax.set_xlabel("token")
    show(fig, f"A critic's values, and each token's advantage with {', '.join(advantages)}")


def show_comparison(
    results: Mapping[str, Sequence[Result]], megabytes: Mapping[str, float]
) -> None:
    """Each method's mean held-out accuracy over its seeds, and a table of what it cost."""
    fig, (ax,) = figure(size=(7.5, 3.5))
    print(f"{'method':10} {'lr':>7} {'length':>7} {'seconds':>8} {'peak MB':>8}   accuracy by seed")
    for (method, seeds), colour, dash in zip(results.items(), COLOURS, DASHES, strict=False):
        curves = np.array([list(result.curve.values()) for result in seeds])
        ax.plot(list(seeds[0].curve), curves.mean(0), color=colour, linestyle=dash, label=method)
        length, seconds = np.mean([(result.length, result.seconds) for result in seeds], axis=0)
        print(
            f"{method:10} {seeds[0].run.settings.lr:7g} {length:7.1f} {seconds:8.1f}",
            f"{megabytes[method]:8.1f}  ",
            "  ".join(f"{result.accuracy:.2f}" for result in seeds),
        )
    ax.set(xlabel="responses sampled", ylabel="held-out accuracy", ylim=(0, 1))
    ax.legend(frameon=False, loc="lower right")
    show(fig, f"Held-out accuracy against the responses sampled, for {', '.join(results)}")
