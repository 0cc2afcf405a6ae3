"""What an answer would give if it made some known mistakes, and whether it does give that."""

from functools import lru_cache

from grpo_helpers.checking.edits import Edit, Fn
from grpo_helpers.checking.model import Check, Exercise, Mistake
from grpo_helpers.checking.observers import Case
from grpo_helpers.checking.trials import NOT_FINITE, CallResult, Trial, attempt

Suspect = tuple[Mistake, Edit]
"""A known mistake in one of its spellings."""
Theory = tuple[Suspect, ...]
"""Mistakes that are made together. The empty theory is the reference."""
Runs = dict[tuple[Theory, Check, int], tuple[CallResult, Case]]
"""What theories give on cases, by a case's `id`. It holds for any answer, so it can be shared."""


def without(theory: Theory, suspect: Suspect) -> Theory:
    return tuple(other for other in theory if other is not suspect)


def compatible(theory: Theory, suspect: Suspect) -> bool:
    """Two edits of one step, or of the whole function, cannot both be made."""
    mistake, edit = suspect
    return not any(
        other is mistake
        or made.steps.keys() & edit.steps.keys()
        or (made.rewrites and (edit.rewrites or edit.steps or edit.layers))
        or (edit.rewrites and (made.steps or made.layers))
        for other, made in theory
    )


def can_be_made(theory: Theory) -> bool:
    return all(compatible(theory[:at], theory[at]) for at in range(1, len(theory)))


@lru_cache(maxsize=1024)
def _implementation(reference: Fn, edits: tuple[Edit, ...]) -> Fn:
    return sum(sorted(edits, key=lambda edit: not edit.rewrites), Edit()).apply(reference)


class Predictor:
    """Remembers each prediction for a trial. `calls` counts those that were worked out."""

    def __init__(self, exercise: Exercise, runs: Runs | None = None) -> None:
        self.exercise, self.calls, self.runs = exercise, 0, {} if runs is None else runs
        self._known: dict[tuple[Theory, Trial], tuple[CallResult, bool]] = {}

    def run(self, theory: Theory, check: Check, case: Case) -> CallResult:
        """Of two edits of one step, the later is made."""
        wrong = _implementation(self.exercise.reference, tuple(edit for _, edit in theory))
        return attempt(self.exercise, wrong, check, case, locate=False)

    def predict(self, theory: Theory, trial: Trial) -> CallResult:
        return self._entry(theory, trial)[0]

    def explains(self, theory: Theory, trial: Trial) -> bool:
        return self._entry(theory, trial)[1]

    def _entry(self, theory: Theory, trial: Trial) -> tuple[CallResult, bool]:
        if not theory:
            return trial.expected, trial.passed
        if (theory, trial) not in self._known:
            predicted = self._predicted(theory, trial)
            self._known[theory, trial] = predicted, agrees(predicted, trial)
        return self._known[theory, trial]

    def _predicted(self, theory: Theory, trial: Trial) -> CallResult:
        """Edits that clash, or that crash only together, are taken side by side."""
        if can_be_made(theory):
            self.calls += 1
            if (key := (theory, trial.check, id(trial.case))) not in self.runs:
                self.runs[key] = self.run(theory, trial.check, trial.case), trial.case
            together = self.runs[key][0]
            if len(theory) == 1 or not together.error or trial.got.error:
                return together
        apart = [self._entry(without(theory, suspect), trial) for suspect in reversed(theory)]
        wrong = [entry for entry in apart if not trial.expected.matches(entry[0], trial.check)]
        return max(wrong or apart, key=lambda entry: entry[1])[0]


def agrees(predicted: CallResult, trial: Trial) -> bool:
    """Whether an overflow gives NaN or infinity, and where, depends on the order of operations."""
    if trial.got.symptom == NOT_FINITE != trial.expected.symptom:
        return predicted.symptom == NOT_FINITE
    return predicted.matches(trial.got, trial.check)
