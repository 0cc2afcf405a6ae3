"""The pictures and the widget of lesson 02."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from grpo_helpers.views import style
from grpo_helpers.views.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, figure, show

if TYPE_CHECKING:
    from ipywidgets import VBox
    from matplotlib.figure import Figure

Estimators = Mapping[str, Callable[[ndarray, ndarray], ndarray]]
LOOKS = {"k1": (BLUE, "-", "o"), "k2": (ORANGE, "--", "s"), "k3": (GREEN, "-.", "^")}
"""Each estimator's colour, line and marker, in every picture."""
TRIALS = 20_000


def plot_terms(policy: ndarray, ref: ndarray, terms: ndarray) -> None:
    """Two distributions, and what each token adds to the KL between them."""
    fig, (left, right) = figure(1, 2, size=(9, 2.8))
    _pair(left, policy, ref)
    left.set_title("Two distributions")
    right.bar_label(right.bar(range(len(terms)), terms, 0.6, color=PURPLE), fmt="{:+.2f}")
    right.axhline(0, color=INK, linewidth=0.8)
    right.margins(y=0.15)
    right.set(xticks=range(len(terms)), xlabel="token", ylabel="term of the sum (nats)")
    right.set_title(f"The terms add up to {terms.sum():.4f}")
    show(fig, "Single terms of the KL can be negative, although their sum is not")


def plot_leash(
    betas: ndarray, policies: ndarray, names: Sequence[str], scores: Mapping[str, ndarray]
) -> None:
    """The best policy [betas, responses] for each β, and its mean of each kind of score."""
    fig, (left, right) = figure(1, 2, size=(9, 3.4), sharex=True)
    for name, share, dash in zip(names, policies.T, style.DASHES, strict=False):
        left.plot(betas, share, linestyle=dash, label=name)
    for (name, score), dash in zip(scores.items(), ("--", "-"), strict=True):
        right.plot(betas, policies @ score, color=INK, linestyle=dash, label=name)
    left.set(ylabel="probability", title="What the policy says", xscale="log")
    right.set(ylabel="mean score", title="What it is worth")
    left.invert_xaxis()
    left.xaxis.set_major_formatter("{x:g}")
    for ax in (left, right):
        ax.set_xlabel("β (the penalty weakens to the right)")
        ax.legend(frameon=False, fontsize=9, loc="upper left")
    show(fig, "As the penalty weakens the reward keeps rising, but quality rises and then falls")


def plot_control_variate(weights: ndarray, values: ndarray, policy: ndarray) -> None:
    """Each token's value [weights, tokens] as more of the control variate is added."""
    fig, (left, right) = figure(1, 2, size=(9, 3.4))
    mean = values @ policy
    for token, (column, dash) in enumerate(zip(values.T, style.DASHES, strict=False)):
        left.plot(weights, column, linestyle=dash, label=f"token {token}")
    left.axhline(0, color=INK, linewidth=0.8)
    left.set(ylabel="value of one sample", title="The values move")
    right.plot(weights, mean, color=INK, label="mean")
    right.plot(weights, np.sqrt((values - mean[:, None]) ** 2 @ policy), "--", c=INK, label="std")
    right.set(ylabel="nats", ylim=(0, None), title="The mean stays; the std changes")
    for ax in (left, right):
        ax.axvline(1, color=GREY, linestyle=":")
        ax.set_xticks([0, 0.5, 1, 1.5], ["0\n(k1)", "0.5", "1\n(k3)", "1.5"])
        ax.set_xlabel("weight λ of the control variate")
        ax.legend(frameon=False, fontsize=9, loc="upper left" if ax is left else "lower left")
    left.legend(frameon=False, fontsize=9, ncols=2, loc="upper left")
    show(fig, "The control variate changes the spread of the values and leaves their mean alone")


def plot_estimators(estimators: Estimators) -> None:
    """Each estimator's value for one sample, against d."""
    fig, (ax,) = figure(size=(7, 3.4))
    d = np.linspace(-3, 3, 121)
    for name, estimator in estimators.items():
        colour, dash, _ = LOOKS[name]
        ax.plot(d, estimator(np.full_like(d, -3), d - 3), c=colour, linestyle=dash, label=name)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xlabel=r"$d = \log\pi_\mathrm{ref} - \log\pi$", ylabel="value of one sample")
    ax.set_ylim(-3.8, 7)
    ax.text(-3, -3.4, "← the policy likes the token more", size=9)
    ax.text(2.8, -3.4, "the reference likes it more →", size=9, ha="right")
    ax.legend(frameon=False, loc="upper center", ncols=3)
    show(fig, "k1 is a line, k2 a parabola, and k3 is linear on the left, exponential on the right")


def lab_figure(rows: Sequence[Mapping[str, Any]], exact: Mapping[str, Sequence[float]]) -> Figure:
    """Measured rows as points, and lines from each estimator's exact bias and std at n = 1."""
    fig, axes = figure(1, 3, size=(9.6, 3.4), sharex=True)
    sizes = sorted({row["n"] for row in rows})
    smooth = np.geomspace(sizes[0], sizes[-1])
    for name, (bias, std) in exact.items():
        colour, dash, marker = LOOKS[name]
        own = [(row["n"], row["bias"], row["std"]) for row in rows if row["estimator"] == name]
        n, *measured = np.array(own).T
        predicted = [np.full_like(smooth, bias), std / np.sqrt(smooth)]
        for ax, points, line in zip(
            axes, [*measured, np.hypot(*measured)], [*predicted, np.hypot(*predicted)], strict=True
        ):
            ax.plot(smooth, line, color=colour, linestyle=dash, lw=1.2, label=f"{name} exact")
            ax.plot(n, points, marker, color=colour, fillstyle="none", label=f"{name} measured")
    for ax, title in zip(axes, ("Bias", "Std", "Both: √(bias² + std²)"), strict=True):
        ax.set(xscale="log", xlabel="samples in an estimate, n", title=title)
        if ax is not axes[0]:
            ax.set_yscale("log")
            ax.set_yticks([0.03, 0.1, 0.3, 1], ["0.03", "0.1", "0.3", "1"])
        ax.set_xticks(sizes, [str(size) for size in sizes])
        ax.minorticks_off()
    axes[0].set_ylabel("nats")
    legend = axes[0].get_legend_handles_labels()
    fig.legend(*legend, frameon=False, fontsize=9, ncols=6, loc="outside lower center")
    return fig


def plot_lab(rows: Sequence[Mapping[str, Any]], exact: Mapping[str, Sequence[float]]) -> None:
    show(lab_figure(rows, exact), "More samples shrink every estimator's std, but not k2's bias")


def plot_log(estimates: Mapping[str, ndarray], true_kl: float) -> None:
    """Estimates batch after batch, as a training log would show them."""
    fig, axes = figure(1, len(estimates), size=(9, 2.8), sharey=True)
    for ax, (name, values) in zip(axes, estimates.items(), strict=True):
        ax.plot(values, ".-", color=LOOKS[name][0], linewidth=0.6, markersize=4)
        ax.axhline(true_kl, color=INK, linestyle="--", linewidth=1, label="true KL")
        ax.set(xlabel="batch", title=name)
    axes[0].set_ylabel("estimate (nats)")
    axes[0].legend(frameon=False, loc="upper left")
    show(fig, "Far from the reference, k3 is usually too low and now and then far too high")


def plot_training(histories: Mapping[str, ndarray], names: Sequence[str]) -> None:
    """The policy [updates, responses] during training, in a panel for each loss term."""
    fig, axes = figure(1, len(histories), size=(9, 3.2), sharey=True)
    for ax, (term, history) in zip(axes, histories.items(), strict=True):
        for name, share, dash in zip(names, history.T, style.DASHES, strict=False):
            ax.plot(share, linestyle=dash, label=name)
        ax.set(xlabel="update", title=f"{term} in the loss")
    axes[0].set_ylabel("probability")
    legend = axes[0].get_legend_handles_labels()
    fig.legend(*legend, frameon=False, ncols=len(names), loc="outside lower center")
    show(fig, "With the same reward and beta, the three loss terms lead to different policies")


def sampling_figure(
    estimators: Estimators, policy: ndarray, ref: ndarray, n: int, true_kl: float
) -> Figure:
    """The two distributions, and a histogram of each estimator's estimates from n samples."""
    possible = policy > 0
    counts = np.random.default_rng(0).multinomial(n, policy[possible], TRIALS)
    logs = np.log(policy[possible]), np.log(ref[possible])
    estimates = {name: counts @ estimator(*logs) / n for name, estimator in estimators.items()}
    everything = np.concatenate([*estimates.values(), [0, true_kl]])
    margin = max(0.03 * np.ptp(everything), 1e-3)
    bins = np.linspace(everything.min() - margin, everything.max() + margin, 81)

    fig, axes = figure(len(estimates), 2, size=(9, 4.4), width_ratios=(1, 2.4))
    for ax in axes[::2]:
        ax.remove()
    left = fig.add_subplot(axes[1].get_gridspec()[:, 0])
    left.spines[["top", "right"]].set_visible(False)
    _pair(left, policy, ref)
    left.set_title(f"true KL = {true_kl:.3f} (dashed, at right)", size=11)
    for ax, (name, values) in zip(axes[1::2], estimates.items(), strict=True):
        colour = LOOKS[name][0]
        shares = np.histogram(values, bins)[0] / TRIALS
        ax.stairs(shares, bins, fill=True, color=colour)
        seen = ((bins[:-1] + bins[1:]) / 2)[shares > 0]
        ax.plot(seen, np.zeros_like(seen), "|", color=colour, clip_on=False)
        ax.axvline(true_kl, color=INK, linestyle="--", linewidth=1)
        ax.set(xlim=(bins[0], bins[-1]), ylabel="share")
        ax.tick_params(labelbottom=ax is axes[-1])
        numbers = f"mean {values.mean():z.3f}, std {values.std():.3f}"
        ax.set_title(f"{name}: {numbers}, {(values < 0).mean():.0%} negative", size=10, loc="left")
    axes[-1].set_xlabel(f"estimate from n = {n} ({TRIALS:,} trials; a tick for each value seen)")
    return fig


def estimator_explorer(kl_exact: Callable[[ndarray, ndarray], float], **estimators: Any) -> VBox:
    """A slider for each token's weight in both distributions, and one for n."""
    import ipywidgets

    from grpo_helpers.views.widgets import CannotDraw

    def weights(name: str, start: Sequence[int], least: int) -> list[Any]:
        return [style.slider(f"{name}({x})", weight, least, 50) for x, weight in enumerate(start)]

    policy, ref = weights("π", (40, 30, 20, 10), 0), weights("ref", (10, 20, 30, 40), 1)
    for slider in (*policy, *ref):
        slider.layout.width, slider.style.description_width = "204px", "42px"
    # Unlike a slider over a list of options, this one takes a value that is typed.
    n = ipywidgets.FloatLogSlider(value=16, base=2, min=0, max=10, step=1, description="n")
    n.readout_format, n.continuous_update, n.style.description_width = ".0f", False, "42px"

    def draw() -> Figure:
        p, q = (np.array([slider.value for slider in row]) for row in (policy, ref))
        if not p.any():
            raise CannotDraw("Give the policy at least one weight above 0.")
        p, q = p / p.sum(), q / q.sum()
        return sampling_figure(estimators, p, q, round(n.value), kl_exact(p, q))

    return style.live(draw, [policy, ref, [n]])


def _pair(ax: Any, policy: ndarray, ref: ndarray) -> None:
    tokens = np.arange(len(policy))
    ax.bar(tokens - 0.2, policy, 0.38, color=INK, label="policy")
    ax.bar(tokens + 0.2, ref, 0.38, color="white", edgecolor=GREY, hatch="///", label="reference")
    ax.set(xticks=tokens, xlabel="token", ylabel="probability")
    ax.margins(y=0.2)
    ax.legend(frameon=False, fontsize=9, ncols=2, loc="upper center", columnspacing=1)
