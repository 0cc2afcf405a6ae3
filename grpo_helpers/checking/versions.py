"""An answer after some repairs, and the rules that keep a repair from being a guess."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

from grpo_helpers.checking.closeness import closeness
from grpo_helpers.checking.diagnosis import MOST_MISTAKES
from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.observers import stands_alone
from grpo_helpers.checking.programs import Program
from grpo_helpers.checking.slips import Mutation
from grpo_helpers.checking.theories import Suspect, Theory
from grpo_helpers.checking.trials import Trial

LEAST_RIGHTNESS = 0.85
"""Of the answer's own. Some is lost by any repair, where a slip cancelled a mistake by chance."""
_UNDEFINED = "NameError", "UnboundLocalError"


@dataclass(frozen=True, eq=False)
class Version:
    """The answer after some repairs, with its trials and the known mistakes that it still makes."""

    program: Program
    repairs: tuple[Mutation, ...]
    evidence: Evidence
    theory: Theory
    is_sound: bool = True
    """Whether each repair leaves the formula as it is, or brings about more of the right steps."""

    @cached_property
    def left(self) -> list[Trial]:
        return self.evidence.open(self.theory)

    @property
    def causes(self) -> int:
        return len(self.repairs) + len(self.theory)

    @property
    def rank(self) -> tuple[int, ...]:
        """Of two accounts of one length, known mistakes are better: they say why."""
        return len(self.left), self.causes, self.program.unread, len(self.repairs)

    @cached_property
    def distance(self) -> float:
        """How far the open failures are from what the theory gives, in all."""
        predict = partial(self.evidence.predict, self.theory)
        return sum(1 - closeness(trial.got, predict(trial), trial.check) for trial in self.left)

    @cached_property
    def _rightness(self) -> float:
        """On random inputs if there are any, since few numbers are right by chance there."""
        drawn = [t for t in self.evidence.trials if t.is_drawn and t.check.part == "values"]
        return sum(closeness(t.got, t.expected, t.check) for t in drawn or self.evidence.trials)

    def mends_the_formula(self, start: "Version") -> bool:
        """Whether the repairs bring all ordinary inputs right, drop nothing and spoil nothing."""
        pairs = self._before_and_after(start)
        ordinary = [p for p in pairs if p[0].check.part == "values" and not p[0].expected.in_words]
        return (
            all(new.passed for _, new in ordinary)
            and not all(old.passed for old, _ in ordinary)
            and all(new.passed for old, new in pairs if old.passed)
            and not any(repair.removes for repair in self.repairs)
        )

    def drops_a_variable(self, start: "Version") -> bool:
        return self.program.drops_a_variable(start.program, self.repairs)

    def adds(self, suspect: Suspect, start: "Version") -> bool:
        return all(suspect[0] is not mistake for mistake, _ in start.theory)

    def without_doubtful(self, start: "Version") -> "Version":
        """A change may make a known mistake itself: reset a sum, and only the last term is left.

        So a mistake that shows only after changes needs sound ones, which spoil no result that
        was right or explained, and a result that few functions share. Otherwise it stays open for
        a further change. Changes that mend the formula need neither.
        """
        if self.mends_the_formula(start):
            return self

        def is_settled(trial: Trial) -> bool:
            return trial.passed or start.evidence.explains(start.theory, trial)

        is_sound = self.is_sound and not any(
            old.is_fingerprint and is_settled(old) and not is_settled(new)
            for old, new in self._before_and_after(start)
        )
        firm = tuple(
            suspect
            for suspect in self.theory
            if not self.adds(suspect, start) or (is_sound and self._rests_firmly(suspect))
        )
        return self if firm == self.theory else replace(self, theory=firm)

    def is_credible(self, start: "Version") -> bool:
        """Cases come right by chance too, so a repair that leaves some open has to show more."""
        is_lossless = all(repair.is_lossless for repair in self.repairs)
        is_loose = not (is_lossless or all(map(self._rests_firmly, self.theory)))
        if self.causes + is_loose > MOST_MISTAKES:
            return False
        if self.theory and any(repair.guards for repair in self.repairs):
            return False
        is_undefined = any(trial.got.error in _UNDEFINED for trial in start.left)
        if is_undefined and any(self.adds(suspect, start) for suspect in self.theory):
            return False  # A line may be missing, and whatever stands in for it makes the mistake.
        if self.theory and self._rightness < LEAST_RIGHTNESS * start._rightness:
            return False  # The repairs only spread a mistake to results that were free of it.
        if self.drops_a_variable(start):
            return len(self.repairs) == 1 and not (self.left or self.theory)
        pairs = self._before_and_after(start)
        gained = [(old, new) for old, new in pairs if old in start.left and new not in self.left]
        if not self.left:
            return not self.theory or any(self._tells(*pair) for pair in gained)
        if any(self.adds(suspect, start) for suspect in self.theory) or len(self.repairs) > 1:
            return False
        harmless = all(new.passed for old, new in pairs if old.passed)
        telling = any(trial.is_fingerprint and trial.original for _, trial in gained)
        return harmless and telling and is_lossless and self.is_sound

    def _before_and_after(self, start: "Version") -> list[tuple[Trial, Trial]]:
        return list(zip(start.evidence.trials, self.evidence.trials, strict=True))

    def _rests_firmly(self, suspect: Suspect) -> bool:
        """Whether a mistake explains a result that few functions share."""
        grounds = self.evidence.grounds(self.theory, suspect)
        return any(trial.is_fingerprint or trial.expected.in_words for trial in grounds)

    def _tells(self, old: Trial, new: Trial) -> bool:
        """A change may do no more than make the answer go wrong in the way that a theory does."""
        if old.got.error and old.expected.in_words and not stands_alone(old.check.observe):
            return False  # A crash says nothing about the clause that it hit.
        is_exact = (new.passed and not new.got.broken) or new.is_fingerprint
        return is_exact and self.evidence.explains(self.theory, new)

    def sentences(self) -> list[str]:
        """Where each repair is and of what kind, and what was tested. Never the changed code."""
        ordered = sorted(self.repairs, key=lambda repair: vars(repair.place)["lineno"])
        found = [f"{self.program.cited(repair.place)} {repair.slip.value}." for repair in ordered]
        changed = "that changed" if len(found) == 1 else "those places changed"
        if self.left:
            effect = "more cases come right and none goes wrong, but something else is left"
        elif self.theory:
            effect = (
                f"the other cause{'s account' if self.theory[1:] else ' accounts'} for the rest"
            )
        else:
            effect = "every check passes"
        found = list(dict.fromkeys(found))
        return [*found[:-1], f"{found[-1]} With {changed}, {effect}."]
