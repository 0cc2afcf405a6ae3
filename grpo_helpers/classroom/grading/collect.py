"""Keep what a download holds as attempts, and put the ones that count into submitted/."""

import shutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from nbgrader.api import MissingEntry

from grpo_helpers.classroom import history
from grpo_helpers.classroom.course import Course
from grpo_helpers.classroom.intake.files import File
from grpo_helpers.classroom.intake.handins import Delivery, HandIn, examine
from grpo_helpers.classroom.intake.recognise import Recogniser
from grpo_helpers.classroom.intake.senders import Sorted
from grpo_helpers.classroom.ledger import Attempt, Ledger, Record, digest, write_whole
from grpo_helpers.classroom.register import Register, Student


class Collector:
    """Takes in one download. It only ever adds: nothing that was handed in before is withdrawn."""

    def __init__(self, course: Course, register: Register, download: Path, found: Sorted) -> None:
        self._course, self._register = course, register
        self._download, self._found = download, found
        self._ledger = Ledger(course.root)

    def collect(self, recogniser: Recogniser, chosen: Collection[str]) -> set[str]:
        """Record what was handed in, for the `chosen` lessons or for all. Returns those lessons."""
        files: dict[str, list[File]] = {}
        concerns: dict[str, list[str]] = {}
        for sender, theirs in self._found.files.items():
            students, concern = self._register.place(sender)
            for student in students:
                files.setdefault(student.key, []).extend(theirs)
                concerns.setdefault(student.key, []).extend(filter(None, [concern]))

        lessons, unplaced = set(chosen), []
        for key, theirs in files.items():
            student, delivery = self._register.students[key], examine(theirs, recogniser)
            for lesson, hand_in in delivery.hand_ins.items():
                if lesson in chosen or not chosen:
                    hand_in.concerns += concerns[key]
                    doubt = "" if chosen else self._rides_with(key, lesson, delivery)
                    self._keep(student, lesson, hand_in, doubt)
                    lessons.add(lesson)
            self._register.remarks.pop(key, None)
            if delivery.other_files:
                listed = ", ".join(sorted(file.name for file in delivery.other_files)[:3])
                self._register.remarks[key] = (
                    f"handed in {listed}, which is not this lesson's notebook"
                )
            if delivery.unreadable or (delivery.other_files and not delivery.hand_ins):
                unplaced.append(
                    (student, delivery.hand_ins.keys(), delivery.unreadable, delivery.other_files)
                )
        # A file of no known lesson could be any that the student seems not to have handed in.
        for student, found, unreadable, others in unplaced:
            for lesson in (lessons or set(self._register.lessons)) - found:
                if unreadable:
                    self._keep(student, lesson, unreadable[0])
                elif self._ledger.get(student.key, lesson).attempts:
                    error = f"{others[0].path} is not this lesson's notebook"
                    self._keep(student, lesson, HandIn(others[0], error=error))
        return lessons

    def _rides_with(self, key: str, lesson: str, delivery: Delivery) -> str:
        """A doubt, if this notebook came in the upload that is a later lesson's."""
        for later, hand_in in delivery.hand_ins.items():
            if later > lesson and hand_in.answered:
                first = next((a for a in self._ledger.get(key, later).attempts if a.answered), None)
                if first is None or first.typed == hand_in.typed:
                    return f"came with the first hand-in of {later}"
        return ""

    def _keep(self, student: Student, lesson: str, hand_in: HandIn, doubt: str = "") -> None:
        record, file = self._ledger.get(student.key, lesson), hand_in.file
        upload = self._found.uploads[file.parts[0]]
        earlier = {a.upload.sender.number for a in record.attempts if a.upload and a.answered}
        by_name_alone = upload.sender.lms == "moodle" and not student.listed
        if by_name_alone and earlier and upload.sender.number not in earlier:
            doubt = doubt or "came from another participant of the same name"
        attempt = Attempt(
            typed=hand_in.typed
            or digest(file.name, file.size, hand_in.error.removeprefix(file.path)),
            content=digest(hand_in.content) if hand_in.content else "",
            origin=f"{self._download.name}: {file.path}",
            upload=upload,
            attachment=upload.attachment,
            late=upload.late,
            modified=file.modified,
            answered=hand_in.answered,
            error=hand_in.error,
            concerns=hand_in.concerns,
            doubt=doubt if earlier else "",
            after_closing=lesson in self._course.settings.closed,
        )
        if history.add(record, attempt, is_stray=bool(doubt)) and attempt.content:
            write_whole(self._course.attempt_path(record, attempt), hand_in.content)
        self._ledger.put(record)


def unmask(course: Course, register: Register) -> Iterator[str]:
    """Once Canvas shows names, an anonymous hand-in is known by its attachment."""
    masked = {
        k
        for k, s in register.students.items()
        if s.senders and all(x.anonymous and x.lms == "canvas" for x in s.senders)
    }
    if not masked:
        return
    named, anonymous = dict[int, str](), dict[int, str]()
    for record in Ledger(course.root):
        owners = anonymous if record.key in masked else named
        if record.key in register.students:
            owners |= {a.attachment: record.key for a in record.attempts if a.attachment}
    for key, other in {anonymous[a]: named[a] for a in anonymous.keys() & named.keys()}.items():
        yield from register.identify(register.students[key], [register.students[other]])
    register.reindex()


def move_merged(course: Course, register: Register) -> None:
    """Move the attempts of keys that turned out to be other students', and their marks."""
    ledger = Ledger(course.root)
    for source, targets in register.merges:
        for record in ledger.of(source):
            for target in targets:
                _copy(course, record, ledger.get(target, record.lesson), target == targets[0])
            ledger.drop(record)
    register.merges.clear()


def _copy(course: Course, source: Record, target: Record, with_marks: bool) -> None:
    if with_marks and target.published is None and _hand_over_marks(course, source, target.key):
        attempts, target = target.attempts, replace(source, key=target.key, attempts=[], graded="")
        arriving = [*source.attempts, *attempts]
    else:
        arriving = source.attempts
    for attempt in arriving:
        copy = replace(attempt, score=None)
        path, kept = course.attempt_path(target, copy), course.attempt_path(source, attempt)
        if history.add(target, copy) and copy.content and not path.exists():
            write_whole(path, kept.read_bytes())
    Ledger(course.root).put(target)


def _hand_over_marks(course: Course, record: Record, key: str) -> bool:
    with course.gradebook() as gradebook:
        try:
            submission = gradebook.find_submission(record.lesson, record.key)
        except MissingEntry:
            return False
        if any(
            s.name == record.lesson for s in gradebook.update_or_create_student(key).submissions
        ):
            return False
        submission.student_id = key
        gradebook.db.commit()
    return True


def settle(course: Course, record: Record) -> None:
    """Make the attempt that counts the one in submitted/, where nbgrader looks."""
    counting, _ = history.pick(record)
    path = course.path("submitted", record.lesson, record.key)
    if counting is None:
        return
    if path.exists() and (found := digest(path.read_bytes())) != counting.content:
        if found not in {attempt.content for attempt in record.attempts}:  # put there by hand
            spare = course.path("replaced", record.lesson, record.key, f".{found}.ipynb")
            spare.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, spare)
        path.unlink()
    if not path.exists():
        write_whole(path, course.attempt_path(record, counting).read_bytes())
    if record.counted != counting.number:
        record.cleared = [c for c in record.cleared if c not in record.findings.concerns]
        record.counted = counting.number
        Ledger(course.root).put(record)
