"""Real JupyterLab on loopback, driven by headless Chromium."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import Page, expect, sync_playwright

PATIENCE = 180  # seconds; only a failure waits this long
NOTEBOOK = "window.jupyterapp.shell.currentWidget"

# Without these Chromium calls Google's services as it starts.
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
UNUSED_ON_SERVER = [
    "jupyter_lsp",
    "jupyter_server_terminals",
    "notebook",
    "nbgrader.server_extensions.assignment_list",
    "nbgrader.server_extensions.course_list",
    "nbgrader.server_extensions.formgrader",
    "nbgrader.server_extensions.validate_assignment",
]
UNUSED_IN_PAGE = ["@jupyter/nbgrader", "@jupyterlab/apputils-extension:announcements"]
SETTINGS = {
    "config/jupyter_server_config.json": {
        "ServerApp": {"jpserver_extensions": dict.fromkeys(UNUSED_ON_SERVER, False)},
        "LabApp": {"extension_manager": "readonly", "expose_app_in_browser": True},
    },
    "config/labconfig/page_config.json": {
        "disabledExtensions": dict.fromkeys(UNUSED_IN_PAGE, True)
    },
}


def need_chromium():
    if not find_chromium():
        assert not os.environ.get("CI"), "CI must run the browser test, and has no Chromium"
        pytest.skip("needs Chromium or Chrome on the PATH, or named by the variable CHROMIUM")


def find_chromium():
    """The browser named by the variable CHROMIUM, or else one on the PATH."""
    names = [os.environ.get("CHROMIUM", "chromium"), "google-chrome", "chromium-browser"]
    return next(filter(None, map(shutil.which, names)), None)


@dataclass
class Lab:
    page: Page
    address: str
    token: str

    def open(self, name):
        """Show one notebook, and wait for its kernel."""
        self.page.goto(f"{self.address}/lab/tree/{name}?reset&token={self.token}")
        self.wait_for(name)

    def open_front_door(self):
        """Go to the server's bare address."""
        self.page.goto(f"{self.address}/?token={self.token}")

    def wait_for(self, name):
        self.page.wait_for_function(
            f"""() => window.jupyterapp && {NOTEBOOK}?.context?.path === {json.dumps(name)}
                && {NOTEBOOK}.sessionContext.session?.kernel?.status === "idle" """,
            polling=200,
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name):
        self.page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)

    def run_all(self):
        """Run All Cells, and wait until the last has run and the kernel is idle."""
        last = f"{NOTEBOOK}.content.widgets.findLast(cell => cell.model.type === 'code').model"
        self.page.evaluate(f"{last}.executionCount = null")
        self.start("notebook:run-all-cells")
        self.page.wait_for_function(f"() => {last}.executionCount", polling=200)
        self.wait_for(self.page.evaluate(f"{NOTEBOOK}.context.path"))

    def start(self, name):
        """Begin a command, and do not wait for it."""
        self.page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)

    def index(self, cell_id):
        ids = self.page.evaluate(f"{NOTEBOOK}.content.widgets.map(cell => cell.model.id)")
        return ids.index(cell_id)

    def cell(self, cell_id):
        return self.page.locator(".jp-Notebook:visible .jp-Cell").nth(self.index(cell_id))

    def output(self, cell_id):
        return self.cell(cell_id).locator(".jp-OutputArea")

    def select(self, cell_id):
        self.page.evaluate(f"{NOTEBOOK}.content.activeCellIndex = {self.index(cell_id)}")

    def run(self, *cell_ids):
        for cell_id in cell_ids:
            self.select(cell_id)
            self.command("notebook:run-cell")

    def type(self, cell_id, text):
        """Replace a cell's text through its editor."""
        self.cell(cell_id).locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def screenshot(self, name, cell_id=None):
        """Keep a picture of the window, if the variable SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            if cell_id:
                self.cell(cell_id).evaluate("cell => cell.scrollIntoView()")
            self.page.wait_for_timeout(700)
            self.page.screenshot(path=Path(folder, f"{name}.png"))

    def errors(self):
        """The text of every traceback and of everything on stderr."""
        kinds = '[data-mime-type$="jupyter.stderr"], [data-mime-type$="jupyter.error"]'
        return self.page.locator(kinds).all_text_contents()

    def pixels(self, image):
        """What an <img> shows. Its address would change even if the same picture were sent."""
        return image.evaluate(
            """async image => {
                await image.decode().catch(() => {});
                const canvas = document.createElement("canvas");
                [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
                if (!image.complete || !canvas.width) return null;
                canvas.getContext("2d").drawImage(image, 0, 0);
                return canvas.toDataURL();
            }"""
        )

    def changes(self, image, before):
        """Whether the image comes to show something other than `before`."""
        deadline = time.monotonic() + PATIENCE
        while before and time.monotonic() < deadline:
            if self.pixels(image) not in (None, before):
                return True
            self.page.wait_for_timeout(300)
        return False

    def stop_kernel(self):
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")


@contextmanager
def jupyterlab(folder, state=None, make=None):
    """JupyterLab serving `folder`, with none of the user's own Jupyter settings or state.

    `state` is a folder that keeps those between servers. With `make`, a list of its arguments,
    `folder` is a checkout and the server is that of `make lab`.
    """
    need_chromium()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w") as log:
        state = state or scratch
        for name, content in SETTINGS.items():
            Path(state, name).parent.mkdir(parents=True, exist_ok=True)
            Path(state, name).write_text(json.dumps(content))
        env = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        env |= {"JUPYTER_CONFIG_DIR": f"{state}/config", "JUPYTER_DATA_DIR": f"{state}/data"}
        env |= {"JUPYTER_TOKEN": token}
        options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"]
        if make is None:
            command = [sys.executable, "-m", "grpo_helpers", "lab", ".", *options]
        else:
            command = ["make", "lab", *make, f"LAB_ARGS={' '.join(options)}"]
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            _wait_for(port, server, Path(log.name), PATIENCE if make is None else 5 * PATIENCE)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
                page = browser.new_page(viewport={"width": 1280, "height": 720})
                page.set_default_timeout(PATIENCE * 1000)
                expect.set_options(timeout=PATIENCE * 1000)
                yield Lab(page, f"http://127.0.0.1:{port}", token)
                browser.close()
        finally:
            _stop(server)


def _stop(server):
    """The server and all that it started, kernels included."""
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
        os.killpg(server.pid, signal.SIGTERM)
        for process in psutil.wait_procs(family, timeout=30)[1]:
            process.kill()
    server.wait()


def _wait_for(port, server, log, seconds):
    deadline = time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
