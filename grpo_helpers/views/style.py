"""One look for every picture, and the two ways to show one: still, or behind controls."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipywidgets import Image, VBox, Widget
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8A8A8A", "#222222"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, GREY)
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (8, 2)))
DPI = 100


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (9.0, 3.2), **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure and its axes as a flat list. It bypasses pyplot, so nothing is left open."""
    from matplotlib.figure import Figure

    fig = Figure(figsize=size, dpi=DPI, layout="constrained", facecolor="white")
    axes = list(fig.subplots(rows, columns, squeeze=False, **options).flat)
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.set_axisbelow(True)
    return fig, axes


def png(fig: Figure) -> bytes:
    buffer = io.BytesIO()
    fig.savefig(buffer, format="png", dpi=DPI)
    return buffer.getvalue()


def show(fig: Figure, alt: str = "") -> None:
    """Display a figure as a plain image. `alt` describes it for a screen reader."""
    Picture(alt).show(png(fig))


class Picture:
    """An output that holds a PNG. Showing another replaces it, in the saved notebook too."""

    def __init__(self, alt: str) -> None:
        self.alt = alt
        self._output: Any = None

    def show(self, picture: bytes) -> None:
        from IPython.display import display

        # Raw data, since the `Image` of Colab's IPython takes no description.
        data = {"image/png": base64.b64encode(picture).decode()}
        data["text/plain"] = self.alt or "A picture"
        options: dict[str, Any] = {"raw": True, "metadata": {"image/png": {"alt": self.alt}}}
        if self._output is None:
            self._output = display(data, display_id=True, **options)
        else:
            self._output.update(data, **options)


def canvas(fig: Figure) -> Image:
    """An image widget whose `value` can be replaced without flicker."""
    import ipywidgets

    layout = ipywidgets.Layout(width=f"{fig.get_figwidth() * DPI:.0f}px", max_width="100%")
    return ipywidgets.Image(value=png(fig), format="png", layout=layout)


def slider(label: str, value: float, low: float, high: float, step: float = 1) -> Widget:
    """A labelled slider, of whole numbers if `value` and `step` are ints."""
    import ipywidgets

    whole = isinstance(value, int) and isinstance(step, int)
    return (ipywidgets.IntSlider if whole else ipywidgets.FloatSlider)(
        value=value,
        min=low,
        max=high,
        step=step,
        description=label,
        continuous_update=False,
        style={"description_width": "initial"},
    )


def live(draw: Callable[[], Figure], rows: Sequence[Sequence[Widget]]) -> VBox:
    """Rows of controls above a picture that `draw` makes anew whenever a control changes."""
    from grpo_helpers.views.widgets import Explorer

    return Explorer(draw, rows)
