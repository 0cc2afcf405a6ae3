"""Finding each student's notebooks in a download."""

import io
import os
import zipfile

import pytest

from grpo_helpers.classroom import limits
from grpo_helpers.classroom.intake.files import download
from grpo_helpers.classroom.intake.handins import examine
from grpo_helpers.classroom.intake.recognise import Recogniser
from grpo_helpers.classroom.intake.senders import sort_by_sender
from grpo_helpers.classroom.submitted import read_cells
from grpo_helpers.lessons import LessonError
from tests.classroom.handins import (
    CENTRE,
    PLAIN,
    SAMPLE_STD,
    SMALL,
    Work,
    lay_out,
    plain_lesson,
    small_lesson,
    solved,
    zipped,
)

RECOGNISER = Recogniser({SMALL: small_lesson(), PLAIN: plain_lesson()})
GOOD, OTHER = bytes(solved()), bytes(solved(SAMPLE_STD))


def take_in(path):
    with download(path) as files:
        found = sort_by_sender(files, [SMALL, PLAIN], None if path.is_dir() else path.stem)
        return {s.label: examine(theirs, RECOGNISER) for s, theirs in found.files.items()}


@pytest.fixture(params=["folder", "zip"])
def deliver(request, tmp_path):
    def deliver(files):
        if request.param == "folder":
            return take_in(lay_out(tmp_path / "in", files))
        return take_in(lay_out(tmp_path, {"in.zip": zipped(files)}) / "in.zip")

    return deliver


@pytest.mark.parametrize(
    ("names", "students"),
    [
        (["s01/a.ipynb", "s02/deep/er/b.ipynb"], ["s01", "s02"]),
        ([f"s01/{SMALL}/{SMALL}.ipynb"], ["s01"]),
        (["submissions/s01/a.ipynb", "submissions/s02/a.ipynb"], ["s01", "s02"]),
        (["s01.ipynb", f"s02_{SMALL}.ipynb"], ["s01", "s02"]),
        (
            ["astudent_11_901_01_small-1.ipynb", "bstudent_LATE_12_902_x.ipynb"],
            ["astudent", "bstudent"],
        ),
        (["astudent_11_901_a.ipynb", "astudent_12_902_a.ipynb"], ["astudent_11", "astudent_12"]),
        (["anon_aB3xZ_901_a.ipynb", "LATE_anon_12345_902_a.ipynb"], ["anon_12345", "anon_aB3xZ"]),
        (["s01_2026_01_work.ipynb", f"s02_7_{SMALL}.ipynb"], ["s01_2026_01_work", "s02_7"]),
        (["Participant_31_assignsubmission_file/a.ipynb"], ["Participant_31"]),
        (["Default group_assignsubmission_file/a.ipynb"], ["Default group"]),
        (["Étudiant A_31_assignsubmission_file_/a.ipynb"], ["Étudiant A"]),
        (["Student A_31_assignsubmission_file/a.ipynb"], ["Student A"]),
        (["Student A_31_assignsubmission_file_01_small.ipynb"], ["Student A"]),
        (["w1/A_1_assignsubmission_file/a.ipynb", "w1/B_2_assignsubmission_file/a"], ["A", "B"]),
    ],
)
def test_students_are_known_by_the_names_in_the_download(deliver, names, students):
    found = deliver({**dict.fromkeys(names, GOOD), ".DS_Store": "x", "__MACOSX/._a.ipynb": "x"})
    assert sorted(found) == students
    assert all(delivery.hand_ins[SMALL].content == GOOD for delivery in found.values())


def test_a_zip_of_the_class_folder_is_unwrapped(tmp_path):
    lay_out(tmp_path, {"in.zip": zipped({"week 1/s01/a.ipynb": GOOD, "week 1/s02/a.ipynb": GOOD})})
    assert sorted(take_in(tmp_path / "in.zip")) == ["s01", "s02"]


def test_clutter_and_equal_copies_raise_no_concern(deliver):
    rerun = solved().each(lambda cell: cell.metadata.update(collapsed=True))
    clutter = {
        ".ipynb_checkpoints/a-checkpoint.ipynb": Work(),
        "._a.ipynb": "\0\5",
        "__MACOSX/a.ipynb": "\0\5",
        ".venv/lib/x.ipynb": OTHER,
        "Thumbs.db": "x",
        "my_answers/progress.json": '{"version": 1}',
        "Untitled.ipynb": '{"cells": []}',
        f"solutions/{SMALL}.ipynb": OTHER,
        "a (1).ipynb": rerun,
        "a.ipynb": GOOD,
    }
    hand_in = deliver({f"s01/{name}": data for name, data in clutter.items()})["s01"].hand_ins[
        SMALL
    ]
    assert (hand_in.error, hand_in.concerns) == ("", [])
    assert CENTRE in [cell.source for cell in read_cells(hand_in.content)]


def test_content_outweighs_a_misleading_name(deliver):
    found = deliver({f"s01/{PLAIN}.ipynb": solved().stripped(), "s01/x": Work(plain_lesson())})
    assert found["s01"].hand_ins[SMALL].file.name == f"{PLAIN}.ipynb"
    assert found["s01"].hand_ins[PLAIN].file.name == "x"


def test_functions_alone_name_a_lesson_unless_the_title_names_another(deliver):
    bare = solved().delete("title").stripped()
    other = solved().type("title", "# 04 · A later lesson").stripped()
    found = deliver({"s01/a.ipynb": bare, "s02/a.ipynb": other})
    assert list(found["s01"].hand_ins) == [SMALL]
    assert not found["s02"].hand_ins
    assert [file.name for file in found["s02"].other_files] == ["a.ipynb"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_other_encodings_and_line_ends_give_the_same_cells(encoding):
    text = GOOD.decode().replace("\n", "\r\n").replace("\\n", "\\r\\n")
    assert read_cells(text.encode(encoding)) == read_cells(GOOD)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.ipynb": GOOD, "b.ipynb": OTHER}, "two differing copies"),
        ({"a.ipynb": GOOD, "b.ipynb": GOOD[:900]}, "b.ipynb is cut short"),
        ({".ipynb_checkpoints/a.ipynb": GOOD}, "the only copy"),
        ({"a.ipynb": Work(), ".ipynb_checkpoints/a.ipynb": GOOD}, "has more answers"),
    ],
)
def test_doubt_about_which_copy_counts_is_a_concern(deliver, files, words):
    (concern,) = deliver({f"s01/{n}": c for n, c in files.items()})["s01"].hand_ins[SMALL].concerns
    assert words in concern


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.ipynb", b"", "is empty"),
        ("a.ipynb", b"<html>", "not a notebook's JSON"),
        ("a.ipynb", b"[" * 100_000, "not a notebook's JSON"),
        ("a.ipynb", b'{"worksheets": []}', "no list of cells"),
        ("a.ipynb", b'{"cells": [{"source": 3}]}', "not text"),
        ("a.ipynb", b'{"cells": [' + b"{}," * 2000 + b"{}]}", "the limit is 2000"),
        ("a.zip", zipped({"a.ipynb": GOOD})[:-30], "damaged zip"),
        ("a.zip", zipped({"b.zip": zipped({"c.zip": zipped({"d.zip": "x"})})}), "inside 3 other"),
        ("a.7z", b"7z", "other than a zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_has_a_cause_and_spares_the_next_student(deliver, name, content, words):
    found = deliver({f"s01/{name}": content, "s02/a.ipynb": GOOD})
    assert words in found["s01"].unreadable[0].error
    assert found["s02"].hand_ins[SMALL].content == GOOD


def test_a_notebook_past_the_limit_is_refused(deliver):
    huge = GOOD + b" " * limits.NOTEBOOK_BYTES
    assert "the limit is 50 MB" in deliver({"s01/a.ipynb": huge})["s01"].hand_ins[SMALL].error


def test_a_zip_past_the_limit_is_refused_unopened(deliver, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 2 * limits.MB)
    bomb = zipped({f"{n}.ipynb": bytes(limits.MB) for n in range(3)})
    assert "unpacks to 3 MB" in deliver({"s01/a.zip": bomb})["s01"].unreadable[0].error


def test_no_entry_of_a_zip_is_written_anywhere(tmp_path):
    inner = zipped({"../../out.ipynb": GOOD})
    names = {"../out.ipynb": GOOD, f"{tmp_path}/out.txt": "x", "s01\\..\\..\\a.zip": inner}
    lay_out(tmp_path, {"a/in.zip": zipped(names)})
    assert take_in(tmp_path / "a" / "in.zip")["s01"].hand_ins[SMALL].content == GOOD
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "in.zip"]


def test_names_in_utf8_without_the_flag_are_read_rightly(tmp_path):
    archive = zipped({"XXtudiant/a.ipynb": GOOD, "s02/a.ipynb": GOOD}).replace(
        b"XXt", "Ét".encode()
    )
    assert "Étudiant" in take_in(lay_out(tmp_path, {"in.zip": archive}) / "in.zip")
    assert not zipfile.ZipFile(io.BytesIO(archive)).infolist()[0].flag_bits & 0x800


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_a_link_to_another_students_work_is_not_followed(tmp_path):
    lay_out(tmp_path, {"s01/a.ipynb": GOOD, "s02/notes.txt": "x"})
    (tmp_path / "s02" / "a.ipynb").symlink_to(tmp_path / "s01" / "a.ipynb")
    (tmp_path / "s02" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "s02" / "pipe.ipynb")
    found = take_in(tmp_path)["s02"]
    assert not found.hand_ins
    assert "link" in found.unreadable[0].error


def test_a_download_that_is_no_zip_is_refused(tmp_path):
    with pytest.raises(LessonError, match="neither a folder nor a complete zip"):
        take_in(lay_out(tmp_path, {"in.zip": "<html>Please log in"}) / "in.zip")
