"""Every hand-in is an attempt, and one rule picks the attempt that counts."""

from dataclasses import dataclass

from grpo_helpers.classroom.ledger import Attempt, Record

OTHER_SENDER = "came from another participant or group than the earlier attempt"


@dataclass(frozen=True)
class Objection:
    """Why an attempt does not count."""

    reason: str
    needs_review: bool = True


def pick(record: Record) -> tuple[Attempt | None, dict[int, Objection]]:
    """The attempt that counts, and by number why each that was passed over does not.

    The instructor's choice counts. Otherwise each attempt takes over from the one before unless
    there is an objection to it, so no attempt lowers a score by itself.
    """
    if record.chosen:
        later = Objection("came after you had chosen another")
        since = [a for a in record.attempts[record.chosen_among :] if a.is_entered]
        return record.attempts[record.chosen - 1], {attempt.number: later for attempt in since}
    counting, objections = None, {}
    for attempt in sorted(record.attempts, key=lambda attempt: attempt.superseded):
        if objection := _objection(attempt, counting):
            objections[attempt.number] = objection
        else:
            counting, objections = attempt, _still_relevant(objections)
    return counting, objections


def _still_relevant(objections: dict[int, Objection]) -> dict[int, Objection]:
    """Once a later attempt counts, nobody need look at the ones that it has overtaken."""
    return {number: Objection(each.reason, False) for number, each in objections.items()}


def _objection(new: Attempt, old: Attempt | None) -> Objection | None:
    if new.withdrawn:
        return Objection("is another student's", needs_review=False)
    if new.after_closing:
        return Objection("came after the lesson was closed", needs_review=False)
    if new.error:
        return Objection(f"cannot be graded: {new.error}")
    if old is None or (new.answered and not old.answered):
        return None
    if not new.answered:
        return Objection("has no answers", needs_review=bool(old.answered))
    if new.score is None or old.score is None:
        return Objection("could not be compared with the one that counts")
    scores = f"scores {new.score:g} before marking, against {old.score:g}"
    if _is_older(new, old):
        return Objection(f"is older, and {scores}", needs_review=new.score > old.score)
    if new.doubt:
        return Objection(f"{new.doubt}, and {scores}")
    if new.score < old.score:
        return Objection(scores)
    if new.answered < old.answered:
        return Objection(f"has {new.answered} answers, against {old.answered}")
    if new.score == old.score and not new.attachment and new.modified < old.modified:
        return Objection("has an earlier date, and the same score before marking")
    return None


def _is_older(new: Attempt, old: Attempt) -> bool:
    """Canvas numbers its attachments as they arrive. No other download says."""
    return new.superseded or 0 < new.attachment < old.attachment


def to_try(record: Record) -> list[Attempt]:
    """The attempts that `pick` needs a score of."""
    rivals = [a for a in record.attempts if a.answered and not a.error and a.is_entered]
    return [attempt for attempt in rivals if attempt.score is None] if len(rivals) > 1 else []


def add(record: Record, attempt: Attempt, is_stray: bool = False) -> bool:
    """Keep a hand-in, unless the same one is kept already. Returns whether it is new.

    A stray one came in an upload that was meant for something else.
    """
    for known in record.attempts:
        if known.typed == attempt.typed:
            known.withdrawn = False
            if known.doubt == OTHER_SENDER:  # A worksheet may have settled that since.
                known.doubt = attempt.doubt
            if attempt.upload and not is_stray:
                # Feedback goes to the latest upload. The work is late only if every upload was.
                uploads = filter(None, [attempt.upload, known.upload])
                known.upload = max(uploads, key=lambda u: (bool(u.sender.lms), u.attachment))
                known.late &= attempt.late or not attempt.attachment
                known.attachment = max(known.attachment, attempt.attachment)
            return False
    attempt.number = len(record.attempts) + 1
    record.attempts.append(attempt)
    return True
