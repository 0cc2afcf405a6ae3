import gc
import os

import pytest
from hypothesis import settings

# Test workers share the cores; a thread pool in each of them only spins.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile("course", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("course")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking, again and again, all that the imports made."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test reads or changes a learner's saved work."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("GRPO_COURSE_HOME", str(folder))
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    return folder


@pytest.fixture
def patient_probes(monkeypatch):
    """On a busy machine an answer's time for experiments would run out, and reports would vary.

    The search for faulty lines, which ends by the clock, is left out.
    """
    monkeypatch.setattr("grpo_helpers.checking.probing.CPU_SECONDS", 60)
    monkeypatch.setattr("grpo_helpers.checking.probing.WALL_SECONDS", 600)
    monkeypatch.setattr("grpo_helpers.checking.workbench.MOST_CALLS", 0)


@pytest.fixture
def patient_repairs(patient_probes, monkeypatch):
    """The search for faulty lines ends by its count of calls alone."""
    monkeypatch.setattr("grpo_helpers.checking.workbench.MOST_CALLS", 4000)
    monkeypatch.setattr("grpo_helpers.checking.workbench.CPU_SECONDS", 60)
    monkeypatch.setattr("grpo_helpers.checking.workbench.WALL_SECONDS", 600)
