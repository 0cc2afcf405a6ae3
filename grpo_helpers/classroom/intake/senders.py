"""Tell whose each file is, from the names that Canvas, Moodle or the instructor gave."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from grpo_helpers.classroom.intake.files import File

_CANVAS = re.compile(
    r"(.+?)_(LATE_|late_)?([1-9]\d*)_(?:([1-9]\d*)_.+|(?:text|link)\.html)", re.DOTALL
)
_CANVAS_ANONYMOUS = re.compile(
    r"(LATE_)?(anon_[A-Za-z0-9]+)_(?:(\d+)_.+|(?:text|link)\.html)", re.DOTALL
)
_MOODLE = re.compile(r"(.+?)(?:_(\d+))?_assignsubmission_.*", re.DOTALL)
# What Moodle calls everybody in an anonymous assignment.
_PARTICIPANT = re.compile(
    r"(?i)parti[ce]+ipante?|teilnehmer(/in|in|_in)?|deelnemer|uczestnik|účastník|участник|参与者|参加者"
)
_WRAPPERS = ("submissions", "submitted")


@dataclass(frozen=True)
class Sender:
    name: str
    lms: str = ""  # canvas, moodle, or nothing for a plain folder
    number: str = ""  # Canvas's user id, or Moodle's participant id for one assignment
    namesake: bool = False  # somebody else has the same name
    group: bool = False  # the name is not a person's, so the number may not be theirs

    @property
    def anonymous(self) -> bool:
        if self.lms == "canvas":
            return not self.number
        return bool(self.lms and _PARTICIPANT.fullmatch(self.name))

    def is_same(self, other: "Sender") -> bool:
        return (self.lms, self.number, self.name) == (other.lms, other.number, other.name)

    @property
    def label(self) -> str:
        numbered = self.number and (self.namesake or self.anonymous)
        return f"{self.name}_{self.number}" if numbered else self.name


@dataclass(frozen=True)
class Upload:
    """What the name of a file or folder at the top of a download says."""

    sender: Sender
    attachment: int = 0
    late: bool = False


@dataclass
class Sorted:
    files: dict[Sender, list[File]] = field(default_factory=dict)
    uploads: dict[str, Upload] = field(default_factory=dict)  # by that name
    nobodys: list[str] = field(default_factory=list)


def sort_by_sender(files: Sequence[File], lessons: Sequence[str], zip_name: str | None) -> Sorted:
    """Group the files of a download. `zip_name` is None for a folder."""
    found = Sorted(nobodys=[file.path for file in files if file.parts[0] == ".."])
    files = [f for f in files if f.parts[0] not in ("..", ".ipynb_checkpoints")]
    while _is_wrapped(files, lessons, zip_name):
        files = [replace(file, parts=file.parts[1:]) for file in files if file.parts[1:]]
    for file in files:
        loose = len(file.parts) == 1 and file.open is not None
        if upload := _upload(file.parts[0], loose, lessons):
            found.uploads[file.parts[0]] = upload
        else:
            found.nobodys.append(file.path)
    names = Counter(sender.name for sender in {each.sender for each in found.uploads.values()})
    for top, upload in found.uploads.items():
        shared = bool(upload.sender.lms) and names[upload.sender.name] > 1
        found.uploads[top] = replace(upload, sender=replace(upload.sender, namesake=shared))
    for file in files:
        if upload := found.uploads.get(file.parts[0]):
            found.files.setdefault(upload.sender, []).extend([file] if file.open else [])
    return found


def _upload(top: str, loose: bool, lessons: Sequence[str]) -> Upload | None:
    if moodle := _MOODLE.fullmatch(top):
        return Upload(Sender(moodle[1].strip(), "moodle", moodle[2] or ""))
    if loose and (hidden := _CANVAS_ANONYMOUS.fullmatch(top)):
        return Upload(Sender(hidden[2], "canvas"), int(hidden[3] or 0), bool(hidden[1]))
    if loose and (canvas := _CANVAS.fullmatch(top)):
        # A name of a student's own making may hold a year and a month, or a lesson's number.
        dated = re.fullmatch(r"20\d\d", canvas[3]) and 0 < int(canvas[4] or 0) <= 31
        if not dated and not (canvas[4] and top[canvas.start(4) :].startswith(tuple(lessons))):
            sender = Sender(canvas[1], "canvas", canvas[3])
            return Upload(sender, int(canvas[4] or 0), bool(canvas[2]))
    name = _name_in(top, lessons) if loose else top.strip()
    return Upload(Sender(name)) if name else None


def _name_in(file_name: str, lessons: Sequence[str]) -> str:
    """`s01` for a loose `s01.zip` or `s01_01_group_advantages.ipynb`."""
    stem, _, suffix = file_name.rpartition(".")
    for lesson in lessons:
        stem = re.sub(rf"{re.escape(lesson)}( ?\(\d+\))?", "", stem)
    return stem.strip(" _-") if suffix.lower() in ("ipynb", "zip") else ""


def _is_wrapped(files: Sequence[File], lessons: Sequence[str], zip_name: str | None) -> bool:
    """Whether everything lies in one folder that is the class's, not a student's."""
    tops = {file.parts[0] for file in files if file.parts[1:] or not file.open}
    if len(tops) != 1 or _MOODLE.fullmatch(top := tops.pop()):
        return False
    if any(len(f.parts) == 1 and f.name.lower().endswith((".ipynb", ".zip")) for f in files):
        return False
    inside = [file for file in files if file.parts[1:]]
    numbers = {m[2] for f in inside if (m := _MOODLE.fullmatch(f.parts[1]))}
    numbers |= {m[3] for f in inside if (m := _CANVAS.fullmatch(f.parts[1]))}
    numbers |= {m[2] for f in inside if (m := _CANVAS_ANONYMOUS.fullmatch(f.parts[1]))}
    if len(numbers) > 1 or top.lower() in _WRAPPERS:
        return bool(inside)
    if zip_name is None:
        return False
    folders = {file.parts[1] for file in inside if file.parts[2:]}
    direct = any(len(file.parts) == 2 and file.name.endswith(".ipynb") for file in inside)
    own = direct or folders & {*lessons, "notebooks"}
    return bool(numbers) or (not own and bool(folders) and (len(folders) > 1 or top == zip_name))
