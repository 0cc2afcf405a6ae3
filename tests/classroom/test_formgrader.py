"""A marker's round in real Formgrader, in a real browser with no network."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from nbgrader.api import Gradebook
from playwright.sync_api import sync_playwright

from tests.classroom.handins import SMALL, command, grades, lay_out, solved, write_solutions
from tests.notebooks.jupyterlab import PATIENCE, QUIET, find_chromium

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_chromium(), reason="needs Chromium")]
SCRIPT = "<script>document.title = 'taken'</script>"


@contextmanager
def formgrader(course, scratch):
    """A page that is logged in to a server in `course`, and Formgrader's address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyter_server", "--allow-root", *options],
        cwd=course,
        env={**os.environ, "JUPYTER_RUNTIME_DIR": str(scratch), "JUPYTER_CONFIG_DIR": str(scratch)},
    )
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)
            page = browser.new_page(extra_http_headers={"Authorization": f"token {token}"})
            page.set_default_timeout(PATIENCE * 1000)
            page.route(lambda url: "//127.0.0.1" not in url, lambda route: route.abort())
            yield page, f"http://127.0.0.1:{port}/formgrader"
    finally:
        server.terminate()
        server.wait()


def test_autograde_mark_and_clear_the_flag(tmp_path):
    course = tmp_path / "course"
    command("release", course, "--source", write_solutions(tmp_path / "s"), "--lesson", 1)
    work = solved().type("why", f"Less noise. {SCRIPT}").add("def check(): pass")
    work.duplicate("double").add(f"from IPython.display import HTML\nHTML({SCRIPT!r})")
    lay_out(tmp_path, {"in/s01/a.ipynb": work, "roster.csv": "id,name\ns02,Student B"})
    command("grade", tmp_path / "in", "--out", course, "--roster", tmp_path / "roster.csv")
    assert grades(course)["s01"]["status"] == "review"

    with formgrader(course, tmp_path / "jupyter") as (page, address):
        page.goto(f"{address}/gradebook/{SMALL}/{SMALL}", wait_until="networkidle")
        assert "s01" in page.text_content("body") and "None" not in page.text_content("table")
        with Gradebook(f"sqlite:///{course}/gradebook.db", "grpo") as gradebook:
            notebook = gradebook.find_submission_notebook(SMALL, SMALL, "s01").id
        page.goto(f"{address}/submissions/{notebook}/", wait_until="networkidle")
        assert "Review: not on the roster" in page.inner_text("body")

        again = page.request.post(f"{address}/api/submission/{SMALL}/s01/autograde", timeout=0)
        assert again.json()["success"], again.text()
        page.reload(wait_until="networkidle")
        text = page.inner_text("body")
        assert "Review: may be patching the checker" in text
        assert f"Less noise. {SCRIPT}" in text
        assert page.title() != "taken"
        with page.expect_response("**/api/grade/*"):
            page.fill("#why", "3")
            page.locator("#why").blur()
        with page.expect_response("**/flag"):
            page.keyboard.press("Control+Shift+F")

    command("grade", "--out", course, "--no-feedback")
    row = grades(course)["s01"]
    assert (row["score"], row["status"]) == ("9", "graded")
    assert "reviewed: may be patching" in row["detail"]
