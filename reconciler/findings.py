"""Findings: what a reconciliation reports, and how a person acknowledges one."""

import re
from contextlib import suppress
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.effect_events import FindingAcknowledged
from deedlog.events.envelope import Identity
from deedlog.events.errors import NotFound, VersionConflict
from deedlog.events.provider import Receipt
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer


class Kind(StrEnum):
    """The kinds of finding."""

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
    """One disagreement, or one thing that could not be checked.

    `subject` is the key, run, conversation, record, view or provider that the finding is about.
    """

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
    """The result of a reconciliation. `limits` says what the providers, as they are declared, can never show."""

    ok: bool
    status: Literal["clean", "problems", "unknown"]
    seq: int
    checked: dict[str, int]
    findings: list[Finding]
    limits: list[str]


def identify_finding(reader: Reader, finding: Finding) -> Finding:
    """Add its id and any acknowledgement to a finding that no repair can undo. A further receipt changes the id."""
    if finding.kind not in STANDING or finding.severity != "problem":
        return finding
    identity = reader.log.identity
    about = finding.receipts and sorted(receipt.id for receipt in finding.receipts)
    finding_id = _with_check_digits(
        identity, identity.value_digest([finding.kind, finding.subject, about or finding.events])[:12]
    )
    for event in reader.stream(reader.stream_id("finding", finding_id)):
        if isinstance(event.body, FindingAcknowledged):
            return replace(finding, id=finding_id, acknowledged_by=event.body.by)
    return replace(finding, id=finding_id)


def acknowledge(reader: Reader, writer: Writer, finding_id: str, by: str, reason: str) -> None:
    """Record that a person has accepted a finding, so that later reports no longer count it as open."""
    parts = re.fullmatch(r"fi-([0-9a-f]{12})[0-9a-f]{4}", finding_id)
    if not parts or _with_check_digits(reader.log.identity, parts[1]) != finding_id:
        raise NotFound(f"{finding_id!r:.80} is not the id of a finding in this log. Nothing was written.")
    body = FindingAcknowledged(finding=finding_id, by=by, reason=reason)
    with suppress(VersionConflict):  # The first acknowledgement stands.
        writer.append([body], expected={writer.stream_of(body): 0})


def _with_check_digits(identity: Identity, digits: str) -> str:
    """A finding's id. Its check digits let a mistyped id be refused without asking the providers again."""
    return f"fi-{digits}{identity.value_digest(digits)[:4]}"
