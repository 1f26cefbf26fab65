"""Findings: what a reconciliation reports, and how a person acknowledges one."""

import re
from contextlib import suppress
from datetime import datetime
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
    EFFECT_PENDING = "effect_pending"
    EFFECT_REVERSED = "effect_reversed"
    APPROVED_NOT_PERFORMED = "approved_not_performed"
    RUN_ABANDONED = "run_abandoned"
    WORKFLOW_NOT_TAKEN = "workflow_not_taken"
    WORKFLOW_FAILING = "workflow_failing"
    UNDO_UNFINISHED = "undo_unfinished"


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
    Kind.EFFECT_REVERSED,
    Kind.APPROVED_NOT_PERFORMED,
    Kind.RUN_ABANDONED,
    Kind.WORKFLOW_NOT_TAKEN,
    Kind.WORKFLOW_FAILING,
    Kind.UNDO_UNFINISHED,
)
MOST_EVENTS_CITED = 50

_GRAVEST_FIRST = ("problem", "unknown", "acknowledged", "repaired", "notice")
_WITHOUT_DETAILS = "Its details are not kept, since they may quote what was erased. A check that reaches it shows them."


class Finding(Struct, frozen=True, kw_only=True):
    """One disagreement, one piece of unfinished work, or one thing that could not be checked.

    `subject` is the key, run, conversation, record, view or provider that the finding is about. `key`, `run` and
    `record` name what it concerns, and `source` the provider or mirror that was asked. Findings with the same `cause`
    are symptoms of one thing. Only a finding that can be acknowledged has an `id`.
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
    acknowledged_at: datetime | None = None
    acknowledged_reason: str | None = None
    acknowledged_seq: int | None = None
    cause: str = ""
    key: str | None = None
    run: str | None = None
    record: str | None = None
    source: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("problem", "unknown")

    @property
    def state(self) -> str:
        """Its severity, unless it has been "repaired" or "acknowledged"."""
        is_acknowledged = self.acknowledged_by is not None or self.acknowledged_seq is not None
        return "repaired" if self.repaired else "acknowledged" if is_acknowledged else self.severity


class Report(Struct, frozen=True, kw_only=True):
    """The result of a reconciliation that began at `time`. `limits` says what it can never show.

    With `is_full`, this pass checked everything. `covered_at` says how old the coverage is: whatever the log held at
    that time has been checked since. It is None if that has never been so.
    """

    ok: bool
    status: Literal["clean", "problems", "unknown"]
    seq: int
    checked: dict[str, int]
    findings: list[Finding]
    limits: list[str]
    time: datetime | None = None
    is_full: bool = True
    covered_at: datetime | None = None

    def causes(self) -> list[list[Finding]]:
        """The findings, grouped by their cause. The gravest come first, among the groups and within each."""
        groups: dict[str, list[Finding]] = {}
        for finding in sorted(self.findings, key=lambda each: _GRAVEST_FIRST.index(each.state)):
            groups.setdefault(finding.cause, []).append(finding)
        return list(groups.values())


def with_findings(report: Report, findings: list[Finding]) -> Report:
    """The report with these findings, and the verdict that follows from them."""
    severities = {finding.severity for finding in findings if finding.is_open}
    status = "problems" if "problem" in severities else "unknown" if severities else "clean"
    return replace(report, ok=not severities, status=status, findings=findings)


def outline(finding: Finding) -> Finding:
    """A finding without anything that quotes the log or a provider, and so safe to keep through an erasure."""
    kept = ("id", "kind", "severity", "events", "repaired", "acknowledged_seq", "cause", "source")
    return Finding(subject="", message=_WITHOUT_DETAILS, **{name: getattr(finding, name) for name in kept})


def identify_finding(reader: Reader, finding: Finding) -> Finding:
    """Add a finding's cause and, if no repair can undo it, its id and any acknowledgement.

    The cause is the id of the stream of its effect, run or record, where it has one. A further receipt changes the id.
    """
    identity = reader.log.identity
    if not finding.cause:
        owners = (("effect", finding.key), ("run", finding.run), ("record", finding.record))
        stream = next((reader.stream_id(kind, name).hex() for kind, name in owners if name is not None), None)
        finding = replace(finding, cause=stream or identity.value_digest([finding.kind, finding.subject])[:32])
    if finding.kind not in STANDING or finding.severity != "problem":
        return finding
    about = finding.receipts and sorted(receipt.id for receipt in finding.receipts)
    finding_id = _with_check_digits(
        identity, identity.value_digest([finding.kind, finding.subject, about or finding.events])[:12]
    )
    return with_acknowledgement(reader, replace(finding, id=finding_id))


def with_acknowledgement(reader: Reader, finding: Finding) -> Finding:
    """The finding, with who has acknowledged it by now, when and why."""
    is_unknown = finding.id and finding.acknowledged_by is None
    for event in reader.stream(reader.stream_id("finding", finding.id)) if is_unknown else ():
        if isinstance(body := event.body, FindingAcknowledged):
            return replace(
                finding,
                acknowledged_by=body.by,
                acknowledged_at=event.time,
                acknowledged_reason=body.reason,
                acknowledged_seq=event.seq,
            )
    return finding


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
