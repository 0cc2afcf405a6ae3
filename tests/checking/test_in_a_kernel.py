import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_reports_are_html_failures_are_short_and_exit_spares_the_kernel():
    sources = [
        "from grpo_helpers import check\ndef kl_k1(logp, ref_logp):\n    exit()",
        "check('kl_k1', kl_k1)",
        "def kl_k1(logp, ref_logp):\n    return logp - ref_logp\ncheck('kl_k1', kl_k1)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, allow_errors=True, timeout=120).execute()
    (report, error), (passed,) = (cell.outputs for cell in notebook.cells[1:])
    assert "a call of exit()" in report.data["text/html"]
    assert error.ename == "CheckFailed" and len(error.traceback) == 1
    assert passed.output_type == "display_data" and passed.metadata.grpo_report.passed
    assert "Saved for later lessons" in passed.data["text/plain"]


@pytest.mark.slow
def test_what_an_answer_displays_plots_logs_or_asks_stays_in_the_report():
    def checked(line, sign=""):
        answer = f"def kl_k1(logp, ref_logp):\n    {line}\n    return {sign}(logp - ref_logp)"
        return f"{answer}\ncheck('kl_k1', kl_k1)"

    sources = {
        "set-up": "import logging, sys\nfrom grpo_helpers import check, my_answer\n"
        "log = logging.getLogger('mine')\n"
        "log.addHandler(logging.StreamHandler(sys.stdout))",
        "logger": checked("log.error('LOGGED')", "-"),
        "display": checked("display('SHOWN')", "-"),
        "input": checked("input('Go on?')"),
        "plot": "import matplotlib.pyplot as plt\n" + checked("plt.figure()"),
        "show": checked("plt.plot([1]), plt.show()"),
        "first log": checked("logging.error('INSIDE')"),
        "later": "logging.error('AFTER'), display('VISIBLE');",
    }
    cells = dict(zip(sources, map(nbformat.v4.new_code_cell, sources.values()), strict=True))
    notebook = nbformat.v4.new_notebook(cells=list(cells.values()))
    NotebookClient(notebook, allow_errors=True, timeout=120).execute()
    shown = {
        name: [output for output in cell.outputs if output.output_type != "error"]
        for name, cell in zip(sources, notebook.cells, strict=True)
    }
    expected = {"logger": "LOGGED", "display": "SHOWN", "input": "nothing to type"}
    for name in ("logger", "display", "input", "plot", "show", "first log"):
        (report,) = shown[name]
        assert expected.get(name, "Saved for later") in report.data["text/plain"], name
    assert "AFTER" in str(shown["later"]) and "VISIBLE" in str(shown["later"])
