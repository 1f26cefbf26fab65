from enum import StrEnum
from typing import Literal

from msgspec import Struct

from deedlog.events.provider import Receipt


class Kind(StrEnum):
    COMPLETED_WITHOUT_EFFECT = "completed_without_effect"
    EFFECT_MISSING = "effect_missing"
    DUPLICATE_EFFECT = "duplicate_effect"
    ARGUMENTS_DIFFER = "arguments_differ"
    CLOSED_WHILE_PENDING = "closed_while_pending"
    UNRECORDED_EFFECT = "unrecorded_effect"
    UNAPPROVED_EFFECT = "unapproved_effect"
    UNKNOWN_OUTCOME = "unknown_outcome"
    VIEW_BEHIND = "view_behind"
    VIEW_DAMAGED = "view_damaged"
    VIEW_FROM_ANOTHER_HISTORY = "view_from_another_history"
    VIEW_STALE = "view_stale"
    VIEW_UNCHECKED = "view_unchecked"
    PROVIDER_UNCHECKED = "provider_unchecked"
    HISTORY_LOST = "history_lost"
    ATTEMPT_LOST = "attempt_lost"
    EFFECT_HELD = "effect_held"
    WITNESS_UNCHECKED = "witness_unchecked"
    BODY_MISSING = "body_missing"
    ARCHIVE_DAMAGED = "archive_damaged"
    ERASURE_UNFINISHED = "erasure_unfinished"


# No repair can undo these. They stand until a person acknowledges them.
STANDING = (
    Kind.COMPLETED_WITHOUT_EFFECT,
    Kind.EFFECT_MISSING,
    Kind.DUPLICATE_EFFECT,
    Kind.ARGUMENTS_DIFFER,
    Kind.CLOSED_WHILE_PENDING,
    Kind.UNAPPROVED_EFFECT,
    Kind.HISTORY_LOST,
    Kind.ATTEMPT_LOST,
)


class Finding(Struct, frozen=True, kw_only=True):
    """`subject` is the key, run, conversation, record, view or provider that it is about."""

    id: str = ""
    kind: Kind
    severity: Literal["problem", "unknown", "notice"] = "problem"
    subject: str
    message: str
    events: tuple[int, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    repaired: bool = False
    acknowledged_by: str | None = None

    @property
    def is_open(self) -> bool:
        return self.severity != "notice" and not self.repaired and self.acknowledged_by is None


class Report(Struct, frozen=True, kw_only=True):
    """`limits` says what the providers, as they are declared, can never show."""

    ok: bool
    status: Literal["clean", "problems", "unknown"]
    seq: int
    checked: dict[str, int]
    findings: list[Finding]
    limits: list[str]
