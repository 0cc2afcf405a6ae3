"""The maths comparison's child process: what it costs, where it works, and how it fails."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import psutil
import pytest

from grpo_helpers.verifiers import VerifierError, math_equal, maths, worker
from tests.verifiers.test_maths import IMPOSTORS, SPELLINGS, pairs

pytestmark = pytest.mark.slow

# No single power is large, so only the limit on processor time can stop this one.
ENDLESS = "((9^{9999})^{9999})^{9999}"


@pytest.fixture(autouse=True)
def nothing_remembered():
    maths._verdict.cache_clear()
    yield
    maths._verdict.cache_clear()


def running_worker():
    math_equal("x+0", "x")
    return psutil.Process(maths._worker._child.pid)


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=True
    )


@pytest.mark.parametrize("tower", ["9^{9^{9^9}}", "9**9**9**9", "(10^{10})!", "x^{10^{99}}"])
def test_a_tower_is_refused_without_being_worked_out(tower):
    process = running_worker()
    assert not math_equal(tower, "42")
    assert process.is_running()  # it was not stopped for taking too long


def test_what_takes_too_long_scores_nothing_and_the_next_answer_is_judged(monkeypatch):
    process = running_worker()
    with monkeypatch.context() as patch:
        patch.setattr(worker, "CPU_SECONDS", 0.2)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(math_equal, ENDLESS, "42").result() is False
    assert not process.is_running()
    assert math_equal("1+x", "x+1")


def test_threads_get_their_own_verdicts():
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: math_equal(f"{n}+1", str(n + n % 2)), range(24))
    assert list(verdicts) == [n % 2 == 1 for n in range(24)]


def test_a_worker_killed_between_calls_is_replaced():
    running_worker().kill()
    maths._worker._child.wait()
    assert math_equal("2+y", "y+2")


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_process_does_not_share_the_worker():
    process = running_worker()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(math_equal, ("3+z", "z+3"))
        assert pool.apply(maths.stop_worker) is None
    assert math_equal("4+z", "z+4")
    assert process.is_running()


def test_an_interrupted_call_does_not_answer_the_next_one(monkeypatch):
    def interrupt(self, seconds):
        raise KeyboardInterrupt

    running_worker()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker.Worker, "_reply", interrupt)
        math_equal("1+1", "2")
    assert not math_equal("1+2", "2")


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("raise ImportError('half installed')", "half installed"),
        ("def verify(*args, **options): return False", "self-test"),
    ],
)
def test_a_broken_library_raises_and_is_not_a_score(library, message, tmp_path, monkeypatch):
    package = tmp_path / "math_verify"
    package.mkdir()
    (package / "__init__.py").write_text(library)
    (package / "grader.py").write_text("get_pct_val = is_equation = should_treat_as_complex = bool")
    monkeypatch.syspath_prepend(tmp_path)
    maths.stop_worker()
    with pytest.raises(VerifierError, match=message):
        math_equal("1+x", "x+1")


def test_a_parser_that_fails_on_percentages_alone_fails_the_self_test(monkeypatch):
    sabotage = (
        "from latex2sympy2_extended.antlr_parser import PSParser\n"
        "del PSParser.AtomContext.PERCENT_NUMBER\n"
    )
    monkeypatch.setattr(worker, "_START", sabotage + worker._START)
    maths.stop_worker()
    with pytest.raises(VerifierError, match=r"self-test: 75.% against"):
        math_equal("1+x", "x+1")


def test_every_spelling_gets_its_verdict_with_colabs_antlr(tmp_path, monkeypatch):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path]
    subprocess.run([*pip, "antlr4-python3-runtime==4.9.3"], check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.version("antlr4-python3-runtime") == "4.9.3"
    maths.stop_worker()
    try:
        assert [pair for pair in pairs(SPELLINGS) if not math_equal(*pair)] == []
        assert [pair for pair in pairs(IMPOSTORS) if math_equal(*pair)] == []
    finally:
        maths.stop_worker()


def test_it_needs_no_signals_nor_torch_and_the_worker_ends_with_its_parent():
    finished = python(
        "import os, signal, sys, psutil\n"
        "for name in ('alarm', 'setitimer', 'SIGALRM', 'signal'): vars(signal).pop(name, None)\n"
        "vars(os).pop('killpg', None)\n"
        "from grpo_helpers.reference.rewards import *\n"
        "assert math_accuracy_reward('<answer>1+x</answer>', 'x+1') == 1\n"
        "cases = [{'inputs': [], 'expected': 1}]\n"
        "assert code_execution_reward('```\\nsolution = lambda: 1\\n```', cases) == 1\n"
        "assert not {'torch', 'sympy'} & set(sys.modules)\n"
        "print(psutil.Process().children()[0].pid)"
    )
    assert not psutil.pid_exists(int(finished.stdout))
    assert finished.stderr == ""


def test_no_part_of_an_answer_is_compiled_as_python():
    """Python announces every compilation. SymPy's own parser is the control: it does compile."""
    finished = python(
        "import io, json, sys, sympy\n"
        "from grpo_helpers.verifiers import symbolic\n"
        "seen = []\n"
        "sys.addaudithook(lambda event, args: event == 'compile' and seen.append(str(args[0])))\n"
        "sympy.sympify('731904')\n"
        "assert any('731904' in source for source in seen)\n"
        "seen.clear()\n"
        "answers = ['731904', '731904.5x', '731904E2', 'print(731904)', r'\\text{abs(731904)}']\n"
        "sys.stdin = io.StringIO('\\n'.join(json.dumps([answer, '42']) for answer in answers))\n"
        "symbolic.serve(60)\n"
        "assert not any('731904' in source for source in seen)"
    )
    assert finished.stdout.split()[1:] == ["different"] * 5
