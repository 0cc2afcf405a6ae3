"""Release 0.1.0, taken from the repository's history."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "bbd3283"
ROOT = Path(__file__).parents[2]


def unpack(folder):
    tree = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if tree.returncode:
        pytest.skip(f"needs a clone with the commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(tree.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return folder


def python(tree, *arguments, cwd):
    """Run Python with the package that is in `tree`, and return what it printed."""
    env = {**os.environ, "PYTHONPATH": str(tree)}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
