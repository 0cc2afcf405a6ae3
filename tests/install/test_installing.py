from importlib import metadata

import pytest
from packaging.requirements import Requirement

from grpo_helpers import installing
from tests.install.wheels import toy_wheel
from tests.notebooks import elsewhere
from tests.notebooks.running import ROOT


@pytest.mark.slow
def test_real_pip_adds_what_is_missing_and_upgrades_nothing(tmp_path):
    python = elsewhere.python_without_course(tmp_path / "python")
    toy_wheel(tmp_path, "tqdm", "999")
    toy_wheel(tmp_path, "modest", "1", requires="tqdm")
    toy_wheel(tmp_path, "modest", "2", requires="tqdm>=999")
    toy_wheel(tmp_path, "greedy", "1", requires="tqdm>=999")
    code = """
from grpo_helpers import installing
installing.requirements = lambda extra: [*map(installing.Requirement, ["modest", "greedy"])]
installing.install_missing()
print("---")
installing.requirements = lambda extra: [installing.Requirement("unheard-of")]
installing.install_missing()
"""
    env = elsewhere.OFFLINE | {"PIP_FIND_LINKS": str(tmp_path)}
    said = elsewhere.call(python, "-c", code, cwd=ROOT, env=env)
    added = [path.name for path in elsewhere.site_packages(python).glob("*.dist-info")]
    assert added == ["modest-1.dist-info"]
    conflict, not_found = said.split("---")
    assert "greedy was not installed, because it cannot work with this machine's tqdm" in conflict
    assert '%pip install "greedy"' in conflict and "network" not in conflict
    assert "Check the network" in not_found


def test_an_old_package_is_mentioned_and_left_alone(monkeypatch, capsys):
    monkeypatch.setattr(installing, "requirements", lambda extra: [Requirement("tqdm>=999")])
    monkeypatch.setattr(installing.subprocess, "run", lambda *a, **k: pytest.fail("ran pip"))
    installing.install_missing()
    assert f"expects tqdm>=999 and found {metadata.version('tqdm')}" in capsys.readouterr().out


@pytest.mark.parametrize("in_checkout", [True, False])
def test_requirements_of_the_core_and_of_an_extra(monkeypatch, in_checkout):
    if not in_checkout:
        monkeypatch.setattr(installing, "checkout", lambda: None)
    core, llm = ({r.name for r in installing.requirements(extra)} for extra in (None, "llm"))
    assert "torch" in core and core < llm
    assert "trl" in llm - core and "nbgrader" not in llm
    with pytest.raises(ValueError, match="no extra called 'lmm'.*llm"):
        installing.requirements("lmm")


@pytest.mark.parametrize("pins", ["tests/colab/packages.txt", "constraints.txt"])
def test_our_bounds_admit_colabs_versions_and_the_tested_ones(pins):
    lines = (ROOT / pins).read_text().splitlines()
    versions = dict(line.split("==") for line in lines if "==" in line)
    pinned = [r for r in installing.requirements("llm") if r.name in versions]
    assert len(pinned) > 8
    assert not [r for r in pinned if versions[r.name] not in r.specifier]
