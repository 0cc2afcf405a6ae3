"""What the grader has to say about one notebook, beyond its score."""

from dataclasses import asdict, dataclass, field

from nbformat import NotebookNode

_KEY = "grpo_grading"


@dataclass
class Findings:
    concerns: list[str] = field(default_factory=list)  # a person should look
    if_points_lost: list[str] = field(default_factory=list)  # concerns, should a test fail
    notes: list[str] = field(default_factory=list)  # dealt with, and worth knowing
    mistakes: dict[str, list[str]] = field(default_factory=dict)  # exercise -> mistake ids
    unanswered: list[str] = field(default_factory=list)
    passed_for_student: list[str] = field(default_factory=list)  # by their saved outputs

    @classmethod
    def of(cls, notebook: NotebookNode) -> "Findings":
        """Findings travel from one preprocessor to the next in the notebook's metadata."""
        return cls(**notebook.metadata.get(_KEY, {}))

    def attach(self, notebook: NotebookNode) -> None:
        self.concerns = list(dict.fromkeys(self.concerns))
        self.notes = list(dict.fromkeys(self.notes))
        notebook.metadata[_KEY] = asdict(self)


def excerpt(text: str, length: int = 60) -> str:
    """The start of some code, on one line, to say which cell is meant."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    line = next((line for line in lines if not line.startswith("#")), lines[0] if lines else "")
    return f"`{line}`" if len(line) <= length else f"`{line[: length - 3]}...`"
