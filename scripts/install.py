"""Create or update a virtual environment for the Makefile.

Any Python from 3.8 can run this, with the standard library alone. It finds a Python that the
course works on, refuses a machine that has no PyTorch before it downloads anything, and gives a
Linux machine with no NVIDIA card the CPU build of torch.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
OLDEST, NEWEST = (3, 11), (3, 14)
OLDEST_MACOS, OLDEST_GLIBC = (14, 0), (2, 28)
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
USE_COLAB = "The course also runs on Google Colab, which needs only a browser: see docs/colab.md."

_DESCRIBE = """
import json, platform, sys, sysconfig
missing = []
for name in ("ssl", "sqlite3", "ctypes", "venv", "ensurepip", "pip"):
    try:
        __import__(name)
    except Exception:
        missing.append(name)
print(json.dumps([
    sys.version_info[:3], platform.python_implementation(), platform.machine(),
    64 if sys.maxsize > 2**32 else 32, bool(sysconfig.get_config_var("Py_GIL_DISABLED")), missing,
]))
"""


class CannotInstall(Exception):
    """The message says why, and what to do."""


class Machine(NamedTuple):
    system: str
    processor: str
    release: str
    """The version of macOS, or on Linux that of glibc. Empty with another C library."""


class Python(NamedTuple):
    version: list[int]
    implementation: str
    processor: str
    bits: int
    free_threaded: bool
    missing: list[str]


def output_of(*command: str | Path) -> str:
    """What a command prints, or nothing if it fails."""
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    except OSError:
        return ""
    return "" if done.returncode else done.stdout.strip()


def this_machine() -> Machine:
    system = platform.system()
    if system != "Darwin":
        library, release = platform.libc_ver()
        return Machine(system, platform.machine(), release if library == "glibc" else "")
    # A Python that runs under Rosetta reports an Intel processor, and an old one macOS 10.16.
    arm = output_of("/usr/sbin/sysctl", "-n", "hw.optional.arm64") == "1"
    release = output_of("sw_vers", "-productVersion") or platform.mac_ver()[0]
    return Machine(system, "arm64" if arm else platform.machine(), release)


def machine_fault(machine: Machine) -> str:
    """Why the pinned PyTorch has no build for this machine. Empty if it has."""
    release = (*map(int, re.findall(r"\d+", machine.release)), 0, 0)[:2]
    if machine.system == "Darwin":
        if machine.processor != "arm64":
            return "PyTorch is no longer built for Intel Macs."
        if release < OLDEST_MACOS:
            return f"PyTorch needs macOS {OLDEST_MACOS[0]} or newer, and this is {machine.release}."
    elif machine.system != "Linux":
        return "make serves Linux and macOS. On Windows, use conda: see docs/learning.md."
    elif machine.processor not in ("x86_64", "aarch64"):
        return f"PyTorch is not built for Linux on {machine.processor}."
    elif release < OLDEST_GLIBC:
        found = machine.release or "another C library"
        return f"PyTorch needs glibc {dotted(OLDEST_GLIBC)} or newer, and this Linux has {found}."
    return ""


def describe(command: str | Path) -> Python | None:
    try:
        return Python(*json.loads(output_of(command, "-c", _DESCRIBE).splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        return None


def python_fault(python: Python | None, machine: Machine) -> str:
    """Why the course cannot be installed with this Python. Empty if it can."""
    if python is None:
        return "does not run"
    if not OLDEST <= tuple(python.version[:2]) <= NEWEST:
        return f"is Python {dotted(python.version)}"
    if python.implementation != "CPython" or python.free_threaded:
        return f"is {'a free-threaded build' if python.free_threaded else python.implementation}"
    if python.processor != machine.processor or python.bits != 64:
        return f"is a {python.bits}-bit build for {python.processor}"
    if missing := [name for name in python.missing if name != "pip"]:
        advice = " (on Debian or Ubuntu: sudo apt install python3-venv)" * ("ensurepip" in missing)
        return f"lacks the module {missing[0]}{advice}"
    return ""


def dotted(version: tuple[int, ...] | list[int]) -> str:
    return ".".join(map(str, version))


def choose_python(named: str, machine: Machine) -> str:
    """The Python that was named, or else the first one on the PATH that can work."""
    versions = [f"python3.{minor}" for minor in range(NEWEST[1], OLDEST[1] - 1, -1)]
    found = [
        shutil.which(name, path=folder)
        for name in ["python3", *versions, "python"]
        for folder in os.get_exec_path()
    ]
    faults = []
    for command in [named] if named else dict.fromkeys(filter(None, found)):
        if not (fault := python_fault(describe(command), machine)):
            return command
        faults.append(f"  {command} {fault}")
    wanted = f"The course needs Python {dotted(OLDEST)} to {dotted(NEWEST)}, and cannot use these:"
    advice = "Install one, from python.org for example. To name it: make lab PYTHON=/path/to/python"
    raise CannotInstall("\n".join([wanted, *faults, advice]))


def make_venv(venv: Path, named: str, machine: Machine) -> None:
    """Keep an environment that works. Replace one that is broken, or not of the Python named."""
    present, wanted = describe(venv / "bin" / "python"), describe(named) if named else None
    if present and not python_fault(present, machine):
        as_named = not named or (wanted is not None and wanted.version == present.version)
        if as_named and "pip" not in present.missing:
            return
    command = choose_python(named, machine)
    replacing = (venv / "pyvenv.cfg").exists()
    print(f"{'Replacing' if replacing else 'Creating'} {venv} with {command}", flush=True)
    # The Python that was found may be the one inside the folder that is about to be emptied.
    base = output_of(command, "-c", "import sys; print(sys._base_executable)") or command
    if subprocess.call([base, "-m", "venv", *["--clear"] * replacing, str(venv)]):
        raise CannotInstall(f"{command} could not create {venv}. Its reason is above.")


def has_nvidia_card() -> bool:
    return "GPU" in output_of("nvidia-smi", "-L")


def install_cpu_torch(pip: list[str], version: str, index: str) -> None:
    """Ask PyTorch's own index only if pip's usual sources have no CPU build."""
    installed = output_of(*pip, "show", "torch")
    if re.search(rf"(?m)^Version: {re.escape(version)}(\+\S+)?$", installed):
        return
    print("No NVIDIA card found, so torch comes in its small CPU build.", flush=True)
    offered = f"{version}+cpu" in output_of(*pip, "index", "versions", "torch")
    source = [] if offered else ["--index-url", index]
    if subprocess.call([*pip, "install", "--no-deps", *source, f"torch=={version}+cpu"]):
        raise CannotInstall(
            "The CPU build of torch could not be installed; pip's reason is above. Check the "
            "network and repeat the command. If this network cannot reach "
            f"{index}, add TORCH=pypi to the command, which downloads 2.2 GB of CUDA libraries "
            "too, or TORCH_INDEX=the-address-of-a-mirror."
        )


def install(options: argparse.Namespace) -> None:
    machine = this_machine()
    if fault := machine_fault(machine):
        raise CannotInstall(f"{fault} Nothing was downloaded.\n{USE_COLAB}")
    make_venv(options.venv, options.python, machine)
    pins = options.pins.read_text(encoding="utf-8")
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    state = hashlib.sha256(f"{Path.cwd()}{pins}{project}".encode()).hexdigest()
    # One file for each part that is installed, holding what it was installed from.
    stamps = [options.venv / f"has-{part}" for part in (options.extras or "pins").split(",")]
    if all(stamp.exists() and stamp.read_text() == state for stamp in stamps):
        return
    pip = [str(options.venv / "bin" / "python"), "-m", "pip"]
    if machine.system == "Linux" and options.torch != "pypi" and not has_nvidia_card():
        (version,) = re.findall(r"(?m)^torch==([\d.]+)", pins)
        install_cpu_torch(pip, version, options.torch_index or CPU_INDEX)
    course = ["-c", str(options.pins), "-e", f".[{options.extras}]"]
    if subprocess.call([*pip, "install", *(course if options.extras else ["-r", options.pins])]):
        raise CannotInstall(
            "pip could not finish; its reason is above. Repeat the command to go on from here."
        )
    for stamp in stamps:
        stamp.write_text(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("pins", type=Path, help="a file of name==version lines")
    parser.add_argument("--extras", help="install the course with these; default: all of the pins")
    parser.add_argument("--python", default="", help="use this Python and no other")
    parser.add_argument("--torch", default="", choices=["", "pypi"], help="pypi: the usual build")
    parser.add_argument("--torch-index", default="", help=f"a mirror of {CPU_INDEX}")
    try:
        install(parser.parse_args())
    except CannotInstall as error:
        sys.exit(f"\n{error}\n")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Repeat the command to go on from here.")


if __name__ == "__main__":
    main()
