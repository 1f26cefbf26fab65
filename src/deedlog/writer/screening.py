"""Stopping secrets before they are written."""

import logging
from typing import Any

from msgspec.structs import replace

from deedlog.events import bodies, custody
from deedlog.events.bodies import Body
from deedlog.events.errors import SecretRefused
from deedlog.masking.masker import Masker

# These record what has already happened, so they are masked even where the policy is to refuse.
_TOO_LATE_TO_REFUSE = (
    bodies.AttemptSucceeded,
    bodies.AttemptFailed,
    bodies.AttemptUnknown,
    bodies.ReceiptFound,
    bodies.RecordRepaired,
    bodies.StepCompleted,
    bodies.StepFailed,
    bodies.ReplyEnded,
    custody.ArchiveFailed,
)
# The calls that write these return no `Appended` to say what was masked.
_UNTOLD = (bodies.RunBody, bodies.EffectBody, bodies.ConversationDescribed)


def screened(masker: Masker, body: Body) -> Body:
    """The same body, if it holds no secret."""
    changes: dict[str, Any] = {}
    kinds: set[str] = set()
    for field in body.MASKED:
        changes[field], found = masker.mask(getattr(body, field))
        kinds.update(found)
    if not kinds:
        return body
    if masker.secrets.action == "refuse" and not isinstance(body, _TOO_LATE_TO_REFUSE):
        raise refusal(sorted(kinds))
    if isinstance(body, _UNTOLD):
        logging.getLogger("deedlog").warning("Masked in a %s event: %s.", body.TYPE, ", ".join(sorted(kinds)))
    return replace(body, masked=tuple(sorted(kinds)), **changes)


def refusal(kinds: list[str]) -> SecretRefused:
    return SecretRefused(
        f"That holds a secret ({', '.join(kinds)}), and the policy is to refuse those. Nothing was written.",
        kinds=kinds,
    )
