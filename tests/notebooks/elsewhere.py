"""Copies of the checkout, and Pythons that do not have the course, for trying installations."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from grpo_helpers.classroom.build import plan
from tests.notebooks.running import ROOT

# The tests' own pip calls need no network. pip reads this 0 as "do not isolate the build".
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}


def call(*command, cwd=None, env=OFFLINE):
    """Run a command that must succeed. Returns what it printed."""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_all(folder):
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    settings = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    call("git", *settings, "commit", "--no-verify", "-m", "Start", cwd=folder)


def fresh_checkout(folder):
    """A git repository of the course with newly built notebooks, whatever is typed in ours."""
    for name in ("grpo_helpers", "scripts", "solutions"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = "pyproject.toml hatch_build.py Makefile constraints.txt README.md LICENSE .gitignore"
    for name in files.split():
        shutil.copy(ROOT / name, folder)
    for target in plan(folder / "solutions"):
        target.write()
    commit_all(folder)
    return folder


def build_wheel(checkout, folder):
    """As `python -m build` does it: the sdist first, and the wheel from that."""
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, checkout)
    return next(folder.glob("*.whl"))


def site_packages(python):
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(call(python, "-c", code).strip())


def python_without_course(folder, base=sys.executable, over=None):
    """A new environment that sees every package of `base` but ours, and installs into itself.

    The packages in the folder `over` take the place of their namesakes.
    """
    call(base, "-m", "venv", "--without-pip", folder)
    borrowed = folder.with_name(f"{folder.name}-borrowed")  # outside, so pip removes none of it
    borrowed.mkdir()
    entries = [*site_packages(base).iterdir(), *(over.iterdir() if over else [])]
    by_package = {(e.name.partition("-")[0], e.suffix == ".dist-info"): e for e in entries}
    for entry in by_package.values():
        if "grpo" not in entry.name:
            (borrowed / entry.name).symlink_to(entry)
    python = folder / "bin" / "python"
    (site_packages(python) / "borrowed.pth").write_text(str(borrowed))
    return python
