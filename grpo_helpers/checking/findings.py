"""From failed trials to the few findings that a report shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations

from grpo_helpers.checking.diagnosis import (
    MOST_MISTAKES,
    SearchStep,
    by_elimination,
    diagnose,
    in_disguise,
)
from grpo_helpers.checking.evidence import Evidence
from grpo_helpers.checking.experiments import Experiments, Reach
from grpo_helpers.checking.failure_text import failure_rows
from grpo_helpers.checking.model import Exercise
from grpo_helpers.checking.observers import Case, stands_alone
from grpo_helpers.checking.probing import OutOfProbes, Prober
from grpo_helpers.checking.repairs import repaired
from grpo_helpers.checking.report import FailedClause
from grpo_helpers.checking.shrinking import shrink, tags_in
from grpo_helpers.checking.slips import Slip
from grpo_helpers.checking.theories import Suspect, Theory, without
from grpo_helpers.checking.trials import Trial
from grpo_helpers.checking.values import same
from grpo_helpers.checking.variations import narrowed
from grpo_helpers.checking.versions import Version

MOST_UNEXPLAINED = 2
NARROWED_CHECKS = 3
NOT_ALL = "That does not account for every wrong result."


class Inquiry:
    """Without a `prober` the answer is not called again, and cases are shown as they are."""

    def __init__(
        self, exercise: Exercise, trials: Sequence[Trial], prober: Prober | None, hidden: bool
    ) -> None:
        self.exercise, self.trials, self.prober, self.hidden = exercise, trials, prober, hidden
        self.evidence = Evidence(exercise, trials)
        self.theory: Theory = ()
        self.repaired: Version | None = None
        self._begun: dict[tuple[Theory, Trial], Experiments] = {}

    def diagnose(self, began: float) -> None:
        """From the cheapest search to the dearest, until a theory or a relation explains all."""
        evidence, budget = self.evidence, self.exercise.search_budget
        self.theory = diagnose(evidence, budget if self.prober else budget // 2, SearchStep.SINGLE)
        if self.prober and (slices := list(self._slices(self.prober))):
            evidence.add(slices)
            self.theory = diagnose(
                evidence, budget // 4, SearchStep.SINGLE, evidence.supported(self.theory)
            )
        related = self._beside_a_relation() if self.prober else None
        if related is None:
            rest = budget // 3 if self.prober else budget // 8
            self.theory = diagnose(evidence, rest, SearchStep.TRIPLE, self.theory)
        else:
            self.theory = related
        if self.prober:
            self.theory = self._without_sums_of_slips()
        self.theory = evidence.beyond_doubt(self.theory)
        self.theory += by_elimination(evidence, self.theory)
        if self.prober and evidence.open(self.theory):
            found = repaired(self.prober, evidence, self.theory, began)
            self.repaired = None if found and self._only_restates(found) else found
        elif self.prober and evidence.may_be_a_sum(self.theory):
            found = repaired(self.prober, evidence, (), began, briefly=True)
            is_shorter = found and not found.left and len(found.theory) + 1 < len(self.theory)
            self.repaired = found if is_shorter else None
        if self.repaired:
            self.theory = (*self.repaired.theory, *self._seen_beside(self.repaired))[:MOST_MISTAKES]

    def _only_restates(self, found: Version) -> bool:
        """Whether repairs stand in for mistakes whose spelling differs only in the last digits."""
        evidence, theory = self.evidence, self.theory
        results = ((evidence.predict(theory, t), t.got) for t in evidence.open(theory))
        is_near = all(a.error == b.error and same(a.value, b.value, 1e-5, 1e-6) for a, b in results)
        return is_near and found.causes <= len(theory)

    def _seen_beside(self, found: Version) -> Iterator[Suspect]:
        """The mistakes that an observer put into words, but for mere effects of a faulty line.

        A shared array or a step too many is the mistake's own place, and its sentence says why.
        """
        named = [mistake for mistake, _ in found.theory]
        failing = {trial.check.name for trial in found.evidence.unexplained(())}
        is_place = any(repair.removes or repair.slip is Slip.IN_PLACE for repair in found.repairs)
        for suspect in self.theory:
            grounds, mistake = self.evidence.grounds(self.theory, suspect), suspect[0]
            is_seen = grounds and all(t.got.in_words and not t.got.error for t in grounds)
            if is_seen and mistake not in named and (is_place or mistake.check.name in failing):
                yield suspect

    def _beside_a_relation(self) -> Theory | None:
        """A theory that leaves no more than one exact relation to be said, if there is one."""
        evidence, theory = self.evidence, self.theory
        if not (left := self._unexplained(self.trials)):
            return theory
        shown = left[0]
        apart = tuple(s for s in theory if s[0].check.observe is not shown.check.observe)
        if apart != theory and self._reach(apart, shown) == Reach.EVERYWHERE:
            return apart  # The relation gives every result, and the mistakes gave only some.
        if self._reach(theory, shown) >= Reach.PART:
            return theory
        grown = [(*theory, suspect) for suspect in in_disguise(evidence, theory)[:3]]
        grown = [each for each in grown if self._reach(each, shown) >= Reach.PART]
        if len({each[-1][0] for each in grown}) != 1:
            return None
        return diagnose(evidence, self.exercise.search_budget // 5, SearchStep.GLANCE, grown[0])

    def _without_sums_of_slips(self) -> Theory:
        """Two mistakes in one clause may only add up to a slip that one relation gives."""
        for pair in combinations(self.theory, 2):
            rest = tuple(suspect for suspect in self.theory if suspect not in pair)
            if pair[0][0].check is pair[1][0].check:
                grounds = self.evidence.grounds(self.theory, pair[0])
                shown = [trial for trial in grounds if trial.original][:1]
                if shown and self._reach(rest, shown[0]) == Reach.EVERYWHERE:
                    return rest
        return self.theory

    def _reach(self, theory: Theory, shown: Trial) -> Reach:
        experiments = self._experiments(theory, shown)
        return experiments.account[0] if experiments else Reach.NOWHERE

    def _slices(self, prober: Prober) -> Iterator[Trial]:
        """A fault in a loop or along an axis is often absent from a slice, and hides no other."""
        evidence = self.evidence
        left = [t for t in evidence.unexplained(self.theory) if not t.expected.in_words]
        suspected = {mistake.check.name for mistake in self.exercise.mistakes}
        open_checks = {t.check.name: t for t in left if t.check.name in suspected and t.is_drawn}
        chosen = list(open_checks.values())[:NARROWED_CHECKS]
        for suspect in self.theory if chosen else ():  # and it puts a NaN's cause to the test
            chosen += [t for t in evidence.grounds(self.theory, suspect) if t.got.broken][-1:]
        with suppress(OutOfProbes):
            for trial in chosen:
                cases = narrowed(self.exercise.layout, trial.case)
                yield from filter(None, (prober.trial(trial.check, case) for case in cases))

    def findings(self, asked: Sequence[Trial]) -> list[FailedClause]:
        """One for each named mistake, and then what those do not account for, among `asked`."""
        failed = [trial for trial in asked if not trial.passed and not trial.got.unanswered]
        found: dict[str, FailedClause] = {}
        order = [check.name for check in self.exercise.checks]
        for suspect in sorted(self.theory, key=lambda s: order.index(s[0].check.name)):
            own = [trial for trial in failed if trial.check.name == suspect[0].check.name]
            explained = [t for t in own if t in self.evidence.grounds(self.theory, suspect)]
            trial = next(iter(explained or own or failed), None)
            clause = trial.check.name if trial else ""
            if clause not in found:
                shown = (
                    self._shrunk(trial, suspect if explained else None) if trial in own else trial
                )
                found[clause] = FailedClause(clause, self._rows(shown) if shown else ())
            cause = self.exercise.explain(suspect[0].id)
            found[clause] = replace(found[clause], causes=(*found[clause].causes, cause))
        for trial in self._unexplained(failed):
            if (clause := trial.check.name) in found:
                notes = self._observations(trial) or [NOT_ALL] * bool(
                    self.prober and not self.repaired
                )
            else:
                found[clause] = FailedClause(clause, self._rows(self._shrunk(trial, None)))
                notes = self._observations(trial)
            found[clause] = replace(found[clause], observations=tuple(notes))
        if self.repaired and found:
            clause = list(found)[-1]
            found[clause] = replace(found[clause], places=tuple(self.repaired.sentences()))
        return list(found.values())

    def _unexplained(self, failed: Sequence[Trial]) -> list[Trial]:
        """The first failure that is left, and any other that cannot be a consequence of it."""
        left = [trial for trial in self.evidence.open(self.theory) if trial in failed]
        left = [trial for trial in left if not trial.check.stated] or left
        # A crash says nothing about the clause that it hit, so it is shown on a check of values.
        plain = [t for t in left if not (t.got.error and t.expected.in_words)] or left
        chosen = {trial.check.name: trial for trial in plain[:1]}
        for trial in left:
            if trial.check.listed or (stands_alone(trial.check.observe) and trial.got.in_words):
                chosen.setdefault(trial.check.name, trial)
        is_one_slip = self.repaired and not self.repaired.left and len(self.repaired.repairs) == 1
        return list(chosen.values())[: 1 if is_one_slip else MOST_UNEXPLAINED]

    def _shrunk(self, trial: Trial, suspect: Suspect | None) -> Trial:
        """A smaller trial that shows this mistake, or with none, what the theory leaves open."""
        prober, layout, check, best = self.prober, self.exercise.layout, trial.check, [trial]
        if prober is None or check.stated or not check.shrinks:
            return trial

        def still_fails(case: Case) -> bool:
            if suspect and tags_in(layout, case) != tags_in(layout, trial.case):
                return False  # The mistake's sentence speaks of the blocks that its case has.
            smaller = prober.trial(check, case)
            if smaller is None or smaller.passed or _kind(smaller) != _kind(trial):
                return False
            fits = self.evidence.explains(self.theory, smaller)
            if suspect and fits:
                fits = not self.evidence.explains(without(self.theory, suspect), smaller)
            if fits == bool(suspect):
                best.append(smaller)
            return fits == bool(suspect)

        shrink(layout, trial.case, still_fails)
        return best[-1]

    def _experiments(self, theory: Theory, shown: Trial) -> Experiments | None:
        """They compare the answer with the theory, so that they are about what it leaves open."""
        key, layout = (theory, shown), self.exercise.layout
        if self.prober is None or shown.expected.in_words or self.evidence.constant == "None":
            return None
        if key not in self._begun and layout.allows(shown.case):
            alike = {
                trial: replace(
                    trial,
                    expected=self.evidence.predict(theory, trial),
                    passed=self.evidence.explains(theory, trial),
                )
                for trial in self.trials
                if trial.check.observe is shown.check.observe and layout.allows(trial.case)
            }
            right = partial(self.evidence.run, theory)
            self._begun[key] = Experiments(self.prober, right, list(alike.values()), alike[shown])
        return self._begun.get(key)

    def _observations(self, shown: Trial) -> list[str]:
        experiments = self._experiments(self.theory, shown)
        if experiments and self.repaired and not self.repaired.left and not experiments.account[0]:
            return []  # Beside the faulty line, only an exact relation adds anything.
        found = experiments.observations() if experiments else []
        alike = [t for t in self.trials if t.check.observe is shown.check.observe]
        predictions = ((t, self.evidence.predict(self.theory, t)) for t in alike)
        if found and not all(t.expected.matches(p, t.check) for t, p in predictions):
            found[0] = f"Apart from that, {found[0][0].lower()}{found[0][1:]}"
        return found

    def _rows(self, trial: Trial) -> tuple[tuple[str, str], ...]:
        return tuple(failure_rows(trial, self.hidden, self.evidence.constant == "None"))


def _kind(trial: Trial) -> tuple[object, ...]:
    """What shrinking keeps, so that it slips neither to another fault nor to a trivial case.

    A plain difference stays plain: one in the fifth digit would be taken for rounding.
    """
    expected, got = trial.expected, trial.got
    is_slight = same(expected.value, got.value, rtol=1e-3)
    shaped = got.shapes == expected.shapes
    return got.error, got.line, got.broken, bool(expected.symptom), shaped, is_slight
