"""Controls above a picture, in a form that is still readable after the kernel has gone.

A widget exists only in its kernel. So the picture is an ordinary output, which the notebook saves,
and each redraw updates it. Importing this module imports ipywidgets.
"""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure

from grpo_helpers import runtime
from grpo_helpers.views.style import BLUE, Picture, canvas, png

RERUN = (
    "This is the last picture. To bring back its controls, run the set-up cell at the top of the "
    "notebook, and then this cell."
)
# JupyterLab shows an error for a widget whose kernel has gone, or marks it as disconnected.
_ALIVE = ".grpo-controls:not(.jupyter-widgets-disconnected)"
_STYLE = f"""<style>
.jp-OutputArea:has({_ALIVE}) .jp-OutputArea-child:has(.grpo-rerun),
.jp-OutputArea:not(:has({_ALIVE})) .jp-OutputArea-child:has(+ * .grpo-rerun) {{ display: none }}
.grpo-rerun {{ border-left: 4px solid {BLUE}; padding: 4px 12px }}
</style>"""


class CannotDraw(ValueError):
    """The controls are set to something that has no picture. The message says what to change."""


class Explorer(ipywidgets.VBox):
    """Rows of controls above a picture that `draw` makes anew whenever a control changes."""

    def __init__(self, draw: Callable[[], Figure], rows: Sequence[Sequence[Any]]) -> None:
        self._draw, self._outputs = draw, list[Picture]()
        self._picture, self._problem = canvas(draw()), ipywidgets.HTML()
        for control in (control for row in rows for control in row):
            control.observe(self._redraw, "value")
        boxes = [ipywidgets.HBox(list(row), layout={"flex_flow": "row wrap"}) for row in rows]
        super().__init__([*boxes, self._problem, self._picture])

    def _redraw(self, _change: object) -> None:
        """A callback's exception would vanish into the log, so it is shown under the controls."""
        try:
            self._picture.value, self._problem.value = png(self._draw()), ""
        except CannotDraw as error:
            self._problem.value = f"<b>{html.escape(str(error))}</b>"
        except Exception as error:
            self._problem.value = "<b>Could not draw this:</b> " + html.escape(repr(error))
        else:
            for output in self._outputs:
                output.show(bytes(self._picture.value))

    def _ipython_display_(self) -> None:
        if runtime.on_colab():
            # Colab saves the state of widgets with the notebook, and draws them from that.
            display(ipywidgets.VBox(self.children))
            print("After a restart, run the set-up cell and then this one to wake the controls.")
            return
        controls = ipywidgets.VBox(self.children[:-1])
        controls.add_class("grpo-controls")
        # A notebook that is not trusted shows the text in place of the widget.
        view = {"version_major": 2, "version_minor": 0, "model_id": controls.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)
        note = f'<div class="grpo-rerun">{RERUN}</div>{_STYLE}'
        display({"text/html": note, "text/plain": RERUN}, raw=True)
        self._outputs.append(Picture("The picture that the controls change"))
        self._outputs[-1].show(bytes(self._picture.value))


def choice(label: str, options: Mapping[str, float], value: float) -> Any:
    """A drop-down list. A slider over fixed options would ignore a value that is typed into it."""
    return ipywidgets.Dropdown(
        options=list(options.items()),
        value=value,
        description=label,
        style={"description_width": "initial"},
        layout={"width": "auto", "margin": "2px 16px 2px 2px"},
    )
