"""`make resolve`: the pins have wheels for every Python and machine that the installer accepts.

It asks the package index, and installs nothing.
"""

import os
import subprocess

import pytest
from uv import find_uv_bin

from scripts import install
from tests.notebooks.running import ROOT

GLIBC = "manylinux_{}_{}".format(*install.OLDEST_GLIBC)
MACHINES = [f"x86_64-{GLIBC}", f"aarch64-{GLIBC}", "aarch64-apple-darwin"]
PYTHONS = [f"3.{minor}.0" for minor in range(install.OLDEST[1], install.NEWEST[1] + 1)]


def resolve(python, machine, macos=install.OLDEST_MACOS[0]):
    command = [find_uv_bin(), "pip", "compile", "pyproject.toml", "--all-extras", "--quiet"]
    command += ["-c", "constraints.txt", "--only-binary", ":all:", "--system-certs"]
    command += ["--python-version", python, "--python-platform", machine]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos}.0", "UV_PYTHON_DOWNLOADS": "never"}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("python", PYTHONS)
def test_the_pins_resolve(python, machine):
    done = resolve(python, machine)
    assert done.returncode == 0, done.stderr
    assert "\njupyterlab==" in done.stdout


@pytest.mark.parametrize(
    ("machine", "macos"),
    [("x86_64-apple-darwin", 15), ("aarch64-apple-darwin", 13), ("x86_64-unknown-linux-musl", 14)],
)
def test_a_machine_that_is_refused_really_has_no_wheels(machine, macos):
    assert "no wheels with a matching platform" in " ".join(
        resolve("3.12", machine, macos).stderr.split()
    )
