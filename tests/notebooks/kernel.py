"""A real kernel to run cells in one at a time, and to interrupt."""

import os
from contextlib import contextmanager
from dataclasses import dataclass, field

from jupyter_client import KernelManager


@dataclass
class Outputs:
    """What a cell leaves on the page, and everything that it showed on the way."""

    final: list[dict] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)

    @property
    def text(self):
        return "\n".join(filter(None, map(_text, self.final)))

    @property
    def html(self):
        return "".join(output.get("data", {}).get("text/html", "") for output in self.final)

    @property
    def pictures(self):
        return [o["data"]["image/png"] for o in self.final if "image/png" in o.get("data", {})]

    @property
    def errors(self):
        return [output["ename"] for output in self.final if "ename" in output]

    def add(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "update_display_data":
            for output in self.final:
                if output.get("transient") == content["transient"]:
                    output.update(content)
        elif kind in ("stream", "display_data", "execute_result", "error"):
            self.final.append(content)
        else:
            return
        self.shown.append(_text(content))


def _text(output):
    plain = output.get("text") or output.get("data", {}).get("text/plain", "")
    return (plain or "\n".join(output.get("traceback", []))).rstrip("\n")


@contextmanager
def kernel(folder, python=None):
    """Yields `run(source, interrupt_at=None)`, which interrupts once that text has been shown."""
    manager = KernelManager()
    if python:
        manager.kernel_spec.argv[0] = str(python)
    manager.start_kernel(cwd=str(folder), env=dict(os.environ))
    client = manager.client()
    client.start_channels()

    def run(source, interrupt_at=None):
        outputs, waiting = Outputs(), [interrupt_at] * bool(interrupt_at)

        def receive(message):
            outputs.add(message)
            if waiting and outputs.shown and waiting[0] in outputs.shown[-1]:
                waiting.clear()
                manager.interrupt_kernel()

        client.execute_interactive(source, output_hook=receive, timeout=600, stop_on_error=False)
        return outputs

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
