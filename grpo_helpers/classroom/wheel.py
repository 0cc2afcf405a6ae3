"""Pack the running package as a wheel, so that students get the very checks that will grade them.

A build backend would need the checkout and a network, and would pack the public notebooks.
"""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

from grpo_helpers.lessons import MODEL_ANSWERS, LessonError

PACKAGE = Path(__file__).resolve().parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: grpo-course\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def package_files() -> Iterator[Path]:
    """The package's code and prose, and no notebook or model answer."""
    for path in sorted(PACKAGE.rglob("*")):
        hidden = any(
            part.startswith((".", "__pycache__")) for part in path.parts[len(PACKAGE.parts) :]
        )
        withheld = path.suffix in (".ipynb", ".pyc") or path.name == MODEL_ANSWERS
        if path.is_file() and not hidden and not withheld:
            yield path


def build_wheel(notebooks: Mapping[str, bytes]) -> tuple[str, bytes]:
    """The file name and content of a wheel whose learner notebooks are `notebooks`."""
    try:
        installed = metadata.distribution("grpo-course")
    except metadata.PackageNotFoundError as error:
        raise LessonError("The course is not installed. Run `make install` first.") from error
    stem = f"grpo_course-{installed.version}"
    files = {p.relative_to(PACKAGE.parent).as_posix(): p.read_bytes() for p in package_files()}
    files |= {f"grpo_helpers/notebooks/{name}": content for name, content in notebooks.items()}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := installed.read_text(name):
            files[f"{stem}.dist-info/{name}"] = text.encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_hash(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,", ""]).encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
