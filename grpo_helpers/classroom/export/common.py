"""What the exports to Canvas and to Moodle share."""

import io
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence

from grpo_helpers.classroom.grading.results import Row
from grpo_helpers.classroom.intake.senders import Upload

Say = Callable[[str], None]


def by_student(rows: Iterable[Row]) -> list[dict[str, Row]]:
    """Each student's rows, by lesson."""
    students: dict[str, dict[str, Row]] = {}
    for row in rows:
        students.setdefault(row.student.key, {})[row.lesson] = row
    return list(students.values())


def latest_upload(row: Row, lms: str) -> Upload | None:
    """The student's latest upload to this lesson's own assignment."""
    own = [a.upload for a in row.record.attempts if a.upload and not (a.doubt or a.withdrawn)]
    own = [upload for upload in reversed(own) if upload.sender.lms == lms]
    return max(own, key=lambda upload: upload.attachment, default=None)


def listed(rows: Sequence[Row], most: int = 8) -> str:
    names = [f"{row.student.id} ({row.lesson[:2]})" for row in rows[:most]]
    return ", ".join(names) + f" and {len(rows) - most} more" * (len(rows) > most)


def zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
