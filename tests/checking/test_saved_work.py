"""The learner's verbs, and the files that they keep."""

import json
import subprocess
import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

from grpo_helpers import CheckFailed, check, evaluate, exercises, hint, my_answer, notes, progress
from grpo_helpers.checking.store import Entry, Store
from tests.exercises.answers import group_advantages

NAME = "group_advantages"
RIGHT, WRONG = group_advantages.right_loops, group_advantages.wrong_other_std


def saved(home, name=NAME):
    return home / "my_answers" / f"{name}.py"


@pytest.fixture
def cells(monkeypatch, tmp_path):
    """Runs cells in a real IPython shell, which keeps their source as a kernel does."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)

    def run(*sources):
        for source in ("from grpo_helpers import check, my_answer", *sources):
            shell.run_cell(source, store_history=True).raise_error()

    return run


def test_importing_the_package_loads_neither_torch_nor_matplotlib():
    code = (
        "import sys; from grpo_helpers import check, progress; progress();"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_unknown_exercise_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'grpo_loss'"):
        check("GRPO-los", RIGHT)
    with pytest.raises(ValueError, match="name first"):
        check(RIGHT, NAME)


def test_a_pass_is_saved_and_a_later_failure_does_not_replace_it(home, capsys):
    assert check(NAME, RIGHT) is None
    text = saved(home).read_text()
    with pytest.raises(CheckFailed) as failure:
        check(NAME, WRONG)
    assert failure.value.report.mistakes == ["other_std"]
    assert saved(home).read_text() == text
    assert Store().entry(NAME) == Entry(passed=True, attempts=2)
    assert my_answer(NAME).__name__ == "right_loops"
    assert "using your saved answer" in capsys.readouterr().out


def test_evaluate_parts_and_hidden_checks_save_nothing(home):
    evaluate(NAME, RIGHT)
    check(NAME, RIGHT, part="edges")
    check(NAME, RIGHT, hidden_seed=3)
    assert not list(home.iterdir())


def test_under_nbgrader_nothing_is_saved_or_loaded(home, monkeypatch):
    check(NAME, RIGHT)
    before = (home / "progress.json").read_bytes()
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    check(NAME, RIGHT)
    hint(NAME)
    assert my_answer(NAME) is exercises.load(NAME).reference
    assert (home / "progress.json").read_bytes() == before


@pytest.mark.parametrize("text", ["def (", f"def {NAME}(rewards, eps=0): return rewards", "exit()"])
def test_a_saved_file_that_went_bad_is_kept_and_not_used(home, capsys, text):
    check(NAME, RIGHT)
    saved(home).write_text(text)
    assert my_answer(NAME) is exercises.load(NAME).reference
    assert "cannot be used" in capsys.readouterr().out
    assert saved(home).read_text() == text


def test_an_answer_is_saved_with_what_it_needs_from_other_cells(home, cells):
    cells(
        "import numpy as xp\nfrom math import sqrt as root\nfrom dataclasses import dataclass",
        "AXIS, TINY, ZERO = 1, 1e-8, xp.zeros(1)\nrewards = open",
        "@dataclass\nclass Row:\n    mean: float\n    std: float",
        "%precision 3\nspread = lambda r: root(((r - r.mean()) ** 2).mean())",
        "def stats(row):\n    return Row(row.mean(), spread(row))",
        "def group_advantages(rewards: xp.ndarray, eps=TINY):\n"
        "    rows = [(r - stats(r).mean) / (stats(r).std + eps) for r in rewards]\n"
        "    return xp.stack(rows, AXIS - 1) + ZERO",
        "check('group_advantages', group_advantages)",
    )
    assert "open" not in saved(home).read_text()
    assert my_answer(NAME)(np.array([[1.0, 0.0]]))[0] == pytest.approx([1, -1])
    assert my_answer(NAME) is not exercises.load(NAME).reference


def test_an_answer_may_build_on_ones_own_earlier_one_and_not_on_the_courses(home, cells):
    from tests.exercises.answers.grpo_advantages import right_loop

    notebook = (
        "centre = my_answer('grpo_advantages')",
        "def rloo_advantages(r, size):\n    return centre(r, size, False) * size / (size - 1)",
        "check('rloo_advantages', rloo_advantages)",
    )
    with pytest.raises(AssertionError):
        cells(*notebook)
    assert not saved(home, "rloo_advantages").exists()
    check("grpo_advantages", right_loop)
    cells(*notebook)
    assert "def right_loop" in saved(home, "rloo_advantages").read_text()


def test_an_answer_that_cannot_stand_alone_passes_and_says_so(home, capsys):
    generator = np.random.default_rng(0)

    def answer(rewards, eps=1e-8):
        return RIGHT(rewards, eps) + 0 * generator.random()

    check(NAME, answer)
    assert "cannot stand alone: it uses `generator`" in capsys.readouterr().out
    assert not saved(home).exists()
    assert Store().entry(NAME).passed


def test_hints_come_in_order_and_notes_open_after_a_pass(capsys):
    def shown(verb):
        verb(NAME)
        return capsys.readouterr().out

    assert [shown(hint)[:8] for _ in range(3)] == ["**Hint 1", "**Hint 2", "**Hint 3"]
    assert shown(hint).count("**Hint") == 3
    assert "def " not in shown(notes)
    check(NAME, RIGHT)
    assert f"def {NAME}" in shown(notes)


@pytest.mark.parametrize(
    "damage",
    [
        b"",
        b'{"version": 1, "exer',
        b"[]",
        b"\xff\xfe\x00",
        b'{"version": 1, "exercises": {"a": 3}}',
    ],
)
@pytest.mark.parametrize("verb", [progress, lambda: hint("grpo_loss")])
def test_a_damaged_progress_file_is_kept_and_rebuilt(home, capsys, damage, verb):
    check(NAME, RIGHT)
    (home / "progress.json").write_bytes(damage)
    verb()
    assert "was damaged" in capsys.readouterr().out
    assert (home / "progress.damaged-1.json").read_bytes() == damage
    assert Store().entry(NAME).passed


def test_version_1_opens_whole_and_unknown_entries_survive(home):
    entries = {
        NAME: {"passed": True, "attempts": 4, "hints": 1, "note": "x"},
        "later": {"hints": 2},
    }
    (home / "progress.json").write_text(json.dumps({"version": 1, "exercises": entries}))
    hint(NAME)
    entries[NAME]["hints"] = 2
    assert json.loads((home / "progress.json").read_text()) == {"version": 1, "exercises": entries}


def test_a_file_from_a_newer_release_is_not_overwritten(home, capsys):
    (home / "progress.json").write_text('{"version": 2}')
    check(NAME, RIGHT)
    assert "newer release" in capsys.readouterr().out
    assert (home / "progress.json").read_text() == '{"version": 2}'


def test_a_folder_that_cannot_be_written_costs_a_notice(home, monkeypatch, capsys):
    (home / "file").touch()
    monkeypatch.setenv("GRPO_COURSE_HOME", str(home / "file" / "work"))
    check(NAME, RIGHT)
    assert capsys.readouterr().out.count("Could not save") == 1
    notes(NAME)
    assert f"def {NAME}" in capsys.readouterr().out


def test_processes_that_save_at_once_lose_nothing():
    code = (
        "import sys; from dataclasses import replace\n"
        "from grpo_helpers.checking.store import Store\n"
        "for name in ['shared', sys.argv[1]] * 25:\n"
        "    Store().update(name, lambda e: replace(e, attempts=e.attempts + 1))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    attempts = {name: entry.attempts for name, entry in Store().entries().items()}
    assert attempts == {"shared": 75, "a": 25, "b": 25, "c": 25}


CENTRED = "(r - r.mean(1, keepdims=True)) / (r.std(1, keepdims=True) + eps)"
CHECK = "check('group_advantages', group_advantages)"
DOUBLING = (
    "import functools\n"
    "def doubled(fn):\n"
    "    @functools.wraps(fn)\n"
    "    def wrapper(r, *args, **named):\n"
    "        return fn(r, *args, **named) * (2 if r.shape[1] == 11 else 1)\n"
    "    return wrapper"
)
DEFINITION = f"def group_advantages(r, eps=1e-8):\n    return {CENTRED}"


@pytest.mark.parametrize(
    ("notebook", "factor"),
    [
        ((DOUBLING, DEFINITION, "group_advantages = doubled(group_advantages)"), 2),
        ((DOUBLING, f"@doubled\n{DEFINITION}"), 2),
        ((f"%%time\n{DEFINITION} * 3", f"%%time\n{DEFINITION}"), 1),
        (
            (
                f"%%time\n{DEFINITION}",
                "kept = group_advantages",
                f"%%time\n{DEFINITION} + 1",
                "group_advantages = kept",
            ),
            1,
        ),
        ((f"other, group_advantages = lambda r: r, lambda r, eps=1e-8: {CENTRED}",), 1),
        (
            (
                "import functools",
                f"def scaled(r, eps=1e-8, by=0):\n    return by * {CENTRED}",
                "group_advantages = functools.partial(scaled, by=1)",
            ),
            1,
        ),
    ],
    ids=["wrapped by hand", "decorated", "timed", "timed earlier", "second lambda", "partial"],
)
def test_the_saved_answer_behaves_as_the_one_that_passed(home, cells, notebook, factor):
    cells(*notebook, CHECK)
    rewards = np.arange(11.0)[None]  # The checks have no row of this length.
    assert saved(home).exists()
    assert my_answer(NAME)(rewards) == pytest.approx(factor * RIGHT(rewards))


@pytest.mark.parametrize(
    "notebook",
    [
        ("import torch", DEFINITION, "group_advantages = torch.no_grad()(group_advantages)"),
        (DOUBLING, DEFINITION, "group_advantages = doubled(doubled(group_advantages))"),
        (
            "WIDE = 11",
            f"def group_advantages(r, eps=1e-8, n=WIDE):\n    return {CENTRED} * (r.shape[1] != n)",
            "WIDE = 12",
        ),
    ],
    ids=["a library's wrapper", "two closures with one name", "a default that has changed"],
)
def test_a_copy_that_would_differ_is_not_saved_and_the_learner_is_told(
    home, cells, capsys, notebook
):
    cells(*notebook, CHECK, "assert my_answer('group_advantages') is group_advantages")
    assert "was not saved" in capsys.readouterr().out and not saved(home).exists()


@pytest.mark.parametrize(
    ("before", "line"),
    [
        ("", "display(r.shape)"),
        ("import xml.dom.minidom", "xml.dom.minidom.Node"),
        ("calls = 0", "global calls; calls += 1"),
        (
            "import numpy as np\ndef own(x):\n    return x\n"
            "STEPS = {'a': lambda x: x, 'b': [own, np.abs]}",
            "r = STEPS['b'][0](STEPS['a'](r))",
        ),
    ],
    ids=["display", "a submodule", "a counter", "a table of functions"],
)
def test_a_saved_file_runs_in_a_new_python(home, cells, before, line):
    cells(before, DEFINITION.replace("return", f"{line}\n    return"), CHECK)
    call = f"{saved(home).read_text()}\nimport numpy\nprint({NAME}(numpy.eye(2)).round(3).tolist())"
    done = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("[[1.0, -1.0], [-1.0, 1.0]]\n")


def test_an_unsaved_answer_is_not_used_once_its_variables_make_it_wrong(cells, capsys):
    cells(
        "from types import SimpleNamespace\nsettings = SimpleNamespace(scale=1)",
        f"{DEFINITION} * settings.scale",
        CHECK,
        "assert my_answer('group_advantages') is group_advantages",
    )
    assert "it changes with the variables" in " ".join(capsys.readouterr().out.split())
    cells("settings.scale = 5")
    assert my_answer(NAME) is exercises.load(NAME).reference
    assert "no longer passes" in capsys.readouterr().out
