"""Add the packages that a kernel lacks without changing any that it has."""

import importlib
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from grpo_helpers import runtime
from grpo_helpers.activity import doing
from grpo_helpers.lessons import checkout


def install_missing(extra: str | None = None) -> None:
    """Install absent requirements. A failure is a notice: the lesson may not need them."""
    missing = []
    for requirement in requirements(extra):
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            missing.append(requirement)
            continue
        if not requirement.specifier.contains(version, prereleases=True):
            print(
                f"The course expects {requirement.name}{requirement.specifier} and found "
                f"{version}. It is left as it is; if something fails, this may be why."
            )
    if missing:
        names = ", ".join(requirement.name for requirement in missing)
        print(f"Installing {names}. Nothing already installed will change.", flush=True)
        with doing(f"installing {names}"):
            _install(missing)


def upgrade_step(names: Sequence[str]) -> str:
    """How to install the packages with these names, upgrading whatever they need."""
    bounds = {requirement.name: requirement.specifier for requirement in requirements("llm")}
    packages = " ".join(f'"{name}{bounds.get(name, "")}"' for name in names)
    restart = "Runtime > Restart session" if runtime.on_colab() else "Kernel > Restart Kernel"
    return (
        f"Run  %pip install {packages}  in a new cell, choose {restart}, and run the lesson again."
    )


def _install(missing: Sequence[Requirement]) -> None:
    """Where one package needs an upgrade, the others are installed all the same."""
    versions, names = _installed_versions(), [requirement.name for requirement in missing]
    with tempfile.TemporaryDirectory() as folder:
        # As constraints, these stop pip from replacing anything.
        pins = Path(folder, "installed.txt")
        pins.write_text("\n".join(f"{n}=={v}" for n, v in versions.items()), encoding="utf-8")
        pip = [sys.executable, "-m", "pip", "install", "-c", str(pins)]
        pip += [f"{requirement.name}{requirement.specifier}" for requirement in missing]
        if (root := checkout()) and Path(sys.prefix).resolve() == root / ".venv":
            pip += ["-c", str(root / "constraints.txt")]  # as the Makefile would
        run = subprocess.run(pip, capture_output=True, text=True, errors="replace")
    importlib.invalidate_caches()
    if not run.returncode:
        return
    blamed = re.findall(r"\(constraint\) ([\w.-]+)==", run.stdout + run.stderr)
    held_back = sorted({canonicalize_name(name) for name in blamed} & versions.keys())
    if not held_back:
        reason = "\n".join(run.stderr.strip().splitlines()[-5:])
        print(f"pip could not do that:\n{reason}\nCheck the network and run this cell again.")
    elif len(missing) > 1:
        for requirement in missing:
            _install([requirement])
    else:
        have = ", ".join(f"{name} {versions[name]}" for name in held_back)
        print(
            f"{names[0]} was not installed, because it cannot work with this machine's {have}. "
            f"Cells that do not use it run as usual. To get it: {upgrade_step(names)}"
        )


def requirements(extra: str | None = None) -> list[Requirement]:
    """The course's requirements and those of `extra`, from the checkout or else the wheel."""
    if root := checkout():
        project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        extras = project["optional-dependencies"]
        lines = project["dependencies"] + extras.get(extra, [])
    else:
        extras = metadata.metadata("grpo-course").get_all("Provides-Extra", [])
        lines = metadata.requires("grpo-course") or []
    if extra is not None and extra not in extras:
        raise ValueError(f"There is no extra called {extra!r}. Choose from {', '.join(extras)}.")
    wanted = map(Requirement, lines)
    return [r for r in wanted if r.marker is None or r.marker.evaluate({"extra": extra or ""})]


def _installed_versions() -> dict[str, Version]:
    versions: dict[str, Version] = {}
    for distribution in metadata.distributions():
        try:
            # Of two copies on the path, the first is the one in use.
            versions.setdefault(canonicalize_name(distribution.name), Version(distribution.version))
        except (InvalidVersion, KeyError, TypeError, AttributeError):
            continue  # A system package with metadata that pip cannot read either.
    return versions
