"""Put clean learner notebooks, and the written questions' model answers, in a wheel or sdist."""

import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CleanNotebooks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._copies = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        lessons = runpy.run_path(str(Path(self.root, "grpo_helpers", "lessons.py")))
        folder = "grpo_helpers/notebooks" if self.target_name == "wheel" else "notebooks"
        answers = Path(self._copies.name, lessons["MODEL_ANSWERS"])
        answers.write_text(json.dumps(lessons["model_answers"]()))
        for path in [*lessons["copy_notebooks"](answers.parent), answers]:
            build_data["force_include"][str(path)] = f"{folder}/{path.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._copies.cleanup()
