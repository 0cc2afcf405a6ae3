"""What trials say for and against a theory: the rules that keep a name from being a guess."""

from collections.abc import Sequence
from functools import cache

from grpo_helpers.checking.model import Exercise
from grpo_helpers.checking.observers import sees_types, stands_alone
from grpo_helpers.checking.theories import Predictor, Runs, Suspect, Theory, can_be_made, without
from grpo_helpers.checking.trials import Trial
from grpo_helpers.checking.values import sides_with


class Evidence(Predictor):
    def __init__(
        self, exercise: Exercise, trials: Sequence[Trial], runs: Runs | None = None
    ) -> None:
        super().__init__(exercise, runs)
        self.trials: list[Trial] = []
        self._by_check: dict[str, list[Trial]] = {}
        self._left: dict[Theory, list[Trial]] = {}
        self._kinds = cache(lambda trial: exercise.layout.kinds(trial.case))
        self.add(trials)
        self.suspects = [(m, edit) for m in exercise.mistakes for edit in m.edits]
        if self.constant:  # No attempt at the exercise, unless that is the mistake.
            failed = self.unexplained(())
            whole = [s for s in self.suspects if all(self.explains((s,), t) for t in failed)]
            self.suspects = whole

    def add(self, trials: Sequence[Trial]) -> None:
        self.trials += trials
        self._left.clear()
        for trial in trials:
            self._by_check.setdefault(trial.check.name, []).append(trial)

    @property
    def constant(self) -> str:
        """What the answer returns, if that is always the same number, string or None."""
        returned = {trial.got.returned for trial in self.trials} - {None}
        return (returned.pop() or "") if len(returned) == 1 else ""

    def unexplained(self, theory: Theory) -> list[Trial]:
        if theory not in self._left:
            failed = (trial for trial in self.trials if not trial.passed)
            self._left[theory] = [trial for trial in failed if not self.explains(theory, trial)]
        return self._left[theory]

    def open(self, theory: Theory) -> list[Trial]:
        """The failures that need another cause.

        At the edges, two spellings of one mistake may well go wrong in different ways.
        """

        def is_open(trial: Trial) -> bool:
            if any(m.sole and m.check.name == trial.check.name for m, _ in theory):
                return False
            predicted = self.predict(theory, trial)
            ordinary = trial.check.part == "values" and not (predicted.broken or predicted.in_words)
            return ordinary or not self.may_follow(theory, trial)

        return list(filter(is_open, self.unexplained(theory)))

    def mispredicted(self, theory: Theory) -> int:
        """How many trials pass that should not, among those observed like its own checks."""
        observers = [mistake.check.observe for mistake, _ in theory]
        passed = [t for t in self.trials if t.passed and t.check.observe in observers]
        return sum(not self.explains(theory, trial) for trial in passed)

    def suspects_for(self, theory: Theory) -> list[Suspect]:
        """The suspects whose own check has a failure left, in the order of the checks."""
        order = list(dict.fromkeys(trial.check.name for trial in self.unexplained(theory)))
        named = [mistake for mistake, _ in theory]
        found = [s for s in self.suspects if s[0].check.name in order and s[0] not in named]
        return sorted(found, key=lambda suspect: order.index(suspect[0].check.name))

    def grounds(self, theory: Theory, suspect: Suspect) -> list[Trial]:
        """The failures of a mistake's own check that the theory explains only with its help."""
        rest = without(theory, suspect)
        own = [t for t in self._own(suspect) if not t.passed and not self.explains(rest, t)]
        return [trial for trial in own if self.explains(theory, trial)]

    def may_follow(self, theory: Theory, trial: Trial) -> bool:
        """Whether a trial would fail under some spelling of one of the theory's mistakes.

        An exception or a NaN follows only from a spelling that gives one.
        """
        predictions = (self.predict(each, trial) for each in (theory, *self._spellings(theory)))
        if trial.got.broken and not trial.expected.broken:
            return any(prediction.broken for prediction in predictions)
        return not all(trial.expected.matches(p, trial.check) for p in predictions)

    def refuted(self, theory: Theory, suspect: Suspect, anywhere: bool = False) -> bool:
        """Whether the answer does without the mistake somewhere that it would give a wrong number.

        A mistake in the loss need not be repeated in the statistics, so other observers count
        only if `anywhere`. An answer may have a branch for an edge case, so after a fingerprint
        only the mistake's own part counts.
        """
        rest, own = without(theory, suspect), suspect[0].check

        def refutes(trial: Trial) -> bool:
            if (trial.got.broken and not trial.passed) or not self.explains(rest, trial):
                return False
            predicted = self.predict(theory, trial)
            vague = predicted.broken or (predicted.in_words and trial.check.name != own.name)
            return not (vague or self.explains(theory, trial))

        if any(map(refutes, self._own(suspect))):
            return True
        alike = [t for t in self.trials if anywhere or t.check.observe is own.observe]
        if own.part == "values" and any(t.is_fingerprint for t in self.grounds(theory, suspect)):
            alike = [trial for trial in alike if trial.check.part == own.part]
        return any(map(refutes, alike))

    def supported(self, theory: Theory) -> Theory:
        """The theory without the mistakes that may not be named."""
        doubtful = next((s for s in reversed(theory) if not self._supports(theory, s)), None)
        if doubtful is None or self._is_the_only_account(theory):
            return theory
        return self.supported(without(theory, doubtful))

    def beyond_doubt(self, theory: Theory) -> Theory:
        """The last word on a theory, which is too dear for each step of a search.

        Beside one fault, two others may look alike. Then neither is named. And where three
        mistakes, or two of one check, leave failures open, numbers that are round or only copied
        have most likely agreed by chance.
        """
        left = self.open(theory)
        if len(theory) == 1 and not left:
            return theory
        firm = [
            suspect
            for suspect in theory
            if not (self._has_double(theory, suspect) or self._is_absent_in_part(theory, suspect))
        ]
        checks = [mistake.check for mistake, _ in theory]
        if len(checks) == 3 and len(set(checks)) == 1 and self.unexplained(theory):
            return ()  # Three changes of one formula can imitate almost any other.

        def may_be_chance(suspect: Suspect) -> bool:
            if not left or (len(theory) < 3 and checks.count(suspect[0].check) < 2):
                return False
            grounds = self.grounds(theory, suspect)
            return not any(t.got.in_words or (t.is_fingerprint and not t.echoes) for t in grounds)

        return tuple(suspect for suspect in firm if not may_be_chance(suspect))

    def may_be_a_sum(self, theory: Theory) -> bool:
        """Whether mistakes that are never seen apart might together imitate one other slip."""

        def is_seen_alone(suspect: Suspect) -> bool:
            grounds = self.grounds(theory, suspect)
            return any(
                self.explains((suspect,), t) and (t.is_fingerprint or t.got.in_words)
                for t in grounds
            )

        return sum(not is_seen_alone(suspect) for suspect in theory) > 1

    def _is_absent_in_part(self, theory: Theory, suspect: Suspect) -> bool:
        """Whether an open result holds many-digit numbers that the mistake would have spoilt."""
        own, rest = suspect[0].check, without(theory, suspect)
        return own.part == "values" and any(
            sides_with(t.got.value, self.predict(rest, t).value, self.predict(theory, t).value)
            for t in self.open(theory)
            if t.is_fingerprint and t.check.part == own.part and t.check.observe is own.observe
        )

    def _has_double(self, theory: Theory, suspect: Suspect) -> bool:
        """Whether another mistake in its place would explain its check, and as much in all."""
        rest = without(theory, suspect)
        gained = [trial for trial in self.unexplained(rest) if self.explains(theory, trial)]
        needed = [*(self.grounds(theory, suspect) or gained)]
        for other in self.suspects_for(rest) if needed else ():
            rival = (*rest, other)
            if other[0] is suspect[0] or not all(self.explains(rival, t) for t in needed):
                continue
            if self._misses(rival) <= self._misses(theory):
                return True
        return False

    def _misses(self, theory: Theory) -> int:
        return sum(not self.explains(theory, trial) for trial in self.trials)

    def _is_the_only_account(self, theory: Theory) -> bool:
        """Mistakes may hide each other on their own checks. Then all the trials have to speak."""

        def is_needed(suspect: Suspect) -> bool:
            telling = (t for t in self.trials if not (t.passed or t.got.broken))
            return any(not self.explains(without(theory, suspect), trial) for trial in telling)

        return (
            len(theory) > 1
            and can_be_made(theory)
            and all(self.explains(theory, t) for t in sorted(self.trials, key=lambda t: t.passed))
            and all(map(is_needed, theory))
            and not any(self._has_double(theory, suspect) for suspect in theory)
        )

    def _spellings(self, theory: Theory) -> list[Theory]:
        named = [mistake for mistake, _ in theory]
        return [(suspect,) for suspect in self.suspects if suspect[0] in named]

    def _own(self, suspect: Suspect) -> list[Trial]:
        return self._by_check.get(suspect[0].check.name, [])

    def _supports(self, theory: Theory, suspect: Suspect) -> bool:
        rest, own = without(theory, suspect), suspect[0].check
        grounds = self.grounds(theory, suspect)
        if not grounds or self.refuted(theory, suspect):
            return False
        missed = [
            trial
            for trial in self._own(suspect)
            if not self.explains(theory, trial)
            and not self.predict(rest, trial).matches(self.predict(theory, trial), trial.check)
        ]
        if any(not (t.got.broken or self.predict(theory, t).broken) for t in missed):
            hidden = self._holds_on_a_kind(theory, grounds)
            return hidden and not self._has_rival(rest, suspect, grounds)
        left = self.unexplained(theory)
        alike = [trial for trial in left if trial.check.observe is own.observe]
        examples = [trial for trial in left if trial.check.stated]
        # Ordinary inputs that still fail show an unknown fault, which may have side effects.
        ordinary = [t for t in left if t.check.part == "values"]
        unknown = examples + [trial for trial in ordinary if trial in alike]
        gained = (
            t for t in self.unexplained(rest) if t.check.observe is own.observe and t not in left
        )
        if any(t.is_fingerprint for t in (*grounds, *(gained if own.part == "values" else ()))):
            if unknown and own.part == "edges" and not self._is_ever_right(theory, grounds[0]):
                return False  # What spoils every ordinary input would have spoilt this one.
            return not (unknown and self._has_rival(rest, suspect, grounds))
        in_words = all(isinstance(trial.got.value, str) for trial in grounds)
        if not (in_words or any(self._stands_out(theory, suspect, trial) for trial in grounds)):
            return False
        words = {trial.got.returned for trial in grounds if not trial.got.in_words}
        is_one_word = in_words and len(grounds) > 1 and len(words) == 1
        if is_one_word and any(trial.got.returned in words for trial in alike):
            return False  # The answer also gives that word where the mistake would not.
        if all(trial.got.symptom for trial in grounds):
            # NaN, an exception or a plain 0 has many causes, so none of that kind may be left.
            symptoms = {trial.got.symptom for trial in grounds}
            return (
                not unknown
                and all(trial.expected.in_words for trial in ordinary)
                and len(missed) <= len(grounds)
                and not any(trial.got.symptom in symptoms for trial in alike)
                and not any(
                    all(self.explains(s, t) for t in grounds) for s in self._spellings(rest)
                )
                and not self.refuted(theory, suspect, anywhere=True)
            )
        if not unknown or stands_alone(own.observe):
            return True
        done = [trial for trial in examples if not trial.got.error]
        shaped = all(self.predict(theory, trial).shapes == trial.got.shapes for trial in done)
        return in_words and shaped and (own.part != "edges" or sees_types(own.observe))

    def _stands_out(self, theory: Theory, suspect: Suspect, trial: Trial) -> bool:
        """Round numbers agree easily, so they must not need another mistake of the same check."""
        others = [s for s in theory if s is suspect or s[0].check is not suspect[0].check]
        return self.explains((suspect,) if trial.got.broken else tuple(others), trial)

    def _is_ever_right(self, theory: Theory, edge: Trial) -> bool:
        """On an ordinary input that is observed in the same way, and has no other options."""
        ordinary = (t for t in self.trials if t.check.part == "values" and t.is_drawn)
        alike = (t for t in ordinary if t.check.observe is edge.check.observe)
        return any(t.case.keys() <= edge.case.keys() and self.explains(theory, t) for t in alike)

    def _holds_on_a_kind(self, theory: Theory, grounds: Sequence[Trial]) -> bool:
        """Where another fault hides a mistake, the theory has to explain a whole kind of input.

        A kind is, for instance, every case of one row, or every case with advantages of 0.
        """
        observe = grounds[0].check.observe
        kinds = {k for t in grounds if t.is_fingerprint for k in self._kinds(t)}
        ordinary = [
            trial
            for trial in self.trials
            if trial.check.observe is observe
            and trial.check.part in ("values", grounds[0].check.part)
            and not trial.got.broken
        ]
        for trial in ordinary:
            shared = kinds and kinds & self._kinds(trial)
            if shared and not self.explains(theory, trial):
                kinds -= shared
        return bool(kinds)

    def _has_rival(self, rest: Theory, suspect: Suspect, grounds: Sequence[Trial]) -> bool:
        """Whether another mistake would explain the same failures."""
        named = [mistake for mistake, _ in (*rest, suspect)]
        return any(
            all(self.explains((*rest, other), trial) for trial in grounds)
            and not self.refuted((*rest, other), other)
            for other in self.suspects
            if other[0] not in named
        )
