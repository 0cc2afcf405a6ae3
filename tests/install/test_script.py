"""`scripts/install.py`, with real pip and toy wheels in a local index."""

import os
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.specifiers import SpecifierSet

from scripts import install
from scripts.install import Machine, Python
from tests.install.wheels import toy_wheel
from tests.notebooks.elsewhere import site_packages
from tests.notebooks.running import ROOT

LINUX, MAC = Machine("Linux", "x86_64", "2.36"), Machine("Darwin", "arm64", "14.0")
USUAL = Python([3, 11, 0], "CPython", "x86_64", 64, False, [])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds of torch")


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def test_every_pin_admits_every_supported_python():
    minors = range(install.OLDEST[1], install.NEWEST[1] + 1)
    pythons = [f"3.{minor}.{patch}" for minor in minors for patch in range(20)]
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    needs = {
        found.name: SpecifierSet(found.metadata.get("Requires-Python") or "")
        for found in metadata.distributions()
        if f"{found.name}=={found.version}" in pins
    }
    assert len(needs) > 100
    assert not {
        name: str(need) for name, need in needs.items() if not all(map(need.contains, pythons))
    }


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (Machine("Darwin", "x86_64", "15.1"), "Intel Macs"),
        (Machine("Darwin", "arm64", "13.6.1"), "macOS 14 or newer, and this is 13.6.1"),
        (Machine("Linux", "x86_64", "2.17"), "glibc 2.28"),
        (Machine("Linux", "x86_64", ""), "another C library"),
        (Machine("Linux", "armv7l", "2.36"), "armv7l"),
        (Machine("Windows", "AMD64", ""), "conda"),
    ],
)
def test_a_machine_with_no_torch_is_told_before_anything_is_made(
    machine, words, tmp_path, monkeypatch
):
    monkeypatch.setattr(install, "this_machine", lambda: machine)
    monkeypatch.setattr(sys, "argv", ["install.py", str(tmp_path / "venv"), "constraints.txt"])
    with pytest.raises(SystemExit) as stop:
        install.main()
    assert words in str(stop.value) and "docs/colab.md" in str(stop.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "machine", [LINUX, MAC, Machine("Darwin", "arm64", "26"), Machine("Linux", "aarch64", "2.28")]
)
def test_ordinary_machines_are_served(machine):
    assert install.machine_fault(machine) == ""


@pytest.mark.parametrize(
    ("changes", "machine", "words"),
    [
        ({"version": [3, 10, 13]}, LINUX, "is Python 3.10.13"),
        ({"version": [3, 15, 0]}, LINUX, "is Python 3.15.0"),
        ({"implementation": "PyPy"}, LINUX, "PyPy"),
        ({"free_threaded": True}, LINUX, "free-threaded"),
        ({"missing": ["ensurepip", "pip"]}, LINUX, "apt install python3-venv"),
        ({"missing": ["sqlite3"]}, LINUX, "sqlite3"),
        ({}, MAC, "build for x86_64"),
    ],
)
def test_a_python_that_cannot_work_is_named_with_its_fault(changes, machine, words):
    assert words in install.python_fault(USUAL._replace(**changes), machine)


@pytest.mark.parametrize("changes", [{}, {"version": [3, 14, 1]}, {"missing": ["pip"]}])
def test_the_ends_of_the_range_are_accepted(changes):
    assert install.python_fault(USUAL._replace(**changes), LINUX) == ""


def test_a_python_that_cannot_work_is_passed_over_unless_it_was_named(tmp_path, monkeypatch):
    early, late, machine = tmp_path / "early", tmp_path / "late", install.this_machine()
    program(early, "python3", """echo '[[3, 15, 0], "CPython", "x86_64", 64, false, []]'""")
    program(early, "python3.14", "exit 127")
    program(late, "python3.11", f'exec "{sys.executable}" "$@"')
    monkeypatch.setenv("PATH", f"{early}:{late}")
    assert install.choose_python("", machine) == str(late / "python3.11")
    with pytest.raises(install.CannotInstall, match="python3 is Python 3.15.0"):
        install.choose_python(str(early / "python3"), machine)
    monkeypatch.setenv("PATH", str(early))
    with pytest.raises(install.CannotInstall, match="python3.14 does not run"):
        install.choose_python("", machine)


@pytest.fixture
def installer(tmp_path):
    """Runs the script where pip knows two local indexes and nothing else. Returns its torch."""
    for index, version in ("usual", "1.0"), ("cpu", "1.0+cpu"):
        (tmp_path / index / "torch").mkdir(parents=True)
        wheel = toy_wheel(tmp_path / index / "torch", "torch", version)
        wheel.with_name("index.html").write_text(f'<a href="{wheel.as_uri()}">{wheel.name}</a>')
    (tmp_path / "pins.txt").write_text("torch==1.0\n")
    program(tmp_path / "bin", "nvidia-smi", "exit 9")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": (tmp_path / "usual").as_uri()}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PATH": f"{tmp_path / 'bin'}:{env['PATH']}"}

    def run(*options, index="cpu", **more):
        command = [sys.executable, ROOT / "scripts" / "install.py", "venv", "pins.txt", *options]
        command += ["--torch-index", (tmp_path / index).as_uri(), "--python", sys.executable]
        done = subprocess.run(command, cwd=tmp_path, env=env | more, capture_output=True, text=True)
        found = site_packages(tmp_path / "venv" / "bin" / "python").glob("torch-*")
        return done, [path.name.removesuffix(".dist-info") for path in found]

    return run


@on_linux
@pytest.mark.slow
def test_no_card_gets_the_cpu_build_and_a_broken_environment_is_replaced(installer, tmp_path):
    assert installer()[1] == ["torch-1.0+cpu"]
    again, _ = installer()
    assert (again.returncode, again.stdout) == (0, "")

    python = tmp_path / "venv" / "bin" / "python"
    python.unlink()
    python.symlink_to(tmp_path / "uninstalled")
    program(tmp_path / "bin", "nvidia-smi", "echo 'GPU 0: Tesla T4'")
    done, torch = installer(index="nowhere")
    assert "Replacing venv" in done.stdout and torch == ["torch-1.0"]


@on_linux
@pytest.mark.slow
def test_no_other_index_is_asked_when_pip_offers_a_cpu_build(installer, tmp_path):
    done, torch = installer(index="nowhere", PIP_FIND_LINKS=str(tmp_path / "cpu" / "torch"))
    assert torch == ["torch-1.0+cpu"] and "nowhere" not in done.stdout + done.stderr


@on_linux
@pytest.mark.slow
def test_the_large_download_is_made_only_when_asked_for(installer):
    done, torch = installer(index="nowhere")
    assert (done.returncode, torch) == (1, []) and "TORCH=pypi" in done.stderr
    assert installer("--torch", "pypi", index="nowhere")[1] == ["torch-1.0"]
