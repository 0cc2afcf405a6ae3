"""The function that users call."""

from typing import Any

from grpo_helpers.auditing.advantages.verdict import audit_advantages
from grpo_helpers.auditing.calling import Subject
from grpo_helpers.auditing.losses.verdict import audit_loss
from grpo_helpers.auditing.report import Audit, keywords


def audit(function: Any, /, **arguments: Any) -> Audit:
    """Measure a GRPO loss or advantage function: its conventions, bugs and fragile spots.

    The simplest loss is `fn(logp, old_logp, ref_logp, advantages, mask)`, returning a scalar to
    minimise. Usual argument names are recognised. A keyword names an argument of `function`, and
    gives its role or its value: `audit(fn, lp0="old_logp", beta=0.1)`.

    Raises `CannotAudit`, a `ValueError`, if the function cannot be called or has no gradient.
    """
    subject = Subject(function, arguments)
    with subject.contained():
        found = audit_loss(subject) if subject.is_loss else audit_advantages(subject)
    if subject.assumed:
        found.notes.append(f"It has no default, so the audit chose `{keywords(subject.assumed)}`.")
    return found
