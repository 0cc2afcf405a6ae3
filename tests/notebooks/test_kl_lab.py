"""Lesson 02's own demo cells, run on the reference, give what its text says."""

import csv

import nbformat
import numpy as np
import pytest

from grpo_helpers.reference import kl
from tests.notebooks.running import SOURCES


class NoPictures:
    def __getattr__(self, name):
        return lambda *args, **named: None


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    (path,) = [path for path in SOURCES if path.stem == "02_kl_estimators"]
    names = {"np": np, "yours": kl, "views": NoPictures(), "folder": tmp_path_factory.mktemp("lab")}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(names["folder"])
        for cell in nbformat.read(path, 4).cells:
            if (
                cell.cell_type == "code"
                and "nbgrader" not in cell.metadata
                and cell.id != "progress"
            ):
                exec(cell.source, names)
    return names


def test_the_csv_has_a_row_for_each_n_and_estimator_that_agrees_with_theory(lesson):
    lines = (lesson["folder"] / "kl_estimators.csv").read_text().splitlines()
    assert lines[0] == "n,estimator,mean,bias,std,frac_negative"
    rows = {(int(row["n"]), row["estimator"]): row for row in csv.DictReader(lines)}
    assert list(rows) == [(n, k) for n in (1, 4, 16, 64, 256) for k in ("k1", "k2", "k3")]
    for (n, name), row in rows.items():
        bias, std = lesson["exact"][name]
        assert float(row["std"]) == pytest.approx(std / n**0.5, rel=0.05)
        assert float(row["bias"]) == pytest.approx(bias, abs=4 * std / 512_000**0.5)


def test_the_gradient_rows_match_as_the_text_says(lesson):
    ours, other, k1, k2, k3, rho_k3 = lesson["gradients"].values()
    np.testing.assert_allclose([k1, k2, k3, rho_k3], [0 * ours, ours, other, ours], atol=1e-7)


def test_only_k2_trains_to_the_best_policy(lesson):
    k1, k2, k3 = (history[-1] for history in lesson["histories"].values())
    assert k2 == pytest.approx(lesson["best_policy"](0.2), abs=1e-4)
    assert [k1[3], k2[3], k3[3]] == pytest.approx([1, 0.035, 0.76], abs=1e-3)
    assert k3[2] > 5 * k2[2]
