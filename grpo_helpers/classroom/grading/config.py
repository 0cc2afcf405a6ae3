"""The settings that carry our protections into nbgrader's own commands and Formgrader."""

from pathlib import Path

from traitlets.config import Config

_OURS = "grpo_helpers.classroom.grading"
_THEIRS = "nbgrader.preprocessors"


def protect(c: Config, root: Path) -> None:
    """Configure the course in `root`. Its nbgrader_config.py calls this."""
    c.CourseDirectory.root = str(root)
    c.CourseDirectory.course_id = "grpo"
    c.GenerateAssignment.preprocessors.prepend([f"{_OURS}.preprocessors.RefuseLeaks"])

    # Without `force`, nbgrader keeps the old score of a notebook that has been replaced.
    c.Autograde.force = True
    c.Autograde.exporter_class = f"{_OURS}.preprocessors.TolerantExporter"
    c.Autograde.sanitize_preprocessors = [
        f"{_OURS}.preprocessors.Rebuild",
        f"{_THEIRS}.OverwriteCells",
    ]
    c.Autograde.autograde_preprocessors = [
        f"{_OURS}.preprocessors.GuardedExecute",
        f"{_THEIRS}.IgnorePattern",
        f"{_THEIRS}.LimitOutput",
        f"{_THEIRS}.SaveAutoGrades",
        f"{_THEIRS}.AssignLatePenalties",
        f"{_OURS}.preprocessors.FlagForReview",
    ]
    # nbgrader fails a test that writes anything to stderr, even a warning or a progress bar.
    c.IgnorePattern.enabled = True
    c.IgnorePattern.pattern = "^"

    c.GenerateFeedback.force = True
    c.GenerateFeedback.preprocessors = []
    c.GenerateFeedback.exporter_class = f"{_OURS}.feedback.FeedbackExporter"
    c.HTMLExporter.extra_template_paths = [str(Path(__file__).with_name("templates"))]
    c.HTMLExporter.template_file = "formgrader.html.j2"
